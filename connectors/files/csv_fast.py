"""Reads a block of regular CSV, one row a line, with pyarrow. It gives what `CellRule` gives."""

import codecs
from collections.abc import Hashable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from streamlin.connectors.files.arrow import floats_of, one_string, values_of
from streamlin.connectors.files.blocks import count_lines
from streamlin.connectors.files.cells import NUMBER, CellRule

from streamlin.errors import InputError
from streamlin.table import Column, Table


def read_regular(data: bytes, separator: str, rules: list[CellRule]) -> Table | None:
    """None if any line is not exactly one row that can be used."""
    if data.startswith(codecs.BOM_UTF8) or (b'"' in data and not _quoted_well(data, separator)):
        return None
    table = None
    if any(rule.plain for rule in rules) and not _has_leading_zero(data, separator):
        table = _parse(data, separator, rules, numbers=True)
    if table is None:
        table = _parse(data, separator, rules, numbers=False)
    length = count_lines(data) + (not data.endswith(b"\n"))
    if table is None or len(table) != length:
        return None
    try:
        columns: dict[Hashable, Column] = {
            rule.name: _column(chunks, rule)
            for rule, chunks in zip(rules, table.columns, strict=True)
        }
    except InputError:
        return None
    return None if _has_empty_row(columns, length) else Table(columns, length)


def _quoted_well(data: bytes, separator: str) -> bool:
    """Whether every quote opens, closes or is doubled inside a cell of one line."""
    mark = rf"\x{ord(separator):02x}"
    cell = rf'(?:"(?:[^"\r\n]|"")*"|[^"\r\n{mark}]*)'
    pattern = rf"\A(?:{cell}(?:{mark}|\r?\n))*{cell}\z"
    return bool(pc.match_substring_regex(one_string(data), pattern)[0].as_py())


def _has_leading_zero(data: bytes, separator: str) -> bool:
    """Whether a cell may start like 02139, which pyarrow would take for a number."""
    text = np.frombuffer(data, np.uint8)
    before = text[:-2]
    opening = before <= ord("-")
    if separator > "-":
        opening |= before == ord(separator)
    opening &= text[1:-1] == ord("0")
    opening &= text[2:] >= ord("0")
    at = np.flatnonzero(opening)
    at = at[text[at + 2] <= ord("9")]
    earlier = text[at - 1]
    # The sign in 1e-05 or 2024-01-31 opens no cell.
    inner = (text[at] > ord('"')) & (text[at] != ord(separator)) & (at > 0)
    inner &= (earlier >= ord("0")) & (earlier != ord(separator))
    return not inner.all() or (data[:1] == b"0" and data[1:2].isdigit())


def _parse(data: bytes, separator: str, rules: list[CellRule], numbers: bool) -> Any:
    types = {rule.name: pa.float64() if numbers and rule.plain else pa.string() for rule in rules}
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=list(types)
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=types, null_values=list(rules[0].missing), strings_can_be_null=True
            ),
        )
    except pa.ArrowInvalid:
        return None


def _column(chunks: Any, rule: CellRule) -> Column:
    array = chunks.combine_chunks() if chunks.num_chunks > 1 else chunks.chunk(0)
    if array.type == pa.float64():
        return floats_of(array)
    if rule.numeric:
        number = NUMBER.replace(r"\.", ",") if rule.decimal == "," else NUMBER
        if pc.all(pc.match_substring_regex(array, rf"\A{number}\z"), min_count=0).as_py():
            return floats_of(
                pc.replace_substring(array, ",", ".") if rule.decimal == "," else array
            )
    encoded = pc.dictionary_encode(array, null_encoding="encode")
    values = rule.pack([rule.value(cell or "") for cell in encoded.dictionary.to_pylist()])
    indices = values_of(encoded.indices, np.int32)
    if isinstance(values, list):
        return list(np.array(values, object)[indices].tolist())
    return values[indices]


def _has_empty_row(columns: dict[Hashable, Column], length: int) -> bool:
    empty = np.arange(length)
    for column in columns.values():
        if isinstance(column, list):
            empty = empty[[column[row] is None for row in empty.tolist()]]
        else:
            empty = empty[np.isnan(column[empty])]
        if not len(empty):
            return False
    return True
