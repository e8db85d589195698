"""Kernels that turn weighted counts into log-odds. docs/scoring.md gives the formula.

- Each class is compared with ham, whose own log-odds are 0.
- Only + - * / and sqrt are used, and terms are summed as fixed-point integers, so the loops can be
  vectorised and still give the same bits on every CPU.
"""

import numpy as np
from numpy.typing import NDArray

from hamstream.model.estimator import Floats
from hamstream.model.layer_filter import Bits, may_have, row_of
from hamstream.model.parameters import Parameters
from hamstream.model.slots import (
    KEY_CELLS,
    Cells,
    Keys,
    Region,
    find,
    find_all,
    owned_key,
    prefetch_key,
)
from hamstream.native.jit import kernel

Singles = NDArray[np.float32]
Slots = NDArray[np.uint32]
Offsets = NDArray[np.int64]
FixedPointTerms = NDArray[np.int32]
ScoreParameters = tuple[float, float, float, float, float, float, float]

_FIXED_POINT_SCALE = 1024
_MAX_FIXED_POINT = np.float32(1 << 30)
_ZERO, _ONE, _FOUR, _SIX = np.float32(0), np.float32(1), np.float32(4), np.float32(6)


def get_score_parameters(parameters: Parameters) -> ScoreParameters:
    """Return the scoring values of `parameters` as a tuple, which kernels accept quickly."""
    return (
        float(parameters.smoothing),
        float(parameters.agreement_scale),
        float(parameters.position_scale),
        float(parameters.ham_discount),
        float(parameters.max_log_odds),
        float(parameters.neutral_mass),
        float(parameters.neutral_mass_per_token),
    )


@kernel
def fill_log_odds(
    cells: Cells,
    bucket_count: int,
    layer_region: Region,
    layer_filter: Bits,
    layers: Keys,
    parameters: ScoreParameters,
    hashes: Keys,
    offsets: Offsets,
    log_odds: Floats,
    all_terms: Floats,
) -> None:
    """Fill in `log_odds` from the count table, and `all_terms` unless it is empty.

    `layers` has a tenant's hash or 0 for each mail, or one for all. That layer's counts are added.
    """
    mail_count, class_count = log_odds.shape
    position_weights, neutral_masses = _compute_position_weights(offsets, parameters)
    max_length = len(position_weights)
    slots, terms = np.empty(max_length, np.uint32), np.empty(max_length, np.int32)
    ham, counts = np.empty(max_length, np.float32), np.empty(max_length, np.float32)
    layer_slots = np.empty((2, max_length + 1), np.uint32)
    for i in range(mail_count):
        length, layer = offsets[i + 1] - offsets[i], layers[min(i, len(layers) - 1)]
        mail, hit_count = hashes[offsets[i] : offsets[mail_count]], 0
        positions, filter_row = layer_slots[0], row_of(layer_filter, layer)
        for t in range(length if layer else 0):
            positions[np.uint64(hit_count)] = t
            hit_count += may_have(filter_row, mail[np.uint64(t)] ^ layer)
        for n in range(hit_count):
            prefetch_key(cells, owned_key(mail[positions[n]], layer, layer_region))
        find_all(cells, bucket_count, mail, slots[:length])
        for n in range(hit_count):
            layer_slots[1, n] = find(cells, owned_key(mail[positions[n]], layer, layer_region))
        _gather_counts(cells, slots[:length], layer_slots[:, :hit_count], 0, ham)
        for c in range(1, class_count):
            _gather_counts(cells, slots[:length], layer_slots[:, :hit_count], c, counts)
            total, scale = _sum_terms(
                counts, ham, position_weights[:length], neutral_masses[length], parameters, terms
            )
            log_odds[i, c] = total * scale
            for t in range(length if len(all_terms) else 0):
                all_terms[offsets[i] - offsets[0] + t, c] = terms[t] * scale


@kernel
def fill_log_odds_by_row(
    rows: NDArray[np.int32],
    salt: np.uint64,
    parameters: ScoreParameters,
    hashes: Keys,
    offsets: Offsets,
    log_odds: Floats,
) -> None:
    """Fill in `log_odds` from `rows`, which the low bits of each token's hash ^ `salt` index."""
    position_weights, neutral_masses = _compute_position_weights(offsets, parameters)
    max_length, mask = len(position_weights), np.uint64(len(rows) - 1)
    ham, counts = np.empty(max_length, np.float32), np.empty(max_length, np.float32)
    terms = np.empty(max_length, np.int32)
    for i in range(len(log_odds)):
        mail = hashes[offsets[i] : offsets[i + 1]]
        length = len(mail)
        for c in range(1, rows.shape[1]):
            for t in range(length):
                row = (mail[t] ^ salt) & mask
                ham[t], counts[t] = rows[row, 0], rows[row, np.uint64(c)]
            total, scale = _sum_terms(
                counts, ham, position_weights[:length], neutral_masses[length], parameters, terms
            )
            log_odds[i, c] = total * scale


@kernel
def _compute_position_weights(
    offsets: Offsets, parameters: ScoreParameters
) -> tuple[Singles, Floats]:
    """Return the weight of each position in the longest mail, and each length's neutral mass."""
    _, _, position_scale, _, _, neutral_mass, mass_per_token = parameters
    max_length, scale = 0, np.float32(position_scale)
    for i in range(len(offsets) - 1):
        max_length = max(max_length, offsets[i + 1] - offsets[i])
    weights, neutral_masses = np.empty(max_length, np.float32), np.empty(max_length + 1)
    neutral_masses[0] = neutral_mass
    for position in range(max_length):
        squared = scale / (scale + np.float32(position))
        weights[position] = np.sqrt(squared)
        neutral_masses[position + 1] = neutral_masses[position] + mass_per_token * squared
    return weights, neutral_masses


@kernel
def _gather_counts(
    cells: Cells, slots: Slots, layer_slots: Slots, class_index: int, counts: Singles
) -> None:
    """`layer_slots` has the positions of the layer's tokens in the mail, and then their slots."""
    column = np.uint64(KEY_CELLS + class_index)
    for t in range(len(slots)):
        counts[t] = np.float32(cells[slots[t], column])
    for n in range(layer_slots.shape[1]):
        counts[layer_slots[0, n]] += np.float32(cells[layer_slots[1, n], column])


@kernel
def _sum_terms(
    counts: Singles,
    ham: Singles,
    position_weights: Singles,
    neutral_mass: float,
    parameters: ScoreParameters,
    terms: FixedPointTerms,
) -> tuple[int, float]:
    """Fill in `terms`. Return their sum, and the factor that converts a term to log-odds."""
    smoothing, agreement_scale, _, ham_discount, max_log_odds, _, _ = parameters
    prior, rate = np.float32(smoothing), np.float32(1 / agreement_scale)
    discount = np.float32(ham_discount)
    total = mass = np.int64(0)
    for t in range(len(position_weights)):
        term = _compute_strength(counts[t], ham[t], prior, rate) * position_weights[t]
        term = max(-_MAX_FIXED_POINT, min(_MAX_FIXED_POINT, term * np.float32(_FIXED_POINT_SCALE)))
        terms[t] = np.int32(term * (discount if term < _ZERO else _ONE))
        total += terms[t]
        mass += np.int32(abs(term))
    return int(total), max_log_odds / (float(mass) + neutral_mass * _FIXED_POINT_SCALE)


@kernel
def _compute_strength(
    count: np.float32, ham: np.float32, smoothing: np.float32, agreement_rate: np.float32
) -> np.float32:
    """Return a token's log-ratio of `count` to `ham`, times the agreement of its labels."""
    difference, top, bottom = count - ham, count + smoothing, ham + smoothing
    # Borchardt's formula for the logarithm.
    log_ratio = _SIX * difference / (top + bottom + _FOUR * np.sqrt(top * bottom))
    agreement = _ONE + abs(difference) * agreement_rate
    frequency = _ONE + (count + ham) * agreement_rate
    return np.float32(log_ratio * agreement * agreement / np.sqrt(frequency))
