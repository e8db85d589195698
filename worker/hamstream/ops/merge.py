"""Makes one scrape of several processes: counts add up, and gauges get a `process` label."""

from collections.abc import Iterable, Mapping

from prometheus_client import Metric

_ADDITIVE = ("counter", "histogram")


def merge(processes: Mapping[str, Iterable[Metric]]) -> list[Metric]:
    merged: dict[str, Metric] = {}
    values: dict[tuple[str, str, tuple[tuple[str, str], ...]], float] = {}
    for process, families in processes.items():
        for family in families:
            merged.setdefault(family.name, Metric(family.name, family.documentation, family.type))
            own = {} if family.type in _ADDITIVE else {"process": process}
            for sample in family.samples:
                series = family.name, sample.name, tuple((sample.labels | own).items())
                values[series] = values.get(series, 0) + sample.value
    for (name, sample_name, labels), value in values.items():
        merged[name].add_sample(sample_name, dict(labels), value)
    return list(merged.values())


def lasting(families: Iterable[Metric]) -> list[Metric]:
    """The counters and histograms, which still count after their process has ended."""
    return [family for family in families if family.type in _ADDITIVE]
