"""Tells quickly that a tenant's layer lacks a token, which spares a slow read of the table.

Each tenant has a row of bits, which it may share. A token in the table has its bit set, and others
may have too. So no result depends on the filter.
"""

import numpy as np
from numpy.typing import NDArray

from hamstream.model import slots
from hamstream.model.slots import Cells, Keys
from hamstream.native.jit import kernel

Bits = NDArray[np.uint8]

_ROWS, _ROW_BYTES = 1 << 14, 512


class LayerFilter:
    def __init__(self, cells: Cells, buckets: range) -> None:
        self.bits = np.zeros((_ROWS, _ROW_BYTES), np.uint8)
        self._cells = cells[buckets.start * slots.SLOTS : buckets.stop * slots.SLOTS]
        self._buckets = buckets
        self._added = 0

    def add(self, keys: Keys) -> None:
        """Call with all keys that were written. Now and then it clears dropped tokens' bits."""
        self._added += _set(self.bits, keys, self._buckets.start, self._buckets.stop)
        if self._added > len(self._cells) // 2:
            self._added = 0
            _set_again(self.bits, self._cells)


@kernel
def row_of(bits: Bits, owner: np.uint64) -> Bits:
    """Of a tenant, or of one of its keys."""
    row: Bits = bits[np.int64(owner >> slots.TAG_SHIFT) & _ROWS - 1]
    return row


@kernel
def may_have(row: Bits, key: np.uint64) -> int:
    """1 or 0. Only the key's low bits count, which are those of the token's hash ^ the tenant."""
    return int(row[(key >> np.uint64(3)) & np.uint64(_ROW_BYTES - 1)] >> (np.int64(key) & 7) & 1)


@kernel
def _set_bit(bits: Bits, key: np.uint64) -> None:
    row_of(bits, key)[np.int64(key) >> 3 & _ROW_BYTES - 1] |= 1 << (np.int64(key) & 7)


@kernel
def _set(bits: Bits, keys: Keys, first_bucket: int, end_bucket: int) -> int:
    count = 0
    for key in keys:
        if first_bucket <= np.int64(key >> slots.FIELD_BITS) < end_bucket:
            _set_bit(bits, key)
            count += 1
    return count


@kernel
def _set_again(bits: Bits, cells: Cells) -> None:
    bits[:] = 0
    for slot in range(len(cells)):
        if slots.key_at(cells, slot):
            _set_bit(bits, slots.key_at(cells, slot))
