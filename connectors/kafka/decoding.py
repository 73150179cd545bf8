"""A partition's messages to a batch of events."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from streamlin.connectors.files.messages import decode_events
from streamlin.connectors.kafka.client import Messages
from streamlin.connectors.kafka.settings import KafkaSettings
from streamlin.connectors.stream import Batch, Reject, UsageError
from streamlin.table import Event

# The events, the offset of each, and the rejects. Tombstones are in neither.
Decoded = tuple[list[Event], Sequence[int], list[Reject]]
_HAS_SCHEMA = "not JSON, but it seems to name a schema: see --schema-registry"


def choose_decoder(settings: KafkaSettings) -> Callable[[Messages], Batch]:
    decode = _decode_json
    if settings.schema_registry is not None:
        try:
            from streamlin.connectors.kafka.registry import RegistryDecoder
        except ImportError as error:
            raise UsageError(f"--schema-registry needs the `registry` extra: {error}") from None
        decode = RegistryDecoder(settings).decode
    return lambda messages: _batch(messages, *decode(messages))


def _decode_json(messages: Messages) -> Decoded:
    values: list[Any] = messages.values
    offsets = messages.offsets
    if not all(values):
        offsets = [at for at, value in zip(offsets, values, strict=True) if value is not None]
        values = [value for value in values if value is not None]
    rows, _, kept, rejects = decode_events(values, offsets)
    hinted = [replace(r, detail=_HAS_SCHEMA) if r.original[:2] == b"\0\0" else r for r in rejects]
    return rows, kept, hinted


def _batch(
    messages: Messages, rows: list[Event], offsets: Sequence[int], rejects: list[Reject]
) -> Batch:
    columns: list[list[Any]] = [messages.values, messages.times, messages.keys]
    if len(rows) < len(messages.offsets):
        index = {offset: i for i, offset in enumerate(messages.offsets)}
        columns = [[column[index[offset]] for offset in offsets] for column in columns]
    values, times, keys = columns
    return Batch(
        str(messages.partition),
        rows,
        offsets,
        values.__getitem__,
        times=times,
        keys=keys,
        rejects=rejects,
        tombstones=len(messages.offsets) - len(rows) - len(rejects),
    )
