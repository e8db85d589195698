"""The HTTP door: POST /check and POST /feedback."""

import asyncio
import contextlib
import hmac
import os
import time
from typing import cast

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError

from hamstream.client import Client
from hamstream.errors import BadUsage, Reject, Retry, Stop
from hamstream.jobs.intake import Skip, settle_label
from hamstream.kafka.clients import TooLarge
from hamstream.kafka.topic_settings import MAX_RECORD_BYTES
from hamstream.mail.events import Event, read_event, read_feedback
from hamstream.mail.records import ID_HEADER, MAX_NAME_CHARS, json_encoder, unpublished
from hamstream.model.catalog import Catalog
from hamstream.ops import metrics
from hamstream.ops.logs import log
from hamstream.service.doors.answerer import CAUSES, Answerer, Held, NoAnswer, log_bug
from hamstream.settings import MAX_CLUES, Settings

MAX_BODY_BYTES = MAX_RECORD_BYTES - (1 << 20)  # leaves room for the answer
_PARAMETERS = "id", "tenant", "recipient", "clues"
_HEADERS_BY_STATUS = {
    401: {"WWW-Authenticate": "Bearer"},
    405: {"Allow": "POST"},
    503: {"Retry-After": "1"},
}
_CLOSE_SECONDS = 1
_to_json = json_encoder().encode


class Refusal(Exception):
    def __init__(self, status: int, reason: str, detail: str) -> None:
        self.status, self.reason, self.detail = status, reason, detail

    def response(self) -> web.Response:
        response = _json(self.status, {"error": self.reason, "detail": self.detail})
        response.headers.update(_HEADERS_BY_STATUS.get(self.status, {}))
        return response


class HttpDoor:
    def __init__(self, settings: Settings, answerer: Answerer, catalog: Catalog) -> None:
        self.settings = settings.http
        self.tls = settings.http.tls_context()
        self._answerer, self._catalog, self._clues = answerer, catalog, settings.clues
        self._client = Client(settings)
        self._token = settings.http.token()
        self._idle_since: dict[web.RequestHandler, float] = {}
        self._counters = {it: metrics.DOOR_MAILS.labels("http", it) for it in ("answered", *CAUSES)}
        self._paths = {"/check": self._check, "/feedback": self._feedback}
        self._server = web.Server(
            self._serve, access_log=None, auto_decompress=False, tcp_keepalive=False
        )

    def new_connection(self) -> asyncio.Protocol:
        is_full = len(self._server.connections) >= self.settings.max_connections
        return _TooMany() if is_full else self._server()

    def tick(self) -> None:
        """Close the connections that sent no whole request in time, and read the token again."""
        now, known = time.monotonic(), self._idle_since
        self._idle_since = {it: known.get(it, now) for it in self._server.connections}
        for connection, since in self._idle_since.items():
            if now - since > 2 * self.settings.request_seconds and connection.transport:
                connection.transport.abort()
        try:
            self._token = self.settings.token()
        except BadUsage as error:
            log.warning("the last token stays in use", detail=str(error))

    async def close(self) -> None:
        self._server.pre_shutdown()
        await self._server.shutdown(_CLOSE_SECONDS)

    async def _serve(self, request: web.BaseRequest) -> web.Response:
        self._idle_since.pop(request.protocol, None)
        try:
            if request.path not in self._paths:
                raise Refusal(404, "not_found", "try POST /check or POST /feedback")
            if request.method != "POST":
                raise Refusal(405, "not_post", "this path takes POST alone")
            return await self._paths[request.path](request)
        except Reject as reject:
            status = 413 if reject.reason == "too_large" else 400
            return Refusal(status, reject.reason, reject.detail).response()
        except Refusal as refusal:
            return refusal.response()
        except Exception as error:
            log_bug(error)
            return Refusal(500, "internal_error", CAUSES["internal_error"]).response()
        finally:
            self._idle_since.pop(request.protocol, None)

    async def _check(self, request: web.BaseRequest) -> web.Response:
        # A browser sends Origin. Else any web page could post mail to this machine's loopback.
        is_local = self.settings.is_loopback and "Origin" not in request.headers
        if not is_local or "Authorization" in request.headers:
            self._require_token(request, "this request")
        try:
            with Held(self._answerer) as held:
                body, id = await self._read(request, held), os.urandom(16).hex().encode()
                event = read_event(unpublished(body, ((ID_HEADER, id),)))
                event.source = None
                clues = self._apply_query(request, event) if request.query_string else self._clues
                answer = await self._answerer.answer([event], clues, self.settings.deadline_seconds)
        except NoAnswer as error:
            self._counters[error.cause].inc()
            status = 500 if error.cause == "internal_error" else 503
            raise Refusal(status, error.cause, str(error)) from None
        response = _json(200, answer.verdict)
        if request.transport:  # else the client has stopped waiting
            self._answerer.publish(answer)
        self._counters["answered" if request.transport else "too_late"].inc()
        return response

    async def _feedback(self, request: web.BaseRequest) -> web.Response:
        self._require_token(request, "feedback")
        if request.query_string:
            raise Refusal(400, "bad_field", "/feedback takes no query; put all in the record")
        try:
            with Held(self._answerer) as held:
                feedback = read_feedback(unpublished(body := await self._read(request, held)))
                classes = self._catalog.classes
                if not classes:
                    raise NoAnswer("not_ready")
                with contextlib.suppress(Skip):  # intake counts those
                    settle_label(feedback, classes)
                async with asyncio.timeout(self.settings.deadline_seconds):
                    await self._client.send_feedback([(None, body, ())], feedback.reporter)
        except NoAnswer as error:
            raise Refusal(503, error.cause, str(error)) from None
        except TooLarge:
            raise Refusal(413, "too_large", "Kafka refused the record as too large") from None
        except (Retry, Stop, TimeoutError) as error:
            log.warning("cannot publish feedback", reason="Kafka", detail=str(error))
            raise Refusal(503, "kafka_away", "Kafka did not take it; send it again") from None
        return _json(202, {"accepted": True})

    def _require_token(self, request: web.BaseRequest, what: str) -> None:
        if self._token is None:
            raise Refusal(403, "no_token", f"{what} needs a token, and http.token_file is not set")
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        given_bytes = given.strip().encode(errors="surrogateescape")
        if scheme.lower() != "bearer" or not hmac.compare_digest(given_bytes, self._token):
            raise Refusal(401, "bad_token", f"{what} needs the header Authorization: Bearer TOKEN")

    async def _read(self, request: web.BaseRequest, held: Held) -> bytes:
        headers, content = request.headers, request.content
        if headers.get("Content-Encoding", "identity").lower() != "identity":
            raise Refusal(415, "compressed", "send the body with no Content-Encoding")
        _require_small(request.content_length or 0)
        if headers.get("Expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        pieces, seconds = [], self.settings.request_seconds
        try:
            async with asyncio.timeout(None if content.is_eof() else seconds):
                while not content.at_eof():
                    pieces.append(await content.readany())
                    if not held.add(len(pieces[-1]), held.size):
                        raise NoAnswer("busy")
                    _require_small(held.size)
        except TimeoutError:
            raise Refusal(408, "too_slow", f"the body took over {seconds:g} s") from None
        except ConnectionError, HttpProcessingError, web.RequestPayloadError:
            raise Refusal(400, "undecodable", "the body is cut short or malformed") from None
        return b"".join(pieces)

    def _apply_query(self, request: web.BaseRequest, event: Event) -> int:
        """The query's fields go before the event's. Returns the number of clues."""
        query = request.query
        for name, value in query.items():
            if name not in _PARAMETERS:
                raise Reject("bad_field", f"the query takes only {', '.join(_PARAMETERS)}")
            if len(value) > MAX_NAME_CHARS:
                raise Reject("bad_field", f"`{name}` is longer than {MAX_NAME_CHARS} characters")
        event.id = query.get("id") or event.id
        event.tenant = query.get("tenant") or event.tenant
        if recipients := [it for it in query.getall("recipient", ()) if it]:
            event.recipient = recipients if len(recipients) > 1 else recipients[0]
        with contextlib.suppress(msgspec.ValidationError):
            clues = msgspec.convert(query.get("clues", self._clues), int, strict=False)
            if 0 <= clues <= MAX_CLUES:
                return clues
        raise Reject("bad_field", f"`clues` must be a number from 0 to {MAX_CLUES}")


class _TooMany(asyncio.Protocol):
    """Answers a connection past the limit."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        log.warning("HTTP refused a connection", reason="there are http.max_connections already")
        body = _to_json({"error": "busy", "detail": "there are too many connections"})
        head = b"HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nRetry-After: 1\r\n"
        head += b"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n" % len(body)
        cast(asyncio.Transport, transport).write(head + body)
        transport.close()


def _require_small(body_bytes: int) -> None:
    if body_bytes > MAX_BODY_BYTES:
        raise Refusal(413, "too_large", f"the body is over {MAX_BODY_BYTES >> 20} MiB")


def _json(status: int, value: object) -> web.Response:
    return web.Response(status=status, body=_to_json(value), content_type="application/json")
