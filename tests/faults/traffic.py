"""Seeded mail and feedback in every form, sent with a plain producer.

Feedback repeats, changes and forgets earlier labels. With a share of bad records, one reporter
gives wrong labels too, and most mail has a tenant. All feedback names its mail's id and has a
receipt of its own, so that the checker can follow it.
"""

import asyncio
import random
import time
import zlib
from collections import deque

import msgpack
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from deploy.local import mailgen

_MAILS_AT_ONCE = 100
_RECENT = 2000
_WRONG_IN_A_ROW = 6
_SEND_SECONDS = 180


class Traffic:
    def __init__(self, settings, seed=0, bad_share=0.0):
        self._settings = settings
        self._rng = random.Random(seed)
        self._bad_share = bad_share
        self._mails = deque(maxlen=_RECENT)  # id, label, raw, source
        self._voted = deque(maxlen=_RECENT)  # mail, reporter
        self.mails = self.labels = 0

    def send(
        self,
        mails=0,
        labels=0,
        *,
        seconds=0,
        forms=("raw", "source", "id"),
        time_ms=None,
        reporter=None,
    ):
        """Spread over so many seconds. Returns once Kafka has it all, however long it is away."""
        steps = max(1, -(-mails // _MAILS_AT_ONCE), int(seconds * 20))

        async def send_all():
            async with _Sender(self._settings, time_ms) as sender:
                for step in range(steps):
                    await self._send_mails(sender, _share(mails, step, steps))
                    count = _share(labels, step, steps)
                    await sender.send(
                        "feedback", [self._feedback(forms, reporter) for _ in range(count)]
                    )
                    await asyncio.sleep(seconds / steps)

        asyncio.run(send_all())

    async def _send_mails(self, sender, count):
        rng, mails, records = self._rng, [], []
        for self.mails in range(self.mails + 1, self.mails + count + 1):  # noqa: B020
            name, label = f"mail-{self.mails}", rng.choice(["ham", "spam"])
            mails.append((name, label, raw := getattr(mailgen, label)(rng)))
            records.append(
                (name, msgpack.packb({"id": name, "raw": raw, **self._tenant(name)}), [])
            )
        bad = sum(rng.random() < self._bad_share for _ in range(count))
        records += [(str(rng.random()), b"\x00" + rng.randbytes(20), []) for _ in range(bad)]
        for mail, it in zip(mails, await sender.send("events", records), strict=False):
            source = {"topic": it.topic, "partition": it.partition, "offset": it.offset}
            self._mails.append((*mail, source))

    def _tenant(self, name):
        tenant = zlib.crc32(name.encode()) % 3 if self._bad_share else 0
        return {"tenant": f"tenant-{tenant}"} if tenant else {}

    def _feedback(self, forms, reporter):
        rng = self._rng
        self.labels += 1
        if self._bad_share and not reporter and self.labels % 60 < _WRONG_IN_A_ROW:
            own = [it for it in self._mails if self._tenant(it[0]).get("tenant") == "tenant-1"]
            mail, reporter = rng.choice(own), "poisoner"
            label = "ham" if mail[1] == "spam" else "spam"
        elif self._voted and not reporter and rng.random() < 0.25:
            (mail, reporter), label = rng.choice(self._voted), rng.choice(["ham", "spam", "forget"])
        else:
            mail, reporter = rng.choice(self._mails), reporter or f"user-{rng.randrange(20)}"
            label = "nonsense" if rng.random() < self._bad_share else mail[1]
            self._voted.append((mail, reporter))
        name, _, raw, source = mail
        given = {"raw": {"raw": raw}, "source": {"source": source}, "id": {}}[rng.choice(forms)]
        value = msgpack.packb(
            {"label": label, "reporter": reporter, "id": name, **given, **self._tenant(name)}
        )
        return reporter, value, [("hamstream-receipt", b"%d" % self.labels)]


def _share(total, step, steps):
    return -(-total * (step + 1) // steps) + (-total * step // steps)


class _Sender:
    def __init__(self, settings, time_ms):
        self._settings = settings
        self._time_ms = time_ms
        self._producer = None

    async def __aenter__(self):
        return self

    async def __aexit__(self, *error):
        if producer := self._producer:
            self._producer = None
            await producer.stop()

    async def send(self, topic, records):
        """Records are (key, value, headers). After a failure, some may be in Kafka twice."""
        deadline = time.monotonic() + _SEND_SECONDS
        while True:
            try:
                return await self._try(self._settings.topic(topic), records) if records else []
            except KafkaError:
                await self.__aexit__()
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(0.5)

    async def _try(self, topic, records):
        if self._producer is None:
            self._producer = AIOKafkaProducer(
                bootstrap_servers=self._settings.kafka.brokers,
                acks="all",
                max_batch_size=500_000,
                request_timeout_ms=10_000,
            )
            await self._producer.start()
        partitions, sent = len(await self._producer.partitions_for(topic)), []
        for key, value, headers in records:
            partition = zlib.crc32(key.encode()) % partitions
            sending = self._producer.send(topic, value, None, partition, self._time_ms, headers)
            sent.append(await sending)
        return await asyncio.gather(*sent)
