"""Workers that come, go, die or cannot publish."""

import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from deploy.local.deployment import eventually
from deploy.local.processes import has_ended
from tests.faults.backlog import memory_until, pile_up, resident_bytes

PATIENT = {"kafka_session_seconds": 30, "kafka_timeout_seconds": 40}


def test_clean_joins_and_leaves_repeat_nothing(rig):
    workers, done = [rig.start(**PATIENT)], []

    def send():
        while not done:
            rig.traffic.send(100, 10, seconds=0.2, forms=["raw", "source"])

    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(send)
        try:
            for _ in range(2):
                workers.append(rig.start(**PATIENT))
                eventually(lambda: workers[-1].metric("verdicts_total"))
                assert workers.pop(0).stop() == 0
        finally:
            done.append(True)
        sending.result()

    counts = rig.check()
    assert counts["mails with a verdict"] == rig.traffic.mails
    assert counts["repeated verdicts"] == counts["repeated journal records"] == 0


def test_a_stalled_output_fails_the_health_check_and_fills_no_memory(rig):
    scorer = rig.start("scorer", kafka_timeout_seconds=4, metrics_stall_seconds=5)
    rig.delete_topic("verdicts")
    before = resident_bytes(scorer)
    backlog = pile_up(rig, 2000, padding_bytes=80_000)

    # Starting over after a timeout must not pass for progress.
    samples = memory_until(scorer, lambda: scorer.get("/healthz")[0] == 503, 60)
    assert "scorer has work, and no progress" in scorer.get("/healthz")[1]
    assert {it.offset for it in rig.committed("scorer", "events").values()} == {0}
    rig.create_topics()
    samples += memory_until(scorer, rig.is_scored)

    assert max(samples) - before < backlog / 2
    assert len({verdict["id"] for verdict in rig.values("verdicts")}) == 2000
    eventually(lambda: scorer.get("/healthz")[0] == scorer.get("/readyz")[0] == 200)


def test_a_standby_is_ready_and_healthy_however_long_it_has_had_no_work(rig):
    pair = [rig.start("learner", metrics_stall_seconds=3, **PATIENT) for _ in range(2)]

    def active():
        return [it for it in pair if 'model_info{job_name="learner"' in it.get("/metrics")[1]]

    (leaving,) = eventually(lambda: len(found := active()) == 1 and found)
    (standby,) = [it for it in pair if it is not leaving]
    time.sleep(3)  # the time itself is what is tested
    assert standby.get("/readyz")[0] == 200
    leaving.process.terminate()
    while standby not in active():
        assert standby.get("/healthz") == (200, "ok\n")


def test_several_processes_are_one_service_that_restarts_them_and_leaves_no_orphan(rig):
    service = rig.start("all", "--processes", "2", kafka_session_seconds=3)

    def children():
        family = psutil.Process(service.process.pid).children()
        return [it for it in family if not has_ended(it) and "spawn_main" in str(it.cmdline())]

    def scoring(process):
        return 'lag_records{job_name="scorer"' in "".join(
            line
            for line in service.get("/metrics")[1].splitlines()
            if f'process="{process}"' in line
        )

    eventually(lambda: scoring(0) and scoring(1))
    rig.feed(100, 20)
    eventually(lambda: service.metric("verdicts_total") == 100)

    max(children(), key=lambda child: (child.create_time(), child.pid)).kill()
    eventually(lambda: service.metric("process_restarts_total") == 1)
    assert service.metric("verdicts_total") == 100
    service.wait_ready()
    rig.feed(100, 20)
    rig.check()

    orphans = children()
    assert len(orphans) == 2
    service.kill()
    eventually(lambda: all(map(has_ended, orphans)), 20)


def test_a_child_that_needs_a_person_stops_all_the_processes(rig):
    service = rig.start("all", "--processes", "2")
    family = psutil.Process(service.process.pid).children()
    rig.produce("labels", [b"hello"], key=b"foreign")

    assert service.process.wait(60) == 1
    assert "is not a label" in service.log
    eventually(lambda: all(map(has_ended, family)), 20)
