"""Seeded synthetic events of many shapes, with labels that a linear model can learn."""

from collections.abc import Callable
from typing import Any

import numpy as np
import orjson

Event = dict[Any, Any]


def matrix(rows: int, fields: int, classes: int = 2) -> tuple[Any, Any]:
    """Standard normal values, and noisy labels: bools for two classes, numbers for none."""
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, fields))
    scores = X @ random.normal(size=(fields, max(classes, 1))) / np.sqrt(fields)
    scores += 0.3 * random.normal(size=scores.shape)
    if classes == 0:
        return X, scores[:, 0]
    return X, scores[:, 0] > 0 if classes == 2 else scores.argmax(axis=1)


def dense(rows: int, fields: int, classes: int = 2) -> tuple[list[Event], list[Any]]:
    X, y = matrix(rows, fields, classes)
    names = [f"field_{index}" for index in range(fields)]
    return [dict(zip(names, row, strict=True)) for row in X.tolist()], y.tolist()


def _reshaped(change: Callable[[Event, Any], Event], fields: int = 20) -> Any:
    def make(rows: int) -> tuple[list[Event], list[Any]]:
        events, labels = dense(rows, fields)
        random = np.random.default_rng(1)
        return [change(event, random) for event in events], labels

    return make


def _shuffle(event: Event, random: Any) -> Event:
    items = list(event.items())
    return dict(items[index] for index in random.permutation(len(items)))


def _nest(event: Event, _: Any) -> Event:
    items = list(event.items())
    return {f"group_{start}": dict(items[start : start + 5]) for start in range(0, len(items), 5)}


def _sparse(event: Event, random: Any) -> Event:
    return {f"id_{index}": 1.0 for index in random.integers(1_000_000, size=len(event))}


def _words(event: Event, _: Any) -> Event:
    return {"text": " ".join(f"{key[6:]}word{value * 20:.0f}" for key, value in event.items())}


shuffled = _reshaped(_shuffle, 50)
decoded = _reshaped(lambda event, _: orjson.loads(orjson.dumps(event)), 50)
integers = _reshaped(lambda event, _: {key: round(3 * value) for key, value in event.items()})
strings = _reshaped(lambda event, _: {key: f"v{3 * value:.0f}" for key, value in event.items()})
nested = _reshaped(_nest)
sparse = _reshaped(_sparse)
text = _reshaped(_words)
