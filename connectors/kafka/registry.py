"""Avro, Protobuf and JSON Schema messages, by way of a Schema Registry."""

import base64
import datetime
import io
import re
import uuid
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import httpx2
from confluent_kafka.schema_registry import SchemaRegistryClient, SchemaRegistryError
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.error import OAuthTokenError
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf import empty_pb2, json_format, message_factory

from streamlin.connectors.decoding import Decoded, decode_each, load_json
from streamlin.connectors.kafka.client import Messages, Unavailable
from streamlin.connectors.kafka.settings import KafkaSettings, registry_options
from streamlin.connectors.stream import RunError, UsageError
from streamlin.errors import InputError

_HEADER = "__value_schema_id"
_ID_LENGTHS = {0: 5, 1: 17}  # after a 0 comes a number, and after a 1 a GUID
_SCHEMA_NOT_FOUND = 40403
_SCALARS = {float, int, str, bool, type(None)}
_NUMERIC = re.compile(r"timeout|.*\.(ms|sec|retries|capacity)")
_Reader = Callable[[bytes], Any]


class RegistryDecoder:
    """Reads each message with the schema that wrote it. One that names none is plain JSON."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._url = settings.schema_registry or ""
        if re.search("[@?;#]", self._url):
            raise UsageError(
                "--schema-registry takes no credentials or query:"
                " use --kafka schema.registry.basic.auth.user.info=env:VARIABLE"
            )
        if not re.fullmatch(r"https?://[^\s/]\S*", self._url):
            raise UsageError(f"--schema-registry takes an http or https URL, not {self._url!r}")
        options = {
            key: int(text) if _NUMERIC.fullmatch(key) and text.isdecimal() else text
            for key, text in registry_options(settings).items()
        }
        try:
            config = {"timeout": 5, "max.retries": 0, **options, "url": self._url}
            self._registry = SchemaRegistryClient(config)
            # A client caches one form of each schema, and Protobuf is needed in binary.
            self._binary_registry = SchemaRegistryClient(config)
        except (OSError, TypeError, ValueError) as error:
            raise UsageError(f"--kafka, for the schema registry: {error}") from None
        self._readers: dict[bytes, _Reader] = {}
        self._unknown: set[bytes] = set()

    def decode(self, messages: Messages) -> Decoded:
        """Raises Unavailable if a schema is needed while the registry does not answer."""
        self._unknown.clear()  # a schema that was missing may have arrived

        def load(index: int) -> Any:
            header = dict(messages.headers.get(index, ())).get(_HEADER)
            return self._load((header or b"") + (messages.values[index] or b""))

        return decode_each(messages.values, messages.offsets, load)

    def _load(self, framed: bytes) -> Any:
        if not framed or framed[0] not in _ID_LENGTHS:
            return load_json(framed)
        name = framed[: _ID_LENGTHS[framed[0]]]
        if len(name) < _ID_LENGTHS[framed[0]]:
            raise InputError("too short to name a schema", "bad_format")
        read = self._readers.get(name) or self._reader(name)
        try:
            return read(framed)
        except Exception as error:  # each format's parser has exceptions of its own
            raise InputError(f"does not fit its schema: {error!r:.200}", "bad_format") from None

    def _reader(self, name: bytes) -> _Reader:
        """Fetch all that a schema needs, so that reading a message asks the registry nothing."""
        key = uuid.UUID(bytes=name[1:]) if name[0] else int.from_bytes(name[1:])
        unknown = InputError(f"the registry has no schema {key}", "unknown_schema")
        if name in self._unknown:
            raise unknown
        try:
            self._readers[name] = self._fetch(key)
        except SchemaRegistryError as error:
            if error.error_code == _SCHEMA_NOT_FOUND:
                self._unknown.add(name)
                raise unknown from None
            status = error.http_status_code
            kind = Unavailable if status >= 500 or status in (408, 429) else RunError
            answer = f"{status} {error.error_message!r:.200}"
            raise kind(f"the schema registry at {self._url} answers {answer}") from None
        except (httpx2.TransportError, OAuthTokenError) as error:
            raise Unavailable(f"cannot reach the schema registry at {self._url}: {error}") from None
        except Exception as error:
            raise RunError(f"cannot use schema {key} from {self._url}: {error!r:.200}") from None
        return self._readers[name]

    def _fetch(self, key: int | uuid.UUID) -> _Reader:
        def get(registry: Any, form: str | None = None) -> Any:
            if isinstance(key, int):
                return registry.get_schema(key, fmt=form)
            return registry.get_schema_by_guid(str(key), form)

        schema = get(self._registry)
        if schema.schema_type == "PROTOBUF":
            return _ProtobufReader(self._binary_registry, get(self._binary_registry, "serialized"))
        if schema.schema_type == "JSON":
            # The producer has validated it; doing so again would cost many times the learning.
            return lambda framed: load_json(framed[_ID_LENGTHS[framed[0]] :])
        reader: Any = AvroDeserializer(self._registry)
        reader._get_parsed_schema(schema)
        return lambda framed: _plain(reader(framed))


class _ProtobufReader:
    """Builds message classes from the registry's descriptors, so none has to be generated."""

    def __init__(self, registry: SchemaRegistryClient, schema: Any) -> None:
        self._deserializer: Any = ProtobufDeserializer(empty_pb2.Empty, None, registry)
        file, self._pool = self._deserializer._get_parsed_schema(schema)
        self._file = self._pool.FindFileByName(file.name)
        self._classes: dict[tuple[int, ...], Any] = {}

    def __call__(self, framed: bytes) -> Any:
        schema_id = SchemaId("PROTOBUF")
        payload = schema_id.from_bytes(io.BytesIO(framed))
        path = tuple(schema_id.message_indexes or ())
        if path not in self._classes:
            descriptor = self._deserializer._get_message_desc(self._pool, self._file, path)
            self._classes[path] = message_factory.GetMessageClass(descriptor)
        return _fields(self._classes[path].FromString(payload.read()))


def _fields(message: Any) -> dict[str, Any]:
    """A Protobuf message as an event. A 0 or false is not on the wire, yet it is not missing."""
    event: dict[str, Any] = {}
    for field in message.DESCRIPTOR.fields:
        if field.has_presence and not message.HasField(field.name):
            continue
        value = getattr(message, field.name)
        if not field.is_repeated:
            event[field.name] = _field_value(field, value)
        elif field.message_type and field.message_type.GetOptions().map_entry:
            entry = field.message_type.fields_by_name["value"]
            event[field.name] = {str(key): _field_value(entry, value[key]) for key in sorted(value)}
        else:
            event[field.name] = [_field_value(field, item) for item in value]
    return event


def _field_value(field: Any, value: Any) -> Any:
    if field.message_type:
        well_known = field.message_type.full_name.startswith("google.protobuf.")
        return json_format.MessageToDict(value) if well_known else _fields(value)
    if field.enum_type and value in field.enum_type.values_by_number:
        return field.enum_type.values_by_number[value].name
    return _plain(value)


def _plain(value: Any) -> Any:
    """Avro's logical types, as the same event would have them in JSON."""
    kind = type(value)
    if kind is dict:
        return {key: v if type(v) in _SCALARS else _plain(v) for key, v in value.items()}
    if kind is list:
        return [_plain(item) for item in value]
    if kind is bytes:
        return base64.b64encode(value).decode()
    if kind is Decimal:
        return float(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return str(value) if kind is uuid.UUID else value
