"""Redis fails over behind one address, and open connections stay with the former primary."""

import asyncio

import pytest
import redis

from deploy.local.deployment import eventually
from deploy.local.servers import HOST, Redis, free_port
from hamstream.errors import Retry
from hamstream.model.catalog import Definition, Progress
from hamstream.model.model import Model
from hamstream.model.settings import ModelSettings
from hamstream.settings import RedisSettings
from hamstream.store.connection import Connection
from hamstream.store.counts import STORE_FORMAT, Head, ModelStore, Write
from hamstream.store.model_copy import ChangesMissed, ModelCopy, load_buckets
from tests.faults.relay import Relay
from tests.faults.test_redis import follows


@pytest.fixture
def former(tmp_path):
    """The primary before the failover. The one after it, `redis_server`, has none of its data."""
    with Redis(tmp_path / "former") as server, redis.Redis(HOST, server.port) as client:
        yield client


@pytest.fixture
def relay(former):
    with Relay(former.get_connection_kwargs()["port"]) as relay:
        yield relay


def demote(client):
    """To a replica that gets no changes."""
    client.replicaof(HOST, free_port())


def test_every_job_leaves_a_demoted_primary(rig, redis_server, former, relay):
    given = {"redis_url": relay.url, "redis_timeout_seconds": 600}  # so only errors can move them
    _, scorer = rig.start("learner", **given), rig.start("scorer", **given)
    rig.traffic.send(50, 30)
    follows(scorer, 30)
    relay.port = redis_server.port
    demote(former)

    rig.traffic.send(20, 30)
    eventually(lambda: rig.version() == 60, 30)
    follows(scorer, 60)
    rig.check()


def test_an_idle_learner_and_a_scorer_leave_a_primary_that_reports_no_error(
    rig, redis_server, relay
):
    given = {"redis_url": relay.url, "redis_timeout_seconds": 1}
    _, scorer = rig.start("learner", **given), rig.start("scorer", **given)
    rig.traffic.send(50, 30)
    follows(scorer, 30)
    relay.port = redis_server.port

    eventually(lambda: rig.version() == 30, 30)
    follows(scorer, rig.feed(20, 20))
    rig.check()


@pytest.mark.parametrize(
    ("reply", "config", "call"),
    [
        ("read only", {}, lambda it: it.run("SET", "key", 1)),
        ("read only", {}, lambda it: it.run_all([("GET", "key"), ("SET", "key", 1)])),
        ("MASTER is down", {"replica-serve-stale-data": "no"}, lambda it: it.run("GET", "key")),
    ],
)
async def test_the_call_after_a_replicas_refusal_reaches_the_new_primary(
    reply, config, call, redis_server, former, relay
):
    async with Connection(RedisSettings(relay.url, timeout_seconds=600)) as connection:
        await call(connection)
        relay.port = redis_server.port
        demote(former)
        for name, value in config.items():
            former.config_set(name, value)
        with pytest.raises(Retry, match=reply):
            await call(connection)
        await call(connection)


async def test_a_blocked_read_that_the_demotion_ends_moves_to_the_new_primary(
    redis_server, former, relay
):
    async with Connection(RedisSettings(relay.url, timeout_seconds=600)) as connection:
        reading = asyncio.create_task(connection.run("XREAD", "BLOCK", 0, "STREAMS", "key", 0))
        await asyncio.to_thread(eventually, lambda: former.info()["blocked_clients"])
        await connection.run("PING")  # a second connection, which is idle at the failover
        relay.port = redis_server.port
        demote(former)
        with pytest.raises(Retry, match="UNBLOCKED"):
            await reading
        assert await asyncio.gather(*(connection.run("SET", "key", 1) for _ in range(2)))


async def test_open_connections_are_kept_while_no_new_one_can_be_made(former, relay):
    async with Connection(RedisSettings(relay.url, timeout_seconds=0.5)) as connection:
        await connection.run("SET", "key", 1)
        former.config_set("requirepass", "changed")
        await asyncio.sleep(1.1)  # until they are due
        assert await connection.run("GET", "key") == b"1"


async def test_replacing_connections_fails_no_call(redis_server):
    async with Connection(RedisSettings(redis_server.url, timeout_seconds=600)) as connection:

        async def call(times):
            for number in range(times):
                assert await connection.run("ECHO", number) == b"%d" % number
                for _ in range(number % 7):  # leave the connection idle for a moment
                    await asyncio.sleep(0)

        async def fail(times):
            for _ in range(times):
                with pytest.raises(Retry):
                    await connection.run("GET")

        await asyncio.gather(fail(100), *(call(300) for _ in range(4)))


async def test_buckets_of_a_node_that_is_behind_are_not_taken_for_damage(redis_server, relay):
    """Around a failover, two calls may reach different nodes. Damage would wipe the model."""
    definition = Definition.new("model", ModelSettings(max_tokens=100))
    empty, head = (Head(STORE_FORMAT, definition.id, Progress(version)) for version in (0, 1))
    async with (
        Connection(RedisSettings(redis_server.url)) as current,
        Connection(RedisSettings(relay.url)) as behind,
    ):
        store = ModelStore(current, "mail", definition)
        await store.write(Write(empty, head, b"", {}, {}, []))
        store.buckets = ModelStore(behind, "mail", definition).buckets
        with pytest.raises(ChangesMissed):
            await load_buckets(store, ModelCopy(definition, Model(definition.settings), head), [0])
