"""The milter: it marks each mail with its verdict, and lets it pass whatever goes wrong."""

import asyncio
import os
import socket
import sys
import time
from typing import cast

from hamstream.ops import metrics
from hamstream.ops.logs import log
from hamstream.service.doors import marks
from hamstream.service.doors import milter_protocol as wire
from hamstream.service.doors.answerer import CAUSES, Answer, Answerer, NoAnswer
from hamstream.service.doors.envelope import Client, events_of, received_header
from hamstream.service.doors.incoming import IncomingMail
from hamstream.settings import Settings

# Postfix keeps its connection for a whole SMTP session, and sends nothing during a slow upload.
IDLE_SECONDS = 7200
_FIRST_PACKET_SECONDS = 10


class MilterDoor:
    tls = None

    def __init__(self, settings: Settings, answerer: Answerer) -> None:
        self.settings, self.answerer = settings.milter, answerer
        self.clues = settings.clues or marks.CLUES
        self.connections: set[_Connection] = set()
        outcomes = "answered", "authenticated", *CAUSES
        self.counters = {it: metrics.DOOR_MAILS.labels("milter", it) for it in outcomes}

    def new_connection(self) -> asyncio.Protocol:
        return _Connection(self)

    def tick(self) -> None:
        now = time.monotonic()
        for connection in [it for it in self.connections if it.expires_at < now]:
            connection.transport.abort()

    async def close(self) -> None:
        """Finish the answers in hand. The mail server lets all other mail pass."""
        if answering := [it.answering for it in self.connections if it.answering]:
            await asyncio.wait(answering)
        for connection in list(self.connections):
            connection.transport.close()


class _Connection(asyncio.Protocol):
    def __init__(self, door: MilterDoor) -> None:
        self.expires_at = time.monotonic() + _FIRST_PACKET_SECONDS
        self.answering: asyncio.Task[None] | None = None
        self._door = door
        self._reader = wire.PacketReader()
        self._options: wire.Options | None = None
        self._client, self._server_name = Client(), b""
        self._mail = IncomingMail(door.answerer)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        if len(self._door.connections) >= self._door.settings.max_connections:
            self._hang_up("there are milter.max_connections already")
        else:
            self._door.connections.add(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._door.connections.discard(self)
        self._mail.release()

    def pause_writing(self) -> None:
        self.transport.pause_reading()

    def resume_writing(self) -> None:
        self.transport.resume_reading()

    def data_received(self, data: bytes) -> None:
        had_options = self._options is not None
        try:
            for command, content in self._reader.read(data):
                if (options := self._options) is None:
                    self._negotiate(command, content)
                    continue
                if command == wire.HEADER:  # most packets
                    self._mail.add_header(content, options.keeps_space)
                else:
                    self._take(command, content, options)
                if command in options.replied_to:
                    self.transport.write(wire.CONTINUE)
        except wire.ProtocolError as error:
            self._hang_up(str(error))
        if self._options:
            self.expires_at = time.monotonic() + IDLE_SECONDS
        if had_options and not (self.answering or self.transport.is_closing()):
            self._acknowledge()

    def _acknowledge(self) -> None:
        """Postfix holds back its next write until TCP acknowledges this one, which takes 40 ms."""
        if sys.platform == "linux":
            connection = self.transport.get_extra_info("socket")
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def _hang_up(self, reason: str) -> None:
        log.warning("the milter closed a connection", reason=reason)
        self.transport.abort()

    def _negotiate(self, command: int, offer: bytes) -> None:
        if command != wire.NEGOTIATE:
            raise wire.ProtocolError("it does not speak the milter protocol")
        self._options = wire.options_of(offer)
        self.transport.write(self._options.reply)

    def _take(self, command: int, data: bytes, options: wire.Options) -> None:
        mail, envelope = self._mail, self._mail.envelope
        match command:
            case wire.BODY:
                mail.add_body(data)
            case wire.MACROS if data[:1] == b"C":
                self._server_name = wire.macros_of(data).get(b"j", b"")
            case wire.MACROS:
                macros = wire.macros_of(data)
                envelope.macros |= {it: macros[it] for it in (b"i", b"auth_authen") if it in macros}
            case wire.CONNECT:
                self._client = Client(*wire.client_of(data))
            case wire.HELO:
                self._client.helo = wire.first_string(data)
            case wire.RECIPIENT:
                mail.add_recipient(wire.first_string(data))
            case wire.END_OF_MESSAGE:
                if self.answering:
                    raise wire.ProtocolError("it sent a mail before the last one's reply")
                mail.add_body(data)
                self._mail = IncomingMail(self._door.answerer)
                self.answering = asyncio.create_task(self._reply(mail, options))
            case wire.ABORT | wire.NEXT_CLIENT:
                mail.release()
                self._mail = IncomingMail(self._door.answerer)
            case wire.QUIT:
                self.transport.close()

    async def _reply(self, mail: IncomingMail, options: wire.Options) -> None:
        door, outcome, answer = self._door, "answered", None
        try:
            if mail.envelope.is_authenticated and not door.settings.judge_authenticated:
                outcome = "authenticated"
            else:
                answer = await self._answer(mail)
        except NoAnswer as error:
            outcome = error.cause
            log.warning("a mail passes unmarked", reason=error.cause)
        finally:
            mail.release()
            self.answering = None
        if self.transport.is_closing():  # the mail server has stopped waiting
            outcome = "too_late"
        else:
            self.transport.write(b"".join(self._packets(mail, answer, options)))
            if answer:
                door.answerer.publish(answer)
        door.counters[outcome].inc()

    async def _answer(self, mail: IncomingMail) -> Answer:
        door = self._door
        raw = mail.take_raw(received_header(self._client, self._server_name))
        delimiters = door.settings.recipient_delimiter
        events = events_of(os.urandom(16).hex(), raw, mail.envelope, delimiters)
        return await door.answerer.answer(events, door.clues, door.settings.deadline_seconds)

    def _packets(
        self, mail: IncomingMail, answer: Answer | None, options: wire.Options
    ) -> list[bytes]:
        removals = [wire.remove_header(*it) for it in mail.forged_headers()]
        if answer is None:
            return [*removals, wire.CONTINUE]
        verdict, least = answer.verdict, self._door.settings.reject_score
        if least is not None and marks.is_junk(verdict) and verdict.score >= least:
            return [wire.reject(f"550 5.7.1 Rejected as spam ({verdict.id})")]
        added = [options.insert_header(*it) for it in reversed(marks.headers_of(verdict))]
        return [*removals, *added, wire.CONTINUE]
