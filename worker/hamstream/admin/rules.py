"""Reads and changes rules and tenants' thresholds in Kafka."""

from collections.abc import Sequence

from hamstream.engine.servers import Servers
from hamstream.errors import Retry, Stop
from hamstream.model.rules import RuleBook, RuleChange


async def read_rules(servers: Servers) -> RuleBook:
    await servers.models.refresh()
    return servers.rules


async def change_rules(servers: Servers, changes: Sequence[RuleChange]) -> str | None:
    """Scorers need only Kafka, so a failure of Redis is returned as a warning."""
    name, book = (await servers.models.refresh()).model().name, servers.rules
    await servers.models.write_rules(name, [it for it in changes if it != book.get(it.key)])
    await servers.models.refresh()
    try:
        await servers.catalog_copy.keep_rules(servers.catalog, book)
    except (Retry, Stop) as error:
        return (
            "scorers have the change, but `score` and `replay` lack it until a learner copies it "
            f"to Redis: {error}"
        )
    return None
