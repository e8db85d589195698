"""The API for producers: send a mail, send a label, decode a verdict."""

import random
import uuid
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from hamstream.errors import BadUsage, Retry, Stop  # noqa: F401 - the package's API loads them from here
from hamstream.kafka.clients import Closing, TooLarge
from hamstream.kafka.cluster import Cluster
from hamstream.kafka.producer import Outgoing, Producer
from hamstream.kafka.topic_settings import MAX_RECORD_BYTES
from hamstream.kafka.topics import ensure_topics
from hamstream.mail.events import MAX_RECIPIENT_BYTES, read_event
from hamstream.mail.records import MAX_NAME_CHARS, Clue, Decoder, Source, Verdict, unpublished  # noqa: F401
from hamstream.settings import Settings, Topic, load_settings

_verdicts = Decoder(Verdict)


def encode_mail(
    raw: bytes,
    *,
    id: str | int | None = None,
    tenant: str | None = None,
    recipient: str | list[str] | None = None,
    meta: Mapping[str, Any] | None = None,
) -> bytes:
    """The value of a mail event, for a Kafka producer of your own."""
    if recipient is not None and scorer_would_drop(recipient=recipient):
        raise BadUsage(
            f"the recipient must be a string or a list of strings: UTF-8, up to {MAX_NAME_CHARS:,}"
            f" characters each and {MAX_RECIPIENT_BYTES >> 10} KiB in all"
        )
    meta = None if meta is None else dict(meta)
    return _encode(id=id, raw=raw, tenant=tenant, recipient=recipient, meta=meta)


def encode_label(
    label: str | None,
    *,
    raw: bytes | None = None,
    source: Source | None = None,
    id: str | int | None = None,
    reporter: str | None = None,
    tenant: str | None = None,
    tenant_only: bool = False,
) -> bytes:
    """The value of a feedback record. Only an ARF report, as `raw`, needs no label."""
    if raw is None and source is None and id is None:
        raise BadUsage("a label needs its mail: give raw, source or id")
    if tenant_only and raw and not tenant:  # by source or id, the event has the tenant
        raise BadUsage("tenant_only needs a tenant")
    return _encode(
        label=label,
        raw=raw,
        source=source,
        id=id,
        reporter=reporter,
        tenant=tenant,
        tenant_only=tenant_only or None,
    )


def decode_verdict(value: bytes) -> Verdict:
    """Reads msgpack or JSON. Raises ValueError if the value is no verdict."""
    return _verdicts.decode(value)


def scorer_would_drop(**fields: object) -> bool:
    """Tries an event's `recipient` or `meta` on the scorer's own reader."""
    try:
        value = msgspec.msgpack.encode({"id": "trial", "raw": b"trial", **fields})
    except TypeError, ValueError, OverflowError, RecursionError:
        return True
    return bool(read_event(unpublished(value)).damage)


def _encode(**fields: object) -> bytes:
    for name in ("id", "tenant", "reporter"):
        if len(str(fields.get(name))) > MAX_NAME_CHARS:
            raise BadUsage(f"the {name} is longer than {MAX_NAME_CHARS:,} characters")
    value = msgspec.msgpack.encode({name: it for name, it in fields.items() if it is not None})
    if len(value) > MAX_RECORD_BYTES - 4096:
        raise TooLarge(
            f"the mail is larger than {MAX_RECORD_BYTES >> 20} MiB, the most that we accept"
        )
    return value


class Client(Closing):
    """Each call returns once Kafka has the record.

    A call raises Retry if Kafka did not answer, and Stop if trying again would not help.
    Settings come from the HAMSTREAM_* variables unless they are given.
    """

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or load_settings()
        self._producer = Producer(self.settings.kafka)
        self._existing: set[Topic] = set()
        self._next_partition = random.randrange(1 << 30)

    async def close(self) -> None:
        await self._producer.close()

    async def send_mail(
        self,
        raw: bytes,
        *,
        id: str | None = None,
        tenant: str | None = None,
        recipient: str | list[str] | None = None,
        meta: Mapping[str, Any] | None = None,
    ) -> str:
        """Returns the id that the verdict will have."""
        id = id or uuid.uuid4().hex
        value = encode_mail(raw, id=id, tenant=tenant, recipient=recipient, meta=meta)
        await self.send_events([value])
        return id

    async def send_label(
        self,
        label: str | None,
        *,
        raw: bytes | None = None,
        source: Source | None = None,
        id: str | int | None = None,
        reporter: str | None = None,
        tenant: str | None = None,
        tenant_only: bool = False,
    ) -> None:
        """Name the mail by its bytes, by its verdict's source, or by its id.

        With `tenant_only`, the label teaches its tenant alone, and not the shared counts.
        """
        value = encode_label(
            label,
            raw=raw,
            source=source,
            id=id,
            reporter=reporter,
            tenant=tenant,
            tenant_only=tenant_only,
        )
        await self.send_feedback([(None, value, ())], reporter)

    async def send_events(self, values: Sequence[bytes]) -> None:
        """Publish many results of `encode_mail`. Each call uses the next partition."""
        self._next_partition += 1
        await self._publish("events", self._next_partition, [(None, value, ()) for value in values])

    async def send_feedback(self, records: Sequence[Outgoing], reporter: str | None) -> None:
        """Publish many (key, value, headers). A reporter has one partition, so order is kept."""
        await self._publish("feedback", zlib.crc32((reporter or "").encode()), records)

    async def _publish(self, topic: Topic, partition: int, records: Sequence[Outgoing]) -> None:
        if topic not in self._existing:
            async with Cluster(self.settings.kafka) as cluster:
                await ensure_topics(cluster, self.settings, [topic])
            self._existing.add(topic)
        await self._producer.publish({(self.settings.topic(topic), partition): records})
