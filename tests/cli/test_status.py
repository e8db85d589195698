import json
import random
import signal
import subprocess
import sys

from deploy.local import mailgen
from deploy.local.deployment import HAMSTREAM, eventually
from tests.support.ports import refusing_port


def jobs(status, field):
    return {job["job"]: job[field] for job in status["jobs"]}


def test_it_follows_a_service_from_backlog_to_trained(deployment, tmp_path):
    rng = random.Random(1)
    deployment.create_topics()
    deployment.produce("events", [mailgen.ham(rng) for _ in range(5)] + [b"{broken"])
    deployment.produce("feedback", [{"label": "nonsense", "raw": mailgen.ham(rng)}])
    (before,) = deployment.lines("status")
    assert jobs(before, "lag") == {"scorer": 6, "indexer": 0, "intake": 1, "learner": 0}
    assert set(jobs(before, "members").values()) == {0}
    assert jobs(before, "per_second")["scorer"] == 6 / 60
    assert (before["model"], before["feedback"]) == (None, {})

    deployment.start()
    (trained,) = deployment.lines("train", "--index", mailgen.write_corpus(tmp_path, 10, seed=1))

    def settled():
        (status,) = deployment.lines("status")
        return not any(jobs(status, "lag").values()) and status

    after = eventually(settled)
    assert set(jobs(after, "members").values()) == {1}
    assert (after["model"]["version"], after["model"]["labels"]) == (10, trained["labels"])
    assert after["feedback"] == {"refused": 1, **trained["outcomes"]}
    reasons = [letter["reason"] for letter in deployment.values("dead")]
    assert after["dead_letters"] == {"count": 2, "latest_reasons": dict.fromkeys(reasons, 1)}

    screen = deployment.run("status", thresholds_min_labels=11).stdout
    assert "default (weighted), version 10" in screen
    assert "untrained until each class has 11" in screen
    assert "2 in the last hour: 1 " in screen
    assert len(screen.splitlines()) < 24


def test_it_shows_what_one_server_knows_while_the_other_is_away(deployment):
    with refusing_port() as away:
        no_redis = deployment.run("status", "--json", redis_url=f"redis://{away}", status=1)
        no_kafka = deployment.run("status", kafka_brokers=away, status=1)
    assert len(json.loads(no_redis.stdout)["jobs"]) == 4
    assert no_redis.stderr.startswith(f"hamstream: cannot use Redis at {away}")
    assert "model         none in Redis yet" in no_kafka.stdout
    assert no_kafka.stderr.startswith(f"hamstream: cannot use Kafka at {away}")


def test_watch_goes_on_through_an_outage_until_it_is_interrupted(deployment):
    with refusing_port() as away:
        environment = deployment.environment(redis_url=f"redis://{away}")
        command = [*HAMSTREAM, "status", "--watch", "--json"]
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as watch:
            first, second = (json.loads(watch.stdout.readline()) for _ in range(2))
            watch.send_signal(signal.SIGINT)
    assert watch.returncode == 0
    assert first["time_ms"] < second["time_ms"]
    assert away in second["errors"][0]


def test_neither_status_nor_doctor_loads_the_compiler(deployment):
    for command in ("status", "doctor"):
        timed = (sys.executable, "-X", "importtime", "-m", "hamstream")
        imported = deployment.run(command, program=timed).stderr
        assert f"hamstream.admin.{command}" in imported
        assert "numba" not in imported
