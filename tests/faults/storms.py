"""The two storms: on one Kafka and one Redis, and on three brokers and a Redis Cluster."""

import contextlib
import time
from typing import ClassVar

from deploy.local.servers import Kafka, Redis
from tests.faults.kafka_cluster import KafkaCluster
from tests.faults.redis_cluster import RedisCluster
from tests.faults.relay import Relay
from tests.faults.rig import Rig
from tests.faults.storm import SETTINGS, Storm


class SingleStorm(Storm):
    WEIGHTS: ClassVar = Storm.WEIGHTS | {
        "lose_reply": 4,
        "kill_redis": 3,
        "restore_redis": 3,
        "flush_redis": 2,
        "fill_redis": 2,
        "kill_kafka": 2,
    }

    @classmethod
    @contextlib.contextmanager
    def started(cls, folder, seed):
        with (
            Kafka(folder / "kafka") as kafka,
            Redis(folder / "redis", "--appendonly", "no") as redis,
            Relay(redis.port) as relay,
            Rig(kafka.address, redis.url, "storm", folder, **SETTINGS) as rig,
        ):
            storm = cls(rig, seed, redis_url=relay.url)
            storm._kafka, storm._redis, storm._relay = kafka, redis, relay
            try:
                yield storm
            finally:
                kafka.kill()

    def _prepare(self):
        self.rig.redis.save()

    def lose_reply(self):
        self._relay.replies_to_lose = 1
        while self._relay.replies_to_lose > 0:
            self._sender.submit(self.rig.traffic.send, 0, 10).result()
            self._until(self.rig.is_at_rest)

    def kill_redis(self):
        self.rig.redis.save()
        self.restore_redis()

    def restore_redis(self):
        """It comes back with the snapshot of the last `kill_redis`."""
        self._redis.kill()
        time.sleep(self._rng.uniform(0, 1))
        self._redis.start()

    def flush_redis(self):
        self.rig.redis.flushall()
        self.kill_scorer()  # its successor starts during the refill

    def fill_redis(self):
        self.rig.redis.config_set("maxmemory", 1)
        time.sleep(self._rng.uniform(0.5, 2))
        self.rig.redis.config_set("maxmemory", 0)

    def kill_kafka(self):
        leaving = self._take(self._rng.choice(list(self._workers)))
        self._kafka.kill()
        self._stop(leaving)
        self._kafka.start()


class ClusterStorm(Storm):
    WEIGHTS: ClassVar = Storm.WEIGHTS | {
        "kill_leader": 8,
        "freeze_broker": 5,
        "restart_brokers": 2,
        "add_partitions": 2,
        "fail_over_redis": 8,
        "reshard_redis": 5,
    }

    @classmethod
    @contextlib.contextmanager
    def started(cls, folder, seed):
        with (
            KafkaCluster(folder) as kafka,
            RedisCluster(folder / "redis-cluster") as redis,
            Rig(kafka.address, redis.url, "cluster", folder, **SETTINGS) as rig,
        ):
            storm = cls(rig, seed)
            storm._kafka, storm._redis = kafka, redis
            yield storm

    def kill_leader(self):
        node = self._kafka.nodes[self._some_leader()]
        node.kill()
        self._keeps_working()
        node.start()
        self._kafka.wait_in_sync()

    def freeze_broker(self):
        with self._kafka.frozen(self._some_leader()):
            self._keeps_working()
        self._kafka.wait_in_sync()

    def restart_brokers(self):
        """One after the other, as in an upgrade."""
        for node in self._kafka.nodes.values():
            sending = self._sender.submit(self.rig.traffic.send, 500, 50, seconds=3)
            node.restart()
            sending.result()
            self._kafka.wait_in_sync()

    def add_partitions(self):
        for topic in ("events", "verdicts", "feedback"):
            self._until(self.rig.is_at_rest)
            self.rig.add_partition(topic)
        self._keeps_working()

    def fail_over_redis(self):
        self._redis.fail_over(self._some_key())

    def reshard_redis(self):
        with self._redis.migration(self._some_key()) as move:
            move(0.5)
            self._sender.submit(self.rig.traffic.send, 200, 20, seconds=1).result()
            self._until(self.rig.is_scored)
        self._redis.cli("check")

    def _keeps_working(self):
        self._sender.submit(self.rig.traffic.send, 200, 20).result()
        self._until(self.rig.is_at_rest)

    def _some_leader(self):
        topic = self._rng.choice(["events", "verdicts", "feedback", "labels", "models"])
        return self._rng.choice(self._kafka.leaders(self.rig.topic(topic)))

    def _some_key(self):
        """In the slot of the active model, or less often of the id index."""
        if self._rng.random() < 0.3:
            return f"{{{self.rig.namespace}/ids}}:state"
        self._until(lambda: self.rig.catalog().active)
        return self.rig.key("head", self.rig.catalog().active_name)
