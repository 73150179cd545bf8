"""Decides from the first rows of a table how each column's cells are read."""

import logging
from collections.abc import Iterable

from streamlin.connectors.files.cells import CellRule, ambiguity, mostly_numbers, readings
from streamlin.connectors.files.dates import as_iso, fitting_formats
from streamlin.connectors.files.settings import FileSettings, find_column
from streamlin.connectors.stream import UsageError

log = logging.getLogger(__name__)


def cell_rules(
    samples: dict[str, list[str]], separator: str, missing: frozenset[str], settings: FileSettings
) -> list[CellRule]:
    """Raises UsageError for a column of numbers that can be read in two ways."""
    names = list(samples)
    target = find_column(settings.target, names) if settings.target else None
    verbatim = {find_column(name, names) for name in settings.verbatim}
    ignored = {find_column(name, names) for name in settings.ignored} - verbatim - {target}
    marks = {
        name: _decimal_marks(cells)
        for name, cells in samples.items()
        if name not in verbatim | ignored and (not cells or mostly_numbers(cells))
    }
    shared = set[str]().union(*marks.values())

    def rule(name: str, cells: list[str]) -> CellRule:
        if name in marks:
            decimal = settings.decimal or _decimal(name, cells, marks[name] or shared, separator)
            stand_ins = bool(cells) and name != target
            return CellRule(name, missing, numeric=True, stand_ins=stand_ins, decimal=decimal)
        if name in verbatim or name in ignored or name == target:
            return CellRule(name, missing, verbatim=name in verbatim, ignored=name in ignored)
        return CellRule(name, missing, date_format=_date_format(name, cells, settings.date_format))

    return [rule(name, cells) for name, cells in samples.items()]


def _decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that some cell cannot be read without."""
    marks: set[str] = set()
    for cell in set(cells):
        if "," in cell or ("." in cell and "." not in marks):
            found = readings(cell)
            marks.update(found if len(found) == 1 else ())
    return marks


def _decimal(name: str, cells: list[str], marks: set[str], separator: str) -> str | None:
    if len(marks) == 1:
        return min(marks)
    for cell in cells:
        # 1.234 is taken as it stands, except among semicolons, where it often means 1234.
        doubtful = "," in cell or (separator == ";" and not marks)
        if doubtful and len(set(readings(cell).values())) > 1:
            raise UsageError(ambiguity(name, cell))
    return None


def _date_format(name: str, cells: list[str], given: str | None) -> str | None:
    forms = fitting_formats(cells, given)
    if not {"%d", "%m"} <= {form[:2] for form in forms}:
        return forms[0] if forms else None
    example = next(cell for cell in cells if as_iso(cell, forms[0]))
    log.warning(
        "Column %r is learned as categories, since %r may have the day or the month first; "
        "give --date-format %r or %r",
        *(name, example, *forms[:2]),
    )
    return None
