"""Entities and percent escapes in a style or URL. The result lies at DECODED, before zeros."""

from hamstream.mail.tokens.categories import Work
from hamstream.mail.tokens.text import digit, entity
from hamstream.mail.tokens.work import DECODED
from hamstream.native.jit import inline, subroutine
from hamstream.native.memory import make_find, move, peek, poke, poke8

_find_ampersand = make_find(rb"&")


@subroutine
def decode_entities(work: Work, at: int, end: int) -> int:
    """Returns the end of the result, which is at most a third longer."""
    out = DECODED
    while True:
        stop = _find_ampersand(work, at, end)
        out = move(work, out, at, stop)
        if stop == end:
            poke8(work, out, 0)
            return out
        code, at = entity(work, stop, end)
        out, at = _put_utf8(work, out, code), min(at, end)


@inline
def _put_utf8(work: Work, out: int, code: int) -> int:
    more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
    poke(work, out, code >> 6 * more | (0xFF80 >> more if more else 0))
    for i in range(1, more + 1):
        poke(work, out + i, 0x80 | code >> 6 * (more - i) & 0x3F)
    return out + 1 + more


@subroutine
def decode_percents(work: Work, at: int, end: int, percent: int, slash: int) -> int:
    """Returns the end of the result. The two bytes stand for "%" and "/". It may read DECODED."""
    out = DECODED
    while at < end:
        byte = peek(work, at)
        high, low = digit(peek(work, at + 1)), digit(peek(work, at + 2))
        if byte == percent and at + 2 < end and min(high, low) >= 0:
            byte, at = high << 4 | low, at + 2
        elif byte == slash:
            byte = ord("/")
        poke(work, out, byte)
        out, at = out + 1, at + 1
    poke8(work, out, 0)
    return out
