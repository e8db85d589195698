"""Makes Kafka remove erased records in time.

Kafka compacts only closed segments, and closes one only when a record comes after the segment's
time is up. A quiet topic would keep erased text for ever, so we send that record.
"""

import asyncio
import time
from collections.abc import Callable

from hamstream.engine.servers import Servers
from hamstream.errors import Retry, Stop
from hamstream.kafka.producer import Producer
from hamstream.kafka.reader import Reader
from hamstream.kafka.topic_settings import wanted_layout
from hamstream.ops.clock import sleep_until_next
from hamstream.ops.logs import log
from hamstream.settings import Topic

_CHECK_SECONDS = 5
_NEVER_MS = 2**62
_CLOSER = b"close the segment"  # a tombstone's key; no label has it


async def erasure_hours(servers: Servers, role: Topic) -> float | None:
    """Within how long Kafka removes an erased record, if its settings say."""
    configs = await servers.cluster.configs(topic := servers.settings.topic(role))
    if "compact" not in configs.get("cleanup.policy", "compact"):
        raise Stop(f"Kafka would never erase from {topic}; set its cleanup.policy to compact")
    lag_ms = _lag_ms(configs)
    return None if lag_ms >= _NEVER_MS else 2 * lag_ms / 3_600_000


async def close_quiet_segments(servers: Servers) -> None:
    """A background task of the learner. Labels are in the journal, and rules in the catalog."""
    await asyncio.gather(
        _close_segments(servers, "labels", lambda: bool(servers.catalog.model().erased)),
        _close_segments(servers, "models", lambda: servers.rules.has_removals),
    )


async def _close_segments(servers: Servers, role: Topic, has_erased: Callable[[], bool]) -> None:
    producer, reader = Producer(servers.settings.kafka), Reader(servers.cluster)
    topic, end = servers.settings.topic(role), 0
    wanted = wanted_layout(servers.settings, role, replicas=1).configs
    last_ms: float = _NEVER_MS
    while True:
        await sleep_until_next(_CHECK_SECONDS)
        if not has_erased():
            continue
        try:
            if end != (now_ends := (await servers.cluster.ends(topic)).get(0, 0)):
                async for record in reader.pick(topic, 0, [now_ends - 1]):
                    last_ms = _NEVER_MS if record.key == _CLOSER else record.timestamp
                end = now_ends
            # If Kafka hides the settings, assume those that we ask for.
            configs = await servers.cluster.configs(topic) or wanted
            segment_ms = min(_lag_ms(configs), int(configs.get("segment.ms", _NEVER_MS)))
            if time.time() * 1000 - last_ms > segment_ms + _CHECK_SECONDS * 1000:
                await producer.publish({(topic, 0): [(_CLOSER, None, ())]})
        except Retry as error:
            log.warning("cannot check a topic's compaction", topic=topic, detail=str(error))


def _lag_ms(configs: dict[str, str]) -> int:
    return int(configs.get("max.compaction.lag.ms", _NEVER_MS))
