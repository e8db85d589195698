"""The count table: token → a count for each class.

- It has the shared tokens, and after them tenants' layers and users' votes on senders.
- A token whose counts are all 0 does not exist.
- The contents, the digest and what pruning drops do not depend on how the table was filled.
- Only learning prunes tokens and records changes. Loading stores exactly what it is given.
"""

from collections.abc import Callable

import numpy as np

from hamstream.model import slots, wire
from hamstream.model.layer_filter import LayerFilter
from hamstream.model.settings import ModelSettings
from hamstream.model.slots import Counts, Keys


class Table:
    def __init__(self, settings: ModelSettings) -> None:
        self.classes = len(settings.classes)
        self.buckets = settings.buckets
        self._all_buckets = settings.sender_buckets.stop
        self.digest = 0
        self.cells = slots.allocate(self._all_buckets, self.classes)
        self.layer_filter = LayerFilter(self.cells, settings.layer_buckets)
        self.on_write: Callable[[Counts, Counts], None] | None = None  # old and new shared counts
        self._bucket_tokens = settings.bucket_tokens
        self._sizes = np.zeros(self._all_buckets, np.uint8)
        self._changed: set[int] = set()

    @property
    def tokens(self) -> int:
        """The shared ones."""
        return self.size_of(range(self.buckets))

    def size_of(self, buckets: range) -> int:
        return int(self._sizes[buckets.start : buckets.stop].sum())

    @property
    def changed(self) -> int:
        return len(self._changed)

    def keys(self, hashes: Keys) -> Keys:
        return slots.keys_of(hashes, self.buckets)

    def read(self, keys: Keys) -> Counts:
        counts = np.empty((len(keys), self.classes), np.uint32)
        slots.read(self.cells, keys, counts)
        return counts

    def add(self, keys: Keys, cls: int, amounts: Counts | int, ceiling: int) -> None:
        """A token that would pass the ceiling has its counts halved, which keeps their ratio."""
        order = keys.argsort()  # what is dropped must not depend on the order of a mail's words
        counts = self.read(keys).astype(np.int64)
        counts[:, cls] += amounts
        while (over := counts[:, cls] > ceiling).any():
            counts[over] >>= 1
        self.put(keys.take(order), counts.astype(np.uint32).take(order, axis=0))

    def subtract(self, keys: Keys, cls: int, amounts: Counts | int) -> None:
        counts = self.read(keys)
        counts[:, cls] = np.maximum(counts[:, cls].astype(np.int64) - amounts, 0)
        self.put(keys, counts)

    def take_changes(self) -> bytes:
        keys = np.sort(np.fromiter(self._changed, np.uint64, len(self._changed)))
        self._changed.clear()
        return wire.encode_changes(keys, self.read(keys))

    def apply(self, changes: bytes) -> None:
        self._copy(*wire.decode(changes, self.classes, self._all_buckets))

    def load_bucket(self, bucket: int, data: bytes) -> None:
        """Replace all that the bucket holds."""
        if not 0 <= bucket < self._all_buckets:
            raise ValueError(f"this model has no bucket {bucket}")
        keys, counts = wire.decode(data, self.classes, self._all_buckets, bucket)
        if self._sizes[bucket]:
            rows = self.cells[bucket * slots.SLOTS : (bucket + 1) * slots.SLOTS]
            held = rows[:, 0] | rows[:, 1].astype(np.uint64) << slots.HALF_BITS
            self._copy(held, np.zeros((len(held), self.classes), np.uint32))
        self._copy(keys, counts)

    def put(self, keys: Keys, counts: Counts) -> None:
        """Learn these counts. All 0 removes a token."""
        self._changed.update(self._write(keys, counts, self._bucket_tokens)[0].tolist())

    def _copy(self, keys: Keys, counts: Counts) -> None:
        # While a copy loads, a bucket may hold the tokens of two versions. Its slots fit both.
        if self._write(keys, counts, slots.SLOTS - 1)[1]:
            raise ValueError("a bucket has more tokens than this model allows")

    def _write(self, keys: Keys, counts: Counts, bucket_tokens: int) -> tuple[Keys, int]:
        """Returns the keys that were written, and how many tokens were dropped."""
        written = np.empty(2 * len(keys), np.uint64)
        old, new = np.zeros((2, len(written), self.classes), np.uint32)
        log = written, old, new
        n, dropped, change = slots.write(
            self.cells, self._sizes, bucket_tokens, self.buckets, keys, counts, log
        )
        self.digest = (self.digest + change) % 2**64
        self.layer_filter.add(written[:n])
        if self.on_write:
            shared = written[:n] >> slots.FIELD_BITS < self.buckets
            self.on_write(old[:n][shared], new[:n][shared])
        return written[:n], dropped
