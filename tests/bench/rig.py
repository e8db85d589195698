"""Real servers, and ways to feed and time a service on them."""

import asyncio
import contextlib
import itertools
import signal
import statistics
import time
from typing import NamedTuple

import psutil
import redis

from deploy.local.deployment import Deployment
from hamstream.files.batches import in_batches
from hamstream.kafka.cluster import Cluster
from hamstream.kafka.producer import Producer

JOB_TOPICS = {"scorer": "events", "indexer": "verdicts", "learner": "labels"}
_names = itertools.count()


def cpu_seconds(*pids):
    """Of these processes and their children, living or dead."""
    total = 0
    for process in map(psutil.Process, pids):
        for member in (process, *process.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                total += sum(member.cpu_times()[:4])
    return total


def spread(values, digits=0):
    """The median, then the least and the most."""
    middle, low, high = (f"{it(values):,.{digits}f}" for it in (statistics.median, min, max))
    return f"{middle} ({low} to {high})" if len(values) > 1 else middle


def ratios(ours, theirs, digits=1):
    return spread([a / b for a, b in zip(ours, theirs, strict=True)], digits)


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table(title, *header):
    print(f"\n## {title}\n")
    row(*header)
    row(*["---"] * len(header))


class Cost(NamedTuple):
    """In seconds. The rate counts the service and Redis, and not the broker."""

    records: int
    service: float
    redis: float
    broker: float
    wall: float

    @property
    def rate(self):
        return self.records / (self.service + self.redis)

    def micros(self, part):
        return 1e6 * getattr(self, part) / self.records

    def percent(self, part):
        """Of one core."""
        return 100 * getattr(self, part) / self.wall


class Rig:
    def __init__(self, kafka, redis_server, folder, repeats):
        self.kafka, self.redis, self.folder, self.repeats = kafka, redis_server, folder, repeats
        self.client = redis.Redis.from_url(redis_server.url)

    @contextlib.contextmanager
    def deployment(self, **settings):
        """Default settings, but for a session that outlasts our pauses."""
        name, settings = f"bench-{next(_names)}", {"kafka_session_seconds": 120} | settings
        with Deployment(self.kafka.address, self.redis.url, name, self.folder, **settings) as ours:
            yield ours
        topics = [it for it in ours.administer("list_topics") if it.startswith(f"{name}.")]
        ours.administer("delete_topics", topics)
        self.client.flushall()

    @contextlib.contextmanager
    def timed(self, records, *services):
        """Yields a list that gets the Cost."""
        groups = [it.process.pid for it in services], [self.redis.pid], [self.kafka.pid]
        result, before, start = [], [cpu_seconds(*pids) for pids in groups], time.monotonic()
        yield result
        spent = [cpu_seconds(*pids) - was for pids, was in zip(groups, before, strict=True)]
        result.append(Cost(records, *spent, time.monotonic() - start))

    def drain(self, ours, service, topic, values, until):
        """The cost of working off a backlog, up to when job `until` has finished it."""
        done = wait_for_job(ours, until, sum(ends(ours, JOB_TOPICS[until]).values()))
        service.process.send_signal(signal.SIGSTOP)
        count = publish(ours, topic, values)
        with self.timed(count, service) as cost:
            service.process.send_signal(signal.SIGCONT)
            wait_for_job(ours, until, done + count)
        assert not service.metric("dead_letters_total")
        return cost[0]


def wait_for_job(ours, job, records):
    """Until it has committed so many; returns how many. A scrape would cost time that we count."""
    settings = ours.settings
    topic = JOB_TOPICS[job]

    async def wait():
        async with asyncio.timeout(900), Cluster(settings.kafka) as cluster:
            while True:
                committed = await cluster.committed(settings.group(job), settings.topic(topic))
                if (done := sum(it.offset for it in committed.values())) >= records:
                    return done
                await asyncio.sleep(0.05)

    return asyncio.run(wait())


def publish(ours, topic, values):
    """Mail goes to all partitions in turn, and feedback to one, which keeps its order."""

    async def send():
        producer, count = Producer(ours.settings.kafka), 0
        name = ours.settings.topic(topic)
        for turn, batch in enumerate(in_batches(values, len)):
            destination = name, turn if topic == "events" else 0
            await producer.publish({destination: [(None, value, ()) for value in batch]})
            count += len(batch)
        await producer.close()
        return count

    return asyncio.run(send())


def ends(ours, topic):
    async def ask():
        async with Cluster(ours.settings.kafka) as cluster:
            return await cluster.ends(ours.settings.topic(topic))

    return asyncio.run(ask())
