"""Tenants and recipients, through the running service."""

import itertools
import json
import random

import pytest

from deploy.local import mailgen
from deploy.local.deployment import eventually

_numbers = itertools.count()


def issue(sender, headers=""):
    return f"{headers}From: {sender}\r\n".encode() + mailgen.ham(random.Random(next(_numbers)))


def report(deployment, *labels):
    learned = deployment.services[0].metric("feedback_total") + len(labels)
    deployment.produce("feedback", labels)
    eventually(lambda: deployment.services[0].metric("feedback_total") == learned)
    deployment.wait_for_scorer()


def verdict(deployment, raw, **fields):
    deployment.produce("events", [{"id": (name := f"m{next(_numbers)}"), "raw": raw, **fields}])
    return deployment.verdicts([name])[0]


def decided(deployment, raw, **fields):
    found = verdict(deployment, raw, **fields)
    return found["label"], found.get("decided_by")


def junk(sender, tenant, *reporters):
    return [
        {"label": "spam", "raw": issue(sender), "tenant": tenant, "reporter": it}
        for it in reporters
    ]


def test_a_users_reports_hold_for_them_in_the_service_in_score_and_in_replay(trained, tmp_path):
    report(trained, *junk("one@news.example", "a", "ann", "ann"))
    raw = issue("one@news.example")

    own = verdict(trained, raw, tenant="a", recipient="Ann")
    assert (own["label"], own["decided_by"], own["recipient"]) == ("spam", "recipient", "Ann")
    assert own["score"] < 0
    for others in ({"recipient": "bob"}, {"recipient": ["ann", "bob"]}, {"tenant": "b"}):
        assert decided(trained, raw, **{"tenant": "a", "recipient": "ann"} | others)[1] is None

    (mail := tmp_path / "issue.eml").write_bytes(raw)
    (scored,) = trained.lines("score", mail, "--tenant", "a", "--recipient", "ann")
    place = f"0:{own['source']['offset']}-{own['source']['offset'] + 1}"
    replayed = json.loads(trained.run("replay", "--offsets", place).stdout)
    for again in (scored, replayed):
        assert (again["decided_by"], again["score"]) == ("recipient", own["score"])

    trained.run("rules", "add", "never-junk", "--recipient", "ann", "--tenant", "a")
    eventually(lambda: decided(trained, raw, tenant="a", recipient="ann") == ("ham", "rule"))
    trained.run("rules", "remove", "--recipient", "ann", "--tenant", "a")


@pytest.mark.parametrize(("result", "decider"), [("pass", "recipient"), ("fail", None)])
def test_a_rescued_sender_is_delivered_unless_it_is_forged(trained, result, decider):
    def spam(headers=""):
        start = f"{headers}From: friend@home.example\r\n".encode()
        return start + mailgen.spam(random.Random(next(_numbers)))

    report(trained, {"label": "ham", "raw": spam(), "tenant": "c", "reporter": "cy"})
    results = f"Authentication-Results: mx.example; dmarc={result} header.from=home.example\r\n"
    label, decided_by = decided(trained, spam(results), tenant="c", recipient="cy")
    assert (label == "ham", decided_by) == (bool(decider), decider)


def test_reporting_forgeries_junks_forgeries_and_not_the_real_sender(trained):
    def bill(result):
        return issue("bills@bank.example", f"Authentication-Results: mx; dmarc={result}\r\n")

    said = {"label": "spam", "tenant": "d", "reporter": "di"}
    report(trained, said | {"raw": bill("fail")}, said | {"raw": bill("fail")})
    assert decided(trained, bill("fail"), tenant="d", recipient="di") == ("spam", "recipient")
    assert decided(trained, bill("pass"), tenant="d", recipient="di")[1] is None


def test_colleagues_junk_a_sender_for_their_tenant_and_erasing_it_leaves_nothing(
    deployment, tmp_path
):
    deployment.start()
    deployment.run("train", "--index", mailgen.write_corpus(tmp_path, 400, seed=1))
    before = deployment.model()["digest"]
    report(deployment, *junk("two@news.example", "a", *"uvwxyz"))
    (mail := tmp_path / "issue.eml").write_bytes(raw := issue("two@news.example"))

    assert decided(deployment, raw, tenant="a", recipient="new") == ("spam", None)
    assert decided(deployment, raw, tenant="b", recipient="new") == ("ham", None)
    (scored,) = deployment.lines("score", mail, "--tenant", "a", "--explain")
    assert scored["clues"][0] == {"token": "(colleagues report this sender)", "weight": 40}
    assert sum(clue["weight"] for clue in scored["clues"]) == pytest.approx(scored["score"])
    live = deployment.model()["digest"]
    assert deployment.lines("model", "rebuild", "again")[0]["digest"] == live != before
    assert {it["tenant"] for it in deployment.lines("labels", "reporters")} == {None, "a"}

    deployment.run("labels", "erase", "--tenant", "a", "--yes")
    assert deployment.model()["digest"] == before


def test_train_teaches_one_tenant_alone_and_a_new_scorer_loads_its_layer(deployment, tmp_path):
    first = deployment.start()
    deployment.run("train", "--tenant", "a", "--index", mailgen.write_corpus(tmp_path, 400, seed=1))
    deployment.produce(
        "feedback", [{"label": "ham", "raw": issue("x@y.example"), "tenant_only": True}]
    )
    assert deployment.values("dead", 1)[0]["detail"] == "`tenant_only` needs a tenant"
    assert first.stop() == 0
    deployment.start("scorer")

    spam = mailgen.spam(random.Random(5))
    assert verdict(deployment, spam, tenant="a")["label"] == "spam"
    assert verdict(deployment, spam, tenant="b")["reason"] == "untrained"
