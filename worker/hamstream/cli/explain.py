"""`hamstream explain`."""

import math

import click

from hamstream.admin.explain import explanation
from hamstream.admin.explain.causes import Limits
from hamstream.admin.explain.explanation import Explanation, Judgement
from hamstream.admin.explain.reports import Report
from hamstream.cli.options import with_settings
from hamstream.cli.output import json_option, moment, say
from hamstream.cli.rules import described
from hamstream.cli.verdicts import clue_lines
from hamstream.engine.servers import with_servers
from hamstream.errors import BadUsage
from hamstream.mail.journal import ANONYMOUS
from hamstream.mail.records import MAX_NAME_CHARS, Verdict, json_encoder
from hamstream.settings import Settings

_MAX_SHOWN_CHARS = 200  # of a header


@click.command()
@click.argument("id")
@json_option
@with_settings
def explain(settings: Settings, id: str, as_json: bool) -> None:
    """Say why a mail got its verdict, who has reported it since, and what it would get now.

    ID is the event's id, as in the header X-Hamstream-Id, or the place of the event as
    TOPIC:PARTITION:OFFSET. Of several mails with one id, the latest is explained.

    \b
    Examples:
      hamstream explain 3f2a9c1e0b7d4e55a1c8d0e9f6b24a17
      hamstream explain mail.events:2:977 --json
    """
    if not 0 < len(id) <= MAX_NAME_CHARS:
        raise BadUsage(f"an id has 1 to {MAX_NAME_CHARS:,} characters")
    found = with_servers(settings, lambda servers: explanation.explain(servers, id))
    if as_json:
        click.echo(json_encoder().encode(found))  # it can write a large `meta`
    else:
        say(*_about(found), *_as_given(found), *_reports(found), *_now(found), *_notes(found))


def _about(found: Explanation) -> list[str]:
    verdict = judged.verdict if (judged := found.given or found.now) else None
    recipient = verdict and verdict.recipient
    fields = {
        "from": found.sender,
        "subject": found.subject,
        "tenant": verdict and verdict.tenant,
        "recipient": ", ".join(recipient) if isinstance(recipient, list) else recipient,
    }
    lines = [f"  {name}: {value[:_MAX_SHOWN_CHARS]}" for name, value in fields.items() if value]
    return [f"Mail {found.id}, at {found.source}", *lines]


def _as_given(found: Explanation) -> list[str]:
    if not (given := found.given):
        return []
    lines = ["", f"As it was given, at {moment(given.time_ms or 0)}", *_judgement(given)]
    if given.verdict.clues:
        return [*lines, "  clues, as they were:", *clue_lines(given.verdict)]
    return [*lines, "  It holds no clues, because the setting `clues` was off."]


def _now(found: Explanation) -> list[str]:
    if not (now := found.now):
        return []
    clues = clue_lines(now.verdict)
    return ["", "What it would get today", *_judgement(now), "  clues, by today's model:", *clues]


def _judgement(judged: Judgement) -> list[str]:
    verdict = judged.verdict
    lines = [
        f"{verdict.label}, score {verdict.score:+.2f}, "
        f"by model {verdict.model} at version {verdict.model_version}",
        *_causes(judged),
    ]
    if verdict.damage:
        lines.append(f"damage: {', '.join(verdict.damage)}")
    return [f"  {line}" for line in lines]


def _causes(judged: Judgement) -> list[str]:
    verdict, limits, rules = judged.verdict, judged.thresholds_today, judged.rules_today
    if verdict.decided_by == "rule":
        if rules == []:
            return ["decided by a rule that has since been removed or changed"]
        return ["decided by a rule", *(f"today's rule: {described(it)}" for it in rules or ())]
    if verdict.decided_by == "recipient":
        return ["decided by the recipient's own earlier reports on this sender or list"]
    if verdict.reason == "untrained":
        return ["decided by a lack of training: a class had fewer than `thresholds.min_labels`"]
    if limits is None:
        return ["decided by the score"]
    whose = f"tenant {limits.tenant}'s own thresholds" if limits.tenant else "the thresholds"
    lines = [
        "decided by the score",
        f"{whose} today: ham up to {_as_score(limits.ham):+.2f}, "
        f"spam from {_as_score(limits.spam):+.2f}",
    ]
    if not _agrees(verdict, limits):
        lines.append("these give this score another label, so the scorer had other thresholds")
    return lines


def _as_score(probability: float) -> float:
    if 0 < probability < 1:
        return math.log(probability / (1 - probability))
    return math.inf if probability else -math.inf


def _agrees(verdict: Verdict, limits: Limits) -> bool:
    if verdict.score <= _as_score(limits.ham):
        return verdict.label == "ham"
    if verdict.score < _as_score(limits.spam):
        return verdict.label == "unsure"
    return verdict.label not in ("ham", "unsure")


def _reports(found: Explanation) -> list[str]:
    if found.reports is None:
        return []
    lines = [_report(it, found.source.timestamp or 0) for it in found.reports] or ["  none"]
    return ["", "Reports on this mail, and what the active model made of them", *lines]


def _report(report: Report, mail_ms: int) -> str:
    who = " in tenant ".join(filter(None, [report.reporter or ANONYMOUS, report.tenant]))
    remarks = [
        report.reason,
        report.taken_back and "a limit has since taken it back",
        report.other_copy and f"on the copy at {report.other_copy}",
        report.time_ms < mail_ms and "before this copy came",
    ]
    remark = "; ".join(it for it in remarks if isinstance(it, str))
    line = f"  {moment(report.time_ms)}  {who} said {report.label}: {report.outcome}"
    return f"{line} ({remark})" if remark else line


def _notes(found: Explanation) -> list[str]:
    lines = ["", "Earlier mails with this id; give a place as ID"] if found.same_id else []
    for source, label in ((it.source, it.label) for it in found.same_id):
        lines.append(f"  {source}  {moment(source.timestamp or 0)}  {label or 'no verdict'}")
    return lines + ([""] if found.notes else []) + [f"Note: {it}." for it in found.notes]
