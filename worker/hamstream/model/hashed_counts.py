"""A fixed-size array of weighted counts, in which tokens whose hashes collide share a row.

Nothing is ever pruned, so its contents are the sum of what was added, in any order.
"""

import numpy as np
from numpy.typing import NDArray

from hamstream.mail.batches import Tokens
from hamstream.model.estimator import Floats
from hamstream.model.log_odds import fill_log_odds_by_row, get_score_parameters
from hamstream.model.parameters import Parameters
from hamstream.model.slots import Keys

_ROW_COUNT = 1 << 21


class HashedCounts:
    """Each `salt` selects separate counts in the same array."""

    def __init__(self, class_count: int, parameters: Parameters) -> None:
        self._rows = np.zeros((_ROW_COUNT, class_count), np.int32)
        self._score_parameters = get_score_parameters(parameters)

    def add_weight(self, hashes: Keys, class_index: int, weight: int, salt: int) -> None:
        """Add `weight`, which may be negative, to one class's count of each of `hashes`."""
        np.add.at(self._rows[:, class_index], _get_row_indexes(hashes, salt), np.int32(weight))

    def read_counts(self, hashes: Keys, salt: int) -> NDArray[np.int32]:
        """Return a row for each of `hashes`, with a column for each class."""
        return self._rows[_get_row_indexes(hashes, salt)]

    def compute_log_odds(self, tokens: Tokens, salt: int) -> Floats:
        """Return the log-odds against ham of each mail and class."""
        log_odds = np.zeros((len(tokens.offsets) - 1, self._rows.shape[1]))
        mails = tokens.hashes, tokens.offsets
        fill_log_odds_by_row(self._rows, np.uint64(salt), self._score_parameters, *mails, log_odds)
        return log_odds


def _get_row_indexes(hashes: Keys, salt: int) -> NDArray[np.int64]:
    return ((hashes ^ np.uint64(salt)) & np.uint64(_ROW_COUNT - 1)).view(np.int64)
