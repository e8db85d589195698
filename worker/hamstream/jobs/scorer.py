"""The scorer: mail in, verdict out. It only reads Redis."""

import functools
import itertools
import re
import time
from collections import Counter
from collections.abc import Coroutine, Sequence

from hamstream.engine.gauges import show_model
from hamstream.engine.live import LiveModel
from hamstream.engine.scoring import read_events
from hamstream.engine.servers import Servers
from hamstream.errors import Rewind
from hamstream.kafka.job import Effects, Job
from hamstream.kafka.producer import Destination, Outgoing
from hamstream.mail.answers import read_answer
from hamstream.mail.records import Format, Headers, Record, Verdict, encoder
from hamstream.ops import metrics

_TRACE_HEADER = re.compile(r"traceparent|tracestate|baggage|b3|x-b3-[a-z]+|uber-trace-id", re.I)
_MAX_KEY_BYTES = 64_000  # the verdict topic may accept less than the mail topic
_MAX_TRACE_BYTES = 8192
_MAX_TRACE_HEADERS = 16


class Scorer(Job):
    pace_ms = 13
    publishes_by_partition = True

    def __init__(self, servers: Servers) -> None:
        self._settings = servers.settings
        self._catalog = servers.catalog
        self.model = LiveModel(servers)  # the doors use it too
        self._follower = self.model.follower
        self._verdicts = servers.settings.topic("verdicts")
        self._counted_tenants = frozenset(servers.settings.metrics.tenants)

    def background(self) -> list[Coroutine[None, None, None]]:
        metrics.MODEL_BEHIND.set_function(self._follower.labels_behind)
        return [self._follower.run(), show_model(self.name, lambda: self._follower.copy)]

    def waiting_for(self) -> str | None:
        if self._follower.copy:
            return None
        return "a learner to upgrade the model" if self._catalog.model().outdated else "the model"

    async def handle(self, records: list[Record]) -> Effects:
        settings, effects = self._settings, Effects()
        if self._follower.copy is None:
            raise Rewind
        records, events = read_events(records, effects.rejected)
        if answers := self._answers(records):
            others = [event for i, event in enumerate(events) if i not in answers]
            new = iter(self.model.classify(others, settings.clues) if others else ())
            verdicts = [answers.get(i) or next(new) for i in range(len(events))]
        else:
            verdicts = self.model.classify(events, settings.clues)
        address_verdicts(effects.publish, self._verdicts, records, verdicts, settings.output_format)
        effects.on_acknowledged.append(functools.partial(_count, records, verdicts))
        if tenants := self._counted_tenants:
            effects.on_acknowledged.append(functools.partial(_count_tenants, tenants, verdicts))
        return effects

    def _answers(self, records: list[Record]) -> dict[int, Verdict]:
        """The verdicts that a door has already given, by the place of their record."""
        answers, models = {}, {it.id for it in self._catalog.definitions.values()}
        for i in itertools.compress(itertools.count(), [record.headers for record in records]):
            if (answer := read_answer(records[i])) and answer[0] in models:
                answers[i] = answer[1]
                if not self._settings.clues:  # they are words of the mail
                    answers[i].clues = None
        return answers


def address_verdicts(
    outgoing: dict[Destination, list[Outgoing]],
    topic: str,
    records: Sequence[Record],
    verdicts: Sequence[Verdict],
    output: Format,
) -> None:
    """A verdict goes to the partition of its event's number, so each key's order is kept."""
    encode = encoder(output).encode
    partition, destination = -1, []
    for record, verdict in zip(records, verdicts, strict=True):
        if record.partition != partition:
            partition = record.partition
            destination = outgoing.setdefault((topic, partition), [])
        key = record.key
        if key is None or len(key) > _MAX_KEY_BYTES:
            key = str(verdict.id).encode()
        destination.append(
            (key, encode(verdict), _trace_headers(record.headers) if record.headers else ())
        )


def _trace_headers(headers: Headers) -> Headers:
    return tuple(
        (name, value)
        for name, value in headers
        if _TRACE_HEADER.fullmatch(name) and len(name) + len(value or b"") <= _MAX_TRACE_BYTES
    )[:_MAX_TRACE_HEADERS]


def _count_tenants(tenants: frozenset[str], verdicts: list[Verdict]) -> None:
    counts = Counter([(it.tenant, it.label) for it in verdicts if it.tenant in tenants])
    for (tenant, label), count in counts.items():
        metrics.TENANT_VERDICTS.labels(tenant, label).inc(count)


def _count(records: list[Record], verdicts: list[Verdict]) -> None:
    now_ms = time.time() * 1000
    labels = [verdict.label for verdict in verdicts]
    for label in set(labels):
        metrics.VERDICTS.labels(label).inc(labels.count(label))
    codes = [code for it in verdicts if it.damage for code in it.damage]
    for code in set(codes):
        metrics.DAMAGED.labels(code).inc(codes.count(code))
    metrics.SCORES.observe_all([verdict.score for verdict in verdicts])
    metrics.LATENCY.observe_all(
        [(now_ms - it.timestamp) / 1000 if it.timestamp < now_ms else 0 for it in records]
    )
