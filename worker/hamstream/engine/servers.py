"""A deployment's Kafka and Redis, as the jobs and the commands that need both see them."""

import asyncio
from collections.abc import Awaitable, Callable

from hamstream.errors import Retry, Stop
from hamstream.kafka.catalog import CatalogTopic
from hamstream.kafka.clients import Closing
from hamstream.kafka.cluster import Cluster
from hamstream.kafka.journal import Journal
from hamstream.kafka.topics import SEE_RECOVERY
from hamstream.model.catalog import Catalog, Definition, Entry
from hamstream.model.rules import RuleBook
from hamstream.ops import metrics
from hamstream.ops.logs import Logger
from hamstream.settings import Settings
from hamstream.store.catalog import CatalogCopy
from hamstream.store.connection import Connection
from hamstream.store.counts import ModelStore
from hamstream.store.diagnostics import unsafe_settings

FIRST_MODEL = "default"


class Servers(Closing):
    """Nothing connects until it is used."""

    def __init__(self, settings: Settings, *, keeps_rules: bool = True) -> None:
        """Without `keeps_rules`, `rules` stays empty, which saves a scorer much memory."""
        self.settings = settings
        self.cluster = Cluster(settings.kafka)
        self.redis = Connection(settings.redis)
        self.models = CatalogTopic(self.cluster, settings.topic("models"))
        self.journal = Journal(self.cluster, settings.topic("labels"))
        self.catalog_copy = CatalogCopy(self.redis, settings.namespace)
        self.rules = RuleBook()
        if keeps_rules:
            self.models.rule_followers.append(self.rules.add)

    async def close(self) -> None:
        await asyncio.gather(
            self.models.close(), self.journal.close(), self.cluster.close(), self.redis.__aexit__()
        )

    @property
    def catalog(self) -> Catalog:
        return self.models.catalog

    def store(self, definition: Definition) -> ModelStore:
        return ModelStore(self.redis, self.settings.namespace, definition)

    async def follow_catalog(self, log: Logger) -> None:
        """Keep the catalog current, through any outage."""
        while True:
            try:
                await self.models.follow()
            except Retry as error:
                metrics.KAFKA_ERRORS.inc()
                log.warning("cannot read the catalog of models", reason="Kafka", detail=str(error))
                await asyncio.sleep(1)

    async def record(self, *entries: Entry) -> Catalog:
        """Change the catalog in Kafka, and then its copy in Redis."""
        new = [entry.definition for entry in entries if entry.definition]
        await self.catalog_copy.require_ours([*self.catalog.definitions.values(), *new])
        await self.models.write(*entries)
        await self.catalog_copy.keep_rules(await self.models.refresh(), self.rules)
        await self.catalog_copy.write(self.catalog)
        return self.catalog

    async def define_first_model(self) -> None:
        """Define `default` from the configured model settings, which nothing else uses."""
        # Read these first. Then a model that another process has just defined cannot look lost.
        former = (await self.catalog_copy.read()).active
        used = former or any((await self.cluster.ends(self.journal.topic)).values())
        if (await self.models.refresh()).active:
            return
        if used:
            remedy = (
                f"restore it from Redis's copy: `hamstream model promote {former.name}`"
                if former
                else "run `hamstream model rebuild NAME` with the settings and exclusions that "
                "you had, then promote NAME"
            )
            raise Stop(
                f"the topic {self.settings.topic('models')} names no active model, yet Redis or "
                "the journal shows that there was one: the topic was deleted, or this is another "
                "Kafka",
                f"{remedy}; {SEE_RECOVERY}",
            )
        definition = Definition.new(FIRST_MODEL, self.settings.model, first=True)
        await self.models.write(Entry.of(FIRST_MODEL, definition=definition))
        await self.models.refresh()

    async def require_safe_redis(self) -> None:
        for node, facts in (await self.redis.facts()).items():
            for _, problem, remedy in unsafe_settings(facts):
                raise Stop(f"Redis at {node} cannot be used: {problem}", remedy)


def with_servers[T](settings: Settings, work: Callable[[Servers], Awaitable[T]]) -> T:
    """For a command that does one piece of work and ends."""

    async def run() -> T:
        async with Servers(settings) as servers:
            return await work(servers)

    return asyncio.run(run())
