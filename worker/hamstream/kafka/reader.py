"""Reads ranges of a topic outside any group, so that it never moves a job's offsets."""

import bisect
import contextlib
import time
from collections.abc import AsyncGenerator, Iterable, Mapping
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition, errors

from hamstream.kafka import fetch
from hamstream.kafka.clients import Closing, KafkaAway, close_consumer, kafka_call, new_consumer
from hamstream.kafka.cluster import Cluster
from hamstream.mail.records import Record

ENDLESS = 2**63 - 1
Ranges = Mapping[int, range]  # partition: offsets

_POLL_RECORDS = 2000


class Chunk(NamedTuple):
    partition: int
    records: list[Record]
    position: int  # the next offset to read; transactions and compaction leave gaps
    expired: int = 0  # offsets that left Kafka before we came to them


class Reader(Closing):
    """It can do one read at a time."""

    def __init__(self, cluster: Cluster, *, fetch_bytes: int = 1 << 20, wait_ms: int = 10) -> None:
        self._cluster = cluster
        self._options = {
            "max_partition_fetch_bytes": fetch_bytes,
            "fetch_max_bytes": 4 * fetch_bytes,
            "fetch_max_wait_ms": wait_ms,
        }
        self._consumer: AIOKafkaConsumer | None = None
        self._left: dict[TopicPartition, range] = {}  # of the present read

    async def close(self) -> None:
        if consumer := self._consumer:
            self._consumer = None
            await close_consumer(consumer)

    async def read(self, topic: str, ranges: Ranges) -> AsyncGenerator[Chunk]:
        """Ends when each partition reaches its range's end, or Kafka stops answering."""
        left = self._left = {
            TopicPartition(topic, part): span for part, span in ranges.items() if span
        }
        if not left:
            return
        settings = self._cluster.settings
        try:
            consumer = await self._assign(left)
            answered_at = time.monotonic()
            while left:
                async with kafka_call(settings):
                    chunks = await self._poll(consumer, left)
                for chunk in chunks:
                    yield chunk
                    answered_at = time.monotonic()
                bounded = any(span.stop != ENDLESS for span in left.values())
                if bounded and time.monotonic() - answered_at > settings.timeout_seconds:
                    raise KafkaAway(f"Kafka at {settings.brokers} stopped sending {topic}")
        except KafkaAway:
            await self.close()
            raise
        finally:
            if self._consumer and self._left is left:
                self._consumer.unsubscribe()  # or it would fetch ahead, and hold what it got

    async def _assign(self, ranges: Mapping[TopicPartition, range]) -> AIOKafkaConsumer:
        if self._consumer is None:
            self._consumer = new_consumer(self._cluster.settings, **self._options)
            async with kafka_call(self._cluster.settings):
                await self._consumer.start()
        self._consumer.assign(list(ranges))
        for part, span in ranges.items():
            self._consumer.seek(part, span.start)
        return self._consumer

    async def _poll(
        self, consumer: AIOKafkaConsumer, left: dict[TopicPartition, range]
    ) -> list[Chunk]:
        """Shortens `left` by what it returns."""
        fetched, expired = {}, {}
        try:
            wait_ms = max(100, self._options["fetch_max_wait_ms"])
            fetched = await fetch.poll(consumer, wait_ms, _POLL_RECORDS)
        except errors.OffsetOutOfRangeError as error:
            ((part, asked),) = error.args[0].items()
            if part in left:
                start = (await self._cluster.starts(part.topic)).get(part.partition, 0)
                if start <= asked:
                    raise KafkaAway(f"{part.topic} was cut or replaced while we read it") from None
                expired[part] = min(start, left[part].stop) - asked
                consumer.seek(part, start)
        chunks = []
        for part, span in list(left.items()):
            records = fetched.get(part, [])
            position = min(await consumer.position(part), span.stop)
            if position == span.stop:
                records = [record for record in records if record.offset < span.stop]
                consumer.pause(part)
                del left[part]
            else:
                left[part] = range(position, span.stop)
            if position > span.start:
                chunks.append(Chunk(part.partition, records, position, expired.get(part, 0)))
        return chunks

    async def pick(
        self, topic: str, partition: int, offsets: Iterable[int]
    ) -> AsyncGenerator[Record]:
        """The records at those offsets that Kafka still has, in order."""
        if not (wanted := set(offsets)):
            return
        end = (await self._cluster.ends(topic)).get(partition, 0)
        if not (in_order := sorted(offset for offset in wanted if 0 <= offset < end)):
            return
        part, span = TopicPartition(topic, partition), range(in_order[0], in_order[-1] + 1)
        async with contextlib.aclosing(self.read(topic, {partition: span})) as chunks:
            async for chunk in chunks:
                if chunk.position < span.stop:
                    self._skip(part, in_order[bisect.bisect_left(in_order, chunk.position)])
                for record in chunk.records:
                    if record.offset in wanted:
                        yield record

    def _skip(self, part: TopicPartition, offset: int) -> None:
        if self._consumer and offset > self._left[part].start:
            self._consumer.seek(part, offset)
            self._left[part] = range(offset, self._left[part].stop)


async def ranges_of(
    cluster: Cluster, topic: str, since_ms: int | None = None, until_ms: int | None = None
) -> dict[int, range]:
    """What the topic holds now between two times."""
    starts = await (
        cluster.starts(topic) if since_ms is None else cluster.offsets_at(topic, since_ms)
    )
    ends = await (cluster.ends(topic) if until_ms is None else cluster.offsets_at(topic, until_ms))
    return {part: range(start, max(start, ends[part])) for part, start in starts.items()}
