"""Opens and closes the doors that the settings ask for."""

import asyncio
import ssl
from typing import Protocol

from hamstream.engine.live import LiveModel
from hamstream.engine.servers import Servers
from hamstream.ops.logs import log
from hamstream.service.doors.answerer import Answerer
from hamstream.service.doors.milter import MilterDoor
from hamstream.service.doors.outbox import Outbox
from hamstream.service.doors.ports import listening
from hamstream.settings import DoorSettings
lazy from hamstream.service.doors.http import HttpDoor  # aiohttp is slow to import

_HANDSHAKE_SECONDS = 5
_DRAIN_SECONDS = 3


class Door(Protocol):
    @property
    def settings(self) -> DoorSettings: ...

    @property
    def tls(self) -> ssl.SSLContext | None: ...

    def new_connection(self) -> asyncio.Protocol: ...

    def tick(self) -> None:
        """Called once a second."""

    async def close(self) -> None:
        """Finish the answers in hand."""


class Doors:
    def __init__(self, servers: Servers, model: LiveModel) -> None:
        self._servers = servers
        self._outbox = Outbox(servers.settings)
        self._answerer = Answerer(model, self._outbox)
        self._doors: dict[str, Door] = {}
        self._listeners: list[asyncio.Server] = []

    async def open(self, shares_ports: bool) -> None:
        """With `shares_ports`, the system spreads connections over the processes that listen."""
        settings = self._servers.settings
        if settings.milter.port:
            self._doors["milter"] = MilterDoor(settings, self._answerer)
        if settings.http.port:
            self._doors["http"] = HttpDoor(settings, self._answerer, self._servers.catalog)
        for name, door in self._doors.items():
            for each in listening(name, door.settings, shares_ports):
                listener = await asyncio.get_running_loop().create_server(
                    door.new_connection,
                    sock=each,
                    backlog=1024,
                    ssl=door.tls,
                    ssl_handshake_timeout=_HANDSHAKE_SECONDS if door.tls else None,
                )
                self._listeners.append(listener)
            log.info("listening", door=name, host=door.settings.host, port=door.settings.port)

    async def run(self) -> None:
        await asyncio.gather(self._outbox.run(), self._tick())

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(1)
            for door in self._doors.values():
                door.tick()

    async def close(self) -> None:
        for listener in self._listeners:
            listener.close()
        await asyncio.gather(*(door.close() for door in self._doors.values()))
        await self._outbox.drain(_DRAIN_SECONDS)
