"""The records that other programs read and write. docs/records.md is their contract."""

import functools
from types import SimpleNamespace
from typing import Any, Literal, Protocol

import msgspec
from msgspec import Struct

from hamstream.errors import Reject

Format = Literal["msgpack", "json"]
Headers = tuple[tuple[str, bytes | None], ...]

MAX_NAME_CHARS = 1024  # of an id, a tenant or a reporter

# Kafka headers. A retried dead letter carries the first three.
ID_HEADER = "id"
TIME_HEADER = "hamstream-time"
ORIGIN_HEADER = "hamstream-origin"
RECEIPT_HEADER = "hamstream-receipt"


class Record(Protocol):
    """A Kafka record as it was read."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Headers
    fault: Reject | None  # why its batch could not be read; the value is then empty


class Source(Struct, frozen=True, gc=False):
    """Where a record lies in Kafka. The timestamp is in milliseconds."""

    topic: str
    partition: int
    offset: int
    timestamp: int | None = None

    @classmethod
    def of(cls, record: Record) -> Source:
        return cls(record.topic, record.partition, record.offset, record.timestamp)

    def __str__(self) -> str:
        return f"{self.topic}:{self.partition}:{self.offset}"


class Clue(Struct, gc=False):
    """A token and its part of the score. Above zero speaks against ham."""

    token: str
    weight: float


class Verdict(Struct, omit_defaults=True, gc=False):
    """What a model says of one mail. The score is the log-odds that it is not ham."""

    id: str | int
    label: str
    score: float
    probabilities: dict[str, float]
    model: str
    model_version: int
    source: Source | None = None
    tenant: str | None = None
    meta: dict[Any, Any] | None = None
    recipient: str | list[str] | None = None
    decided_by: Literal["rule", "recipient"] | None = None  # unless it was the score
    reason: Literal["untrained", "uncertain"] | None = None
    damage: list[str] | None = None
    clues: list[Clue] | None = None
    previous_label: str | None = None  # from `replay --changed` alone


class DeadLetter(Struct, omit_defaults=True):
    """A record that no job could use. In JSON, `value` is in base64."""

    reason: str
    detail: str
    source: Source
    value: bytes | None = None


class Deferred(functools.partial[Any]):
    """A value that is made only when it is written, because it takes much memory."""


def json_encoder() -> msgspec.json.Encoder:
    return msgspec.json.Encoder(enc_hook=Deferred.__call__)


def encoder(output: Format) -> msgspec.msgpack.Encoder | msgspec.json.Encoder:
    if output == "json":
        return json_encoder()
    return msgspec.msgpack.Encoder(enc_hook=Deferred.__call__)


class Decoder[T]:
    """Reads a record that we wrote, in either output format. Raises ValueError."""

    def __init__(self, kind: type[T]) -> None:
        self._json = msgspec.json.Decoder(kind).decode
        self._msgpack = msgspec.msgpack.Decoder(kind).decode

    def decode(self, value: bytes) -> T:
        try:
            return self._json(value) if value[:1] == b"{" else self._msgpack(value)
        except RecursionError:
            raise ValueError("the record is nested too deeply") from None


def unpublished(value: bytes, headers: Headers = ()) -> Record:
    """A value that did not come through Kafka, so that it can be read as one that did."""
    place = {"topic": "", "partition": 0, "offset": 0, "timestamp": 0}
    return SimpleNamespace(**place, key=None, value=value, headers=headers, fault=None)


def extra_bytes(record: Record) -> int:
    """The size of a record's key and headers."""
    headers = (len(name.encode()) + len(value or b"") + 8 for name, value in record.headers)
    return len(record.key or b"") + sum(headers)


def header(record: Record, name: str) -> bytes | None:
    return dict(record.headers).get(name)
