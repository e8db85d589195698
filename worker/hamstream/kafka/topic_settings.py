"""The settings that we ask for on each topic, and what it costs to have lesser ones. No I/O."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from hamstream.kafka.cluster import Layout
from hamstream.settings import Settings, Topic

MAX_RECORD_BYTES = 80 * 1024 * 1024  # a 50 MB mail, also in base64
LEAST_RECORD_BYTES = 1_000_000  # for our batches, labels and dead letters
# Kafka compacts a segment only once it is closed, so this bounds how long erased text stays.
ERASE_WITHIN_HOURS = 24
USUAL_REPLICAS = 3
PERMANENT: tuple[Topic, ...] = ("labels", "models")

_HOUR_MS = 3_600_000
_DAY_MS = 24 * _HOUR_MS
_NEVER_MS = 2**63 - 1
_COMMON = {"message.timestamp.type": "LogAppendTime", "max.message.bytes": str(MAX_RECORD_BYTES)}
_KEPT = {"cleanup.policy": "compact", "retention.ms": "-1", "retention.bytes": "-1"}
_CONFIGS: dict[Topic, dict[str, str]] = {
    "labels": {
        **_KEPT,
        "max.compaction.lag.ms": str(ERASE_WITHIN_HOURS * _HOUR_MS // 2),
        # Tombstones stay, so that no import brings an erased label back.
        "delete.retention.ms": str(100 * 365 * _DAY_MS),
    },
    "models": _KEPT | {"max.compaction.lag.ms": str(_HOUR_MS // 6)},
}
# What to ask for next if the brokers refuse ours, best first. These include the limits of
# Confluent Cloud and MSK Serverless.
LESSER_VALUES = {
    "max.message.bytes": (20 << 20, 8 << 20, 8_000_000, 4 << 20, 2 << 20),
    "delete.retention.ms": (60_566_400_000, 365 * _DAY_MS, 30 * _DAY_MS, 7 * _DAY_MS),
    "max.compaction.lag.ms": (6 * _HOUR_MS, _DAY_MS, 7 * _DAY_MS),
}
# What a topic has where we may set nothing, unless the brokers were set up otherwise.
KAFKA_DEFAULTS = {
    "max.message.bytes": "1048588",
    "delete.retention.ms": str(_DAY_MS),
    "max.compaction.lag.ms": str(_NEVER_MS),
    "message.timestamp.type": "CreateTime",
    "min.insync.replicas": "1",
}


class Shortfall(NamedTuple):
    key: str
    check: str  # its name in `doctor`
    cost: str


def wanted_layout(settings: Settings, topic: Topic, replicas: int) -> Layout:
    """With two replicas, mail goes on while one is away, and labels wait for both."""
    partitions = 1 if topic in (*PERMANENT, "dead") else settings.topics.partitions
    in_sync = min(2, replicas if topic in PERMANENT else max(1, replicas - 1))
    configs = _COMMON | _CONFIGS.get(topic, {}) | {"min.insync.replicas": str(in_sync)}
    return Layout(settings.topic(topic), partitions, replicas, configs)


def expires(configs: Mapping[str, str]) -> bool:
    limited = any(configs.get(limit, "-1") != "-1" for limit in ("retention.ms", "retention.bytes"))
    return limited and "delete" in configs.get("cleanup.policy", "")


def shortfalls(topic: Topic, wanted: Layout, shown: Mapping[str, str]) -> Iterator[Shortfall]:
    """Of the settings that Kafka shows. One that it hides is taken to be as wanted."""
    configs = wanted.configs | dict(shown)
    if int(configs["min.insync.replicas"]) < int(wanted.configs["min.insync.replicas"]):
        cost = "a record counts as stored when one replica has it, so one lost disk may lose it"
        yield Shortfall("min.insync.replicas", "replication", cost)
    if (most := int(configs["max.message.bytes"])) < LEAST_RECORD_BYTES:
        cost = f"it takes only {most:,} bytes at once, so a full batch is refused"
        yield Shortfall("max.message.bytes", "message_size", cost)
    elif topic in ("events", "feedback") and most < MAX_RECORD_BYTES:
        cost = f"a mail over {most / 2**20:,.1f} MiB is refused to its sender"
        yield Shortfall("max.message.bytes", "message_size", cost)
    if topic == "feedback" and configs["message.timestamp.type"] == "CreateTime":
        cost = "senders' clocks decide which of two labels is the later"
        yield Shortfall("message.timestamp.type", "timestamps", cost)
    if topic == "labels":
        if int(configs["max.compaction.lag.ms"]) > ERASE_WITHIN_HOURS * _HOUR_MS:
            cost = f"erased labels may stay on brokers' disks over {ERASE_WITHIN_HOURS} hours"
            yield Shortfall("max.compaction.lag.ms", "erasure", cost)
        if (kept_ms := int(configs["delete.retention.ms"])) < int(
            wanted.configs["delete.retention.ms"]
        ):
            after = f"{kept_ms / _DAY_MS:,.0f} d"
            cost = f"{after} after an erasure, importing an older export would undo it"
            yield Shortfall("delete.retention.ms", "erasure", cost)
