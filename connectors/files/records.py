"""Splits lines of delimited text into rows of cells, and knows which lines each row came from."""

import csv
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from streamlin.connectors.files.blocks import ROW_BYTES

BLANKS = " "  # as a separator: any run of spaces and tabs
ROW_LINES = 1000

csv.field_size_limit(max(csv.field_size_limit(), ROW_BYTES))


class Record(NamedTuple):
    start: int
    stop: int
    cells: list[str] | None  # None if a quote is never closed


class _Unfinished(Exception):
    pass


def split_records(
    lines: Sequence[str], separator: str, must_start: bool, width: int = 0
) -> Iterator[Record]:
    """Stop before a row whose quotes are open at the last line, unless it must be the first."""
    start = 0
    while start < len(lines):
        line, size = lines[start], 1
        cells: list[str] | None
        if '"' not in line:
            cells = line.split(None if separator == BLANKS else separator)
        elif separator == BLANKS:
            cells = _split_leniently(line.replace("\t", " ").strip(), separator)
        else:
            run = _lines_from(lines, start, separator, width)
            reader = csv.reader(run, delimiter=separator, skipinitialspace=True, strict=True)
            try:
                cells, size = next(reader), reader.line_num
            except (csv.Error, _Unfinished) as error:
                if isinstance(error, _Unfinished) and (start or not must_start):
                    return
                cells = _split_leniently(line, separator)
        yield Record(start, start + size, cells)
        start += size


def _lines_from(lines: Sequence[str], start: int, separator: str, width: int) -> Iterator[str]:
    """The lines that a quoted cell may run on into."""
    for index in range(start, start + ROW_LINES):
        if index == len(lines):
            raise _Unfinished
        # Tab-separated text seldom escapes its quotes, so two whole rows are never joined.
        pair = lines[start : index + 1] if separator == "\t" and index == start + 1 else ()
        if pair and all(line.count("\t") + 1 == width for line in pair):
            return
        yield lines[index] + "\n"


def _split_leniently(line: str, separator: str) -> list[str] | None:
    """Split one line whose quotes break the rules."""
    if separator == "\t":
        return line.split("\t")
    try:
        cells = next(csv.reader([line + "\n"], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return None
    return None if cells[-1].endswith("\n") else cells
