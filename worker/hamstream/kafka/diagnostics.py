"""Asks Kafka how it is set up, who consumes, and what we may do. It changes nothing."""

from typing import NamedTuple

from aiokafka import errors

from hamstream.kafka import internals
from hamstream.kafka.cluster import Cluster, once_coordinator_loads

# The codes of Kafka's AclOperation. A reply sets the bit of each one that is allowed.
OPERATIONS = {"Read": 3, "Write": 4, "Create": 5, "Describe": 8, "DescribeConfigs": 10}


class TopicFacts(NamedTuple):
    partitions: int  # 0 if there is no such topic
    replicas: int  # of the partition that has the fewest
    in_sync: int  # likewise
    allowed: frozenset[str] | None  # None if Kafka does not say


class GroupFacts(NamedTuple):
    members: int | None  # None if we may not ask
    allowed: frozenset[str] | None


class Diagnostics(Cluster):
    async def brokers(self) -> int:
        async with self._call() as admin:
            return len((await internals.ask_metadata(admin))["brokers"])

    async def topic(self, name: str) -> TopicFacts:
        async with self._call() as admin:
            code, _, _, partitions, allowed = await internals.ask_topic_with_rights(admin, name)
        if code == errors.TopicAuthorizationFailedError.errno:
            return TopicFacts(0, 0, 0, frozenset())
        replicas, in_sync = (min((len(it[n]) for it in partitions), default=0) for n in (4, 5))
        return TopicFacts(len(partitions), replicas, in_sync, _operations(allowed))

    async def group(self, name: str) -> GroupFacts:
        async def ask() -> GroupFacts:
            try:
                code, *_, members, allowed = await internals.ask_group_with_rights(admin, name)
                if code:
                    raise errors.for_code(code)(name)
                return GroupFacts(len(members), _operations(allowed))
            except errors.GroupAuthorizationFailedError:
                return GroupFacts(None, frozenset())

        async with self._call() as admin:
            return await once_coordinator_loads(ask)


def _operations(bits: int) -> frozenset[str] | None:
    if bits < 0:
        return None
    return frozenset(name for name, code in OPERATIONS.items() if bits >> code & 1)
