"""The labels that a partition's mail got when it was live.

The scorer writes one partition's verdicts to one partition, in order. So this reads along beside
the replay, and holds no more than a fetch.
"""

from collections.abc import AsyncIterator, Sequence

from hamstream.kafka.cluster import Cluster
from hamstream.kafka.reader import Reader, ranges_of
from hamstream.mail.records import Decoder, Record, Source, Verdict

_verdicts = Decoder(Verdict)


class EarlierLabels:
    def __init__(self, cluster: Cluster, reader: Reader, topic: str) -> None:
        self._cluster = cluster
        self._reader = reader
        self._topic = topic
        self._ahead: dict[Source, str] = {}
        self._reached = -1
        self._stream: AsyncIterator[list[tuple[Source, str]]] | None = None

    async def of(self, events: Sequence[Record]) -> list[str | None]:
        """Call with one partition's events, in order. None where no verdict is left."""
        first, last = events[0], events[-1]
        self._stream = self._stream or await self._open(first)
        while self._reached < last.offset and (found := await anext(self._stream, None)):
            for source, label in found:
                if source.offset >= first.offset:
                    self._ahead.setdefault(source, label)
                self._reached = max(self._reached, source.offset)
        labels = [self._ahead.get(Source.of(event)) for event in events]
        self._ahead = {it: label for it, label in self._ahead.items() if it.offset > last.offset}
        return labels

    async def _open(self, first: Record) -> AsyncIterator[list[tuple[Source, str]]]:
        """Start at the first event's time. If its producer's clock was ahead, at the oldest."""
        found = await anext(self._read(first, max(0, first.timestamp)), None)
        in_time = found and found[0][0].offset <= first.offset
        return self._read(first, max(0, first.timestamp) if in_time else None)

    async def _read(
        self, like: Record, since_ms: int | None
    ) -> AsyncIterator[list[tuple[Source, str]]]:
        if not (ranges := await ranges_of(self._cluster, self._topic, since_ms)):
            return
        partition = like.partition % len(ranges)
        async for chunk in self._reader.read(self._topic, {partition: ranges[partition]}):
            found = []
            for record in chunk.records:
                try:
                    verdict = _verdicts.decode(record.value or b"")
                except ValueError:
                    continue
                source = verdict.source
                if source and (source.topic, source.partition) == (like.topic, like.partition):
                    found.append((source, verdict.label))
            if found:
                yield found
