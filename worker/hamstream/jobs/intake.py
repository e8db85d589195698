"""Intake: turns any form of feedback into labels that need nothing else, in the journal."""

import contextlib
import functools
import time
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import msgspec

from hamstream.engine.lookup import MailLookup
from hamstream.engine.servers import Servers
from hamstream.errors import Reject
from hamstream.kafka.job import Effects, Job
from hamstream.kafka.journal import new_key
from hamstream.mail.authentication import fails_dmarc
from hamstream.mail.events import Feedback, read_feedback
from hamstream.mail.journal import FORGET, JOURNAL_FORMAT, Label
from hamstream.mail.labels import normal_label
from hamstream.mail.mime import parse_with_fingerprints
from hamstream.mail.parsed import MAX_PARSED_BYTES
from hamstream.mail.records import RECEIPT_HEADER, TIME_HEADER, Record, Source, header
from hamstream.mail.reports import is_redaction_notice, read_report
from hamstream.mail.spamassassin import unwrapped
from hamstream.mail.tokens import tokenize
from hamstream.ops import metrics
from hamstream.ops.logs import log
from hamstream.store.connection import RedisAway
from hamstream.store.outcomes import Outcome, Outcomes

_MAX_RECEIPT_BYTES = 64
_MAX_FOUND_BYTES = 16 << 20  # in one batch's labels; many of them may name the same mail


class Skip(Exception):
    """A sound report that has nothing to teach."""


class _Item(NamedTuple):
    record: Record
    feedback: Feedback
    label: str


class Intake(Job):
    batch_records = 5000  # looking up so many ids costs little more than a tenth of them
    pace_ms = 25

    def __init__(self, servers: Servers) -> None:
        self._servers = servers
        self._lookup = MailLookup(servers)
        self._outcomes = Outcomes(servers.redis, servers.settings.namespace)
        self._waiting_since_ms: dict[Source, int] = {}

    def waiting_for(self) -> str | None:
        """A learner of an older release may still read the journal, and not know our labels."""
        return "the upgrade of the model" if self._servers.catalog.model().outdated else None

    def release(self) -> None:
        self._waiting_since_ms.clear()

    async def close(self) -> None:
        await self._lookup.close()

    async def handle(self, records: list[Record]) -> Effects:
        effects, items, unused = Effects(), [], []
        classes = self._servers.catalog.classes
        for record in records:
            try:
                feedback = read_feedback(record)
                items.append(_Item(record, feedback, settle_label(feedback, classes)))
            except Skip as skip:
                unused.append(Outcome(_receipt(record), None, "skipped", str(skip)))
            except Reject as reject:
                effects.rejected.append((record, reject))

        await self._find_mail([item for item in items if item.feedback.names_an_event], effects)
        items = [item for item in items if item.feedback.raw is not None]
        for record, feedback, _ in items:
            if feedback.tenant_only and not feedback.tenant:
                feedback.raw = None
                effects.rejected.append(
                    (record, Reject("bad_field", "`tenant_only` needs a tenant"))
                )
        if items := [item for item in items if item.feedback.raw is not None]:
            encode = msgspec.msgpack.encode
            destination = effects.publish[self._servers.journal.topic, 0]
            labels = _labels(items, self._servers.settings.authentication.servers)
            await self._lookup.add_sources(labels)
            destination += [(new_key(), encode(label), ()) for label in labels]

        for record, why in effects.rejected:
            detail = f"{why.reason}: {why.detail}"
            unused.append(Outcome(_receipt(record), None, "refused", detail))
        if unused:
            with contextlib.suppress(RedisAway):  # the dead letters are the lasting record
                await self._outcomes.refuse(unused)
            effects.on_acknowledged.append(functools.partial(_count, unused))
        return effects

    async def _find_mail(self, items: list[_Item], effects: Effects) -> None:
        if not items:
            return
        try:
            found = await self._lookup.find(
                [(it.feedback, self._first_seen_ms(it.record)) for it in items]
            )
        except RedisAway as error:  # feedback that holds its mail need not wait with these
            log.warning("cannot look up ids", job=self.name, detail=str(error))
            found = [None] * len(items)
        room = _MAX_FOUND_BYTES
        for (record, feedback, _), event in zip(items, found, strict=True):
            if event is None or room <= 0:
                feedback.raw = None
                effects.later.append(record)
                continue
            del self._waiting_since_ms[Source.of(record)]
            feedback.source = None if isinstance(event, Reject) else event.source
            if not isinstance(event, Reject):
                feedback.raw, feedback.tenant = event.raw, feedback.tenant or event.tenant
                room -= min(len(event.raw), MAX_PARSED_BYTES)
            elif feedback.raw is None:
                effects.rejected.append((record, event))

    def _first_seen_ms(self, record: Record) -> int:
        """Not the record's timestamp, which its producer may have set to anything."""
        return self._waiting_since_ms.setdefault(Source.of(record), int(time.time() * 1000))


def settle_label(feedback: Feedback, classes: set[str]) -> str:
    """A report stands for the mail in it, and gives the label unless there is one."""
    label = normal_label(feedback.label or "", classes)
    raw = unwrapped(bytes(feedback.raw or b""))  # SpamAssassin may take a report for spam
    if raw and (report := read_report(raw, is_expected=label in ("", FORGET))):
        if not (label := label or report.label or ""):
            raise Skip("the report is of a type that says neither spam nor ham")
        if report.mail is None:
            raise Reject("no_mail", "the ARF report holds neither the mail nor its headers")
        if label != FORGET and is_redaction_notice(report.mail):
            raise Skip("the report holds only a redaction notice in place of the mail")
        feedback.raw = report.mail
    if not label:
        raise Reject("bad_label", "there is no `label`, and the mail is not an ARF report")
    if label != FORGET and label not in classes:
        raise Reject("bad_label", f"the label is none of {', '.join(sorted(classes))}, {FORGET}")
    return label


def _labels(items: list[_Item], servers: Collection[str]) -> list[Label]:
    raws = {id(item.feedback.raw): item.feedback.raw or b"" for item in items}  # each mail once
    numbers = {key: number for number, key in enumerate(raws)}
    mails, fingerprints = parse_with_fingerprints([unwrapped(bytes(it)) for it in raws.values()])
    tokenize(mails)  # a mail that crashes this must stay out of the journal: learners skip none
    return [
        Label(
            JOURNAL_FORMAT,
            label,
            _time_ms(record),
            record.offset,
            fingerprints[numbers[id(feedback.raw)]],
            mail := mails.mail(numbers[id(feedback.raw)]),
            feedback.reporter,
            feedback.tenant,
            _receipt(record),
            tenant_only=feedback.tenant_only,
            source=feedback.source,
            forged=fails_dmarc(mail, servers),
            keyed_by_tenant=bool(feedback.tenant),
        )
        for record, feedback, label in items
    ]


def _time_ms(record: Record) -> int:
    first = header(record, TIME_HEADER) or b""
    given = int(first) if first.isdigit() and len(first) < 19 else record.timestamp
    now_ms = int(time.time() * 1000)
    return given if 0 <= given < now_ms else now_ms


def _receipt(record: Record) -> str | None:
    return (header(record, RECEIPT_HEADER) or b"")[:_MAX_RECEIPT_BYTES].decode("latin-1") or None


def _count(outcomes: list[Outcome]) -> None:
    for result, count in Counter(outcome.result for outcome in outcomes).items():
        metrics.FEEDBACK.labels(result).inc(count)
