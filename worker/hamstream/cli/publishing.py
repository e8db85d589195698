"""Publishes labels for `feedback` and `train`, and reports what became of them."""

import contextlib
import uuid
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from hamstream.cli.output import counted, note, plain_name, progress
from hamstream.cli.sending import Batch, Item, Sender
from hamstream.client import Client
from hamstream.errors import Stop
from hamstream.kafka.cluster import Cluster
from hamstream.kafka.producer import Outgoing
from hamstream.mail.journal import FORGET
from hamstream.mail.records import RECEIPT_HEADER
from hamstream.settings import Settings
lazy from hamstream.admin.receipts import Receipts
lazy from hamstream.kafka.catalog import CatalogTopic
lazy from hamstream.store.connection import Connection
lazy from hamstream.store.outcomes import Outcome

_HINT_SECONDS = 10
_DEFAULT_DETAILS = {
    "refused": "the active model has no such class",
    "excluded": (
        "the active model excludes this reporter, or the label is for one tenant alone"
        " and the model is bernoulli or multinomial"
    ),
    "no_vote": (
        "this reporter has none on the mail for this tenant; give the vote's own --tenant,"
        " and --reporter training for a vote from `train`"
    ),
    "outdated": "this reporter has given the mail a later label",
}
_HELD_FOR = {
    "strikes": "too many of this reporter's recent labels contradict the trusted mail",
    "flood": "very many doubtful labels of this class are arriving; give it again later",
    "too_many": "this reporter has lately given too many labels that the model did not expect",
}


class LabelOutcome(NamedTuple):
    mail: str
    label: str | None
    outcome: str
    detail: str | None


async def known_labels(settings: Settings) -> set[str]:
    """The labels of any model, from Kafka. With them a typo fails at once, not as a dead letter."""
    async with Cluster(settings.kafka) as cluster:
        catalog = await CatalogTopic(cluster, settings.topic("models")).refresh()
    classes = catalog.classes
    return {*settings.model.classes, *classes, FORGET}


@dataclass
class LabelPublisher:
    settings: Settings
    reporter: str | None
    on_outcome: Callable[[LabelOutcome], None]
    sent: Counter[str | None] = field(default_factory=Counter)
    outcomes: Counter[str] = field(default_factory=Counter)
    _names: dict[str, str] = field(default_factory=dict)
    _sender: Sender = field(default_factory=Sender)

    async def publish(self, items: Iterable[Item], receipts: Receipts | None = None) -> None:
        run = uuid.uuid4().hex[:12]

        async def publish_batch(batch: Batch) -> None:
            numbered = {f"{run}{n:x}": it for n, it in enumerate(batch, self.sent.total())}
            records: list[Outgoing] = [
                (None, value, ((RECEIPT_HEADER, receipt.encode()),) if receipts else ())
                for receipt, (_, value) in numbered.items()
            ]
            await client.send_feedback(records, self.reporter)
            self.sent.update(item.label for item, _ in batch)
            if receipts:
                self._names |= {receipt: item.name for receipt, (item, _) in numbered.items()}
                receipts.awaited.update(numbered)
                await receipts.poll()

        async with Client(self.settings) as client:
            await self._sender.send(items, publish_batch)

    async def count(self, items: Iterable[Item]) -> None:
        """A dry run: it leaves out what is too large for any topic, and publishes nothing."""

        async def count_batch(batch: Batch) -> None:
            self.sent.update(item.label for item, _ in batch)

        await self._sender.send(items, count_batch)

    async def publish_and_wait(
        self, items: Iterable[Item], timeout_seconds: float, bar: tuple[str, int | None] | None
    ) -> None:
        def report(outcome: Outcome) -> None:
            self.outcomes[outcome.result] += 1
            name = plain_name(self._names.pop(outcome.receipt or ""))
            detail = outcome.detail or _DEFAULT_DETAILS.get(outcome.result)
            if outcome.result == "held" and detail in _HELD_FOR:
                detail = f"{detail}: {_HELD_FOR[detail]}"
            self.on_outcome(LabelOutcome(name, outcome.label, outcome.result, detail))
            advance(1)

        async with Connection(self.settings.redis) as redis:
            receipts = Receipts(redis, self.settings.namespace, report)
            await receipts.start()
            with progress(*bar) if bar else contextlib.nullcontext(int) as advance:
                await self.publish(items, receipts)
                if await receipts.wait(min(_HINT_SECONDS, timeout_seconds)):
                    return
                if timeout_seconds > _HINT_SECONDS:
                    note(receipts.trouble or "waiting for a learner; is `hamstream run` running?")
                    if await receipts.wait(timeout_seconds - _HINT_SECONDS):
                        return
        raise Stop(
            f"no outcome for {counted(len(receipts.awaited), 'label')} in {timeout_seconds:g} s",
            "Kafka has them, and a learner will learn them: see `hamstream status`",
        )

    def require_none_refused(self) -> None:
        self._sender.require_none_too_large()
        if refused := self.outcomes["refused"]:
            raise Stop(f"{counted(refused, 'label')} refused")
