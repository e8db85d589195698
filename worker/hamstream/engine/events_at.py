"""Reads the mail events at given places, as many as fit in a bounded number of bytes."""

import contextlib
from collections.abc import Iterable

from hamstream.errors import Reject
from hamstream.kafka.reader import Reader
from hamstream.mail.events import Event, read_event
from hamstream.mail.records import Source

Place = tuple[int, int]  # a partition and an offset
Found = dict[Place, Event | Reject | None]  # None: Kafka has no record there

_MAX_BYTES = 16 << 20  # reading ends with the event that passes this


async def events_at(reader: Reader, topic: str, sources: Iterable[Source]) -> Found:
    """Places that there was no room for are left out."""
    asked = dict.fromkeys((source.partition, source.offset) for source in sources)
    found: Found = {}
    room = _MAX_BYTES
    for partition in dict.fromkeys(partition for partition, _ in asked):
        offsets = [offset for part, offset in asked if part == partition]
        async with contextlib.aclosing(reader.pick(topic, partition, offsets)) as records:
            async for record in records:
                try:
                    found[partition, record.offset] = read_event(record)
                except Reject as reject:
                    found[partition, record.offset] = reject.with_traceback(None)
                if (room := room - len(record.value or b"")) <= 0:
                    return found
        for offset in offsets:
            found.setdefault((partition, offset), None)
    return found
