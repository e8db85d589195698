"""From an id to the places of its mails: by the id index, and by the verdicts that it lacks."""

import re
from typing import NamedTuple

from hamstream.engine.servers import Servers
from hamstream.engine.verdicts_at import verdicts_in
from hamstream.errors import Stop
from hamstream.kafka.reader import Reader, ranges_of
from hamstream.mail.records import Source
from hamstream.store.connection import RedisAway
from hamstream.store.ids import IdIndex

_SEARCHED_RECORDS = 200_000  # of the verdicts that are not indexed


class Places(NamedTuple):
    sources: list[Source]  # the latest first, as far as the index and the verdicts tell
    unsearched: str | None  # which verdicts were left out, and why


def as_place(id: str, topic: str) -> Source | None:
    """TOPIC:PARTITION:OFFSET names an event, as it does for one that came without an id."""
    found = re.fullmatch(rf"{re.escape(topic)}:([0-9]{{1,9}}):([0-9]{{1,18}})", id)
    return found and Source(topic, int(found[1]), int(found[2]))


async def places_of(servers: Servers, reader: Reader, id: str) -> Places:
    """Raises Stop if there is none."""
    settings, size = servers.settings, servers.settings.index.size
    events, verdicts = settings.topic("events"), settings.topic("verdicts")
    index = IdIndex(servers.redis, settings.namespace, size)
    indexed, known, state = {}, [], None if size else "is off"
    try:
        if size:  # in this order, so that no verdict falls between the index and the search
            indexed, known = await index.offsets(), await index.find_all(id)
    except RedisAway:
        state = "is away with Redis"
    rest = {
        part: range(max(span.start, indexed.get(part, 0)), span.stop)
        for part, span in (await ranges_of(servers.cluster, verdicts)).items()
    }
    total = sum(map(len, rest.values()))
    share = min(1, _SEARCHED_RECORDS / max(total, 1))
    latest = {part: span[int(len(span) * (1 - share)) :] for part, span in rest.items()}
    found = [
        (record.timestamp, verdict.source.partition, verdict.source.offset)
        async for chunk in reader.read(verdicts, latest)
        for verdict, record in verdicts_in(chunk.records, events)
        if str(verdict.id) == id
    ]
    places = dict.fromkeys([*(it[1:] for it in sorted(found, reverse=True)), *known])
    unsearched = None
    if share < 1:
        state = state or f"is {total:,} verdicts behind"
        unsearched = (
            f"the id index {state}, and only the latest {_SEARCHED_RECORDS:,} were searched"
        )
    if places:
        return Places([Source(events, *place) for place in places], unsearched)
    by_place = f"name the mail by its verdict's `source`, as {events}:PARTITION:OFFSET"
    if unsearched:
        raise Stop(f"no verdict with the id {id!r} was found: {unsearched}", by_place)
    searched = f"last {size:,} verdicts" if indexed else "verdicts in Kafka"
    raise Stop(
        f"none of the {searched} has the id {id!r}",
        f"see `hamstream status` for mail that waits to be scored; if it is older, {by_place}",
    )
