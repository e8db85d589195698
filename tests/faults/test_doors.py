"""The doors answer while Kafka or Redis is away, and account for every answer."""

import random

import pytest
import redis

from deploy.local import mailgen
from deploy.local.deployment import Deployment, eventually
from deploy.local.mailgen import write_corpus
from deploy.local.servers import Kafka, free_port
from tests.conftest import SETTINGS
from tests.support.doors import Milter, post
from tests.support.topics import create_topic

SPAM = mailgen.spam(random.Random(3))
LABEL = {"label": "spam", "raw": "Subject: a\n\nb", "reporter": "ann"}


def start_with_doors(site, *role, **options):
    site.milter, site.http = free_port(), free_port()
    (token := site.folder / "token").write_text("token")
    doors = {"milter_port": site.milter, "http_port": site.http, "http_token_file": token}
    return site.start(*role, **doors, **options)


def answers(site, raw=SPAM):
    """By id, the label from each door."""
    _, answer = post(site.http, "/check", raw)
    with Milter(site.milter) as milter:
        marks = milter.check(raw).headers
    return {answer["id"]: answer["label"], marks["X-Hamstream-Id"]: marks["X-Hamstream-Verdict"]}


@pytest.mark.timeout(400)
def test_answers_go_on_through_outages_and_are_published_or_counted(redis_server, tmp_path):
    with (
        Kafka(tmp_path / "kafka") as kafka,
        Deployment(kafka.address, redis_server.url, "mail", tmp_path, **SETTINGS) as site,
    ):
        service = start_with_doors(site, http_deadline_seconds=2)
        site.run("train", "--index", write_corpus(tmp_path / "corpus", 400, seed=1))
        site.wait_for_scorer()

        redis_server.kill()
        given = answers(site)
        assert post(site.http, "/feedback", LABEL, "token")[0] == 202
        site.verdicts(given)
        kafka.kill()
        given |= answers(site)
        assert post(site.http, "/feedback", LABEL, "token")[0] == 503
        for _ in range(3):
            given |= answers(site, SPAM + bytes(50 << 20))
        assert service.metric("door_waiting_events") == 5
        assert service.metric("door_unpublished_events_total", reason="no_room") == 3
        kafka.start()

        published = list(given)[:7]
        assert [it["label"] for it in site.verdicts(published)] == [given[it] for it in published]
        assert list(given.values())[:4] == ["spam"] * 4
        eventually(lambda: post(site.http, "/feedback", LABEL, "token")[0] == 202)


def test_until_the_model_is_loaded_mail_passes_unmarked(rig, redis_server):
    learner = rig.start("learner")
    rig.traffic.send(10, 10, forms=["raw"])
    eventually(lambda: rig.catalog().progress("default").version)
    learner.stop()
    redis.from_url(redis_server.url).flushall()

    service = start_with_doors(rig, "scorer", ready=False)
    eventually(lambda: service.log.count('"listening"') == 2)

    assert post(rig.http, "/check", SPAM)[1]["error"] == "not_ready"
    with Milter(rig.milter) as milter:
        assert milter.check(b"X-Spam-Flag: NO\r\n" + SPAM) == (b"c", {}, [("x-spam-flag", 1)])
    assert service.metric("door_mails_total", outcome="not_ready") == 2


def test_a_mail_that_its_topic_refuses_is_answered_and_holds_up_no_other(deployment):
    create_topic(deployment, "events", {"max.message.bytes": "20000"})
    service = start_with_doors(deployment)

    given = [post(deployment.http, "/check", SPAM + bytes(size))[1] for size in (0, 30_000, 0)]

    assert len(deployment.verdicts([given[0]["id"], given[2]["id"]])) == 2
    assert len(deployment.values("events")) == 2
    assert service.metric("door_unpublished_events_total", reason="too_large") == 1
