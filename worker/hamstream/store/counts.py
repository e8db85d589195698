"""One model's keys in Redis. A stored format; docs/architecture.md shows the layout.

The head says which journal prefix the counts are of. Every write names the head that it expects,
so a write that is sent again, or comes from a learner that was replaced, changes nothing.
"""

import contextlib
import struct
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from hamstream.errors import Rewind, Stop
from hamstream.evaluation.verdict_shares import HourlyCounts, VerdictShares
from hamstream.mail.journal import require_format
from hamstream.model.catalog import Definition, Progress
from hamstream.store.connection import Command, Connection
from hamstream.store.outcomes import Outcome, model_prefix

STORE_FORMAT = 1

# Besides the buckets. "guard" holds the samples, and only models of algorithm 2 have "known".
_KEYS = "head", "changes", "outcomes", "votes:0", "votes:1", "guard", "health", "known"
_CHANGE = struct.Struct("<I6xB")  # bucket, field and the length of the value, which follows
_REBUILD = "`hamstream model rebuild NAME`, then promote NAME"
_encode = msgspec.msgpack.encode


class ForeignModel(Stop):
    """The keys of this name hold a model of another definition, so of another deployment."""


class _AnyHead(Struct):
    """What we read of a head of any format, to tell whose it is."""

    id: str


class Head(Struct, frozen=True):
    format: int
    id: str  # the definition's
    progress: Progress = Progress()
    digest: int = 0
    tokens: int = 0
    labels: tuple[int, ...] = ()
    state: bytes = b""
    layer_tokens: int = 0  # in all tenants' layers
    sender_entries: int = 0  # of users' votes on senders
    read_from: bytes | UnsetType = UNSET  # not stored: the bytes that Redis gave

    @property
    def version(self) -> int:
        return self.progress.version

    def as_stored(self) -> bytes:
        """What a write expects. Encoding a head again would differ if another release wrote it."""
        if self.read_from is not UNSET:
            return self.read_from
        return _encode(self) if self.version else b""


class Change(NamedTuple):
    """The counts at `head` of every token touched after version `since`."""

    since: int
    head: Head
    counts: bytes


class Write(NamedTuple):
    before: Head
    after: Head
    counts: bytes
    votes: Mapping[bytes, bytes]
    samples: Mapping[bytes, bytes]  # an empty value deletes its key
    outcomes: Sequence[Outcome]


class FilterHealth(Struct, frozen=True):
    """The learner's measurements for `status` and `doctor`. They are no part of the model."""

    known_mails: int = 0  # the latest that trusted reporters have labelled
    known_mails_wrong: int = 0
    held_reporters: int = 0  # in the last hour
    verdict_shares: VerdictShares | None = None
    hourly_counts: HourlyCounts = {}


class _StreamLimit:
    """How many of a stream's newest entries fit in so many bytes."""

    _FEWEST_ENTRIES = 32

    def __init__(self, size_bytes: int) -> None:
        self._left = size_bytes
        self._sizes: deque[int] = deque()

    def entries(self, new_bytes: int) -> int:
        self._sizes.append(new_bytes + 200)
        self._left -= self._sizes[-1]
        while self._left < 0:
            self._left += self._sizes.popleft()
        return max(self._FEWEST_ENTRIES, len(self._sizes))


class ModelStore:
    def __init__(self, redis: Connection, namespace: str, definition: Definition) -> None:
        self.definition = definition
        self._redis = redis
        self._prefix = model_prefix(namespace, definition.name)
        self._head = f"{self._prefix}head"
        self._changes = _StreamLimit(4 << 20)
        self._outcomes = _StreamLimit(1 << 20)

    async def head(self) -> Head:
        stored = await self._redis.run("GET", self._head)
        return Head(STORE_FORMAT, self.definition.id) if stored is None else self._read_head(stored)

    async def buckets(self, numbers: Sequence[int]) -> tuple[int, list[bytes]]:
        """The version on the node that answered, and each hash's fields and values back to back."""
        reads = [("HGETALL", key) for key in self._keys(*numbers)]
        head, *rows = await self._redis.run_all([("GET", self._head), *reads])
        return self._read_head(head).version if head else 0, [b"".join(row) for row in rows]

    async def changes_after(self, version: int, block: bool = False) -> list[Change]:
        stream = f"{self._prefix}changes"
        entries = await self._redis.entries_after(stream, b"%d-1" % version, block)
        return [Change(int(since), self._read_head(head), it) for _, (since, head, it) in entries]

    async def votes(self, keys: Sequence[bytes], at: Head) -> list[bytes | None]:
        generation = self._generation(at)
        reads: list[Command] = [
            ("HMGET", f"{self._prefix}votes:{n % 2}", *keys)
            for n in (generation, generation - 1)
            if n >= 0
        ]
        new, *old = await self._read_at(at, reads)
        return [a or b for a, b in zip(new, *old, strict=True)] if old else new

    async def read_samples(self, at: Head) -> dict[bytes, bytes]:
        (row,) = await self._read_at(at, [("HGETALL", f"{self._prefix}guard")])
        return dict(zip(row[::2], row[1::2], strict=True))

    async def read_health(self) -> FilterHealth:
        stored = await self._redis.run("GET", f"{self._prefix}health")
        return msgspec.msgpack.decode(stored, type=FilterHealth) if stored else FilterHealth()

    async def write_health(self, health: FilterHealth) -> None:
        await self._redis.run("SET", f"{self._prefix}health", _encode(health))

    async def write(self, write: Write) -> bool:
        """False if Redis has another head than `write.before`."""
        outcomes = _encode(write.outcomes) if write.outcomes else b""
        generation = self._generation(write.after)
        ledger = f"votes:{generation % 2}"
        done = await self._redis.write(
            "write",
            self._keys("head", "changes", "outcomes", ledger, "guard", *_buckets_in(write.counts)),
            write.before.as_stored(),
            write.after.as_stored(),
            write.before.version,
            write.after.version,
            write.counts,
            _framed(write.votes),
            _framed(write.samples),
            int(generation != self._generation(write.before)),
            outcomes,
            self._changes.entries(len(write.counts)),
            self._outcomes.entries(len(outcomes)),
        )
        return bool(done)

    async def wipe(self, at: Head | None = None) -> bool:
        """False if the model is no longer `at` that head. It never wipes a ForeignModel."""
        expected = at.as_stored() if at else await self._redis.run("GET", self._head) or b""
        with contextlib.suppress(ValueError):  # there is no head, or a damaged one
            self._require_ours(msgspec.msgpack.decode(expected, type=_AnyHead).id)
        keys = self._keys(*_KEYS, *range(self.definition.settings.sender_buckets.stop))
        return bool(await self._redis.write("wipe", keys, expected))

    def _keys(self, *suffixes: str | int) -> list[bytes]:
        """A write names thousands, and redis-py sends bytes much faster than text."""
        return [f"{self._prefix}{suffix}".encode() for suffix in suffixes]

    async def _read_at(self, head: Head, reads: list[Command]) -> list[Any]:
        """Raises Rewind if the model is no longer at that head."""
        check = "GET", self._head
        before, *replies, after = await self._redis.run_all([check, *reads, check])
        if not (before or b"") == (after or b"") == head.as_stored():
            raise Rewind
        return replies

    def _generation(self, head: Head) -> int:
        """Votes go to two hashes alternately. One is emptied once all its votes are final."""
        return head.version // self.definition.settings.ledger_size

    def _read_head(self, stored: bytes) -> Head:
        name = self.definition.name
        try:
            require_format(stored, STORE_FORMAT, f"model {name} in Redis", f", or run {_REBUILD}")
            head = msgspec.msgpack.decode(stored, type=Head)
        except ValueError:
            raise Stop(
                f"another program has written {self._head} in Redis", f"run {_REBUILD}"
            ) from None
        self._require_ours(head.id)
        return replace(head, read_from=stored)

    def _require_ours(self, definition_id: str) -> None:
        if definition_id != self.definition.id:
            raise ForeignModel(
                f"the model {self.definition.name} in Redis is not the one that Kafka defines",
                f"give each deployment on this Redis its own namespace, or run {_REBUILD}",
            )


def _buckets_in(counts: bytes) -> list[int]:
    """The bucket of each run of changes, as write.lua meets them."""
    buckets, last, at = [], -1, 0
    read, size, end = _CHANGE.unpack_from, _CHANGE.size, len(counts)
    while at < end:
        bucket, length = read(counts, at)
        at += size + length
        if bucket != last:
            buckets.append(last := bucket)
    return buckets


def _framed(values: Mapping[bytes, bytes]) -> bytes:
    return b"".join([b"%s%c%s" % (key, len(value), value) for key, value in values.items()])
