"""Sends many mails in batches, and goes on past those that are too large for their topic."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import NamedTuple

from hamstream.cli.output import counted, note
from hamstream.errors import Stop
from hamstream.files.batches import in_batches
from hamstream.kafka.clients import TooLarge

# With its keys and headers, this much fits in one of the producer's batches, which Kafka takes or
# refuses whole. So the mail of a refused batch can be sent again, and none arrives twice.
_BATCH_BYTES = 900_000


class Item(NamedTuple):
    name: str
    label: str | None
    encode: Callable[[], bytes]


Batch = list[tuple[Item, bytes]]  # each with its record's value
Publish = Callable[[Batch], Awaitable[None]]


class Sender:
    def __init__(self) -> None:
        self._too_large = 0

    async def send(self, items: Iterable[Item], publish: Publish) -> None:
        for batch in in_batches(self._encoded(items), lambda it: len(it[1]), _BATCH_BYTES):
            await self._publish_or_halve(batch, publish)

    def require_none_too_large(self) -> None:
        if self._too_large:
            raise Stop(f"left out {counted(self._too_large, 'mail')}: too large for Kafka")

    def _encoded(self, items: Iterable[Item]) -> Iterator[tuple[Item, bytes]]:
        for item in items:
            try:
                yield item, item.encode()
            except TooLarge as error:
                self._leave_out(item, error)

    async def _publish_or_halve(self, batch: Batch, publish: Publish) -> None:
        try:
            await publish(batch)
        except TooLarge as error:
            if half := len(batch) // 2:
                await self._publish_or_halve(batch[:half], publish)
                await self._publish_or_halve(batch[half:], publish)
            else:
                self._leave_out(batch[0][0], error)

    def _leave_out(self, item: Item, error: TooLarge) -> None:
        self._too_large += 1
        note(f"{item.name}: {error}")
