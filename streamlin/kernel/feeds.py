"""Hands the rows of a batch to the reader, whatever their layout, with no dict per row."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, cast, double, p_double, p_longlong
from cython.cimports.libc.math import NAN, fabs
from cython.cimports.streamlin.kernel.grid import Grid
from cython.cimports.streamlin.kernel.reader import Reader
from cython.cimports.streamlin.kernel.row import Row

from streamlin import limits
from streamlin.errors import InputError
from streamlin.table import SparseTable, Table

MAX_NUMBER = cython.declare(double, limits.MAX_NUMBER)


@cython.cclass
class Feed:
    """A list of events. A feed is good only while its reader reads nothing else."""

    def __init__(self, reader: Reader, rows: Any) -> None:
        self.reader = reader
        self.rows: Any = rows
        self.length: Py_ssize_t = len(rows)

    @cython.cfunc
    def read(self, index: Py_ssize_t, admitting: bint) -> None:
        event = self.rows[index]
        self.reader.row.event = event
        self.reader.read(event, admitting)

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def is_plain(self) -> bint:
        """Whether a quick look shows that every row can be read."""
        return False


@cython.cclass
class ColumnFeed(Feed):
    """A Table, or a 2-D array."""

    width: Py_ssize_t
    columns: list[Any]
    layout: Grid  # per column: the address of its doubles (0 for a list), and the step between them

    def __init__(self, reader: Reader, rows: Any) -> None:
        super().__init__(reader, rows)
        is_table = isinstance(rows, Table)
        width: Py_ssize_t = len(rows.columns) if is_table else rows.shape[1]
        self.width = width
        reader.begin(width, False)
        self.layout = Grid(2, np.int64)
        self.layout.reserve(width, 2)
        self.columns = []
        position: Py_ssize_t
        for position, name in enumerate(rows.columns if is_table else range(width)):
            if position >= len(reader.keys) or reader.keys[position] is not name:
                reader.remember(position, name)
        if not is_table:
            self.rows = matrix = np.require(rows, np.float64, "A")
            first = matrix.ctypes.data + matrix.strides[1] * np.arange(width)
            self.layout.array[:width, 0] = first
            self.layout.array[:width, 1] = matrix.strides[0] // 8
            return
        for position, column in enumerate(rows.columns.values()):
            if len(column) != self.length:
                raise InputError("the columns of a table differ in length", "bad_shape")
            if isinstance(column, np.ndarray):
                column = np.require(column, np.float64, "A")
                self.layout.ints[2 * position] = column.ctypes.data
                self.layout.ints[2 * position + 1] = column.strides[0] // 8
            self.columns.append(column)

    @cython.cfunc
    def read(self, index: Py_ssize_t, admitting: bint) -> None:
        reader: Reader = self.reader
        row: Row = reader.row
        width: Py_ssize_t = self.width
        reader.begin(width, admitting)
        layout: p_longlong = self.layout.ints
        known: p_longlong = reader.key_slots.ints
        slots: p_longlong = row.slots
        values: p_double = row.values
        largest: double = MAX_NUMBER
        size: Py_ssize_t = 1
        position: Py_ssize_t
        for position in range(width):
            cells: p_double = cast(p_double, layout[2 * position])
            value: double = cells[index * layout[2 * position + 1]] if cells else NAN
            if fabs(value) <= largest and known[position]:
                slots[size] = known[position]
                values[size] = value
                size += 1
                continue
            row.size = size
            if cells:
                reader.field(position, value)
            else:
                reader.field(position, self.columns[position][index])
            size, slots, values = row.size, row.slots, row.values
        row.size = size

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def is_plain(self) -> bint:
        arrays = self.columns if isinstance(self.rows, Table) else [self.rows]
        return all([isinstance(array, np.ndarray) and _in_range(array) for array in arrays])  # noqa: C419


@cython.cclass
class SparseFeed(Feed):
    arrays: list[Any]
    starts: p_longlong
    indices: p_longlong
    values: p_double

    def __init__(self, reader: Reader, rows: Any) -> None:
        super().__init__(reader, rows)
        starts = np.require(rows.starts, np.int64, "AC")
        indices = np.require(rows.indices, np.int64, "AC")
        values = np.require(rows.values, np.float64, "AC")
        bounds = np.concatenate([[0], starts, [min(len(indices), len(values))]])
        if np.diff(bounds).min() < 0 or indices.min(initial=0) < 0:
            raise InputError("the sparse rows are malformed", "bad_shape")
        self.arrays = [starts, indices, values]
        self.starts = cast(p_longlong, cast(cython.size_t, starts.ctypes.data))
        self.indices = cast(p_longlong, cast(cython.size_t, indices.ctypes.data))
        self.values = cast(p_double, cast(cython.size_t, values.ctypes.data))

    @cython.cfunc
    def read(self, index: Py_ssize_t, admitting: bint) -> None:
        self.reader.begin(self.starts[index + 1] - self.starts[index], admitting)
        at: Py_ssize_t
        for at in range(self.starts[index], self.starts[index + 1]):
            self.reader.indexed(self.indices[at], self.values[at])

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def is_plain(self) -> bint:
        longest = np.diff(self.arrays[0]).max(initial=0)
        return bool(longest <= limits.MAX_FIELDS) and _in_range(self.arrays[2])


def _in_range(array: Any) -> bool:
    flat = array.ravel("K")
    with np.errstate(all="ignore"):
        return bool(flat @ flat <= MAX_NUMBER**2)


@cython.cfunc
def open_feed(reader: Reader, rows: Any) -> Feed:
    if isinstance(rows, (Table, np.ndarray)):
        return ColumnFeed(reader, rows)
    if isinstance(rows, SparseTable):
        return SparseFeed(reader, rows)
    return Feed(reader, rows)
