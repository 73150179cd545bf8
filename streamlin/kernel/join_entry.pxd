# One of `join.RECORD`.
ctypedef struct Record:
    unsigned long long high, low
    double time, horizon, label
    long long kind

ctypedef Record* p_record

# An event, or a label that came before its event. Checkpoints hold these bytes.
ctypedef struct Entry:
    unsigned long long high, low  # the hash of its id
    double time, label
    long long number
    int state
    int next  # in its hash bucket, or among the free slots

ctypedef Entry* p_entry

cdef enum:
    FREE
    EARLY  # a label without its event
    CLAIMED  # an early label whose event has come
    PENDING
    HELD  # labelled, and to be learned when its wait ends
    LEARNED  # labelled and learned, and its wait is not over
    LABELLED  # from here on: its wait is over, and it is remembered for one more
    UNLABELLED
