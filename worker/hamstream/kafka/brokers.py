"""Keeps a process's clients from waiting for a frozen broker.

A broker that is frozen or cut off leaves its connections open, so each request to it waits for a
whole timeout, and so does the next. Kafka notices sooner: it drops the broker from its list, and
moves its partitions. We then break our connections to it, and the clients go on as after a crash.
"""

import asyncio
import contextlib
import random

from aiokafka import errors

from hamstream.errors import Retry, Stop
from hamstream.kafka import internals
from hamstream.kafka.clients import Address, avoid_brokers, retrieve_error
from hamstream.kafka.cluster import Cluster
from hamstream.ops.clock import sleep_until_next
from hamstream.ops.logs import log

_CHECK_SECONDS = 1
_ASKED_BROKERS = 3


class BrokerWatch(Cluster):
    async def run(self) -> None:
        known: set[Address] = set()
        avoided: set[Address] = set()
        listed: dict[int, Address] = {}
        while True:
            # With no answer at all, nobody is avoided: any broker may be the first to come back.
            listed = await self._listed(list(listed))
            known |= {*listed.values()}
            gone = known - {*listed.values()} if listed else set()
            for host, port in gone - avoided:
                log.warning("a broker has left the cluster", reason=f"{host}:{port}")
            avoid_brokers(avoided := gone)
            await sleep_until_next(_CHECK_SECONDS)

    async def _listed(self, nodes: list[int]) -> dict[int, Address]:
        """The brokers that any of a few of them lists, of those that answer quickly."""
        listed: dict[int, Address] = {}
        with contextlib.suppress(Retry, Stop):
            async with self._call() as admin:
                asked: list[int | None] = [
                    *random.sample(nodes, min(len(nodes), _ASKED_BROKERS))
                ] or [None]
                tasks = [asyncio.create_task(internals.ask_brokers(admin, it)) for it in asked]
                for task in tasks:
                    task.add_done_callback(retrieve_error)
                done, _ = await asyncio.wait(tasks, timeout=_CHECK_SECONDS)
                for task in done:
                    with contextlib.suppress(errors.KafkaError):
                        listed |= task.result()
        return listed
