"""`hamstream doctor`."""

import asyncio
import shutil
import sys
import textwrap
from collections import Counter
from typing import get_args

import click

from hamstream.admin import rights
from hamstream.admin.doctor import examine
from hamstream.admin.findings import Finding
from hamstream.cli.options import with_settings
from hamstream.cli.output import counted, json_option, printable, say, say_json
from hamstream.errors import Stop
from hamstream.jobs.table import Role
from hamstream.settings import Settings

_COLOURS = {"ok": "green", "unknown": "blue", "warning": "yellow", "error": "red"}
_LEVEL_WIDTH = 9


@click.command()
@click.argument("role", type=click.Choice(get_args(Role)), default="all")
@click.option("--rights", "only_rights", is_flag=True, help="List every command's least rights.")
@json_option
@with_settings
def doctor(settings: Settings, role: Role, only_rights: bool, as_json: bool) -> None:
    """Say what is wrong with the set-up and how to mend it. It changes nothing.

    Run it with the settings and login of `hamstream run`, and the same role. It exits with 1 if it
    finds an error; warnings, and settings that a server hides, leave the status at 0.

    \b
    Examples:
      hamstream doctor
      hamstream doctor scorer --config scorer.toml
      hamstream doctor --rights
    """
    if only_rights:
        _show_rights(settings, as_json)
        return
    found = asyncio.run(examine(settings, role))
    levels = Counter(finding.level for finding in found)
    if as_json:
        say_json({"ok": not levels["error"], "findings": found})
    else:
        _show(found)
    summary = f"{counted(levels['error'], 'error')}, {counted(levels['warning'], 'warning')}"
    if levels["error"]:
        away = [it.text for it in found if (it.level, it.check) == ("error", "connection")]
        raise Stop("; ".join(away) or summary)
    if not as_json:
        say("", summary)


def _show(found: list[Finding]) -> None:
    margin = _LEVEL_WIDTH + max(len(finding.subject) for finding in found) + 2
    columns = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    wrapper = textwrap.TextWrapper(
        max(30, columns - margin), break_on_hyphens=False, break_long_words=False
    )
    for it in found:
        lines = wrapper.wrap(printable(it.text))
        lines += wrapper.wrap(printable(f"remedy: {it.remedy}")) if it.remedy else []
        level = click.style(it.level.ljust(_LEVEL_WIDTH), fg=_COLOURS[it.level])
        subject = printable(it.subject).ljust(margin - _LEVEL_WIDTH)
        click.echo(level + subject + f"\n{' ' * margin}".join(lines))
    if commands := [command for finding in found for command in finding.commands]:
        say("", "For the administrator, with BROKERS set to Kafka's address:", "", *commands)


def _show_rights(settings: Settings, as_json: bool) -> None:
    for command, needs in rights.NEEDS.items():
        grants, rules = rights.kafka_grants(settings, needs), rights.redis_rules(settings, needs)
        if as_json:
            say_json({"command": command, "kafka": [it._asdict() for it in grants], "redis": rules})
            continue
        say(command)
        for operation, kind in dict.fromkeys((it.operation, it.kind) for it in grants):
            names = [it.name for it in grants if (it.operation, it.kind) == (operation, kind)]
            say(f"  Kafka  {operation} on {kind} {', '.join(names)}")
        say(*([f"  Redis  {' '.join(rules)}"] if rules else []), "")
