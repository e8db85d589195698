"""Upgrades an active model that an older release built, by building it again from the journal.

Every learner process does this, not only the one that holds the journal's partition: that may be
a learner of the older release, which goes on learning until the new model is promoted.
"""

import contextlib
import time
from collections.abc import Callable, Iterator

from hamstream.engine.building import activate
from hamstream.engine.servers import Servers
from hamstream.errors import Retry
from hamstream.ops import metrics
from hamstream.ops.clock import sleep_until_next
from hamstream.ops.logs import log

_CHECK_SECONDS = 0.5
_LOG_SECONDS = 5


class Upgrader:
    def __init__(self, servers: Servers) -> None:
        self.percent_done = 0
        self._servers = servers

    async def run(self) -> None:
        while True:
            if self._servers.catalog.model().outdated:
                try:
                    await self._upgrade()
                except Retry as error:
                    log.warning("upgrade paused", job="learner", detail=str(error))
            await sleep_until_next(_CHECK_SECONDS)

    async def _upgrade(self) -> None:
        # Separate connections: a Reader does one read at a time, and the learner may start.
        async with Servers(self._servers.settings) as servers:
            if (active := (await servers.models.refresh()).model()).outdated:
                upgraded, head = await activate(servers, active, self._bar)
                names = {"model": upgraded.name, "former": active.name}
                log.info("model upgraded", job="learner", version=head.version, **names)

    @contextlib.contextmanager
    def _bar(self, title: str, total: int) -> Iterator[Callable[[int], None]]:
        done, log_at = 0, 0.0

        def advance(records: int) -> None:
            nonlocal done, log_at
            done += records
            self.percent_done = 100 * done // max(total, 1)
            metrics.UPGRADE_LEFT.set(total - done)
            if time.monotonic() > log_at:
                log_at = time.monotonic() + _LOG_SECONDS
                log.info("upgrading the model", job="learner", detail=title, done=done, total=total)

        advance(0)
        try:
            yield advance
        finally:
            metrics.UPGRADE_LEFT.set(0)
