"""A learner upgrades an outdated model by itself, while the older release goes on serving."""

import itertools
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from deploy.local.deployment import HAMSTREAM, Deployment, eventually
from hamstream.model.catalog import ALGORITHM_VERSION
from tests.faults.variants import program
from tests.formats.releases import LATEST, RELEASES, release

LABELS = 60
NEXT, SLOW = program("next_algorithm"), program("next_algorithm", "learns_slowly")
NEXT_VERSION = sys.executable, "-m", "tests.formats.next_version"


@pytest.fixture
def old(rig):
    old = rig.start()
    rig.feed(LABELS, LABELS, forms=["raw"])
    return old


def upgrade_name(rig):
    return eventually(lambda: [it for it in rig.catalog().definitions if "upgraded" in it])[0]


def test_an_upgrade_shows_its_progress_and_resumes_after_a_kill(rig, old):
    scorer = rig.start("scorer", program=NEXT, ready=False)
    eventually(lambda: "waits for a learner to upgrade the model" in scorer.get("/readyz")[1])
    learner = rig.start("learner", program=SLOW, ready=False)
    name = upgrade_name(rig)
    eventually(lambda: 0 < learner.metric("upgrade_left_records") < LABELS - 5)
    assert "% done" in learner.get("/readyz")[1]
    assert learner.get("/healthz")[0] == 200
    learner.kill()

    reached = rig.version(name)
    assert "upgrading the model" in learner.log
    assert f"its upgrade has reached {reached}" in rig.run("status", program=NEXT).stdout
    assert f"has reached version {reached} of" in rig.run("doctor", program=NEXT).stdout
    assert "an older release" in rig.run("score", __file__, program=NEXT, status=1).stderr
    assert {it["model"] for it in rig.verdicts_on(20)} == {"default"}

    rig.start("learner", program=NEXT)
    scorer.wait_ready()
    assert list(rig.catalog().definitions) == ["default", name]
    first_writes = rig.redis.xrange(rig.key("changes", name), count=reached + 1)
    assert [int(it[b"since"]) for _, it in first_writes] == list(range(reached + 1))
    assert rig.head(name)["digest"] != rig.head()["digest"]


def test_two_learners_build_one_model(rig, old):
    learners = [rig.start("learner", program=SLOW, ready=False) for _ in range(2)]
    for learner in learners:
        learner.wait_ready()
    assert len(rig.catalog().definitions) == 2
    (again,) = rig.lines("model", "rebuild", "again", program=NEXT)
    assert again["digest"] == f"{rig.head(upgrade_name(rig))['digest']:016x}"


def test_labels_that_the_older_release_erases_during_an_upgrade_stay_erased(rig, old):
    reporter = rig.values("labels")[0]["reporter"]
    learner = rig.start("learner", program=SLOW, ready=False)
    abandoned = upgrade_name(rig)
    eventually(lambda: rig.version(abandoned))
    (erasure,) = rig.lines("labels", "erase", "--reporter", reporter, "--yes")
    learner.wait_ready()

    catalog = rig.catalog()
    assert catalog.active.erased == catalog.model(erasure["model"]).erased != ()
    assert rig.redis.keys(rig.key("*", abandoned)) == []


def test_a_journal_that_lost_labels_is_not_upgraded(rig, old):
    assert old.stop() == 0
    rig.delete_topic("labels")
    rig.create_topics()
    assert "ends at 0" in rig.start(program=NEXT, ready=False).last_words()
    assert "ends at 0" in rig.run("model", "promote", "default", program=NEXT, status=1).stderr
    assert list(rig.catalog().definitions) == ["default"]


def test_the_older_release_can_be_gone_back_to(rig, old):
    assert rig.start("learner", program=NEXT).stop() == 0
    assert "a newer release" in rig.start(ready=False).last_words()
    rig.run("model", "promote", "default")
    assert rig.feed(labels=10) == rig.version() == LABELS + 10


@pytest.mark.timeout(600)
def test_the_last_release_is_rolled_over_under_load_and_nothing_is_lost(rig):
    rig.variables["HAMSTREAM_KAFKA_SESSION_SECONDS"] = "30"
    rig.variables["HAMSTREAM_SELF_LEARNING_PER_DAY"] = "20000"
    # The rollover includes a model upgrade only if the new program has a later algorithm.
    new_program = HAMSTREAM if RELEASES[LATEST].algorithm < ALGORITHM_VERSION else NEXT_VERSION
    olds = [Deployment.start(rig, role, program=release(LATEST)) for role in ("all", "scorer")]
    rig.feed(2000, 2000)
    done = threading.Event()

    def load():
        while not done.is_set():
            rig.traffic.send(200, 40, seconds=1)

    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(load)
        try:
            news = [rig.start(role, program=new_program, ready=False) for role in ("scorer", "all")]
            for worker in news:
                worker.wait_ready()
            for worker in olds:
                eventually(lambda: worker.metric("model_stale", reason="unusable_model"))  # noqa: B023
                scored = worker.metric("verdicts_total")
                assert (worker.stop(), scored > 0) == (0, True), worker.log
            eventually(lambda: news[1].metric("feedback_total") > 100)
        finally:
            done.set()
        loading.result()

    eventually(rig.is_at_rest)
    time.sleep(2)  # for the last self-labels
    counts = rig.check()
    assert counts["mails with a verdict"] == rig.traffic.mails
    # Feedback behind one that waits for its mail is not committed, so the next owner repeats it.
    assert counts["journal records"] - counts["repeated journal records"] == rig.traffic.labels
    assert counts["repeated verdicts"] == counts["dead letters"] == 0
    models = {it["model"] for it in rig.values("verdicts")}
    assert models == {"default", upgrade_name(rig)}
    times = sorted(it.timestamp for it in rig.records("verdicts"))[2000:]
    print(dict(counts), "longest gap, ms:", max(b - a for a, b in itertools.pairwise(times)))
