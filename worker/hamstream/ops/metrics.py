"""Every metric. Label values come from fixed sets, settings and partitions, never from records."""

import bisect
import math
from collections.abc import Sequence

import prometheus_client
from prometheus_client import CollectorRegistry, Counter, Gauge, Metric, ProcessCollector
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.utils import floatToGoString

prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)
Series = dict[tuple[str, ...], int]


class BatchHistogram:
    """Takes a whole batch, because one `observe` for each mail would cost more than scoring it."""

    def __init__(self, name: str, meaning: str, bounds: Sequence[float]) -> None:
        self._name, self._meaning, self._bounds = f"hamstream_{name}", meaning, [*bounds, math.inf]
        self._totals = [0] * len(self._bounds), 0.0  # replaced whole, as another thread reads it

    def observe_all(self, values: list[float]) -> None:
        (counts, total), values = self._totals, sorted(values)
        pairs = zip(counts, self._bounds, strict=True)
        self._totals = [n + bisect.bisect(values, bound) for n, bound in pairs], total + sum(values)

    def collect(self) -> list[Metric]:
        counts, total = self._totals
        buckets = list(zip(map(floatToGoString, self._bounds), counts, strict=True))
        return [HistogramMetricFamily(self._name, self._meaning, buckets, total)]


class JobGauge:
    """A gauge whose first label is the job, and whose series come and go."""

    def __init__(self, name: str, meaning: str, *labels: str) -> None:
        self._gauge = _gauge(name, meaning, "job_name", *labels)
        self._shown: dict[str, Series] = {}

    def show(self, job: str, series: Series) -> None:
        """Replace all of the job's series. The keys are the other labels' values."""
        former, self._shown[job] = self._shown.get(job, {}), series
        for labels in former.keys() - series.keys():
            self._gauge.remove(job, *labels)
        for labels, value in series.items() - former.items():
            self._gauge.labels(job, *labels).set(value)


def _counter(name: str, meaning: str, *labels: str) -> Counter:
    return Counter(name, meaning, labels, "hamstream", registry=REGISTRY)


def _gauge(name: str, meaning: str, *labels: str) -> Gauge:
    return Gauge(name, meaning, labels, "hamstream", registry=REGISTRY)


VERDICTS = _counter("verdicts", "Verdicts that Kafka acknowledged.", "label")
TENANT_VERDICTS = _counter(
    "tenant_verdicts", "Verdicts of the tenants in the setting metrics.tenants.", "tenant", "label"
)
DAMAGED = _counter("damaged_mails", "Mails that were broken or past a limit.", "damage")
SCORES = BatchHistogram(
    "verdict_score",
    "Log-odds that a mail is not ham.",
    (-20, -12, -8, -5, -3, -1, 0, 1, 3, 5, 8, 12, 20),
)
LATENCY = BatchHistogram(
    "verdict_latency_seconds",
    "From an event's timestamp to its verdict's acknowledgement.",
    (0.0025, 0.005, 0.01, 0.015, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600),
)
REGISTRY.register(SCORES)
REGISTRY.register(LATENCY)

DOOR_MAILS = _counter("door_mails", "Mails that came to a door.", "door", "outcome")
DOOR_WAITING = _gauge("door_waiting_events", "Answered mails that have yet to be published.")
DOOR_UNPUBLISHED = _counter(
    "door_unpublished_events", "Answered mails that will never be published.", "reason"
)

RECORDS = _counter("records", "Records that a job has finished.", "job_name")
TOMBSTONES = _counter("tombstones", "Records with a null value, which are skipped.", "job_name")
EXPIRED = _counter("expired_records", "Offsets that left Kafka before they were read.", "job_name")
DEAD_LETTERS = _counter("dead_letters", "Records that a job could not use.", "job_name", "reason")
LAG = JobGauge("lag_records", "Offsets that a job has yet to finish.", "partition")
PAUSED = _gauge("job_paused", "1 while a job waits for Kafka, Redis or a model.", "job_name")

FEEDBACK = _counter("feedback", "What became of labels.", "outcome")
HELD = _counter("held_labels", "Labels that a limit kept out of the counts.", "reason")
HELD_REPORTERS = _gauge("held_reporters", "Reporters with a label that was held in the last hour.")
SELF_LABELS = _counter("self_labels", "Self-labels that the learner has read.")
KNOWN_WRONG = _gauge("known_mail_wrong_ratio", "The share of known mail that the model has wrong.")
REPORTS = _counter("reports", "Reports, by the verdict that their mail got.", "label", "verdict")
TENANT_REPORTS = _counter(
    "tenant_reports",
    "The same, for the tenants in the setting metrics.tenants.",
    "tenant",
    "label",
    "verdict",
)
UNJOINED_REPORTS = _counter(
    "unjoined_reports",
    "Reports whose verdict was not found, by the class that the model held likeliest.",
    "label",
    "predicted",
)

MODEL_VERSION = JobGauge("model_version", "The next journal offset of the model in use.")
MODEL_TOKENS = JobGauge("model_tokens", "Tokens in the model in use.")
MODEL_LABELS = JobGauge("model_labels", "Labels in the model in use.", "label")
MODEL_INFO = JobGauge("model_info", "1 for the model in use.", "model", "kind")
MODEL_BEHIND = _gauge("model_behind_labels", "Journal records that the scorer's copy lacks.")
MODEL_STALE = _gauge("model_stale", "1 while the scorer cannot follow the active model.", "reason")
MODEL_LOADS = _counter("model_loads", "Snapshots loaded from Redis.", "job_name")
UPGRADE_LEFT = _gauge("upgrade_left_records", "Journal records that an upgrade has yet to learn.")

KAFKA_ERRORS = _counter("kafka_errors", "Kafka calls that failed or timed out.")
REDIS_ERRORS = _counter("redis_errors", "Redis calls that failed or timed out.")
RESTARTS = _counter("process_restarts", "Child processes that died and were started again.")
BUILD = _gauge("build_info", "1 for the running release.", "version", "algorithm")
