import json
import re
import subprocess
import sys

import psutil
import pytest
import redis
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from deploy.local.kafka_jars import ROOT
from deploy.local.processes import has_ended
from deploy.local.servers import Kafka, Redis
from hamstream.errors import Stop

EXPORTS = (
    r"export HAMSTREAM_KAFKA_BROKERS=127\.0\.0\.1:\d+\n"
    r"export HAMSTREAM_REDIS_URL=redis://127\.0\.0\.1:\d+/0\n"
)


def dev(action, folder):
    command = [sys.executable, "-m", "deploy.local.updown", action, folder]
    return subprocess.check_output(command, cwd=ROOT, text=True)


@pytest.fixture
def folder(tmp_path):
    yield tmp_path / "with space"
    dev("down", tmp_path / "with space")


def test_up_starts_only_what_is_not_running_and_down_stops_it(folder):
    exports = dev("up", folder)
    assert re.fullmatch(EXPORTS, exports)
    broker, store = Kafka(folder / "kafka"), Redis(folder / "redis")
    pids = broker.pid, store.pid
    assert dev("up", folder) == exports
    assert (broker.pid, store.pid) == pids

    with redis.from_url(store.url) as client:
        client.set("kept", "yes")
    store.kill()
    assert dev("up", folder) == exports
    assert broker.pid == pids[0]
    with redis.from_url(store.url) as client:
        assert client.get("kept") == b"yes"

    processes = [psutil.Process(server.pid) for server in (broker, store)]
    assert {c.laddr.ip for p in processes for c in p.net_connections()} == {"127.0.0.1"}
    assert dev("down", folder) == ""
    assert all(map(has_ended, processes))


def test_down_spares_another_process_that_has_the_recorded_pid(folder, tmp_path):
    with Redis(tmp_path / "other") as other:
        (folder / "redis").mkdir(parents=True)
        (folder / "redis/server.json").write_text(json.dumps({"pid": other.pid}))
        dev("down", folder)
        assert other.running


def test_a_server_dies_with_its_owner(tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as owner:
        server = Redis(tmp_path).start(owner=lambda: owner.pid)
        process = psutil.Process(server.pid)
    assert process.wait(timeout=20) == -9
    server.stop()


def test_a_server_that_cannot_start_says_why(tmp_path):
    with pytest.raises(Stop, match=r"(?s)Redis did not start.*no-such-option"):
        Redis(tmp_path, "--no-such-option", "1").start()


async def test_the_shared_broker_serves_transactions_and_groups(kafka, namespace):
    admin = AIOKafkaAdminClient(bootstrap_servers=kafka)
    await admin.start()
    await admin.create_topics([NewTopic(namespace, 1, 1)])
    await admin.close()
    async with AIOKafkaProducer(bootstrap_servers=kafka, transactional_id=namespace) as producer:
        await producer.begin_transaction()
        await producer.send_and_wait(namespace, b"aborted")
        await producer.abort_transaction()
        async with producer.transaction():
            await producer.send(namespace, b"committed")
    async with AIOKafkaConsumer(
        namespace,
        bootstrap_servers=kafka,
        group_id=namespace,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
    ) as consumer:
        assert (await consumer.getone()).value == b"committed"


def test_the_shared_redis_keeps_what_it_is_given(redis_url):
    with redis.from_url(redis_url) as client:
        config = client.config_get("appendonly", "maxmemory-policy")
    assert config == {"appendonly": "yes", "maxmemory-policy": "noeviction"}
