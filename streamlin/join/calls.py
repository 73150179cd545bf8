"""The join for a program that hands over one event or label at a time."""

import math
from time import monotonic
from typing import Any

from streamlin.archive import Tree
from streamlin.join.join import Join, Predictions
from streamlin.kernel.join_clock import Clock
from streamlin.table import Event


class Calls:
    """Gives each call its time: the one that the caller names, or else how long the engine has run.

    Time does not pass while the engine is closed, since no label could have reached it.
    """

    def __init__(self, join: Join, saved: Tree | None) -> None:
        self._join = join
        self._event_time = Clock(join.wait)
        self._event_time.time = join.horizon
        self._timed: bool | None = saved["timed"] if saved else None
        self._started = monotonic() - (saved["running"] if saved else 0.0)

    def predict(self, x: Event, id: Any, time: Any) -> Any:
        outcomes = self._feed(False, x, None, id, time).outcomes
        first = self._join.contenders[0]
        if not len(outcomes):  # a repeated event still needs an answer
            first.model.replay([x], None, None, outcomes)
        guess = float(outcomes.guess[0])
        if math.isnan(guess):
            return self._join.first_answers[0]
        return guess if first.regression else first.model.classes[int(guess)]

    def label(self, id: Any, y: Any, time: Any) -> None:
        self._feed(True, {}, y, id, time)

    def catch_up(self) -> None:
        """End the waits that have run out since the last call."""
        horizon = monotonic() - self._started if self._timed is False else -math.inf
        while not self._join.settle(horizon):
            pass

    def state(self) -> Tree:
        return {"timed": self._timed, "running": monotonic() - self._started}

    def _feed(self, is_label: bool, x: Event, y: Any, id: Any, time: Any) -> Predictions:
        timed = time is not None
        if self._timed not in (None, timed):
            raise ValueError("give a time with every event and label, or with none")
        time = time if timed else monotonic() - self._started
        arrivals, faults = self._join.intake.take([is_label], [x], [y], None, [id], [time])
        if faults:
            self._join.reject(faults[0], is_label)
            raise faults[0]
        self._timed = timed
        if timed:
            self._event_time.read(arrivals.records["time"].tolist(), False)
        arrivals.records["horizon"] = self._event_time.time if timed else time
        return self._join.feed(arrivals)
