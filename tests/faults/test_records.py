"""Records that kill, that are of no use, or that Kafka no longer has."""

import random
import time

import msgpack
import pytest

from deploy.local import mailgen
from deploy.local.deployment import eventually
from hamstream.kafka.poison import MAX_ATTEMPTS, SMALL_BATCH_RECORDS, PoisonSearch
from tests.faults.variants import BUG, KILLER, program
from tests.support.batches import batch, produce_batches


def mails(count, special, **fields):
    """`special` gives some of them, by number, a first header."""
    rng = random.Random(3)
    return [
        {"id": f"m{n}", "raw": special.get(n, b"X-Fine") + b": 1\r\n" + mailgen.ham(rng), **fields}
        for n in range(count)
    ]


def deaths_until(rig, role, condition):
    """Starts the worker again whenever it dies."""
    while True:
        worker = rig.start(role, ready=False, program=program("fragile"), kafka_session_seconds=1)
        eventually(lambda: worker.process.poll() is not None or condition())  # noqa: B023
        if worker.process.poll() is None:
            return len(rig.services) - 1
        assert worker.process.poll() == -9, worker.log
        assert len(rig.services) < 20


def test_a_mail_that_kills_becomes_a_dead_letter_and_its_neighbours_get_verdicts(rig):
    rig.produce("events", mails(160, {20: KILLER, 140: BUG}))

    assert deaths_until(rig, "scorer", rig.is_scored) >= MAX_ATTEMPTS
    assert {(it["source"]["offset"], it["reason"]) for it in rig.values("dead")} == {
        (20, "kills_worker"),
        (140, "internal_error"),
    }
    assert rig.check(excused={"m20", "m140"})["mails with a verdict"] == 158

    assert rig.services[-1].stop() == 0
    rig.start("scorer")  # a release without those faults
    assert rig.lines("dead-letters", "retry") == [{"retried": 2, "gone": 0, "dry_run": False}]
    eventually(rig.is_scored)
    assert {it["id"] for it in rig.values("verdicts")} == {f"m{n}" for n in range(160)}


def test_a_job_that_fails_on_every_record_stops_and_restarts_give_up_no_more(rig):
    broken = {"ready": False, "program": program("fragile"), "max_internal_errors": 3}
    failing = mails(8, dict.fromkeys(range(8), BUG))
    scorer = rig.start("scorer", **broken)
    for number, mail in enumerate(failing[:3], 1):  # as on a quiet site
        rig.produce("events", [mail])
        rig.values("dead", number)
    rig.produce("events", failing[3:])

    assert "the scorer fails on most records, the last time with IndexError" in scorer.last_words()
    assert "raise max_internal_errors" in rig.start("scorer", **broken).last_words()
    assert len(rig.values("dead")) == rig.committed("scorer", "events")[0].offset == 3

    rig.start("scorer", max_internal_errors=3)
    assert rig.check(excused={"m0", "m1", "m2"})["mails with a verdict"] == 5


def test_errors_on_some_records_and_a_flood_of_bad_input_stop_nothing(rig):
    scorer = rig.start("scorer", program=program("fragile"), max_internal_errors=3)
    rig.produce("events", [*mails(60, dict.fromkeys(range(0, 60, 3), BUG)), *[b"\0junk"] * 100])
    eventually(rig.is_scored)

    assert scorer.metric("dead_letters_total", reason="internal_error") == 20
    assert scorer.metric("verdicts_total") == 40


def test_a_run_of_mails_that_show_one_bug_stops_no_job_that_works_otherwise(rig):
    rig.produce("events", mails(200, dict.fromkeys(range(100, 140), BUG)))
    rig.start("scorer", program=program("fragile"))
    eventually(rig.is_scored)
    assert (len(rig.values("verdicts")), len(rig.values("dead"))) == (160, 40)


def test_an_error_whose_dead_letter_is_sent_again_and_again_counts_once(rig):
    settings = {"max_internal_errors": 1, "kafka_timeout_seconds": 1}
    scorer = rig.start("scorer", program=program("fragile"), **settings)
    rig.delete_topic("dead")
    rig.produce("events", mails(1, {0: BUG}))
    eventually(lambda: scorer.metric("kafka_errors_total") >= 3)
    rig.create_topics()
    assert rig.values("dead", 1)[0]["reason"] == "internal_error"


def test_a_kafka_header_whose_name_is_not_utf8_stops_nothing(rig):
    def send(topic, *values):
        odd = batch(list(map(msgpack.packb, values)), headers=[(b"gr\xfcn", b"1")])
        produce_batches(rig, topic, [odd])

    send("events", *mails(2, {}), {"no": "mail"})
    send("feedback", {"id": "m0", "label": "ham"})
    rig.start()
    eventually(rig.is_at_rest)

    assert [it["id"] for it in rig.values("verdicts")] == ["m0", "m1"]
    assert [it["reason"] for it in rig.values("dead")] == ["no_mail"]
    assert rig.head()["labels"] == [1, 0]
    assert len(rig.run("replay").stdout.splitlines()) == 2


def test_a_key_too_large_for_the_verdict_topic_stops_nothing(rig):
    rig.configure("verdicts", {"max.message.bytes": "1048588"})
    rig.produce("events", mails(1, {}), key=bytes(2_000_000))
    rig.start("scorer")
    eventually(rig.is_scored)
    assert [it.key for it in rig.records("verdicts")] == [b"m0"]


def test_good_feedback_passes_a_flood_that_waits_for_mail(rig):
    service = rig.start(index_wait_seconds=3600)
    rig.produce("events", mails(1, {}))
    rig.produce("feedback", ({"id": f"never-{n}", "label": "ham"} for n in range(50_000)))
    rig.produce("feedback", [{"id": name, "label": "ham"} for name in ("m0", "m1")])

    eventually(lambda: service.metric("feedback_total", outcome="learned") == 1)
    rig.produce("events", mails(2, {})[1:])
    eventually(lambda: service.metric("feedback_total", outcome="learned") == 2)
    assert rig.committed("intake", "feedback")[0].offset == 0
    assert not rig.values("dead")


def test_feedback_that_kills_never_reaches_the_journal(rig):
    rig.produce("feedback", mails(8, {4: KILLER}, label="ham", reporter="user"))

    deaths_until(rig, "learner", lambda: rig.catalog().active and rig.is_learned())
    assert [(it["source"]["offset"], it["reason"]) for it in rig.values("dead")] == [
        (4, "kills_worker")
    ]
    rig.check(excused={"m4"})
    assert rig.head()["labels"] == [7, 0]


def test_failures_of_kafka_do_not_count_as_deaths(rig):
    rig.traffic.send(5, 1, forms=["source"])
    rig.start(ready=False, program=program("finds_mail_late"))
    eventually(lambda: rig.has_read("intake", "feedback"))

    assert rig.check()["journal records"] == 1


def test_a_death_outside_any_trial_widens_the_range_that_is_tried_alone():
    # The last record tried alone is committed only with its batch, and the killer is in that.
    search = PoisonSearch(small_batches_until=1000, singly_until=100)
    assert search.resume(99, 1000).singly_until == 100 + SMALL_BATCH_RECORDS


@pytest.mark.parametrize("offsets", [(5, 6, 7, 8), (5, 5, 6, 6, 7, 7)])
def test_deaths_on_different_records_blame_none(offsets):
    search = PoisonSearch(small_batches_until=1000, singly_until=SMALL_BATCH_RECORDS)
    for offset in offsets:
        search.begin_attempt(offset)
        search = search.resume(offset, 1000)
        assert not search.is_poison(offset)


def test_a_flood_of_bad_records_is_counted_logged_sparingly_and_listed(rig):
    service, started = rig.start(), time.monotonic()
    rig.produce("events", [b"\x00avro %d" % n for n in range(3000)])
    rig.feed(20)

    assert service.metric("dead_letters_total", job_name="scorer", reason="undecodable") == 3000
    assert 1 <= service.log.count('"dead letter"') <= 1 + (time.monotonic() - started) / 10
    assert "avro" not in service.log
    assert rig.check()["dead letters"] == 3000
    listed = rig.lines("dead-letters", "list", "--reason", "undecodable", "--since", "1h")
    assert [it["source"]["offset"] for it in listed] == list(range(3000))
    assert rig.lines("dead-letters", "list", "--reason", "no_mail") == []
    assert rig.lines("dead-letters", "list", "--until", "1h") == []


def test_feedback_that_came_before_its_mail_is_learned_once_however_often_it_is_retried(rig):
    rig.start(index_wait_seconds=0)
    (sent,) = rig.produce("feedback", [{"label": "spam", "id": "m0"}])
    assert rig.values("dead", 1)[0]["reason"] == "unknown_mail"
    assert rig.lines("dead-letters", "retry")[0]["retried"] == 1
    rig.values("dead", 2)
    rig.produce("events", mails(1, {}))

    assert rig.lines("dead-letters", "retry", "--dry-run")[0]["retried"] == 1
    assert sum(rig.ends("feedback").values()) == 2
    for _ in range(2):
        assert rig.lines("dead-letters", "retry")[0]["retried"] == 1
    eventually(rig.is_at_rest)
    assert [it["time_ms"] for it in rig.values("labels")] == [sent.timestamp] * 2
    assert rig.head()["labels"] == [0, 1]


def test_mail_that_retention_took_unread_is_reported_and_the_rest_is_scored(rig):
    scorer = rig.start("scorer")
    rig.produce("events", (sent := mails(30, {}))[:10])
    eventually(rig.is_scored)
    assert scorer.stop() == 0
    rig.produce("events", sent[10:])
    rig.expire(rig.topic("events"), 0, before=25)

    scorer = rig.start("scorer")
    eventually(rig.is_scored)
    assert [it["source"]["offset"] for it in rig.values("verdicts")] == [*range(10), *range(25, 30)]
    assert [(it["reason"], it["detail"]) for it in rig.values("dead")] == [
        ("offsets_expired", "offsets 10 to 24 left Kafka before they were read")
    ]
    assert scorer.metric("expired_records_total") == 15
    assert rig.lines("dead-letters", "retry")[0] == {"retried": 0, "gone": 1, "dry_run": False}
