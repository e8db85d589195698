import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from hamstream.evaluation.measures import summarize
from hamstream.evaluation.simulation import Scored
from hamstream.model.model import UNSURE


def summary(truths, scores, verdicts=None):
    return summarize(Scored(*map(np.array, (truths, scores, verdicts or truths))))


def test_ranking_and_loss_agree_with_scikit_learn_when_scores_tie():
    rng = np.random.default_rng(0)
    truths = rng.integers(2, size=3000)
    scores = rng.normal(2 * truths - 1).round(1)
    found = summary(truths.tolist(), scores)
    expected = 100 * (1 - roc_auc_score(truths, scores))
    assert found.one_minus_roca_percent == pytest.approx(expected, abs=1e-5)
    assert found.log_loss == pytest.approx(log_loss(truths, 1 / (1 + np.exp(-scores))), abs=1e-5)

    picks = rng.integers(3000, size=(150, 3000))
    resampled = [100 * (1 - roc_auc_score(truths[pick], scores[pick])) for pick in picks]
    interval = np.percentile(resampled, [2.5, 97.5])
    assert found.one_minus_roca_interval == pytest.approx(interval, abs=0.3)


def test_a_tie_at_the_allowed_loss_is_caught_in_proportion():
    # One ham of 1,000 may be lost: half of the two that tie with four spam.
    found = summary([0] * 1000 + [1] * 10, [5] * 2 + [0] * 998 + [9] * 5 + [5] * 4 + [-1])
    assert (found.missed_at_tenth, found.missed_at_one) == (30, 10)


def test_rates_count_verdicts_and_any_other_class_is_spam():
    found = summary([0, 0, 0, 0, 1, 2, 2, 1], [0.0] * 8, [0, 0, 2, UNSURE, 0, 0, 1, 1])
    rates = found.ham_lost_percent, found.spam_missed_percent, found.unsure_percent
    assert (found.ham, found.spam, rates) == (4, 4, (25, 50, 12.5))


def test_calibration_error_is_the_gap_between_claimed_and_actual():
    claims_75 = [np.log(3)] * 4
    assert summary([1, 1, 1, 0], claims_75).calibration_error_percent == 0
    assert summary([1, 0, 0, 0, 1], [*claims_75, 900]).calibration_error_percent == 40


def test_one_class_alone_has_no_ranking():
    found = summary([1, 1], [1.0, -3.0], [1, 0])
    assert found.one_minus_roca_percent is found.missed_at_tenth is found.ham_lost_percent is None
    assert found.spam_missed_percent == 50
