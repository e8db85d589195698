"""Makes aiokafka clients with safe settings. Every call has a deadline and a plain error."""

import asyncio
import contextlib
import ssl
import weakref
from collections.abc import AsyncIterator, Collection, Iterator
from typing import Any, Self

from aiokafka import AIOKafkaConsumer, errors

from hamstream.errors import BadUsage, Retry, Stop
from hamstream.kafka import fetch, internals
from hamstream.settings import KafkaSettings, secret, tls_context

Address = tuple[str, int]  # a broker's host and port

_CLOSE_SECONDS = 1.5
_CONNECT_SHARE = 0.4  # of a call's time, which leaves some for a third broker
_CONNECT_LEAST_SECONDS = 5
_HUNG_UP = "hung up; do kafka.tls, cert_file and sasl_mechanism fit this listener?"
_LEFT = "has left the cluster"
_FORBIDDEN = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
)


class KafkaAway(Retry):
    """Kafka failed or did not answer. The clients in use may be in any state: make new ones."""


class Forbidden(Stop):
    """Our Kafka user lacks a right."""


class TooLarge(Stop):
    """A record is larger than its topic accepts."""


class Closing:
    """Lets `async with` call a subclass's `close`."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    async def close(self) -> None:
        raise NotImplementedError


class _Connector:
    """Opens every client's connections, and remembers why the last one failed.

    Each broker gets its own timeout. aiokafka would wait for one silent broker for all of a call's
    time, and only logs the cause.
    """

    def __init__(self) -> None:
        self.failure = ""
        self._open: weakref.WeakSet[Any] = weakref.WeakSet()
        self._opening: dict[asyncio.Timeout, Address] = {}
        self._avoided: Collection[Address] = ()

    async def __call__(self, host: str, port: int, **options: Any) -> Any:
        self.failure, whole = "", options["request_timeout_ms"] / 1000
        seconds = min(whole, max(_CONNECT_LEAST_SECONDS, whole * _CONNECT_SHARE))
        deadline = asyncio.timeout(0 if (host, port) in self._avoided else seconds)
        self._opening[deadline] = host, port
        try:
            async with deadline:
                connection = await internals.open_connection(host, port, **options)
        except (errors.KafkaError, OSError) as error:
            avoided = (host, port) in self._avoided
            self.failure = f"{host}:{port} {_LEFT if avoided else _why(error, seconds)}"
            raise
        finally:
            del self._opening[deadline]
        self._open.add(connection)
        return connection

    def avoid(self, addresses: Collection[Address]) -> None:
        """Break all connections to these brokers, and open none until the next call."""
        self._avoided = addresses
        for deadline, address in self._opening.items():
            if address in addresses and not deadline.expired():
                deadline.reschedule(0)
        for connection in [it for it in self._open if (it.host, it.port) in addresses]:
            self._open.discard(connection)
            internals.break_connection(connection)


def _why(error: Exception, seconds: float) -> str:
    match error:
        case TimeoutError():
            return f"did not answer in {seconds:g} s"
        case ConnectionRefusedError():
            return "refused the connection"
        case ssl.SSLCertVerificationError():
            return f"has a certificate that we do not trust: {error.verify_message}"
        case errors.UnsupportedSaslMechanismError() | errors.IllegalSaslStateError():
            return "does not offer this kafka.sasl_mechanism"
        case errors.SaslAuthenticationFailed():
            return "refused the user name or password"
        case ssl.SSLError() | ConnectionError() | errors.KafkaConnectionError():
            return _HUNG_UP
    return f"cannot be reached: {error}"


_connector = _Connector()
avoid_brokers = _connector.avoid


@contextlib.asynccontextmanager
async def kafka_call(settings: KafkaSettings) -> AsyncIterator[None]:
    with plain_errors(settings):
        async with asyncio.timeout(settings.timeout_seconds):
            yield


@contextlib.contextmanager
def plain_errors(settings: KafkaSettings) -> Iterator[None]:
    """For a call that has a deadline of its own."""
    try:
        yield
    except _FORBIDDEN as error:
        remedy = "`hamstream doctor` lists the rights to ask for"
        raise Forbidden(f"Kafka refused us: {error}", remedy) from None
    except errors.MessageSizeTooLargeError:
        raise TooLarge(
            "Kafka refused a record as too large",
            "raise the topic's max.message.bytes as `hamstream doctor` advises",
        ) from None
    except errors.InvalidSessionTimeoutError:
        raise BadUsage("the brokers do not allow this kafka.session_seconds") from None
    except TimeoutError:
        waited = f"{settings.timeout_seconds:g} s"
        raise KafkaAway(f"Kafka at {settings.brokers} did not answer in {waited}") from None
    except (errors.KafkaError, OSError) as error:
        cause = str(error)
        if "Unable to bootstrap" in cause:
            cause = _connector.failure or f"it {_HUNG_UP}"
            cause = cause.replace(f"{settings.brokers} ", "it ", 1)
        elif isinstance(error, errors.NodeNotReadyError) and _connector.failure:
            cause = f"it names a broker, and {_connector.failure}"
        raise KafkaAway(f"cannot use Kafka at {settings.brokers}: {cause}") from None


def new_client(kind: type, settings: KafkaSettings, **options: Any) -> Any:
    """A producer, consumer or admin client that is not started yet."""
    transport = "SSL" if settings.tls else "PLAINTEXT"
    options |= {
        "bootstrap_servers": settings.broker_list,
        "client_id": "hamstream",
        "request_timeout_ms": int(settings.timeout_seconds * 1000),
        "metadata_max_age_ms": 30_000,
        "security_protocol": f"SASL_{transport}" if settings.sasl_mechanism else transport,
    }
    if settings.tls:
        options["ssl_context"] = tls_context(settings)
    if settings.sasl_mechanism:
        options["sasl_mechanism"] = settings.sasl_mechanism
        options["sasl_plain_username"] = settings.username
        options["sasl_plain_password"] = secret(settings.password, settings.password_file)
    client = kind(**options)
    internals.connect_with(client, _connector)
    return client


def new_consumer(settings: KafkaSettings, **options: Any) -> AIOKafkaConsumer:
    """It commits nothing and resets no offset by itself."""
    return new_client(
        AIOKafkaConsumer,
        settings,
        **fetch.consumer_options(),
        enable_auto_commit=False,
        auto_offset_reset="none",
        isolation_level="read_committed",
        consumer_timeout_ms=5000,
        **options,
    )


async def close_consumer(consumer: AIOKafkaConsumer) -> None:
    await close_briefly(consumer.stop())
    await close_briefly(internals.abandon_consumer(consumer))


def retrieve_error(done: asyncio.Future[Any]) -> None:
    """asyncio logs every error that nobody has asked for."""
    if not done.cancelled():
        done.exception()


async def close_briefly(closing: Any) -> None:
    """Wait a moment for a client to close, then cancel it without waiting: it may ignore that."""
    task = asyncio.ensure_future(closing)
    task.add_done_callback(retrieve_error)
    await asyncio.wait([task], timeout=_CLOSE_SECONDS)
    task.cancel()
