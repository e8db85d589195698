"""Counts reports by the verdict that their mail got. It runs beside the learner, not in its way."""

import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hamstream.engine.servers import Servers
from hamstream.engine.verdicts_at import VerdictFinder
from hamstream.errors import Retry, Stop
from hamstream.learning.processor import Decision
from hamstream.mail.journal import Label
from hamstream.mail.records import Source
from hamstream.ops import metrics
from hamstream.ops.clock import sleep_until_next
from hamstream.ops.logs import log

_MAX_WAITING = 20_000
_MAX_AGE_MS = 3_600_000  # an older report was imported, and says nothing of this hour
_POLL_SECONDS = 0.5


class _Report(NamedTuple):
    source: Source
    label: str
    predicted: str


class ReportCounter:
    def __init__(self, servers: Servers) -> None:
        self._servers = servers
        self._tenants = servers.settings.metrics.tenants
        self._waiting: list[_Report] = []

    def show_zeros(self, classes: Sequence[str]) -> None:
        """Prometheus misses the first rise of a series that did not start at zero."""
        for label in classes:
            for predicted in classes:
                metrics.UNJOINED_REPORTS.labels(label, predicted)
            for verdict in (*classes, "unsure"):
                metrics.REPORTS.labels(label, verdict)
                for tenant in self._tenants:
                    metrics.TENANT_REPORTS.labels(tenant, label, verdict)

    def add(self, decisions: Iterable[tuple[Label, Decision]]) -> None:
        oldest_ms = time.time() * 1000 - _MAX_AGE_MS
        for label, (result, predicted, _) in decisions:
            is_new = result in ("learned", "relabelled", "held") and label.time_ms >= oldest_ms
            if label.is_report and is_new and predicted:
                if label.source and len(self._waiting) < _MAX_WAITING:
                    self._waiting.append(_Report(label.source, label.label, predicted))
                else:
                    metrics.UNJOINED_REPORTS.labels(label.label, predicted).inc()

    async def run(self) -> None:
        servers = self._servers
        async with VerdictFinder(servers.cluster, servers.settings.topic("verdicts")) as finder:
            while True:
                await sleep_until_next(_POLL_SECONDS)
                reports, self._waiting = self._waiting, []
                reports.sort(key=lambda it: (it.source.partition, it.source.offset), reverse=True)
                try:
                    while reports:
                        await self._count(finder, reports[-1])
                        reports.pop()
                except (Retry, Stop) as error:  # a metric must not stop the learner
                    log.warning("cannot look up verdicts", job="learner", detail=str(error))
                    for it in reports:
                        metrics.UNJOINED_REPORTS.labels(it.label, it.predicted).inc()

    async def _count(self, finder: VerdictFinder, report: _Report) -> None:
        given = await finder.find(report.source)
        # Another program may write verdicts too, and must not choose our label values.
        classes = self._servers.catalog.classes
        if given is None or given.verdict.label not in ("unsure", *classes):
            metrics.UNJOINED_REPORTS.labels(report.label, report.predicted).inc()
            return
        metrics.REPORTS.labels(report.label, given.verdict.label).inc()
        if (tenant := given.verdict.tenant) in self._tenants:
            metrics.TENANT_REPORTS.labels(tenant, report.label, given.verdict.label).inc()
