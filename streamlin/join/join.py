"""Carry out what the ledger decides: predict events now, and score and learn them later."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from streamlin.archive import Tree
from streamlin.contenders import Contender, Counts
from streamlin.errors import InputError, StateError, TaskError
from streamlin.join.intake import Arrivals, Intake
from streamlin.join.shelf import Shelf
from streamlin.kernel.join import COUNTS, DELAY_BOUNDS, LABEL, Ledger, Steps
from streamlin.kernel.outcomes import Outcomes
from streamlin.table import Floats

logger = logging.getLogger(__name__)

_STEPS_AT_ONCE = 2048
_SAVED = (*COUNTS, "next_number", "delay_sum", "delays")
_RECOUNTED = ("pending", "held", "early")


@dataclass
class Predictions:
    """Outcome i is the answer to arrival `arrivals[i]`. Labels and repeated events get none."""

    arrivals: list[int] = field(default_factory=list)
    outcomes: Outcomes = field(default_factory=Outcomes)


class Join:
    """Events that wait for their labels. The engine calls it under its lock."""

    def __init__(
        self,
        contenders: Sequence[Contender],
        counts: Counts,
        wait: float,
        default_label: Any,
        directory: Path | None,
        saved: Tree | None,
    ) -> None:
        self.wait = wait
        self.contenders = contenders
        self._counts = counts
        first = contenders[0]
        self.intake = Intake(first.model, first.regression, saved["intake"] if saved else None)
        # What each model answers until it has learned anything.
        self.first_answers = [
            each.model.clone().predict_one({}) if default_label is None else default_label
            for each in contenders
        ]
        default = None if default_label is None else self.intake.code(default_label)
        self._own_counts = {"labels": 0, "rejected_labels": 0, "unlearned": 0}
        self._half_done = False
        # Shows the model to be of the wrong kind. It belongs to no call, so it is not raised.
        self.task_error: TaskError | None = None
        self._shelf = Shelf(directory)
        if saved is None:
            self._ledger = Ledger(wait, default, self._shelf.restore(None, 0))
            return
        entries = self._shelf.restore(saved["log"], saved["next_number"])
        self._ledger = Ledger(wait, default, entries)
        if any(getattr(self._ledger, name) != saved[name] for name in _RECOUNTED):
            raise StateError(f"the waiting events in {directory} do not fit its checkpoint")
        for name in _SAVED:
            setattr(self._ledger, name, saved[name])
        self._ledger.horizon = float(saved["horizon"])
        self._own_counts = dict(saved["counts"])

    @property
    def horizon(self) -> float:
        """Every wait that ended before this time has been settled."""
        return float(self._ledger.horizon)

    def reject(self, error: InputError, is_label: bool) -> None:
        self._counts.reject_reasons[error.reason] += 1
        if is_label:
            self._own_counts["labels"] += 1
            self._own_counts["rejected_labels"] += 1
        else:
            self._counts.events += 1

    def feed(self, arrivals: Arrivals) -> Predictions:
        """Take messages in order, ending before each the waits that its horizon has passed."""
        predictions = Predictions()
        records, done = arrivals.records.tobytes(), 0
        while done < len(arrivals.events):
            self._require_whole()
            self._shelf.spill_if_full()  # first, so that a full disk leaves nothing half done
            self._half_done = True
            start = done
            steps, done = self._ledger.feed(records, start, _STEPS_AT_ONCE)
            labels = int(np.count_nonzero(arrivals.records["kind"][start:done] == LABEL))
            self._own_counts["labels"] += labels
            self._counts.events += done - start - labels
            self._shelf.put(steps.predicted, list(map(arrivals.events.__getitem__, steps.records)))
            self._carry_out(steps, predictions)
        return predictions

    def settle(self, horizon: float) -> bool:
        """End some of the waits that are over by `horizon`. Returns whether that was all."""
        self._require_whole()
        self._half_done = True
        steps, finished = self._ledger.settle(horizon, _STEPS_AT_ONCE)
        self._carry_out(steps, Predictions())
        return bool(finished)

    def summary(self) -> dict[str, Any]:
        ledger = self._ledger
        counts = {name: getattr(ledger, name) for name in COUNTS}
        counts["duplicate"] = counts.pop("duplicate_events") + ledger.duplicate_labels
        bounds = (*map(str, DELAY_BOUNDS), "+Inf")
        delay = {
            "count": ledger.joined,
            "sum": ledger.delay_sum,
            "mean": ledger.delay_sum / ledger.joined if ledger.joined else None,
            "buckets": dict(zip(bounds, accumulate(ledger.delays), strict=True)),
        }
        return counts | self._own_counts | {"label_delay": delay}

    def save(self, checkpoint: int, oldest_kept: int) -> Tree:
        self._require_whole()
        return {name: getattr(self._ledger, name) for name in _SAVED} | {
            "log": self._shelf.save(self._ledger.slots, checkpoint, oldest_kept),
            "delays": list(self._ledger.delays),
            "horizon": repr(self.horizon),  # JSON has no infinity
            "intake": self.intake.state(),
            "counts": dict(self._own_counts),
        }

    def close(self) -> None:
        self._shelf.close()

    def _require_whole(self) -> None:
        if self._half_done:
            raise StateError("the join was interrupted half way: resume from the last checkpoint")

    def _carry_out(self, steps: Steps, predictions: Predictions) -> None:
        if steps.numbers:
            self._shelf.fetch(steps.learned)
            packed = list(map(self._shelf.events.__getitem__, steps.numbers))
            outcomes = self._replay(packed, self.intake.labels_of(steps.labels))
            if steps.predicting:
                self._remember(steps, outcomes, predictions)
            if steps.learning:
                self._score(steps, outcomes)
                list(map(self._shelf.events.pop, steps.learned))
        self._shelf.drop(steps.expired)
        self._half_done = False

    def _replay(self, packed: list[bytes], labels: list[Any]) -> list[Outcomes]:
        """An outcome per model and step, come what may: the ledger has already moved on."""
        unpack = self.intake.packer.unpack
        everything = unpack(packed)
        outcomes = [Outcomes() for _ in self.contenders]
        for contender, out in zip(self.contenders, outcomes, strict=True):
            while (done := len(out)) < len(packed):
                rows, weights = unpack(packed[done:]) if done else everything
                try:
                    contender.replay(rows, labels[done:], weights, out)
                    skipped = len(packed) - len(out)  # by a challenger that has dropped out
                except TaskError as error:
                    self.task_error, skipped = error, 1
                    out.rejects.append((len(out), error))
                if skipped:
                    out.extend(math.nan, math.nan, 1.0, np.zeros((skipped, 0)))
        return outcomes

    def _remember(self, steps: Steps, outcomes: list[Outcomes], predictions: Predictions) -> None:
        # Class by class and then model by model, so that a new class only adds to the end.
        at = np.array(steps.predicting)
        width = 1 + max(each.proba.shape[1] for each in outcomes)
        scores = np.zeros((len(at), width, len(outcomes)), "<f8")
        for index, each in enumerate(outcomes):
            proba = each.proba[at]
            scores[:, 0, index] = each.guess[at]
            scores[:, 1 : 1 + proba.shape[1], index] = proba
        packed = scores.reshape(-1).view(f"V{scores[0].nbytes}").tolist()
        self._shelf.scores.update(zip(steps.predicted, packed, strict=True))
        first = outcomes[0]
        predictions.arrivals += steps.records
        predictions.outcomes.extend(math.nan, first.guess[at], 1.0, first.proba[at])

    def _score(self, steps: Steps, outcomes: list[Outcomes]) -> None:
        at = np.array(steps.learning)
        packed = list(map(self._shelf.scores.pop, steps.learned))
        size = max(map(len, packed))
        scores = np.array(packed, f"V{size}").view("<f8").reshape(len(at), -1, len(outcomes))
        for index, (contender, now) in enumerate(zip(self.contenders, outcomes, strict=True)):
            proba = np.zeros((len(at), now.proba.shape[1]))
            then = scores[:, 1 : 1 + proba.shape[1], index]
            proba[:, : then.shape[1]] = then
            guess = self._answered(scores[:, 0, index], index)
            scored = Outcomes()
            scored.extend(now.truth[at], guess, now.weight[at], proba)
            contender.scoreboard.record(scored)
        failed = int(np.count_nonzero(np.isnan(outcomes[0].truth[at])))
        self._counts.learned += len(at) - failed
        if outcomes[0].rejects and not self._own_counts["unlearned"]:
            logger.error("A labelled event was not learned: %s", outcomes[0].rejects[0][1])
        self._own_counts["unlearned"] += failed

    def _answered(self, guess: Floats, contender: int) -> Floats:
        unanswered = np.isnan(guess)
        if not unanswered.any():
            return guess
        answer, classes = self.first_answers[contender], self.contenders[contender].model.classes
        if answer is None or answer not in classes:
            return guess
        return np.where(unanswered, classes.index(answer), guess)
