"""The topics that we need: how we create them, and which set-ups we refuse."""

from collections.abc import Iterable

from aiokafka import errors

from hamstream.errors import Stop
from hamstream.kafka.clients import Forbidden
from hamstream.kafka.cluster import Cluster, Layout, Refusal
from hamstream.kafka.topic_settings import LESSER_VALUES, USUAL_REPLICAS, expires, wanted_layout
from hamstream.settings import Settings, Topic

SEE_RECOVERY = "see 'A damaged journal' in docs/recovery.md"

_SETTING_REFUSED = errors.PolicyViolationError, errors.InvalidConfigurationError


class BrokersMissing(Stop):
    """A topic that is created now would have too few replicas for good."""


async def ensure_topics(
    cluster: Cluster, settings: Settings, topics: Iterable[Topic]
) -> dict[Topic, Layout]:
    """Create those that are missing. Returns them as they were created."""
    return {
        topic: await create_topic(cluster, settings, topic, name)
        for topic in topics
        if not await cluster.partitions(name := settings.topic(topic))
    }


async def create_topic(cluster: Cluster, settings: Settings, topic: Topic, name: str) -> Layout:
    layout = await best_layout(cluster, settings, topic, name)
    if isinstance(layout, Refusal):
        raise _cannot_create(name, layout)
    if refusal := await cluster.create(layout):
        raise _cannot_create(name, refusal)
    return layout


def _cannot_create(name: str, refusal: Refusal) -> Stop:
    return (Forbidden if "Authorization" in refusal.error.__name__ else Stop)(
        f"the topic {name} is missing and we cannot create it ({refusal.message})",
        "`hamstream doctor` prints what to ask for",
    )


async def best_layout(
    cluster: Cluster, settings: Settings, topic: Topic, name: str
) -> Layout | Refusal:
    """The nearest to what we want that the brokers would create.

    It tries each number of replicas, since Kafka lists only the brokers that are up.
    """
    given = settings.topics.replicas
    for replicas in [given] if given else range(USUAL_REPLICAS, 0, -1):
        wanted = wanted_layout(settings, topic, replicas)._replace(name=name)
        found = await best_settings(cluster, wanted)
        if isinstance(found, Layout) or found.error is not errors.InvalidReplicationFactorError:
            break
    too_few = isinstance(found, Layout) and not given and replicas < USUAL_REPLICAS
    if too_few and replicas < (own := await cluster.own_replicas()):
        raise BrokersMissing(
            f"the topic {name} could have only {replicas} of the {own} replicas that Kafka's own "
            "topics have",
            "start the missing brokers, or set topics.replicas",
        )
    return found


async def best_settings(cluster: Cluster, wanted: Layout) -> Layout | Refusal:
    """If the brokers refuse our settings, start with the least that is safe, and add each."""
    refusal = await cluster.create(wanted, only_ask=True)
    if refusal is None or refusal.error not in _SETTING_REFUSED:
        return refusal or wanted
    # Some brokers forbid min.insync.replicas, and others demand it.
    for needed in (["cleanup.policy"], ["cleanup.policy", "min.insync.replicas"]):
        best = wanted._replace(configs={k: v for k, v in wanted.configs.items() if k in needed})
        if not (refusal := await cluster.create(best, only_ask=True)):
            break
    else:
        return refusal
    for key, value in wanted.configs.items():
        for lesser in (value, *map(str, LESSER_VALUES.get(key, ()))):
            better = best._replace(configs=best.configs | {key: lesser})
            if not await cluster.create(better, only_ask=True):
                best = better
                break
    return best


async def require_permanent(cluster: Cluster, name: str) -> None:
    """Stop unless the topic keeps every record, in one order."""
    if (partitions := await cluster.partitions(name)) > 1:
        raise Stop(
            f"the topic {name} has {partitions} partitions, and it must have exactly one",
            f"Kafka cannot take any away, so make it anew: {SEE_RECOVERY}",
        )
    await require_kept(cluster, name)


async def require_kept(cluster: Cluster, name: str) -> None:
    """Stop unless the topic keeps every record. If its settings are hidden, assume so."""
    if not await cluster.partitions(name):
        raise Stop(f"the topic {name} is missing", SEE_RECOVERY)
    if expires(await cluster.configs(name)):
        raise Stop(
            f"the topic {name} deletes old records, so labels or models would be lost",
            "set its cleanup.policy to compact",
        )
