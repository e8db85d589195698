"""Reads, follows and writes the topic that holds the catalog of models, and the rules."""

from collections.abc import Callable, Sequence

import msgspec

from hamstream.errors import Stop
from hamstream.kafka.cluster import Cluster
from hamstream.kafka.producer import Producer
from hamstream.kafka.reader import ENDLESS, Reader
from hamstream.kafka.topics import SEE_RECOVERY
from hamstream.mail.journal import require_format
from hamstream.model.catalog import CATALOG_FORMAT, Catalog, Entry
from hamstream.model.rules import RuleChange

_RULES_AT_ONCE = 5000  # each write has one deadline


class CatalogTopic:
    def __init__(self, cluster: Cluster, topic: str) -> None:
        self.catalog = Catalog()
        # Each is called with the changes that are read from now on, and the offset after them.
        self.rule_followers: list[Callable[[Sequence[RuleChange], int], None]] = []
        self._cluster = cluster
        self._topic = topic
        self._producer = Producer(cluster.settings)

    async def close(self) -> None:
        await self._producer.close()

    async def refresh(self) -> Catalog:
        """Read all that the topic holds now."""
        end = (await self._cluster.ends(self._topic)).get(0, 0)
        if end < self.catalog.revision:
            raise self._lost()
        await self._read(end, wait_ms=10)
        return self.catalog

    async def follow(self) -> None:
        """Keep `catalog` current, until Kafka fails."""
        await self.refresh()
        await self._read(ENDLESS, wait_ms=int(self._cluster.settings.timeout_seconds * 250))

    async def write(self, *entries: Entry) -> None:
        records = [(entry.key, msgspec.msgpack.encode(entry), ()) for entry in entries]
        await self._producer.publish({(self._topic, 0): records})

    async def write_rules(self, model: str, changes: Sequence[RuleChange]) -> None:
        """`model` is the name of any defined model."""
        for at in range(0, len(changes), _RULES_AT_ONCE):
            await self.write(
                *(Entry.of(model, rule=it) for it in changes[at : at + _RULES_AT_ONCE])
            )

    async def _read(self, end: int, wait_ms: int) -> None:
        had_models = bool(self.catalog.definitions)
        async with Reader(self._cluster, wait_ms=wait_ms) as reader:
            async for chunk in reader.read(self._topic, {0: range(self.catalog.revision, end)}):
                changes, after = [], 0
                for record in chunk.records:
                    if record.value is not None and record.offset >= self.catalog.revision:
                        entry = self._entry(record.value, record.offset)
                        defined = entry.definition or entry.name in self.catalog.definitions
                        if (
                            had_models and not defined
                        ):  # the topic was made anew while we followed it
                            raise self._lost()
                        self.catalog.add(entry)
                        if entry.rule:
                            changes.append(entry.rule)
                            after = record.offset + 1
                for follower in self.rule_followers if changes else ():
                    follower(changes, after)
                self.catalog.revision = max(self.catalog.revision, chunk.position)

    def _lost(self) -> Stop:
        return Stop(
            f"the topic {self._topic} was deleted, cut or replaced",
            f"if it is empty, `hamstream model promote {self.catalog.active_name}` restores it "
            f"from Redis's copy; {SEE_RECOVERY}",
        )

    def _entry(self, value: bytes, offset: int) -> Entry:
        what = f"the record at offset {offset} of {self._topic}"
        try:
            require_format(value, CATALOG_FORMAT, what)
            return msgspec.msgpack.decode(value, type=Entry)
        except ValueError, RecursionError:
            raise Stop(
                f"{what} is not one that this release can read",
                f"upgrade hamstream, or stop the other program that wrote it; {SEE_RECOVERY}",
            ) from None
