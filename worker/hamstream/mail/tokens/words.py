"""Plain text to words: runs of letters and digits, which one of `'-._` may join."""

import numpy as np

from hamstream.mail.tokens.categories import Work
from hamstream.mail.tokens.work import MAX_VALUE_BYTES, add_hashed, hash_span, hash_text, note, span
from hamstream.native.jit import inline, subroutine
from hamstream.native.memory import BLOCK_BYTES, lowest_bit, make_match, poke8, without_lowest_bit

_letters = make_match(rb"[0-9a-z\x80-\xff]")
_joiners = make_match(rb"['\-._]")


@subroutine
def split(work: Work, start: int, max_words: int) -> int:
    """Find the words of the text from `start` on, for `word`, and return how many."""
    end = work.text_end
    poke8(work, end, 0)
    count = 0
    inside = 0
    for at in range(start, end + 1, BLOCK_BYTES):
        joined = _joiners(work, at) & _letters(work, at - 1) & _letters(work, at + 1)
        mask = _letters(work, at) | joined
        if end - at < BLOCK_BYTES:
            mask &= ~(-1 << (end - at))
        edges = mask ^ (mask << 1 | inside)
        inside = mask >> (BLOCK_BYTES - 1) & 1
        while edges:
            work.edges[np.uint64(count)] = at + lowest_bit(edges)
            edges = without_lowest_bit(edges)
            count += 1
        if count >= 2 * max_words:
            return max_words
    return count // 2


@inline
def word(work: Work, index: int) -> tuple[int, int]:
    return work.edges[np.uint64(2 * index)], work.edges[np.uint64(2 * index + 1)]


@subroutine
def add_words(work: Work, prefix: int, first: int, stop: int) -> None:
    prefix_hash = hash_span(work, prefix)
    for index in range(first, stop):
        start, end = word(work, index)
        add_hashed(work, prefix, prefix_hash, start, end)


@subroutine
def add_bare_words(work: Work, count: int) -> None:
    for index in range(count):
        start, end = word(work, index)
        if end - start <= MAX_VALUE_BYTES:
            note(work, hash_text(work, start, end), 0, span(start, end))
