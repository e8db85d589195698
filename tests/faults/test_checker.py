"""The checker must catch a product that breaks the promise."""

import pytest

from deploy.local.deployment import eventually
from tests.faults.variants import program


@pytest.mark.parametrize(
    ("sabotage", "breaches"),
    [((), set()), (("commits_first",), {"mail with no verdict and no dead letter"})],
)
def test_a_death_before_publishing_loses_mail_only_if_the_commit_came_first(
    rig, sabotage, breaches
):
    rig.traffic.send(50)
    doomed = rig.start(
        "scorer",
        ready=False,
        program=program("dies_publishing", *sabotage),
        kafka_session_seconds=2,
    )
    assert doomed.process.wait(60) == -9
    rig.start("scorer")
    eventually(rig.is_scored)

    assert rig.report().breaches.keys() == breaches


def test_a_learner_that_checks_no_version_is_caught(rig):
    rig.start(program=program("checks_no_version"))
    rig.feed(50, 50, forms=["raw"])
    rig.redis.flushall()
    rig.feed(labels=20, forms=["raw"])

    assert {"model with wrong counts", "model with a wrong ledger"} <= rig.report().breaches.keys()


def test_forged_verdicts_and_unread_feedback_are_caught(rig):
    service = rig.start()
    rig.feed(20, 20, forms=["raw"])
    assert service.stop() == 0
    verdict = rig.values("verdicts")[0]
    rig.produce("verdicts", [verdict | {"id": "another"}, verdict | {"score": 1.25}])
    rig.traffic.send(labels=1)

    assert rig.report(least_version=21).breaches.keys() == {
        "verdict with a wrong id or source",
        "score that is not of its model_version",
        "verdicts from a part of the model",
        "feedback with no label and no dead letter",
    }
