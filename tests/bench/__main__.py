"""`deploy/dev bench`: hamstream beside bogofilter and rspamd, on real Kafka and Redis."""

import os
import platform
import signal
import tempfile
from pathlib import Path

import click

from deploy.local.mailgen import write_corpus
from deploy.local.servers import Kafka, Redis
from hamstream.files.index import read_index
from hamstream.warm import warm
from tests.bench.commands import commands, first_start, hooks, replay
from tests.bench.crowd import crowd
from tests.bench.doors import doors
from tests.bench.growth import growth
from tests.bench.latency import latency
from tests.bench.mails import Corpus
from tests.bench.rebuild import flood, rebuild
from tests.bench.rig import Rig
from tests.bench.size import size
from tests.bench.steady import steady
from tests.bench.throughput import forms, learning, scoring

PARTS = {
    it.__name__: it
    for it in (
        *(steady, scoring, forms, crowd, doors, learning, rebuild, flood, latency),
        *(size, first_start, hooks, commands, replay, growth),
    )
}
INDEX = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("index", type=INDEX, required=False)
@click.option("--heavy", type=INDEX, help="A second corpus, to score with the first one's model.")
@click.option("--only", type=click.Choice(list(PARTS)), multiple=True)
@click.option("--repeats", type=click.IntRange(1), default=3, show_default=True)
def bench(index, heavy, only, repeats):
    """Measure speed and memory on INDEX, a list of LABEL PATH lines, or on generated mail."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it stops what it started
    with tempfile.TemporaryDirectory(prefix="hamstream-bench-") as name:
        folder = Path(name)
        corpus = Corpus(read_index(index or write_corpus(folder / "generated", 30_000, seed=1)))
        warm()
        print(f"{len(corpus.entries):,} {'' if index else 'generated '}mails;", end=" ")
        print(f"{os.cpu_count()} cores; Python {platform.python_version()};", end=" ")
        print(f"medians of {repeats}, with the least and the most")
        with Kafka(folder / "kafka", full_jit=True) as kafka, Redis(folder / "redis") as redis:
            rig = Rig(kafka, redis, folder, repeats)
            for part in only or PARTS:
                PARTS[part](rig, corpus, heavy and read_index(heavy))


bench(prog_name="deploy/dev bench")
