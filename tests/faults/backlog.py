"""A scorer's memory while it works off a backlog."""

import asyncio
import random
import time

import msgpack
import psutil

from deploy.local import mailgen
from hamstream.kafka.producer import Producer

_DIFFERENT_MAILS = 500
_SAMPLE_SECONDS = 0.1


def pile_up(rig, mails, padding_bytes=0):
    """Returns the backlog's size in bytes."""
    rng, extra = random.Random(0), {"padding": bytes(padding_bytes)}
    values = [msgpack.packb({"raw": mailgen.spam(rng), **extra}) for _ in range(_DIFFERENT_MAILS)]
    rounds, records = -(-mails // _DIFFERENT_MAILS), [(None, value, ()) for value in values]

    async def publish():
        producer = Producer(rig.settings.kafka)
        for number in range(rounds):
            await producer.publish({(rig.topic("events"), number): records})
        await producer.close()

    asyncio.run(publish())
    return rounds * sum(map(len, values))


def resident_bytes(worker):
    return psutil.Process(worker.process.pid).memory_info().rss


def memory_until(worker, condition, seconds=120):
    """Samples of resident bytes."""
    deadline, samples = time.monotonic() + seconds, [resident_bytes(worker)]
    while not condition():
        assert time.monotonic() < deadline, worker.log
        time.sleep(_SAMPLE_SECONDS)
        samples.append(resident_bytes(worker))
    return samples
