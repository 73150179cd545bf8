"""The event rules: turns a raw event into a Row, or refuses it."""

from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, address, bint, cast, double, longlong, p_double, pointer, ulonglong
from cython.cimports.cpython.dict import PyDict_Next
from cython.cimports.cpython.float import PyFloat_AS_DOUBLE
from cython.cimports.cpython.list import PyList_GET_ITEM
from cython.cimports.cpython.object import PyObject
from cython.cimports.libc.math import fabs, floor, isnan
from cython.cimports.streamlin.kernel.grid import Grid
from cython.cimports.streamlin.kernel.row import Row
from cython.cimports.streamlin.kernel.text import (
    IDEOGRAPH,
    LETTER,
    SPACE,
    character_kind,
    hash_integer,
    hash_mark,
    hash_text,
    is_free_text,
    looks_like_date,
    spells_number,
)
from cython.cimports.streamlin.kernel.vocabulary import CATEGORY, NUMBER, WORD, Vocabulary

from streamlin import limits
from streamlin.errors import InputError

MAX_FIELDS = cython.declare(Py_ssize_t, limits.MAX_FIELDS)
MAX_DEPTH = cython.declare(Py_ssize_t, limits.MAX_DEPTH)
MAX_TEXT = cython.declare(Py_ssize_t, limits.MAX_TEXT)
MAX_NAME = cython.declare(Py_ssize_t, limits.MAX_NAME)
MAX_NUMBER = cython.declare(double, limits.MAX_NUMBER)
ROOT = cython.declare(ulonglong, 0x243F6A8885A308D3)
BEYOND_UNICODE = cython.declare(ulonglong, 0x200000)  # keeps the category a=b from the field "a=b"
SHOWN = cython.declare(Py_ssize_t, 80)  # characters of a name or category that are kept for display
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
NUMBER_TYPES = (float, int, np.floating, np.integer, np.bool_, Decimal)


@cython.final
@cython.cclass
class Reader:
    """Reads events into `row`. Features with no slot are counted in `unknown` and left out.

    Reading changes no model state unless `admitting`, which is for an event already read once.
    """

    def __init__(self, vocabulary: Vocabulary, categorical: Any) -> None:
        self.vocabulary = vocabulary
        self.row = Row(vocabulary)
        self.path: list[Any] = [None] * (MAX_DEPTH + 1)
        self.depth: Py_ssize_t = 0
        self.categorical_codes: set[int] = {self._key_code(ROOT, name) for name in categorical}
        # Streams repeat their keys in order, so the last key at each position is kept, with its
        # hash and its slot as a number; a key that is the same object needs no look-up.
        self.keys: list[Any] = []
        self.key_codes = Grid(1, np.int64)
        self.key_slots = Grid(1, np.int64)
        # The last event in which each slot stood, so that a word or set member counts once.
        self.stamps = Grid(1, np.int64)
        self.stamp: longlong = 0

    @cython.cfunc
    def begin(self, fields: Py_ssize_t, admitting: bint) -> None:
        """Start a row with room for this many top-level fields."""
        self.admitting: bint = admitting
        self.unknown: Py_ssize_t = 0
        self.visited: Py_ssize_t = fields
        self.stamp += 1
        self.row.size = 1
        if fields > MAX_FIELDS:
            raise InputError(f"the event has more than {MAX_FIELDS:,} fields", "too_large")
        if fields >= self.row.capacity:
            self.row.reserve(fields + 1)

    @cython.cfunc
    def read(self, event: Any, admitting: bint) -> None:
        if type(event) is not dict:
            if not isinstance(event, Mapping):
                kind = type(event).__name__
                raise InputError(f"an event is a dict of fields, not a {kind}", "not_an_object")
            event = dict(event)
        fields: Py_ssize_t = len(cast(dict, event))
        self.begin(fields, admitting)
        while len(self.keys) < fields:
            self.remember(len(self.keys), "")
        row: Row = self.row
        cursor: Py_ssize_t = 0
        key: pointer[PyObject] = cython.NULL
        value: pointer[PyObject] = cython.NULL
        position: Py_ssize_t
        for position in range(fields):
            if not PyDict_Next(event, address(cursor), address(key), address(value)):
                break
            slot: longlong = self.key_slots.ints[position]
            if PyList_GET_ITEM(self.keys, position) == key and slot:
                number: double = 2 * MAX_NUMBER
                if type(cast(object, value)) is float:
                    number = PyFloat_AS_DOUBLE(cast(object, value))
                if fabs(number) <= MAX_NUMBER:
                    values: p_double = row.values
                    row.slots[row.size] = slot
                    values[row.size] = number
                    row.size += 1
                    continue
            held = cast(object, value)
            if PyList_GET_ITEM(self.keys, position) != key:
                self.remember(position, cast(object, key))
            self.field(position, held)

    @cython.cfunc
    def remember(self, position: Py_ssize_t, key: Any) -> None:
        """Note the key at a position, which is at most one past the last."""
        code: ulonglong = self._key_code(ROOT, key)
        if position < len(self.keys):
            self.keys[position] = key
        else:
            self.key_codes.reserve(position + 1, 1)
            self.key_slots.reserve(position + 1, 1)
            self.keys.append(key)
        self.key_codes.ints[position] = code
        self.key_slots.ints[position] = 0

    @cython.cfunc
    def field(self, position: Py_ssize_t, value: Any) -> None:
        """Read the value of the key that is remembered at this position."""
        code: ulonglong = self.key_codes.ints[position]
        self.depth = 0
        self.path[0] = self.keys[position]
        self.categorical: bint = self._is_categorical(code)
        before: Py_ssize_t = self.row.size
        self._value(code, value)
        if type(value) is float and self.row.size > before and not self.categorical:
            self.key_slots.ints[position] = self.row.slots[before]

    @cython.cfunc
    def indexed(self, index: longlong, value: double) -> None:
        """Read the field `{index: value}` of a sparse row."""
        code: ulonglong = hash_integer(ROOT, index)
        self.depth = 0
        self.path[0] = index
        self.categorical = self._is_categorical(code)
        self._number(code, value)

    @cython.cfunc
    @cython.exceptval(0, check=True)
    def _key_code(self, code: ulonglong, key: Any) -> ulonglong:
        if type(key) is int and 0 <= key < 0x3FFFFFFF:
            return hash_integer(code, key)
        if not isinstance(key, (str, int, float, tuple, np.generic)):
            raise InputError(f"a field name cannot be a {type(key).__name__}", "bad_type")
        text: str = key if type(key) is str else str(key)
        if len(text) > MAX_NAME:
            problem = f"the field name {text[:SHOWN]!r}... is over {MAX_NAME:,} characters"
            raise InputError(problem, "too_large")
        return hash_text(code, text)

    @cython.cfunc
    def _is_categorical(self, code: ulonglong) -> bint:
        return len(self.categorical_codes) > 0 and code in self.categorical_codes

    @cython.cfunc
    def _value(self, code: ulonglong, value: Any) -> None:
        if type(value) is float:
            self._number(code, value)
        elif isinstance(value, str):
            self._text(code, cast(str, value), False)
        elif value is None:
            return
        elif isinstance(value, int) and self.categorical:
            self._text(code, str(int(value)), True)
        elif isinstance(value, dict):
            self._nested(code, value.items(), False)
        elif isinstance(value, (list, tuple)):
            self._nested(code, enumerate(value), True)
        elif isinstance(value, int) or isinstance(value, NUMBER_TYPES):  # noqa: SIM101 (in C)
            try:
                number: double = value
            except (OverflowError, ValueError):
                number = 2 * MAX_NUMBER
            self._number(code, number)
        elif isinstance(value, Mapping):
            self._nested(code, value.items(), False)
        elif isinstance(value, np.ndarray) and value.size <= MAX_FIELDS:
            self._value(code, value.tolist())
        else:
            self._refuse(f"is of the unsupported type {type(value).__name__}", "bad_type")

    @cython.cfunc
    def _nested(self, code: ulonglong, items: Any, is_list: bint) -> None:
        depth: Py_ssize_t = self.depth
        inherited: bint = self.categorical
        if depth + 1 >= MAX_DEPTH:
            self._refuse(f"is nested more than {MAX_DEPTH} deep", "too_large")
        for key, value in items:
            self.depth = depth
            self.categorical = inherited
            self._count(1)
            if is_list and isinstance(value, str):
                self._text(code, cast(str, value), True)
            elif is_list and inherited and isinstance(value, NUMBER_TYPES):
                self._value(code, value)
            else:
                child: ulonglong = self._key_code(hash_mark(code, ord(".")), key)
                self.depth = depth + 1
                self.path[depth + 1] = key
                self.categorical = inherited or self._is_categorical(child)
                self._value(child, value)
        self.depth = depth
        self.categorical = inherited

    @cython.cfunc
    def _number(self, code: ulonglong, value: double) -> None:
        if isnan(value):
            return
        if fabs(value) > MAX_NUMBER:
            self._refuse(f"is infinite, or beyond {MAX_NUMBER:g}", "not_finite")
        if self.categorical:
            self._text(code, str(int(value)) if value == floor(value) else str(value), True)
            return
        slot: Py_ssize_t = self.vocabulary.find(code, NUMBER)
        if slot == 0 and self.admitting:
            slot = self.vocabulary.admit(code, NUMBER, self._name())
        self._put(slot, value)

    @cython.cfunc
    def _text(self, code: ulonglong, text: str, in_list: bint) -> None:
        if len(text) > MAX_TEXT:
            self._refuse(f"is over {MAX_TEXT:,} characters long", "too_large")
        if text and (text[0].isspace() or text[len(text) - 1].isspace()):
            text = text.strip()
        if not text:
            return
        if not (self.categorical or in_list):
            # A hexadecimal id such as 12e345 may spell a number out of range; it is a category.
            if spells_number(text) and fabs(number := float(text)) <= MAX_NUMBER:
                self._number(code, number)
                return
            if looks_like_date(text) and self._date(code, text):
                return
        self._indicator(code, CATEGORY, "=", text, 0, len(text))
        if not self.categorical and is_free_text(text):
            self._words(code, text.casefold())

    @cython.cfunc
    def _date(self, code: ulonglong, text: str) -> bint:
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            return False
        self._indicator(code, CATEGORY, ".weekday=", WEEKDAYS[moment.weekday()], 0, 3)
        if len(text) > 10:
            hour: str = str(moment.hour)
            self._indicator(code, CATEGORY, ".hour=", hour, 0, len(hour))
        return True

    @cython.cfunc
    def _words(self, code: ulonglong, text: str) -> None:
        """Runs of letters are words, and so is each symbol, ideograph and pair of ideographs."""
        start: Py_ssize_t = 0
        previous: cython.int = SPACE
        at: Py_ssize_t
        for at in range(len(text) + 1):
            kind: cython.int = character_kind(text[at]) if at < len(text) else SPACE
            if kind != LETTER:
                if start < at:
                    self._indicator(code, WORD, ":", text, start, at)
                if kind != SPACE:
                    self._indicator(code, WORD, ":", text, at, at + 1)
                if kind == previous == IDEOGRAPH:
                    self._indicator(code, WORD, ":", text, at - 1, at + 1)
                start = at + 1
            previous = kind

    @cython.cfunc
    def _indicator(
        self,
        code: ulonglong,
        kind: cython.int,
        mark: str,
        text: str,
        start: Py_ssize_t,
        end: Py_ssize_t,
    ) -> None:
        """Set the feature named by the field, `mark` and `text[start:end]` to 1."""
        if kind == WORD:
            self._count(1)
        code = hash_text(hash_mark(code, BEYOND_UNICODE), mark)
        at: Py_ssize_t
        for at in range(start, end):
            code = hash_mark(code, ord(text[at]))
        slot: Py_ssize_t = self.vocabulary.find(code, kind)
        if slot == 0 and self.admitting:
            name = f"{self._name()}{mark}{text[start : min(end, start + SHOWN)]}"
            slot = self.vocabulary.admit(code, kind, name)
        if slot >= self.stamps.rows:
            self.stamps.reserve(slot + 1, 1)
        if slot == 0 or self.stamps.ints[slot] != self.stamp:
            self.stamps.ints[slot] = self.stamp
            self._put(slot, 1.0)

    @cython.cfunc
    def _put(self, slot: Py_ssize_t, value: double) -> None:
        if slot == 0:
            self.unknown += 1
            return
        row: Row = self.row
        # The loops over plain numbers do not check, so room is kept for every field to come.
        if row.size + self.visited >= row.capacity:
            row.reserve(row.size + self.visited + 1)
        row.slots[row.size] = slot
        row.values[row.size] = value
        row.size += 1

    @cython.cfunc
    def _count(self, values: Py_ssize_t) -> None:
        self.visited += values
        if self.visited > MAX_FIELDS:
            self._refuse(f"takes the event over {MAX_FIELDS:,} values and words", "too_large")

    @cython.cfunc
    def _name(self) -> Any:
        key = self.path[0]
        if self.depth == 0 and isinstance(key, (int, np.integer)):
            return int(key)
        if self.depth > 0 or type(key) is not str:
            key = ".".join([str(part) for part in self.path[: self.depth + 1]])
        return key[: 2 * SHOWN]

    @cython.cfunc
    def _refuse(self, problem: str, reason: str) -> None:
        raise InputError(f"field {self._name()!r} {problem}", reason)


def kind_of(value: Any) -> str:
    """How the rules understand one value, in a word."""
    vocabulary: Vocabulary = Vocabulary(1024)
    try:
        cast(Reader, Reader(vocabulary, ())).read({"": value}, True)
    except InputError:
        return "unusable"
    if isinstance(value, (Mapping, list, tuple, np.ndarray)):
        return "object" if isinstance(value, Mapping) else "list"
    if vocabulary.size == 1:
        return "missing"
    if vocabulary.kinds.ints[1] == NUMBER:
        return "number"
    if vocabulary.names[1].startswith(".weekday="):
        return "date"
    return "text" if vocabulary.size > 2 else "category"
