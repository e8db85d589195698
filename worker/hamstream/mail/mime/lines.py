"""Searches, lines and white space. A line ends with LF; CRs before it are white space.

Searches and copies go by whole blocks, so each of the reader's buffers ends with SLACK_BYTES.
"""

from collections.abc import Callable

from hamstream.mail.mime.state import SLACK_BYTES, Span
from hamstream.native.jit import inline, subroutine
from hamstream.native.memory import (
    BLOCK_BYTES,
    copy_block,
    low_bits,
    lowest_bit,
    make_match,
    match_byte,
    move,
    peek,
    poke,
    unlikely,
    without_lowest_bit,
)

TAB, LF, CR, SPACE = b"\t\n\r "
DELETE = 0x7F


@subroutine
def is_space(byte: int) -> bool:
    return byte == SPACE or TAB <= byte <= CR


@subroutine
def lower(byte: int) -> int:
    return byte | 0x20 if 0x41 <= byte <= 0x5A else byte


@subroutine
def trim(start: int, end: int) -> Span:
    while start < end and is_space(peek(start)):
        start += 1
    while start < end and is_space(peek(end - 1)):
        end -= 1
    return start, end


@subroutine
def find(at: int, end: int, byte: int) -> int:
    """The first such byte, else `end`."""
    while at < end:
        found = match_byte(at, byte)
        if found:
            return min(at + lowest_bit(found), end)
        at += BLOCK_BYTES
    return end


def make_find(*classes: bytes) -> Callable[[int, int], int]:
    """Make `find(at, end)`: where bytes of these regex classes follow each other, else `end`."""
    match, size = make_match(*classes), len(classes)

    def find(at: int, end: int) -> int:
        while at < end:
            found = match(at)
            if found:
                at += lowest_bit(found)
                return at if at + size <= end else end
            at += BLOCK_BYTES
        return end

    find.__qualname__ = f"find_{b'_'.join(classes).hex()}"  # numba names compiled code after it
    return subroutine(find)


@subroutine
def next_line(at: int, end: int) -> int:
    while at < end:  # two blocks at a time, as many lines are just longer than one
        size = lowest_bit(match_byte(at, LF))
        size += lowest_bit(match_byte(at + BLOCK_BYTES, LF)) * (size == BLOCK_BYTES)
        if size < 2 * BLOCK_BYTES:
            return min(at + size + 1, end)
        at += 2 * BLOCK_BYTES
    return end


@inline
def move_back(to: int, start: int, end: int) -> int:
    """A quicker `move` for decoding in place. It may spoil bytes between the copy and `start`."""
    if unlikely(end - start > SLACK_BYTES or to + SLACK_BYTES > start):
        return move(to, start, end)
    copy_block(to, start)
    if end - start > BLOCK_BYTES:
        copy_block(to + BLOCK_BYTES, start + BLOCK_BYTES)
    return to + end - start


@subroutine
def to_lf(start: int, end: int) -> int:
    """Turn CRLF, CRCRLF and a lone CR into LF, in place. Returns the new end."""
    at = to = find(start, end, CR)
    for block in range(at, end, BLOCK_BYTES):
        returns = low_bits(match_byte(block, CR), end - block)
        while returns:
            first, returns = block + lowest_bit(returns), without_lowest_bit(returns)
            if first < at:
                continue
            to, at = move_back(to, at, first), first + 1
            while at < end and peek(at) == CR:
                at += 1
            if at == end or peek(at) != LF:
                for _ in range(at - first):
                    poke(to, LF)
                    to += 1
    return move(to, at, end)
