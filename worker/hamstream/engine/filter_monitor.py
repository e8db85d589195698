"""Measures the signs of a failing filter, and stores them for `status`, `doctor` and metrics."""

import time
from collections.abc import Iterable

from msgspec.structs import replace

from hamstream.engine.learning import Trainer
from hamstream.engine.servers import Servers
from hamstream.evaluation.verdict_shares import VerdictCounter
from hamstream.ops import metrics
from hamstream.store.counts import FilterHealth, Head

_KNOWN_MAIL_SECONDS = 30  # scoring all known mail takes about 20 ms
_HELD_WINDOW_MS = 3_600_000


class FilterMonitor:
    """The verdict counts outlast a change of model, so that a bad new model shows as a shift."""

    def __init__(self, servers: Servers) -> None:
        self._servers = servers
        self._counter: VerdictCounter | None = None
        self._health = FilterHealth()
        self._stored: tuple[str, FilterHealth] | None = None  # with its model's name
        self._checked_head: Head | None = None
        self._checked_seconds = -float("inf")

    def reset(self) -> None:
        """Discard all state, because another learner takes over."""
        self._counter = self._checked_head = None
        metrics.KNOWN_WRONG.set(0)
        metrics.HELD_REPORTERS.set(0)

    def count_verdicts(self, labels: Iterable[str]) -> None:
        if self._counter:
            self._counter.add(labels, int(time.time() * 1000))

    async def store_health(self, trainer: Trainer) -> None:
        """Measure the model of `trainer`, and write the result to Redis if it has changed."""
        definition, samples = trainer.copy.definition, trainer.processor.ledger.samples
        store = self._servers.store(definition)
        if self._counter is None:
            self._counter = VerdictCounter((await store.read_health()).hourly_counts)
        self._check_known_mail(trainer)
        since_ms = int(time.time() * 1000) - _HELD_WINDOW_MS
        health = replace(
            self._health,
            held_reporters=len(samples.find_held_reporters(since_ms)),
            verdict_shares=self._counter.compute_shares(),
            hourly_counts={hour: dict(row) for hour, row in self._counter.hourly_counts.items()},
        )
        metrics.KNOWN_WRONG.set(health.known_mails_wrong / max(health.known_mails, 1))
        metrics.HELD_REPORTERS.set(health.held_reporters)
        if self._stored != (definition.name, health):
            await store.write_health(health)
            self._stored = definition.name, health

    def _check_known_mail(self, trainer: Trainer) -> None:
        head, checked = trainer.copy.head, self._checked_head
        is_due = time.monotonic() - self._checked_seconds > _KNOWN_MAIL_SECONDS
        if not checked or checked.id != head.id or (is_due and checked is not head):
            self._health = FilterHealth(*trainer.processor.sample_learner.count_trusted_errors())
            self._checked_head, self._checked_seconds = head, time.monotonic()
