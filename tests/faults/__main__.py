"""The long fault run: `deploy/dev faults`. It starts servers of its own."""

import logging
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

import click

from tests.faults.backlog import memory_until, pile_up, resident_bytes
from tests.faults.rig import Rig
from tests.faults.storms import ClusterStorm, SingleStorm

_MB = 1_000_000
_FLAT_MB = 100  # room for fetches, a batch and its verdicts
_BACKLOG_SECONDS = 3600
_STALLS = 15
_STORMS = {"single": SingleStorm, "cluster": ClusterStorm}


@click.command()
@click.option("--seed", default=1, show_default=True)
@click.option("--mails", type=click.IntRange(1), default=200_000, show_default=True)
@click.option("--labels", type=click.IntRange(1), default=20_000, show_default=True)
@click.option("--faults", type=click.IntRange(1), default=100, show_default=True)
@click.option("--backlog", type=click.IntRange(0), default=1_000_000, show_default=True)
@click.option("--only", type=click.Choice(list(_STORMS)), help="One of the two storms.")
def main(seed, mails, labels, faults, backlog, only):
    """Kill workers and servers under load, and check the promise: on single servers, which then
    work off a backlog, and on clusters."""
    folder, started = Path(tempfile.mkdtemp(prefix="hamstream-faults-")), time.monotonic()

    def note(line):
        click.echo(f"{time.monotonic() - started:4.0f} s  {line}", err=True)

    note(f"logs and data are in {folder}; they stay if the run fails")
    for name in [only] if only else _STORMS:
        with _STORMS[name].started(folder, seed) as storm:
            report = storm.run(storm.schedule(seed, faults), mails, labels, note)
            for what, count in (*sorted(storm.struck.items()), *report.counts.items()):
                click.echo(f"{name:9}{what:28}{count:>10,}")
            if report.breaches:
                sys.exit(f"the promise was broken:\n{report}")
            note("the promise was kept")
            if backlog and name == "single":
                _work_off(storm.rig, backlog)
    note("done")
    shutil.rmtree(folder)


def _work_off(beside, mails):
    """First with no topic to publish to, so that the scorer starts over again and again."""
    with Rig(beside.brokers, beside.settings.redis.url, "backlog", beside.folder) as rig:
        rig.create_topics()
        scorer = rig.start("scorer", kafka_timeout_seconds=3)
        rig.delete_topic("verdicts")
        idle_mb, size_mb = resident_bytes(scorer) / _MB, pile_up(rig, mails) / _MB
        stalled = memory_until(scorer, lambda: scorer.metric("kafka_errors_total") >= _STALLS, 600)
        rig.create_topics()
        working = memory_until(scorer, rig.is_scored, _BACKLOG_SECONDS)
        waiting, verdicts = (sum(rig.ends(topic).values()) for topic in ("events", "verdicts"))
    click.echo(
        f"backlog of {waiting:,} mails ({size_mb:,.0f} MB): {verdicts:,} verdicts\n"
        f"scorer's memory: {idle_mb:.0f} MB idle, at most {max(stalled) / _MB:.0f} MB through "
        f"{_STALLS} failures to publish, and {max(working) / _MB:.0f} MB at work"
    )
    if verdicts < waiting or max(stalled + working) / _MB - idle_mb > _FLAT_MB:
        sys.exit("verdicts are missing, or memory did not stay flat")


if __name__ == "__main__":
    logging.disable()  # the traffic's own producer warns of every fault
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the workers are ended
    main()
