"""Reads a deployment's state from Kafka and Redis. If one fails, the other is still read."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable

from msgspec import Struct
from msgspec.structs import replace

from hamstream.admin.dead_letters import read_letter
from hamstream.admin.failure_signs import FailureSign, find_failure_signs
from hamstream.errors import BadUsage, Retry, Stop
from hamstream.evaluation.verdict_shares import VerdictShares
from hamstream.jobs.table import JobSpec, running_jobs
from hamstream.kafka.diagnostics import Diagnostics
from hamstream.kafka.reader import Reader, ranges_of
from hamstream.model.catalog import Catalog
from hamstream.model.settings import has_enough_labels
from hamstream.settings import Settings, Topic
from hamstream.store.catalog import CatalogCopy
from hamstream.store.connection import Connection
from hamstream.store.counts import ModelStore
from hamstream.store.outcomes import Outcomes

RATE_SECONDS = 60
RECENT_SECONDS = 3600
_OUTCOME_BATCHES = 200
_LETTERS_READ = 20  # each may hold half a megabyte


class JobStatus(Struct):
    job: str
    topic: str
    members: int | None
    lag: int
    per_second: float  # records that came to its topic


class ModelStatus(Struct):
    name: str
    kind: str
    version: int
    committed_version: int  # above `version` while Redis is filled again
    tokens: int
    max_tokens: int
    labels: dict[str, int]
    trained: bool
    known_mails: int = 0  # the latest that trusted reporters have labelled
    known_mails_wrong: int = 0
    upgrade_version: int | None = None  # how far its upgrade has come, if it is outdated
    layer_tokens: int = 0
    max_layer_tokens: int = 0
    sender_entries: int = 0
    max_sender_entries: int = 0
    held_reporters: int = 0  # in the last hour
    verdict_shares: VerdictShares | None = None  # if there was a verdict in the last hour
    warnings: list[FailureSign] = []


class DeadLetters(Struct):
    count: int
    latest_reasons: dict[str, int]


class Status(Struct):
    """A part is None if it could not be read, and `errors` says why."""

    namespace: str
    time_ms: int
    jobs: list[JobStatus] | None = None
    model: ModelStatus | None = None
    feedback: dict[str, int] | None = None  # by outcome, as far as Redis's capped streams reach
    dead_letters: DeadLetters | None = None
    errors: list[str] = []


async def read_status(settings: Settings, kafka: Diagnostics, redis: Connection) -> Status:
    status = Status(settings.namespace, int(time.time() * 1000))

    async def attempt(part: Awaitable[None]) -> str | None:
        try:
            await part
        except BadUsage:
            raise
        except (Retry, Stop) as error:
            return str(error)
        return None

    parts = _from_kafka(status, settings, kafka), _from_redis(status, settings, redis)
    status.errors = [error for error in await asyncio.gather(*map(attempt, parts)) if error]
    return status


async def lag_of(settings: Settings, kafka: Diagnostics, job: JobSpec) -> int:
    """By the group's committed offsets. Records that have left Kafka wait no longer."""
    topic = settings.topic(job.reads)
    committed = await kafka.committed(settings.group(job.name), topic)
    return sum(
        len(range(max(span.start, committed[part].offset if part in committed else 0), span.stop))
        for part, span in (await ranges_of(kafka, topic)).items()
    )


async def model_status(settings: Settings, redis: Connection, catalog: Catalog) -> ModelStatus:
    """Of the active model."""
    active = catalog.model()
    store = ModelStore(redis, settings.namespace, active)
    head, model = await store.head(), active.settings
    labels = dict(zip(model.classes, head.labels or [0] * len(model.classes), strict=True))
    ham_count, *other_counts = labels.values()
    trained = has_enough_labels(ham_count, min(other_counts), settings.thresholds.min_labels)
    committed, size = catalog.progress(active.name).version, (head.tokens, model.max_tokens)
    status = ModelStatus(active.name, model.kind, head.version, committed, *size, labels, trained)
    health = await store.read_health()
    if (shares := health.verdict_shares) and time.time() - shares.time_ms / 1000 > RECENT_SECONDS:
        health = replace(health, verdict_shares=None)
    status.known_mails, status.known_mails_wrong = health.known_mails, health.known_mails_wrong
    status.held_reporters, status.verdict_shares = health.held_reporters, health.verdict_shares
    status.warnings = list(find_failure_signs(health))
    status.layer_tokens, status.sender_entries = head.layer_tokens, head.sender_entries
    status.max_layer_tokens = len(model.layer_buckets) * model.bucket_tokens
    status.max_sender_entries = len(model.sender_buckets) * model.bucket_tokens
    if active.outdated:
        upgrade = catalog.definitions.get(catalog.upgrade_name(active))
        built = upgrade and ModelStore(redis, settings.namespace, upgrade)
        status.upgrade_version = (await built.head()).version if built else 0
    return status


async def _from_kafka(status: Status, settings: Settings, kafka: Diagnostics) -> None:
    async def since(topic: Topic, seconds: int) -> dict[int, range]:
        return await ranges_of(kafka, settings.topic(topic), status.time_ms - seconds * 1000)

    status.jobs = [
        JobStatus(
            job.name,
            settings.topic(job.reads),
            (await kafka.group(settings.group(job.name))).members,
            await lag_of(settings, kafka, job),
            sum(map(len, (await since(job.reads, RATE_SECONDS)).values())) / RATE_SECONDS,
        )
        for job in running_jobs(settings)
    ]
    recent = await since("dead", RECENT_SECONDS)
    latest = {part: span[-_LETTERS_READ:] for part, span in recent.items()}
    reasons: Counter[str] = Counter()
    async with Reader(kafka) as reader:
        async for chunk in reader.read(settings.topic("dead"), latest):
            reasons.update(read_letter(record).reason for record in chunk.records)
    status.dead_letters = DeadLetters(sum(map(len, recent.values())), dict(reasons.most_common()))


async def _from_redis(status: Status, settings: Settings, redis: Connection) -> None:
    catalog = await CatalogCopy(redis, settings.namespace).read()
    if catalog.active:
        status.model = await model_status(settings, redis, catalog)
    found = await Outcomes(redis, settings.namespace).recent(catalog.active_name, _OUTCOME_BATCHES)
    since_ms = status.time_ms - RECENT_SECONDS * 1000
    results = Counter(outcome.result for time_ms, outcome in found if time_ms >= since_ms)
    status.feedback = dict(results.most_common())
