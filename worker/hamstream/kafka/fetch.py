"""Changes how aiokafka fetches for our consumers, by way of its private parts.

- A poll returns a bounded number of bytes, counted after inflating.
- No batch raises. One that cannot be read gives records that have a `fault` and an empty value.
- It is quicker: the checksum uses the CPU's instruction, and replies.py spares copies.

Only `consumer_options` changes aiokafka, and a program that only publishes never calls it. Other
consumers in the process get the records that they would have got.
"""

import asyncio
import functools
import struct
import types
from collections import deque
from collections.abc import Iterator
from typing import Any

import google_crc32c
from aiokafka import AIOKafkaConsumer, TopicPartition, conn, errors
from aiokafka.consumer import fetcher
from aiokafka.record.default_records import DefaultRecordBatch
from aiokafka.record.memory_records import MemoryRecords
from msgspec import Struct

from hamstream.errors import Reject
from hamstream.kafka import record_batch
from hamstream.kafka.internals import require_names
from hamstream.kafka.record_batch import MAX_HEADERS, FetchedRecord
from hamstream.kafka.replies import Replies
from hamstream.mail.records import Record

require_names(AIOKafkaConsumer, "__init__", "_value_deserializer")
require_names(fetcher.Fetcher, "_proc_fetch_request", "MemoryRecords", "PartitionRecords")
require_names(fetcher.Fetcher, "fetched_records", "FetchResult", "getall")
require_names(fetcher.Fetcher, "_get_actions_per_node", "calculate_backoff")
require_names(fetcher.FetchResult, "getall", "_partition_records", "_update_position")
require_names(fetcher.PartitionRecords, "__init__", "_value_deserializer", "_records_iterator")
require_names(fetcher.PartitionRecords, "_unpack_records", "_consumer_record")
require_names(conn.AIOKafkaConnection, "connect", "asyncio", "StreamReader")

POLL_BYTES = 16 << 20  # a poll ends with the record that passes this
MAX_FAULTS = 1000  # records that stand for one unreadable batch

# aiokafka decodes a batch of up to this size quickly. A larger one may hold millions of headers.
_QUICK_BYTES = 1 << 20
# A batch starts with its offset, length, leader epoch, format, and the checksum of the rest.
_BATCH_START = struct.Struct(">qi4xbI")
_RECORD_COUNT = struct.Struct(">57xi")
_UNCOUNTED_BYTES = 12
_BACKLOG_BYTES = 2 << 20  # in one reply
_FETCH_REQUEST = 1  # its number in Kafka's protocol
_FORMAT = 2  # Kafka 0.11 brought it, and Kafka 4 writes no other

_failed_checksums: deque[tuple[TopicPartition, int, int]] = deque(maxlen=1000)


class _Room:
    """The bytes that a poll may still take. It is our consumers' deserializer, and never called."""

    left = POLL_BYTES


def consumer_options() -> dict[str, Any]:
    _install()
    return {"value_deserializer": _Room(), "check_crcs": False}


async def poll(
    consumer: AIOKafkaConsumer, wait_ms: float, most: int
) -> dict[TopicPartition, list[Record]]:
    consumer._value_deserializer.left = POLL_BYTES
    found: dict[TopicPartition, list[Record]]
    found = await consumer.getmany(timeout_ms=wait_ms, max_records=most)
    return found


def pace(consumer: AIOKafkaConsumer, seconds: float) -> None:
    """Once a small reply is taken, wait so long before the next fetch, so that records gather.

    A pause between polls would not do: aiokafka fetches ahead, and so would get the first record
    alone. Neither a backlog nor a record that comes after a quiet time is held up.
    """
    client, last_bytes = consumer._client, dict[int, int]()  # by broker
    send = client.send

    async def paced(broker: int, request: Any, **options: Any) -> Any:
        if request.API_KEY != _FETCH_REQUEST:
            return await send(broker, request, **options)
        if 0 < last_bytes.pop(broker, 0) < _BACKLOG_BYTES:
            await asyncio.sleep(seconds)
        reply = await send(broker, request, **options)
        last_bytes[broker] = sum(len(it[-1] or b"") for _, parts in reply.topics for it in parts)
        return reply

    client.send = paced


class _Batch(Struct):
    """What aiokafka asks of a batch. Its records are decoded only when they are wanted."""

    base_offset: int
    next_offset: int
    records: Iterator[FetchedRecord]
    producer_id: int | None = None
    is_transactional: bool = False
    is_control_batch: bool = False

    def __iter__(self) -> Iterator[FetchedRecord]:
        return self.records


class _Batches:
    """One partition's part of a fetch, as the batches that aiokafka steps through."""

    def __init__(self, part: TopicPartition, data: bytes, position: int, room: _Room) -> None:
        self._part, self._data, self._position, self._room = part, data, position, room
        self._batches, self._at, self._next_offset = MemoryRecords(data), 0, position
        self.has_next = self._batches.has_next

    def next_batch(self) -> Any:
        try:
            batch, start = self._batches.next_batch(), self._at
        except errors.CorruptRecordException:  # its length is damaged, so nothing after it is found
            self.has_next = lambda: False
            return self._damaged(range(self._next_offset, self._next_offset), 0)
        offset, length, version, checksum = _BATCH_START.unpack_from(self._data, start)
        self._at += _UNCOUNTED_BYTES + length
        if version < _FORMAT:
            return self._old_batch(batch)
        data = memoryview(self._data)[start : self._at]
        found = google_crc32c.value(data[_BATCH_START.size :])
        if found != checksum:
            # Its last offset may be what is damaged, so go no further than its number of records.
            (count,) = _RECORD_COUNT.unpack_from(
                self._data.ljust(start + _RECORD_COUNT.size), start
            )
            return self._damaged(range(offset, min(batch.next_offset, offset + count)), found)
        self._next_offset = batch.next_offset
        if batch.is_control_batch:
            return batch
        records = self._records(batch, data)
        return _Batch(offset, batch.next_offset, records, batch.producer_id, batch.is_transactional)

    def _records(self, batch: Any, data: memoryview) -> Iterator[FetchedRecord]:
        room, undecoded = self._room, batch.base_offset
        try:
            inflated = record_batch.inflate(data)
            if len(inflated) <= _QUICK_BYTES:
                try:
                    records = self._converted(
                        batch if inflated is data else DefaultRecordBatch(inflated)
                    )
                except UnicodeDecodeError, errors.CorruptRecordException:
                    pass
                else:
                    room.left -= len(inflated)
                    yield from records
                    return
            for record, size in record_batch.decode(
                self._part.topic, self._part.partition, inflated
            ):
                room.left -= size
                undecoded = record.offset + 1
                yield record
        except Reject as reject:
            room.left = 0  # inflating may have taken long
            yield from self._faults(
                range(undecoded, batch.next_offset), batch.max_timestamp, reject
            )

    def _converted(self, batch: Any) -> list[FetchedRecord]:
        topic, number = self._part
        return [
            FetchedRecord(
                topic,
                number,
                it.offset,
                it.timestamp,
                it.key,
                it.value,
                (*it.headers[:MAX_HEADERS],),
            )
            for it in batch
        ]

    def _old_batch(self, batch: Any) -> _Batch:
        if not batch.validate_crc():
            return self._damaged(range(batch.next_offset), 0)
        return _Batch(0, batch.next_offset, iter(self._converted(batch)))

    def _damaged(self, offsets: range, checksum: int) -> _Batch:
        """The network may have changed it, so it is given up only if it comes so a second time."""
        first = max(offsets.start, self._position)
        if (failure := (self._part, offsets.start, checksum)) not in _failed_checksums:
            _failed_checksums.append(failure)
            self.has_next = lambda: False  # so the rest is fetched again
            return _Batch(first, first, iter(()))
        stop = offsets.stop
        if self.has_next():
            stop = min(stop, _BATCH_START.unpack_from(self._data, self._at)[0])
        self._next_offset = max(stop, first + 1)
        offsets = range(first, self._next_offset)
        faults = self._faults(offsets, -1, record_batch.damaged("it fails its checksum"))
        return _Batch(first, offsets.stop, faults)

    def _faults(self, offsets: range, time_ms: int, cause: Reject) -> Iterator[FetchedRecord]:
        detail = f"the batch of offsets {offsets.start} to {offsets.stop - 1} {cause.detail}"
        fault = Reject(cause.reason, detail)
        topic, number = self._part
        for offset in range(max(offsets.start, self._position), offsets.stop)[:MAX_FAULTS]:
            yield FetchedRecord(topic, number, offset, time_ms, None, b"", (), fault)


class _Fetched:
    """Stands in for aiokafka's MemoryRecords, until it is known whose consumer fetched it."""

    def __init__(self, data: bytes) -> None:
        self.data, batches = data, MemoryRecords(data)
        self.has_next, self.next_batch = batches.has_next, batches.next_batch
        self.size_in_bytes = batches.size_in_bytes


class _PartitionRecords(fetcher.PartitionRecords):  # type: ignore[misc]
    def __init__(self, part: TopicPartition, fetched: _Fetched, *options: Any) -> None:
        _, position, _, room, *_ = options
        self.room = room if isinstance(room, _Room) else None
        batches = _Batches(part, fetched.data, position, room) if self.room else fetched
        super().__init__(part, batches, *options)
        if self.room:
            self._consumer_record = lambda part, record: record


class _FetchResult(fetcher.FetchResult):  # type: ignore[misc]
    _partition_records: Any

    def __init__(self, part: TopicPartition, *, partition_records: Any, **options: Any) -> None:
        super().__init__(part, partition_records=partition_records, **options)
        self._room = partition_records.room
        if self._room:
            # Its generator refers to it. In that cycle, a dropped fetch would keep its memory.
            self._records = vars(partition_records).pop("_records_iterator")

    def getall(self, max_records: int | None = None) -> Any:
        if (room := self._room) is None:
            return super().getall(max_records)
        records: list[Record] = []
        if self.check_assignment(self._topic_partition) and room.left > 0:
            for record in self._records:
                records.append(record)
                if room.left <= 0 or len(records) == max_records:
                    self._update_position()
                    break
            else:
                self._update_position()
                self._partition_records = None
        return records

    def calculate_backoff(self) -> Any:
        """Ask a broker for no more until all of its last reply is taken."""
        return 1 if self._room else super().calculate_backoff()


@functools.cache
def _install() -> None:
    fetcher.MemoryRecords, fetcher.PartitionRecords = _Fetched, _PartitionRecords
    fetcher.FetchResult = _FetchResult
    conn.asyncio = types.SimpleNamespace(**vars(asyncio) | {"StreamReader": Replies})
