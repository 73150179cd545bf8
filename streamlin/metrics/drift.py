"""Notices that the error has risen, with river's ADWIN."""

from collections.abc import Iterable

# The core of river.drift.ADWIN. Its package would load scipy, which takes seconds.
from river._river_rust.drift import AdaptiveWindowing

LONGEST_WINDOW = 4096
SHORTENED_WINDOW = 512


class DriftWatch:
    """Takes the error summed over blocks of events, and counts the times that it rose.

    On sums, ADWIN's bound is the one it has on single events, tested at block ends only.
    The detector is a function of `window` alone, which is thus all that a checkpoint needs.
    """

    def __init__(self, window: Iterable[float] = (), detections: int = 0) -> None:
        self.detections = detections
        self._restart(window)

    def _restart(self, window: Iterable[float]) -> None:
        self.window = list(window)
        self._adwin = AdaptiveWindowing(clock=1, min_window_length=1, grace_period=2)
        for block in self.window:
            self._adwin.update(block)

    def update(self, blocks: Iterable[float]) -> None:
        for block in blocks:
            self.window.append(block)
            if self._adwin.update(block):
                # A model that is still learning changes its error too, but downwards.
                self.detections += self._rose()
                self._restart(())
            elif len(self.window) == LONGEST_WINDOW:
                self._restart(self.window[-SHORTENED_WINDOW:])

    def _rose(self) -> bool:
        """Whether the part that ADWIN has kept is worse than the whole."""
        kept = self._adwin.get_total() / self._adwin.get_width()
        return kept > sum(self.window) / len(self.window)
