# What one event adds to the sums. Its losses and target carry its weight.
cdef struct EntryFields:
    double count
    double weight
    double error  # 0/1, or absolute
    double baseline  # the error of the most frequent class, or of the mean
    double previous  # the error of the previous label
    double squared  # over all probabilities, or of the value
    double baseline_squared
    double previous_squared
    double log_loss
    double squared_bound
    double target
    double score  # the log odds of class 1
    double strain  # the error as drift detection sees it: without weight, and within [0, 1]

ctypedef EntryFields* Entry
