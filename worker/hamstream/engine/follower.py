"""Keeps a scorer's copy of the active model current.

The copy changes only between batches, by whole writes, and never to an older version of a model.
A new copy replaces it only once Redis has the version that the catalog names. Until then, and
whenever Redis is away, the scorer keeps what it has.
"""

import asyncio
import time

from hamstream.engine.servers import Servers
from hamstream.errors import Retry, Stop
from hamstream.model.catalog import Definition, Outdated
from hamstream.ops import metrics
from hamstream.ops.logs import Logger
from hamstream.store.connection import RedisAway
from hamstream.store.counts import ModelStore
from hamstream.store.model_copy import ChangesMissed, DigestMismatch, ModelCopy, load_copy

_STALE_REASONS = {
    RedisAway: "redis_away",
    DigestMismatch: "redis_damaged",
    Retry: "redis_behind",
    Stop: "unusable_model",
}
_WAIT_SECONDS = 0.2
_RELOAD_SECONDS = 1  # the least time between two snapshots


class Follower:
    def __init__(self, servers: Servers, log: Logger) -> None:
        self.copy: ModelCopy | None = None
        self._servers, self._log = servers, log
        self._missed = False
        self._loaded_at = 0.0
        self._stale_reason: str | None = "start"

    async def run(self) -> None:
        while True:
            try:
                await self._update(self._servers.catalog.model())
                self._report(None)
            except (Retry, Stop) as error:
                if self.copy is None and not isinstance(error, Retry | Outdated):
                    raise
                reason = next(it for kind, it in _STALE_REASONS.items() if isinstance(error, kind))
                self._report(reason)
                self._log.warning(
                    "cannot follow the active model", reason=reason, detail=str(error)
                )
                await asyncio.sleep(_WAIT_SECONDS)

    def labels_behind(self) -> int:
        committed = self._servers.catalog.progress(self._servers.catalog.model().name).version
        return max(0, committed - (self.copy.head.version if self.copy else 0))

    async def _update(self, active: Definition) -> None:
        store = self._servers.store(active)
        if self.copy and self.copy.definition.id == active.id and not self._missed:
            await self._follow(store, self.copy)
        else:
            await self._load(store)

    async def _follow(self, store: ModelStore, copy: ModelCopy) -> None:
        changes = await store.changes_after(copy.head.version, block=self._stale_reason is None)
        if not changes:
            committed = self._servers.catalog.progress(copy.definition.name).version
            head = await store.head()
            _require(head.version, max(copy.head.version, committed))
            if head.version > copy.head.version:
                changes = await store.changes_after(copy.head.version)
                self._missed = not changes
        try:
            for change in changes:
                copy.apply(change)
        except ChangesMissed:
            self._missed = True
        except DigestMismatch:
            self.copy = None
            raise

    async def _load(self, store: ModelStore) -> None:
        active = store.definition
        active.require_usable()
        least = self._servers.catalog.progress(active.name).version
        if self.copy and self.copy.definition.id == active.id:
            least = max(least, self.copy.head.version)
        _require((await store.head()).version, least)
        await asyncio.sleep(self._loaded_at + _RELOAD_SECONDS - time.monotonic())
        try:
            copy = await load_copy(store)
        finally:
            self._loaded_at = time.monotonic()
        _require(copy.head.version, least)
        self.copy, self._missed = copy, False
        metrics.MODEL_LOADS.labels("scorer").inc()
        self._log.info("model loaded", job="scorer", model=active.name, version=copy.head.version)
        for label in (*active.settings.classes, "unsure"):
            metrics.VERDICTS.labels(label)

    def _report(self, reason: str | None) -> None:
        if reason != self._stale_reason:
            self._stale_reason = reason
            for each in _STALE_REASONS.values():
                metrics.MODEL_STALE.labels(each).set(each == reason)


def _require(version: int, least: int) -> None:
    if version < least:
        raise Retry(f"Redis has version {version} of {least}; a learner must fill it again")
