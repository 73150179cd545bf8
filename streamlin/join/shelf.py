"""Where waiting events are kept: the newest in memory, the others and the index's log in SQLite.

The database serves every checkpoint that is still kept. Rows are only added under a new
checkpoint's number, and deleted once the oldest kept checkpoint no longer needs them.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import filterfalse
from pathlib import Path

import numpy as np
import orjson
from xxhash import xxh3_64_hexdigest

from streamlin.archive import Tree
from streamlin.errors import StateError
from streamlin.kernel.join_slots import ENTRY, Slots

MEMORY_BYTES = 32 << 20
_BYTES_AROUND_AN_EVENT = 250  # its prediction, two bytes objects and two dict entries
_ENTRIES_PER_ROW = 1 << 16

_SCHEMA = """
PRAGMA page_size = 16384;
PRAGMA cache_size = -32768;
PRAGMA secure_delete = OFF;
CREATE TABLE IF NOT EXISTS events (number INTEGER PRIMARY KEY, event BLOB, scores BLOB);
CREATE TABLE IF NOT EXISTS checkpoints (checkpoint INTEGER PRIMARY KEY, base INT, finished TEXT);
CREATE TABLE IF NOT EXISTS changes (checkpoint INT, checksum TEXT, slots BLOB, entries BLOB);
CREATE INDEX IF NOT EXISTS changes_in_order ON changes (checkpoint);
"""


class Shelf:
    """Packed events and the predictions made for them, by number."""

    def __init__(self, directory: Path | None) -> None:
        self.events: dict[int, bytes] = {}
        self.scores: dict[int, bytes] = {}
        self._event_size = 0.0
        self._finished: list[int] = []  # no longer needed, but still on disk
        self._durable = directory is not None
        # The log is a run of changes from checkpoint `base` on. Each also copies a stretch of
        # unchanged slots, so that after a sweep over all of them the earlier log can go.
        self._log = {"base": 0, "sweep_from": 0, "swept": 0, "used": 0, "checkpoint": 0}
        # SQLite makes a temporary file for the empty name.
        self._path = "" if directory is None else str(directory / "pending.sqlite")
        with self._storage_errors():
            self._db = sqlite3.connect(self._path, check_same_thread=False)
            self._db.executescript(_SCHEMA)

    def put(self, numbers: list[int], events: list[bytes]) -> None:
        if events:
            self.events.update(zip(numbers, events, strict=True))
            recent = len(events) / len(self.events)
            self._event_size += recent * (sum(map(len, events)) / len(events) - self._event_size)

    def fetch(self, numbers: list[int]) -> None:
        """Bring events into memory, for the caller to take out."""
        on_disk = list(filterfalse(self.events.__contains__, numbers))
        if not on_disk:
            return
        with self._storage_errors():
            rows = self._db.execute(
                "SELECT number, event, scores FROM json_each(?) JOIN events ON number = value",
                (orjson.dumps(on_disk).decode(),),
            ).fetchall()
        if len(rows) != len(on_disk):
            raise StateError(f"{self._path} is damaged: waiting events are missing from it")
        found, events, scores = zip(*rows, strict=True)
        self.events.update(zip(found, events, strict=True))
        self.scores.update(zip(found, scores, strict=True))
        self._finished += on_disk

    def drop(self, numbers: list[int]) -> None:
        for number in numbers:
            if self.events.pop(number, None) is None:
                self._finished.append(number)
            else:
                del self.scores[number]

    def spill_if_full(self) -> None:
        if len(self.events) * (self._event_size + _BYTES_AROUND_AN_EVENT) < MEMORY_BYTES:
            return
        with self._writing():
            if not self._durable:
                self._delete_events(orjson.dumps(self._finished).decode())
        if not self._durable:
            self._finished.clear()

    def save(self, slots: Slots, checkpoint: int, oldest_kept: int) -> Tree:
        """Write what has changed since the last save. Returns what `restore` needs."""
        changed = np.flatnonzero(slots.changed.view(bool))
        log = self._log | {"checkpoint": checkpoint, "used": slots.used}
        stop = min(log["swept"] + len(changed) + 256, slots.used)
        stretch = np.arange(log["swept"], stop)
        wanted = np.concatenate([changed, stretch[slots.changed[stretch] == 0]]).astype("<i4")
        log["swept"] = stop
        if stop == slots.used:
            log |= {"base": log["sweep_from"], "sweep_from": checkpoint + 1, "swept": 0}
        with self._writing():
            self._forget_before(oldest_kept)
            for start in range(0, len(wanted), _ENTRIES_PER_ROW):
                part = wanted[start : start + _ENTRIES_PER_ROW]
                blobs = part.tobytes(), slots.entries[part].tobytes()
                self._db.execute(
                    "INSERT INTO changes VALUES (?, ?, ?, ?)",
                    (checkpoint, xxh3_64_hexdigest(b"".join(blobs)), *blobs),
                )
            self._db.execute(
                "INSERT INTO checkpoints VALUES (?, ?, ?)",
                (checkpoint, log["base"], orjson.dumps(self._finished).decode()),
            )
        self._finished.clear()
        slots.changed[changed] = 0
        self._log = log
        return dict(log)

    def restore(self, log: Tree | None, next_number: int) -> np.ndarray:
        """Go back to a checkpoint, or to the empty start, and return the ledger's entries."""
        self._log = dict(log or self._log)
        checkpoint = self._log["checkpoint"]
        entries = np.zeros(self._log["used"], ENTRY)
        with self._storage_errors(), self._db as db:
            known = db.execute("SELECT 1 FROM checkpoints WHERE checkpoint = ?", (checkpoint,))
            if log and not known.fetchall():
                raise StateError(
                    f"{self._path} lacks the waiting events of checkpoint {checkpoint}"
                )
            db.execute("DELETE FROM events WHERE number >= ?", (next_number,))
            db.execute("DELETE FROM checkpoints WHERE checkpoint > ?", (checkpoint,))
            db.execute("DELETE FROM changes WHERE checkpoint > ?", (checkpoint,))
            for checksum, slots, changed in db.execute(
                "SELECT checksum, slots, entries FROM changes WHERE checkpoint >= ?"
                " ORDER BY checkpoint",
                (self._log["base"],),
            ):
                if xxh3_64_hexdigest(slots + changed) != checksum:
                    raise StateError(f"{self._path} is damaged: a checksum does not match")
                entries[np.frombuffer(slots, "<i4")] = np.frombuffer(changed, ENTRY)
        return entries

    def close(self) -> None:
        self._db.close()

    def _forget_before(self, oldest_kept: int) -> None:
        passed = self._db.execute(
            "SELECT base, finished FROM checkpoints WHERE checkpoint <= ? ORDER BY checkpoint",
            (oldest_kept,),
        ).fetchall()
        for base, finished in passed:
            self._delete_events(finished)
            self._db.execute("DELETE FROM changes WHERE checkpoint < ?", (base,))
        self._db.execute("DELETE FROM checkpoints WHERE checkpoint < ?", (oldest_kept,))
        self._db.execute(
            "UPDATE checkpoints SET finished = '[]' WHERE checkpoint = ?", (oldest_kept,)
        )

    def _delete_events(self, numbers_as_json: str) -> None:
        self._db.execute(
            "DELETE FROM events WHERE number IN (SELECT value FROM json_each(?))",
            (numbers_as_json,),
        )

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """One transaction that also moves all events to disk. If it fails, they stay in memory."""
        with self._storage_errors(), self._db:
            yield
            self._db.executemany(
                "INSERT INTO events VALUES (?, ?, ?)",
                zip(self.events, self.events.values(), self.scores.values(), strict=True),
            )
        self.events.clear()
        self.scores.clear()

    @contextmanager
    def _storage_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            where = self._path or "a temporary file"
            raise StateError(f"cannot keep waiting events in {where}: {error}") from error
