"""Fixed tables from a name's hash to a number, which are compiled into the kernels."""

import functools
import itertools
from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from hamstream.mail.tokens.names import text_hash
from hamstream.native.jit import formula, inline, table

_SPREAD = 0x61C8_8646_80B5_83EB
_made = itertools.count()


def make_lookup(build: Callable[[], Mapping[int, int]], slots: int) -> Callable[[int], int]:
    """Make `look_up(hashed)`, which gives 0 for a hash that `build()` lacks.

    It is a cuckoo table: a hash is in one of two slots, so no branch has to be predicted. `slots`
    is a power of two, and over twice the entries. `build` runs only when kernels are compiled.
    """

    @functools.cache
    def filled() -> NDArray[np.int64]:
        pairs = np.zeros((slots, 2), np.int64)
        for pair in build().items():
            slot = -1
            for _ in range(slots):
                one, other = _slots_of(pair[0], slots)
                slot = other if slot == one else one
                pairs[slot], pair = pair, tuple(pairs[slot].tolist())
                if not pair[0]:
                    break
            assert not pair[0], "the table needs more slots"
        return pairs

    key_at = table(lambda: filled()[:, 0].copy())
    value_at = table(lambda: filled()[:, 1].astype(np.int32))

    def look_up(hashed: int) -> int:
        one, other = _slots_of(hashed, slots)
        return value_at(one) * (key_at(one) == hashed) | value_at(other) * (key_at(other) == hashed)

    look_up.__qualname__ = f"look_up_{next(_made)}"  # numba names compiled code after it
    return inline(look_up)


@formula
def _slots_of(hashed: int, slots: int) -> tuple[int, int]:
    return hashed & (slots - 1), hashed * _SPREAD >> 40 & (slots - 1)


def make_vocabulary(groups: Mapping[int, str], slots: int = 1 << 9) -> Callable[[int], int]:
    """A lookup that gives each group's number for the words in it."""
    return make_lookup(
        lambda: {text_hash(it): value for value, words in groups.items() for it in words.split()},
        slots,
    )
