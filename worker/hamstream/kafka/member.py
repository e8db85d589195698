"""One membership of a job's consumer group: which partitions we hold, and how far each is done.

loop.py explains its states.
"""

import asyncio
import contextlib
import time
from dataclasses import dataclass, field

import msgspec
from aiokafka import ConsumerRebalanceListener, TopicPartition, errors
from msgspec import Struct

from hamstream.errors import Retry, Rewind, Stop
from hamstream.kafka import fetch
from hamstream.kafka.clients import close_consumer, kafka_call, new_consumer, plain_errors
from hamstream.kafka.error_limit import ErrorLimit
from hamstream.kafka.job import Job
from hamstream.kafka.later import Later
from hamstream.kafka.poison import PoisonSearch
from hamstream.mail.records import Record
from hamstream.ops.clock import until_next
from hamstream.settings import Settings

POLL_SECONDS = 0.2
_IDLE_POLL_SECONDS = 1
# A broker answers a fetch when a record comes, or after this long. A seek has to wait for that.
_FETCH_WAIT_SECONDS = 2
# Kafka cuts a fetch off in the middle of a batch, which is then sent again. Larger wastes less,
# but a reply, which is up to twice this, should fit the blocks that ops/memory.py has reused.
_FETCH_BYTES = 7 << 20
_MAX_LATER_BYTES = 128 << 20
_LAST_SENDING_SECONDS = 3


class Note(Struct, omit_defaults=True):
    """What a commit stores beside an offset, for the partition's next owner."""

    search: PoisonSearch | None = None  # absent after a clean stop
    errors: int = 0  # the count of the job's ErrorLimit

    @classmethod
    def read(cls, text: str) -> Note:
        try:
            return msgspec.json.decode(text, type=cls)
        except ValueError:  # another program's commit
            return cls()


@dataclass
class Partition:
    done: int  # every record before it is acknowledged, or is in `later`
    poison_search: PoisonSearch = field(default_factory=PoisonSearch)
    later: Later = field(default_factory=Later)
    # Its last batch's effects that Kafka is slow to acknowledge. It is paused until they end.
    sending: list[asyncio.Task[None]] = field(default_factory=list)

    @property
    def is_searched(self) -> bool:
        return self.done < self.poison_search.small_batches_until

    @property
    def is_idle(self) -> bool:
        return not (self.sending or self.later.records)

    @property
    def committable(self) -> int:
        return min(self.done, min(self.later.records, default=self.done))

    def stop_sending(self) -> None:
        while self.sending:
            self.sending.pop().cancel()


class OutOfRange(Exception):
    def __init__(self, partition: int, offset: int) -> None:
        self.partition, self.offset = partition, offset


class Member(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, settings: Settings, job: Job) -> None:
        self.topic = settings.topic(job.reads)
        self.group = settings.group(job.name)
        self.assigned: list[int] | None = None  # set until `begin` gives them their offsets
        self.partitions: dict[int, Partition] = {}
        self.busy = asyncio.Lock()  # held from a poll's return until its batch is done
        self.errors = ErrorLimit(job.name, settings.max_internal_errors)
        self.committed_at = 0.0
        self._committed: dict[TopicPartition, tuple[int, str]] = {}
        self._polling: asyncio.Timeout | None = None
        self._was_empty = False  # the last poll
        self._kafka = settings.kafka
        session_ms = int(self._kafka.session_seconds * 1000)
        self._consumer = new_consumer(
            self._kafka,
            group_id=self.group,
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(1000, session_ms // 4),
            rebalance_timeout_ms=max(session_ms, int(self._kafka.timeout_seconds * 750)),
            max_partition_fetch_bytes=_FETCH_BYTES,
            fetch_max_bytes=2 * _FETCH_BYTES,
            fetch_max_wait_ms=int(1000 * min(_FETCH_WAIT_SECONDS, self._kafka.timeout_seconds / 4)),
        )
        fetch.pace(self._consumer, job.pace_ms / 1000)

    async def join(self) -> None:
        async with kafka_call(self._kafka):
            await self._consumer.start()
        self._consumer.subscribe([self.topic], listener=self)

    async def leave(self) -> None:
        self._drop_partitions()
        await close_consumer(self._consumer)

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        for part in assigned:
            self._consumer.seek(part, 0)
        self._consumer.pause(*assigned)
        self.assigned = sorted(part.partition for part in assigned)
        self.end_poll()

    async def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        await self.give_up_partitions()

    async def give_up_partitions(self, wait_seconds: float = _LAST_SENDING_SECONDS) -> None:
        """Commit what is done, with no search, which tells the next owner that we did not crash.

        First wait a little for what is still being sent, so that the next owner need not repeat it.
        """
        async with self.busy:
            if sending := [task for it in self.partitions.values() for task in it.sending]:
                await asyncio.wait(sending, timeout=wait_seconds)
                with contextlib.suppress(Retry, Stop):
                    await self.finish_sending()
            # If this fails, the next owner repeats what is not committed.
            with contextlib.suppress(Retry, Rewind, Stop):
                await self.commit(final=True)
            self._drop_partitions()
            self.assigned, self._committed = None, {}

    def _drop_partitions(self) -> None:
        for partition in self.partitions.values():
            partition.stop_sending()
        self.partitions = {}

    def begin(self, partitions: dict[int, Partition]) -> None:
        self._drop_partitions()
        self.assigned, self.partitions = None, partitions
        self.rewind()

    def rewind(self) -> None:
        """Read again all that is not done."""
        for number, partition in self.partitions.items():
            partition.stop_sending()
            self._consumer.seek(TopicPartition(self.topic, number), partition.done)
        self.pause_where_needed()

    def pause_all(self) -> None:
        self._consumer.pause(*[TopicPartition(self.topic, number) for number in self.partitions])

    def pause_where_needed(self) -> None:
        """Pause the partitions that are still sending, or all if too much is put off."""
        full = sum(it.later.size_bytes for it in self.partitions.values()) >= _MAX_LATER_BYTES
        for number, partition in self.partitions.items():
            change = self._consumer.pause if full or partition.sending else self._consumer.resume
            change(TopicPartition(self.topic, number))

    async def poll(self, most: int) -> list[Record]:
        """After one empty poll, the next waits longer, unless earlier records are unfinished."""
        seconds = 0 if self.assigned else POLL_SECONDS
        if seconds and self._was_empty and all(it.is_idle for it in self.partitions.values()):
            seconds = until_next(_IDLE_POLL_SECONDS)
        records: list[Record] = []
        with plain_errors(self._kafka):
            try:
                # During a rebalance, getmany ignores its own timeout.
                async with asyncio.timeout(seconds + 4 * POLL_SECONDS) as self._polling:
                    for some in (await fetch.poll(self._consumer, 1000 * seconds, most)).values():
                        records += some
            except TimeoutError, errors.NoOffsetForPartitionError:
                pass
            except errors.OffsetOutOfRangeError as error:
                ((part, offset),) = error.args[0].items()
                raise OutOfRange(part.partition, offset) from None
            finally:
                self._polling = None
        self._was_empty = not records
        return records

    def end_poll(self) -> None:
        """Make a poll that is waiting for records return now."""
        if self._polling and not self._polling.expired():
            self._polling.reschedule(0)

    async def finish_poll(self) -> None:
        """Count all that was polled as done, with the offsets that transaction markers take up."""
        for number, partition in self.partitions.items():
            if not partition.sending:
                partition.done = await self._consumer.position(TopicPartition(self.topic, number))

    async def finish_sending(self) -> None:
        """Let the partitions go on whose effects are now acknowledged. Raises if one failed."""
        for number, partition in self.partitions.items():
            if partition.sending and all(task.done() for task in partition.sending):
                for task in partition.sending:
                    task.result()
                partition.sending = []
                partition.done = await self._consumer.position(TopicPartition(self.topic, number))
                self.pause_where_needed()

    async def commit(self, *, final: bool = False) -> None:
        offsets = {}
        for number, partition in self.partitions.items():
            note = Note(None if final else partition.poison_search, max(0, self.errors.count))
            text = msgspec.json.encode(note).decode()
            offsets[TopicPartition(self.topic, number)] = partition.committable, text
        if offsets and offsets != self._committed:
            async with kafka_call(self._kafka):
                try:
                    await self._consumer.commit(offsets)
                except errors.CommitFailedError:
                    self._drop_partitions()  # they are another member's now; a rebalance follows
                    raise Rewind from None
            self._committed = offsets
        self.committed_at = time.monotonic()
