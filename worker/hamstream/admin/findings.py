"""What `doctor` makes of the facts that it gathered. No I/O.

An error stops the service, or loses or holds up data now. A warning is a risk, or a step not yet
taken. Both come with a remedy. `unknown` is what a server hides from us, and no fault.
"""

import shlex
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from msgspec import Struct

from hamstream.admin.status import ModelStatus
from hamstream.jobs.table import JobSpec
from hamstream.kafka.cluster import Layout
from hamstream.kafka.diagnostics import TopicFacts
from hamstream.kafka.topic_settings import (
    LEAST_RECORD_BYTES,
    PERMANENT,
    USUAL_REPLICAS,
    expires,
    shortfalls,
)
from hamstream.kafka.topics import SEE_RECOVERY
from hamstream.settings import Topic
from hamstream.store.diagnostics import unsafe_settings

Level = Literal["ok", "unknown", "warning", "error"]

SEE_MANAGED = "see 'Managed Kafka' in docs/deploying.md"
IF_REFUSED = f"if the brokers refuse a value, {SEE_MANAGED}"

_LOPSIDED_RATIO = 20
_MEMORY_TIGHT, _MEMORY_FULL = 0.8, 0.98


class Finding(Struct, frozen=True):
    level: Level
    check: str
    subject: str
    text: str
    remedy: str | None = None
    commands: tuple[str, ...] = ()  # for an administrator


def create_command(layout: Layout) -> str:
    options = "".join(f" --config {key}={value}" for key, value in layout.configs.items())
    return (
        f'kafka-topics.sh --bootstrap-server "$BROKERS" --create --topic {layout.name} '
        f"--partitions {layout.partitions} --replication-factor {layout.replicas}{options}"
    )


def setuser_command(user: str, rules: list[str]) -> str:
    return shlex.join(["redis-cli", "ACL", "SETUSER", user, *rules])


def of_topic(
    topic: Topic, wanted: Layout, configs: Mapping[str, str], allowed: Layout | None
) -> Iterator[Finding]:
    """Of the settings that Kafka shows. `allowed` is the best that it would give a new topic."""

    def alter(level: Level, check: str, key: str, text: str) -> Finding:
        value = (allowed or wanted).configs.get(key)
        if value is None or not _is_nearer(wanted.configs[key], value, configs.get(key, "")):
            remedy = f"these brokers allow no better {key}; {SEE_MANAGED}"
            return Finding(level, check, wanted.name, text, remedy)
        command = (
            'kafka-configs.sh --bootstrap-server "$BROKERS" --alter --entity-type topics '
            f"--entity-name {wanted.name} --add-config {key}={value}"
        )
        remedy = f"set {key}={value}" + ("" if allowed else f"; {IF_REFUSED}")
        return Finding(level, check, wanted.name, text, remedy, (command,))

    policy = configs.get("cleanup.policy", "compact")
    if topic in PERMANENT and expires(configs):
        text = "it deletes old records, so labels or models would be lost"
        yield alter("error", "retention", "cleanup.policy", text)
    elif topic == "labels" and "compact" not in policy:
        text = "it is not compacted, so erased labels stay in Kafka"
        yield alter("warning", "erasure", "cleanup.policy", text)
    if topic not in PERMANENT and "compact" in configs.get("cleanup.policy", ""):
        text = "it is compacted, so records that share a key are dropped and keyless ones refused"
        yield Finding("error", "retention", wanted.name, text, "set cleanup.policy=delete")
    for key, check, cost in shortfalls(topic, wanted, configs):
        stops = key == "max.message.bytes" and int(configs[key]) < LEAST_RECORD_BYTES
        yield alter("error" if stops else "warning", check, key, cost)


def _is_nearer(wanted: str, offered: str, present: str) -> bool:
    if offered == wanted:
        return True
    return abs(int(offered) - int(wanted)) < abs(int(present) - int(wanted))


def of_partitions(
    topic: Topic, name: str, facts: TopicFacts, configs: Mapping[str, str], brokers: int
) -> Iterator[Finding]:
    if topic in PERMANENT and facts.partitions != 1:
        text = f"it has {facts.partitions} partitions, and must have exactly one"
        yield Finding("error", "partitions", name, text, f"make it anew; {SEE_RECOVERY}")
    least = int(configs.get("min.insync.replicas", 0))
    if facts.in_sync < facts.replicas:
        text = f"a partition has only {facts.in_sync} of {facts.replicas} replicas in sync"
        level: Level = "error" if facts.in_sync < max(1, least) else "warning"
        yield Finding(level, "replication", name, text, "bring the missing brokers back")
    if facts.replicas < min(USUAL_REPLICAS, brokers):
        text = f"it has {facts.replicas} of the usual {USUAL_REPLICAS} replicas"
        cost = (
            "a lost disk loses it" if facts.replicas == 1 else "with a broker down, it has no spare"
        )
        remedy = "add replicas with kafka-reassign-partitions.sh"
        yield Finding("warning", "replication", name, f"{text}: {cost}", remedy)


def of_redis(node: str, facts: Mapping[str, Any], learns: bool) -> Iterator[Finding]:
    """Of a primary's INFO. A managed server may leave out any field."""
    for check, text, remedy in unsafe_settings(facts):
        yield Finding("error", check, node, text, remedy)
    used, most = facts.get("used_memory", 0), facts.get("maxmemory", 0)
    if most and used > most * _MEMORY_TIGHT:
        yield Finding(
            "error" if used > most * _MEMORY_FULL else "warning",
            "memory",
            node,
            f"it uses {used / most:.0%} of maxmemory, and learning pauses when it is full",
            "raise maxmemory, drop unused models, or lower index.size",
        )
    if "err" in (facts.get("aof_last_write_status"), facts.get("rdb_last_bgsave_status")):
        text = "its last write to disk failed, and it may refuse writes"
        yield Finding("error", "persistence", node, text, "see its log, and free its disk")
    elif facts.get("aof_enabled") == 0:
        text = "it keeps no append-only file; after a restart the learner reads the journal again"
        yield Finding("warning", "persistence", node, text, "set appendonly yes")
    if learns and facts.get("role") == "slave":
        text = "it is a replica, and the learner must write"
        yield Finding("error", "replica", node, text, "point redis.url at the primary")


def of_model(model: ModelStatus, min_labels: int) -> Iterator[Finding]:
    subject = f"model {model.name}"
    counts = ", ".join(f"{count:,} {name}" for name, count in model.labels.items())
    ham, others = model.labels["ham"], sum(model.labels.values()) - model.labels["ham"]
    if model.upgrade_version is not None:
        done = f"{model.upgrade_version:,} of {model.committed_version:,}"
        text = f"an older release built it, and its upgrade has reached version {done}"
        remedy = "run a learner of this release, and keep the older scorers until it is done"
        yield Finding("warning", "upgrade", subject, text, remedy)
    elif model.version < model.committed_version:
        text = f"Redis has version {model.version:,} of {model.committed_version:,}"
        remedy = "a running learner fills it again; new scorers wait until then"
        yield Finding("error", "model", subject, text, remedy)
    elif not model.trained:
        text = f"it has learned {counts}; every verdict is unsure until each has {min_labels:,}"
        remedy = "run `hamstream train --ham PATH --spam PATH`"
        yield Finding("warning", "untrained", subject, text, remedy)
    elif max(ham, others) > _LOPSIDED_RATIO * min(ham, others):
        text = f"it has learned {counts}, so its verdicts may lean one way"
        remedy = f"train it on more {'ham' if ham < others else 'spam'}"
        yield Finding("warning", "lopsided", subject, text, remedy)
    else:
        yield Finding("ok", "model", subject, f"version {model.version:,}, {counts}")


def check_learning(model: ModelStatus, held: Mapping[str | None, int]) -> Iterator[Finding]:
    """`held` counts the last hour's held labels by reason."""
    subject = f"model {model.name}"
    if held:
        reasons = ", ".join(f"{count:,} for {reason}" for reason, count in held.items())
        text = f"labels were held in the last hour: {reasons}"
        remedy = "see whose with `hamstream labels reporters --sort held`, and docs/learning.md"
        yield Finding("warning", "held", subject, text, remedy)
    for sign in model.warnings:
        yield Finding("warning", sign.check, subject, sign.text, sign.remedy)


def of_job(job: JobSpec, members: int, lag: int) -> Finding:
    if members:
        return Finding("ok", "running", job.name, f"{members} running, lag {lag:,}")
    waiting = f", and its lag is {lag:,}" if lag else ""
    remedy = f"start `hamstream run {job.role}`"
    return Finding(
        "error" if lag else "warning", "running", job.name, f"none is running{waiting}", remedy
    )
