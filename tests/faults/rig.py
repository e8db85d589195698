"""A deployment to do harm to: quick takeovers, forked workers, traffic, and the checker."""

import asyncio
import itertools
import subprocess

import msgpack
import redis
from aiokafka.admin import NewPartitions
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from redis.cluster import ClusterNode
from redis.exceptions import ClusterError, RedisClusterException

from deploy.local.deployment import HAMSTREAM, Deployment, Service, eventually
from deploy.local.processes import free_port
from hamstream.errors import Retry
from hamstream.kafka.catalog import CatalogTopic
from hamstream.kafka.cluster import Cluster
from tests.faults import checker
from tests.faults.forks import Fork
from tests.faults.traffic import Traffic

QUICK = {
    "kafka_session_seconds": 6,  # a test that waits for a takeover shortens it
    "kafka_timeout_seconds": 10,
    "model_max_tokens": 20_000,  # few enough that pruning takes part
    "topics_partitions": 2,
    "self_learning_per_day": 0,  # so that a test knows what the journal holds; the storm has it on
}


def _redis_client(url):
    scheme, _, addresses = url.partition("://")
    if scheme != "redis+cluster":
        return redis.Redis.from_url(url)
    nodes = [address.split(":") for address in addresses.split(",")]
    return redis.RedisCluster(startup_nodes=[ClusterNode(host, int(port)) for host, port in nodes])


class Worker(Service):
    def __init__(self, command, environment, log):
        self.port, self._log = free_port(), log
        environment = environment | {"HAMSTREAM_METRICS_PORT": str(self.port)}
        self.process = Fork(command, environment, log, log)

    def last_words(self):
        """Of a worker that must stop by itself, with status 1."""
        assert self.process.wait(90) == 1, self.log
        return self.log.splitlines()[-1]


class Rig(Deployment):
    def __init__(self, kafka, redis_url, namespace, folder, **settings):
        super().__init__(kafka, redis_url, namespace, folder, **(QUICK | settings))
        self.brokers, self.namespace = kafka, namespace
        self.redis = _redis_client(redis_url)
        self.traffic = Traffic(self.settings)
        self.topic, self._group = self.settings.topic, self.settings.group
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._cluster = Cluster(self.settings.kafka)
        self._files = (self.folder / f"{namespace}-{n}.log" for n in itertools.count())

    def __exit__(self, *error):
        super().__exit__(*error)
        self._runner.run(self._cluster.close())
        self._runner.close()
        self.redis.close()

    def start(self, *arguments, ready=True, program=HAMSTREAM, **settings):
        command = [*program, "run", *arguments]
        self.services.append(Worker(command, self.environment(**settings), next(self._files)))
        return self.services[-1].wait_ready() if ready else self.services[-1]

    def launch(self, *arguments, program=HAMSTREAM, **settings):
        """Starts a command. The result waits for its end."""
        files = next(self._files), next(self._files)
        fork = Fork([*program, *arguments], self.environment(**settings), *files)
        return lambda: subprocess.CompletedProcess(
            arguments, fork.wait(600), *(file.read_text() for file in files)
        )

    def run(self, *arguments, status=0, **options):
        done = self.launch(*arguments, **options)()
        assert status is None or done.returncode == status, done.stdout + done.stderr
        return done

    def ends(self, topic):
        return self._runner.run(self._cluster.ends(self.topic(topic)))

    def known_ends(self, topic):
        return self._runner.run(self._cluster.known_ends(self.topic(topic)))

    def committed(self, job, topic):
        return self._runner.run(self._cluster.committed(self._group(job), self.topic(topic)))

    def catalog(self):
        return self._runner.run(CatalogTopic(self._cluster, self.topic("models")).refresh())

    def key(self, suffix, model="default"):
        return f"{{{self.namespace}:{model}}}:{suffix}"

    def head(self, model="default"):
        stored = self.redis.get(self.key("head", model))
        return msgpack.unpackb(stored) if stored else {"progress": {"version": 0}}

    def version(self, model="default"):
        return self.head(model)["progress"]["version"]

    def has_read(self, job, topic):
        done = {part: it.offset for part, it in self.committed(job, topic).items()}
        return all(done.get(part, 0) >= end for part, end in self.ends(topic).items())

    def is_scored(self):
        return self.has_read("scorer", "events")

    def is_learned(self):
        if not self.has_read("intake", "feedback"):
            return False
        catalog = self.catalog()
        recorded = catalog.progress(catalog.active_name).version
        return self.ends("labels")[0] == recorded == self.version(catalog.active_name)

    def is_at_rest(self):
        try:
            return self.is_scored() and self.is_learned()
        except Retry, redis.ConnectionError, ClusterError, RedisClusterException:
            return False

    def feed(self, mails=0, labels=0, **options):
        """Send traffic and wait for all its effects. Returns the model's version."""
        self.traffic.send(mails, labels, **options)
        eventually(self.is_at_rest)
        return self.ends("labels")[0]

    def verdicts_on(self, mails):
        """Of new mail, whether or not learning goes on."""
        first = self.traffic.mails + 1
        self.traffic.send(mails)
        eventually(self.is_scored)
        names = {f"mail-{number}" for number in range(first, first + mails)}
        return [verdict for verdict in self.values("verdicts") if verdict["id"] in names]

    def report(self, **options):
        return checker.check(self.brokers, self.redis, self.namespace, **options)

    def check(self, **options):
        """Once at rest. Returns the checker's counts."""
        eventually(self.is_at_rest)
        report = self.report(**options)
        assert not report.breaches, str(report)
        return report.counts

    def delete_topic(self, topic):
        self.administer("delete_topics", [self.topic(topic)])
        eventually(lambda: not self.ends(topic))

    def add_partition(self, topic):
        more = {self.topic(topic): NewPartitions(count := len(self.ends(topic)) + 1)}
        self.administer("create_partitions", more)
        eventually(lambda: len(self.ends(topic)) == count)

    def configure(self, topic, configs):
        """Replaces all the topic's own settings."""
        resource = ConfigResource(ConfigResourceType.TOPIC, self.topic(topic), configs)
        self.administer("alter_configs", [resource])
        eventually(lambda: configs.items() <= self._configs(topic).items())

    def _configs(self, topic):
        return self._runner.run(self._cluster.configs(self.topic(topic)))
