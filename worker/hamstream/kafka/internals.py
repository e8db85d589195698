"""Uses aiokafka's private parts to connect, close and ask, where its public API cannot.

Importing this file changes nothing in aiokafka, and raises ImportError if a name that we rely on
is gone.
"""

import contextlib
import types
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, AIOKafkaProducer, conn, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.consumer import fetcher
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.protocol import admin as groups
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.offset import OffsetRequest
from aiokafka.protocol.types import Array, Boolean, Int16, Int32, Schema, String

_CONNECTING_METHODS = ("bootstrap", "_get_conn")
_CONSUMER_TASKS = ("_coordination_task", "_heartbeat_task", "_commit_refresh_task", "_fetch_task")


def require_names(owner: type, method: str, *names: str) -> None:
    """Replacing a name that aiokafka no longer uses would raise nothing, so look in its code."""
    code = getattr(getattr(owner, method, None), "__code__", None)
    if code is None or not set(names) <= set(code.co_names):
        raise ImportError(
            f"hamstream needs {owner.__name__}.{method} of aiokafka to use {', '.join(names)}; "
            "install the version of aiokafka that hamstream requires"
        )


for _method in _CONNECTING_METHODS:
    require_names(AIOKafkaClient, _method, "create_conn")
require_names(AIOKafkaAdminClient, "_send_request", "_client")
require_names(AIOKafkaProducer, "stop", "_closed", "_sender", "client")
require_names(AIOKafkaConsumer, "stop", "_coordinator", "_fetcher", "_client")
require_names(GroupCoordinator, "__init__", *_CONSUMER_TASKS[:3])
require_names(fetcher.Fetcher, "__init__", _CONSUMER_TASKS[3])

# Connecting and closing


class _Connection(conn.AIOKafkaConnection):  # type: ignore[misc]
    """Reports a write to a socket that has just closed as any other broken connection.

    uvloop raises RuntimeError for it, which aiokafka does not expect. It would silently end the
    task that wrote, such as the one that learns who leads each partition.
    """

    async def connect(self) -> Any:
        with self._writing():
            return await super().connect()

    def send(self, *request: Any, **options: Any) -> Any:
        with self._writing():
            return super().send(*request, **options)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except errors.KafkaError:  # these are RuntimeErrors too
            raise
        except RuntimeError as error:
            break_connection(self)
            closed = f"Connection at {self.host}:{self.port} closed"
            raise errors.KafkaConnectionError(closed) from error


async def open_connection(host: str, port: int, **options: Any) -> Any:
    connection = _Connection(host, port, **options)
    await connection.connect()
    return connection


def connect_with(owner: Any, connect: Callable[..., Awaitable[Any]]) -> None:
    """Make one producer, consumer or admin client call `connect` to open its connections.

    It gets its own copies of two methods, so other clients in the process are not affected.
    """
    client = owner.client if isinstance(owner, AIOKafkaProducer) else owner._client
    for name in _CONNECTING_METHODS:
        method = getattr(AIOKafkaClient, name)
        copy = types.FunctionType(method.__code__, method.__globals__ | {"create_conn": connect})
        copy.__kwdefaults__ = method.__kwdefaults__
        setattr(client, name, types.MethodType(copy, client))


def break_connection(connection: Any) -> None:
    """Its requests fail at once, and its client asks again who leads each partition."""
    connection.close(conn.CloseReason.CONNECTION_BROKEN)


def abandon_consumer(consumer: AIOKafkaConsumer) -> Any:
    """End what `stop` leaves running when a broker is away. Returns a coroutine that closes it."""
    for owner in (consumer._coordinator, consumer._fetcher):
        for name in _CONSUMER_TASKS:
            if task := getattr(owner, name, None):
                task.cancel()
    return consumer._client.close()


def abandon_sender(producer: AIOKafkaProducer) -> Any:
    """Drop what is unsent, which `stop` would retry without end. Returns a coroutine, likewise."""
    producer._closed = True
    return producer._sender.close()


# Requests that the admin client lacks


async def ask_metadata(admin: AIOKafkaAdminClient, *topics: str) -> Any:
    """Unlike `describe_topics`, this never creates a topic."""
    reply = await admin._send_request(MetadataRequest([*topics], allow_auto_topic_creation=False))
    found, reply.topics = reply.to_object(), []
    admin._client.cluster.update_metadata(reply)  # so that it knows brokers that came or left
    return found


async def ask_brokers(admin: AIOKafkaAdminClient, node: int | None) -> dict[int, tuple[str, int]]:
    """The address of each broker that is in the cluster, as `node` or any broker sees it."""
    reply = await admin._send_request(MetadataRequest([]), node)
    return {broker: (host, port) for broker, host, port, *_ in reply.brokers}


async def ask_offsets(
    admin: AIOKafkaAdminClient, leader: int, topic: str, partitions: list[int], when: int
) -> dict[int, int]:
    """Open transactions lie past the offsets. A partition that gives an error is left out."""
    from_consumer, read_committed, asked = -1, 1, [(part, when) for part in partitions]
    request = OffsetRequest(from_consumer, read_committed, [(topic, asked)])
    reply = await admin._send_request(request, leader)
    return {row[0]: row[3] for row in reply.topics[0][1] if not row[1]}


async def ask_topic_with_rights(admin: AIOKafkaAdminClient, name: str) -> Any:
    return (await admin._send_request(_AskTopic([name], False, False, True))).topics[0]


async def ask_group_with_rights(admin: AIOKafkaAdminClient, name: str) -> Any:
    coordinator = await admin.find_coordinator(name)
    return (await admin._send_request(_AskGroup([name], True), coordinator)).groups[0]


# aiokafka lacks the versions of those two requests that report our rights. Kafka 2.3 brought them.
_TEXT, _NODES = String("utf-8"), Array(Int32)


class _TopicReply(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 3, 8
    _PARTITIONS = Array(
        *(("error", Int16), ("number", Int32), ("leader", Int32), ("epoch", Int32)),
        *(("replicas", _NODES), ("in_sync", _NODES), ("offline", _NODES)),
    )
    SCHEMA = Schema(
        ("throttle_ms", Int32),
        ("brokers", Array(("id", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT))),
        ("cluster", _TEXT),
        ("controller", Int32),
        (
            "topics",
            Array(
                *(("error", Int16), ("name", _TEXT), ("internal", Boolean)),
                *(("partitions", _PARTITIONS), ("allowed", Int32)),
            ),
        ),
        ("allowed", Int32),
    )


class _TopicRequest(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = 3, 8, _TopicReply
    SCHEMA = Schema(
        ("topics", Array(_TEXT)),
        *((flag, Boolean) for flag in ("create", "cluster_rights", "topic_rights")),
    )


class _GroupRequest(groups.DescribeGroupsRequest_v3):  # type: ignore[misc]
    RESPONSE_TYPE = groups.DescribeGroupsResponse_v3


class _AskTopic(Request[_TopicRequest]):  # type: ignore[misc]
    API_KEY = 3

    def __init__(self, *fields: object) -> None:
        self._fields = fields

    def build(self, kind: Any) -> Any:
        return kind(*self._fields)


class _AskGroup(Request[_GroupRequest]):  # type: ignore[misc]
    API_KEY = 15
    __init__, build = _AskTopic.__init__, _AskTopic.build
