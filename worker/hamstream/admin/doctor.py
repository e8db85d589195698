"""Examines the set-up as the user in the settings, and changes nothing.

A check that fails becomes a finding, and the others go on; a server that is away is asked once.
"""

import asyncio
import contextlib
import time
from collections.abc import Iterator

from hamstream.admin import findings, rights
from hamstream.admin.findings import Finding
from hamstream.admin.status import RECENT_SECONDS, lag_of, model_status
from hamstream.engine.servers import Servers
from hamstream.errors import BadUsage, Retry, Stop
from hamstream.jobs.table import Role, needs_of_role, running_jobs, topics_of_role
from hamstream.kafka.clients import Forbidden
from hamstream.kafka.cluster import Layout, Refusal
from hamstream.kafka.diagnostics import Diagnostics, TopicFacts
from hamstream.kafka.topic_settings import KAFKA_DEFAULTS, USUAL_REPLICAS, wanted_layout
from hamstream.kafka.topics import SEE_RECOVERY, BrokersMissing, best_layout, best_settings
from hamstream.model.catalog import Catalog, Progress
from hamstream.settings import Settings, Topic
from hamstream.store import diagnostics
from hamstream.store.connection import RedisRefused
from hamstream.store.outcomes import Outcomes

_LOST_CATALOG = (
    "Kafka names no model, yet there was one: its topic of models was deleted, or this is another "
    "Kafka"
)


async def examine(settings: Settings, role: Role) -> list[Finding]:
    async with Servers(settings) as servers, Diagnostics(settings.kafka) as cluster:
        kafka, redis = _KafkaChecks(servers, role, cluster), _RedisChecks(servers, role)
        await asyncio.gather(kafka.run(), redis.run())
        catalog = kafka.catalog or redis.catalog
        await kafka.journal(await redis.model(catalog))
        if redis.catalog and redis.catalog.active:
            kafka.require_model()
        await kafka.jobs()
    return [*kafka.found, *redis.found]


class _Checks:
    server: str

    def __init__(self, servers: Servers, role: Role) -> None:
        self.found: list[Finding] = []
        self.catalog: Catalog | None = None
        self._servers = servers
        self._settings = servers.settings
        self._role = role
        self._needs = needs_of_role(role, servers.settings)
        self._away = False

    @contextlib.contextmanager
    def _checking(self, check: str, subject: str) -> Iterator[None]:
        try:
            yield
        except BadUsage:
            raise
        except Forbidden, RedisRefused:
            self.found.append(Finding("unknown", check, subject, "we may not look"))
        except Stop as error:
            remedy = error.remedy or "see docs/recovery.md"
            self.found.append(Finding("error", check, subject, error.problem, remedy))
        except Retry as error:
            self._away, section = True, self.server.lower()
            remedy = f"see that it runs, and check the address, TLS and login under [{section}]"
            self.found.append(Finding("error", "connection", self.server, str(error), remedy))


class _KafkaChecks(_Checks):
    server = "Kafka"

    def __init__(self, servers: Servers, role: Role, cluster: Diagnostics) -> None:
        super().__init__(servers, role)
        self._kafka = cluster
        self._topics: dict[str, TopicFacts] = {}

    async def run(self) -> None:
        settings = self._settings
        with self._checking("connection", self.server):
            brokers = await self._connect()
            needed = topics_of_role(self._role, self._settings)
            for name in map(settings.topic, needed):
                self._topics[name] = await self._kafka.topic(name)
            for topic in needed:
                exists = self._topics[settings.topic(topic)].partitions
                await (self._topic if exists else self._missing_topic)(topic, brokers)
            await self._rights()
        if not self._away:
            with self._checking("catalog", settings.topic("models")):
                self.catalog = await self._servers.models.refresh()

    async def journal(self, reached: Progress) -> None:
        """`reached` is what Redis has."""
        journal, catalog = self._servers.journal, self.catalog
        whole = journal.topic in self._topics and self._topics[journal.topic].partitions < 2
        if self._away or not (whole and catalog):
            return
        with self._checking("journal", journal.topic):
            if active := catalog.active:
                await journal.verify(active, reached, catalog.progress(active.name))
                text = f"it has all that model {active.name} learned"
                self.found.append(Finding("ok", "journal", journal.topic, text))
            elif any((await self._kafka.ends(journal.topic)).values()):
                self.require_model()

    def require_model(self) -> None:
        """Call when Redis or the journal shows that there was a model: Kafka must name one too."""
        name = self._settings.topic("models")
        lost = Finding("error", "catalog", name, _LOST_CATALOG, SEE_RECOVERY)
        if self.catalog and not self.catalog.active and lost not in self.found:
            self.found.append(lost)

    async def jobs(self) -> None:
        visible = {name for needs in self._needs for name in (*needs.joins, *needs.watches)}
        for job in running_jobs(self._settings):
            if job.name in visible and not self._away:
                with self._checking("running", job.name):
                    lag = await lag_of(self._settings, self._kafka, job)
                    members = (await self._kafka.group(self._settings.group(job.name))).members
                    if members is None:
                        raise Forbidden
                    self.found.append(findings.of_job(job, members, lag))

    async def _connect(self) -> int:
        brokers, settings = await self._kafka.brokers(), self._settings.kafka
        text = f"connected to {settings.brokers}"
        self.found.append(Finding("ok", "connection", self.server, text))
        if brokers == 1:
            text = "it has one broker, whose disk holds the only copy of the labels"
            remedy = "use three in production, or keep copies with `hamstream labels export`"
            self.found.append(Finding("warning", "replication", self.server, text, remedy))
        if settings.sasl_mechanism == "PLAIN" and not settings.tls:
            text, remedy = "PLAIN sends the password in the clear", "set kafka.tls = true"
            self.found.append(Finding("warning", "tls", self.server, text, remedy))
        return brokers

    async def _rights(self) -> None:
        lacking, untold = [], []
        for grant in rights.kafka_grants(self._settings, self._needs):
            facts = self._topics.get(grant.name) if grant.kind == "topic" else None
            allowed = (facts or await self._kafka.group(grant.name)).allowed
            if allowed is None:
                untold.append(grant)
            elif grant.operation not in allowed:
                lacking.append(grant)
        if lacking:
            text = ", ".join(f"{it.operation} on {it.kind} {it.name}" for it in lacking)
            commands = rights.acl_commands(lacking, self._settings.kafka.username or "NAME")
            remedy = "ask Kafka's administrator for them"
            found = Finding("error", "rights", self.server, f"we lack {text}", remedy, (*commands,))
        elif untold:
            found = Finding("unknown", "rights", self.server, "it does not tell all of our rights")
        else:
            found = Finding("ok", "rights", self.server, "we have all the rights that we need")
        self.found.append(found)

    async def _missing_topic(self, topic: Topic, brokers: int) -> None:
        settings, name = self._settings, self._settings.topic(topic)
        try:
            best = await best_layout(self._kafka, settings, topic, name)
        except BrokersMissing as error:
            self.found.append(Finding("error", "replication", name, error.problem, error.remedy))
            return
        if isinstance(best, Refusal):
            hidden = self._topics[name].allowed == frozenset()
            state = "missing or hidden from us" if hidden else "missing"
            text = f"it is {state}, and we cannot create it: {best.message}"
            replicas = settings.topics.replicas or (1 if brokers == 1 else USUAL_REPLICAS)
            command = findings.create_command(wanted_layout(settings, topic, replicas))
            remedy = f"ask Kafka's administrator for it; {findings.IF_REFUSED}"
            self.found.append(Finding("error", "topic", name, text, remedy, (command,)))
            return
        self.found.append(Finding("ok", "topic", name, "`hamstream run` will create it"))
        wanted = wanted_layout(settings, topic, best.replicas)
        self.found += findings.of_topic(topic, wanted, KAFKA_DEFAULTS | best.configs, best)

    async def _topic(self, topic: Topic, brokers: int) -> None:
        name = self._settings.topic(topic)
        facts, configs = self._topics[name], await self._kafka.configs(name)
        wanted, allowed = wanted_layout(self._settings, topic, facts.replicas), None
        if any(findings.of_topic(topic, wanted, configs, None)):
            # Ask about a new topic: about this one, Kafka would only say that it exists.
            allowed = await best_settings(self._kafka, wanted._replace(name=f"{name}.doctor"))
        faults = [
            *findings.of_partitions(topic, name, facts, configs, brokers),
            *findings.of_topic(
                topic, wanted, configs, allowed if isinstance(allowed, Layout) else None
            ),
        ]
        if not configs:
            asked = ", ".join(f"{key}={value}" for key, value in wanted.configs.items())
            faults.append(Finding("unknown", "topic", name, f"settings hidden; we want {asked}"))
        shape = f"partitions: {facts.partitions}, replicas: {facts.replicas}"
        self.found += faults or [Finding("ok", "topic", name, shape)]


class _RedisChecks(_Checks):
    server = "Redis"

    async def run(self) -> None:
        redis = self._servers.redis
        with self._checking("connection", self.server):
            nodes = await redis.facts()
            self.found.append(Finding("ok", "connection", "Redis", f"connected to {redis.address}"))
            for node, facts in nodes.items():
                subject = "Redis" if len(nodes) == 1 else f"Redis {node}"
                faults = list(findings.of_redis(subject, facts, self._role != "scorer"))
                text = "version, eviction, memory and persistence are fine"
                self.found += faults or [Finding("ok", "settings", subject, text)]
            if not nodes:
                text = "settings hidden; we want version 7, noeviction and appendonly yes"
                self.found.append(Finding("unknown", "settings", self.server, text))
            await self._rights()
            self.catalog = await self._servers.catalog_copy.read()

    async def model(self, catalog: Catalog | None) -> Progress:
        """Returns how far the active model in Redis has read."""
        if self._away or catalog is None:
            return Progress()
        if (active := catalog.active) is None:
            remedy = "start `hamstream run`, and train it"
            self.found.append(Finding("warning", "untrained", "model", "there is none", remedy))
            return Progress()
        with self._checking("model", f"model {active.name}"):
            if not active.outdated:
                active.require_usable()
            model = await model_status(self._settings, self._servers.redis, catalog)
            self.found += findings.of_model(model, self._settings.thresholds.min_labels)
            since_ms = int((time.time() - RECENT_SECONDS) * 1000)
            outcomes = Outcomes(self._servers.redis, self._settings.namespace)
            held = await outcomes.held_since(active.name, since_ms)
            self.found += findings.check_learning(model, held)
            await self._encoding(catalog)
            return (await self._servers.store(active).head()).progress
        return Progress()

    async def _rights(self) -> None:
        lacking = []
        for pattern, commands in rights.redis_commands(self._settings, self._needs).items():
            key = pattern.replace(":*", ":doctor" if "}" in pattern else ":doctor}:doctor")
            if names := await diagnostics.refused(self._servers.redis, key, commands):
                lacking.append(f"{', '.join(names)} on {pattern}")
        if lacking:
            rules = rights.redis_rules(self._settings, self._needs)
            command = findings.setuser_command(self._servers.redis.username, rules)
            text, remedy = f"we lack {'; '.join(lacking)}", "ask Redis's administrator for them"
            self.found.append(Finding("error", "rights", self.server, text, remedy, (command,)))
        else:
            text = "we have all the rights that we need"
            self.found.append(Finding("ok", "rights", self.server, text))

    async def _encoding(self, catalog: Catalog) -> None:
        redis, model = self._servers.redis, catalog.model()
        limits = await redis.configs("hash-max-listpack-entries")
        low = any(int(limit) < model.settings.bucket_tokens for limit in limits.values())
        if low or await diagnostics.has_loose_hashes(redis, self._settings.namespace, model):
            text = "the counts' hashes leave the compact encoding, and take far more memory"
            remedy = (
                "set hash-max-listpack-entries to 128 or more and hash-max-listpack-value to 64 "
                "or more, then restart Redis or rebuild the model"
            )
            self.found.append(Finding("warning", "encoding", self.server, text, remedy))
