"""Finds the mail that feedback names by `source` or by `id`, and the event of a reported mail."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from hamstream.engine.events_at import Found, events_at
from hamstream.engine.servers import Servers
from hamstream.errors import Reject, Retry
from hamstream.kafka.reader import Reader
from hamstream.mail.events import Event, Feedback
from hamstream.mail.journal import Label
from hamstream.mail.mime import parse_with_fingerprints
from hamstream.mail.parsed import header_values
from hamstream.mail.records import Source
from hamstream.ops.logs import log
from hamstream.store.ids import IdIndex

_ID_HEADER = "x-hamstream-id"  # the milter adds it
_PAUSE_SECONDS = 60  # after a failure; a label that holds its mail must not wait for its event


@dataclass
class _Checkpoint:
    """The topics' ends at one time. An id is unknown only once all mail before them is indexed."""

    time_ms: float
    events: dict[int, int]
    verdicts: dict[int, int] | None = None


class MailLookup:
    def __init__(self, servers: Servers) -> None:
        settings = self._settings = servers.settings
        self._cluster = servers.cluster
        self._events = settings.topic("events")
        self._index = IdIndex(
            servers.redis, servers.settings.namespace, servers.settings.index.size
        )
        self._reader = Reader(servers.cluster, fetch_bytes=256 * 1024)
        self._checkpoint: _Checkpoint | None = None
        self._indexed_until_ms = 0.0
        self._indexed: dict[int, int] = {}  # the index's offsets at the last checkpoint
        self._paused_until = 0.0

    async def close(self) -> None:
        await self._reader.close()

    async def find(self, asked: Sequence[tuple[Feedback, int]]) -> list[Event | Reject | None]:
        """Takes each feedback with the time it was first seen. None means: ask again later."""
        ids = {it.id for it, _ in asked if it.source is None and it.id is not None}
        indexed_until_ms, places = 0.0, {}
        if ids and self._settings.index.size:
            await self._still_indexed_until()
            places = await self._index.find(ids)
            if len(places) < len(ids):
                indexed_until_ms = await self._still_indexed_until()
                await self._advance_checkpoint()
        sources = [
            it.source or (Source(self._events, *places[it.id]) if it.id in places else None)
            for it, _ in asked
        ]
        ours = [source for source in sources if source and source.topic == self._events]
        events = await events_at(self._reader, self._events, ours)
        ends = await self._cluster.ends(self._events) if None in events.values() else {}
        wait_ms = self._settings.index.wait_seconds * 1000
        return [
            self._check(feedback, source, events, ends)
            if source
            else self._unknown(waited=time_ms + wait_ms <= indexed_until_ms)
            for (feedback, time_ms), source in zip(asked, sources, strict=True)
        ]

    async def add_sources(self, labels: Sequence[Label]) -> None:
        """Give a `source` to each report whose mail names its event in a header, if it is found."""
        if not self._settings.index.size or time.monotonic() < self._paused_until:
            return
        named = [
            (it, header_values(it.mail, _ID_HEADER)[0])
            for it in labels
            if it.is_report and not it.source and _ID_HEADER.encode() in it.mail
        ]
        if not named:
            return
        try:
            places = await self._index.find({id for _, id in named})
            sources = [Source(self._events, *place) for place in places.values()]
            found = await events_at(self._reader, self._events, sources)
        except Retry as error:
            log.warning("cannot look up reported mail", job="intake", detail=str(error))
            self._paused_until = time.monotonic() + _PAUSE_SECONDS
            return
        events = [it for it in found.values() if isinstance(it, Event)]
        # A sender can write the header too, so only the fingerprint tells that it is this mail.
        _, fingerprints = parse_with_fingerprints([event.raw for event in events])
        by_mail = {(str(it.id), mail): it for it, mail in zip(events, fingerprints, strict=True)}
        for label, id in named:
            if (event := by_mail.get((id, label.fingerprint))) and may_be_about(
                label.tenant, event
            ):
                label.source = event.source

    def _check(
        self, feedback: Feedback, source: Source, events: Found, ends: dict[int, int]
    ) -> Event | Reject | None:
        if source.topic != self._events:
            return Reject("unknown_mail", f"`source` names another topic than {self._events}")
        if (place := (source.partition, source.offset)) not in events:
            return None
        if (event := events[place]) is None:
            if feedback.source and not 0 <= source.offset < ends.get(source.partition, 0):
                return Reject("unknown_mail", f"there is no record at {source}")
            return Reject("mail_expired", f"the mail at {source} has left Kafka")
        if isinstance(event, Reject):
            return Reject("unknown_mail", f"the record at {source} is no mail event")
        if feedback.source is None:
            same = str(event.id) == feedback.id
        else:
            same = source.timestamp is None or source == event.source
        return event if same else Reject("mail_expired", f"another mail now lies at {source}")

    def _unknown(self, waited: bool) -> Reject | None:
        if not (size := self._settings.index.size):
            return Reject("unknown_mail", "the id index is off; give the mail or its `source`")
        detail = f"none of the last {size:,} mails has this id"
        return Reject("unknown_mail", detail) if waited else None

    async def _still_indexed_until(self) -> float:
        """The time up to which all mail is indexed. It falls to 0 if Redis loses the index."""
        if self._indexed:
            offsets = await self._index.offsets()
            if any(offsets.get(part, 0) < offset for part, offset in self._indexed.items()):
                self._indexed_until_ms, self._indexed = 0.0, {}
        return self._indexed_until_ms

    async def _advance_checkpoint(self) -> None:
        """Set a checkpoint, or see whether the scorers and then the indexer have reached it."""
        cluster, verdicts = self._cluster, self._settings.topic("verdicts")
        checkpoint = self._checkpoint or _Checkpoint(
            time.time() * 1000, await cluster.ends(self._events)
        )
        self._checkpoint = checkpoint
        if checkpoint.verdicts is None:
            committed = await cluster.committed(self._settings.group("scorer"), self._events)
            scored = {partition: it.offset for partition, it in committed.items()}
            if not await self._reached(self._events, scored, checkpoint.events):
                return
            checkpoint.verdicts = await cluster.ends(verdicts)
        offsets = await self._index.offsets()
        if await self._reached(verdicts, offsets, checkpoint.verdicts):
            self._indexed_until_ms, self._indexed = checkpoint.time_ms, offsets
            self._checkpoint = None

    async def _reached(self, topic: str, positions: dict[int, int], goal: dict[int, int]) -> bool:
        starts = await self._cluster.starts(topic)
        return all(max(positions.get(p, 0), starts.get(p, end)) >= end for p, end in goal.items())


def may_be_about(tenant: str | None, event: Event) -> bool:
    """A report from one tenant is never about another tenant's copy of the mail."""
    return not (tenant and event.tenant) or tenant == event.tenant
