"""Three brokers, of which one is down or frozen."""

import pytest
from aiokafka.admin import NewTopic

from deploy.local.deployment import eventually
from tests.faults.kafka_cluster import KafkaCluster
from tests.faults.rig import Rig

pytestmark = pytest.mark.timeout(400)
MAIL = b"Subject: hello\n\nthere"
# So long that a test fails if it waits for a timeout.
PATIENT = {"kafka_timeout_seconds": 600, "kafka_session_seconds": 30}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with KafkaCluster(tmp_path_factory.mktemp("brokers")) as cluster:
        yield cluster


@pytest.fixture
def brokers(running):
    running.wait_in_sync()
    return running


@pytest.fixture
def rig(brokers, redis_url, namespace, tmp_path):
    with Rig(brokers.address, redis_url, namespace, tmp_path, topics_partitions=3) as rig:
        yield rig


def replication(rig):
    report = rig.lines("doctor", status=None)[0]["findings"]
    return {it["subject"]: it["text"] for it in report if it["check"] == "replication"}


def test_a_first_start_with_a_broker_down_gives_the_journal_three_replicas(brokers, rig):
    brokers.nodes[3].stop()
    try:
        rig.start()
        (journal,) = brokers.partitions(rig.topic("labels"))
        assert (len(journal["replicas"]), len(journal["isr"])) == (3, 2)
        assert rig._configs("labels")["min.insync.replicas"] == "2"
        assert "only 2 of 3 replicas in sync" in replication(rig)[rig.topic("labels")]
        rig.feed(20, 10)
    finally:
        brokers.nodes[3].start()
    rig.check()


def test_doctor_and_the_learner_name_a_journal_that_one_disk_could_lose(rig):
    weak = {"cleanup.policy": "compact", "min.insync.replicas": "1"}
    rig.administer("create_topics", [NewTopic(rig.topic("labels"), 1, 2, None, weak)])
    eventually(lambda: rig.ends("labels"))

    assert "one lost disk may lose it" in rig.start().log
    found = rig.run("doctor").stdout
    assert "it has 2 of the usual 3 replicas" in found
    assert "--add-config min.insync.replicas=2" in found


def scored(rig, through, partitions):
    """Send a mail to each partition, by way of a healthy broker, and wait for the verdicts."""
    with Rig(through.address, rig.settings.redis.url, rig.namespace, rig.folder) as sender:

        def verdicts():
            ends = sender.known_ends("verdicts")
            return sum(ends[it] for it in partitions) if ends.keys() >= set(partitions) else None

        before = eventually(lambda: (count := verdicts()) is not None and [count])[0]
        for partition in partitions:  # an idempotent producer tries until there are enough replicas
            options = {"request_timeout_ms": 3000, "enable_idempotence": True}
            sender.produce("events", [MAIL], partition=partition, **options)
        eventually(lambda: (verdicts() or 0) >= before + len(partitions), 60)


def test_scoring_goes_on_past_a_frozen_broker_without_waiting_for_a_timeout(brokers, rig):
    scorer = rig.start("scorer", **PATIENT)
    scored(rig, brokers.nodes[1], range(3))

    for number in (1, 2):
        with brokers.frozen(number):
            eventually(lambda: all(number not in it["isr"] for it in brokers.partitions()))  # noqa: B023
            scored(rig, brokers.nodes[3], range(3))
        brokers.wait_in_sync()
    assert scorer.metric("kafka_errors_total") < 10
    assert "a broker has left the cluster" in scorer.log


def test_a_verdict_partition_with_no_leader_holds_up_only_its_own_mail(brokers, rig):
    on_own_broker = {number: [number + 1] for number in range(3)}
    rig.administer("create_topics", [NewTopic(rig.topic("verdicts"), -1, -1, on_own_broker)])
    eventually(lambda: rig.ends("verdicts"))
    scorer = rig.start("scorer", **PATIENT)
    scored(rig, brokers.nodes[1], range(3))

    with brokers.frozen(3):
        eventually(lambda: brokers.leaders(rig.topic("verdicts")) == [1, 2, -1])
        with Rig(brokers.nodes[1].address, rig.settings.redis.url, rig.namespace, rig.folder) as it:
            it.produce("events", [MAIL] * 5, partition=2)
        for _ in range(3):
            scored(rig, brokers.nodes[1], [0, 1])
        assert scorer.metric("verdicts_total") <= 9  # none that Kafka has yet to acknowledge

    eventually(lambda: scorer.metric("verdicts_total") == 14)
    eventually(rig.is_scored)
    assert len(rig.values("verdicts")) == 14
