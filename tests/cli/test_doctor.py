import asyncio
import json

import pytest
import redis

from deploy.local import mailgen
from deploy.local.deployment import eventually
from deploy.local.servers import Redis
from hamstream.admin import findings
from hamstream.admin.doctor import examine
from hamstream.admin.status import ModelStatus
from hamstream.kafka.cluster import Cluster, Layout
from hamstream.kafka.diagnostics import TopicFacts
from hamstream.service.preflight import preflight
from hamstream.settings import TOPICS, load_settings
from tests.support.ports import refusing_port

ONE_BROKER = ("replication", "Kafka", "warning")
IDLE = {("running", job, "warning") for job in ("scorer", "indexer", "intake", "learner")}


def faults(deployment, **changes):
    """(check, subject, level) of all that is not ok, with topics by their short names."""
    settings = load_settings(environment=deployment.environment(**changes))
    found = asyncio.run(examine(settings, "all"))
    assert all(it.remedy for it in found if it.level in ("warning", "error"))
    prefix = f"{settings.namespace}."
    return {
        (it.check, it.subject.removeprefix(prefix), it.level) for it in found if it.level != "ok"
    }


def test_a_new_namespace_has_no_error_and_is_left_empty(deployment):
    assert "0 errors, 6 warnings" in deployment.run("doctor").stdout
    assert faults(deployment) == {ONE_BROKER, *IDLE, ("untrained", "model", "warning")}

    async def partitions():
        async with Cluster(deployment.settings.kafka) as cluster:
            return [await cluster.partitions(deployment.settings.topic(it)) for it in TOPICS]

    assert not any(asyncio.run(partitions()))
    with redis.from_url(deployment.settings.redis.url) as client:
        assert client.keys(f"*{deployment.settings.namespace}*") == []


def test_it_names_each_wrong_setting_of_a_topic(deployment):
    made = {
        "labels": (2, {"cleanup.policy": "delete"}),
        "feedback": (1, {}),
        "verdicts": (1, {"cleanup.policy": "compact", "max.message.bytes": "65536"}),
    }

    async def create():
        async with Cluster(deployment.settings.kafka) as cluster:
            for topic, (partitions, configs) in made.items():
                assert not await cluster.create(
                    Layout(deployment.settings.topic(topic), partitions, 1, configs)
                )

    asyncio.run(create())
    assert {it for it in faults(deployment) if it[1] in TOPICS} == {
        ("partitions", "labels", "error"),
        ("retention", "labels", "error"),
        ("erasure", "labels", "warning"),
        ("message_size", "verdicts", "error"),
        ("message_size", "feedback", "warning"),
        ("timestamps", "feedback", "warning"),
        ("retention", "verdicts", "error"),
    }
    done = deployment.run("doctor", status=1)
    labels = deployment.settings.topic("labels")
    assert f"--entity-name {labels} --add-config cleanup.policy=compact\n" in done.stdout
    assert done.stderr.startswith("hamstream: 4 errors, ")


def test_it_follows_a_service_from_health_through_losses(deployment, tmp_path):
    with Redis(tmp_path / "redis") as server, redis.from_url(server.url) as client:
        deployment.variables["HAMSTREAM_REDIS_URL"] = server.url
        service = deployment.start()
        assert faults(deployment) == {ONE_BROKER, ("untrained", "model default", "warning")}
        deployment.run("train", "--index", mailgen.write_corpus(tmp_path, 10, seed=1))
        deployment.variables["HAMSTREAM_THRESHOLDS_MIN_LABELS"] = "1"
        assert faults(deployment) == {ONE_BROKER}

        eventually(lambda: deployment.values("models")[-1].get("progress", {}).get("version") == 10)
        service.stop()
        deployment.produce("events", [b"Subject: waiting\n\nfor a scorer"])
        eventually(lambda: ("running", "scorer", "error") in faults(deployment))

        client.flushall()
        assert ("model", "model default", "error") in faults(deployment)

        other = f"{deployment.settings.namespace}.other"
        assert ("catalog", "other", "error") in faults(deployment, topics_models=other)
        assert ("journal", "labels", "error") not in faults(deployment)
        deployment.variables["HAMSTREAM_TOPICS_LABELS"] = other
        deployment.create_topics()
        assert ("journal", "other", "error") in faults(deployment)


def test_it_examines_redis_while_kafka_is_away(deployment, tmp_path):
    careless = ("--appendonly", "no", "--maxmemory-policy", "allkeys-lru", "--maxmemory", "100kb")
    with Redis(tmp_path / "redis", *careless) as server, refusing_port() as away:
        done = deployment.run(
            "doctor", "--json", kafka_brokers=away, redis_url=server.url, status=1
        )
    report = json.loads(done.stdout)
    assert not report["ok"]
    assert {(it["check"], it["level"]) for it in report["findings"] if it["level"] != "ok"} == {
        ("connection", "error"),
        ("eviction", "error"),
        ("memory", "error"),
        ("persistence", "warning"),
        ("untrained", "warning"),
    }
    assert done.stderr.startswith(f"hamstream: cannot use Kafka at {away}")


def test_it_examines_kafka_while_redis_is_away(deployment):
    with refusing_port() as away:
        found = faults(deployment, redis_url=f"redis://{away}")
    assert found == {ONE_BROKER, *IDLE, ("connection", "Redis", "error")}


def test_it_notices_hashes_that_are_not_compact(deployment, tmp_path):
    loose = ("encoding", "Redis", "warning")
    with Redis(tmp_path / "redis") as server, redis.from_url(server.url) as client:
        deployment.variables["HAMSTREAM_REDIS_URL"] = server.url
        asyncio.run(preflight(deployment.settings, "all"))
        assert loose not in faults(deployment)
        client.config_set("hash-max-listpack-entries", 2)
        assert loose in faults(deployment)
        # With the setting hidden, the hashes themselves show it.
        bucket = f"{{{deployment.settings.namespace}:default}}:0"
        client.hset(bucket, mapping=dict.fromkeys("abc", 1))
        client.execute_command("ACL SETUSER default -config")
        assert loose in faults(deployment)


@pytest.mark.parametrize(
    ("labels", "check", "remedy"),
    [
        ({"ham": 49, "spam": 900}, "untrained", "hamstream train"),
        ({"ham": 50, "spam": 1001}, "lopsided", "more ham"),
        ({"ham": 2001, "spam": 50, "phishing": 50}, "lopsided", "more spam"),
        ({"ham": 50, "spam": 1000}, "model", ""),
    ],
)
def test_it_judges_a_model_by_its_labels(labels, check, remedy):
    model = ModelStatus("m", "weighted", 9, 9, 1, 100, labels, min(labels.values()) >= 50)
    (found,) = findings.of_model(model, 50)
    assert found.check == check
    assert remedy in (found.remedy or "")


@pytest.mark.parametrize(
    ("replicas", "in_sync", "least", "levels"),
    [
        (3, 3, 2, []),
        (3, 2, 2, ["warning"]),
        (3, 1, 2, ["error"]),
        (2, 2, 2, ["warning"]),
        (1, 1, 1, ["warning"]),
    ],
)
def test_it_judges_replication_among_three_brokers(replicas, in_sync, least, levels):
    facts, configs = TopicFacts(1, replicas, in_sync, None), {"min.insync.replicas": str(least)}
    assert [it.level for it in findings.of_partitions("labels", "t", facts, configs, 3)] == levels


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({}, []),
        ({"redis_version": "10.0.1", "maxmemory_policy": "volatile-lru"}, []),
        ({"redis_version": "6.2.14"}, [("version", "error")]),
        ({"used_memory": 85, "maxmemory": 100}, [("memory", "warning")]),
        ({"rdb_last_bgsave_status": "err"}, [("persistence", "error")]),
        ({"role": "slave"}, [("replica", "error")]),
    ],
)
def test_it_judges_redis_by_the_facts_that_it_shows(facts, expected):
    assert [(it.check, it.level) for it in findings.of_redis("r", facts, True)] == expected
