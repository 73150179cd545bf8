"""Unpacks kafka-python's fetches into columns, instead of several objects per record.

The library still checks each batch's CRC, decompresses it, and skips aborted transactions and
markers. Only the walk over a batch's records is ours.
"""

from collections.abc import Iterator
from typing import Any

from kafka.consumer.fetcher import Fetcher
from kafka.errors import CorruptRecordError
from kafka.record.default_records import DefaultRecordBatch
from kafka.record.util import decode_varint

from streamlin.connectors.kafka.client import Messages, Partition

_NULL = 1  # the length -1, as a zigzag varint


class ColumnRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
    """Stands in for the library's class, and yields one `Messages` for a whole fetch."""

    def __init__(self, keep_headers: bool, *arguments: Any, **more: Any) -> None:
        self._keep_headers = keep_headers
        super().__init__(*arguments, **more)

    def _maybe_skip_record(self, _: Messages) -> bool:
        return False

    def _unpack_records(self, partition: Any, records: Any, *_: None) -> Iterator[Messages]:
        messages = Messages(Partition(*partition), self.fetch_offset)
        batches = _Batches(records, messages, self._keep_headers)
        # Only records from before Kafka 0.11 still come out of the library.
        for old in super()._unpack_records(partition, batches, None, None):
            if old.offset >= self.fetch_offset:
                messages.offsets.append(old.offset)
                messages.values.append(old.value)
                messages.keys.append(old.key)
                messages.times.append((old.timestamp or -1) / 1000)
        if self.next_fetch_offset > self.fetch_offset:
            messages.next_offset = self.next_fetch_offset
            yield messages


class _Batches:
    """A fetch's batches, each made to empty itself into `messages` when it is iterated."""

    def __init__(self, records: Any, messages: Messages, keep_headers: bool) -> None:
        self._keep_headers = keep_headers
        self._records = records
        self._messages = messages

    def next_batch(self) -> Any:
        batch = self._records.next_batch()
        if batch is None or batch.magic < 2 or batch.is_control_batch:
            return batch
        batch = _Batch(batch._buffer)
        batch.messages, batch.keep_headers = self._messages, self._keep_headers
        return batch


class _Batch(DefaultRecordBatch):  # type: ignore[misc]
    __slots__ = ("keep_headers", "messages")
    messages: Messages
    keep_headers: bool

    def __iter__(self) -> Iterator[Any]:
        self._maybe_uncompress()
        try:
            self._unpack(bytes(self._buffer), self._pos)
        except (IndexError, ValueError) as error:
            raise CorruptRecordError(f"batch at offset {self.base_offset}: {error}") from None
        return iter(())

    def _unpack(self, data: bytes, at: int) -> None:
        # A record is: length, attributes, time delta, offset delta, key, value, headers.
        # Its numbers are zigzag varints; those of one or two bytes are read in line.
        messages = self.messages
        offsets, values = messages.offsets, messages.values
        keys, times = messages.keys, messages.times
        base_offset, wanted = self.base_offset, messages.next_offset
        broker_time = self.timestamp_type == self.LOG_APPEND_TIME
        base_time = self.max_timestamp if broker_time else self.first_timestamp
        for _ in range(self.records_count):
            if (low := data[at]) < 128:
                at, length = at + 1, low >> 1
            elif (high := data[at + 1]) < 128:
                at, length = at + 2, (low - 128 >> 1) + high * 64
            else:
                length, at = decode_varint(data, at)
            end = at + length

            if (low := data[at + 1]) < 128 and not low & 1:
                at, elapsed = at + 2, low >> 1
            else:
                elapsed, at = decode_varint(data, at + 1)

            if (low := data[at]) < 128:
                at, offset = at + 1, base_offset + (low >> 1)
            elif (high := data[at + 1]) < 128:
                at, offset = at + 2, base_offset + (low - 128 >> 1) + high * 64
            else:
                length, at = decode_varint(data, at)
                offset = base_offset + length
            if offset < wanted:  # a fetch begins with the whole batch that holds its offset
                at = end
                continue

            if data[at] == _NULL:
                at, key = at + 1, None
            else:
                length, at = decode_varint(data, at)
                key = data[at : (at := at + length)]

            if (low := data[at]) == _NULL:
                at, value = at + 1, None
            elif low < 128:
                value = data[at + 1 : (at := at + 1 + (low >> 1))]
            elif (high := data[at + 1]) < 128:
                value = data[at + 2 : (at := at + 2 + (low - 128 >> 1) + high * 64)]
            else:
                length, at = decode_varint(data, at)
                value = data[at : (at := at + length)]

            if data[at] and self.keep_headers:
                messages.headers[len(offsets)] = _headers(data, at)
            offsets.append(offset)
            values.append(value)
            keys.append(key)
            times.append((base_time if broker_time else base_time + elapsed) / 1000)
            at = end
        if at != len(data):
            raise ValueError("its records do not fill it")


def _headers(data: bytes, at: int) -> list[tuple[str, bytes | None]]:
    headers = []
    count, at = decode_varint(data, at)
    for _ in range(count):
        length, at = decode_varint(data, at)
        name = data[at : (at := at + length)].decode(errors="replace")
        length, at = decode_varint(data, at)
        headers.append((name, None if length < 0 else data[at : (at := at + length)]))
    return headers
