"""Creating topics on brokers that refuse some of our settings."""

import pytest

from deploy.local.servers import Kafka
from tests.faults.rig import Rig
from tests.support.managed import ManagedKafka


@pytest.fixture(scope="module")
def managed(tmp_path_factory):
    with ManagedKafka(tmp_path_factory.mktemp("managed")) as server:
        yield server.address


def warnings(rig):
    report = rig.lines("doctor")[0]["findings"]
    return [it for it in report if it["level"] != "ok" and rig.namespace in it["subject"]]


def test_topics_get_the_most_that_the_brokers_allow_and_the_cost_is_told(
    managed, redis_url, namespace, tmp_path
):
    with Rig(managed, redis_url, f"capped-{namespace}", tmp_path) as rig:
        foretold = warnings(rig)
        service = rig.start()
        rig.feed(20, 10)
        rig.check()

        assert rig._configs("events")["max.message.bytes"] == "8388608"
        assert {
            "cleanup.policy": "compact",
            "delete.retention.ms": "60566400000",
            "max.compaction.lag.ms": "43200000",
            "message.timestamp.type": "LogAppendTime",
        }.items() <= rig._configs("labels").items()
        costs = [
            "a mail over 8.0 MiB is refused to its sender",
            "a mail over 8.0 MiB is refused to its sender",
            "701 d after an erasure, importing an older export would undo it",
        ]
        for found in (foretold, warnings(rig)):
            assert [it["text"] for it in found] == costs
            assert not any(it["commands"] for it in found)
        assert all(cost in service.log for cost in costs)


def test_settings_that_cannot_be_set_are_left_out_and_told_at_every_start(
    managed, redis_url, namespace, tmp_path
):
    with Rig(managed, redis_url, f"fixed-{namespace}", tmp_path) as rig:
        rig.create_topics()
        assert "may stay on brokers' disks over 24 hours" in rig.start().log
        assert rig._configs("labels")["cleanup.policy"] == "compact"
        assert not any(it["commands"] for it in warnings(rig))


def test_doctor_advises_the_best_value_that_the_brokers_allow(
    managed, redis_url, namespace, tmp_path
):
    with Rig(managed, redis_url, f"capped-{namespace}", tmp_path) as rig:
        rig.create_topics()
        rig.configure("events", {"max.message.bytes": "2000000"})
        assert "--add-config max.message.bytes=8388608\n" in rig.run("doctor").stdout


def test_no_journal_is_made_where_it_cannot_be_compacted(managed, redis_url, namespace, tmp_path):
    with Rig(managed, redis_url, f"uncompacted-{namespace}", tmp_path) as rig:
        assert "cannot create it (no compaction here)" in rig.run("run", status=1).stderr
        assert not rig.ends("labels")


def test_no_topic_is_made_before_the_other_brokers_have_ever_started(redis_url, tmp_path):
    with (
        Kafka(tmp_path / "first", {"offsets.topic.replication.factor": 3}) as first,
        Rig(first.address, redis_url, "early", tmp_path, kafka_timeout_seconds=3) as rig,
    ):
        assert "could have only 1 of the 3 replicas" in rig.run("run", status=1).stderr
        assert "start the missing brokers" in rig.run("doctor", status=1).stdout
        assert not rig.ends("events")
