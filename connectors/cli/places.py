"""Sources, sinks and the server, from the places that options name."""

import os
import stat
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING

from streamlin.connectors import files, kafka
from streamlin.connectors.run.fields import Fields
from streamlin.connectors.stream import Sink, Source, Transaction, UsageError

if TYPE_CHECKING:
    from streamlin.connectors.http import ServerSettings


def kafka_settings(given: SimpleNamespace) -> kafka.KafkaSettings:
    return kafka.KafkaSettings(
        client=given.client,
        options=given.kafka,
        start=given.start,
        group=given.group,
        stop_at_end=given.stop_at_end,
        accept_data_loss=given.accept_data_loss,
        schema_registry=given.schema_registry,
    )


def server_settings(given: SimpleNamespace, address: str) -> "ServerSettings":
    from streamlin.connectors.http import ServerSettings

    return ServerSettings(listen=address, token=given.token, max_body=given.max_body)


def open_source(places: Sequence[str], fields: Fields, given: SimpleNamespace) -> Source:
    if all(map(kafka.is_kafka, places)):
        return kafka.open_source(places, kafka_settings(given))
    if any(map(kafka.is_kafka, places)):
        raise UsageError("a run reads files or topics: --save the files' model, then use --init")
    settings = files.FileSettings(
        target=fields.target,
        verbatim=(*([fields.id] if fields.id else []), *fields.categorical),
        ignored=fields.ignore,
        known=(*fields.inputs, *fields.categorical),
        format=given.format,
        separator=given.separator,
        decimal=given.decimal,
        header=given.header,
        missing=given.missing or files.FileSettings.missing,
        date_format=given.date_format,
        encoding=given.encoding,
    )
    return files.open_source(places, settings)


def open_sink(
    place: str | None, given: SimpleNamespace, transaction: Transaction | None = None
) -> Sink | None:
    if place is None:
        return None
    if not kafka.is_kafka(place):
        return files.open_sink(place)
    return transaction.sink(place) if transaction else kafka.open_sink(place, kafka_settings(given))


def any_has_content(places: Iterable[str | None]) -> bool:
    paths = (
        Path(place) for place in places if place and place != "-" and not kafka.is_kafka(place)
    )
    return any(path.is_file() and path.stat().st_size for path in paths)


def check_destinations(written: Mapping[str, str | None], read: Sequence[str]) -> None:
    """Refuse, before anything is learned or emptied, what could not or must not be written."""
    taken = {mark: "the run reads it" for place in read for mark in _marks(place, descriptor=0)}
    for option, place in written.items():
        if place is None:
            continue
        marks = _marks(place, descriptor=1)
        for mark in marks & taken.keys():
            raise UsageError(f"{option} cannot write to {place}: {taken[mark]}")
        taken |= dict.fromkeys(marks, f"{option} writes there")
        if option in ("--save", "--plot"):
            _check_writable(option, place)


def _marks(place: str, descriptor: int) -> set[object]:
    """What two names of one topic or file have in common, whatever links lie between."""
    if "://" in place and not kafka.is_kafka(place):  # not quoted, as it may hold a password
        raise UsageError(
            "the only kind of address that is read or written is kafka://host:port/topic"
        )
    if kafka.is_kafka(place):
        address = kafka.parse_address([place])
        servers = address.servers.replace("localhost:", "127.0.0.1:").split(",")
        return {(server, topic) for server in servers for topic in address.topics}
    if place != "-" and not Path(place).exists():
        return {Path(place).resolve()}
    marks: set[object] = {descriptor} if place == "-" else set()
    with suppress(OSError):
        status = os.fstat(descriptor) if place == "-" else Path(place).stat()
        if stat.S_ISREG(status.st_mode):  # a terminal or /dev/null can be shared
            marks.add((status.st_dev, status.st_ino))
    return marks


def _check_writable(option: str, place: str) -> None:
    path = Path(place)
    if place == "-" or kafka.is_kafka(place) or (path.exists() and not path.is_file()):
        raise UsageError(f"{option} takes the name of a file, which {place} is not")
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise UsageError(f"{option} cannot write to {place}: {error.strerror}") from None
