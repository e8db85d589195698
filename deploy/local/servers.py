"""Real Apache Kafka and Redis on loopback, for `deploy/dev up`, tests, the demo and benchmarks.

For example:

    with Kafka(folder / "kafka") as kafka, Redis(folder / "redis") as redis:
        use(kafka.address, redis.url)
        redis.kill()
        redis.start()  # It comes back with the same port and data.
"""

import uuid
from base64 import urlsafe_b64encode
from collections.abc import Mapping, Sequence
from pathlib import Path

from deploy.local.kafka_jars import kafka_jars, run
from deploy.local.processes import HOST, Server, free_port, program

__all__ = ["HOST", "Kafka", "Redis", "free_port"]

# The limit on message size stays at Kafka's default, so a topic has to ask for more.
KAFKA_CONFIG = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "log.dirs": "data",
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    # A killed broker may register again only when its old session has run out.
    "broker.session.timeout.ms": 4000,
    "broker.heartbeat.interval.ms": 500,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    "log.cleaner.backoff.ms": 500,
    "log.retention.check.interval.ms": 1000,
    "log.initial.task.delay.ms": 1000,
    "log.segment.delete.delay.ms": 1000,
    "num.network.threads": 2,
    "num.io.threads": 4,
}
KAFKA_LOGGING = """\
appender.out.type = Console
appender.out.name = out
appender.out.layout.type = PatternLayout
appender.out.layout.pattern = %d %p %c{1} %m%n
rootLogger.level = WARN
rootLogger.appenderRef.out.ref = out
logger.start.name = kafka.server.KafkaRaftServer
logger.start.level = INFO
"""
JAVA_FLAGS = [
    "-Xms128m",
    "-Xmx1g",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dlog4j2.configurationFile=log4j2.properties",
    "-Dlog4j2.disableJmx=true",
]
QUICK_START_FLAGS = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]


class Kafka(Server):
    """One node that is both broker and KRaft controller.

    It always has a plaintext listener. `listeners` maps the names of further ones to their
    protocols: with {"SECURE": "SASL_SSL"}, it also listens at `address_of("SECURE")`.
    `format_args`, such as `--add-scram`, go to the tool that formats Kafka's storage before the
    first start. `full_jit` lets Java optimise fully, which slows the start but suits a benchmark.
    Java classes in the folder's `plugins` can be named in `extra_config`.
    """

    marker = "kafka.Kafka"
    ready_lines = (b"Kafka Server started",)

    def __init__(
        self,
        folder: str | Path,
        extra_config: Mapping[str, object] | None = None,
        *,
        listeners: Mapping[str, str] | None = None,
        format_args: Sequence[str] = (),
        full_jit: bool = False,
    ) -> None:
        super().__init__(folder)
        self.extra_config = dict(extra_config or {})
        self.listeners = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self.format_args = format_args
        self.full_jit = full_jit
        self.cluster_id = urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")

    @property
    def port(self) -> int:
        return self.port_for("PLAINTEXT")

    @property
    def address(self) -> str:
        return self.address_of("PLAINTEXT")

    def address_of(self, listener: str) -> str:
        return f"{HOST}:{self.port_for(listener)}"

    def command(self) -> list[str]:
        lines = [f"{key}={value}\n" for key, value in self._config().items()]
        (self.folder / "server.properties").write_text("".join(lines))
        (self.folder / "log4j2.properties").write_text(KAFKA_LOGGING)
        java = [program("java"), *JAVA_FLAGS, "-cp", f"{kafka_jars()}/*:plugins"]
        if not (self.folder / "data/meta.properties").exists():
            tool = ["kafka.tools.StorageTool", "format", "-c", "server.properties"]
            options = [f"--cluster-id={self.cluster_id}", *self.format_args]
            run([*java, *QUICK_START_FLAGS, *tool, *options], cwd=self.folder)
        speed = [] if self.full_jit else QUICK_START_FLAGS
        return [*java, *speed, "kafka.Kafka", "server.properties"]

    def _config(self) -> dict[str, object]:
        urls = ",".join(f"{name}://{self.address_of(name)}" for name in self.listeners)
        protocols = ",".join(f"{name}:{protocol}" for name, protocol in self.listeners.items())
        return {
            **KAFKA_CONFIG,
            "listeners": urls,
            "advertised.listeners": urls,
            "listener.security.protocol.map": protocols,
            "controller.quorum.voters": f"1@{self.address_of('CONTROLLER')}",
            **self.extra_config,
        }


class Redis(Server):
    """A redis-server with an append-only file and no eviction; `extra_args` override that.

    A Cluster node is `Redis(folder, "--cluster-enabled", "yes")`. A Sentinel is
    `Redis(folder, "--sentinel", config="sentinel monitor ...")`. `config` is the first
    content of redis.conf. It is written only once, because Redis may rewrite that file.
    """

    marker = "redis-"
    ready_lines = (b"Ready to accept connections", b"Sentinel ID is")

    def __init__(self, folder: str | Path, *extra_args: str | int | Path, config: str = "") -> None:
        super().__init__(folder)
        self.extra_args = [str(arg) for arg in extra_args]
        self.config = config

    @property
    def port(self) -> int:
        return self.port_for("redis")

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    @property
    def url(self) -> str:
        return f"redis://{self.address}/0"

    def command(self) -> list[str]:
        config = self.folder / "redis.conf"
        if not config.exists():
            config.write_text(f"{self.config}\n")
        args = ["--bind", HOST, "--port", str(self.port)]
        if "--sentinel" not in self.extra_args:
            args += ["--appendonly", "yes", "--save", "", "--maxmemory-policy", "noeviction"]
        if "--cluster-enabled" in self.extra_args:
            args += ["--cluster-port", str(self.port_for("cluster bus"))]
        return [program("redis-server"), str(config), *args, *self.extra_args]
