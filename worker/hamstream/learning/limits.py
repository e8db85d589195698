"""The limits on the weight of users' labels. These functions change nothing.

A user's sample may reach `max_weight` times three factors: its own plausibility, one for its
reporter's recent labels, and one for everybody's recent labels of its class.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from hamstream.learning.samples import Sample
from hamstream.learning.votes import HoldReason
from hamstream.model import exact
from hamstream.model.parameters import Parameters
from hamstream.model.slots import Keys


class Usage(NamedTuple):
    """What some labels count toward the limits."""

    label_count: float = 0  # without confirmations
    implausible_count: float = 0


class Limit(NamedTuple):
    factor: float
    reason: HoldReason


class WeightBound(NamedTuple):
    sample: Sample
    max_weight: int
    held_for: HoldReason | None


def compute_implausibility(
    reference_margin: float, corroboration: float, parameters: Parameters
) -> float:
    """Return a value near 1 for a label that the reference contradicts and nobody corroborates."""
    excess = reference_margin - parameters.plausibility_midpoint
    contradiction = 1 / (1 + exact.exp(excess / parameters.plausibility_scale))
    return contradiction * _compute_attenuation(corroboration, parameters.corroboration_share, 4)


def compute_corroboration(
    sample: Sample, undisputed: Keys, reports: Sequence[Sample], old_mails: Sequence[Sample]
) -> float:
    """Return the median share of the tokens of `sample` that are novel and occur in a report.

    A token is novel if it is among the `undisputed` ones, and in none of `old_mails`. Reports on a
    campaign share such tokens. Wrong labels on unrelated mail do not.
    """
    novel = set(undisputed.tolist()).difference(*(old.mail.hashes.tolist() for old in old_mails))
    counts = [len(novel.intersection(report.mail.hashes.tolist())) for report in reports]
    return statistics.median_low(counts) / len(sample.mail.hashes) if counts and novel else 0


def compute_lowered_bounds(
    reporter_samples: Sequence[Sample], class_samples: Sequence[Sample], parameters: Parameters
) -> Iterator[WeightBound]:
    """Yield a bound for each sample whose `max_weight` must fall.

    `reporter_samples` are one reporter's within the reporter window. `class_samples` are all users'
    samples of one class within the flood window.
    """
    reporter_limit = _compute_reporter_limit(reporter_samples, parameters)
    limits = {sample: [reporter_limit] for sample in reporter_samples}
    flood_factors = compute_flood_factors(class_samples, parameters)
    for sample in class_samples:
        flood_limit = Limit(flood_factors[sample.state.vote.tenant], "flood")
        limits.setdefault(sample, []).append(flood_limit)
    for sample, sample_limits in limits.items():
        if sample.state.vote.held_for:
            continue
        factor = math.prod(limit.factor for limit in sample_limits)
        max_weight = round(parameters.max_weight * factor * (1 - sample.state.implausibility))
        if factor < parameters.hold_factor:
            yield WeightBound(sample, 0, min(sample_limits).reason)
        elif max_weight < sample.state.max_weight:
            yield WeightBound(sample, max_weight, None)


def compute_flood_factors(
    class_samples: Sequence[Sample], parameters: Parameters, further_tenants: Iterable[int] = ()
) -> dict[int, float]:
    """Return the flood factor for each tenant of `class_samples`, and for `further_tenants`.

    `class_samples` must not be empty.
    """
    usages = _compute_flood_usages(class_samples, parameters, further_tenants)
    implausible_limit = parameters.flood_implausible_limit[class_samples[0].class_index > 0]
    return {
        tenant: _compute_attenuation(usage.implausible_count, implausible_limit, 4)
        * _compute_attenuation(usage.label_count, parameters.flood_label_limit, 1)
        for tenant, usage in usages.items()
    }


def _compute_reporter_limit(samples: Sequence[Sample], parameters: Parameters) -> Limit:
    """Confirmations raise the limits: a reporter who labels in bulk gives mostly those."""
    label_count, implausible_count = _sum_usages(map(_get_usage, samples))
    credit = 1 + parameters.confirmation_credit * (len(samples) - label_count)
    strikes = _compute_attenuation(
        implausible_count, credit * parameters.reporter_implausible_limit, 4
    )
    too_many = _compute_attenuation(label_count, credit * parameters.reporter_label_limit, 2)
    return Limit(strikes * too_many, "strikes" if strikes < too_many else "too_many")


def _compute_flood_usages(
    samples: Sequence[Sample], parameters: Parameters, further_tenants: Iterable[int]
) -> dict[int, Usage]:
    """Return the usage of `samples` as each of their tenants, and `further_tenants`, sees it.

    Each of the tenant's reporters adds at most `flood_share_limit`, and so does each other tenant.
    One account or one tenant therefore cannot have everybody's labels held.
    """
    groups: dict[int, dict[int, list[Usage]]] = {key: defaultdict(list) for key in further_tenants}
    for sample in samples:
        reporters = groups.setdefault(sample.state.vote.tenant, defaultdict(list))
        reporters[sample.state.reporter].append(_get_usage(sample))
    cap = parameters.flood_share_limit
    internal = {
        tenant: _sum_usages(_sum_usages(usages, cap) for usages in reporters.values())
        for tenant, reporters in groups.items()
    }
    external = {tenant: _sum_usages([usage], cap) for tenant, usage in internal.items()}
    total = _sum_usages(external.values())
    return {
        tenant: Usage(*(a - b + c for a, b, c in zip(total, external[tenant], usage, strict=True)))
        for tenant, usage in internal.items()
    }


def _get_usage(sample: Sample) -> Usage:
    return Usage(not sample.state.is_confirmation, sample.state.implausibility)


def _sum_usages(usages: Iterable[Usage], cap: float = math.inf) -> Usage:
    return Usage(*(min(cap, sum(column)) for column in zip(*usages, strict=True)))


def _compute_attenuation(level: float, limit: float, exponent: int) -> float:
    """Return a factor that falls from 1 as `level` rises, and is one half at `limit`.

    It multiplies, since the C library's `pow` does not give the same bits on every CPU.
    """
    return 1 / (1 + math.prod([level / limit] * exponent))
