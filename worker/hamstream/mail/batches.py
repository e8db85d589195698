"""Many mails in a few arrays, so that kernels need no Python object per mail or token."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray


class Mails(NamedTuple):
    """Parsed mails back to back: mail i is data[offsets[i]:offsets[i + 1]]."""

    data: NDArray[np.uint8]
    offsets: NDArray[np.int64]

    @classmethod
    def join(cls, mails: Sequence[bytes]) -> Self:
        data = np.frombuffer(bytearray().join(mails), np.uint8)
        return cls(data, np.cumsum([0, *map(len, mails)], dtype=np.int64))

    def mail(self, i: int) -> bytes:
        return self.data[self.offsets[i] : self.offsets[i + 1]].tobytes()

    def damage(self) -> NDArray[np.uint32]:
        at_each_byte = np.ndarray(max(len(self.data) - 3, 0), "<u4", self.data, strides=(1,))
        return at_each_byte[self.offsets[:-1]]


class Tokens(NamedTuple):
    """Each mail's distinct tokens: mail i has hashes[offsets[i]:offsets[i + 1]]."""

    hashes: NDArray[np.uint64]  # all 64 bits well mixed
    repeats: NDArray[np.uint16]  # how often each occurs in its mail
    offsets: NDArray[np.int64]

    def of(self, i: int) -> Tokens:
        """Mail i alone. It shares this batch's memory."""
        hashes, repeats, offsets = self
        start, end = offsets.item(i), offsets.item(i + 1)
        return Tokens(hashes[start:end], repeats[start:end], np.array((0, end - start)))

    @classmethod
    def join(cls, mails: Sequence[NDArray[np.uint64]]) -> Self:
        """From each mail's hashes, as if every token occurred once."""
        hashes = np.concatenate([np.empty(0, np.uint64), *mails])
        offsets = np.array([0, *itertools.accumulate(map(len, mails))], np.int64)
        return cls(hashes, np.ones(len(hashes), np.uint16), offsets)
