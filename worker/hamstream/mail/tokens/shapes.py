"""The form of a value without its letters, which tells what program wrote it.

Each run of like bytes is one symbol. `"Ann Lee" <ann@example.org>` has the outline `"x x" <x@x>`
and the cases `"^a ^a" <a@a.a>`.
"""

import re

import numpy as np

from hamstream.mail.tokens.categories import Work
from hamstream.mail.tokens.work import TEXT_END, add, bounds, fixed
from hamstream.native.jit import inline, subroutine, table
from hamstream.native.memory import (
    BLOCK_BYTES,
    copy_block,
    low_bits,
    lowest_bit,
    make_match,
    peek,
    poke,
    without_lowest_bit,
)

OUTLINE_SYMBOLS = 32
SHORT_SYMBOLS, LONG_SYMBOLS = 8, 16

_MAX_READ_BYTES = 96
_SHAPE = fixed("shape:")
_BYTES = bytes(range(256))
_WORD_BYTE, _SMALL_LETTER = rb"[\w.\-\x7f-\xff]", rb"(?-i:[a-z\x7f-\xff])"
_OUTLINE = re.sub(_WORD_BYTE, b"x", re.sub(rb"[\0- ]", b" ", _BYTES))
_CASES = re.sub(_SMALL_LETTER, b"a", re.sub(rb"[\0- ]", b" ", _BYTES))
_CASES = re.sub(rb"[A-Z]", b"^", re.sub(rb"[0-9]", b"9", _CASES))
_CASES_START = len(_OUTLINE)
_symbol = table(lambda: np.frombuffer(_OUTLINE + _CASES, np.uint8))
_word_bytes, _small_letters = make_match(_WORD_BYTE), make_match(_SMALL_LETTER)


@subroutine
def add_outline(work: Work, name: int, at: int, end: int) -> None:
    start = work.text_end
    _write(work, name, at, end, 0, OUTLINE_SYMBOLS)
    _add(work, start, work.text_end)


@subroutine
def add_cases(work: Work, name: int, at: int, end: int) -> None:
    start = work.text_end
    symbols = _write(work, name, at, end, _CASES_START, LONG_SYMBOLS)
    _add(work, start, work.text_end)
    if work.text_end - symbols > SHORT_SYMBOLS:
        _add(work, start, symbols + SHORT_SYMBOLS)


@inline
def _add(work: Work, start: int, end: int) -> None:
    add(work, _SHAPE, start, end - (peek(work, end - 1) == ord(" ")))


@subroutine
def _write(work: Work, name: int, at: int, end: int, alphabet: int, max_symbols: int) -> int:
    """Append the name and the symbols to the text, and return where the symbols start."""
    start: int = work.text_end
    if start >= TEXT_END:
        return start
    name_start, name_end = bounds(name)
    copy_block(work, start, name_start)
    out = symbols = start + name_end - name_start
    previous = 0
    end = min(end, at + _MAX_READ_BYTES)
    while at < end and out - symbols < max_symbols:
        # Most bytes go on a run of letters, and need no look.
        letters = _small_letters(work, at) if alphabet else _word_bytes(work, at)
        others = low_bits(~(letters & letters << 1), end - at)
        while others and out - symbols < max_symbols:
            symbol = _symbol(alphabet + peek(work, at + lowest_bit(others)))
            poke(work, out, symbol)
            out += symbol != previous
            previous, others = symbol, without_lowest_bit(others)
        at += BLOCK_BYTES
    work.text_end = out
    return symbols
