"""Mail that is small in Kafka and large in memory."""

import json
import re
from pathlib import Path

import msgpack

from deploy.local.deployment import eventually
from hamstream.kafka.record_batch import MAX_INFLATED_BYTES
from tests.support.batches import batch, produce_batches

MAIL_BYTES = 30_000_000
ROOM_BYTES = 400 << 20


def large_mail(number):
    line = b"word " * 15 + b"\n"
    raw = b"Subject: %d\n\n" % number + line * (MAIL_BYTES // len(line))
    return msgpack.packb({"id": f"m{number}", "raw": raw})


def peak_bytes(worker):
    status = Path(f"/proc/{worker.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) << 10


def test_large_mails_and_their_labels_are_held_a_few_at_a_time(rig):
    count = 24
    assert count * MAIL_BYTES > 1.5 * ROOM_BYTES
    for number in range(count):
        produce_batches(rig, "events", [batch([large_mail(number)], 0, "zstd")], number % 2)
    rig.produce("feedback", [{"id": f"m{n}", "label": "ham"} for n in range(count)])
    rig.produce("feedback", [{"id": "m0", "label": "ham", "reporter": n} for n in range(100)])

    service = rig.start(ready=False)
    eventually(lambda: service.log)
    idle = peak_bytes(service)
    eventually(lambda: service.metric("feedback_total") == count + 100, 200)

    assert len(rig.values("verdicts")) == count
    assert peak_bytes(service) - idle < ROOM_BYTES


def test_meta_that_is_large_once_decoded_is_copied_one_at_a_time(rig):
    meta = {"a": [{}] * 65_000}
    event = msgpack.packb({"raw": b"Subject: hello", "meta": meta})
    produce_batches(rig, "events", [batch([event] * 250, 0, "zstd")])

    scorer = rig.start("scorer", ready=False)
    eventually(lambda: scorer.log)
    idle = peak_bytes(scorer)
    eventually(rig.is_scored)

    assert peak_bytes(scorer) - idle < ROOM_BYTES
    assert msgpack.unpackb(rig.records("verdicts")[-1].value)["meta"] == meta
    rig.start("learner")
    assert json.loads(rig.run("replay", "--offsets", "0:0-1").stdout)["meta"] == meta


def test_a_batch_past_the_limit_gets_dead_letters_and_the_next_mail_a_verdict(rig):
    mails = [large_mail(0)] * (MAX_INFLATED_BYTES // MAIL_BYTES + 1)
    produce_batches(rig, "events", [batch(mails, 0, "zstd"), batch([b"Subject: next"])])
    rig.start()
    eventually(rig.is_scored)

    assert [it["source"]["offset"] for it in rig.values("verdicts")] == [5]
    assert [(it["source"]["offset"], it["reason"], it["detail"]) for it in rig.values("dead")] == [
        (offset, "too_large", "the batch of offsets 0 to 4 inflates to over 128 MiB")
        for offset in range(5)
    ]
    assert rig.lines("dead-letters", "retry")[0] == {"retried": 0, "gone": 5, "dry_run": False}
    assert len(rig.run("replay").stdout.splitlines()) == 1
