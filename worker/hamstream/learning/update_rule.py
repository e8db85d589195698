"""The one update rule, and the choice of samples to replay it on. These functions change nothing.

    weight = clip(weight + learning_rate * (target_margin - margin), min_weight, max_weight)

This is the coordinate step of a soft-margin SVM, applied through the naive Bayes score.
"""

from collections.abc import Sequence

from hamstream.learning.samples import Sample
from hamstream.learning.votes import LabelSource
from hamstream.model.parameters import Parameters

# Large primes, which spread the replayed samples over a pool of any size.
_OFFSET_STRIDE, _ROUND_STRIDE = 2_654_435_761, 1_000_000_007


def compute_margin(log_odds: list[float], class_index: int) -> float:
    """Return the log-odds of `class_index` against the likeliest other class."""
    return log_odds[class_index] - max(log_odds[:class_index] + log_odds[class_index + 1 :])


def compute_weight(sample: Sample, weight: int, margin: float, parameters: Parameters) -> int:
    """Return the next weight of `sample`, from its present `weight` and `margin`.

    A large weight falls by half at most. In a young model, it would else alternate with 0.
    """
    is_user_label = sample.state.vote.source == LabelSource.USER
    targets = parameters.user_target_margin if is_user_label else parameters.target_margin
    step = round(parameters.learning_rate * (targets[sample.class_index > 0] - margin))
    min_weight = weight // 2 if weight >= 2 * parameters.min_weight_change else 0
    new_weight = min(sample.state.max_weight, max(min_weight, weight + step))
    return weight if abs(new_weight - weight) < parameters.min_weight_change else new_weight


def compute_round_count(weight_change: int, base_rounds: int, parameters: Parameters) -> int:
    """Return the number of replay rounds after a record that changed weights by that much."""
    round_count = base_rounds + round(parameters.replay_rounds_per_weight * weight_change)
    return min(round_count, parameters.max_replay_rounds)


def select_replay_samples(
    pools: Sequence[list[Sample]], round_count: int, offset: int
) -> list[Sample]:
    """Return up to `round_count` distinct samples of each pool, chosen by the journal `offset`."""
    start = offset * _OFFSET_STRIDE
    return [
        pool[(start + round_index * _ROUND_STRIDE) % len(pool)]
        for round_index in range(round_count)
        for pool in pools
        if round_index < len(pool)
    ]
