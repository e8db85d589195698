import contextlib
import random
import sqlite3
import time
from datetime import UTC, datetime

import msgpack
import redis

from deploy.local import mailgen
from deploy.local.deployment import eventually
from hamstream.admin.quality.repeats import SeenEvents
from hamstream.admin.quality.reports import Reports
from hamstream.engine.lookup import may_be_about
from hamstream.engine.verdicts_at import BriefVerdict
from hamstream.mail.events import Event
from hamstream.mail.journal import Label
from hamstream.mail.records import Source
from tests.support.reporting import deliver, mailbox_copy, report

rng = random.Random(6)
FIGURES = "spam_reported", "ham_rescued", "reports_joined", "reports_unjoined"


def now():
    time.sleep(0.01)
    return datetime.now(UTC).isoformat()


def quality(deployment, since, *options):
    return deployment.lines("quality", "--since", since, *options)[0]


def figures(found):
    return tuple(found[name] for name in FIGURES)


def test_each_form_of_report_is_joined_to_the_verdict_that_the_mail_got(trained):
    since, service = now(), trained.services[0]
    raws = [mailgen.ham(rng) for _ in range(5)]
    given = [deliver(trained, raw, partition=n % 3) for n, raw in enumerate(raws)]
    junked = deliver(trained, spam := mailgen.spam(rng))
    assert [it["label"] for it in (*given, junked)] == ["ham"] * 5 + ["spam"]
    labels = [
        report(trained, "spam", "ann", id=given[0]["id"]),
        report(trained, "spam", "bob", source=given[1]["source"]),
        report(trained, "spam", "cy", raw=mailbox_copy(raws[2], given[2]["id"])),
        report(trained, "spam", "dee", raw=mailbox_copy(raws[3])),
        # The header is forged: the report is on the junked mail, and not on the one that it names.
        report(trained, "ham", "eve", raw=mailbox_copy(spam, given[4]["id"])),
        report(trained, "spam", "fay", raw=mailgen.spam(rng)),
        report(trained, "spam", "training", raw=mailbox_copy(raws[4], given[4]["id"])),
    ]
    assert [it.get("source") for it in labels] == [it["source"] for it in given[:3]] + [None] * 4

    found = quality(trained, since)
    assert found["verdicts"] == {"ham": 5, "spam": 1}
    assert figures(found) == (4, 1, 5, 1)
    assert sum(it["mails"] for it in found["spam_senders"]) == 4
    assert found["rescued_senders"][0]["address"].encode() in spam
    assert figures(quality(trained, since, "--no-search")) == (3, 0, 3, 3)
    text = trained.run("quality", "--since", since).stdout
    assert "spam reported after delivery: 4 (80%) of 5 delivered" in text
    assert "1 could not be joined" in text
    assert "lower bounds" in text
    eventually(lambda: service.metric("reports_total", label="spam", verdict="ham") == 3)
    assert (service.metric("reports_total"), service.metric("unjoined_reports_total")) == (3, 3)


def test_repeats_count_once_and_a_report_counts_as_its_last_word(trained):
    since = now()
    raws = [mailgen.ham(rng) for _ in range(3)]
    twice, changed, forgotten = (deliver(trained, raw, tenant="acme") for raw in raws)
    trained.produce("verdicts", [twice | {"label": "spam"}])
    for name in ("ann", "ann", "bob"):
        report(trained, "spam", name, id=twice["id"])
    report(trained, "spam", "cy", id=changed["id"])
    report(trained, "ham", "cy", raw=raws[1])
    report(trained, "spam", "dee", id=forgotten["id"])
    report(trained, "forget", "dee", raw=raws[2], tenant="acme")

    found = quality(trained, since)
    assert found["verdicts"] == {"ham": 3}
    assert figures(found) == (1, 0, 3, 0)
    assert [(it["mails"], it["reporters"]) for it in found["spam_senders"]] == [(1, 2)]


def test_a_report_goes_to_its_own_tenants_and_recipients_copy(trained):
    trained.run("rules", "add", "block", "--sender", "@copies.example", "--recipient", "ann")
    raw = b"From: list@copies.example\r\n" + mailgen.ham(rng)
    eventually(lambda: deliver(trained, raw, recipient="ann")["label"] == "spam")
    since = now()
    for tenant, recipient in ("a", "ann"), ("a", "bob"), ("b", "cy"):
        last = deliver(trained, raw, tenant=tenant, recipient=recipient)
    report(trained, "ham", "Ann", raw=raw, tenant="a")
    report(trained, "spam", "cy", raw=raw, tenant="b")
    report(trained, "spam", "dee", raw=mailbox_copy(raw, last["id"]), tenant="c")

    found = quality(trained, since, "--by", "tenant")
    assert {it["tenant"]: figures(it) for it in found["tenants"]} == {
        "a": (0, 1, 1, 0),
        "b": (1, 0, 1, 0),
        "c": (0, 0, 0, 1),
    }
    alone = quality(trained, since, "--tenant", "a")
    assert (alone["delivered"], alone["junked"], figures(alone)) == (1, 1, (0, 1, 1, 0))
    assert alone["spam_senders"] == []


def search(labels, events):
    """The offset that each report is joined to, and the steps that SQLite took, in hundreds."""
    with contextlib.closing(sqlite3.connect("")) as database:
        reports, steps = Reports(database), []
        database.set_progress_handler(lambda: steps.append(1), 100)
        reports.add_labels(labels)
        reports.add_events(events, [b"mail"] * len(events))
        reports.choose_events()
        return [it for (it,) in database.execute("SELECT offs FROM reports ORDER BY rowid")], steps


def copy_of_mail(offset, tenant, recipient):
    return Event(offset, b"", Source("events", 0, offset, offset // 2), tenant, None, recipient)


def report_on_mail(time_ms, tenant, reporter):
    return Label(1, "spam", time_ms, 0, b"mail", bytes(4), reporter, tenant)


def test_a_report_takes_the_copy_that_fits_it_best_and_then_the_latest():
    def best(label, events):
        fits = [
            (label.reporter in map(str.lower, it.recipients), label.tenant == it.tenant, it.id)
            for it in events
            if it.source.timestamp <= label.time_ms and may_be_about(label.tenant, it)
        ]
        return max(fits)[2] if fits else None

    pick, tenants = random.Random(1).choice, (None, "a", "b")
    recipients = None, "Ann", "bob", ["ann", "bob"]
    for _ in range(100):
        events = [copy_of_mail(n, pick(tenants), pick(recipients)) for n in range(2, 10)]
        labels = [report_on_mail(pick(range(6)), t, it) for t in tenants for it in (None, "ann")]
        assert search(labels, events)[0] == [best(it, events) for it in labels]


def test_the_work_on_a_much_reported_mail_grows_as_its_copies_do():
    def steps(copies):
        events = [copy_of_mail(n, "a", f"user-{n}") for n in range(copies)]
        labels = [report_on_mail(copies, "a", f"user-{n}") for n in range(0, copies, 5)]
        offsets, steps = search(labels, events)
        assert offsets == list(range(0, copies, 5))
        return len(steps)

    assert steps(1000) < 12 * steps(100)


def test_the_range_selects_mail_and_its_reports_may_come_later(trained):
    start, early = now(), deliver(trained, mailgen.ham(rng))
    middle, late = now(), deliver(trained, mailgen.ham(rng))
    trained.produce("verdicts", [early])
    for verdict in (early, late):
        report(trained, "spam", "gil", id=verdict["id"])
    for found in quality(trained, start, "--until", middle), quality(trained, middle):
        assert (found["verdicts"], figures(found)) == ({"ham": 1}, (1, 0, 1, 0))
    assert "must be before" in trained.run("quality", "--since=1h", "--until=2h", status=2).stderr


def test_it_says_when_verdicts_have_left_kafka(trained):
    since = now()
    gone = deliver(trained, mailgen.ham(rng), partition=3)
    time.sleep(1)
    deliver(trained, mailgen.ham(rng), partition=3)
    report(trained, "spam", "hal", id=gone["id"])
    trained.expire(trained.settings.topic("verdicts"), 3, before=1)
    found = quality(trained, since)
    assert (found["delivered"], figures(found)) == (1, (0, 0, 0, 1))
    assert found["complete_since"] > found["since"]
    assert "have left Kafka" in trained.run("quality").stdout


def test_only_listed_tenants_are_in_metrics_and_a_refill_counts_nothing_again(deployment):
    service = deployment.start(metrics_tenants="listed")
    for tenant in ("listed", "private"):
        verdict = deliver(deployment, mailgen.spam(rng), tenant=tenant)
        report(deployment, "spam", "ann", id=verdict["id"])
    eventually(lambda: service.metric("reports_total", verdict="unsure") == 2)
    assert service.metric("tenant_reports_total", tenant="listed") == 1
    assert "private" not in service.get("/metrics")[1]

    def has_recorded_progress():
        entries = (msgpack.unpackb(it.value) for it in deployment.records("models"))
        return any(it.get("progress", {}).get("version") == 2 for it in entries)

    eventually(has_recorded_progress)
    with redis.Redis.from_url(deployment.settings.redis.url) as client:
        client.delete(*client.keys(f"{{{deployment.settings.namespace}:*"))
    eventually(lambda: service.metric("feedback_total", outcome="learned") == 4)
    report(deployment, "ham", "ann", id=verdict["id"])
    eventually(lambda: service.metric("reports_total", label="ham"))
    assert service.metric("reports_total") == 3
    assert len(deployment.lines("explain", verdict["id"])[0]["reports"]) == 2


def test_a_repeat_is_known_however_late_and_a_new_topics_mail_is_none():
    def verdicts(offsets, time_ms=0):
        return [BriefVerdict(n, "ham", Source("events", 0, n, time_ms + n)) for n in offsets]

    seen = SeenEvents(kept=10)
    for first in range(0, 100, 5):
        assert len(seen.keep_new(verdicts(reversed(range(first, first + 5))))) == 5
    assert seen.keep_new(verdicts(range(100))) == []
    assert len(seen.keep_new(verdicts(range(100), time_ms=1000))) == 100
