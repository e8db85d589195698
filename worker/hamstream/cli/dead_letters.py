"""`hamstream dead-letters`."""

import asyncio
import functools
from collections import Counter
from collections.abc import Callable
from typing import Any

import click
import msgspec

from hamstream.admin import dead_letters as letters
from hamstream.admin.dead_letters import Filter
from hamstream.cli.options import Moment, with_settings
from hamstream.cli.output import counted, json_option, moment, note, say, say_json
from hamstream.kafka.cluster import Cluster
from hamstream.settings import Settings


@click.group("dead-letters")
def dead_letters() -> None:
    """List and retry records that no job could use.

    \b
    Examples:
      hamstream dead-letters list --since 2h
      hamstream dead-letters retry --reason unknown_mail --since 2h
    """


def _with_filter(command: Callable[..., None]) -> Callable[..., None]:
    @click.option("--reason", multiple=True, help="Only those with this code.")
    @click.option("--since", type=Moment(), help="Only since then: 2h, or a time in RFC 3339.")
    @click.option("--until", type=Moment(), help="Only before then.")
    @functools.wraps(command)
    def wrapper(reason: tuple[str, ...], since: int | None, until: int | None, **rest: Any) -> None:
        command(wanted=Filter(reason, since, until), **rest)

    return wrapper


@dead_letters.command("list")
@_with_filter
@click.option("--values", is_flag=True, help="With --json, add each record's value, in base64.")
@json_option
@with_settings
def list_(settings: Settings, wanted: Filter, values: bool, as_json: bool) -> None:
    """List dead letters, oldest first: time, reason, source and detail."""

    async def show() -> Counter[str]:
        reasons: Counter[str] = Counter()
        async with Cluster(settings.kafka) as cluster:
            async for found in letters.dead_letters(cluster, settings, wanted):
                for record, letter in found:
                    reasons[letter.reason] += 1
                    when, letter.value = moment(record.timestamp), letter.value if values else None
                    if as_json:
                        say_json({"time": when, **msgspec.to_builtins(letter)})
                    else:
                        say(f"{when}  {letter.reason}  {letter.source}  {letter.detail}")
        return reasons

    reasons = asyncio.run(show())
    if not as_json:
        by_reason = "".join(f", {count:,} {reason}" for reason, count in reasons.most_common())
        note(counted(reasons.total(), "dead letter") + by_reason)


@dead_letters.command()
@_with_filter
@click.option("--dry-run", is_flag=True, help="Count them, and send nothing.")
@json_option
@with_settings
def retry(settings: Settings, wanted: Filter, dry_run: bool, as_json: bool) -> None:
    """Send records again to the topic that they came from, with their first id and time.

    The letters stay, so choose by time when you retry again: a mail that is sent twice gets two
    verdicts. A label that is sent twice counts once.
    """

    async def send() -> Counter[str]:
        async with Cluster(settings.kafka) as cluster:
            return await letters.retry(cluster, settings, wanted, dry_run)

    counts = asyncio.run(send())
    if as_json:
        say_json({**counts, "dry_run": dry_run})
        return
    say(f"{'would retry' if dry_run else 'retried'} {counted(counts['retried'], 'record')}")
    if counts["gone"]:
        say(f"could not retry {counts['gone']:,}: the record is no longer in Kafka")
