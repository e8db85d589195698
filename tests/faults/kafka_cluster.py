"""Three real Kafka nodes on loopback, each both a broker and a controller."""

import asyncio
import contextlib
import os
import signal
from concurrent.futures import ThreadPoolExecutor

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError

from deploy.local.deployment import eventually
from deploy.local.servers import Kafka


class KafkaCluster:
    def __init__(self, folder):
        self.nodes = {number: Kafka(folder / f"kafka-{number}") for number in (1, 2, 3)}
        voters = ",".join(f"{n}@{it.address_of('CONTROLLER')}" for n, it in self.nodes.items())
        for number, node in self.nodes.items():
            node.cluster_id = self.nodes[1].cluster_id
            node.extra_config = {
                "node.id": number,
                "controller.quorum.voters": voters,
                "offsets.topic.replication.factor": 3,
                "offsets.topic.num.partitions": 3,
                "leader.imbalance.check.interval.seconds": 5,
            }
        self.address = ",".join(node.address for node in self.nodes.values())
        self._frozen = set()

    def __enter__(self):
        with ThreadPoolExecutor(len(self.nodes)) as pool:  # none is ready without a second
            list(pool.map(Kafka.start, self.nodes.values()))
        return self

    def __exit__(self, *error):
        for node in self.nodes.values():
            node.kill()

    @contextlib.contextmanager
    def frozen(self, number):
        self._frozen.add(number)
        os.kill(self.nodes[number].pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(self.nodes[number].pid, signal.SIGCONT)
            self._frozen.remove(number)

    def partitions(self, *topics):
        """Each one's leader, replicas and isr, as a running broker has them. By default, all."""

        async def ask():
            up = [it for n, it in self.nodes.items() if it.running and n not in self._frozen]
            admin = AIOKafkaAdminClient(bootstrap_servers=up[0].address, request_timeout_ms=2000)
            admin._client.get_random_node = lambda: up[0].extra_config["node.id"]
            try:
                await admin.start()
                found = await admin.describe_topics(list(topics) or None)
            except KafkaError:
                return None
            finally:
                await admin.close()
            by_topic = (sorted(it["partitions"], key=lambda p: p["partition"]) for it in found)
            return [[partition for partitions in by_topic for partition in partitions]]

        return eventually(lambda: asyncio.run(ask()))[0]

    def leaders(self, topic):
        return [partition["leader"] for partition in self.partitions(topic)]

    def wait_in_sync(self):
        eventually(lambda: all(len(it["isr"]) == len(it["replicas"]) for it in self.partitions()))
