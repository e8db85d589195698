"""Asks Kafka about topics and offsets, and creates topics. Asking never creates one."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, NamedTuple

from aiokafka import TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from hamstream.kafka import internals
from hamstream.kafka.clients import Closing, close_briefly, kafka_call, new_client
from hamstream.settings import KafkaSettings

_EARLIEST, _LATEST = -2, -1


class Committed(NamedTuple):
    offset: int
    note: str


class Layout(NamedTuple):
    name: str
    partitions: int
    replicas: int
    configs: dict[str, str]


class Refusal(NamedTuple):
    error: type[Exception]
    message: str


class Cluster(Closing):
    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        self._admin: AIOKafkaAdminClient | None = None
        self._lock = asyncio.Lock()

    async def close(self) -> None:
        if admin := self._admin:
            self._admin = None
            await close_briefly(admin.close())

    @contextlib.asynccontextmanager
    async def _call(self) -> AsyncIterator[AIOKafkaAdminClient]:
        async with kafka_call(self.settings), self._lock:
            try:
                if self._admin is None:
                    self._admin = new_client(AIOKafkaAdminClient, self.settings)
                    await self._admin.start()
                yield self._admin
            except BaseException:
                await self.close()
                raise

    async def _leaders(self, admin: AIOKafkaAdminClient, topic: str) -> dict[int, int]:
        (found,) = (await internals.ask_metadata(admin, topic))["topics"]
        if found["error_code"] not in (0, errors.UnknownTopicOrPartitionError.errno):
            raise errors.for_code(found["error_code"])(topic)  # the topic may well exist
        return {part["partition"]: part["leader"] for part in found["partitions"]}

    async def partitions(self, topic: str) -> int:
        """0 if there is no such topic."""
        async with self._call() as admin:
            return len(await self._leaders(admin, topic))

    async def replicas(self, topic: str) -> int:
        """Of the partition that has the fewest."""
        async with self._call() as admin:
            (found,) = (await internals.ask_metadata(admin, topic))["topics"]
        return min((len(part["replicas"]) for part in found["partitions"]), default=1)

    async def starts(self, topic: str) -> dict[int, int]:
        return await self._offsets(topic, _EARLIEST)

    async def ends(self, topic: str) -> dict[int, int]:
        """By partition; empty if there is no such topic. Open transactions lie past the end."""
        return await self._offsets(topic, _LATEST)

    async def known_ends(self, topic: str) -> dict[int, int]:
        """Like `ends`, but it leaves out the partitions that have no leader now."""
        return await self._offsets(topic, _LATEST, wait=False)

    async def offsets_at(self, topic: str, time_ms: int) -> dict[int, int]:
        """The first offset at or after the time, or the end."""
        ends, found = await self.ends(topic), await self._offsets(topic, time_ms)
        return {
            part: end if found[part] < 0 else min(found[part], end) for part, end in ends.items()
        }

    async def _offsets(self, topic: str, when: int, wait: bool = True) -> dict[int, int]:
        async with self._call() as admin:
            while True:
                leaders = await self._leaders(admin, topic)
                offsets: dict[int, int] = {}
                for leader in set(leaders.values()) - {-1}:
                    led = [part for part, node in leaders.items() if node == leader]
                    offsets |= await internals.ask_offsets(admin, leader, topic, led, when)
                if len(offsets) == len(leaders) or not wait:
                    return dict(sorted(offsets.items()))
                await asyncio.sleep(0.05)  # a leader is being chosen

    async def committed(self, group: str, topic: str) -> dict[int, Committed]:
        async with self._call() as admin:
            asked = [TopicPartition(topic, part) for part in await self._leaders(admin, topic)]
            return await once_coordinator_loads(lambda: _committed(admin, group, asked))

    async def configs(self, topic: str) -> dict[str, str]:
        """Empty where the cluster hides them."""
        async with self._call() as admin:
            return await _configs(admin, ConfigResource(ConfigResourceType.TOPIC, topic))

    async def own_replicas(self) -> int:
        """How many replicas Kafka wants for its own topic of offsets. 1 if that is hidden."""
        key = "offsets.topic.replication.factor"
        async with self._call() as admin:
            broker = (await internals.ask_metadata(admin))["brokers"][0]["node_id"]
            asked = ConfigResource(ConfigResourceType.BROKER, str(broker), {key: None})
            return int((await _configs(admin, asked)).get(key, 1))

    async def create(self, layout: Layout, *, only_ask: bool = False) -> Refusal | None:
        """A topic that exists already is no failure."""
        topic = NewTopic(layout.name, layout.partitions, layout.replicas, None, layout.configs)
        async with self._call() as admin:
            reply = await admin.create_topics([topic], validate_only=only_ask)
            _, code, message = reply.topic_errors[0]
            if code not in (0, errors.TopicAlreadyExistsError.errno):
                return Refusal(error := errors.for_code(code), message or error.__name__)
            while not (only_ask or await self._leaders(admin, layout.name)):  # noqa: ASYNC110
                await asyncio.sleep(0.02)
        return None


async def _configs(admin: Any, resource: ConfigResource) -> dict[str, str]:
    (reply,) = await admin.describe_configs([resource])
    return {entry[0]: entry[1] for entry in reply.resources[0][4] if entry[1] is not None}


async def _committed(admin: Any, group: str, asked: list[TopicPartition]) -> dict[int, Committed]:
    found = await admin.list_consumer_group_offsets(group, partitions=asked) if asked else {}
    if asked and not found:  # all that aiokafka shows of an error in the reply
        raise errors.GroupLoadInProgressError(group)
    known = [(part.partition, it) for part, it in found.items() if it.offset >= 0]
    return {partition: Committed(it.offset, it.metadata) for partition, it in known}


async def once_coordinator_loads[T](ask: Callable[[], Awaitable[T]]) -> T:
    """Ask about a group again and again while its coordinator is loading."""
    while True:
        try:
            return await ask()
        except errors.KafkaError as error:
            if not error.retriable or isinstance(error, errors.KafkaConnectionError):
                raise
            await asyncio.sleep(0.1)
