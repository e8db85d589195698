"""Reads a bounded sample of the newest verdicts each second, outside any consumer group."""

import math
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping

from msgspec import Struct

from hamstream.engine.servers import Servers
from hamstream.kafka.reader import Ranges, Reader
from hamstream.mail.records import Decoder, Source
from hamstream.ops.clock import sleep_until_next

_POLL_SECONDS = 1  # each poll asks Kafka several things, however few verdicts it finds
_FETCH_BYTES = 64 * 1024


class SampledVerdict(Struct, gc=False):
    label: str
    probabilities: dict[str, float]
    model: str
    source: Source
    decided_by: str | None = None
    reason: str | None = None


_decode_verdict = Decoder(SampledVerdict).decode


async def sample_verdicts(servers: Servers, max_count: int) -> AsyncGenerator[list[SampledVerdict]]:
    """Yield up to about `max_count` verdicts each second, from the topic's present end."""
    cluster, topic = servers.cluster, servers.settings.topic("verdicts")
    events_topic = servers.settings.topic("events")
    async with Reader(cluster, fetch_bytes=_FETCH_BYTES) as reader:
        ends = await cluster.ends(topic)
        while True:
            await sleep_until_next(_POLL_SECONDS)
            starts, ends = ends, await cluster.ends(topic)
            chunks = reader.read(topic, select_newest_offsets(starts, ends, max_count))
            values = [record.value async for chunk in chunks for record in chunk.records]
            yield list(decode_scored_verdicts(values, events_topic))


def select_newest_offsets(
    starts: Mapping[int, int], ends: Mapping[int, int], max_count: int
) -> Ranges:
    """Return the last offsets of each partition, in proportion to its number of new records."""
    new_offsets = {
        partition: range(starts.get(partition, end), end) for partition, end in ends.items()
    }
    share = max_count / max(max_count, sum(map(len, new_offsets.values())))
    return {
        partition: offsets[-math.ceil(share * len(offsets)) :]
        for partition, offsets in new_offsets.items()
        if offsets
    }


def decode_scored_verdicts(
    values: Iterable[bytes | None], events_topic: str
) -> Iterator[SampledVerdict]:
    """Yield the verdicts on mail of `events_topic` that a trained model's score decided."""
    for value in values:
        try:
            verdict = _decode_verdict(value or b"")
        except ValueError:  # another program wrote it
            continue
        is_scored = verdict.decided_by is None and verdict.reason != "untrained"
        if is_scored and verdict.source.topic == events_topic:
            yield verdict
