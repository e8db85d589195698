"""Publishes in whole batches, and tells when Kafka has acknowledged them."""

import asyncio
import time
from collections.abc import Mapping, Sequence

from aiokafka import AIOKafkaProducer

from hamstream.kafka import internals
from hamstream.kafka.clients import Closing, close_briefly, kafka_call, new_client, retrieve_error
from hamstream.mail.records import Headers
from hamstream.settings import KafkaSettings

Outgoing = tuple[bytes | None, bytes | None, Headers]  # key, value, headers
# A topic, and any number, which is taken modulo the topic's partitions. Order is kept within one.
Destination = tuple[str, int]

# Under the 1 MB that topics accept by default. A larger record travels alone.
_BATCH_BYTES = 960_000


class Producer(Closing):
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._producer: AIOKafkaProducer | None = None
        self._lock = asyncio.Lock()
        self._sending: set[asyncio.Task[None]] = set()

    async def publish(self, outgoing: Mapping[Destination, Sequence[Outgoing]]) -> None:
        """Returns once Kafka has acknowledged every record."""
        async with self._lock:
            try:
                sending = await self.send(outgoing)
                await asyncio.gather(*sending.values())
            except BaseException:
                await self.close()
                raise

    async def send(
        self, outgoing: Mapping[Destination, Sequence[Outgoing]]
    ) -> dict[Destination, asyncio.Task[None]]:
        """Start a task for each destination, which ends when Kafka has acknowledged its records.

        If one fails, call `close`: an idempotent producer is of no use after a failure.
        """
        producer, tasks = self._producer or await self._start(), {}
        for destination, records in outgoing.items():
            task = tasks[destination] = asyncio.create_task(
                self._send(producer, destination, records)
            )
            self._sending.add(task)
            task.add_done_callback(self._ended)
        return tasks

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._sending.discard(task)
        retrieve_error(task)

    async def _send(
        self, producer: AIOKafkaProducer, destination: Destination, records: Sequence[Outgoing]
    ) -> None:
        (topic, number), now_ms = destination, int(time.time() * 1000)
        sent: list[asyncio.Future[object]] = []
        async with kafka_call(self._settings):
            try:
                partition = number % len(await producer.partitions_for(topic))
                batch = producer.create_batch()
                for key, value, headers in records:
                    while not batch.append(
                        timestamp=now_ms, key=key, value=value, headers=list(headers)
                    ):
                        sent.append(await producer.send_batch(batch, topic, partition=partition))
                        batch = producer.create_batch()
                sent.append(await producer.send_batch(batch, topic, partition=partition))
                for acknowledgement in sent:
                    await acknowledgement
            finally:
                for acknowledgement in sent:
                    if not acknowledgement.cancel():
                        retrieve_error(acknowledgement)

    async def _start(self) -> AIOKafkaProducer:
        self._producer = new_client(
            AIOKafkaProducer, self._settings, enable_idempotence=True, max_batch_size=_BATCH_BYTES
        )
        async with kafka_call(self._settings):
            await self._producer.start()
        return self._producer

    async def close(self) -> None:
        """Drops what is unsent. The next call starts a new producer."""
        for task in self._sending:
            task.cancel()
        if producer := self._producer:
            self._producer = None
            await close_briefly(internals.abandon_sender(producer))
            await close_briefly(producer.client.close())
