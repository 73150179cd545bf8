"""The index of the late-label join: which ids are waiting, for what, and until when.

It holds one small entry per event or early label and decides what is to be done, in what order.
The events' fields are kept elsewhere, under the entry's number.
"""

import secrets
from bisect import bisect_left
from typing import Any

import cython
import numpy as np
from numpy.typing import NDArray

# A message: the 128-bit hash of its id, its own time, the time up to which the streams are known
# to be complete when its turn comes, and its label's code.
RECORD = np.dtype(
    [("key", "V16"), ("time", "<f8"), ("horizon", "<f8"), ("label", "<f8"), ("kind", "<i8")]
)
# FINAL_EVENT is an event whose label, if it has one, is known to have come already.
EVENT, FINAL_EVENT, LABEL = range(3)

COUNTS = (
    *("pending", "held", "early"),
    *("joined", "defaulted", "expired", "duplicate_events"),
    *("duplicate_labels", "late", "unmatched"),
)
DELAY_BOUNDS = (1, 10, 60, 300, 1800, 3600, 6 * 3600, 86400, 7 * 86400, 30 * 86400)

Record = cython.struct(
    high=cython.ulonglong,
    low=cython.ulonglong,
    time=cython.double,
    horizon=cython.double,
    label=cython.double,
    kind=cython.longlong,
)
Entry = cython.struct(
    high=cython.ulonglong,
    low=cython.ulonglong,
    time=cython.double,
    label=cython.double,
    number=cython.longlong,
    state=cython.int,
    next=cython.int,  # in its hash bucket, or among the free slots
)
ENTRY = np.dtype(f"V{cython.sizeof(Entry)}")

# The states of an entry. From LABELLED on, it is only remembered, for one more wait.
FREE = cython.declare(cython.int, 0)
EARLY = cython.declare(cython.int, 1)  # a label without its event
CLAIMED = cython.declare(cython.int, 2)  # an early label whose event has come
PENDING = cython.declare(cython.int, 3)
HELD = cython.declare(cython.int, 4)  # labelled, and to be learned when its wait ends
LEARNED = cython.declare(cython.int, 5)  # labelled and learned, and its wait is not over
LABELLED = cython.declare(cython.int, 6)
UNLABELLED = cython.declare(cython.int, 7)


@cython.cclass
class Steps:
    """What the models must do, in order: predict event `numbers[i]`, or learn it as `labels[i]`."""

    numbers = cython.declare(list, visibility="readonly")
    labels = cython.declare(list, visibility="readonly")  # codes; None to predict
    predicting = cython.declare(list, visibility="readonly")  # indices into the two above
    learning = cython.declare(list, visibility="readonly")
    records = cython.declare(list, visibility="readonly")  # which record each prediction is for
    predicted = cython.declare(list, visibility="readonly")  # numbers, as are the next two
    learned = cython.declare(list, visibility="readonly")
    expired = cython.declare(list, visibility="readonly")

    def __init__(self) -> None:
        self.numbers, self.labels, self.predicting, self.learning = [], [], [], []
        self.records, self.predicted, self.learned, self.expired = [], [], [], []

    @cython.cfunc
    def predict(self, number: object, record: cython.Py_ssize_t) -> cython.void:
        self.predicting.append(len(self.numbers))
        self.numbers.append(number)
        self.labels.append(None)
        self.records.append(record)
        self.predicted.append(number)

    @cython.cfunc
    def learn(self, number: object, label: cython.double) -> cython.void:
        self.learning.append(len(self.numbers))
        self.numbers.append(number)
        self.labels.append(label)
        self.learned.append(number)


@cython.final
@cython.cclass
class Ledger:
    """Entries in numbered slots, found by a hash table and expired through a heap."""

    wait = cython.declare(cython.double, visibility="readonly")
    horizon = cython.declare(cython.double, visibility="public")
    next_number = cython.declare(cython.longlong, visibility="public")
    pending = cython.declare(cython.longlong, visibility="public")
    held = cython.declare(cython.longlong, visibility="public")
    early = cython.declare(cython.longlong, visibility="public")
    joined = cython.declare(cython.longlong, visibility="public")
    defaulted = cython.declare(cython.longlong, visibility="public")
    expired = cython.declare(cython.longlong, visibility="public")
    duplicate_events = cython.declare(cython.longlong, visibility="public")
    duplicate_labels = cython.declare(cython.longlong, visibility="public")
    late = cython.declare(cython.longlong, visibility="public")
    unmatched = cython.declare(cython.longlong, visibility="public")
    delay_sum = cython.declare(cython.double, visibility="public")
    delays = cython.declare(list, visibility="public")  # a count per bound, and one above them

    # For checkpoints: slots below `used` have been in use, and `changed` flags them.
    used = cython.declare(cython.int, visibility="readonly")
    entries = cython.declare(object, visibility="readonly")
    changed = cython.declare(object, visibility="readonly")

    _default: object
    _salt: cython.ulonglong
    _shift: cython.int
    _free: cython.int
    _size: cython.int
    _capacity: cython.int
    _heap_array: object
    _bucket_array: object
    _entry: cython.pointer[Entry]
    _changed: cython.p_char
    _heap: cython.p_int
    _bucket: cython.p_int

    def __init__(self, wait: float, default: float | None, entries: NDArray[Any]) -> None:
        """Index the saved `entries`, an array that it takes over."""
        self.wait = wait
        self.horizon = -np.inf
        self.delays = [0] * (len(DELAY_BOUNDS) + 1)
        self._default = default
        self._salt = secrets.randbits(64) | 1  # so that nobody can choose ids of one bucket
        self.used = len(entries)
        self.entries = entries
        self.changed = np.zeros(0, np.uint8)
        self._heap_array = np.zeros(0, np.int32)
        self._bucket_array = np.zeros(0, np.int32)
        self._grow()
        self._free = -1
        slot: cython.int
        for slot in range(self.used):
            state = self._entry[slot].state
            self.pending += state == PENDING
            self.held += state == HELD
            self.early += state == EARLY
            if state == FREE:
                self._entry[slot].next = self._free
                self._free = slot
            else:
                self._push(slot)

    def feed(self, records: bytes, start: int, most: int) -> tuple[Steps, int]:
        """Take records from `start` on, until about `most` steps are due. Returns where it is."""
        steps: Steps = Steps()
        raw: cython.p_char = records
        record = cython.cast(cython.pointer[Record], raw)
        index: cython.Py_ssize_t = start
        count: cython.Py_ssize_t = len(records) // cython.sizeof(Record)
        limit: cython.Py_ssize_t = most
        label_kind: cython.longlong = LABEL
        final_kind: cython.longlong = FINAL_EVENT
        while index < count and self._settle(record[index].horizon, steps, limit):
            if record[index].kind == label_kind:
                self._take_label(record + index, steps)
            else:
                self._take_event(record + index, index, record[index].kind == final_kind, steps)
            index += 1
        return steps, index

    def settle(self, horizon: float, most: int) -> tuple[Steps, bool]:
        """End the waits that are over by `horizon`, up to `most`. Returns whether that was all."""
        steps: Steps = Steps()
        return steps, self._settle(horizon, steps, most)

    @cython.cfunc
    def _settle(self, horizon: cython.double, steps: Steps, most: cython.Py_ssize_t) -> cython.bint:
        self.horizon = max(self.horizon, horizon)
        while len(steps.numbers) + len(steps.expired) < most:
            if self._size == 0 or self._deadline(self._heap[0]) >= self.horizon:
                return True
            slot: cython.int = self._heap[0]
            entry = self._entry + slot
            self._changed[slot] = True
            if entry.state == PENDING:
                self.pending -= 1
                self._give_up(entry, self._default, steps)
            elif entry.state == HELD:
                self.held -= 1
                entry.state = LABELLED
                steps.learn(entry.number, entry.label)
            elif entry.state == LEARNED:
                entry.state = LABELLED
            else:
                if entry.state == EARLY:
                    self.early -= 1
                    self.unmatched += 1
                self._release(slot)
                self._size -= 1
                slot = self._heap[self._size]
            self._sink(slot)
        return False

    @cython.cfunc
    def _give_up(self, entry: cython.pointer[Entry], default: Any, steps: Steps) -> cython.void:
        entry.state = UNLABELLED
        if default is None:
            self.expired += 1
            steps.expired.append(entry.number)
        else:
            self.defaulted += 1
            steps.learn(entry.number, default)

    @cython.cfunc
    def _take_event(
        self,
        record: cython.pointer[Record],
        index: cython.Py_ssize_t,
        final: cython.bint,
        steps: Steps,
    ) -> cython.void:
        early: cython.int = -1
        slot: cython.int = self._bucket[self._hash(record.high)]
        while slot >= 0:
            other = self._entry + slot
            if _same_id(other, record) and abs(other.time - record.time) <= self.wait:
                if other.state >= PENDING:
                    self.duplicate_events += 1
                    return
                if other.state == EARLY and (early < 0 or other.time < self._entry[early].time):
                    early = slot
            slot = other.next

        slot = self._insert(record, PENDING)
        entry = self._entry + slot
        steps.predict(entry.number, index)
        if early >= 0:
            self.early -= 1
            self._entry[early].state = CLAIMED
            self._changed[early] = True
            self._join(entry, self._entry[early].time, self._entry[early].label, final, steps)
        elif final:
            self._give_up(entry, self._default, steps)
        elif record.time + self.wait < self.horizon:
            # Its label may have come and been forgotten, so the default could be false.
            self._give_up(entry, None, steps)
        else:
            self.pending += 1
        self._push(slot)

    @cython.cfunc
    def _take_label(self, record: cython.pointer[Record], steps: Steps) -> cython.void:
        # An id may come back after a wait. In order of preference, a label belongs to an event
        # before it, to one after it, to an equal early label, or to an event too long before it.
        best: cython.int = -1
        best_rank: cython.int = 4
        rank: cython.int
        slot: cython.int = self._bucket[self._hash(record.high)]
        while slot >= 0:
            other = self._entry + slot
            if _same_id(other, record) and other.state != CLAIMED:
                delay: cython.double = record.time - other.time
                if abs(delay) <= self.wait:
                    rank = 2 if other.state == EARLY else 0 if delay >= 0 else 1
                else:
                    rank = 3 if other.state != EARLY and 0 < delay <= 2 * self.wait else 4
                if rank < best_rank:
                    best, best_rank = slot, rank
            slot = other.next

        if best < 0:
            self.early += 1
            self._push(self._insert(record, EARLY))
            return
        entry = self._entry + best
        if entry.state == UNLABELLED or (entry.state == PENDING and best_rank == 3):
            self.late += 1
        elif entry.state == PENDING:
            self.pending -= 1
            self._changed[best] = True
            self._join(entry, record.time, record.label, False, steps)
        else:
            self.duplicate_labels += 1

    @cython.cfunc
    def _join(
        self,
        entry: cython.pointer[Entry],
        time: cython.double,
        label: cython.double,
        final: cython.bint,
        steps: Steps,
    ) -> cython.void:
        self.joined += 1
        delay: cython.double = max(time - entry.time, 0.0)
        self.delay_sum += delay
        self.delays[bisect_left(DELAY_BOUNDS, delay)] += 1
        if self._default is None or final:
            entry.state = LEARNED
            steps.learn(entry.number, label)
        else:
            # Learning it now would show the model each positive a whole wait before the
            # negatives of the same moment.
            self.held += 1
            entry.state = HELD
            entry.label = label

    @cython.cfunc
    def _insert(self, record: cython.pointer[Record], state: cython.int) -> cython.int:
        slot: cython.int = self._free
        if slot >= 0:
            self._free = self._entry[slot].next
        else:
            if self.used == self._capacity:
                self._grow()
            slot = self.used
            self.used += 1
        entry = self._entry + slot
        entry.high, entry.low = record.high, record.low
        entry.time, entry.label = record.time, record.label
        entry.number, entry.state = self.next_number, state
        self.next_number += 1
        self._changed[slot] = True
        self._link(slot)
        return slot

    @cython.cfunc
    @cython.exceptval(check=False)
    def _link(self, slot: cython.int) -> cython.void:
        bucket = self._bucket + self._hash(self._entry[slot].high)
        self._entry[slot].next = bucket[0]
        bucket[0] = slot

    @cython.cfunc
    @cython.exceptval(check=False)
    def _release(self, slot: cython.int) -> cython.void:
        entry = self._entry + slot
        link = self._bucket + self._hash(entry.high)
        while link[0] != slot:
            link = cython.address(self._entry[link[0]].next)
        link[0] = entry.next
        entry.state, entry.next = FREE, self._free
        self._free = slot

    @cython.cfunc
    @cython.exceptval(check=False)
    def _hash(self, high: cython.ulonglong) -> cython.Py_ssize_t:
        return (high * self._salt) >> self._shift

    @cython.cfunc
    def _grow(self) -> cython.void:
        capacity = self.used + self.used // 4 + 1024
        # In place: a copy would need the memory twice.
        self.entries.resize(capacity, refcheck=False)
        self._entry = cython.cast(cython.pointer[Entry], _address(self.entries))
        self.changed.resize(capacity, refcheck=False)
        self._changed = cython.cast(cython.p_char, _address(self.changed))
        self._heap_array.resize(capacity, refcheck=False)
        self._heap = cython.cast(cython.p_int, _address(self._heap_array))
        if capacity > len(self._bucket_array):
            bits = int(capacity).bit_length()
            self._bucket_array = np.full(1 << int(bits), -1, np.int32)
            self._bucket = cython.cast(cython.p_int, _address(self._bucket_array))
            self._shift = 64 - bits
            slot: cython.int
            for slot in range(self.used):
                if self._entry[slot].state != FREE:
                    self._link(slot)
        self._capacity = capacity

    @cython.cfunc
    @cython.exceptval(check=False)
    def _deadline(self, slot: cython.int) -> cython.double:
        entry = self._entry + slot
        return entry.time + (2 * self.wait if entry.state >= LABELLED else self.wait)

    @cython.cfunc
    @cython.exceptval(check=False)
    def _before(self, first: cython.int, second: cython.int) -> cython.bint:
        one: cython.double = self._deadline(first)
        other: cython.double = self._deadline(second)
        if one == other:
            return self._entry[first].number < self._entry[second].number
        return one < other

    @cython.cfunc
    @cython.exceptval(check=False)
    def _push(self, slot: cython.int) -> cython.void:
        at: cython.int = self._size
        self._size += 1
        while at > 0 and self._before(slot, self._heap[(at - 1) // 2]):
            self._heap[at] = self._heap[(at - 1) // 2]
            at = (at - 1) // 2
        self._heap[at] = slot

    @cython.cfunc
    @cython.exceptval(check=False)
    def _sink(self, slot: cython.int) -> cython.void:
        """Put a slot in the place of the heap's top."""
        at: cython.Py_ssize_t = 0
        child: cython.Py_ssize_t = 1
        while child < self._size:
            if child + 1 < self._size and self._before(self._heap[child + 1], self._heap[child]):
                child += 1
            if not self._before(self._heap[child], slot):
                break
            self._heap[at] = self._heap[child]
            at, child = child, 2 * child + 1
        self._heap[at] = slot


@cython.cfunc
@cython.exceptval(check=False)
def _same_id(entry: cython.pointer[Entry], record: cython.pointer[Record]) -> cython.bint:
    return entry.high == record.high and entry.low == record.low


@cython.cfunc
def _address(array: Any) -> cython.size_t:
    return array.ctypes.data
