"""Predictions and rejects written to a file or standard output."""

import csv
import io
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import crc32c
from streamlin.connectors.decoding import encode_record
from streamlin.connectors.stream import Position, Record, RunError, UsageError

CHECKED_BYTES = 4096  # before a position, to know the file again
_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_UNWRITTEN = (".gz", ".bz2", ".xz", ".zst", ".zip", ".parquet", ".xlsx")
# A spreadsheet set to another separator starts a new cell after a semicolon, tab or line break.
_FORMULA = re.compile(r"(\A|[;\t\r\n])(?=[\s\"]*[-=+@\uff1d\uff0b\uff0d\uff20])")
_FORMULA_IN_JSON = re.compile(r"(;[ \"]*)([-=+@\uff1d\uff0b\uff0d\uff20])")
_SIGNED_NUMBER = re.compile(r"[+-][0-9]+(?:\.[0-9]+)?")


class FileSink:
    def __init__(self, path: str) -> None:
        self._path = Path(path)
        self._name = "standard output" if path == "-" else path
        self._is_stdout = path == "-"
        if self._path.suffix.lower() in _UNWRITTEN:
            raise UsageError(f"{path}: only JSON Lines, .csv and .tsv are written, uncompressed")
        self._separator = _SEPARATORS.get(self._path.suffix.lower())
        self._file: io.FileIO | None = None
        self._is_regular = False
        self._size = 0
        self._tail = b""

    def start(self, position: Position | None) -> None:
        if self._is_stdout:
            self._file = io.FileIO(sys.stdout.fileno(), "w", closefd=False)
            return
        self._is_regular = self._path.is_file() or not self._path.exists()
        resumes = bool(position and self._is_regular and self._path.exists())
        try:
            self._file = io.FileIO(self._path, "r+" if resumes else "w")
        except OSError as error:
            raise UsageError(f"cannot write {self._name}: {error.strerror}") from None
        if resumes and position:
            self._resume(self._file, position)

    def _resume(self, file: io.FileIO, position: Position) -> None:
        size = position["size"]
        if not os.fstat(file.fileno()).st_size:
            return  # emptied, as log rotation does
        file.seek(max(0, size - CHECKED_BYTES))
        self._size, self._tail = size, file.read(min(size, CHECKED_BYTES))
        if self._position() != position:
            raise UsageError(
                f"{self._name} is not the file that the state was writing, or it has been changed; "
                "move it away, or name a new file"
            )
        file.truncate(size)

    def write(self, records: Sequence[Record]) -> None:
        if not records or self._file is None:
            return
        if self._separator:
            data = _table(records, self._separator, header=not self._size)
        else:
            data = b"\n".join([*map(encode_record, records), b""])
        with self._writing():
            unwritten = memoryview(data)
            while unwritten:
                unwritten = unwritten[self._file.write(unwritten) or 0 :]
        self._size += len(data)
        self._tail = (self._tail + data[-CHECKED_BYTES:])[-CHECKED_BYTES:]

    def confirm(self) -> Position:
        if not self._is_regular or self._file is None:
            return None
        with self._writing():
            os.fsync(self._file.fileno())
        return self._position()

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _position(self) -> Position:
        return {"size": self._size, "checksum": crc32c.crc32c(self._tail)}

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(f"cannot write {self._name}: {error.strerror}") from error


def _table(records: Sequence[Record], separator: str, header: bool) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator)
    if header:
        writer.writerow(map(_cell, records[0]))
    writer.writerows(map(_cell, record.values()) for record in records)
    return text.getvalue().encode(errors="backslashreplace")


def _cell(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    if isinstance(value, (dict, list, bool)):
        value = encode_record(value).decode()
        # Inside JSON an escape keeps the text as it was, which an apostrophe would not.
        return _FORMULA_IN_JSON.sub(lambda found: f"{found[1]}\\u{ord(found[2]):04x}", value)
    if not isinstance(value, str) or _SIGNED_NUMBER.fullmatch(value):
        return value
    return _FORMULA.sub(r"\1'", value)
