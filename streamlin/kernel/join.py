"""The index of the late-label join: which ids are waiting, for what, and until when.

It holds one small entry per event or early label and decides what is to be done, in what order.
The events' fields are kept elsewhere, under the entry's number.
"""

from bisect import bisect_left
from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double, longlong
from cython.cimports.streamlin.kernel.join_entry import (
    CLAIMED,
    EARLY,
    HELD,
    LABELLED,
    LEARNED,
    PENDING,
    UNLABELLED,
    p_entry,
    p_record,
)
from cython.cimports.streamlin.kernel.join_slots import Slots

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
    def predict(self, number: object, record: Py_ssize_t) -> cython.void:
        self.predicting.append(len(self.numbers))
        self.numbers.append(number)
        self.labels.append(None)
        self.records.append(record)
        self.predicted.append(number)

    @cython.cfunc
    def learn(self, number: object, label: double) -> cython.void:
        self.learning.append(len(self.numbers))
        self.numbers.append(number)
        self.labels.append(label)
        self.learned.append(number)


@cython.final
@cython.cclass
class Ledger:
    """The rules of the join, and its counts."""

    wait = cython.declare(double, visibility="readonly")
    horizon = cython.declare(double, visibility="public")
    next_number = cython.declare(longlong, visibility="public")
    pending = cython.declare(longlong, visibility="public")
    held = cython.declare(longlong, visibility="public")
    early = cython.declare(longlong, visibility="public")
    joined = cython.declare(longlong, visibility="public")
    defaulted = cython.declare(longlong, visibility="public")
    expired = cython.declare(longlong, visibility="public")
    duplicate_events = cython.declare(longlong, visibility="public")
    duplicate_labels = cython.declare(longlong, visibility="public")
    late = cython.declare(longlong, visibility="public")
    unmatched = cython.declare(longlong, visibility="public")
    delay_sum = cython.declare(double, visibility="public")
    delays = cython.declare(list, visibility="public")  # a count per bound, and one above them

    slots = cython.declare(Slots, visibility="readonly")
    _default: object

    def __init__(self, wait: float, default: float | None, entries: Any) -> None:
        """Go on from the saved `entries`, an array that it takes over."""
        self.wait = wait
        self.horizon = -np.inf
        self.delays = [0] * (len(DELAY_BOUNDS) + 1)
        self.slots = Slots(wait, entries)
        self._default = default
        slot: cython.int
        for slot in range(self.slots.used):
            state: cython.int = self.slots.entry[slot].state
            self.pending += state == PENDING
            self.held += state == HELD
            self.early += state == EARLY

    def feed(self, records: bytes, start: int, most: int) -> tuple[Steps, int]:
        """Take records from `start` on, until about `most` steps are due. Returns where it is."""
        steps: Steps = Steps()
        raw: cython.p_char = records
        record: p_record = cython.cast(p_record, raw)
        index: Py_ssize_t = start
        count: Py_ssize_t = len(records) // RECORD.itemsize
        limit: Py_ssize_t = most
        label_kind: longlong = LABEL
        final_kind: longlong = FINAL_EVENT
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
    def _settle(self, horizon: double, steps: Steps, most: Py_ssize_t) -> bint:
        self.horizon = max(self.horizon, horizon)
        while len(steps.numbers) + len(steps.expired) < most:
            slot: cython.int = self.slots.take_due(self.horizon)
            if slot < 0:
                return True
            entry = self.slots.entry + slot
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
                self.slots.release(slot)
                continue
            self.slots.schedule(slot)
        return False

    @cython.cfunc
    def _give_up(self, entry: p_entry, default: Any, steps: Steps) -> cython.void:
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
        record: p_record,
        index: Py_ssize_t,
        final: bint,
        steps: Steps,
    ) -> cython.void:
        early: cython.int = -1
        slot: cython.int = self.slots.first_like(record.high)
        while slot >= 0:
            other = self.slots.entry + slot
            if _same_id(other, record) and abs(other.time - record.time) <= self.wait:
                if other.state >= PENDING:
                    self.duplicate_events += 1
                    return
                if other.state == EARLY and (
                    early < 0 or other.time < self.slots.entry[early].time
                ):
                    early = slot
            slot = other.next

        slot = self._insert(record, PENDING)
        entry = self.slots.entry + slot
        steps.predict(entry.number, index)
        if early >= 0:
            self.early -= 1
            self.slots.entry[early].state = CLAIMED
            self.slots.is_changed[early] = True
            self._join(
                entry, self.slots.entry[early].time, self.slots.entry[early].label, final, steps
            )
        elif final:
            self._give_up(entry, self._default, steps)
        elif record.time + self.wait < self.horizon:
            # Its label may have come and been forgotten, so the default could be false.
            self._give_up(entry, None, steps)
        else:
            self.pending += 1
        self.slots.schedule(slot)

    @cython.cfunc
    def _take_label(self, record: p_record, steps: Steps) -> cython.void:
        # An id may come back after a wait. In order of preference, a label belongs to an event
        # before it, to one after it, to an equal early label, or to an event too long before it.
        best: cython.int = -1
        best_rank: cython.int = 4
        rank: cython.int
        slot: cython.int = self.slots.first_like(record.high)
        while slot >= 0:
            other = self.slots.entry + slot
            if _same_id(other, record) and other.state != CLAIMED:
                delay: double = record.time - other.time
                if abs(delay) <= self.wait:
                    rank = 2 if other.state == EARLY else 0 if delay >= 0 else 1
                else:
                    rank = 3 if other.state != EARLY and 0 < delay <= 2 * self.wait else 4
                if rank < best_rank:
                    best, best_rank = slot, rank
            slot = other.next

        if best < 0:
            self.early += 1
            self.slots.schedule(self._insert(record, EARLY))
            return
        entry = self.slots.entry + best
        if entry.state == UNLABELLED or (entry.state == PENDING and best_rank == 3):
            self.late += 1
        elif entry.state == PENDING:
            self.pending -= 1
            self.slots.is_changed[best] = True
            self._join(entry, record.time, record.label, False, steps)
        else:
            self.duplicate_labels += 1

    @cython.cfunc
    def _join(
        self,
        entry: p_entry,
        time: double,
        label: double,
        final: bint,
        steps: Steps,
    ) -> cython.void:
        self.joined += 1
        delay: double = max(time - entry.time, 0.0)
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
    def _insert(self, record: p_record, state: cython.int) -> cython.int:
        slot: cython.int = self.slots.insert(record.high, record.low)
        entry: p_entry = self.slots.entry + slot
        entry.time, entry.label = record.time, record.label
        entry.number, entry.state = self.next_number, state
        self.next_number += 1
        return slot


@cython.cfunc
@cython.exceptval(check=False)
def _same_id(entry: p_entry, record: p_record) -> bint:
    return entry.high == record.high and entry.low == record.low
