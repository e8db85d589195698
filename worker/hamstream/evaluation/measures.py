"""Measures of a simulation's scored. Every class but ham counts as spam here.

Mails with equal scores make a straight line on the ROC curve. A measure that the mails cannot
give, such as a ranking when they are all of one class, is None.
"""

from typing import NamedTuple

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from hamstream.evaluation.simulation import Scored
from hamstream.model.estimator import Floats
from hamstream.model.model import HAM, UNSURE

RESAMPLES = 400
CALIBRATION_BINS = 10


class Summary(Struct, frozen=True):
    messages: int
    ham: int
    spam: int
    one_minus_roca_percent: float | None
    one_minus_roca_interval: tuple[float, float] | None  # 95%, by the bootstrap
    missed_at_tenth: float | None = field(name="spam_missed_percent_at_0.1_ham")
    missed_at_one: float | None = field(name="spam_missed_percent_at_1_ham")
    ham_lost_percent: float | None  # this and the next four: at the thresholds
    spam_missed_percent: float | None
    unsure_percent: float | None
    ham_junked_percent: float | None  # the same as ham lost
    spam_delivered_percent: float | None  # missed or unsure
    log_loss: float  # nats a mail
    calibration_error_percent: float


class Ranking(NamedTuple):
    """How many ham and spam have each distinct score, from the highest score down."""

    ham: NDArray[np.int64]
    spam: NDArray[np.int64]

    def one_minus_roca_percent(self) -> float:
        """The share of (ham, spam) pairs in the wrong order."""
        ham_above = self.ham.cumsum() - self.ham / 2
        return float(100 * (self.spam * ham_above).sum() / self.ham.sum() / self.spam.sum())

    def curve(self) -> tuple[Floats, Floats]:
        """Per cent of ham lost and of spam missed, as the threshold falls."""
        lost, caught = (np.append(0, side.cumsum()) / side.sum() for side in self)
        return 100 * lost, 100 * (1 - caught)

    def missed_percent_at(self, ham_lost_percent: float) -> float:
        lost = np.append(0, self.ham.cumsum())
        allowed = lost[-1] * ham_lost_percent / 100
        last = int(np.searchsorted(lost, allowed, side="right")) - 1
        caught = self.spam[:last].sum() + self.spam[last] * (allowed - lost[last]) / self.ham[last]
        return float(100 * (1 - caught / self.spam.sum()))

    def interval(self) -> tuple[float, float]:
        random = np.random.default_rng(0)
        # A run of scores that hold one class alone ranks as one score, and resamples far faster.
        mix = np.sign(self.ham) - np.sign(self.spam)
        starts = np.flatnonzero(np.append(True, (mix[1:] != mix[:-1]) | (mix[1:] == 0)))
        runs = [np.add.reduceat(side, starts) for side in self]
        samples = (
            Ranking(*(random.multinomial(side.sum(), side / side.sum()) for side in runs))
            for _ in range(RESAMPLES)
        )
        low, high = np.percentile([s.one_minus_roca_percent() for s in samples], [2.5, 97.5])
        return round(float(low), 5), round(float(high), 5)


class Calibration(NamedTuple):
    """An entry for each band of probability that has mail."""

    mails: NDArray[np.int64]
    claimed: Floats  # the mean probability of spam
    actual: Floats  # the share that was spam

    def error_percent(self) -> float:
        return float(100 * np.average(np.abs(self.claimed - self.actual), weights=self.mails))


def rank(scored: Scored) -> Ranking | None:
    is_ham = scored.truths == HAM
    if is_ham.all() or not is_ham.any():
        return None
    distinct, places = np.unique(-scored.scores, return_inverse=True)
    return Ranking(*(np.bincount(places[of], minlength=len(distinct)) for of in (is_ham, ~is_ham)))


def calibrate(scored: Scored) -> Calibration:
    claims = np.exp(-np.logaddexp(0, -scored.scores))
    bands = np.minimum(claims * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(np.int64)
    _, bands, mails = np.unique(bands, return_inverse=True, return_counts=True)
    claimed, actual = (np.bincount(bands, x) / mails for x in (claims, scored.truths != HAM))
    return Calibration(mails, claimed, actual)


def summarize(scored: Scored) -> Summary:
    """The scored must hold at least one mail."""
    truths, scores, verdicts = scored
    is_ham, ranking = truths == HAM, rank(scored)
    return Summary(
        messages=len(truths),
        ham=int(is_ham.sum()),
        spam=int((~is_ham).sum()),
        one_minus_roca_percent=round(ranking.one_minus_roca_percent(), 5) if ranking else None,
        one_minus_roca_interval=ranking.interval() if ranking else None,
        missed_at_tenth=round(ranking.missed_percent_at(0.1), 3) if ranking else None,
        missed_at_one=round(ranking.missed_percent_at(1), 3) if ranking else None,
        ham_lost_percent=_percent(verdicts[is_ham] > HAM),
        spam_missed_percent=_percent(verdicts[~is_ham] == HAM),
        unsure_percent=_percent(verdicts == UNSURE),
        ham_junked_percent=_percent(verdicts[is_ham] > HAM),
        spam_delivered_percent=_percent(verdicts[~is_ham] <= HAM),
        log_loss=round(float(np.logaddexp(0, np.where(is_ham, scores, -scores)).mean()), 5),
        calibration_error_percent=round(calibrate(scored).error_percent(), 3),
    )


def _percent(flags: NDArray[np.bool_]) -> float | None:
    return round(100 * float(flags.mean()), 3) if len(flags) else None
