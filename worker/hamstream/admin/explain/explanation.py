"""Gathers what is known of one mail. A part that cannot be had is left out, with a note."""

from dataclasses import dataclass, field

from msgspec import Struct

from hamstream.admin.explain.causes import Limits, limits_for, rules_behind
from hamstream.admin.explain.finding import Places, as_place, places_of
from hamstream.admin.explain.reports import Report, reports_on
from hamstream.admin.loading import read_model
from hamstream.engine.events_at import events_at
from hamstream.engine.scoring import classify
from hamstream.engine.servers import Servers
from hamstream.engine.verdicts_at import VerdictFinder
from hamstream.errors import Stop
from hamstream.kafka.reader import Reader
from hamstream.mail.answers import read_answer
from hamstream.mail.events import Event
from hamstream.mail.mime import parse_with_fingerprints
from hamstream.mail.parsed import header_values
from hamstream.mail.records import Decoder, Source, Verdict
from hamstream.mail.tokens import tokenize
from hamstream.model.rule_table import RuleTable
from hamstream.model.rules import Rule
from hamstream.store.connection import RedisAway

_CLUES = 15
_MOST_MAILS = 10  # of one id
_decode = Decoder(Verdict).decode


class Judgement(Struct):
    """A verdict, with today's thresholds for its tenant and today's rules that give it."""

    verdict: Verdict
    time_ms: int | None = None  # when it was given
    thresholds_today: Limits | None = None
    rules_today: list[Rule] | None = None  # None unless a rule decided and we could look


class OtherMail(Struct):
    source: Source
    label: str | None


@dataclass
class Explanation:
    id: str | int
    source: Source
    sender: str | None = None
    subject: str | None = None
    given: Judgement | None = None
    reports: list[Report] | None = None
    now: Judgement | None = None
    same_id: list[OtherMail] = field(default_factory=list)  # the latest first
    notes: list[str] = field(default_factory=list)


@dataclass
class _Mail:
    """What Kafka still has of it: one of the two at least."""

    id: str | int
    source: Source
    event: Event | None
    given: Judgement | None


async def explain(servers: Servers, id: str) -> Explanation:
    cluster, settings = servers.cluster, servers.settings
    async with (
        Reader(cluster) as reader,
        VerdictFinder(cluster, settings.topic("verdicts")) as finder,
    ):
        place = as_place(id, settings.topic("events"))
        places = Places([place], None) if place else await places_of(servers, reader, id)
        found = [await _read(reader, finder, it) for it in places.sources[:_MOST_MAILS]]
    # The index holds hashes, and a topic that was made anew has other mail in the same places.
    mails = [it for it in found if it and (place or str(it.id) == id)]
    if place and not mails:
        raise Stop(f"Kafka has no mail at {place}, and no verdict on one")
    if not mails:
        raise Stop(
            f"the mail {id!r} was at {places.sources[0]}; it and its verdict have left Kafka"
        )
    mail, *others = sorted(mails, key=lambda it: it.source.timestamp or 0, reverse=True)

    result = Explanation(mail.id, mail.source, given=mail.given)
    for it in others:
        result.same_id.append(OtherMail(it.source, it.given.verdict.label if it.given else None))
    if len(places.sources) > len(mails):
        result.notes.append(f"{len(places.sources):,} mails have had this id")
    if places.unsearched:
        result.notes.append(f"a later mail may have this id: {places.unsearched}")
    if not mail.given:
        unless = ", or the mail is not scored yet" if place else ""
        result.notes.append(f"the verdict has left Kafka{unless}")
    if not mail.event:
        result.notes.append(
            "the mail has left Kafka; without it, there is no telling its reports, "
            "the rules that match it, or what it would get now"
        )
    try:
        await _add_todays(servers, result, mail.event)
    except (Stop, RedisAway) as error:
        result.notes.append(f"today's parts are missing: {error}")
    return result


async def _read(reader: Reader, finder: VerdictFinder, place: Source) -> _Mail | None:
    (found,) = (await events_at(reader, place.topic, [place])).values()
    event = found if isinstance(found, Event) else None
    source = (event and event.source) or place
    if given := await finder.find(source):
        try:
            judgement = Judgement(_decode(given.record.value or b""), given.record.timestamp)
        except ValueError:  # another program wrote it
            pass
        else:
            if event and not judgement.verdict.clues:
                await _add_clues_of_answer(reader, judgement.verdict, place)
            return _Mail(given.verdict.id, given.verdict.source, event, judgement)
    return _Mail(event.id, source, event, None) if event else None


async def _add_clues_of_answer(reader: Reader, verdict: Verdict, place: Source) -> None:
    """A door's answer stays with its event, and has the clues that the door gave."""
    async for record in reader.pick(place.topic, place.partition, [place.offset]):
        if (answer := read_answer(record)) and answer[1].score == verdict.score:
            verdict.clues = answer[1].clues


async def _add_todays(servers: Servers, result: Explanation, event: Event | None) -> None:
    settings, verifiers = servers.settings, servers.settings.authentication.servers

    def add_causes(judgement: Judgement) -> Judgement:
        verdict = judgement.verdict
        judgement.thresholds_today = limits_for(verdict.tenant, changes, settings.thresholds)
        if event and verdict.decided_by == "rule":
            judgement.rules_today = rules_behind(verdict.label, event, changes, verifiers)
        return judgement

    mails, fingerprints = parse_with_fingerprints([event.raw] if event else [])
    if event:
        result.sender, result.subject = header_values(mails.mail(0), "from", "subject")
    changes = await servers.catalog_copy.read_rules()
    if result.given:
        add_causes(result.given)
    if not event:
        return
    needs_all = event.tenant or event.recipient
    copy = await read_model(settings, None, None if needs_all else tokenize(mails).hashes)
    rules = RuleTable(verifiers, changes)
    (verdict,) = classify(copy, [event], settings.thresholds, settings.clues or _CLUES, rules)
    result.now = add_causes(Judgement(verdict))
    result.reports, gaps = await reports_on(
        servers, copy.definition, fingerprints[0], result.source
    )
    result.notes += gaps
