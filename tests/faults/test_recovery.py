"""What no job can mend stops it, and each remedy in docs/recovery.md works."""

import signal
import time

import msgpack
import pytest

from deploy.local.deployment import eventually

LABELS = 30


@pytest.fixture
def learner(rig):
    learner = rig.start("learner")
    rig.traffic.send(LABELS, LABELS, forms=["raw"])
    eventually(rig.is_learned)
    return learner


def refusal(rig, role="learner"):
    return rig.start(role, ready=False).last_words()


def learns_on(rig, model):
    """Returns the digest before it did."""
    head, _ = rig.head(model), rig.start("learner")
    rig.traffic.send(labels=5, forms=["raw"])
    eventually(rig.is_learned)
    assert rig.catalog().active_name == model
    assert rig.head(model)["digest"] != head.get("digest")
    return head.get("digest")


def switch(rig, name, *options, **how):
    rig.run("model", "rebuild", name, *options, **how)
    rig.run("model", "promote", name, **how)


def test_a_journal_with_more_partitions_is_exported_and_made_anew(rig, learner, tmp_path):
    rig.add_partition("labels")
    assert "has 2 partitions" in refusal(rig)
    assert "has 2 partitions" in learner.last_words()

    rig.run("labels", "export", tmp_path / "backup")
    rig.delete_topic("labels")
    assert "hamstream labels import" in refusal(rig)
    rig.run("labels", "import", tmp_path / "backup")
    learns_on(rig, "default")
    assert not rig.report().breaches.keys() - {"mail with no verdict and no dead letter"}


def test_a_backup_older_than_the_model_gives_the_model_of_its_time(rig, learner, tmp_path):
    rig.run("labels", "export", tmp_path / "backup")
    digest = rig.head()["digest"]
    rig.traffic.send(labels=5, forms=["raw"])
    eventually(rig.is_learned)
    assert learner.stop() == 0
    rig.delete_topic("labels")
    rig.run("labels", "import", tmp_path / "backup")

    assert f"ends at {LABELS}, yet model default reached {LABELS + 5}" in refusal(rig)
    switch(rig, "rest", "--accept-loss")
    assert learns_on(rig, "rest") == digest


def test_a_journal_replaced_by_a_longer_one_teaches_the_old_model_nothing(rig, learner):
    head, values = rig.head(), [record.value for record in rig.records("labels")]
    learner.process.send_signal(signal.SIGSTOP)
    rig.delete_topic("labels")
    rig.create_topics()
    for number, some in enumerate((values[:20], values[20:], values[:10])):
        rig.produce("labels", some, key=b"other-%d" % number)
    time.sleep(1)  # within a second of its last look, the learner trusts the journal
    learner.process.send_signal(signal.SIGCONT)

    assert "no longer has the records that model default learned" in learner.last_words()
    assert rig.head() == head
    assert "--accept-loss" in rig.run("model", "rebuild", "new", status=1).stderr
    switch(rig, "new", "--accept-loss")
    assert learns_on(rig, "new") == head["digest"]  # the last ten are repeats


def test_a_journal_that_lost_its_start_goes_on_with_what_is_left(rig, learner):
    assert learner.stop() == 0
    rig.configure("labels", {"cleanup.policy": "delete", "retention.ms": "3600000"})
    assert "set its cleanup.policy to compact" in refusal(rig)
    rig.expire(rig.topic("labels"), 0, before=10)
    rig.configure("labels", {"cleanup.policy": "compact"})
    assert "has lost the records before offset 10" in refusal(rig)

    switch(rig, "rest", "--accept-loss")
    digest = rig.head("rest")["digest"]
    rig.redis.flushall()
    rig.start("learner")
    eventually(rig.is_learned)
    assert rig.head("rest")["digest"] == digest


@pytest.mark.parametrize(("count", "options"), [(1, ("--skip", LABELS)), (3, ("--accept-loss",))])
def test_foreign_records_in_the_journal_stop_the_learner_until_they_are_left_out(
    rig, learner, count, options
):
    digest = rig.head()["digest"]
    rig.produce("labels", [b"hello", {"format": 1}, b"\x01"][:count], key=b"foreign")

    assert f"model rebuild NAME --skip {LABELS}" in learner.last_words()
    switch(rig, "clean", *options)
    assert learns_on(rig, "clean") == digest


def test_a_lost_catalog_is_restored_from_redis_with_its_exclusions(rig, learner):
    switch(rig, "strict", "--exclude-reporter", "user-1")
    eventually(rig.is_learned)
    before, digest = rig.catalog(), rig.head("strict")["digest"]
    rig.delete_topic("models")
    rig.create_topics()

    assert "hamstream model promote strict" in learner.last_words()
    assert "hamstream model promote strict" in refusal(rig, "scorer")
    assert "strict" in rig.run("model", "list").stdout
    rig.run("model", "promote", "strict")
    assert rig.catalog().definitions == before.definitions
    assert learns_on(rig, "strict") == digest


def test_a_catalog_lost_with_redis_is_rebuilt_without_what_was_erased(rig, learner):
    assert learner.stop() == 0
    reporter = rig.values("labels")[0]["reporter"]
    (erasure,) = rig.lines("labels", "erase", "--reporter", reporter, "--yes")
    digest = rig.head(erasure["model"])["digest"]
    rig.delete_topic("models")
    rig.redis.flushall()

    assert "hamstream model rebuild NAME" in refusal(rig)
    switch(rig, "again")
    assert learns_on(rig, "again") == digest


def test_formats_of_a_newer_release_are_refused_with_their_remedy(rig, learner):
    rig.redis.hset(state := f"{{{rig.namespace}/ids}}:state", "format", 2)
    assert f"delete the keys {{{rig.namespace}/ids}}:*" in learner.last_words()
    rig.redis.delete(state)

    head = rig.head()
    rig.redis.set(rig.key("head"), msgpack.packb(head | {"format": 2}))
    assert "has format 2" in (words := refusal(rig, "scorer"))
    assert "hamstream model rebuild NAME" in words
    switch(rig, "older")
    assert rig.head("older")["digest"] == head["digest"]

    rig.produce("labels", [{"format": 2}], key=b"newer")
    assert "reads up to format 1; upgrade hamstream" in refusal(rig)
    assert "upgrade" in rig.run("model", "rebuild", "lossy", "--accept-loss", status=1).stderr
    rig.produce("models", [{"format": 2}], key=b"newer")
    assert f"{rig.topic('models')} has format 2" in refusal(rig, "scorer")
