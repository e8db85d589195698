"""CPU and delay when mail comes one at a time, as it does at most sites."""

import asyncio
import itertools
import time

import numpy as np
from aiokafka import AIOKafkaProducer

from hamstream.client import decode_verdict, encode_mail
from hamstream.kafka.cluster import Cluster
from hamstream.kafka.reader import ENDLESS, Reader
from tests.bench import mails
from tests.bench.peers import Bogofilter
from tests.bench.rig import ends, ratios, row, spread, table
from tests.bench.throughput import trained

SECONDS, IDLE_SECONDS = 10, 15  # the rarest periodic task runs every 15
RATES = 10, 500, 5000


async def steadily(ours, topic, values, per_second):
    """Sends each value when it is due, and returns when each was due, in milliseconds.

    Mail goes to all partitions in turn, and feedback to one. Nothing waits for a batch to fill.
    """
    name, due_ms = ours.settings.topic(topic), []
    async with AIOKafkaProducer(
        bootstrap_servers=ours.settings.kafka.brokers, max_batch_size=1 << 20
    ) as producer:
        partitions = len(await producer.partitions_for(name)) if topic == "events" else 1
        start = time.time()
        for n, value in enumerate(values):
            due = start + n / per_second
            await asyncio.sleep(due - time.time())
            await producer.send(name, value, partition=n % partitions)
            due_ms.append(1000 * due)
    return due_ms


def numbered(raws, count):
    return [encode_mail(raw, id=n) for n, raw in enumerate(itertools.islice(raws, count))]


def verdicts_after(ours, starts, count):
    """Waits for so many. Returns each with the time at which the broker appended it."""

    async def read():
        topic = ours.settings.topic("verdicts")
        async with asyncio.timeout(60), Cluster(ours.settings.kafka) as cluster:
            ranges, records = {part: range(start, ENDLESS) for part, start in starts.items()}, []
            async with Reader(cluster) as reader:
                async for chunk in reader.read(topic, ranges):
                    records += chunk.records
                    if len(records) >= count:
                        break
        return records

    return [(record.timestamp, decode_verdict(record.value)) for record in asyncio.run(read())]


def run_at(rig, ours, service, raws, per_second):
    """The cost, and each mail's delay in milliseconds."""
    events, starts = numbered(raws, SECONDS * per_second), ends(ours, "verdicts")
    with rig.timed(len(events), service) as cost:
        due_ms = asyncio.run(steadily(ours, "events", events, per_second))
        time.sleep(0.5)  # for the last verdicts to be indexed
    found = verdicts_after(ours, starts, len(events))
    return cost[0], [at - due_ms[verdict.id] for at, verdict in found]


def idle(rig, service):
    with rig.timed(0, service) as cost:
        time.sleep(IDLE_SECONDS)
    return cost[0]


def steady(rig, corpus, heavy):
    header = "µs a mail", "over bogofilter's in bulk", "p50 ms", "p99 ms"
    table("At a steady rate", "mails a second", "% of a core", "the broker's", *header)
    bogofilter = Bogofilter(rig.folder / "bogofilter-steady")
    bogofilter.learn(corpus.learned)
    raws = itertools.cycle(mails.raws(corpus.unseen))

    def measure(name, ours, service, per_second):
        runs, peer = [], []
        for _ in range(rig.repeats):
            runs.append(run_at(rig, ours, service, raws, per_second))
            peer.append(bogofilter.score(corpus.unseen[:10_000]))
        costs = [cost for cost, _ in runs]
        row(
            name,
            *_shares(costs, 1),
            spread([1e6 / it.rate for it in costs]),
            ratios(peer, [it.rate for it in costs], 2),
            *(spread([np.percentile(it, p) for _, it in runs], 1) for p in (50, 99)),
        )

    with trained(rig, corpus) as (ours, service):
        # For the broker's compiler.
        run_at(rig, ours, service, itertools.cycle(mails.raws(corpus.learned)), 1000)
        time.sleep(6)
        row(0, *_shares([idle(rig, service) for _ in range(rig.repeats)], 2), "", "", "", "")
        for rate in RATES:
            measure(f"{rate:,}", ours, service, rate)
    with trained(rig, corpus, self_learning_per_day=0) as (ours, service):
        measure("500, with no self-learning", ours, service, 500)


def _shares(costs, digits):
    ours = [it.percent("service") + it.percent("redis") for it in costs]
    return spread(ours, digits), spread([it.percent("broker") for it in costs])
