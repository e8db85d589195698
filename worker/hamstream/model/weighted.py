"""The `weighted` kind: naive Bayes on counts that are sums of sample weights.

`hamstream.learning` chooses the weights. docs/scoring.md explains the formula.
"""

import numpy as np

from hamstream.mail.batches import Tokens
from hamstream.model.estimator import Floats, LabelCounts
from hamstream.model.layers import Layers
from hamstream.model.log_odds import fill_log_odds, get_score_parameters
from hamstream.model.parameters import Parameters
from hamstream.model.slots import Keys
from hamstream.model.table import Table

_NO_TERMS = np.zeros((0, 0))


class Weighted:
    needs_all_counts = False
    max_count = 1 << 24

    def __init__(self, table: Table, layers: Layers, parameters: Parameters) -> None:
        self._table, self._layer_region = table, layers.region
        self._score_parameters = get_score_parameters(parameters)
        self._ham_correction, self._other_correction = parameters.max_prior_correction
        self._prior_label_count = parameters.prior_label_count

    def compute_log_odds(self, tokens: Tokens, layers: Keys, terms: Floats | None = None) -> Floats:
        table = self._table
        log_odds = np.zeros((len(tokens.offsets) - 1, table.classes))
        fill_log_odds(
            table.cells,
            table.buckets,
            self._layer_region,
            table.layer_filter.bits,
            layers,
            self._score_parameters,
            tokens.hashes,
            tokens.offsets,
            log_odds,
            _NO_TERMS if terms is None else terms,
        )
        return log_odds

    def compute_prior_correction(self, trusted_counts: LabelCounts) -> Floats:
        """The fewer trusted labels a class has, the more of its mail is unfamiliar to the model."""
        unfamiliarity = self._prior_label_count / (trusted_counts + 1)
        excess = np.clip(unfamiliarity - unfamiliarity[:, :1], -1, 1)
        corrections: Floats = excess * np.where(
            excess > 0, self._other_correction, self._ham_correction
        )
        return corrections

    def get_increments(self, mail: Tokens) -> int:
        return 1
