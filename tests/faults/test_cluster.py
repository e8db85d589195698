"""A Redis Cluster is resharded, or fails over, while labels and verdicts flow."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from deploy.local.deployment import eventually
from hamstream.errors import Retry
from hamstream.model.catalog import Definition, Progress
from hamstream.model.settings import ModelSettings
from hamstream.settings import RedisSettings
from hamstream.store.connection import Connection
from hamstream.store.counts import STORE_FORMAT, Head, ModelStore, Write
from hamstream.store.ids import IdIndex
from hamstream.store.outcomes import Outcome
from tests.faults.redis_cluster import RedisCluster
from tests.faults.rig import Rig
from tests.faults.test_redis import follows, versions


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with RedisCluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def rig(kafka, cluster, namespace, tmp_path):
    with Rig(kafka, cluster.url, namespace, tmp_path) as rig:
        rig.create_topics()
        yield rig


@contextlib.contextmanager
def flowing(rig):
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(rig.traffic.send, 100, 100, seconds=2)
        yield
        sending.result()


def index_key(namespace):
    return f"{{{namespace}/ids}}:state"


def check(rig, cluster, scorer):
    """The model is a calm run's, the scorer has it, and the id index has each mail's place once."""
    rig.check()
    follows(scorer, rig.version())
    cluster.cli("check")
    places, keys = len(rig.records("verdicts")), f"{{{rig.namespace}/ids}}:*:*"
    client = cluster.client(keys)
    eventually(lambda: sum(map(client.strlen, client.keys(keys))) == 14 * places, 20)


def test_learning_goes_on_after_a_failover(rig, cluster):
    service = rig.start()
    rig.feed(50, 30)
    with flowing(rig):
        eventually(lambda: rig.version() > 30)
        cluster.fail_over(rig.key("head"))
    rig.feed(20, 20)
    check(rig, cluster, service)


def test_slots_move_to_a_new_node_by_hand_and_back_by_redis_cli(rig, cluster):
    learner, scorer = rig.start("learner"), rig.start("scorer")
    version = rig.feed(50, 30)
    former, new = cluster.owner(rig.key("head")), cluster.add_primary()
    with (
        cluster.migration(rig.key("head"), new) as move_model,
        cluster.migration(index_key(rig.namespace), new) as move_index,
    ):
        with flowing(rig):
            move_model(0.5)
            move_index(0.5)
        eventually(lambda: learner.metric("job_paused", job_name="learner"), 20)
        assert "is moving our keys to another node" in learner.log
        assert learner.stop() == scorer.stop() == 0

        # Both load the model from the two nodes. Neither may take it for a damaged one.
        learner, scorer = rig.start("learner", ready=False), rig.start("scorer")
        eventually(lambda: "model loaded" in learner.log, 20)
        assert versions(rig.verdicts_on(20)) == {version}
    check(rig, cluster, scorer)

    with flowing(rig):
        nodes = "--cluster-from", cluster.id_of(new), "--cluster-to", cluster.id_of(former)
        cluster.cli("reshard", *nodes, "--cluster-slots", 2, "--cluster-yes")
    check(rig, cluster, scorer)
    assert cluster.owner(rig.key("head")) is former
    assert learner.metric("model_loads_total") == scorer.metric("model_loads_total") == 1


def test_a_rebuild_waits_for_its_slot(rig, cluster):
    rig.start("learner")
    rig.traffic.send(20, 20, forms=["raw"])
    eventually(rig.is_learned)
    source = cluster.client(head := rig.key("head", "twin"))
    source.config_resetstat()
    with cluster.migration(head):
        waiting = rig.launch("model", "rebuild", "twin")
        eventually(
            lambda: (
                source.info("commandstats").get("cmdstat_evalsha", {}).get("rejected_calls", 0) > 20
            ),
            20,
        )  # more than the client's own tries
    assert (done := waiting()).returncode == 0, done.stderr
    assert rig.head("twin")["digest"] == rig.head()["digest"]


async def test_no_script_runs_in_part_at_any_stage_of_a_migration(cluster, namespace):
    """Here a write needs no new key, and it deletes a key that it then writes again."""
    definition = Definition.new("model", ModelSettings(max_tokens=100))
    heads = [Head(STORE_FORMAT, definition.id, Progress(version)) for version in range(3)]

    def write(version, counts):
        entry, outcome = {bytes(16): b"value"}, Outcome(None, "spam", "learned")
        return Write(heads[version - 1], heads[version], counts, entry, entry, [outcome])

    bucket, prefix = bytes(4), f"{{{namespace}:model}}:"
    async with Connection(RedisSettings(cluster.url)) as redis:
        store, index = ModelStore(redis, namespace, definition), IdIndex(redis, namespace, size=8)
        assert await store.write(write(1, bucket + b"first!\x02\x01\x00"))
        assert await index.add(["old"], [0], [1], {0: (0, 1)})
        replacing = write(2, bucket + b"first!\x00" + bucket + b"second\x02\x00\x01")
        with (
            cluster.migration(prefix) as move_model,
            cluster.migration(index_key(namespace)) as move_index,
        ):
            for share in 0, 0.5, 1:
                move_model(share)
                move_index(share)
                for call in (
                    lambda: store.write(replacing),
                    store.wipe,
                    lambda: index.add(["new"], [0], [2], {0: (1, 2)}),
                ):
                    with pytest.raises(Retry, match="is moving our keys"):
                        await call()
                assert await index.find(["old", "new"]) == {"old": (0, 1)}
                assert [it.head.version for it in await store.changes_after(0, block=True)] == [1]
        assert await store.write(replacing)
        assert await index.add(["new"], [0], [2], {0: (1, 2)})
        assert await index.find(["old", "new"]) == {"old": (0, 1), "new": (0, 2)}
        assert await store.wipe()
    assert cluster.client(prefix).keys(f"{prefix}*") == []
