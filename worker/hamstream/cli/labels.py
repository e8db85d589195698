"""`hamstream labels`. The commands that need the kernels import them when they run."""

import click

from hamstream.admin.labels.transfer import export_labels, import_labels
from hamstream.admin.rules import change_rules
from hamstream.cli.interrupts import before_exit
from hamstream.cli.options import Moment, with_settings
from hamstream.cli.output import (
    counted,
    json_option,
    listed,
    moment,
    note,
    plain_name,
    progress,
    say,
    say_json,
    say_table,
)
from hamstream.engine.servers import Servers, with_servers
from hamstream.errors import BadUsage, Stop
from hamstream.files.archive import read_archive, remove_draft
from hamstream.files.streams import STDIN
from hamstream.mail.journal import ANONYMOUS
from hamstream.model.rules import RuleChange
from hamstream.settings import Settings
lazy from hamstream.admin.labels import erasure
lazy from hamstream.admin.labels.reporters import list_reporters
lazy from hamstream.engine.compaction import erasure_hours

_ORDERS = {"labels": "labels", "model": "against_model", "others": "against_others", "held": "held"}


@click.group()
def labels() -> None:
    """Inspect, export, import and erase the label journal.

    \b
    Examples:
      hamstream labels reporters --sort model
      hamstream labels export backup.labels
      hamstream labels erase --address someone@example.org
    """


@labels.command()
@click.option("--sort", type=click.Choice(list(_ORDERS)), default="labels", help="See above.")
@click.option(
    "--limit", type=click.IntRange(1), help="Only so many. By default 30, or all in JSON."
)
@json_option
@with_settings
def reporters(settings: Settings, sort: str, limit: int | None, as_json: bool) -> None:
    """Show who labels most, whose labels are held, and who contradicts the model or the others.

    Users who report only mistakes always contradict the model. One who also contradicts the
    others, or calls much mail ham, may be poisoning it. To release the held labels of an honest
    one, use `hamstream model rebuild NAME --trust-reporter REPORTER`, and promote NAME.
    """
    rows = with_servers(settings, lambda servers: list_reporters(servers, progress))
    rows.sort(key=lambda row: -getattr(row, _ORDERS[sort]))
    if as_json:
        say_json(*rows[:limit])
        return
    shown = rows[: limit or 30]
    say_table(
        ["reporter", "tenant", "labels", "ham", "against the model", "against others", "held", ""],
        (
            [
                row.reporter or ANONYMOUS,
                row.tenant or "-",
                row.labels,
                row.ham,
                _share(row.against_model, row.judged),
                _share(row.against_others, row.shared),
                f"{row.held} ({row.held_for})" if row.held else "-",
                "excluded" if row.excluded else "trusted" if row.trusted else "",
            ]
            for row in shown
        ),
    )
    if len(rows) > len(shown):
        note(f"and {len(rows) - len(shown):,} more; see --sort and --limit")


def _share(part: int, whole: int) -> str:
    return f"{part} of {whole} ({part / whole:.0%})" if whole else "-"


@labels.command()
@click.argument("file")
@json_option
@with_settings
def export(settings: Settings, file: str, as_json: bool) -> None:
    """Write the journal, the rules and the model's settings to FILE, or - for standard output.

    Learning goes on meanwhile. The file holds the text of the labelled mail.
    """
    with before_exit(lambda _: remove_draft(file)):
        count = with_servers(settings, lambda servers: export_labels(servers, file, progress))
    if as_json and file != STDIN:
        say_json({"exported": count, "file": plain_name(file)})
    else:
        (note if file == STDIN else say)(f"exported {counted(count, 'label')} to {file}")


@labels.command("import")
@click.argument("file")
@json_option
@with_settings
def import_(settings: Settings, file: str, as_json: bool) -> None:
    """Add the labels and rules of an exported FILE, but for those that are here already.

    A deployment that has learned nothing also takes the file's model settings, and its learner
    then reaches the same counts. A cut or damaged file changes nothing.
    """
    with read_archive(file) as archive:
        counts = with_servers(settings, lambda servers: import_labels(servers, archive, progress))
    if as_json:
        say_json(counts)
        return
    say(
        f"imported {counted(counts['imported'], 'label')}; {counts['present']:,} were there already"
    )
    if counts["left_out"]:
        say(f"left out {counts['left_out']:,} that were erased here, or excluded there")
    if archive.rules:
        say(
            f"imported {counts['rules_imported']:,} of the rules and thresholds; "
            f"left out {counts['rules_left_out']:,} that were changed or removed here"
        )


@labels.command()
@click.option("--reporter", help="Labels that this reporter gave.")
@click.option("--address", help="Labels of mail from or to this address, or given by it.")
@click.option("--tenant", help="Labels of this customer.")
@click.option("--before", type=Moment(), help="Labels older than this: 365d, or 2026-01-31.")
@click.option("--yes", is_flag=True, help="Do not ask.")
@click.option("--dry-run", is_flag=True, help="Only show what would go.")
@json_option
@with_settings
def erase(
    settings: Settings,
    reporter: str | None,
    address: str | None,
    tenant: str | None,
    before: int | None,
    yes: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Remove labels for good: those that meet all the options given.

    A model that never learned them becomes active, and every other model is dropped. Without
    --before, the rules and thresholds of that tenant, recipient or address go too.
    """
    selection = erasure.Selection(reporter, address, tenant, before)
    if selection == erasure.Selection():
        raise BadUsage("give --reporter, --address, --tenant or --before")
    if any(name is not None and not name.strip() for name in (reporter, address, tenant)):
        raise BadUsage("--reporter, --address and --tenant cannot be empty")

    async def look(
        servers: Servers,
    ) -> tuple[float | None, erasure.Found, list[RuleChange], list[str]]:
        hours = await erasure_hours(servers, "labels")
        found = await erasure.find(servers, selection, progress)
        if rules := selection.rules(servers.rules):
            rule_hours = await erasure_hours(servers, "models")
            hours = hours and rule_hours and max(hours, rule_hours)
        return hours, found, rules, [model.name for model in servers.catalog.models]

    async def remove(servers: Servers) -> str | None:
        if rules and (warning := await change_rules(servers, [RuleChange(it.key) for it in rules])):
            note(warning)
        return await erasure.erase(servers, found, progress) if count else None

    hours, found, rules, models = with_servers(settings, look)
    count, tell, name = found.labels.total(), note if as_json else say, None
    if count:
        kinds = listed(found.labels.most_common())
        tell(
            f"{counted(count, 'label')} ({kinds}) from {counted(len(found.reporters), 'reporter')},"
        )
        tell(f"given {moment(min(found.times_ms))} to {moment(max(found.times_ms))}, would go,")
        tell(f"and a new model would replace these: {', '.join(models)}")
    else:
        tell("no label matches" if rules else "no label matches, so there is nothing to erase")
    if thresholds := sum(it.thresholds is not None for it in rules):
        tell("the tenant's thresholds would go")
    if len(rules) > thresholds:
        tell(f"{counted(len(rules) - thresholds, 'rule')} would go")
    if (count or rules) and not dry_run:
        if not yes and not _confirmed():
            raise Stop("nothing was erased; answer y, or give --yes")
        name = with_servers(settings, remove)
        when = f"within {hours:g} hours" if hours else "when it next compacts the topic"
        active = f"{name} is active, and " if name else ""
        tell(f"erased; {active}Kafka removes the records {when}")
    if as_json:
        report = {"matched": count, "erased": count if name else 0, "model": name}
        if rules:
            report |= {"rules_matched": len(rules), "rules_erased": 0 if dry_run else len(rules)}
        say_json({**report, "within_hours": hours})


def _confirmed() -> bool:
    try:
        return click.confirm("Erase them? This cannot be undone.", err=True)
    except click.Abort:
        return False
