"""Quoted-printable and percent escapes, decoded in place."""

import numpy as np

from hamstream.mail.mime.lines import CR, LF, SPACE, TAB, move_back
from hamstream.mail.mime.state import Reader
from hamstream.mail.parsed import Damage
from hamstream.native.jit import subroutine
from hamstream.native.memory import (
    BLOCK_BYTES,
    low_bits,
    low_bytes,
    lowest_bit,
    match_byte,
    move,
    packed,
    peek,
    peek8,
    poke,
    unlikely,
    without_lowest_bit,
)

BAD_QUOTED_PRINTABLE = int(Damage.BAD_QUOTED_PRINTABLE)
NIBBLES = np.array([b"0123456789abcdef".find(bytes([b]).lower()) for b in range(256)], np.int8)
_CRLF = packed(b"\r\n")


@subroutine
def hex_byte(at: int, end: int) -> int:
    """The value of two hex digits, or a negative number."""
    if at + 2 > end:
        return -1
    return int(NIBBLES[peek(at)] << 4 | NIBBLES[peek(at + 1)])


@subroutine
def unquote(r: Reader, to: int, at: int, end: int, escape: int) -> int:
    """Decode `escape` and two hex digits, and drop soft line breaks. A bad escape stays."""
    for block in range(at, end, BLOCK_BYTES):
        escapes = low_bits(match_byte(block, escape), end - block)
        while escapes:
            stop, escapes = block + lowest_bit(escapes), without_lowest_bit(escapes)
            to, at = move_back(to, at, stop), stop + 1
            byte = hex_byte(at, end)
            # The usual kinds come in an order that the CPU cannot predict, so they share a path.
            is_lf, is_crlf = peek(at) == LF, low_bytes(peek8(at), 2) == _CRLF
            size = 2 * ((byte >= 0) | is_crlf) + is_lf
            if unlikely((size == 0) | (at + size > end)):
                stop = _skip_blanks(at, end)
                if stop == end or peek(stop) == LF:
                    size = min(stop + 1, end) - at
                else:
                    r.damage |= BAD_QUOTED_PRINTABLE
                    byte, size = escape, 0
            poke(to, byte)
            to, at = to + (byte >= 0), at + size
    return move(to, at, end) if at < end else to


@subroutine
def _skip_blanks(at: int, end: int) -> int:
    while at < end and (peek(at) == CR or peek(at) == SPACE or peek(at) == TAB):
        at += 1
    return at
