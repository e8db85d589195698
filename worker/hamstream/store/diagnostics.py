"""Asks Redis how it is set up and what we may do. It changes no key."""

import contextlib
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import msgspec

from hamstream.model.catalog import Definition
from hamstream.store.connection import Connection, RedisRefused
from hamstream.store.outcomes import model_prefix

# A well-formed use of each command. We run the reads, and ask a script about the writes.
_READS = {
    "get": "GET KEY",
    "hget": "HGET KEY field",
    "hgetall": "HGETALL KEY",
    "hmget": "HMGET KEY field",
    "xrange": "XRANGE KEY - +",
    "xread": "XREAD STREAMS KEY 0",
    "xrevrange": "XREVRANGE KEY + -",
}
_WRITES = {
    "append": "APPEND KEY value",
    "hdel": "HDEL KEY field",
    "hset": "HSET KEY field value",
    "set": "SET KEY value",
    "unlink": "UNLINK KEY",
    "xadd": "XADD KEY * field value",
}
_SAMPLED_HASHES = 8


def unsafe_settings(facts: Mapping[str, Any]) -> Iterator[tuple[str, str, str]]:
    """Why we must not learn into a Redis with this INFO, as (check, problem, remedy).

    The volatile policies are safe, since our keys never expire. A hidden field counts as safe.
    """
    if int((version := str(facts.get("redis_version", "7"))).partition(".")[0]) < 7:
        yield "version", f"it is version {version}", "upgrade to 7 or later"
    if (policy := facts.get("maxmemory_policy", "")).startswith("allkeys"):
        problem = f"maxmemory-policy {policy} silently drops counts"
        yield "eviction", problem, "set maxmemory-policy noeviction"


async def refused(redis: Connection, key: str, commands: Collection[str]) -> list[str]:
    """Those of the commands that we may not use on this key, which holds nothing else."""
    found = []
    for name in sorted(_READS.keys() & commands):
        try:
            await redis.run(*_command(_READS[name], key))
        except RedisRefused:
            found.append(name)
    if writes := sorted(_WRITES.keys() & commands):
        asked = msgspec.msgpack.encode([_command(_WRITES[name], key) for name in writes])
        try:
            names = await redis.script("allowed", [key.encode()], asked)
            found += [name.decode().lower() for name in names]
        except RedisRefused:
            found.append("scripts that write")
    return found


async def has_loose_hashes(redis: Connection, namespace: str, model: Definition) -> bool | None:
    """Whether some of a model's hashes have left the compact encoding. None if it is hidden."""
    prefix, count = model_prefix(namespace, model.name), model.settings.buckets
    with contextlib.suppress(RedisRefused):
        keys = [f"{prefix}{number}" for number in range(min(count, _SAMPLED_HASHES))]
        return b"hashtable" in [await redis.run("OBJECT ENCODING", key) for key in keys]
    return None


def _command(form: str, key: str) -> list[str]:
    return [key if word == "KEY" else word for word in form.split()]
