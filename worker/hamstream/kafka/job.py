"""What the consume loop asks of a job."""

from collections import defaultdict
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import ClassVar

from hamstream.errors import Reject
from hamstream.kafka.producer import Destination, Outgoing
from hamstream.mail.records import Record
from hamstream.settings import Topic


@dataclass
class Effects:
    """The loop publishes these before it commits the records that caused them."""

    publish: dict[Destination, list[Outgoing]] = field(default_factory=lambda: defaultdict(list))
    rejected: list[tuple[Record, Reject]] = field(default_factory=list)
    later: list[Record] = field(default_factory=list)  # offered again soon, and not committed
    on_acknowledged: list[Callable[[], None]] = field(default_factory=list)

    def join(self, other: Effects) -> Effects:
        for destination, records in other.publish.items():
            self.publish[destination] += records
        self.rejected += other.rejected
        self.later += other.later
        self.on_acknowledged += other.on_acknowledged
        return self


class Job:
    name: str  # the service sets these two from jobs/table.py
    reads: Topic
    batch_records: ClassVar[int] = 1000
    # How long records gather after a small batch, since one record costs as much as dozens.
    pace_ms: ClassVar[int] = 0
    # Whether the job stores its own position. It then gets tombstones too, and skips no record.
    keeps_offsets: ClassVar[bool] = False
    # Whether it publishes each record's effects under the number of that record's partition. A
    # destination that takes nothing then holds up only that partition.
    publishes_by_partition: ClassVar[bool] = False

    def background(self) -> list[Coroutine[None, None, None]]:
        """Tasks to run beside the job, without end."""
        return []

    def waiting_for(self) -> str | None:
        """What keeps the job from serving. While it waits it holds no partition."""
        return None

    async def start_offsets(self) -> dict[int, int]:
        """Called for a job that keeps its offsets, on getting partitions and after a Rewind."""
        return {}

    async def handle(self, records: list[Record]) -> Effects:
        """On Retry, the same records are offered again."""
        raise NotImplementedError

    async def tick(self) -> None:
        """Called while the job holds a partition: five times a second, and once if it is idle."""

    async def expired(self, partition: int, asked: int, start: int) -> None:
        """The next offset is no longer in Kafka. Unless this raises, the job goes on at `start`."""

    def release(self) -> None:
        """The job has been left without a partition."""

    async def close(self) -> None:
        pass
