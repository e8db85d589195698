"""Bernoulli and multinomial naive Bayes, as in the textbooks.

Every label counts once. The vocabulary is the table's tokens, and other tokens are ignored.
Sums over the whole vocabulary are kept as integers, so they do not depend on its history.
"""

import math
import weakref
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from hamstream.mail.batches import Tokens
from hamstream.model.estimator import Floats, LabelCounts
from hamstream.model.slots import Counts, Keys
from hamstream.model.table import Table
from hamstream.model.wire import MAX_COUNT

TINY = 1e-12  # stands in for a count of 0, so that every score is finite

_log: Callable[[Floats], Floats] = np.log


def log_joint(log_priors: Floats, terms: Floats, offsets: NDArray[np.int64]) -> Floats:
    """Bayes' rule before its division: each mail's log-likelihoods, added to the priors."""
    mails = len(offsets) - 1
    mail_of = np.repeat(np.arange(mails), np.diff(offsets))
    sums = [np.bincount(mail_of, column, mails) for column in terms.T]
    joint: Floats = log_priors + np.stack(sums, axis=1)
    return joint


class _Textbook(ABC):
    needs_all_counts = True
    max_count = MAX_COUNT

    def __init__(self, table: Table, labels: list[int], smoothing: float) -> None:
        self._table = table
        self._labels = labels
        self._smoothing = max(smoothing, TINY)
        self._vocabulary = 0
        me = weakref.proxy(self)  # a cycle would keep a replaced model's table in memory
        table.on_write = lambda old, new: me.update_sums(old, new)

    def compute_log_odds(self, tokens: Tokens, layers: Keys, terms: Floats | None = None) -> Floats:
        span = slice(tokens.offsets[0], tokens.offsets[-1])
        counts = self._table.read(self._table.keys(tokens.hashes[span]))
        known = counts.any(axis=1, keepdims=True)
        token_terms = np.where(known, self._terms(counts, tokens.repeats[span, None]), 0.0)
        if terms is not None:
            terms[:] = token_terms
        return log_joint(self._empty_mail(), token_terms, tokens.offsets)

    def compute_prior_correction(self, trusted_counts: LabelCounts) -> Floats:
        return np.zeros(trusted_counts.shape)

    def _empty_mail(self) -> Floats:
        labels = np.maximum(self._labels, TINY)
        return _log(labels / labels.sum())

    def update_sums(self, old: Counts, new: Counts) -> None:
        self._vocabulary += int(new.any(axis=1).sum()) - int(old.any(axis=1).sum())

    @abstractmethod
    def _terms(self, counts: Counts, repeats: NDArray[np.uint16]) -> Floats: ...


class Multinomial(_Textbook):
    """A count is how often the token occurred in the class's mails."""

    def __init__(self, table: Table, labels: list[int], smoothing: float) -> None:
        super().__init__(table, labels, smoothing)
        self._totals = np.zeros(table.classes, np.int64)

    def get_increments(self, mail: Tokens) -> Counts:
        return mail.repeats.astype(np.uint32)

    def _terms(self, counts: Counts, repeats: NDArray[np.uint16]) -> Floats:
        totals = self._totals + self._smoothing * max(self._vocabulary, 1)
        return _log((counts + self._smoothing) / totals) * repeats

    def update_sums(self, old: Counts, new: Counts) -> None:
        super().update_sums(old, new)
        self._totals += new.sum(axis=0, dtype=np.int64) - old.sum(axis=0, dtype=np.int64)


class Bernoulli(_Textbook):
    """A count is how many of the class's mails had the token. Absent tokens are evidence too."""

    def __init__(self, table: Table, labels: list[int], smoothing: float) -> None:
        super().__init__(table, labels, smoothing)
        # For each class, how many tokens have each count. Sums over the vocabulary then are short.
        self._histograms: list[Counter[int]] = [Counter() for _ in labels]
        self._all_absent: tuple[list[int], Floats] | None = None

    def get_increments(self, mail: Tokens) -> int:
        return 1

    def _terms(self, counts: Counts, repeats: NDArray[np.uint16]) -> Floats:
        without = np.maximum(np.array(self._labels) - counts, 0)
        return _log((counts + self._smoothing) / (without + self._smoothing))

    def _empty_mail(self) -> Floats:
        if self._all_absent is None or self._all_absent[0] != self._labels:
            sums = [
                self._absent(*pair) for pair in zip(self._labels, self._histograms, strict=True)
            ]
            self._all_absent = list(self._labels), np.array(sums)
        return super()._empty_mail() + self._all_absent[1]

    def _absent(self, mails: int, histogram: Counter[int]) -> float:
        counts = np.array([0, *histogram])
        tokens = np.array([self._vocabulary - histogram.total(), *histogram.values()])
        chances = (np.maximum(mails - counts, 0) + self._smoothing) / (mails + 2 * self._smoothing)
        return math.fsum((tokens * np.log(chances)).tolist())

    def update_sums(self, old: Counts, new: Counts) -> None:
        super().update_sums(old, new)
        self._all_absent = None
        for histogram, before, after in zip(self._histograms, old.T, new.T, strict=True):
            moved = before != after
            for sign, side in ((1, after[moved]), (-1, before[moved])):
                counts, tokens = np.unique(side[side > 0], return_counts=True)
                for count, number in zip(counts.tolist(), tokens.tolist(), strict=True):
                    histogram[count] += sign * number
                    if not histogram[count]:
                        del histogram[count]
