"""The interface of a kind of model: how counts become log-odds, and what a label adds to them."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from hamstream.mail.batches import Tokens
from hamstream.model.slots import Counts, Keys

Floats = NDArray[np.float64]
LabelCounts = NDArray[np.int64]  # a row for each mail or one for all, and a column for each class


class Estimator(Protocol):
    needs_all_counts: bool  # whether a score depends on tokens that the mail lacks
    max_count: int

    def compute_log_odds(self, tokens: Tokens, layers: Keys, terms: Floats | None = None) -> Floats:
        """Return the log-probability of each mail and class, up to a constant for each mail.

        `layers` has a tenant's hash or 0 for each mail, or one for all. If `terms` is given, it
        receives a row for each token with that token's part of each class's log-odds.
        """

    def compute_prior_correction(self, trusted_counts: LabelCounts) -> Floats:
        """Return what a verdict adds to each class's log-odds, for each row of counts."""

    def get_increments(self, mail: Tokens) -> Counts | int:
        """Return what one unit of weight adds to the count of each token of `mail`."""
