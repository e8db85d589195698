"""Redis loses writes, or is away. Scorers go on, and the learner needs nobody's help."""

import random
import signal
import time

import redis

from deploy.local import mailgen
from deploy.local.deployment import eventually
from deploy.local.servers import HOST, Redis
from tests.faults.relay import Relay
from tests.faults.rig import Rig
from tests.faults.variants import program


def follows(scorer, version):
    eventually(lambda: scorer.metric("model_version", job_name="scorer") == version)


def versions(verdicts):
    return {verdict["model_version"] for verdict in verdicts}


def test_scorers_keep_their_model_through_a_crash_and_an_older_snapshot(rig, redis_server):
    learner, scorer = rig.start("learner", metrics_stall_seconds=1), rig.start("scorer")
    rig.feed(60, 40)
    rig.redis.save()
    follows(scorer, version := rig.feed(labels=40))

    redis_server.kill()
    eventually(lambda: scorer.metric("model_stale", reason="redis_away"))
    assert versions(rig.verdicts_on(20)) == {version}
    assert scorer.get("/readyz")[0] == 200
    eventually(lambda: "learner waits for Redis" in learner.get("/readyz")[1])
    assert "learner" not in learner.get("/healthz")[1]  # it has no work
    rig.traffic.send(labels=20)
    eventually(lambda: "has work, and no progress" in learner.get("/healthz")[1])

    learner.process.send_signal(signal.SIGSTOP)
    redis_server.start()
    assert rig.version() == 40
    eventually(lambda: scorer.metric("model_stale", reason="redis_behind"))
    assert versions(rig.verdicts_on(20)) == {version}
    learner.process.send_signal(signal.SIGCONT)
    rig.check()
    follows(scorer, rig.version())
    eventually(lambda: learner.get("/healthz")[0] == learner.get("/readyz")[0] == 200)


def test_a_scorer_that_starts_during_a_refill_waits_for_all_of_it(rig):
    service = rig.start()
    rig.feed(50, 30, forms=["raw"])
    part = {key: rig.redis.dump(key) for key in rig.redis.scan_iter(count=1000)}
    version = rig.feed(labels=30, forms=["raw"])
    assert service.stop() == 0
    rig.redis.flushall()
    for key, value in part.items():
        rig.redis.restore(key, 0, value)

    rig.traffic.send(20)
    scorer = rig.start("scorer", ready=False)
    eventually(lambda: f"Redis has version 30 of {version}" in scorer.log)
    eventually(lambda: scorer.get("/readyz") == (503, "scorer waits for the model\n"))
    assert scorer.get("/healthz")[0] == 200

    rig.start("learner")
    assert rig.check()["mails with a verdict"] == 70
    late = [it for it in rig.values("verdicts") if int(it["id"].removeprefix("mail-")) > 50]
    assert versions(late) == {version}


def test_progress_is_recorded_although_redis_is_lost_right_after_the_write(rig):
    rig.start("learner", program=program("records_late"))
    rig.traffic.send(30, 30, forms=["raw"])
    eventually(lambda: rig.version() == 30)
    rig.redis.config_set("maxmemory", 1)  # so that no refill can do it
    rig.redis.flushall()

    eventually(lambda: rig.catalog().progress("default").version == 30, 30)


def test_at_maxmemory_the_learner_pauses_and_says_so(rig):
    service = rig.start()
    follows(service, version := rig.feed(50, 30))
    rig.redis.config_set("maxmemory", 1)
    rig.traffic.send(labels=30, forms=["raw"])

    eventually(lambda: service.metric("job_paused", job_name="learner"))
    assert "it is at maxmemory; learning pauses until it has room" in service.log
    rig.start("scorer")
    assert versions(rig.verdicts_on(20)) == {version} == {rig.version()}
    rig.redis.config_set("maxmemory", 0)
    rig.check()


def test_a_write_whose_reply_is_lost_counts_once(rig, redis_server):
    with Relay(redis_server.port) as relay:
        relay.replies_to_lose = 2
        service = rig.start(redis_url=relay.url)
        rig.feed(50, 60)

        assert relay.replies_to_lose == 0
        assert service.metric("feedback_total") == rig.check()["journal records"] == 60


def test_the_write_of_a_frozen_learner_is_refused_after_its_standby_took_over(rig, redis_server):
    with Relay(redis_server.port) as relay:
        zombie = rig.start(redis_url=relay.url, redis_timeout_seconds=60, kafka_session_seconds=2)
        rig.feed(50, 30)
        relay.hold_writes()
        rig.traffic.send(labels=10, forms=["raw"])
        assert relay.holding.wait(60)
        zombie.process.send_signal(signal.SIGSTOP)
        standby = rig.start()
        rig.feed(labels=30)
        head, writes = rig.head(), len(relay.replies)

        relay.release()
        assert eventually(lambda: relay.replies[writes:]) == [b":0\r\n"]
        assert rig.head() == head
        zombie.process.send_signal(signal.SIGCONT)
        assert standby.stop() == 0
        rig.feed(20, 30)
        rig.check()


def test_a_scorer_that_missed_more_changes_than_redis_keeps_loads_again(rig):
    rig.start("learner")
    scorer = rig.start("scorer")
    follows(scorer, rig.feed(50, 10, forms=["raw"]))
    scorer.process.send_signal(signal.SIGSTOP)
    for _ in range(3):  # the first may answer a read that it had begun
        rig.traffic.send(labels=10, forms=["raw"])
        eventually(lambda: rig.version() == rig.traffic.labels)
    rig.redis.xtrim(rig.key("changes"), maxlen=1, approximate=False)
    scorer.process.send_signal(signal.SIGCONT)

    follows(scorer, 40)
    assert scorer.metric("model_loads_total") == 2
    assert versions(rig.verdicts_on(20)) == {40}
    rig.check()


def test_a_lost_hash_is_never_served_and_a_learner_that_starts_mends_it(rig):
    service = rig.start()
    rig.feed(50, 40)
    assert service.stop() == 0
    assert rig.redis.delete(rig.key(3)) == 1

    scorer = rig.start("scorer", ready=False)
    eventually(lambda: "restart the learner" in scorer.log)
    assert scorer.get("/readyz")[0] == 503
    rig.start("learner")
    scorer.wait_ready()
    rig.feed(20)
    rig.check()


def test_waiting_for_labels_outlasts_a_flush(rig, tmp_path):
    learner = rig.start("learner")
    rig.traffic.send(20, 20, forms=["raw"])
    eventually(rig.is_learned)
    (mail := tmp_path / "mail.eml").write_bytes(mailgen.spam(random.Random(1)))
    learner.process.send_signal(signal.SIGSTOP)
    waiting = rig.launch("feedback", "spam", mail, "--wait")
    eventually(lambda: sum(rig.ends("feedback").values()) == 21)
    rig.redis.flushall()
    learner.process.send_signal(signal.SIGCONT)

    done = waiting()
    assert (done.returncode, rig.version()) == (0, 21), done.stderr
    assert "learned" in done.stdout


def test_feedback_by_id_waits_for_an_index_that_redis_lost(rig):
    service = rig.start(index_wait_seconds=0)
    rig.feed(20)
    rig.produce("feedback", [{"label": "spam", "id": "nowhere", "reporter": "user"}])
    assert rig.values("dead", 1)[0]["reason"] == "unknown_mail"
    rig.redis.config_set("maxmemory", 1)
    rig.redis.flushall()

    # Old, as in a backlog: a complete index that lacked its id would refuse it at once.
    rig.configure("feedback", {"message.timestamp.type": "CreateTime"})
    rig.traffic.send(labels=5, forms=["id"], time_ms=int(time.time() - 3600) * 1000)
    eventually(lambda: service.metric("lag_records", job_name="intake") == 5, 30)
    rig.redis.config_set("maxmemory", 0)
    assert rig.check()["journal records"] == 5


def test_a_sentinel_failover_that_loses_writes_is_mended(kafka, namespace, tmp_path):
    quick = "--appendonly", "no", "--repl-diskless-sync-delay", 0
    with (
        Redis(tmp_path / "master", *quick) as master,
        Redis(tmp_path / "replica", *quick, "--replicaof", HOST, master.port) as replica,
        Rig(kafka, replica.url, namespace, tmp_path) as rig,
    ):
        eventually(lambda: rig.redis.info()["master_link_status"] == "up")
        watching = (
            f"sentinel monitor main {HOST} {master.port} 1\n"
            "sentinel down-after-milliseconds main 2000"
        )
        with Redis(tmp_path / "sentinel", "--sentinel", config=watching) as sentinel:
            service = rig.start(redis_url=f"redis+sentinel://{sentinel.address}/main/0")
            replicated = rig.feed(50, 30)
            rig.redis.config_set("masterauth", "wrong")  # the link stays down once it is cut
            with redis.Redis.from_url(master.url) as client:
                client.client_kill_filter(_type="replica")
            rig.traffic.send(labels=30, forms=["raw"])
            follows(service, 60)
            assert rig.version() == replicated

            master.kill()
            assert versions(rig.verdicts_on(20)) == {60}
            follows(service, rig.feed(labels=20))
            rig.check()
            assert rig.redis.info()["role"] == "master"
