"""Waits for the outcomes of labels. A receipt is an id by which a sender knows its own."""

import asyncio
import time
from collections.abc import Callable

from hamstream.store.catalog import CatalogCopy
from hamstream.store.connection import Connection, RedisAway
from hamstream.store.outcomes import Outcome, Outcomes

_POLL_SECONDS = 0.02
_MODEL_SECONDS = 0.5


class Receipts:
    def __init__(
        self, redis: Connection, namespace: str, on_outcome: Callable[[Outcome], None]
    ) -> None:
        self.awaited: set[str] = set()
        self.trouble: str | None = None
        self._on_outcome = on_outcome
        self._catalog_copy = CatalogCopy(redis, namespace)
        self._outcomes = Outcomes(redis, namespace)
        self._model: str | None = None
        self._model_at = 0.0

    async def start(self) -> None:
        """Call before sending: it skips earlier outcomes, and raises if Redis is away."""
        await self._outcomes.recent(await self._active_model(), 1)

    async def poll(self) -> int:
        """How many awaited outcomes came. The streams are capped, so call this while sending."""
        before = len(self.awaited)
        try:
            while outcomes := await self._outcomes.unread(await self._active_model()):
                for outcome in outcomes:
                    if outcome.receipt in self.awaited:
                        self.awaited.remove(outcome.receipt)
                        self._on_outcome(outcome)
                if not self.awaited:
                    break
            self.trouble = None
        except RedisAway as error:
            self.trouble = str(error)
        return before - len(self.awaited)

    async def wait(self, timeout_seconds: float) -> bool:
        """False if no awaited outcome came for that long."""
        progressed_at = time.monotonic()
        while self.awaited:
            if await self.poll():
                progressed_at = time.monotonic()
            elif time.monotonic() - progressed_at > timeout_seconds:
                return False
            else:
                await asyncio.sleep(_POLL_SECONDS)
        return True

    async def _active_model(self) -> str | None:
        if self._model is None or time.monotonic() - self._model_at > _MODEL_SECONDS:
            self._model = (await self._catalog_copy.read()).active_name
            self._model_at = time.monotonic()
        return self._model
