"""Mail that gets its verdict, and reports on it, as a mail system would send them."""

import asyncio
import uuid

import msgspec

from deploy.local.deployment import eventually
from hamstream.kafka.producer import Producer


def deliver(deployment, raw, partition=0, **fields):
    """Returns the verdict, once the index has it."""
    event = {"id": uuid.uuid4().hex, "raw": raw} | fields
    (sent,) = deployment.produce("events", [event], partition=partition)

    def verdict():
        places = {
            (it["source"]["partition"], it["source"]["offset"]): it
            for it in deployment.values("verdicts")
        }
        return places.get((partition, sent.offset))

    found, count = eventually(verdict), len(deployment.records("verdicts"))
    service = deployment.services[0]
    eventually(lambda: service.metric("records_total", job_name="indexer") >= count)
    return found


def report(deployment, label, reporter, **mail):
    """Returns the label in the journal, once the scorer has learned it."""
    before = len(deployment.values("labels"))
    deployment.produce("feedback", [{"label": label, "reporter": reporter, **mail}])
    stored = deployment.values("labels", at_least=before + 1)[before]
    deployment.wait_for_scorer(before + 1)
    return stored


def mailbox_copy(raw, id=None):
    header = f"X-Hamstream-Id: {id}\r\n".encode() if id else b""
    return b"Delivered-To: box@example.org\r\n" + header + raw


def verdict_record(topic, offset, label="ham", partition=0, timestamp=1000, **fields):
    """A verdict that no scorer gave."""
    source = {"topic": topic, "partition": partition, "offset": offset, "timestamp": timestamp}
    scores = {"score": -5.0, "probabilities": {}, "model": "default", "model_version": 0}
    return {"id": f"mail-{offset}", "label": label, "source": source, **scores, **fields}


def publish(deployment, topic, values, partition=0):
    """Far quicker than `deployment.produce`. Each record has a key, as the journal needs."""
    records = [(uuid.uuid4().bytes, msgspec.msgpack.encode(it), ()) for it in values]

    async def send():
        async with Producer(deployment.settings.kafka) as producer:
            await producer.publish({(deployment.settings.topic(topic), partition): records})

    asyncio.run(send())
