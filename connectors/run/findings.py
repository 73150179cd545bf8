"""What a run has met in its input, for a person to check: kinds of fields, and first rejects."""

import logging
from collections import Counter, defaultdict

from streamlin.connectors.run import paths
from streamlin.connectors.stream import Reject

from streamlin.kernel.reader import kind_of
from streamlin.table import Rows

log = logging.getLogger(__name__)

SAMPLED_VALUES = 20_000
FIRST_REJECTS = 5


class Findings:
    def __init__(self) -> None:
        # The first few, and after them the first of each further reason.
        self.rejects: list[tuple[str, Reject]] = []
        self._kinds: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._sampled = 0

    @property
    def fields(self) -> dict[str, str]:
        """How the fields of the first events were understood. Tables report their own columns."""
        return {
            name: " or ".join(kind for kind, _ in kinds.most_common() if kind != "missing")
            or "missing"
            for name, kinds in self._kinds.items()
        }

    def note_rows(self, rows: Rows) -> None:
        for event in rows if isinstance(rows, list) else ():
            if self._sampled >= SAMPLED_VALUES:
                return
            self._sampled += len(event) + 1
            for name, value in paths.walk(event):
                self._sampled += "." in name
                if not isinstance(value, dict):
                    self._kinds[name]["list" if isinstance(value, list) else kind_of(value)] += 1

    def note_rejects(self, partition: str, rejects: list[Reject]) -> None:
        reasons = {reject.reason for _, reject in self.rejects}
        for reject in rejects:
            if len(self.rejects) < FIRST_REJECTS or reject.reason not in reasons:
                reasons.add(reject.reason)
                self.rejects.append((partition, reject))
                log.warning("Rejected %s:%d: %s", partition, reject.offset, reject.detail)
