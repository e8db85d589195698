"""A copy of the catalog in Redis, for commands that have no Kafka. Jobs read Kafka's alone.

The rules have a field of their own, because they are large and seldom change.
"""

from collections.abc import Iterable

import msgspec

from hamstream.errors import Stop
from hamstream.mail.journal import require_format
from hamstream.model.catalog import CATALOG_FORMAT, Catalog, Definition
from hamstream.model.rules import RuleBook, RuleChange
from hamstream.store.connection import Connection


class _Rules(msgspec.Struct):
    format: int = CATALOG_FORMAT
    changes: list[RuleChange] = []


class CatalogCopy:
    def __init__(self, redis: Connection, namespace: str) -> None:
        self._redis = redis
        self._key = f"{namespace}:catalog"

    async def read(self) -> Catalog:
        return await self._read("catalog", Catalog)

    async def read_rules(self) -> list[RuleChange]:
        """Removals too."""
        return (await self._read("rules", _Rules)).changes

    async def _read[T](self, field: str, kind: type[T]) -> T:
        stored = await self._redis.run("HGET", self._key, field)
        if stored is None:
            return kind()
        try:
            require_format(stored, CATALOG_FORMAT, f"{self._key} in Redis")
            return msgspec.msgpack.decode(stored, type=kind)
        except ValueError:
            raise Stop(f"another program has written {self._key} in Redis", "delete it") from None

    async def require_ours(self, definitions: Iterable[Definition]) -> None:
        """A catalog never loses a definition, so any copy of ours shares one with it."""
        stored = {it.id for it in (await self.read()).definitions.values()}
        if stored and stored.isdisjoint(it.id for it in definitions):
            raise Stop(
                f"{self._key} in Redis lists the models of another deployment, "
                "or of a Kafka that was lost",
                "give each deployment on this Redis its own namespace; if the other is gone for "
                f"good, delete the key {self._key}; see docs/recovery.md",
            )

    async def write(self, catalog: Catalog) -> None:
        await self.require_ours(catalog.definitions.values())
        value = msgspec.msgpack.encode(catalog)
        await self._redis.run("HSET", self._key, "revision", catalog.revision, "catalog", value)

    async def keep_up(self, catalog: Catalog) -> None:
        if int(await self._redis.run("HGET", self._key, "revision") or 0) < catalog.revision:
            await self.write(catalog)

    async def write_rules(self, catalog: Catalog, book: RuleBook) -> None:
        await self.require_ours(catalog.definitions.values())
        value = msgspec.msgpack.encode(_Rules(changes=list(book.changes.values())))
        await self._redis.run("HSET", self._key, "rules_revision", book.revision, "rules", value)

    async def keep_rules(self, catalog: Catalog, book: RuleBook) -> None:
        """Write them if Redis has older ones, or has lost them."""
        if book.revision:
            stored = await self._redis.run("HGET", self._key, "rules_revision")
            if int(stored or 0) < book.revision:
                await self.write_rules(catalog, book)
