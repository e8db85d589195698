"""The least Kafka and Redis rights of each command, and how an administrator grants them."""

import shlex
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, NamedTuple

from hamstream.jobs.table import JOBS, MODEL_READS, MODEL_WRITES, Keys, Needs, needs_of_role
from hamstream.settings import Settings

_KEY_PATTERNS: dict[Keys, str] = {
    "catalog": "%s:catalog",
    "models": "{%s:*",
    "refusals": "%s:refusals",
    "ids": "{%s/ids}:*",
}
_CLUSTER_COMMANDS = ("asking", "cluster|slots", "command")

_COMMAND_NEEDS = {
    "send": Needs(writes=("events",)),
    "feedback": Needs(reads=("models",), writes=("feedback",)),
    "feedback --wait, train": Needs(
        reads=("models",),
        writes=("feedback",),
        redis_reads={"catalog": "hget", "models": "xread xrevrange", "refusals": "xread xrevrange"},
    ),
    "tail": Needs(reads=("verdicts",)),
    "score, model list, show, words": Needs(redis_reads=MODEL_READS),
    "explain": Needs(
        reads=("events", "verdicts", "labels"),
        redis_reads={"catalog": "hget", "models": "get hgetall hmget xread", "ids": "get hgetall"},
    ),
    "quality": Needs(reads=("events", "verdicts", "labels", "models")),
    "replay": Needs(reads=("events", "verdicts", "labels"), redis_reads=MODEL_READS),
    "labels reporters, export": Needs(reads=("labels", "models")),
    "labels import": Needs(reads=("labels", "models"), writes=("labels", "models")),
    "labels erase": Needs(
        reads=("labels", "models"), writes=("labels", "models"), redis_writes=MODEL_WRITES
    ),
    "model rebuild, promote, drop": Needs(
        reads=("labels", "models"), writes=("models",), redis_writes=MODEL_WRITES
    ),
    "rules, tenants": Needs(
        reads=("models",), writes=("models",), redis_writes={"catalog": "hget hset"}
    ),
    "dead-letters list": Needs(reads=("dead",)),
    "dead-letters retry": Needs(
        reads=("events", "feedback", "dead"), writes=("events", "feedback")
    ),
    "status": Needs(
        reads=("dead",),
        describes=("events", "verdicts", "feedback", "labels"),
        watches=tuple(job.name for job in JOBS),
        redis_reads={"catalog": "hget", "models": "get xrevrange", "refusals": "xrevrange"},
    ),
}
NEEDS = {"run scorer": needs_of_role("scorer"), "run learner": needs_of_role("learner")}
NEEDS |= {command: [needs] for command, needs in _COMMAND_NEEDS.items()}


class Grant(NamedTuple):
    kind: Literal["topic", "group"]
    name: str
    operation: str


def kafka_grants(settings: Settings, needs: Iterable[Needs]) -> list[Grant]:
    grants: set[Grant] = set()
    for it in needs:
        for operation, topics in (
            ("Read", it.reads),
            ("Write", it.writes),
            ("Describe", it.describes),
        ):
            grants |= {Grant("topic", settings.topic(topic), operation) for topic in topics}
        for operation, jobs in ("Read", it.joins), ("Describe", it.watches):
            grants |= {Grant("group", settings.group(job), operation) for job in jobs}
    used = {grant[:2] for grant in grants if grant.operation != "Describe"}
    return sorted(it for it in grants if it.operation != "Describe" or it[:2] not in used)


def acl_commands(grants: Iterable[Grant], user: str) -> list[str]:
    """For Kafka's administrator."""
    by_operation = defaultdict(list)
    for kind, name, operation in grants:
        by_operation[operation].append(f"--{kind} {name}")
    start = 'kafka-acls.sh --bootstrap-server "$BROKERS" --add --allow-principal'
    return [
        f"{start} {shlex.quote(f'User:{user}')} --operation {operation} {' '.join(resources)}"
        for operation, resources in by_operation.items()
    ]


def redis_commands(settings: Settings, needs: Iterable[Needs]) -> dict[str, set[str]]:
    """By key pattern."""
    commands: dict[Keys, set[str]] = {keys: set() for keys in _KEY_PATTERNS}
    for it in needs:
        for keys, names in (*it.redis_reads.items(), *it.redis_writes.items()):
            commands[keys] |= set(names.split())
    return {_KEY_PATTERNS[keys] % settings.namespace: it for keys, it in commands.items() if it}


def redis_rules(settings: Settings, needs: Iterable[Needs]) -> list[str]:
    """For ACL SETUSER. Empty if Redis is not needed."""
    needs = list(needs)
    if not (by_pattern := redis_commands(settings, needs)):
        return []
    written = {_KEY_PATTERNS[keys] % settings.namespace for it in needs for keys in it.redis_writes}
    commands = sorted(set().union(*by_pattern.values()))
    url = settings.redis.url
    if "+cluster://" in url:
        commands += _CLUSTER_COMMANDS
    elif (database := url.rstrip("/").rpartition("/")[2]).isdecimal() and int(database):
        commands.append("select")
    patterns = [f"{'' if pattern in written else '%R'}~{pattern}" for pattern in by_pattern]
    return [*patterns, *(f"+{command}" for command in commands)]
