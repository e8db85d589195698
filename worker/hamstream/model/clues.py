"""Picks each mail's clues: the tokens that have the largest parts in its score."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hamstream.model.estimator import Floats
from hamstream.native.jit import kernel


class Clues(NamedTuple):
    """Mail i has those from offsets[i] to offsets[i + 1], the strongest first."""

    places: NDArray[np.int64]  # among its mail's hashes
    weights: Floats  # log-odds, for the mail's likeliest other class against ham
    offsets: NDArray[np.int64]


@kernel
def strongest(
    terms: Floats, evidence: Floats, token_offsets: NDArray[np.int64], count: int
) -> tuple[NDArray[np.int64], Floats, NDArray[np.int64]]:
    """The fields of Clues. Of equally strong tokens, the earlier comes first."""
    mails = len(evidence)
    places, weights = np.empty(mails * count + 1, np.int64), np.empty(mails * count + 1)
    offsets = np.zeros(mails + 1, np.int64)
    for i in range(mails):
        rival = 1
        for c in range(2, evidence.shape[1]):
            rival = c if evidence[i, c] > evidence[i, rival] else rival
        first = end = offsets[i]
        least = 0.0
        for place in range(token_offsets[i + 1] - token_offsets[i]):
            row = token_offsets[i] - token_offsets[0] + place
            weight = terms[row, rival] - terms[row, 0]
            if abs(weight) > least:
                at = end
                while at > first and abs(weights[at - 1]) < abs(weight):
                    places[at], weights[at] = places[at - 1], weights[at - 1]
                    at -= 1
                places[at], weights[at] = place, weight
                end = min(end + 1, first + count)
                least = abs(weights[end - 1]) if end == first + count else 0.0
        offsets[i + 1] = end
    return places[: offsets[mails]], weights[: offsets[mails]], offsets
