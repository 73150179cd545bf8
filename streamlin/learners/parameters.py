"""Checks constructor parameters, so that a bad one fails at once and by name."""

import math
from collections.abc import Iterable
from numbers import Integral, Real

Fields = str | Iterable[str | int] | None


def number(name: str, value: object, *, zero: bool = True, most: float = math.inf) -> float:
    """A finite number above zero, or from zero on."""
    if isinstance(value, Real):
        given = float(value)
        if math.isfinite(given) and 0 <= given <= most and (zero or given > 0):
            return given
    upper = f" and at most {most:g}" if most < math.inf else ""
    raise ValueError(f"{name} must be a number {'from' if zero else 'above'} 0{upper}: {value!r}")


def count(name: str, value: object, least: int) -> int:
    if isinstance(value, Integral) and int(value) >= least:
        return int(value)
    raise ValueError(f"{name} must be a whole number from {least} on: {value!r}")


def fields(names: Fields) -> tuple[str, ...] | None:
    """Field names in a fixed order; None for none, as river cannot clone an empty tuple."""
    listed = [names] if isinstance(names, str) else names or ()
    return tuple(sorted({str(name) for name in listed})) or None
