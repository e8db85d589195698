"""Publishes answered mail as events, after its answer. While Kafka is away they wait in memory."""

import asyncio
import contextlib
import random
import time
from collections import deque

from hamstream.errors import Retry, Stop
from hamstream.kafka.clients import TooLarge
from hamstream.kafka.producer import Outgoing, Producer
from hamstream.mail.answers import answer_headers
from hamstream.mail.events import Event
from hamstream.mail.records import Verdict, encoder
from hamstream.ops import metrics
from hamstream.ops.logs import log
from hamstream.settings import Settings

MAX_WAITING_BYTES = 128 << 20
_RECORD_BYTES = 300  # of memory that a waiting record takes, besides its contents
_WRITE_BYTES = 900_000  # one Kafka batch, which is written whole or not at all
_LINGER_SECONDS = 0.2  # one record costs every job about as much as dozens
_SLOW_SECONDS = 1
_RETRY_SECONDS = 0.5


class Outbox:
    def __init__(self, settings: Settings) -> None:
        self._producer = Producer(settings.kafka)
        self._topic = settings.topic("events")
        self._encode = encoder("msgpack").encode
        self._waiting: deque[tuple[Outgoing, int]] = deque()  # each with its size
        self._waiting_bytes = 0
        self._is_needed = asyncio.Event()
        self._progressed_at = 0.0
        self._partition = random.randrange(1 << 30)
        metrics.DOOR_WAITING.set_function(self._waiting.__len__)
        for reason in ("no_room", "too_large"):
            metrics.DOOR_UNPUBLISHED.labels(reason)

    @property
    def is_full(self) -> bool:
        return self._waiting_bytes >= MAX_WAITING_BYTES

    async def wait_for_room(self, deadline: float) -> None:
        """Only while Kafka takes records: a burst then loses none, and an outage delays no mail."""
        while self.is_full:
            if time.monotonic() >= min(deadline, self._progressed_at + _SLOW_SECONDS):
                return
            await asyncio.sleep(0.01)

    def add(self, event: Event, verdict: Verdict, model_id: str) -> None:
        if self.is_full:
            _give_up("no_room")
            return
        names = "id", "raw", "tenant", "recipient", "meta"
        value = self._encode({it: v for it in names if (v := getattr(event, it)) is not None})
        headers = answer_headers(model_id, verdict)
        size = _RECORD_BYTES + len(value) + sum(len(it or b"") for _, it in headers)
        if not self._waiting:
            self._progressed_at = time.monotonic()
        self._waiting.append(((None, value, headers), size))
        self._waiting_bytes += size
        self._is_needed.set()

    async def run(self) -> None:
        while True:
            await self._is_needed.wait()
            await asyncio.sleep(_LINGER_SECONDS)
            while self._waiting:
                try:
                    await self._write(self._next_count())
                except (Retry, Stop) as error:  # also a missing right, which may yet be granted
                    log.warning("cannot publish answered mail", reason="Kafka", detail=str(error))
                    await asyncio.sleep(_RETRY_SECONDS)
                if self._waiting_bytes < _WRITE_BYTES:
                    break
            if not self._waiting:
                self._is_needed.clear()

    async def drain(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._waiting:  # noqa: ASYNC110
                    await asyncio.sleep(0.01)
        if self._waiting:
            log.critical("stopped before answered mail was published", mails=len(self._waiting))

    def _next_count(self) -> int:
        total = 0
        for count, (_, size) in enumerate(self._waiting):
            if (total := total + size) > _WRITE_BYTES:
                return count or 1
        return len(self._waiting)

    async def _write(self, count: int) -> None:
        """Publish the first so many records, and remove them."""
        self._partition += 1
        records = [self._waiting[i][0] for i in range(count)]
        try:
            await self._producer.publish({(self._topic, self._partition): records})
        except TooLarge:
            if half := count // 2:
                await self._write(half)
                await self._write(count - half)
                return
            _give_up("too_large")
        self._waiting_bytes -= sum(self._waiting.popleft()[1] for _ in range(count))
        self._progressed_at = time.monotonic()


def _give_up(reason: str) -> None:
    metrics.DOOR_UNPUBLISHED.labels(reason).inc()
    log.error("an answered mail will not be published", reason=reason)
