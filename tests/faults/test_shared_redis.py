"""Two deployments, each with its own Kafka, were given the same Redis and namespace."""

import msgpack
import pytest

from deploy.local.deployment import eventually
from deploy.local.servers import Redis


def contents(rig, pattern):
    return {key: rig.redis.dump(key) for key in rig.redis.keys(pattern)}


def learn(rig, **settings):
    learner = rig.start("learner", **settings)
    rig.traffic.send(10, 10, forms=["raw"])
    eventually(lambda: rig.catalog().progress("default").version == 10)
    assert learner.stop() == 0


@pytest.fixture
def others_keys(rig):
    """Fills Redis with the other deployment's model `default`, and empties Kafka for ours."""
    learn(rig)
    for topic in "models", "labels", "feedback":
        rig.delete_topic(topic)
    rig.create_topics()
    return contents(rig, rig.key("*"))


def test_nothing_changes_another_deployments_catalog_or_model(rig, others_keys, tmp_path):
    catalog = f"{rig.namespace}:catalog"
    others_catalog = contents(rig, catalog)
    refusal = f"{catalog} in Redis lists the models of another deployment"
    assert refusal in rig.run("model", "rebuild", "second", status=1).stderr
    assert rig.records("models") == []

    with Redis(tmp_path / "own") as own:
        learn(rig, redis_url=own.url)
        rig.run("model", "rebuild", "second", redis_url=own.url)
        rig.run("model", "promote", "second", redis_url=own.url)
    erase = "labels", "erase", "--reporter", rig.values("labels")[0]["reporter"], "--yes"
    for command in ("model", "drop", "default"), erase:
        assert refusal in rig.run(*command, status=1).stderr
    assert refusal in rig.start("learner", ready=False).last_words()
    assert contents(rig, catalog) == others_catalog

    # The remedy for a deployment that is gone. Even then, its counts are not ours to delete.
    rig.redis.delete(catalog)
    assert (
        "not the one that Kafka defines" in rig.run("model", "promote", "default", status=1).stderr
    )
    assert "belong to another deployment" in rig.run("model", "drop", "default", status=1).stderr
    rig.run(*erase)
    assert rig.catalog().dropped == {"default", "second"}
    assert contents(rig, rig.key("*")) == others_keys


def test_another_deployments_model_is_neither_restored_nor_defined_again(rig, others_keys):
    catalog = f"{rig.namespace}:catalog"
    stored = msgpack.unpackb(rig.redis.hget(catalog, "catalog"))
    rig.redis.hset(catalog, "catalog", msgpack.packb(stored | {"committed": {}}))  # it may lag
    assert "yet model default reached 10" in rig.run("model", "promote", "default", status=1).stderr

    rig.redis.delete(catalog)
    assert "choose another name" in rig.run("model", "rebuild", "default", status=1).stderr
    assert rig.records("models") == []
    assert contents(rig, rig.key("*")) == others_keys


def test_a_backup_restored_to_a_new_kafka_is_no_other_deployment(rig, tmp_path):
    learn(rig)
    rig.run("labels", "export", tmp_path / "backup")
    rig.run("model", "rebuild", "later")
    for topic in "models", "labels":
        rig.delete_topic(topic)

    rig.run("labels", "import", tmp_path / "backup")
    rig.start("learner")
    rig.traffic.send(labels=5, forms=["raw"])
    eventually(lambda: rig.version() == 15, 30)
