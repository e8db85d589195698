"""What the service checks and creates before it starts. It needs no compiled kernel."""

from hamstream.engine.servers import Servers
from hamstream.jobs.table import Role, has_doors, topics_of_role
from hamstream.kafka.clients import Forbidden
from hamstream.kafka.cluster import Layout
from hamstream.kafka.topic_settings import KAFKA_DEFAULTS, Shortfall, shortfalls, wanted_layout
from hamstream.kafka.topics import ensure_topics, require_permanent
from hamstream.service.doors.ports import check_doors
from hamstream.settings import Settings, Topic


async def preflight(settings: Settings, role: Role) -> list[tuple[str, Shortfall]]:
    """Returns what the topics that it created, and the journal, lack in their settings."""
    if has_doors(settings, role):
        check_doors(settings)
    async with Servers(settings, keeps_rules=False) as servers:
        await servers.catalog_copy.read()
        created = await ensure_topics(servers.cluster, settings, topics_of_role(role, settings))
        await _check(servers, role)
        topics: list[Topic] = [*created] if role == "scorer" else [*created, "labels"]
        return [
            (settings.topic(topic), shortfall)
            for topic in dict.fromkeys(topics)
            for shortfall in await _shortfalls(servers, topic, created.get(topic))
        ]


async def _shortfalls(servers: Servers, topic: Topic, created: Layout | None) -> list[Shortfall]:
    """If Kafka hides a topic's settings, we know them only when we have just created it."""
    name = servers.settings.topic(topic)
    configs = await servers.cluster.configs(name) or (
        KAFKA_DEFAULTS | created.configs if created else {}
    )
    wanted = wanted_layout(servers.settings, topic, await servers.cluster.replicas(name))
    return list(shortfalls(topic, wanted, configs))


async def _check(servers: Servers, role: Role) -> None:
    settings = servers.settings
    await require_permanent(servers.cluster, settings.topic("models"))
    if role != "scorer":
        await require_permanent(servers.cluster, servers.journal.topic)
        await servers.require_safe_redis()
    if not (await servers.models.refresh()).active:
        try:
            await servers.define_first_model()
        except Forbidden:
            if role != "scorer":
                raise
            return  # a scorer with the least rights waits for a learner to do it
    active = servers.catalog.model()
    if not active.outdated:  # else a learner upgrades it, and scorers wait for that
        active.require_usable()
    head = await servers.store(active).head()
    if role != "scorer":
        await servers.catalog_copy.require_ours(servers.catalog.definitions.values())
        await servers.journal.verify(active, head.progress, servers.catalog.progress(active.name))
