"""Between a token's hash and its text, which is `word` or `prefix:value`."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hamstream.mail.batches import Mails
from hamstream.mail.tokens import work
from hamstream.mail.tokens.categories import MAX_TOKENS, Work
from hamstream.mail.tokens.letters import fold_case
from hamstream.native.jit import kernel, subroutine
from hamstream.native.memory import allow, move, peek8, poke, signed

# A mail's notes are its tokens' spans, and then the plain text that most of them point into.
MAX_NOTES_BYTES = 8 * MAX_TOKENS + work.TWINS - work.TEXT
_MAX_NAME_BYTES = 2 * work.MAX_VALUE_BYTES  # a prefix is shorter than the longest value
_LF = ord("\n")  # no name has one
_FIXED = np.frombuffer(work.FIXED_NAMES, np.uint8)


class Names(NamedTuple):
    """What it takes to name a batch's tokens. Mail i has notes[ends[i]:ends[i + 1]]."""

    mails: Mails
    token_offsets: NDArray[np.int64]
    notes: NDArray[np.uint8]
    ends: NDArray[np.int64]

    def at(self, places: NDArray[np.int64], offsets: NDArray[np.int64]) -> list[str]:
        """Of each mail i in turn, the tokens at places[offsets[i]:offsets[i + 1]] among its own."""
        lines = np.empty(_MAX_NAME_BYTES * len(places), np.uint8)
        (data, starts), tokens, notes, ends = self
        size = _write_lines(_FIXED, data, starts, tokens, notes, ends, places, offsets, lines)
        return lines[:size].tobytes().lower().decode(errors="replace").split("\n")[:-1]


@kernel
def _hash_parts(records: NDArray[np.void], split: int, end: int) -> int:
    value = work.hash_text(records[0], split, end)
    prefix = work.hash_text(records[0], work.TEXT, split)
    return value if split == work.TEXT else work.hash_both(prefix, value)


def text_hash(text: str, prefixed: bool = False) -> int:
    """The kernels' hash, which is signed."""
    data = text.encode(errors="replace")[: work.MAX_TEXT_BYTES]
    work.scratch.bytes[work.TEXT : work.TEXT + len(data)] = data
    split = data.find(b":") + 1 if prefixed else 0
    return _hash_parts(work.scratch.records, work.TEXT + split, work.TEXT + len(data))


def token_hash(text: str) -> int:
    """The hash of a token as `hamstream tokens` prints it, in any letter case."""
    return text_hash("".join(map(fold_case, text)), prefixed=True) % (1 << 64)


@subroutine
def take_notes(record: Work, tokens: int, notes: NDArray[np.uint8]) -> int:
    """Of the latest mail, which has so many distinct tokens. Returns their size."""
    start, spans = _address(0, notes), _address(1, record.spans)
    text = _address(2, record.bytes)
    to = move(start, spans, spans + 8 * tokens)
    return move(to, text + work.TEXT, text + record.text_end) - start


@subroutine
def _address(window: int, array: NDArray[Any]) -> int:
    start = signed(array.ctypes.data)
    allow(window, start, start + array.nbytes)
    return start


@kernel
def _write_lines(
    fixed: NDArray[np.uint8],
    data: NDArray[np.uint8],
    starts: NDArray[np.int64],
    token_offsets: NDArray[np.int64],
    notes: NDArray[np.uint8],
    ends: NDArray[np.int64],
    places: NDArray[np.int64],
    offsets: NDArray[np.int64],
    lines: NDArray[np.uint8],
) -> int:
    """Write a name on each line, and return the size."""
    to = first = _address(0, lines)
    fixed_at = _address(1, fixed)
    for i in range(len(offsets) - 1):
        mail, spans = _address(2, data) + starts[i], _address(3, notes) + ends[i]
        text = spans + 8 * (token_offsets[i + 1] - token_offsets[i])
        for n in range(offsets[i], offsets[i + 1]):
            both = peek8(spans + 8 * places[n])
            for span in (both >> 32, both & 0xFFFFFFFF):  # the prefix and the value
                start, end = work.bounds(span)
                base = text - work.TEXT if start >= work.TEXT else mail - work.SOURCE
                base = fixed_at if start < work.SOURCE else base
                to = move(to, base + start, base + end)
            poke(to, _LF)
            to += 1
    return to - first
