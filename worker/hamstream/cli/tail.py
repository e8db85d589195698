"""`hamstream tail`."""

import asyncio

import click

from hamstream.cli.interrupts import before_exit, succeed_on_ctrl_c
from hamstream.cli.options import Moment, with_settings
from hamstream.cli.output import json_option, note
from hamstream.cli.verdicts import show_verdicts
from hamstream.client import decode_verdict
from hamstream.kafka.cluster import Cluster
from hamstream.kafka.reader import ENDLESS, Reader
from hamstream.kafka.topics import ensure_topics
from hamstream.mail.records import Source
from hamstream.settings import Settings


@click.command()
@click.option("--since", type=Moment(), help="Start then, not now: 5m, or a time in RFC 3339.")
@click.option("--limit", type=click.IntRange(1), help="End after so many verdicts.")
@json_option
@with_settings
def tail(settings: Settings, since: int | None, limit: int | None, as_json: bool) -> None:
    """Show verdicts as they come: label, score and id. It moves no group's offsets.

    \b
    Examples:
      hamstream tail
      hamstream tail --since 10m --limit 100 --json
    """
    with before_exit(succeed_on_ctrl_c):
        asyncio.run(_tail(settings, since, limit or ENDLESS, as_json))


async def _tail(settings: Settings, since: int | None, left: int, as_json: bool) -> None:
    topic = settings.topic("verdicts")
    async with Cluster(settings.kafka) as cluster, Reader(cluster, wait_ms=400) as reader:
        await ensure_topics(cluster, settings, ["verdicts"])
        starts = await (cluster.ends(topic) if since is None else cluster.offsets_at(topic, since))
        async for chunk in reader.read(topic, {p: range(at, ENDLESS) for p, at in starts.items()}):
            verdicts = []
            for record in chunk.records:
                try:
                    verdicts.append(decode_verdict(record.value or b""))
                except ValueError:
                    note(f"the record at {Source.of(record)} is no verdict")
            if verdicts:
                show_verdicts(verdicts[:left], as_json)
            if (left := left - len(verdicts)) <= 0:
                return
