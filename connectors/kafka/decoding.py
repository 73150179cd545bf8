"""A partition's messages to a batch of events."""

from collections.abc import Callable
from typing import Any

from streamlin.connectors.decoding import Decoded, decode_objects, load_json
from streamlin.connectors.kafka.client import Messages
from streamlin.connectors.kafka.settings import KafkaSettings
from streamlin.connectors.stream import Batch, UsageError
from streamlin.errors import InputError


def choose_decoder(settings: KafkaSettings) -> Callable[[Messages], Batch]:
    decode: Callable[[Messages], Decoded] = _decode_json
    if settings.schema_registry is not None:
        try:
            from streamlin.connectors.kafka.registry import RegistryDecoder
        except ImportError as error:
            raise UsageError(f"--schema-registry needs the `registry` extra: {error}") from None
        decode = RegistryDecoder(settings).decode
    return lambda messages: _batch(messages, decode(messages))


def _decode_json(messages: Messages) -> Decoded:
    return decode_objects(messages.values, messages.offsets, _load_with_hint)


def _load_with_hint(value: bytes) -> Any:
    if len(value) > 5 and value[0] == 0:
        raise InputError("not JSON, but it may name a schema: see --schema-registry", "bad_json")
    return load_json(value)


def _batch(messages: Messages, decoded: Decoded) -> Batch:
    rows, kept, rejects = decoded
    columns: list[list[Any]] = [messages.offsets, messages.values, messages.times, messages.keys]
    if kept is not None:
        columns = [[column[index] for index in kept] for column in columns]
    offsets, values, times, keys = columns
    return Batch(
        str(messages.partition),
        rows,
        offsets,
        values.__getitem__,
        times=times,
        keys=keys,
        rejects=rejects,
        tombstones=len(messages.values) - len(rows) - len(rejects),
    )
