"""`hamstream quality`."""

import time
from collections.abc import Sequence

import click

from hamstream.admin.quality.measure import Quality, Tally, measure
from hamstream.admin.quality.reports import Sender
from hamstream.cli.options import Moment, with_settings
from hamstream.cli.output import (
    counted,
    json_option,
    listed,
    moment,
    progress,
    say,
    say_json,
    say_table,
)
from hamstream.engine.servers import with_servers
from hamstream.errors import BadUsage
from hamstream.model.rule_input import tenant_name
from hamstream.settings import Settings

_WEEK_MS = 7 * 86_400_000


@click.command()
@click.option("--since", type=Moment(), help="24h, or RFC 3339. Default: a week before --until.")
@click.option("--until", type=Moment(), help="Default: now.")
@click.option("--by", type=click.Choice(["tenant"]), help="Add a row for each tenant.")
@click.option("--tenant", help="Only this customer's mail.")
@click.option(
    "--no-search",
    is_flag=True,
    help="Read no mail. Quicker, but reports that name no event stay unjoined.",
)
@json_option
@with_settings
def quality(
    settings: Settings,
    since: int | None,
    until: int | None,
    by: str | None,
    tenant: str | None,
    no_search: bool,
    as_json: bool,
) -> None:
    """Count the mail by verdict, and the mistakes that users have reported.

    Each report is joined to the verdict that its mail really got. Training and self-learning are
    left out. The figures are lower bounds, since users report only some mistakes.

    \b
    Examples:
      hamstream quality
      hamstream quality --since 24h --by tenant
    """
    until_ms = int(time.time() * 1000) if until is None else until
    since_ms = max(0, until_ms - _WEEK_MS) if since is None else since
    if since_ms >= until_ms:
        raise BadUsage(f"--since must be before {moment(until_ms)}, where the range ends")
    name = None if tenant is None else tenant_name(tenant)
    found = with_servers(
        settings, lambda it: measure(it, since_ms, until_ms, name, not no_search, progress)
    )
    if as_json:
        say_json(_as_json(found, bool(by)))
    else:
        _show(found, bool(by))


def _as_json(found: Quality, by_tenant: bool) -> dict[str, object]:
    def figures(tally: Tally) -> dict[str, object]:
        return vars(tally) | {"delivered": tally.delivered, "junked": tally.junked}

    tenants = [{"tenant": name or None, **figures(it)} for name, it in _largest_first(found)]
    return {
        "since": moment(found.since_ms),
        "until": moment(found.until_ms),
        "complete_since": moment(found.complete_since_ms),
        "tenant": found.tenant,
        **figures(found.total),
        "spam_senders": [it._asdict() for it in found.spam_senders],
        "rescued_senders": [it._asdict() for it in found.rescued_senders],
        **({"tenants": tenants} if by_tenant else {}),
    }


def _show(found: Quality, by_tenant: bool) -> None:
    total, whose = found.total, f" of tenant {found.tenant}" if found.tenant else ""
    say(f"Mail{whose} from {moment(found.since_ms)} to {moment(found.until_ms)}")
    if found.complete_since_ms > found.since_ms:
        say(f"Verdicts from before {moment(found.complete_since_ms)} have left Kafka.")
    by_verdict = f": {listed(total.verdicts.most_common())}" if total.verdicts else ""
    say(
        f"  {counted(total.verdicts.total(), 'mail')}{by_verdict}",
        f"  spam reported after delivery: {_share(total.spam_reported, total.delivered)} delivered",
        f"  ham rescued from Junk: {_share(total.ham_rescued, total.junked)} junked",
        f"  reports: {total.reports_joined:,} joined to their mail's verdict, "
        f"{total.reports_unjoined:,} could not be joined",
    )
    if by_tenant:
        _show_tenants(found)
    _show_senders("spam delivered from", found.spam_senders)
    _show_senders("ham junked from", found.rescued_senders)
    say("", "These are lower bounds, since users report only some mistakes.")


def _show_tenants(found: Quality) -> None:
    labels = [label for label, _ in found.total.verdicts.most_common()]
    rows = (
        [
            name or "(none)",
            *(f"{it.verdicts[label]:,}" for label in labels),
            _share(it.spam_reported, it.delivered),
            _share(it.ham_rescued, it.junked),
            f"{it.reports_unjoined:,}",
        ]
        for name, it in _largest_first(found)
    )
    say("")
    say_table(["tenant", *labels, "spam reported", "ham rescued", "not joined"], rows)


def _show_senders(title: str, senders: Sequence[Sender]) -> None:
    if senders:
        rows = ([it.address[:80] or "(none)", f"{it.mails:,}", it.reporters] for it in senders)
        say("")
        say_table([title, "mails", "reporters"], rows)


def _largest_first(found: Quality) -> list[tuple[str, Tally]]:
    return sorted(found.tenants.items(), key=lambda it: (-it[1].verdicts.total(), it[0]))


def _share(part: int, whole: int) -> str:
    return f"{part:,} ({100 * part / whole:.3g}%) of {whole:,}" if part else f"0 of {whole:,}"
