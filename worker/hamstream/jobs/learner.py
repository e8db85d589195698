"""The learner: applies the journal to the active model. One is active; the others stand by."""

import contextlib
import time
from collections import Counter
from collections.abc import Coroutine
from typing import get_args

from hamstream.engine.compaction import close_quiet_segments
from hamstream.engine.filter_monitor import FilterMonitor
from hamstream.engine.gauges import show_model
from hamstream.engine.learning import BULK_WRITE_FIELDS, LIVE_WRITE_FIELDS, Trainer
from hamstream.engine.report_counter import ReportCounter
from hamstream.engine.self_learning import SelfLabeller
from hamstream.engine.servers import Servers
from hamstream.engine.upgrade import Upgrader
from hamstream.engine.verdict_sampler import sample_verdicts
from hamstream.errors import Retry, Rewind
from hamstream.kafka.clients import close_briefly
from hamstream.kafka.job import Effects, Job
from hamstream.kafka.producer import Producer
from hamstream.kafka.reader import Reader
from hamstream.kafka.topics import require_permanent
from hamstream.learning.processor import Decision
from hamstream.learning.votes import HoldReason, Result
from hamstream.mail.journal import SELF, Label
from hamstream.mail.records import Record
from hamstream.model.catalog import Entry
from hamstream.ops import metrics
from hamstream.ops.clock import Turn, sleep_until_next
from hamstream.ops.logs import log

_VERIFY_SECONDS = 15
_RESTART_SECONDS = 0.25
_BACKLOG_RECORDS = 200
_VERDICTS_PER_SELF_LABEL = 50  # sampled, so that there is a choice of informative ones
_EVENT_FETCH_BYTES = 256 * 1024
_SAME_JOURNAL_SECONDS = 1  # check this often; a journal cannot be replaced any faster


class Learner(Job):
    keeps_offsets = True
    batch_records = 4000

    def __init__(self, servers: Servers) -> None:
        self._servers = servers
        self._upgrader = Upgrader(servers)
        self._reports = ReportCounter(servers)
        self._monitor = FilterMonitor(servers)
        self._labeller = SelfLabeller(servers)
        self._trainer: Trainer | None = None
        self._verified_at = self._continued_at = 0.0
        self._committed = ("", 0)
        for result in (*get_args(Result), "skipped"):
            metrics.FEEDBACK.labels(result)
        for reason in get_args(HoldReason):
            metrics.HELD.labels(reason)

    def background(self) -> list[Coroutine[None, None, None]]:
        showing = show_model(self.name, lambda: self._trainer.copy if self._trainer else None)
        compacting = close_quiet_segments(self._servers)
        return [
            self._upgrader.run(),
            self._follow_verdicts(),
            self._reports.run(),
            compacting,
            showing,
        ]

    def waiting_for(self) -> str | None:
        if (active := self._servers.catalog.model()).outdated:
            return f"the upgrade of model {active.name}, {self._upgrader.percent_done}% done"
        return None if active.usable else "an active model with this release's algorithm"

    def release(self) -> None:
        self._trainer = None
        self._monitor.reset()

    async def start_offsets(self) -> dict[int, int]:
        servers = self._servers
        await servers.models.refresh()
        await self._record_progress()
        await servers.catalog_copy.keep_rules(servers.catalog, servers.rules)
        await servers.catalog_copy.write(servers.catalog)
        if self.waiting_for():
            raise Rewind
        trainer = self._trainer
        if not (trainer and self._is_active(trainer) and await self._is_current(trainer)):
            await require_permanent(servers.cluster, servers.journal.topic)
            active, self._trainer = servers.catalog.model(), None
            store = servers.store(active)
            trainer = self._trainer = await Trainer.load(servers, store, self._on_learned)
            metrics.MODEL_LOADS.labels(self.name).inc()
            self._reports.show_zeros(active.settings.classes)
            version = trainer.copy.head.version
            log.info("model loaded", job=self.name, model=active.name, version=version)
        else:
            await self._verify(trainer)
        return {0: trainer.copy.head.version}

    async def handle(self, records: list[Record]) -> Effects:
        trainer = self._active_trainer()
        if time.monotonic() - self._continued_at > _SAME_JOURNAL_SECONDS:
            # Check first: learning replaces the last mark, and so would hide a replaced journal.
            last = trainer.copy.head.progress.last
            if not all((await self._servers.journal.intact([last])).values()):
                await self._verify(trainer)
            self._continued_at = time.monotonic()
        is_backlog = len(records) > _BACKLOG_RECORDS
        await trainer.learn(records, BULK_WRITE_FIELDS if is_backlog else LIVE_WRITE_FIELDS, Turn())
        return Effects()

    async def tick(self) -> None:
        """Notices a Redis that lost writes, also when no label comes."""
        trainer, servers = self._active_trainer(), self._servers
        await self._record_progress()
        if not await trainer.is_current():
            raise Rewind
        if time.monotonic() - self._verified_at > _VERIFY_SECONDS:
            await self._verify(trainer)
        await self._monitor.store_health(trainer)
        await servers.catalog_copy.keep_rules(servers.catalog, servers.rules)
        await servers.catalog_copy.keep_up(servers.catalog)

    async def expired(self, partition: int, asked: int, start: int) -> None:
        trainer = self._active_trainer()
        await self._verify(trainer)  # it passes only if the model skips what is gone
        if asked > start:
            raise Rewind

    async def close(self) -> None:
        await close_briefly(self._record_progress())

    def _on_learned(self, decisions: list[tuple[Label, Decision]]) -> None:
        _count(decisions)
        if trainer := self._trainer:
            # Labels that are learned again, to fill a Redis that lost them, were counted before.
            known = self._servers.catalog.progress(trainer.copy.definition.name)
            if (new := trainer.copy.head.version - known.version) > 0:
                self._reports.add(decisions[-new:])

    async def _record_progress(self) -> None:
        """Note our version in Kafka, so that a scorer can tell when Redis has lost writes."""
        if trainer := self._trainer:
            name, progress = trainer.copy.definition.name, trainer.copy.head.progress
            known, reached = self._servers.catalog.progress(name), (name, progress.version)
            if progress.version > known.version and reached != self._committed:
                await self._servers.models.write(Entry.of(name, progress=progress))
                self._committed = reached

    async def _follow_verdicts(self) -> None:
        """While this learner is the active one, monitor the new verdicts and learn from them."""
        servers, sample_size = self._servers, _VERDICTS_PER_SELF_LABEL * self._labeller.batch_size
        async with (
            Reader(servers.cluster, fetch_bytes=_EVENT_FETCH_BYTES) as reader,
            Producer(servers.settings.kafka) as producer,
        ):
            while True:
                try:
                    async with contextlib.aclosing(
                        sample_verdicts(servers, sample_size)
                    ) as batches:
                        while self._trainer:
                            verdicts = await anext(batches)
                            self._monitor.count_verdicts(verdict.label for verdict in verdicts)
                            await self._labeller.label_verdicts(verdicts, reader, producer)
                except Retry as error:
                    log.warning("cannot learn from verdicts", job=self.name, detail=str(error))
                await sleep_until_next(_RESTART_SECONDS)

    def _is_active(self, trainer: Trainer) -> bool:
        return trainer.copy.definition.name == self._servers.catalog.active_name

    def _active_trainer(self) -> Trainer:
        if self._trainer is None or not self._is_active(self._trainer):
            raise Rewind
        return self._trainer

    async def _is_current(self, trainer: Trainer) -> bool:
        try:
            return await trainer.is_current()
        except Rewind:
            return False

    async def _verify(self, trainer: Trainer) -> None:
        await require_permanent(self._servers.cluster, self._servers.journal.topic)
        await self._servers.journal.verify(trainer.copy.definition, trainer.copy.head.progress)
        self._verified_at = time.monotonic()


def _count(decisions: list[tuple[Label, Decision]]) -> None:
    kinds = Counter([(label.label, it) for label, it in decisions])
    for (label, (result, _, reason)), count in kinds.items():
        if label == SELF:
            metrics.SELF_LABELS.inc(count)
            continue
        metrics.FEEDBACK.labels(result).inc(count)
        if reason:
            metrics.HELD.labels(reason).inc(count)
