"""The indexer: remembers where each id's mail lies, for feedback that has only an id."""

from typing import Annotated

from msgspec import Meta, Struct

from hamstream.engine.servers import Servers
from hamstream.errors import Rewind
from hamstream.kafka.job import Effects, Job
from hamstream.mail.records import Decoder, Record
from hamstream.store.ids import IdIndex


class _Place(Struct, gc=False):
    partition: Annotated[int, Meta(ge=0, lt=2**16)]
    offset: Annotated[int, Meta(ge=0, lt=2**48)]


class _Verdict(Struct, gc=False):
    id: str | int
    source: _Place


class Indexer(Job):
    batch_records = 10_000
    pace_ms = 500
    keeps_offsets = True

    def __init__(self, servers: Servers) -> None:
        self._index = IdIndex(
            servers.redis, servers.settings.namespace, servers.settings.index.size
        )
        self._decode = Decoder(_Verdict).decode
        self._stored: dict[int, int] = {}

    async def start_offsets(self) -> dict[int, int]:
        self._stored = await self._index.offsets()
        return self._stored

    async def handle(self, records: list[Record]) -> Effects:
        ids, partitions, offsets = [], [], []
        for record in records:
            try:
                verdict = self._decode(record.value or b"")
            except ValueError:  # not ours, so there is no mail to find
                continue
            ids.append(str(verdict.id))
            partitions.append(verdict.source.partition)
            offsets.append(verdict.source.offset)
        last = {record.partition: record for record in records}
        moves = {part: (self._stored.get(part, 0), it.offset + 1) for part, it in last.items()}
        if not await self._index.add(ids, partitions, offsets, moves):
            raise Rewind
        self._stored |= {part: end for part, (_, end) in moves.items()}
        return Effects()

    async def tick(self) -> None:
        stored = await self._index.offsets()
        if any(stored.get(part, 0) < offset for part, offset in self._stored.items()):
            raise Rewind
