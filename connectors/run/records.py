"""The records that go to --output and --rejects."""

import base64
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from streamlin.connectors.stream import Record, Reject

from streamlin.kernel.outcomes import Outcomes
from streamlin.table import Column


def prediction_records(
    outcomes: Outcomes,
    classes: Sequence[Any] | None,
    partitions: Iterable[str],
    offsets: Iterable[int],
    ids: Column | None,
) -> list[Record]:
    """One record for each event that was not rejected. A regressor has no `classes`."""
    guesses = outcomes.guess
    unknown = np.isnan(guesses)  # before the first label
    places = zip(partitions, map(int, offsets), strict=False)
    if classes is None:
        values = np.where(unknown, None, guesses).tolist()  # type: ignore[call-overload]
        records = [
            {"source": partition, "offset": offset, "prediction": value}
            for (partition, offset), value in zip(places, values, strict=False)
        ]
    else:
        labels = [*classes, None]
        indices = np.where(unknown, -1, guesses).astype(int).tolist()
        # A class that came later in the batch has no probability, as in a batch that ended before.
        proba = outcomes.proba
        named = [index for index, label in enumerate(labels[: proba.shape[1]]) if label is not None]
        names = [class_name(classes[index]) for index in named]
        records = [
            {
                "source": partition,
                "offset": offset,
                "prediction": labels[index],
                "probabilities": dict(zip(names, row, strict=False)),
            }
            for (partition, offset), index, row in zip(
                places, indices, proba[:, named].tolist(), strict=False
            )
        ]
    if ids is not None:
        records = [
            {"id": name, **record} for name, record in zip(_plain_ids(ids), records, strict=True)
        ]
    if rejected := {row for row, _ in outcomes.rejects}:
        return [record for row, record in enumerate(records) if row not in rejected]
    return records


def reject_record(partition: str, reject: Reject) -> Record:
    try:
        encoding, original = "utf-8", reject.original.decode()
    except UnicodeDecodeError:
        encoding, original = "base64", base64.b64encode(reject.original).decode()
    return {
        "source": partition,
        "offset": int(reject.offset),
        "reason": reject.reason,
        "detail": reject.detail,
        "encoding": encoding,
        "original": original,
    }


def class_name(label: Any) -> str:
    """A label as the key of a JSON object."""
    return str(label).lower() if isinstance(label, bool) else str(label)


def _plain_ids(ids: Column) -> list[Any]:
    if isinstance(ids, list):
        return ids
    return [int(value) if value.is_integer() else value for value in ids.tolist()]
