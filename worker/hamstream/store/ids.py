"""The id index: where the mail of each recent id lies in Kafka. A stored format.

A place is 14 bytes: 6 of the id's hash, 2 of partition and 6 of offset. Places are appended to one
of many strings by their hash, and the oldest generation of strings is dropped whole. The index
keeps its own offsets in the verdict topic, so that it fills again after a loss.
"""

import functools
import itertools
import struct
from collections.abc import AsyncIterator, Collection, Iterator, Mapping, Sequence

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from hamstream.mail.journal import require_known
from hamstream.store.connection import Connection

INDEX_FORMAT = 1
_GENERATIONS = 9
_BUCKETS = 512
_HASH_BYTES, _PLACE_BYTES = 6, 14
_BUCKETS_AT_ONCE = 16
_FRAME = struct.Struct("<HI").pack


class IdIndex:
    def __init__(self, redis: Connection, namespace: str, size: int) -> None:
        self._redis = redis
        self._prefix = f"{{{namespace}/ids}}:"
        self._state = f"{self._prefix}state"
        self._per_generation = -(-size // (_GENERATIONS - 1))
        self._generation = 0  # that we last wrote to

    async def offsets(self) -> dict[int, int]:
        """The next offset of each partition of the verdict topic."""
        return {int(name): value for name, value in (await self._read()).items() if name.isdigit()}

    async def add(
        self,
        ids: Sequence[str],
        partitions: Sequence[int],
        offsets: Sequence[int],
        moves: Mapping[int, tuple[int, int]],
    ) -> bool:
        """`moves` has each verdict partition's old and new offset. False if an old one is wrong."""
        rows = np.empty((len(ids), 2), "<u8")
        rows[:, 0] = np.fromiter(map(xxh3_64_intdigest, map(str.encode, ids)), np.uint64, len(ids))
        buckets = (rows[:, 0] >> 8 * _HASH_BYTES).astype(np.uint16) % _BUCKETS
        rows[:, 1] = np.array(offsets, np.uint64) << 16 | np.array(partitions, np.uint64)
        rows = rows[buckets.argsort(kind="stable")]
        places = np.delete(rows.view(np.uint8), slice(_HASH_BYTES, 8), axis=1).tobytes()
        ends = (np.bincount(buckets, minlength=_BUCKETS).cumsum() * _PLACE_BYTES).tolist()
        appends = [
            _FRAME(bucket, end - start) + places[start:end]
            for bucket, (start, end) in enumerate(itertools.pairwise([0, *ends]))
            if end > start
        ]
        arguments = (
            INDEX_FORMAT,
            msgspec.msgpack.encode([(str(p), str(a), str(b)) for p, (a, b) in moves.items()]),
            b"".join(appends),
            len(ids),
            self._per_generation,
            _GENERATIONS,
            _BUCKETS,
        )
        while True:  # a script must be given its keys, so it tells us if the generation is another
            declared = self._generation
            keys = [self._state.encode(), *_bucket_keys(self._prefix, declared)]
            generation: int | None = await self._redis.write("index", keys, *arguments, declared)
            if generation is None or generation == declared:
                return generation is not None
            self._generation = generation

    async def find(self, ids: Collection[str]) -> dict[str, tuple[int, int]]:
        """The latest partition and offset of each known id. Hashes may collide: check the mail."""
        return {
            name: latest
            async for name, places in self._search(ids)
            if (latest := next(places, None))
        }

    async def find_all(self, id: str) -> list[tuple[int, int]]:
        """Every place of one id, each once and the latest first."""
        return [it async for _, places in self._search([id]) for it in dict.fromkeys(places)]

    async def _search(
        self, ids: Collection[str]
    ) -> AsyncIterator[tuple[str, Iterator[tuple[int, int]]]]:
        wanted: dict[int, list[tuple[str, bytes]]] = {}
        for name in ids:
            high, low = divmod(xxh3_64_intdigest(name.encode()), 1 << 8 * _HASH_BYTES)
            wanted.setdefault(high % _BUCKETS, []).append(
                (name, low.to_bytes(_HASH_BYTES, "little"))
            )
        newest = (await self._read()).get("generation", 0)
        oldest_first = [(newest + n + 1) % _GENERATIONS for n in range(_GENERATIONS)]
        buckets = list(wanted)
        for first in range(0, len(buckets), _BUCKETS_AT_ONCE):
            some = buckets[first : first + _BUCKETS_AT_ONCE]
            replies = await self._redis.run_all(
                [("GET", f"{self._prefix}{n}:{bucket}") for bucket in some for n in oldest_first]
            )
            for at, bucket in enumerate(some):
                places = b"".join(filter(None, replies[at * _GENERATIONS :][:_GENERATIONS]))
                for name, key in wanted[bucket]:
                    yield name, _latest_first(places, key)

    async def _read(self) -> dict[str, int]:
        row = await self._redis.run("HGETALL", self._state)
        state = {name.decode(): int(value) for name, value in zip(row[::2], row[1::2], strict=True)}
        remedy = f", or delete the keys {self._prefix}* and the index fills again"
        require_known(state.get("format", 1), INDEX_FORMAT, "the id index in Redis", remedy)
        return state


@functools.lru_cache(maxsize=1)
def _bucket_keys(prefix: str, generation: int) -> list[bytes]:
    return [f"{prefix}{generation}:{n}".encode() for n in range(_BUCKETS)]


def _latest_first(places: bytes, key: bytes) -> Iterator[tuple[int, int]]:
    at = len(places)
    while (at := places.rfind(key, 0, at + _HASH_BYTES - 1)) >= 0:
        if at % _PLACE_BYTES == 0:
            place = int.from_bytes(places[at + _HASH_BYTES : at + _PLACE_BYTES], "little")
            offset, partition = divmod(place, 1 << 16)
            yield partition, offset
