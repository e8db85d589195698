"""Reads a broker's replies from the socket straight into their place.

A broker sends a reply's size and then the reply, and aiokafka reads one such part at a time.
asyncio's own reader would copy each part three times.
"""

import asyncio
from collections import deque
from typing import Any

from hamstream.ops.memory import uncleared_buffer

_SIZE_BYTES = 4
# A larger part gets room as it comes, since a server that is not Kafka may seem to announce 4 GB.
_RESERVED_BYTES = 16 << 20


class Replies(asyncio.StreamReader):
    """It needs no flow control, since a broker sends only what we ask for."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._parts: deque[bytearray] = deque()

    def set_transport(self, transport: Any) -> None:
        super().set_transport(transport)
        transport.set_protocol(_Receiver(self, transport.get_protocol()))

    def add(self, part: bytearray) -> None:
        self._parts.append(part)
        self.feed_data(b"!")

    async def readexactly(self, n: int) -> bytes:
        await super().readexactly(1)  # one byte stands for each part; it raises at the end
        return self._parts.popleft().take_bytes()  # not a copy


class _Receiver(asyncio.BufferedProtocol):
    """Takes the data, and leaves all other events to the stream's own protocol."""

    def __init__(self, replies: Replies, stream: asyncio.Protocol) -> None:
        self._replies, self._stream = replies, stream
        self._expect(_SIZE_BYTES, is_size=True)

    def _expect(self, size: int, is_size: bool) -> None:
        self._part = uncleared_buffer(min(size, _RESERVED_BYTES))
        self._size, self._received, self._is_size = size, 0, is_size

    def get_buffer(self, sizehint: int) -> memoryview:
        if self._received == len(self._part):
            self._part.resize(min(2 * self._received, self._size))
        return memoryview(self._part)[self._received :]

    def buffer_updated(self, nbytes: int) -> None:
        self._received += nbytes
        while self._received == self._size:
            self._replies.add(self._part)
            size = int.from_bytes(self._part) if self._is_size else _SIZE_BYTES
            self._expect(size, not self._is_size)

    def eof_received(self) -> bool | None:
        return self._stream.eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stream.connection_lost(exc)

    def pause_writing(self) -> None:
        self._stream.pause_writing()

    def resume_writing(self) -> None:
        self._stream.resume_writing()
