"""Finds the verdict that the event at a given place got, in a few reads of the verdict topic.

One partition's verdicts go to one partition, soon after their events and nearly in their order. So
the search starts at the event's time, goes on in growing steps, and then halves what is left.
"""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from hamstream.kafka.clients import Closing
from hamstream.kafka.cluster import Cluster
from hamstream.kafka.reader import Reader
from hamstream.mail.records import Decoder, Record, Source

_WINDOW_RECORDS = 500  # read at each step
_DISORDER_RECORDS = 5000  # how far from its place in the order a verdict is still found


class BriefVerdict(Struct, gc=False):
    id: str | int
    label: str
    source: Source
    tenant: str | None = None


class Given(NamedTuple):
    verdict: BriefVerdict
    record: Record


_decode = Decoder(BriefVerdict).decode


def verdicts_in(records: Iterable[Record], events_topic: str) -> list[Given]:
    """Leaves out what other programs wrote."""
    found = []
    for record in records:
        try:
            verdict = _decode(record.value or b"")
        except ValueError:
            continue
        if verdict.source.topic == events_topic:
            found.append(Given(verdict, record))
    return found


class VerdictFinder(Closing):
    """Asking in the order of offsets is quickest, because it keeps what it read last."""

    def __init__(self, cluster: Cluster, topic: str) -> None:
        self._cluster, self._topic = cluster, topic
        self._reader = Reader(cluster, fetch_bytes=128 * 1024)
        self._window: list[Given] = []

    async def close(self) -> None:
        await self._reader.close()

    async def find(self, source: Source) -> Given | None:
        """None if the event has no verdict yet, or it has left Kafka."""
        if found := self._in_window(source):
            return found
        cluster, topic = self._cluster, self._topic
        starts, ends = await cluster.starts(topic), await cluster.ends(topic)
        if not ends or (partition := source.partition % len(ends)) not in starts:
            return None
        low, high = starts[partition], ends[partition]
        at, step = low, _WINDOW_RECORDS
        if source.timestamp and source.timestamp > 0:
            first = (await cluster.offsets_at(topic, source.timestamp)).get(partition, low)
            at = max(low, min(first, high - _WINDOW_RECORDS))
        while low < high:
            await self._read(source, partition, range(at, min(at + _WINDOW_RECORDS, high)))
            if found := self._in_window(source):
                return found
            if self._window_is_past(source):
                high = at
            else:
                low = min(at + _WINDOW_RECORDS, high)
            at, step = min(low + step, (low + high) // 2), step * 2
        first = max(starts[partition], low - _DISORDER_RECORDS)
        await self._read(
            source, partition, range(first, min(ends[partition], low + _DISORDER_RECORDS))
        )
        return self._in_window(source)

    async def _read(self, source: Source, partition: int, offsets: range) -> None:
        chunks = self._reader.read(self._topic, {partition: offsets})
        self._window = [
            it async for chunk in chunks for it in verdicts_in(chunk.records, source.topic)
        ]

    def _in_window(self, source: Source) -> Given | None:
        for given in self._window:
            its = given.verdict.source
            is_there = its.offset == source.offset and its.partition == source.partition
            if is_there and source.timestamp in (None, its.timestamp):
                return given
        return None

    def _window_is_past(self, source: Source) -> bool:
        """By the middle verdict. Where several partitions share one, times may have to tell."""
        sources = [it.verdict.source for it in self._window]
        if own := [it for it in sources if it.partition == source.partition]:
            return own[len(own) // 2].offset > source.offset
        if not (sources and source.timestamp):
            return False
        return (sources[len(sources) // 2].timestamp or 0) > source.timestamp
