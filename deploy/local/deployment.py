"""Runs hamstream on real servers, in a namespace of its own, for the demo, tests and benchmarks.

It drives hamstream as a user would: it runs the command, and it writes and reads Kafka topics.
"""

import asyncio
import http.client
import json
import os
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import msgpack
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete
from aiokafka.structs import RecordMetadata
from prometheus_client.parser import text_string_to_metric_families

from deploy.local.processes import free_port
from hamstream.kafka.cluster import Cluster
from hamstream.kafka.reader import Reader, ranges_of
from hamstream.kafka.topic_settings import MAX_RECORD_BYTES
from hamstream.kafka.topics import ensure_topics
from hamstream.mail.records import Record
from hamstream.settings import TOPICS, Settings, Topic, load_settings, variable_name

ROOT = Path(__file__).parents[2]
HAMSTREAM = (sys.executable, "-m", "hamstream")


def eventually[T](condition: Callable[[], T | Literal[False] | None], seconds: float = 90) -> T:
    """Call `condition` until its result is true, and return that result. Fail after `seconds`."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still {result!r} after {seconds} s"
        time.sleep(0.1)
    return result


def variables(settings: Mapping[str, object]) -> dict[str, str]:
    """Turn settings into HAMSTREAM_* variables. A key may be "kafka.brokers" or "kafka_brokers"."""
    return {variable_name(key): str(value) for key, value in settings.items()}


class Service:
    """One process of `hamstream run`, with its own log file and metrics port."""

    def __init__(
        self, command: Sequence[str | Path], environment: dict[str, str], log: Path
    ) -> None:
        self.port, self._log = free_port(), log
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                command,
                env=environment | {"HAMSTREAM_METRICS_PORT": str(self.port)},
                stdout=output,
                stderr=output,
            )

    @property
    def log(self) -> str:
        return self._log.read_text()

    def get(self, path: str) -> tuple[int, str]:
        """Return the HTTP status and body from the metrics port. Status 0 means no answer."""
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=10) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            with error:
                return error.code, error.read().decode()
        except OSError, http.client.HTTPException:  # also if the process ends while it answers
            return 0, ""

    def metric(self, name: str, **labels: str) -> float:
        """Return the sum of the metric's series that have these labels."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == f"hamstream_{name}" and labels.items() <= sample.labels.items()
        )

    def wait_ready(self) -> Self:
        def ready() -> bool:
            assert self.process.poll() is None, self.log
            return self.get("/readyz")[0] == 200

        eventually(ready, 180)
        return self

    def stop(self) -> int:
        self.process.terminate()
        return self.process.wait(10)

    def kill(self) -> None:
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGKILL)
        self.process.wait()


class Deployment:
    """The settings of one namespace, and the services that were started in it.

    Wherever a method takes `**settings`, they are hamstream's settings, as in `index_size=0`.
    Leaving the `with` block kills the services.
    """

    def __init__(
        self, kafka: str, redis_url: str, namespace: str, folder: str | Path, **settings: object
    ) -> None:
        self.folder = Path(folder)
        self.services: list[Service] = []
        given = {"kafka_brokers": kafka, "redis_url": redis_url, "namespace": namespace}
        self.variables = variables(given | settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for service in self.services:
            service.kill()

    @property
    def settings(self) -> Settings:
        return load_settings(environment=self.variables)

    def environment(self, **settings: object) -> dict[str, str]:
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("HAMSTREAM_")}
        return inherited | {"PYTHONPATH": str(ROOT)} | self.variables | variables(settings)

    def start(
        self,
        *arguments: str,
        ready: bool = True,
        program: Sequence[str | Path] = HAMSTREAM,
        **settings: object,
    ) -> Service:
        log = self.folder / f"{self.settings.namespace}-{len(self.services)}.log"
        service = Service([*program, "run", *arguments], self.environment(**settings), log)
        self.services.append(service)
        return service.wait_ready() if ready else service

    def run(
        self,
        *arguments: object,
        stdin: bytes = b"",
        status: int | None = 0,
        program: Sequence[str | Path] = HAMSTREAM,
        **settings: object,
    ) -> subprocess.CompletedProcess[str]:
        """Run a command to its end, and check its exit status unless `status` is None."""
        done = subprocess.run(
            [*program, *map(str, arguments)],
            env=self.environment(**settings),
            input=stdin,
            capture_output=True,
            timeout=600,
        )
        stdout, stderr = done.stdout.decode(), done.stderr.decode()
        assert status is None or done.returncode == status, stdout + stderr
        return subprocess.CompletedProcess(done.args, done.returncode, stdout, stderr)

    def lines(self, *arguments: object, **options: object) -> list[dict[str, Any]]:
        """Run a command with --json, and return its decoded lines. `options` go to `run`."""
        # The options mix the typed keywords of `run` with settings, which one type cannot express.
        done = self.run(*arguments, "--json", **options)  # type: ignore[arg-type]
        return list(map(json.loads, done.stdout.splitlines()))

    def model(self, *name: str) -> dict[str, Any]:
        return self.lines("model", "show", *name)[0]

    def create_topics(self) -> None:
        async def create() -> None:
            async with Cluster(self.settings.kafka) as cluster:
                await ensure_topics(cluster, self.settings, TOPICS)

        asyncio.run(create())

    def administer(self, method: str, *arguments: object) -> Any:
        """Call a method of aiokafka's admin client."""

        async def call() -> Any:
            admin = AIOKafkaAdminClient(bootstrap_servers=self.settings.kafka.brokers)
            await admin.start()
            try:
                return await getattr(admin, method)(*arguments)
            finally:
                await admin.close()

        return asyncio.run(call())

    def expire(self, topic: str, partition: int, before: int) -> None:
        """Delete the partition's records below the offset `before`, as Kafka's retention would."""
        self.administer(
            "delete_records", {TopicPartition(topic, partition): RecordsToDelete(before)}
        )

    def produce(
        self,
        topic: Topic,
        values: Iterable[bytes | dict[str, object] | None],
        *,
        partition: int = 0,
        key: bytes | None = None,
        headers: list[tuple[str, bytes | None]] | None = None,
        **options: object,
    ) -> list[RecordMetadata]:
        """Send values with a plain producer, as another program would. Dicts go as msgpack."""

        async def send() -> list[RecordMetadata]:
            async with AIOKafkaProducer(
                bootstrap_servers=self.settings.kafka.brokers,
                acks="all",
                max_request_size=MAX_RECORD_BYTES,
                max_batch_size=500_000,
                **options,
            ) as producer:
                sent = [
                    await producer.send(
                        self.settings.topic(topic),
                        msgpack.packb(value) if isinstance(value, dict) else value,
                        key=key,
                        partition=partition,
                        headers=headers,
                    )
                    for value in values
                ]
                return await asyncio.gather(*sent)

        return asyncio.run(send())

    def records(self, topic: str) -> list[Record]:
        """Return all that the topic holds now. Give a role such as "labels", or a full name."""

        async def read() -> list[Record]:
            name = self.settings.topic(topic) if topic in TOPICS else topic
            async with Cluster(self.settings.kafka) as cluster, Reader(cluster) as reader:
                chunks = reader.read(name, await ranges_of(cluster, name))
                return [record async for chunk in chunks for record in chunk.records]

        return asyncio.run(read())

    def values(self, topic: str, at_least: int = 0) -> list[Any]:
        """Wait until the topic holds `at_least` records, and return their decoded values."""

        def enough() -> list[list[Record]] | Literal[False]:
            records = self.records(topic)
            # The outer list makes the result true even when there are no records.
            return len(records) >= at_least and [records]

        return [decode(record.value) for record in eventually(enough)[0] if record.value]

    def verdicts(self, ids: Collection[str | int]) -> list[dict[str, Any]]:
        """Wait until every id has a verdict, and return the latest verdict of each."""

        def found() -> dict[str | int, dict[str, Any]] | Literal[False]:
            verdicts = {verdict["id"]: verdict for verdict in self.values("verdicts")}
            return verdicts.keys() >= set(ids) and verdicts

        latest = eventually(found)
        return [latest[id] for id in ids]

    def wait_for_scorer(self, version: int | None = None) -> None:
        """Wait until the first service scores with `version`, by default the learner's latest."""
        wanted = version or self.model()["version"]
        eventually(lambda: self.services[0].metric("model_version", job_name="scorer") >= wanted)


def decode(value: bytes) -> Any:
    return json.loads(value) if value[:1] == b"{" else msgpack.unpackb(value, strict_map_key=False)
