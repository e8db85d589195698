"""`hamstream replay`."""

import asyncio
import re
import sys
from collections import Counter

import click

from hamstream.admin.loading import read_model, read_rule_table
from hamstream.admin.replay.compare import Comparison, read_truth
from hamstream.admin.replay.pieces import Piece, Selection, divide, format_offsets, select_pieces
from hamstream.admin.replay.pool import Pool
from hamstream.admin.replay.work import Plan
from hamstream.cli.comparison import show_comparison
from hamstream.cli.interrupts import before_exit, uninterrupted
from hamstream.cli.options import Moment, with_settings
from hamstream.cli.output import counted, json_option, last_note, note, progress, say_json
from hamstream.engine.servers import Servers
from hamstream.errors import BadUsage
from hamstream.kafka.topics import create_topic
from hamstream.settings import TOPICS, Settings
from hamstream.warm import warm

_REMARKS = {
    "not_mail": "records are no mail events",
    "expired": "offsets left Kafka before we came to them",
    "no_earlier_verdict": "mails have no verdict left to differ from, and were left out",
}


@click.command()
@click.option("--since", type=Moment(), help="From then: 2h, or a time in RFC 3339.")
@click.option("--until", type=Moment(), help="Up to then.")
@click.option("--offsets", metavar="[P:]FIRST-END,...", help="END is not included. Either may go.")
@click.option("--partitions", metavar="P,...", help="Only these partitions.")
@click.option("--model", "name", help="Score with this model, not the active one.")
@click.option("--compare", nargs=2, metavar="A B", help="Report how two models differ.")
@click.option("--changed", is_flag=True, help="Only mail whose label is not the one that it got.")
@click.option("--to", metavar="TOPIC", help="Publish there, not on standard output.")
@click.option("--processes", type=click.IntRange(1, 256), default=1, help="One for each core.")
@json_option
@with_settings
def replay(
    settings: Settings,
    since: int | None,
    until: int | None,
    offsets: str | None,
    partitions: str | None,
    name: str | None,
    compare: tuple[str, str] | None,
    changed: bool,
    to: str | None,
    processes: int,
    as_json: bool,
) -> None:
    """Score a past range of the mail topic again, and write the verdicts as JSON Lines.

    The range's end, the model's version and the rules are fixed at the start. No group's offsets
    move.

    \b
    Examples:
      hamstream replay --since 2h --changed > changed.jsonl
      hamstream replay --since 7d --compare default repaired
      hamstream replay --offsets 0:1000-2000 --model then --to mail.replayed
    """
    if compare and (name or changed or to):
        raise BadUsage("--compare goes with none of --model, --changed and --to")
    if partitions is not None and not re.fullmatch(r" *\d{1,9} *(, *\d{1,9} *)*", partitions):
        raise BadUsage(f"--partitions takes numbers such as 0,3, not {partitions!r}")
    if to in [settings.topic(topic) for topic in TOPICS if topic != "verdicts"]:
        raise BadUsage(f"verdicts do not belong in {to}; name another topic")
    numbers = [int(number) for number in partitions.split(",")] if partitions else []
    selection = Selection(since, until, offsets, numbers)
    plan, pieces = asyncio.run(_prepare(settings, selection, compare or (name,), changed, to))
    warm()

    counts, comparison = Counter[str](), Comparison()
    total = sum(len(piece.offsets) for piece in pieces)
    pool = Pool(plan, divide(pieces, processes))

    def end(signal_number: int | None = None) -> None:
        pool.stop()
        if pool.left:
            last_note(f"to go on, run it again with --offsets {format_offsets(pool.left)}")

    # Under PYTHONUNBUFFERED a signal would cut a write to sys.stdout short, silently.
    with open(sys.stdout.fileno(), "wb", closefd=False) as output, before_exit(end):
        try:
            with uninterrupted():
                pool.start()
            with progress("replaying", total) as advance:
                for report in pool.reports():
                    with uninterrupted():  # so that going on neither repeats nor misses a line
                        output.write(report.lines)
                        output.flush()
                        advance(pool.mark_done(report))
                    counts += report.counts
                    comparison.add(report.comparison or Comparison())
        finally:
            end()

    for kind, remark in _REMARKS.items():
        if counts[kind]:
            note(f"{counts[kind]:,} {remark}")
    if compare:
        show_comparison(plan.copies, comparison, as_json)
        return
    model, version = plan.copies[0].definition.name, plan.copies[0].head.version
    if to and as_json:
        totals = {kind: counts[kind] for kind in ("scored", "written", *_REMARKS)}
        say_json({"model": model, "model_version": version, "topic": to, **totals})
    wrote = counted(counts["written"], "verdict") + (f" to {to}" if to else "")
    scored = counted(counts["scored"], "mail")
    note(f"scored {scored} with {model} at version {version}; wrote {wrote}")


async def _prepare(
    settings: Settings,
    selection: Selection,
    names: tuple[str | None, ...],
    changed: bool,
    to: str | None,
) -> tuple[Plan, list[Piece]]:
    async with Servers(settings) as servers:
        cluster = servers.cluster
        pieces = await select_pieces(cluster, settings.topic("events"), selection, note)
        copies = [await read_model(settings, name) for name in names]
        rules = await read_rule_table(settings)
        truth = await read_truth(servers.journal, copies) if len(copies) > 1 else {}
        if to and not await cluster.partitions(to):
            await create_topic(cluster, settings, "verdicts", to)
    return Plan(settings, copies, truth, selection.times_ms, changed, to, rules), pieces
