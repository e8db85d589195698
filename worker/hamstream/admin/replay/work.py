"""One process's share of a replay. It joins no group, and holds one fetch at a time."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hamstream.admin.replay.compare import Comparison, Truths, compare
from hamstream.admin.replay.earlier import EarlierLabels
from hamstream.admin.replay.pieces import Piece
from hamstream.engine.scoring import classify, read_events
from hamstream.errors import Reject
from hamstream.jobs.scorer import address_verdicts
from hamstream.kafka.cluster import Cluster
from hamstream.kafka.producer import Destination, Outgoing, Producer
from hamstream.kafka.reader import Chunk, Reader
from hamstream.mail.records import Record, Verdict, json_encoder
from hamstream.model.rule_table import RuleTable
from hamstream.settings import Settings
from hamstream.store.model_copy import ModelCopy

_FETCH_BYTES = 4 << 20


@dataclass(frozen=True)
class Plan:
    settings: Settings
    copies: Sequence[ModelCopy]  # one, or two to compare
    truth: Truths
    times_ms: range
    only_changed: bool
    to_topic: str | None
    rules: RuleTable


class Report(NamedTuple):
    """Everything of `piece` before `position` is done once `lines` is written."""

    piece: Piece
    position: int
    counts: Counter[str]
    lines: bytes = b""
    comparison: Comparison | None = None


async def work(plan: Plan, pieces: Sequence[Piece], report: Callable[[Report], None]) -> None:
    settings = plan.settings
    async with (
        Producer(settings.kafka) as producer,
        Cluster(settings.kafka) as cluster,
        Reader(cluster, fetch_bytes=_FETCH_BYTES) as mail,
        Reader(cluster) as old,
    ):
        for piece in pieces:
            earlier = EarlierLabels(cluster, old, settings.topic("verdicts"))
            async for chunk in mail.read(
                settings.topic("events"), {piece.partition: piece.offsets}
            ):
                report(await _replay(plan, piece, chunk, earlier, producer))


async def _replay(
    plan: Plan, piece: Piece, chunk: Chunk, earlier: EarlierLabels, producer: Producer
) -> Report:
    settings = plan.settings
    rejected: list[tuple[Record, Reject]] = []
    wanted = [it for it in chunk.records if it.value is not None and it.timestamp in plan.times_ms]
    records, events = read_events(wanted, rejected)
    counts = Counter(scored=len(events), not_mail=len(rejected), expired=chunk.expired)
    done = Report(piece, chunk.position, counts)
    if not events:
        return done
    verdicts, *others = (
        classify(copy, events, settings.thresholds, settings.clues, plan.rules)
        for copy in plan.copies
    )
    if others:
        return done._replace(comparison=compare(events, verdicts, others[0], plan.truth))

    if plan.only_changed:
        labels = await earlier.of(records)
        counts["no_earlier_verdict"] = labels.count(None)
        records, verdicts = _changed(records, verdicts, labels)
    counts["written"] = len(verdicts)
    if not plan.to_topic:
        return done._replace(lines=json_encoder().encode_lines(verdicts))
    outgoing: dict[Destination, list[Outgoing]] = {}
    address_verdicts(outgoing, plan.to_topic, records, verdicts, settings.output_format)
    if outgoing:
        await producer.publish(outgoing)
    return done


def _changed(
    records: list[Record], verdicts: list[Verdict], labels: list[str | None]
) -> tuple[list[Record], list[Verdict]]:
    kept = [i for i, label in enumerate(labels) if label not in (None, verdicts[i].label)]
    for i in kept:
        verdicts[i].previous_label = labels[i]
    return [records[i] for i in kept], [verdicts[i] for i in kept]
