import random
from collections import Counter

import numpy as np
import pytest

from hamstream.evaluation.simulation import Simulation
from hamstream.evaluation.users import Mail, Operator, RealUsers
from hamstream.model.settings import ModelSettings, Thresholds
from tests.support.learner import InMemoryLearner, ParsedMail
from tests.support.words import THREE, score, text, tokens_of

TRUTHS = [0, 1] * 100
rng = random.Random(0)
TEXTS = [text(rng, cls) for cls in TRUTHS]


def run(batch=200, classes=THREE[:2], self_label_rate=0, users=None, **options):
    settings = ModelSettings(classes=classes, max_tokens=20_000)
    users = users or Operator(len(classes), **options)
    simulation = Simulation(settings, Thresholds(min_labels=10), users, self_label_rate)
    for at in range(0, len(TEXTS), batch):
        texts = TEXTS[at : at + batch]
        simulation.feed(tokens_of(*texts), [it.encode() for it in texts], TRUTHS[at : at + batch])
    simulation.finish()
    return simulation


@pytest.mark.parametrize("delay", [0, 1, 30])
def test_a_mail_is_scored_with_just_the_labels_that_have_come(delay):
    learner, expected = InMemoryLearner(0), []
    for n, words in enumerate(TEXTS):
        expected.append(score(learner.model, words))
        if n >= delay:
            mail = ParsedMail(TEXTS[n - delay].encode(), b"", tokens_of(TEXTS[n - delay]))
            learner.give_label(THREE[TRUTHS[n - delay]], mail, "training")
    assert run(batch=7, delay=delay).finish().scores.tolist() == expected


def test_labels_can_end_after_the_first_mails():
    assert run(first=31).model.labels == [16, 15]


def test_only_mistakes_and_unsure_mail_can_be_labelled():
    simulation = run(only_mistakes=True)
    scored = simulation.finish()
    assert sum(simulation.model.labels) == (scored.verdicts != scored.truths).sum() < 100


def test_wrong_labels_mislead_the_model_but_not_the_measures():
    scored = run(wrong=1).finish().between(100)
    assert scored.truths.tolist() == TRUTHS[100:]
    assert ((scored.scores > 0) != scored.truths).all()


def test_the_seed_chooses_the_share_of_labels_that_is_wrong():
    one, same, other = (run(wrong=0.3, seed=seed, classes=THREE) for seed in (1, 1, 2))
    assert one.model.digest == same.model.digest != other.model.digest
    assert np.isclose(one.model.labels[2], 200 * 0.3 / 2, atol=12)


def test_real_users_give_the_same_result_in_any_batches():
    runs = [run(batch, self_label_rate=1, users=RealUsers(200, seed=1)) for batch in (7, 200)]
    assert runs[0].finish().scores.tolist() == runs[1].finish().scores.tolist()
    assert runs[0].model.digest == runs[1].model.digest
    assert runs[0].self_labels > 0


def test_real_users_report_some_mistakes_late_and_slip_rarely():
    users, verdicts = RealUsers(60_000, seed=0), {}
    for place in range(users.trained, 60_000):
        truth, verdicts[place] = place % 2, place // 2 % 2
        users.see(Mail(place, None, 0, b"", truth), verdicts[place])
    reports = list(users.due(10**9))
    shares = Counter((it.mail.truth, verdicts[it.place]) for it in reports)
    assert all(it.cls != verdicts[it.place] for it in reports)
    assert np.allclose([shares[1, 0] / 14_500, shares[0, 1] / 14_500], [0.2, 0.5], atol=0.015)
    assert 10 < shares[0, 0] + shares[1, 1] < 50
    assert np.isclose(np.mean([it.due - it.place for it in reports]), 500, atol=20)
    assert len({it.reporter for it in reports}) == 200
