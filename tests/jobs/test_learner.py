"""Held labels, self-learning and the signs of a failing filter in the running service."""

import json
import random
import time

import msgpack
import pytest

from deploy.local import mailgen
from deploy.local.deployment import eventually
from hamstream.engine.self_learning import TokenBucket
from hamstream.engine.verdict_sampler import select_newest_offsets

ON = {"self_learning_per_day": 20_000}


@pytest.fixture
def rng():
    return random.Random(4)


def start_trained(deployment, **settings):
    service = deployment.start(**settings)
    deployment.run("train", "--index", mailgen.write_corpus(deployment.folder, 600, seed=2))
    deployment.wait_for_scorer(600)
    return service


def self_labels(deployment):
    return [label for label in deployment.values("labels") if "self_label" in label]


def test_held_labels_are_shown_everywhere_and_released_by_trust(deployment, rng, tmp_path):
    service = start_trained(deployment)
    (tmp_path / "junk").mkdir()
    for number in range(30):
        (tmp_path / "junk" / f"{number}.eml").write_bytes(mailgen.spam(rng))

    said = deployment.lines("feedback", "ham", tmp_path / "junk", "--reporter", "desk", "--wait")
    held = [it for it in said if it["outcome"] == "held"]
    assert len(held) > 20
    assert held[-1]["detail"].startswith("strikes: too many of this reporter")
    eventually(lambda: service.metric("held_labels_total", reason="strikes") == len(held))
    assert service.metric("feedback_total", outcome="held") == len(held)
    findings = json.loads(deployment.run("doctor", "--json").stdout)["findings"]
    assert [it["level"] for it in findings if it["check"] == "held"] == ["warning"]
    desk = deployment.lines("labels", "reporters", "--sort", "held")[0]
    assert (desk["reporter"], desk["held"], desk["held_for"]) == ("desk", 30, "strikes")

    service.stop()  # the limits outlast a restart
    service = deployment.start()
    assert (
        "held"
        in deployment.run(
            "feedback", "ham", "-", "--reporter", "desk", "--wait", stdin=mailgen.spam(rng)
        ).stdout
    )
    live = deployment.model()
    assert deployment.lines("model", "rebuild", "twin")[0]["digest"] == live["digest"]

    (released,) = deployment.lines("model", "rebuild", "released", "--trust-reporter", "desk")
    assert released["labels"]["ham"] == live["labels"]["ham"] + 31
    deployment.run("model", "promote", "released")
    deployment.produce(
        "feedback",
        [
            {"label": "spam", "raw": path.read_bytes(), "reporter": "training"}
            for path in (tmp_path / "junk").iterdir()
        ],
    )
    eventually(lambda: service.metric("known_mail_wrong_ratio") > 0.03)
    eventually(lambda: "known mails wrong" in deployment.run("doctor").stdout)


def test_an_excluded_reporter_does_not_hide_the_next_poisoner(deployment, rng):
    deployment.start()
    deployment.run("train", "--index", mailgen.write_corpus(deployment.folder, 120, seed=2))
    for reporter, count in ("first", 60), ("second", 5):
        wrong = [
            {"label": "ham", "raw": mailgen.spam(rng), "reporter": reporter} for _ in range(count)
        ]
        deployment.produce("feedback", wrong)
    deployment.wait_for_scorer(185)
    deployment.run("model", "rebuild", "repaired", "--exclude-reporter", "first")
    deployment.run("model", "promote", "repaired")
    rows = {it["reporter"]: it for it in deployment.lines("labels", "reporters")}
    assert rows["first"]["against_model"] >= 58
    assert rows["second"]["against_model"] >= 4


def test_self_labels_hold_no_text_and_are_erased_with_their_addresses(deployment, rng):
    start_trained(deployment, **ON)
    before = deployment.model()
    head = b"Cc: Private <private@example.org>\n"
    mails = [head + mailgen.spam(rng) + b"\nxylophonitis\n" for _ in range(60)]
    deployment.produce("events", [{"raw": raw, "tenant": "clinic"} for raw in mails])
    own = eventually(lambda: self_labels(deployment))
    eventually(lambda: deployment.model()["digest"] != before["digest"])

    assert deployment.model()["labels"] == before["labels"]
    assert not any(text in msgpack.packb(own) for text in (b"xylophonitis", b"private", b"example"))
    live, (twin,) = deployment.model(), deployment.lines("model", "rebuild", "twin")
    assert (twin["digest"], twin["version"]) == (live["digest"], live["version"])
    own = self_labels(deployment)
    assert deployment.lines("labels", "erase", "--tenant", "clinic", "--dry-run")[0][
        "matched"
    ] == len(own)

    # A label that overrode a self-label takes it along, or the self-label would count again.
    deployment.produce(
        "feedback", [{"label": "spam", "raw": raw, "reporter": "me"} for raw in mails]
    )
    deployment.wait_for_scorer(live["version"] + 60)
    assert deployment.lines("labels", "erase", "--reporter", "me", "--dry-run")[0][
        "matched"
    ] == 60 + len(own)
    (erased,) = deployment.lines("labels", "erase", "--address", "private@example.org", "--yes")
    assert erased["erased"] == 60 + len(own)
    assert deployment.model()["digest"] == before["digest"]

    end = len(deployment.records("labels"))
    deployment.run("replay", "--to", deployment.settings.topic("verdicts"))
    time.sleep(1)
    assert len(deployment.records("labels")) == end


@pytest.mark.parametrize(("per_day", "per_hour"), [(0, 0), (168, 7)])
def test_self_learning_uses_at_most_an_hours_share_at_once(deployment, rng, per_day, per_hour):
    start_trained(deployment, self_learning_per_day=per_day)
    for sent in (300, 600):
        deployment.produce("events", [mailgen.campaign(rng) for _ in range(300)])
        deployment.values("verdicts", sent)
        eventually(lambda: len(self_labels(deployment)) >= per_hour)
        time.sleep(1)
    assert len(self_labels(deployment)) == per_hour


def test_the_token_bucket_spreads_its_limit_over_the_day():
    bucket, spent_by_hour = TokenBucket(24_000, now_seconds=0), [0] * 24
    for second in range(86_400):
        bucket.spend(count := bucket.get_available(second))
        spent_by_hour[second // 3600] += count
    assert spent_by_hour == pytest.approx([2000, *[1000] * 23], abs=1)


def test_a_backlog_of_verdicts_is_sampled_from_the_end_of_every_partition():
    starts = {0: 10, 1: 0, 2: 70}
    assert select_newest_offsets(starts, {0: 30, 1: 0, 2: 75}, 100) == {
        0: range(10, 30),
        2: range(70, 75),
    }
    assert select_newest_offsets(starts, {0: 30_010, 1: 10_000, 2: 70, 3: 9}, 100) == {
        0: range(29_935, 30_010),
        1: range(9975, 10_000),
    }


def test_status_and_doctor_report_a_shift_of_verdicts_and_many_held_reporters(deployment, rng):
    service = start_trained(deployment)

    def send_and_wait(generators, is_reached):
        """The learner samples only the newest verdicts, so one batch may not suffice."""

        def send_batch():
            deployment.produce("events", [generate(rng) for generate in generators * 200])
            time.sleep(1.5)
            return is_reached(deployment.lines("status")[0]["model"])

        eventually(send_batch)

    def get_checks(model):
        return [warning["check"] for warning in model["warnings"]]

    send_and_wait(
        [mailgen.ham, mailgen.spam], lambda model: (model["verdict_shares"] or {}).get("usual_spam")
    )
    assert get_checks(deployment.lines("status")[0]["model"]) == []

    wrong_labels = [
        {"label": "ham", "raw": mailgen.spam(rng), "reporter": f"account-{number}"}
        for number in range(60)
    ]
    deployment.produce("feedback", wrong_labels)
    expected = ["verdict_shift", "held_reporters"]
    send_and_wait([mailgen.ham] * 2, lambda model: get_checks(model) == expected)
    assert service.metric("held_reporters") == 60
    assert "of the latest verdicts are spam, against" in deployment.run("status").stdout
    findings = json.loads(deployment.run("doctor", "--json").stdout)["findings"]
    warnings = {finding["check"] for finding in findings if finding["level"] == "warning"}
    assert warnings >= set(expected)
