"""Reads a time range of the journal and of the verdicts, and counts mail and reported mistakes.

A label's `source` names its event. For the labels that have none, the range's events are searched
by fingerprint first. Nothing before the range is read.
"""

import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from hamstream.admin.quality.repeats import SeenEvents
from hamstream.admin.quality.reports import Reports, Sender, temporary_reports
from hamstream.engine.progress import ProgressBar
from hamstream.engine.scoring import read_events
from hamstream.engine.servers import Servers
from hamstream.engine.verdicts_at import BriefVerdict, verdicts_in
from hamstream.kafka.reader import Ranges, Reader, ranges_of
from hamstream.mail.journal import read_label
from hamstream.mail.mime import parse_with_fingerprints
from hamstream.mail.records import Record

REPORT_DAYS = 7  # after the range, in which reports on its mail still count
_SENDERS = 10
_EARLIER_RECORDS = 1000  # read before the range, to know which verdicts in it are repeats


@dataclass
class Tally:
    verdicts: Counter[str] = field(default_factory=Counter)  # mails, by label
    spam_reported: int = 0  # delivered mails
    ham_rescued: int = 0  # junked mails
    reports_joined: int = 0
    reports_unjoined: int = 0

    @property
    def delivered(self) -> int:
        return self.verdicts["ham"] + self.verdicts["unsure"]

    @property
    def junked(self) -> int:
        return self.verdicts.total() - self.delivered

    def add(self, other: Tally) -> None:
        self.verdicts += other.verdicts
        self.spam_reported += other.spam_reported
        self.ham_rescued += other.ham_rescued
        self.reports_joined += other.reports_joined
        self.reports_unjoined += other.reports_unjoined


@dataclass
class Quality:
    since_ms: int
    until_ms: int
    tenant: str | None  # the only one that is counted
    complete_since_ms: int  # later than `since_ms` if verdicts have left Kafka
    total: Tally = field(default_factory=Tally)
    tenants: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))  # "" for none
    spam_senders: list[Sender] = field(default_factory=list)
    rescued_senders: list[Sender] = field(default_factory=list)


async def measure(
    servers: Servers,
    since_ms: int,
    until_ms: int,
    tenant: str | None,
    search: bool,
    bar: ProgressBar,
) -> Quality:
    """Without `search`, no event is read, and reports with no `source` stay unjoined."""
    quality = Quality(since_ms, until_ms, tenant, since_ms)
    with temporary_reports() as reports:
        async with Reader(servers.cluster) as reader:
            reading = _Reading(servers, reader, bar, quality, reports)
            await reading.labels()
            if search and (last_ms := reports.last_without_source_ms()):
                await reading.events(min(last_ms + 1, until_ms))
            await reading.verdicts()
        tenants = quality.tenants
        for name, count in reports.mistakes(rescues=False).items():
            tenants[name].spam_reported = count
        for name, count in reports.mistakes(rescues=True).items():
            tenants[name].ham_rescued = count
        for name, count in reports.joined().items():
            tenants[name].reports_joined = count
        for name, count in reports.unjoined(since_ms, until_ms).items():
            if tenant in (None, name):
                tenants[name].reports_unjoined = count
        quality.spam_senders = reports.senders(_SENDERS, rescues=False)
        quality.rescued_senders = reports.senders(_SENDERS, rescues=True)
    for tally in tenants.values():
        quality.total.add(tally)
    return quality


@dataclass
class _Reading:
    servers: Servers
    reader: Reader
    bar: ProgressBar
    quality: Quality
    reports: Reports

    async def labels(self) -> None:
        servers, quality = self.servers, self.quality
        model = (await servers.models.refresh()).model()
        end_ms = quality.until_ms + REPORT_DAYS * 86_400_000
        topic = servers.journal.topic
        ranges = await ranges_of(servers.cluster, topic, quality.since_ms, end_ms)
        async for records in self._read("reading reports", topic, {0: ranges.get(0, range(0))}):
            labels = [
                label
                for record in records
                if not model.skips(record.offset)
                and (label := read_label(record))
                and label.is_report
                and label.reporter_name not in model.excluded_reporters
                and label.time_ms >= quality.since_ms  # an imported one may be far older
                and (not quality.tenant or label.tenant in (None, quality.tenant))
            ]
            if labels:
                self.reports.add_labels(labels)

    async def events(self, until_ms: int) -> None:
        topic = self.servers.settings.topic("events")
        ranges = await ranges_of(self.servers.cluster, topic, self.quality.since_ms, until_ms)
        async for records in self._read("searching for reported mail", topic, ranges):
            _, events = read_events(records, [])
            _, fingerprints = parse_with_fingerprints([event.raw for event in events])
            self.reports.add_events(events, fingerprints)
        self.reports.choose_events()

    async def verdicts(self) -> None:
        cluster, quality = self.servers.cluster, self.quality
        topic = self.servers.settings.topic("verdicts")
        starts = await cluster.starts(topic)
        ranges = await ranges_of(cluster, topic, quality.since_ms, quality.until_ms)
        with self.bar("reading verdicts", sum(map(len, ranges.values()))) as advance:
            for part, span in ranges.items():
                if 0 < span.start <= starts[part]:
                    await self._note_cut(topic, part, span.start)
                seen = await self._seen_before(topic, part, range(starts[part], span.start))
                async for chunk in self.reader.read(topic, {part: span}):
                    for number, verdicts in self._by_partition(chunk.records).items():
                        self._count(number, seen[number].keep_new(verdicts))
                    advance(len(chunk.records))

    def _count(self, partition: int, verdicts: list[BriefVerdict]) -> None:
        if tenant := self.quality.tenant:
            verdicts = [it for it in verdicts if it.tenant == tenant]
        if verdicts:
            for (name, label), count in Counter([(it.tenant, it.label) for it in verdicts]).items():
                self.quality.tenants[name or ""].verdicts[label] += count
            self.reports.add_verdicts(partition, verdicts)

    async def _seen_before(self, topic: str, part: int, before: range) -> dict[int, SeenEvents]:
        chunks = self.reader.read(topic, {part: before[-_EARLIER_RECORDS:]})
        records = [record async for chunk in chunks for record in chunk.records]
        seen = defaultdict[int, SeenEvents](SeenEvents)
        for number, verdicts in self._by_partition(records).items():
            seen[number].start_after(verdicts)
        return seen

    async def _note_cut(self, topic: str, part: int, first: int) -> None:
        """Kafka has deleted what came before this offset, which may have been in the range."""
        times_ms = [it.timestamp async for it in self.reader.pick(topic, part, [first])]
        oldest_ms = min(self.quality.until_ms, int(time.time() * 1000), *times_ms)
        self.quality.complete_since_ms = max(self.quality.complete_since_ms, oldest_ms)

    def _by_partition(self, records: list[Record]) -> dict[int, list[BriefVerdict]]:
        """By that of their events."""
        verdicts = defaultdict(list)
        for verdict, _ in verdicts_in(records, self.servers.settings.topic("events")):
            verdicts[verdict.source.partition].append(verdict)
        return verdicts

    async def _read(self, title: str, topic: str, ranges: Ranges) -> AsyncIterator[list[Record]]:
        with self.bar(title, sum(map(len, ranges.values()))) as advance:
            async for chunk in self.reader.read(topic, ranges):
                yield chunk.records
                advance(len(chunk.records))
