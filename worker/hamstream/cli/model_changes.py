"""`hamstream model rebuild`, `promote` and `drop`."""

from collections import Counter
from typing import Any

import click

from hamstream.admin import models
from hamstream.cli.model_views import describe, show_model
from hamstream.cli.options import Moment, with_settings
from hamstream.cli.output import counted, json_option, note, progress, say, say_json
from hamstream.engine.building import catch_up
from hamstream.engine.servers import Servers, with_servers
from hamstream.errors import BadUsage
from hamstream.learning.processor import Decision
from hamstream.mail.journal import TRAINING, Label
from hamstream.settings import Settings, changed_model
from hamstream.store.counts import Head


@click.command()
@click.argument("name")
@click.option(
    "--kind",
    type=click.Choice(["weighted", "bernoulli", "multinomial"]),
    help="Another kind of model.",
)
@click.option("--classes", metavar="ham,spam,...", help="Other classes.")
@click.option("--max-tokens", type=int, help="Another bound on its size.")
@click.option("--ledger-size", type=int, help="For how many records a label can be changed.")
@click.option("--smoothing", type=float, help="Of the textbook kinds.")
@click.option("--until", metavar="VERSION|TIME", help="Stop at this model_version, or time.")
@click.option("--exclude-reporter", multiple=True, help="Never learn from this reporter.")
@click.option("--include-reporter", multiple=True, help="Lift the active model's exclusion.")
@click.option("--trust-reporter", multiple=True, help="Hold no label of this reporter.")
@click.option("--distrust-reporter", multiple=True, help="Limit this reporter's labels again.")
@click.option("--skip", type=click.IntRange(0), multiple=True, help="A journal offset to skip.")
@click.option("--accept-loss", is_flag=True, help="Use what is left of a damaged journal.")
@click.option("--resume", is_flag=True, help="Go on building a model that is already defined.")
@json_option
@with_settings
def rebuild(
    settings: Settings,
    name: str,
    until: str | None,
    exclude_reporter: tuple[str, ...],
    include_reporter: tuple[str, ...],
    trust_reporter: tuple[str, ...],
    distrust_reporter: tuple[str, ...],
    skip: tuple[int, ...],
    accept_loss: bool,
    resume: bool,
    as_json: bool,
    **given: Any,
) -> None:
    """Build a new model from the label journal, beside the live one.

    It has the active model's settings and reporters, but for the options given. Nothing uses it
    until it is promoted.

    \b
    Examples:
      hamstream model rebuild repaired --exclude-reporter user-17
      hamstream model rebuild released --trust-reporter abuse-desk
      hamstream model rebuild then --until 48211
      hamstream model rebuild three --classes ham,spam,phishing
    """
    flags = click.get_current_context().meta["flags"]
    changes = {key[len("model.") :]: it for key, it in flags.items() if key.startswith("model.")}
    changes |= {key: value for key, value in given.items() if value is not None}
    reporters = exclude_reporter or include_reporter or trust_reporter or distrust_reporter
    if resume and (changes or reporters or skip or accept_loss):
        raise BadUsage("--resume keeps the model's definition, and takes only --until")

    seen: Counter[str] = Counter()

    def on_learned(decisions: list[tuple[Label, Decision]]) -> None:
        seen.update(label.reporter_name for label, _ in decisions)

    async def build(servers: Servers) -> dict[str, Any]:
        version = await _version_at(servers, until)
        if not resume:
            base = (await servers.models.refresh()).active
            excluded = {*(base.excluded_reporters if base else ()), *exclude_reporter}
            trusted = {*(base.trusted_reporters if base else [TRAINING]), *trust_reporter}
            await models.define(
                servers,
                name,
                changed_model(base.settings if base else settings.model, changes),
                excluded.difference(include_reporter),
                trusted.difference(distrust_reporter),
                lost=tuple((offset, offset + 1) for offset in skip),
                accept_loss=accept_loss,
            )
        definition = (await servers.models.refresh()).model(name)
        head = await catch_up(servers, definition, progress, version, on_learned)
        return describe(servers.catalog, definition, head)

    show_model(with_servers(settings, build), as_json)
    for verb, names in ("left out", exclude_reporter), ("trusted", trust_reporter):
        for reporter in names:
            hint = "" if seen[reporter] else "; `hamstream labels reporters` lists the names"
            note(f"{verb} {counted(seen[reporter], 'label')} of {reporter}{hint}")


async def _version_at(servers: Servers, until: str | None) -> int | None:
    if until is None:
        return None
    if not until.isdecimal():
        time_ms = Moment().convert(until, None, None)
        return (await servers.cluster.offsets_at(servers.journal.topic, time_ms)).get(0, 0)
    if int(until) > (end := (await servers.journal.span()).stop):
        raise BadUsage(f"--until {until} is past the journal's end, which is {end}")
    return int(until)


@click.command()
@click.argument("name")
@json_option
@with_settings
def promote(settings: Settings, name: str, as_json: bool) -> None:
    """Catch a model up, then switch the running scorers and the learner to it.

    To go back, promote the former model. One that an older release built is upgraded first, and
    gets a new name.
    """

    async def switch(servers: Servers) -> tuple[str | None, str, Head]:
        former = (await servers.models.refresh()).active_name
        definition, head = await models.promote(servers, name, progress)
        return former, definition.name, head

    former, name, head = with_servers(settings, switch)
    if as_json:
        say_json({"name": name, "version": head.version, "former": former})
    else:
        back = f"; to go back, promote {former}" if former not in (None, name) else ""
        say(f"{name} is active, at version {head.version}{back}")


@click.command()
@click.argument("name")
@json_option
@with_settings
def drop(settings: Settings, name: str, as_json: bool) -> None:
    """Remove a model's counts from Redis. The journal stays, and the name is not used again."""

    with_servers(settings, lambda servers: models.drop(servers, name))
    if as_json:
        say_json({"dropped": name})
    else:
        say(f"dropped {name}")
