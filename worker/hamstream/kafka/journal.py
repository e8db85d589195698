"""Reads the label journal, and checks that it is still the one that a model was made from."""

import os
from collections.abc import AsyncIterator, Iterable

from hamstream.errors import Stop
from hamstream.kafka.cluster import Cluster
from hamstream.kafka.reader import Reader
from hamstream.kafka.topics import SEE_RECOVERY, require_kept
from hamstream.mail.journal import Label, NotALabel, read_label
from hamstream.mail.records import Record
from hamstream.model.catalog import Definition, Mark, Progress

_LABELS_BYTES = 2 << 20
_BATCH_BYTES = 8 << 20  # enough labels to fill a write to Redis


def new_key() -> bytes:
    """No two records share a key, so compaction removes only those that a tombstone names."""
    return os.urandom(16)


class Journal:
    def __init__(self, cluster: Cluster, topic: str) -> None:
        self.topic = topic
        self._cluster = cluster
        self._picker = Reader(cluster, fetch_bytes=64 * 1024)

    async def close(self) -> None:
        await self._picker.close()

    async def span(self) -> range:
        """The offsets that it holds. Partitions that were added by mistake are ignored."""
        await require_kept(self._cluster, self.topic)
        starts, ends = await self._cluster.starts(self.topic), await self._cluster.ends(self.topic)
        return range(starts.get(0, 0), ends.get(0, 0))

    async def records(self, offsets: range) -> AsyncIterator[list[Record]]:
        async with Reader(self._cluster, fetch_bytes=_BATCH_BYTES) as reader:
            async for chunk in reader.read(self.topic, {0: offsets}):
                if chunk.expired:
                    raise self.damaged(f"has lost the records before offset {chunk.position}")
                yield chunk.records

    async def foreign(self, offsets: range) -> AsyncIterator[int]:
        """The offsets of records that other programs wrote. A newer release's do not count."""
        async for records in self.records(offsets):
            for record in records:
                try:
                    read_label(record)
                except NotALabel:
                    yield record.offset
                except Stop:
                    pass

    async def erased(self, offsets: range) -> list[int]:
        """The records that a tombstone names, and that compaction has yet to remove."""
        keys = {it.key async for some in self.records(offsets) for it in some if it.value is None}
        batches = self.records(offsets if keys else range(0))
        return [it.offset async for some in batches for it in some if it.value and it.key in keys]

    async def labels_at(self, offsets: Iterable[int]) -> AsyncIterator[dict[int, Label]]:
        """By offset, a few megabytes at a time."""
        missing, labels, size = set(offsets), {}, 0
        async for record in self._picker.pick(self.topic, 0, missing):
            if label := read_label(record):
                missing.remove(record.offset)
                labels[record.offset], size = label, size + len(record.value or b"")
            if size > _LABELS_BYTES:
                yield labels
                labels, size = {}, 0
        if missing:
            raise self.damaged(f"has lost the record at offset {min(missing)}")
        if labels:
            yield labels

    async def intact(self, marks: Iterable[Mark | None]) -> dict[Mark, bool]:
        wanted = {mark for mark in marks if mark}
        records = self._picker.pick(self.topic, 0, [mark.offset for mark in wanted])
        found = {Mark(record.offset, record.key or b"") async for record in records}
        return {mark: mark in found for mark in wanted}

    async def verify(self, definition: Definition, *reached: Progress) -> None:
        """Stop unless the journal could give this model again, up to each version reached."""
        span = await self.span()
        if span.start and not definition.skips(0, span.start):
            raise self.damaged(f"has lost the records before offset {span.start}")
        if (version := max(progress.version for progress in reached)) > span.stop:
            raise self.damaged(
                f"ends at {span.stop}, yet model {definition.name} reached {version}"
            )
        marks = await self.intact(mark for it in reached for mark in (it.first, it.last))
        if not all(marks.values()):
            raise self.damaged(f"no longer has the records that model {definition.name} learned")

    def damaged(self, how: str) -> Stop:
        return Stop(
            f"the journal {self.topic} {how}: it was deleted, cut or replaced",
            "restore it with `hamstream labels import`, or go on with what is left: `hamstream "
            f"model rebuild NAME --accept-loss`, then promote NAME; {SEE_RECOVERY}",
        )
