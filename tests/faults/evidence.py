"""Reads what a deployment has left in Kafka and Redis, with none of the product's code."""

import asyncio
from typing import NamedTuple

import msgpack
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

TOPICS = ("events", "verdicts", "feedback", "labels", "models", "dead")


class Stored(NamedTuple):
    """A model's keys in Redis."""

    head: dict
    hashes: dict[int, dict[bytes, bytes]]
    votes: dict[bytes, bytes]


def read_topics(brokers, namespace):
    return asyncio.run(_read_topics(brokers, namespace))


async def _read_topics(brokers, namespace):
    names = {f"{namespace}.{topic}": topic for topic in TOPICS}
    admin = AIOKafkaAdminClient(bootstrap_servers=brokers)
    try:
        await admin.start()
        described = await admin.describe_topics(list(names))
    finally:
        await admin.close()
    parts = [
        TopicPartition(topic["topic"], part["partition"])
        for topic in described
        for part in topic["partitions"]
    ]
    found = {topic: [] for topic in TOPICS}
    consumer = AIOKafkaConsumer(
        bootstrap_servers=brokers, auto_offset_reset="earliest", fetch_max_wait_ms=10
    )
    consumer.assign(parts)
    async with consumer:
        for part, end in (await consumer.end_offsets(parts)).items():
            while await consumer.position(part) < end:
                for other, records in (await consumer.getmany(timeout_ms=100)).items():
                    found[names[other.topic]] += records
    return found


def read_model(redis, namespace, name):
    prefix = f"{{{namespace}:{name}}}:"
    suffixes = [key[len(prefix) :] for key in redis.scan_iter(f"{prefix}*", count=10_000)]
    numbers = [int(suffix) for suffix in suffixes if suffix.isdigit()]
    with redis.pipeline(transaction=True) as pipeline:
        pipeline.get(f"{prefix}head")
        for suffix in ("votes:0", "votes:1", *numbers):
            pipeline.hgetall(f"{prefix}{suffix}")
        head, even, odd, *hashes = pipeline.execute()
    head = msgpack.unpackb(head) if head else {}
    return Stored(head, dict(zip(numbers, hashes, strict=True)), even | odd)
