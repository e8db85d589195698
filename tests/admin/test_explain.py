import random

import pytest

from deploy.local import mailgen
from deploy.local.deployment import Deployment, eventually
from deploy.local.servers import Redis
from hamstream.admin.explain.causes import rules_behind
from hamstream.mail.events import Event
from hamstream.model.rule_table import RuleTable
from hamstream.model.rules import Rule, RuleChange
from tests.support.reporting import deliver, mailbox_copy, publish, report, verdict_record

rng = random.Random(5)


def explained(deployment, id, **settings):
    return deployment.lines("explain", id, **settings)[0]


def said(found):
    return [(it["reporter"], it["label"], it["outcome"]) for it in found["reports"]]


def until_decided_by(deployment, decider, raw, **fields):
    """Rules take a moment to reach the scorer."""
    return eventually(
        lambda: (it := deliver(deployment, raw, **fields)).get("decided_by") == decider and it
    )


def test_it_shows_the_verdict_as_given_reports_of_every_form_and_todays_verdict(trained):
    raw = mailgen.campaign(rng)
    verdict = deliver(trained, raw, partition=2, meta={"note": "x" * 2000})
    id = verdict["id"]
    report(trained, "spam", "ann", id=id)
    report(trained, "spam", "bob", source=verdict["source"])
    report(trained, "spam", "cy", raw=mailbox_copy(raw, id))
    report(trained, "spam", "cy", raw=mailbox_copy(raw))
    report(trained, "forget", "bob", raw=raw)
    report(trained, "spam", "training", raw=raw)
    report(trained, "spam", "dee", raw=mailbox_copy(mailgen.spam(rng), id))

    found = explained(trained, id)

    assert found["given"]["verdict"] == verdict
    assert said(found) == [
        *((name, "spam", "learned") for name in ("ann", "bob", "cy")),
        ("cy", "spam", "repeat"),
        ("bob", "forget", "forgotten"),
    ]
    now = found["now"]["verdict"]
    assert now["score"] == deliver(trained, raw)["score"] > verdict["score"]
    assert sum(it["weight"] for it in now["clues"]) == pytest.approx(now["score"])
    assert found["notes"] == []
    text = trained.run("explain", id).stdout
    assert "It holds no clues" in text
    assert "clues, by today's model" in text
    assert "bob said forget: forgotten" in text


def test_it_names_the_rule_for_as_long_as_that_exists(trained):
    raw, scope = b"From: a@news.pests.example\n\nhello\n", ("--tenant", "acme")
    trained.run("rules", "add", "block", "--sender", "@pests.example")
    trained.run("rules", "add", "block", "--sender", "@sts.example", *scope)
    trained.run("rules", "add", "block", "--sender", "@news.pests.example", "--recipient", "bob")
    id = until_decided_by(trained, "rule", raw, tenant="acme", recipient="ann")["id"]
    assert "today's rule: block @pests.example for everyone" in trained.run("explain", id).stdout

    trained.run("rules", "add", "block", "--sender", "@pests.example", *scope)
    narrower = {"action": "block", "sender": "@pests.example", "tenant": "acme"}
    assert explained(trained, id)["given"]["rules_today"] == [narrower]

    trained.run("rules", "remove", "--sender", "@pests.example")
    trained.run("rules", "remove", "--sender", "@pests.example", *scope)
    then, now = trained.run("explain", id).stdout.split("would get today")
    assert "a rule that has since been removed or changed" in then
    assert "decided by the score" in now


def test_it_names_a_recipients_own_reports_and_a_tenants_thresholds(trained):
    raw = mailgen.ham(rng)
    before = deliver(trained, raw, tenant="strict", recipient="eve")
    report(trained, "spam", "eve", id=before["id"])
    report(trained, "spam", "eve", raw=b"Message-ID: <another>\r\n" + raw, tenant="strict")
    after = deliver(trained, raw, tenant="strict", recipient="eve")
    text = trained.run("explain", after["id"]).stdout
    assert "decided by the recipient's own earlier reports" in text
    assert f"on the copy at {before['source']['topic']}:0:{before['source']['offset']}" in text

    trained.run("tenants", "set", "strict", "--ham", 0)
    text = trained.run("explain", before["id"]).stdout
    assert "tenant strict's own thresholds today: ham up to -inf, spam from +4.60" in text
    assert "the scorer had other thresholds" in text


def test_reports_that_a_limit_holds_or_takes_back_say_so(trained):
    verdicts = [deliver(trained, mailgen.spam(rng)) for _ in range(12)]
    for verdict in verdicts:
        report(trained, "ham", "mallory", id=verdict["id"])
    (first,), (last,) = (explained(trained, verdicts[n]["id"])["reports"] for n in (0, -1))
    assert (first["outcome"], first["taken_back"]) == ("learned", True)
    assert (last["outcome"], last["reason"], last["taken_back"]) == ("held", "strikes", False)


def test_of_two_mails_with_one_id_the_latest_is_explained_and_the_other_is_named(trained):
    first = deliver(trained, mailgen.ham(rng), id=77, partition=1)
    second = deliver(trained, mailgen.spam(rng), id=77)
    found = explained(trained, 77)
    assert found["given"]["verdict"] == second
    assert found["same_id"] == [{"source": first["source"], "label": "ham"}]
    place = "{topic}:{partition}:{offset}".format(**first["source"])
    assert place in trained.run("explain", 77).stdout
    assert explained(trained, place)["given"]["verdict"] == first


def test_mail_text_stays_text(trained):
    raw = b"From: \x1b[2J@a.example\nSubject: =?utf-8?q?a=1B]0;b=07=E2=80=AE?=\n\nhello\n"
    id = deliver(trained, raw, id="a\x1b[1m\nb", tenant="t\x1b[0m")["id"]
    report(trained, "spam", "r\x1b[5m", id=id)
    for command in ("explain", id), ("quality", "--by", "tenant"):
        text = trained.run(*command).stdout
        assert "t\\x1b[0m" in text
        assert text.replace("\n", "").isprintable()


def test_it_says_what_has_left_kafka(trained):
    mails = [deliver(trained, mailgen.ham(rng), partition=3) for _ in range(2)]
    trained.expire(trained.settings.topic("events"), 3, before=1)
    found = explained(trained, mails[0]["id"])
    assert (found["given"]["verdict"], found["now"], found["reports"]) == (mails[0], None, None)
    assert "the mail has left Kafka" in found["notes"][0]

    trained.expire(trained.settings.topic("verdicts"), 3, before=2)
    found = explained(trained, mails[1]["id"])
    assert (found["given"], found["notes"]) == (None, ["the verdict has left Kafka"])
    assert found["now"]["verdict"]["label"] == "ham"
    gone = trained.run("explain", mails[0]["id"], status=1).stderr
    assert "it and its verdict have left Kafka" in gone


def test_an_unknown_id_or_place_is_named(trained):
    assert "has the id 'never'" in trained.run("explain", "never", status=1).stderr
    for place in ("0:99999", "99:0"):
        place = f"{trained.settings.topic('events')}:{place}"
        assert f"no mail at {place}" in trained.run("explain", place, status=1).stderr
    assert "1 to 1,024" in trained.run("explain", "", status=2).stderr


def test_without_the_index_the_latest_verdicts_are_searched_and_the_limit_is_named(deployment):
    deployment.create_topics()
    topic = deployment.settings.topic("events")
    publish(deployment, "verdicts", (verdict_record(topic, n) for n in range(201_000)))

    found = explained(deployment, "mail-200000")
    assert found["given"]["verdict"]["source"]["offset"] == 200_000
    assert "the id index is 201,000 verdicts behind" in found["notes"][0]
    missed = deployment.run("explain", "mail-5", status=1, index_size=0).stderr
    assert "the id index is off, and only the latest 200,000 were searched" in missed
    assert explained(deployment, f"{topic}:0:5", index_size=0)["id"] == "mail-5"


def test_stored_clues_are_shown_and_reports_that_were_erased_are_not(deployment, tmp_path):
    service = deployment.start(clues=3)
    deployment.run("train", "--index", mailgen.write_corpus(tmp_path, 200, seed=1))
    deployment.wait_for_scorer()
    verdict = deliver(deployment, mailgen.campaign(rng))
    id = verdict["id"]
    report(deployment, "spam", "ann", id=id)
    report(deployment, "spam", "bob", id=id)
    then = deployment.run("explain", id).stdout.split("Reports on")[0]
    assert verdict["clues"][0]["token"] in then.split("clues, as they were")[1]

    deployment.run("labels", "erase", "--reporter", "ann", "--yes")
    assert said(explained(deployment, id)) == [("bob", "spam", "learned")]
    assert deployment.lines("quality")[0]["reports_joined"] == 1

    service.stop()
    deployment.produce("labels", [deployment.records("labels")[0].value], key=b"unread")
    assert "the learner has yet to read" in explained(deployment, id)["notes"][0]


def test_without_redis_a_report_reaches_the_journal_and_the_verdict_is_still_shown(
    kafka, namespace, tmp_path
):
    with (
        Redis(tmp_path / "redis") as redis,
        Deployment(kafka, redis.url, namespace, tmp_path, model_max_tokens=10_000) as deployment,
    ):
        deployment.start()
        verdict = deliver(deployment, raw := mailgen.ham(rng))
        redis.kill()
        copy = mailbox_copy(raw, verdict["id"])
        deployment.produce("feedback", [{"label": "spam", "raw": copy}])
        assert "source" not in deployment.values("labels", at_least=1)[0]
        assert deployment.lines("quality")[0]["spam_reported"] == 1
        found = explained(deployment, verdict["id"])
        assert found["given"]["verdict"] == verdict
        assert "today's parts are missing" in found["notes"][0]


def test_each_rule_is_tried_once_however_many_recipients_there_are(monkeypatch):
    names, tried, actions = [f"user-{n}" for n in range(50)], [], RuleTable.actions
    own = [Rule("block", "@shop.example", None, it) for it in names]
    shared, other = Rule("block", "@shop.example"), Rule("block", "@op.example")
    changes = [RuleChange.to(it) for it in (other, shared, *own)]
    monkeypatch.setattr(RuleTable, "actions", lambda *it: tried.extend(it[1].users) or actions(*it))

    def behind(recipient):
        event = Event(1, b"From: a@shop.example\n\nhi", recipient=recipient)
        return rules_behind("spam", event, changes, ())

    assert behind(names) == own
    assert len(tried) == len(changes)
    assert behind(["USER-7", "ann"]) == [own[7], shared]
    assert behind(None) == [shared]
