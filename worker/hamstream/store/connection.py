"""Connects to Redis: alone, under Sentinel or as a Cluster. It never resends a call by itself.

After a failover behind one address, open connections may stay with the former primary. It refuses
writes, or just serves old data with no error. So we replace all connections after any failed call,
and at intervals. A Cluster needs none of this, because its nodes redirect us.
"""

import asyncio
import contextlib
import re
import time
from collections.abc import AsyncIterator, Sequence
from importlib import resources
from typing import Any, Self
from urllib.parse import SplitResult, unquote, urlsplit

from redis import exceptions
from redis.asyncio import Redis, RedisCluster, Sentinel
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.retry import Retry as Resend
from redis.asyncio.sentinel import MasterNotFoundError
from redis.backoff import NoBackoff
from redis.credentials import CredentialProvider

from hamstream.errors import BadUsage, Retry
from hamstream.ops import metrics
from hamstream.settings import RedisSettings, secret, tls_context
from hamstream.store.cluster import ClusterClient

Command = Sequence[bytes | str | int]

_FORMS = (
    "redis://HOST:PORT/DB, redis+sentinel://HOST:PORT,…/MASTER/DB, redis+cluster://HOST:PORT,… "
    "(each with rediss for TLS) or unix:///PATH, with special characters percent-encoded"
)
_RAW_REPLIES = ("HGETALL", "XREAD", "XREVRANGE")
_UNKNOWN = re.compile("unknown (sub)?command")
_REDIRECTED = "TTL exhausted"  # redis-py has given up after many TRYAGAIN, ASK or MOVED replies
_CAUSES = {
    _REDIRECTED: (
        "the Cluster is moving our keys to another node; "
        "if this lasts, run `redis-cli --cluster check`"
    ),
    r"Connect call failed|Connection refused": "it refused the connection",
    r"Timeout connecting": "it did not answer in time; is it up, and does it speak TLS if we do?",
    r"Timeout": "it did not answer in time",
    r"certificate verify failed: (.*?) \(_ssl": r"it has a certificate that we do not trust: \1",
    r"SSL: \w*ALERT": "it refused our TLS; does it want another redis.cert_file?",
    r"reset by peer|closed by server|Broken pipe|Connection lost": (
        "it hung up; if it wants TLS, use rediss:// and a cert_file"
    ),
    r"invalid username-password|WRONGPASS": "it refused the user name or password",
    r"Authentication required": "it wants a password",
}


class RedisAway(Retry):
    """The call may or may not have taken effect."""


class RedisRefused(RedisAway):
    """Our Redis user lacks a right, or the server has no such command."""


class SlotMoving(RedisAway):
    """A Cluster is moving our keys to another node. The call had no effect."""


def lua(name: str) -> str:
    return resources.files("hamstream.store").joinpath(f"{name}.lua").read_text()


class Connection:
    """For Cluster's sake, the keys of one call or one pipeline must share a hash tag."""

    def __init__(self, settings: RedisSettings) -> None:
        try:
            url = urlsplit(settings.url)
            self._client, self._sentinels = _client(url, settings)
        except ValueError:  # its text may hold the password
            raise BadUsage(f"bad setting redis.url: expected {_FORMS}") from None
        self.address = url.netloc.rpartition("@")[2] or url.path
        self.username = settings.username or unquote(url.username or "") or "default"
        self.block_ms = int(min(1, settings.timeout_seconds / 2) * 1000)
        self._timeout_seconds = settings.timeout_seconds
        self._reconnect_seconds = 2 * settings.timeout_seconds
        self._reconnect_at = time.monotonic() + self._reconnect_seconds
        self._closing, self._recovering = asyncio.Lock(), asyncio.Lock()
        self._scripts: dict[str, Any] = {}
        for command in _RAW_REPLIES:
            self._client.set_response_callback(command, lambda reply, **options: reply)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        for client in (self._client, *self._sentinels):
            with contextlib.suppress(RedisAway):
                async with self._errors():
                    await client.aclose()

    async def run(self, *command: bytes | str | int) -> Any:
        async with self._call():
            return await self._client.execute_command(*command)

    async def run_all(self, commands: Sequence[Command]) -> list[Any]:
        async with self._call(), self._client.pipeline(transaction=False) as pipeline:
            for command in commands:
                pipeline.execute_command(*command)
            return list(await pipeline.execute())

    async def script(self, name: str, keys: Sequence[bytes], *arguments: bytes | str | int) -> Any:
        if name not in self._scripts:
            self._scripts[name] = self._client.register_script(lua(name))
        async with self._call():
            return await self._scripts[name](keys, arguments)

    async def write(self, name: str, keys: Sequence[bytes], *arguments: bytes | str | int) -> Any:
        """Run a script that changes `keys`, which must be all that it touches.

        While a Cluster moves their slot, it starts a script if one node has all its keys. That is
        not enough: once the script has deleted a key, writing it again fails halfway. So we also
        name a key that never exists, and the Cluster refuses the script until the slot has moved.
        """
        tag = keys[0].partition(b"}")[0]
        return await self.script(name, [*keys, tag + b"}:absent"], *arguments)

    async def entries_after(self, stream: str, after: bytes, block: bool = False) -> list[Any]:
        """(id, values) of a stream's later entries."""
        wait = ("BLOCK", self.block_ms) if block else ()
        found = await self.run("XREAD", "COUNT", 100, *wait, "STREAMS", stream, after)
        return [(name, fields[1::2]) for name, fields in found[0][1]] if found else []

    async def facts(self) -> dict[str, dict[str, Any]]:
        """The INFO of each primary, by its address. Empty where it is hidden from us."""
        return await self._ask_primaries("INFO")

    async def configs(self, name: str) -> dict[str, str]:
        """One setting of each primary, likewise."""
        found = await self._ask_primaries("CONFIG GET", name)
        return {node: values[name] for node, values in found.items() if name in values}

    async def _ask_primaries(self, *command: str) -> dict[str, Any]:
        client = self._client
        async with self._call():
            await client.initialize()
            try:
                if not isinstance(client, RedisCluster):
                    return {self.address: await client.execute_command(*command)}
                return {
                    node.name: await client.execute_command(*command, target_nodes=node)
                    for node in client.get_primaries()
                }
            except exceptions.ResponseError:
                return {}

    @contextlib.asynccontextmanager
    async def _call(self) -> AsyncIterator[None]:
        if self._recovering.locked():  # the open connections may lead to the server that failed
            async with self._recovering:
                pass
        elif time.monotonic() >= self._reconnect_at and not isinstance(self._client, RedisCluster):
            async with contextlib.nullcontext() if self._reconnect_at else self._recovering:
                await self._reconnect()
        async with self._errors():
            async with self._closing:  # wait, or we could take a connection that is being closed
                pass
            yield

    async def _reconnect(self) -> None:
        """Try a new connection first. The open ones may work while DNS or the Sentinels do not."""
        self._reconnect_at = time.monotonic() + self._reconnect_seconds
        pool = self._client.connection_pool
        trial = pool.make_connection()
        with contextlib.suppress(exceptions.RedisError, OSError, BadUsage):
            try:
                async with asyncio.timeout(self._timeout_seconds):
                    await trial.send_command("HELLO", 2)  # it needs no right
                    with contextlib.suppress(exceptions.ResponseError):  # also an answer
                        await trial.read_response()
            finally:
                await trial.disconnect(nowait=True)
            async with self._closing:
                await pool.update_active_connections_for_reconnect()
                await pool.disconnect(inuse_connections=False)

    @contextlib.asynccontextmanager
    async def _errors(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(3 * self._timeout_seconds):
                yield
        except (exceptions.RedisError, exceptions.RedisClusterException, OSError) as error:
            metrics.REDIS_ERRORS.inc()
            self._reconnect_at = 0
            raise _kind(error)(f"cannot use Redis at {self.address}: {_cause(error)}") from None


def _kind(error: Exception) -> type[RedisAway]:
    if isinstance(error, exceptions.NoPermissionError) or _UNKNOWN.match(str(error)):
        return RedisRefused
    return SlotMoving if _REDIRECTED in str(error) else RedisAway


def _cause(error: Exception) -> str:
    if isinstance(error, exceptions.OutOfMemoryError) or "maxmemory" in str(error):
        return "it is at maxmemory; learning pauses until it has room"
    if isinstance(error, exceptions.RedisClusterException) and error.__cause__:
        return _cause_in(str(error.__cause__))
    if isinstance(error, MasterNotFoundError):  # it quotes each Sentinel's client, then its error
        _, failed, last = str(error).rpartition(")> - ")
        return f"no Sentinel told us the master: {_cause_in(last)}" if failed else str(error)
    # A failed pipeline quotes its command.
    return _cause_in(str(error).rpartition("of pipeline caused error: ")[2] or "Timeout")


def _cause_in(text: str) -> str:
    for pattern, plain in _CAUSES.items():
        if found := re.search(pattern, text):
            return found.expand(plain)
    # Redis quotes the arguments of a command that it does not know, and AUTH's is the password.
    return text.partition(", with args beginning")[0][:300]


class _Login(CredentialProvider):
    def __init__(self, username: str | None, password: str | None, file: str | None) -> None:
        self._username, self._password, self._file = username, password, file
        self.get_credentials()  # so that a missing file is reported at start

    def get_credentials(self) -> tuple[str, str]:
        return self._username or "default", secret(self._password, self._file) or ""

    async def get_credentials_async(self) -> tuple[str, str]:
        return self.get_credentials()


def _login(username: str | None, password: str | None, file: str | None) -> dict[str, Any]:
    wanted = username or password or file
    return {"credential_provider": _Login(username, password, file)} if wanted else {}


def _client(url: SplitResult, settings: RedisSettings) -> tuple[Any, list[Any]]:
    scheme, _, topology = url.scheme.partition("+")
    if url.query or url.fragment or "@" in url.path:
        raise ValueError
    options: dict[str, Any] = {
        "protocol": 2,  # so there is no HELLO to ask a right for
        "driver_info": None,  # nor CLIENT SETINFO
        "retry": Resend(NoBackoff(), 0),
        "socket_timeout": settings.timeout_seconds,
        "socket_connect_timeout": settings.timeout_seconds,
    }
    if scheme == "rediss":
        tls_context(settings)  # so that a bad file is reported at start, as a bad setting
        options |= {
            "ssl": True,
            "ssl_cert_reqs": "required",
            "ssl_check_hostname": True,
            "ssl_ca_certs": settings.ca_file,
            "ssl_certfile": settings.cert_file,
            "ssl_keyfile": settings.key_file,
        }
    elif settings.ca_file or settings.cert_file or settings.key_file:
        raise BadUsage("redis.ca_file, cert_file and key_file need a rediss:// URL, for TLS")
    login = _login(
        settings.username or unquote(url.username or ""),
        settings.password or unquote(url.password or ""),
        settings.password_file,
    )
    if url.scheme == "unix" and url.path and not url.netloc.rpartition("@")[2]:
        return Redis(unix_socket_path=url.path, **options, **login), []

    hosts = [urlsplit(f"//{host}") for host in url.netloc.rpartition("@")[2].split(",")]
    port = 26379 if topology == "sentinel" else 6379
    nodes = [(host.hostname or "localhost", host.port or port) for host in hosts]
    match scheme in ("redis", "rediss"), topology, url.path.strip("/").split("/"):
        case True, "", [database] if len(nodes) == 1:
            host, port = nodes[0]
            return Redis(host=host, port=port, db=int(database or 0), **options, **login), []
        case True, "cluster", ["" | "0"]:
            startup = [ClusterNode(*node) for node in nodes]
            return ClusterClient(startup_nodes=startup, **options, **login), []
        case True, "sentinel", [master, *database] if master and len(database) < 2:
            watchers = _login(None, settings.sentinel_password, settings.sentinel_password_file)
            sentinel: Any = Sentinel(nodes, sentinel_kwargs=options | watchers, **options, **login)
            return sentinel.master_for(master, db=int(*database)), sentinel.sentinels
    raise ValueError
