"""Base64, decoded in place. Senders break it: with spaces, a footer, or plain text instead."""

import string

import numpy as np

from hamstream.mail.mime.limits import MAX_VALUE_BYTES
from hamstream.mail.mime.lines import SPACE, find, is_space, make_find, next_line, trim
from hamstream.mail.mime.state import Reader, Span
from hamstream.mail.mime.utf8 import tally_utf8
from hamstream.mail.parsed import Damage
from hamstream.native.base64 import make_unbase64
from hamstream.native.jit import subroutine
from hamstream.native.memory import peek, poke, starts

EQUALS = ord("=")
BAD_BASE64 = int(Damage.BAD_BASE64)

SURE_LINE_BYTES = 40  # a line of nothing but so many base64 digits is not prose
SAMPLE_BYTES = 1024
MIN_WORD_BYTES = 5  # fewer base64 digits are too often all of one case
MIN_DATA_BYTES = 16  # so many base64 digits in a row, of both cases, are not a word
MIN_TEXT_BYTES, SURE_TEXT_BYTES = 9, 100  # decoded from prose, so many are hardly ever text
assert SAMPLE_BYTES <= MAX_VALUE_BYTES  # a sample is decoded in the scratch space

_DIGITS = (string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/").encode()
SEXTETS = np.array([_DIGITS.find(byte) for byte in range(256)], np.int8)

_unbase64_32 = make_unbase64(32)
_digits_end = make_find(rb"[^a-z0-9+/]")


@subroutine
def _whole_groups(to: int, at: int, end: int) -> tuple[int, int]:
    """Decode groups of four digits while there are any. Returns where both sides have got to."""
    while at + 32 <= end and _unbase64_32(to, at):
        to, at = to + 24, at + 32
    while at + 4 <= end:
        group = SEXTETS[peek(at)] << 18 | SEXTETS[peek(at + 1)] << 12
        group |= SEXTETS[peek(at + 2)] << 6 | SEXTETS[peek(at + 3)]
        if group < 0:
            break
        poke(to, group >> 16)
        poke(to + 1, group >> 8)
        poke(to + 2, group)
        to, at = to + 3, at + 4
    return to, at


@subroutine
def _full_lines(to: int, at: int, end: int, width: int) -> tuple[int, int]:
    """Decode lines while they are `width` digits, a multiple of 4, with no search for their ends.

    It starts only once the output lags by a line, so any other line is left unharmed.
    """
    last = width - 32  # the last 32 digits overlap those before
    while to + width <= at:
        line_end = at + width + starts(at + width, end, "\r")
        if not starts(line_end, end, "\n"):
            break
        are_digits = _unbase64_32(to, at)
        for offset in range(32, last, 32):
            are_digits &= _unbase64_32(to + 3 * (offset >> 2), at + offset)
        if not are_digits & _unbase64_32(to + 3 * (last >> 2), at + last):
            break
        to, at = to + 3 * (width >> 2), line_end + 1
    return to, at


@subroutine
def unbase64(to: int, at: int, end: int, bits: int) -> tuple[int, int]:
    """Decode the digits in a span. `bits` carries what is left over, under a leading 1."""
    while at < end:
        if bits == 1:
            to, at = _whole_groups(to, at, end)
        if at == end:
            break
        byte = peek(at)
        at += 1
        if byte == EQUALS:
            bits = 1
        elif SEXTETS[byte] >= 0:
            bits = bits << 6 | SEXTETS[byte]
            if bits >= 1 << 8:
                spare = 4 if bits >= 1 << 12 else 2 if bits >= 1 << 10 else 0
                poke(to, bits >> spare)
                to += 1
                bits = 1 << spare | bits & ((1 << spare) - 1)
    return to, bits


@subroutine
def _strays(at: int, end: int) -> int:
    """Bytes that have no place in base64. Spaces, the mark of prose, count eight times."""
    at, count = _digits_end(at, end), 0
    while at < end:
        byte = peek(at)
        if SEXTETS[byte] < 0 and byte != EQUALS:
            count += 8 if byte == SPACE else 1
        at += 1
    return count


@subroutine
def _looks_like_base64(at: int, end: int) -> bool:
    """Some senders declare base64 and send plain text."""
    at, end = trim(at, end)
    end = min(end, at + SAMPLE_BYTES)
    size = strays = 0
    while at < end:
        stop = next_line(at, end)
        first, last = trim(at, stop)
        count = _strays(first, last)
        is_whole = size == 0 and ((last - first) % 4 == 0 or last - first >= MIN_DATA_BYTES)
        if count == 0 and (is_whole or last - first >= SURE_LINE_BYTES):
            return True
        size, strays, at = size + last - first, strays + count, stop
    return 4 * strays <= size


@subroutine
def _first_line(at: int, end: int) -> Span:
    at = trim(at, end)[0]
    return trim(at, next_line(at, end))


@subroutine
def _is_spaced_base64(r: Reader, at: int, end: int) -> bool:
    """Whether the first line has spaces, as prose has, and yet decodes to text."""
    at, end = trim(at, end)
    at, end = trim(at, next_line(at, min(end, at + SAMPLE_BYTES)))
    if find(at, end, SPACE) == end:
        return False
    start, stop = r.scratch_at, unbase64(r.scratch_at, at, end, 1)[0]
    for place in range(start, stop):
        if peek(place) < SPACE and not is_space(peek(place)):
            return False
    # The line may end inside a character, so its last two bytes are not judged.
    is_utf8 = stop - start >= MIN_TEXT_BYTES and tally_utf8(start, stop - 2, stop)[1] == 0
    return is_utf8 or stop - start >= SURE_TEXT_BYTES


@subroutine
def _drop_spaces(at: int, end: int) -> int:
    to = at
    for place in range(at, end):
        byte = peek(place)
        poke(to, byte)
        to += byte != SPACE
    return to


@subroutine
def _is_wording(at: int, end: int) -> bool:
    """Whether a line has no digits and, after its first letter, only one case."""
    small = capital = False
    for place in range(at + 1, end):
        byte = peek(place)
        if ord("0") <= byte <= ord("9") or byte == EQUALS:
            return False
        small |= ord("a") <= byte <= ord("z")
        capital |= ord("A") <= byte <= ord("Z")
    return small != capital and end - at >= MIN_WORD_BYTES


@subroutine
def _is_footer(start: int, end: int) -> bool:
    """Whether most of a span is words and punctuation, and not more base64."""
    at, data = start, 0
    while at < end:
        stop = _digits_end(at, end)
        is_short = stop - at < MIN_WORD_BYTES
        if stop - at >= SURE_LINE_BYTES or not (is_short or _is_wording(at, stop)):
            data += stop - at
        at = stop + 1
    has_words = _is_wording(start, end) or _strays(start, end) > end - start >> 3
    return has_words and 2 * data < end - start


@subroutine
def _data_end(line: Span, end: int, digits_before: int, follows_data: bool) -> int:
    """Where a footer starts that was added to a line of base64 with no line end, else its end.

    `digits_before` of the line are already decoded. It `follows_data` unless it is the first.
    """
    first, last = line
    at = digits_end = _digits_end(first, last)
    while at < min(last, digits_end + 2) and peek(at) == EQUALS:
        at += 1
    if at == last or (at - first) % 4 > 0:
        return last
    if at > digits_end:
        is_over = follows_data or at - first > 4
    else:  # with no padding, this may be a stray byte in the middle of the data
        is_over = digits_before + at - first >= MIN_DATA_BYTES and last - at >= MIN_WORD_BYTES
        if is_over:
            below, below_end = _first_line(last, min(end, last + SAMPLE_BYTES))
            is_over = below == below_end or _is_footer(below, below_end)
    return at if is_over and not _is_wording(first, digits_end) and _is_footer(at, last) else last


@subroutine
def decode_base64(r: Reader, at: int, end: int, is_read: bool) -> int:
    """Stray bytes inside the data are skipped, and so is a footer after it."""
    line = _first_line(at, end)
    if is_read and _data_end(line, end, 0, False) < line[1]:
        r.damage |= BAD_BASE64
    elif _is_spaced_base64(r, at, end):
        r.damage |= BAD_BASE64
        end = _drop_spaces(at, end)
    elif not _looks_like_base64(at, end):
        r.damage |= BAD_BASE64
        return end
    to, bits, width = at, 1, 0
    may_be_over = in_footer = False
    while at < end:
        stop = next_line(at, end)
        first, last = trim(at, stop)
        at, size = stop, last - first
        if size == 0:
            may_be_over = width > 0
            continue
        is_padded = peek(last - 1) == EQUALS
        is_full = size == width >= SURE_LINE_BYTES and not (may_be_over or in_footer or is_padded)
        expected = to + 3 * size // 4
        if is_full and bits == 1:  # the common case
            to, first = _whole_groups(to, first, last)
            if first == last:
                to, at = _full_lines(to, at, end, width)
                continue
        if is_read and bits == 1 and not (in_footer or may_be_over):
            data_end = _data_end((first, last), end, size - (last - first), width > 0)
            if data_end < last:
                r.damage |= BAD_BASE64
                to, bits = unbase64(to, first, data_end, bits)
                may_be_over, width = True, size
                continue
        if is_full:
            to, bits = unbase64(to, first, last, bits)
            r.damage |= BAD_BASE64 * (to < expected)
            continue
        strays = _strays(first, last)
        if strays == 0 and size >= SURE_LINE_BYTES:
            in_footer = False
        elif 2 * strays > size or (may_be_over and (strays > 0 or size % 4 > 0)):
            in_footer = width > 0
        elif size != width and (may_be_over or strays > 0 or (bits == 1 and size % 4 > 0)):
            in_footer |= width > 0 and _is_wording(first, last)
        if strays > 0 or in_footer:
            r.damage |= BAD_BASE64
        if not in_footer and 2 * strays <= size:
            to, bits = unbase64(to, first, last, bits)
            may_be_over, width = is_padded or size < width, size
    return to
