"""SipHash-2-4 of text in lower case, with the key of its authors' test vectors.

With a simpler hash, a sender could make up an address that passes for one that a rule allows.
"""

import numpy as np
from numpy.typing import NDArray

from hamstream.native.jit import inline, kernel

Word = np.uint64
State = tuple[Word, Word, Word, Word]

_KEY = 0x0706050403020100, 0x0F0E0D0C0B0A0908
_CONSTANTS = b"somepseudorandomlygeneratedbytes"
_START = tuple(Word(int.from_bytes(_CONSTANTS[8 * n : 8 * n + 8]) ^ _KEY[n % 2]) for n in range(4))


@kernel
def siphash(data: NDArray[np.uint8], start: int, end: int) -> Word:
    state = _START[0], _START[1], _START[2], _START[3]
    word = 0
    for n in range(end - start):
        byte = int(data[start + n])
        word |= byte + 32 * (ord("A") <= byte <= ord("Z")) << 8 * (n & 7)
        if n & 7 == 7:
            state, word = _absorb(state, Word(word)), 0
    a, b, c, d = _absorb(state, Word(word | end - start << 56))
    a, b, c, d = _round(_round(_round(_round((a, b, c ^ Word(0xFF), d)))))
    return a ^ b ^ c ^ d


@inline
def _absorb(state: State, word: Word) -> State:
    a, b, c, d = state
    a, b, c, d = _round(_round((a, b, c, d ^ word)))
    return a ^ word, b, c, d


@inline
def _round(state: State) -> State:
    a, b, c, d = state
    a, c = a + b, c + d
    b, d = _rotate(b, 13) ^ a, _rotate(d, 16) ^ c
    a, c = _rotate(a, 32) + d, c + b
    return a, _rotate(b, 17) ^ c, _rotate(c, 32), _rotate(d, 21) ^ a


@inline
def _rotate(word: Word, bits: int) -> Word:
    return word << Word(bits) | word >> Word(64 - bits)
