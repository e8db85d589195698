"""Kernels over the count table's memory.

- The table is one array of 32-bit cells. A row is a slot: two cells of key, then a count a class.
- A key is a token's bucket and its field within that bucket. Key 0 marks an empty slot.
- Each bucket has SLOTS rows of its own, probed in turn, and one of them is always empty.
- After the shared buckets come those of owners: tenants and users. There, a field holds a tag of
  its owner, so that a full bucket can take room from whoever has the most.
- Which slot a token has depends on the order of writes, so no result may depend on it.
"""

import numpy as np
from numpy.typing import NDArray

from hamstream.model.settings import MAX_BUCKET_TOKENS, MAX_EXTRA_TOKENS, MAX_TOKENS
from hamstream.native.jit import kernel
from hamstream.native.memory import prefetch

Cells = NDArray[np.uint32]
Keys = NDArray[np.uint64]
Counts = NDArray[np.uint32]  # a row a token, a column a class
Region = tuple[int, int]  # its first bucket, and how many it has

SLOTS = 256
KEY_CELLS = 2
LINE_BYTES = 64
LOOK_AHEAD_TOKENS = 24
FIELD_BITS = np.uint64(44)
FIELD_MARK = np.uint64(1 << 43)  # set in every field, so that no key is 0
FIELD_MASK = np.uint64((1 << 44) - 1)
HALF_BITS = np.uint64(32)
TAG_SHIFT = np.uint64(25)  # an owner's tag lies between this bit and the mark
TAG_MASK = FIELD_MARK - (np.uint64(1) << TAG_SHIFT)
PINNED = 1 << 31  # added to the first count of an owner's entry that must be dropped last
# To make room for a new token, one in this many of its bucket's tokens is a candidate.
SAMPLE_ONE_IN = np.uint64(4)

assert 2 * MAX_BUCKET_TOKENS < SLOTS <= 256  # two versions of a bucket fit, and its size is a byte
# A key holds any bucket's number.
assert 1 << 64 - int(FIELD_BITS) > (MAX_TOKENS + 2 * MAX_EXTRA_TOKENS) // MAX_BUCKET_TOKENS


def allocate(buckets: int, classes: int) -> Cells:
    """An empty table that starts on a cache line. Its pages cost no memory until written."""
    size = buckets * SLOTS * (KEY_CELLS + classes)
    memory = np.zeros(size + LINE_BYTES, np.uint32)
    start = -memory.ctypes.data % LINE_BYTES // memory.itemsize
    return memory[start : start + size].reshape(-1, KEY_CELLS + classes)


@kernel
def key_of(token_hash: np.uint64, buckets: int) -> np.uint64:
    bucket = ((token_hash >> HALF_BITS) * np.uint64(buckets)) >> HALF_BITS
    return (bucket << FIELD_BITS) | (token_hash & FIELD_MASK) | FIELD_MARK


@kernel
def keys_of(hashes: Keys, buckets: int) -> Keys:
    keys = np.empty(len(hashes), np.uint64)
    for i in range(len(hashes)):
        keys[i] = key_of(hashes[i], buckets)
    return keys


@kernel
def owned_key(token_hash: np.uint64, owner: np.uint64, region: Region) -> np.uint64:
    """The key of one owner's copy of a token."""
    key = key_of(token_hash ^ owner, region[1]) + (np.uint64(region[0]) << FIELD_BITS)
    return (key & ~TAG_MASK) | (owner & TAG_MASK)


@kernel
def owned_keys(hashes: Keys, owner: np.uint64, region: Region) -> Keys:
    keys = np.empty(len(hashes), np.uint64)
    for i in range(len(hashes)):
        keys[i] = owned_key(hashes[i], owner, region)
    return keys


@kernel
def key_at(cells: Cells, slot: int) -> np.uint64:
    row = np.uint64(slot)  # unsigned, to spare the test for a negative index
    return np.uint64(cells[row, 0]) | (np.uint64(cells[row, 1]) << HALF_BITS)


@kernel
def home_of(key: np.uint64) -> int:
    return np.int64(key >> FIELD_BITS) * SLOTS + (np.int64(key) & (SLOTS - 1))  # type: ignore[return-value]


@kernel
def _after(slot: int) -> int:
    return (slot & -SLOTS) | ((slot + 1) & (SLOTS - 1))


@kernel
def find(cells: Cells, key: np.uint64) -> int:
    """The key's slot, or the empty slot that it would take. An empty slot's counts are 0."""
    slot = home_of(key)
    while min(key_at(cells, slot) ^ key, key_at(cells, slot)):  # one branch for both ends
        slot = _after(slot)
    return slot


@kernel
def find_all(cells: Cells, buckets: int, hashes: Keys, slots: NDArray[np.uint32]) -> None:
    """Fill `slots` for the first hashes. Later ones are prefetched, to hide cache misses."""
    for t in range(len(slots)):
        ahead = key_of(hashes[np.uint64(min(t + LOOK_AHEAD_TOKENS, len(hashes) - 1))], buckets)
        prefetch_key(cells, ahead)
        slots[t] = find(cells, key_of(hashes[t], buckets))


@kernel
def prefetch_key(cells: Cells, key: np.uint64) -> None:
    prefetch(np.int64(cells.ctypes.data) + home_of(key) * cells.strides[0])


@kernel
def read(cells: Cells, keys: Keys, counts: Counts) -> None:
    for i in range(len(keys)):
        slot = find(cells, keys[i])
        for c in range(counts.shape[1]):
            counts[i, c] = cells[slot, KEY_CELLS + c]


@kernel
def least_counts(
    cells: Cells, buckets: int, hashes: Keys, own: Keys, cls: int, rival: int
) -> tuple[int, int]:
    """Two classes' lowest counts among these tokens. It stops as soon as both are 0.

    Unless `own` is empty, it has a further key for each token, whose counts are added.
    """
    least = least_of_rival = 1 << 62
    for t in range(len(hashes)):
        slot = find(cells, key_of(hashes[t], buckets))
        count = np.int64(cells[slot, KEY_CELLS + cls])
        of_rival = np.int64(cells[slot, KEY_CELLS + rival])
        if len(own):
            slot = find(cells, own[t])
            count += cells[slot, KEY_CELLS + cls]
            of_rival += cells[slot, KEY_CELLS + rival]
        least, least_of_rival = min(least, int(count)), min(least_of_rival, int(of_rival))
        if not (least or least_of_rival):
            break
    return least, least_of_rival


@kernel
def _mix(x: np.uint64) -> np.uint64:
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@kernel
def _digest_at(cells: Cells, slot: int) -> np.uint64:
    digest = _mix(key_at(cells, slot))
    for cell in range(KEY_CELLS, cells.shape[1]):
        digest = _mix(digest + np.uint64(cells[slot, cell]))
    return digest  # 0 for an empty slot


@kernel
def _vacate(cells: Cells, hole: int) -> None:
    """Empty a slot, and move up the tokens that were probed past it."""
    slot = _after(hole)
    while key_at(cells, slot) != 0:
        if (slot - home_of(key_at(cells, slot))) % SLOTS >= (slot - hole) % SLOTS:
            for cell in range(cells.shape[1]):
                cells[hole, cell] = cells[slot, cell]
            hole = slot
        slot = _after(slot)
    for cell in range(cells.shape[1]):
        cells[hole, cell] = 0


@kernel
def _weakest(cells: Cells, newcomer: np.uint64) -> np.uint64:
    """The key to drop: the least counted of a sample that depends on the newcomer's key.

    Without sampling, old tokens would fill the bucket, and newcomers only replace each other.
    """
    weakest = (True, 1 << 62, np.uint64(0))
    first = home_of(newcomer) & -SLOTS
    for slot in range(first, first + SLOTS):
        key = key_at(cells, slot)
        if key != 0:
            total = 0
            for cell in range(KEY_CELLS, cells.shape[1]):
                total += cells[slot, cell]
            rank = (_mix(key ^ newcomer) % SAMPLE_ONE_IN != 0, total, key)
            if rank < weakest:
                weakest = rank
    return weakest[2]


@kernel
def _greediest(cells: Cells, newcomer: np.uint64) -> np.uint64:
    """The key to drop from a bucket of owners: the least counted of whoever has most there."""
    first, count = home_of(newcomer) & -SLOTS, 0
    keys, largest = np.empty(SLOTS, np.uint64), np.zeros(SLOTS, np.int64)
    tags = np.empty(SLOTS, np.uint32)
    for slot in range(first, first + SLOTS):
        if key_at(cells, slot) != 0:
            keys[count] = key_at(cells, slot)
            tags[count] = (keys[count] & TAG_MASK) >> TAG_SHIFT
            for cell in range(KEY_CELLS, cells.shape[1]):
                largest[count] = max(largest[count], cells[slot, cell])
            count += 1
    tags[count] = (newcomer & TAG_MASK) >> TAG_SHIFT
    weakest = (True, 0, 1 << 62, np.uint64(0))
    for i in range(count):
        share = 0
        for other in range(count + 1):
            share += tags[other] == tags[i]
        rank = (largest[i] >= PINNED, -share, largest[i], keys[i])
        if rank < weakest:
            weakest = rank
    return weakest[3]


@kernel
def _put(cells: Cells, sizes: NDArray[np.uint8], key: np.uint64, new: Counts, old: Counts) -> int:
    """Set one token's counts and note the old ones. Returns the change in the digest."""
    slot = find(cells, key)
    change = -np.int64(_digest_at(cells, slot))
    existed, exists = key_at(cells, slot) != 0, False
    for c in range(len(new)):
        old[c] = cells[slot, KEY_CELLS + c]
        cells[slot, KEY_CELLS + c] = new[c]
        exists |= new[c] != 0
    sizes[key >> FIELD_BITS] += int(exists) - int(existed)
    if exists:
        cells[slot, 0], cells[slot, 1] = key, key >> HALF_BITS
        change += np.int64(_digest_at(cells, slot))
    elif existed:
        _vacate(cells, slot)
    return change  # type: ignore[return-value]


@kernel
def write(
    cells: Cells,
    sizes: NDArray[np.uint8],
    bucket_tokens: int,
    shared_buckets: int,
    keys: Keys,
    counts: Counts,
    log: tuple[Keys, Counts, Counts],
) -> tuple[int, int, int]:
    """Set counts: first those of known tokens, then new ones, each making room if it must.

    The zeroed `log` gets each write's key, old counts and new counts. Returns the number of
    writes, how many of them made room, and the change in the digest.
    """
    written, old, new = log
    known = np.empty(len(keys), np.bool_)
    for i in range(len(keys)):
        known[i] = key_at(cells, find(cells, keys[i])) != 0
    n = dropped = change = 0
    for wanted in (True, False):
        for i in range(len(keys)):
            total = 0
            for c in range(counts.shape[1]):
                total += counts[i, c]
            if known[i] != wanted or not (wanted or total):
                continue
            if not wanted and sizes[keys[i] >> FIELD_BITS] >= bucket_tokens:
                is_shared = np.int64(keys[i] >> FIELD_BITS) < shared_buckets
                written[n] = _weakest(cells, keys[i]) if is_shared else _greediest(cells, keys[i])
                change += _put(cells, sizes, written[n], new[n], old[n])
                n, dropped = n + 1, dropped + 1
            written[n] = keys[i]
            for c in range(counts.shape[1]):
                new[n, c] = counts[i, c]
            change += _put(cells, sizes, keys[i], new[n], old[n])
            n += 1
    return n, dropped, change
