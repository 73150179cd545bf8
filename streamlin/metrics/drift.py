"""Notices that the error has risen, with river's ADWIN."""

from collections.abc import Iterable
from itertools import compress, count

import numpy as np

# The core of river.drift.ADWIN. Its package would load scipy, which takes seconds.
from river._river_rust.drift import AdaptiveWindowing

LONGEST_WINDOW = 4096
SHORTENED_WINDOW = 512
# Whole blocks dilute a short burst of mistakes. This brings back the sensitivity of single events.
GAIN = 1.5


class DriftWatch:
    """Takes the error summed over blocks of events, and counts the times that it rose.

    The detector is a function of `window` alone, which is thus all that a checkpoint needs.
    """

    def __init__(self, window: Iterable[float] = (), detections: int = 0) -> None:
        self.detections = detections
        self._restart(window)

    def _restart(self, window: Iterable[float]) -> None:
        self.window = list(window)
        self._adwin = AdaptiveWindowing(clock=1, max_buckets=2, min_window_length=1, grace_period=2)
        list(map(self._adwin.update, self.window))

    def update(self, blocks: list[float]) -> None:
        blocks = [GAIN * block for block in blocks]
        while blocks:
            room = LONGEST_WINDOW - len(self.window)
            changed_at = next(compress(count(1), map(self._adwin.update, blocks[:room])), None)
            self.window += blocks[: changed_at or room]
            blocks = blocks[changed_at or room :]
            if changed_at:
                # A model that is still learning changes its error too, but downwards.
                self.detections += self._rose()
                self._restart(())
            elif len(self.window) >= LONGEST_WINDOW:
                self._restart(self.window[-SHORTENED_WINDOW:])

    def _rose(self) -> bool:
        """Whether the clearest step in the window's later half leads upwards."""
        blocks = np.array(self.window)
        splits = np.arange(len(blocks) // 2, len(blocks))
        shortfall = np.cumsum(blocks.mean() - blocks)[splits - 1]
        steps = shortfall / np.sqrt(splits * (len(blocks) - splits))
        return bool(steps[np.abs(steps).argmax()] > 0)
