"""Text in any charset to valid UTF-8, in whole characters and within a limit."""

from hamstream.mail.mime import charsets
from hamstream.mail.mime.lines import make_find
from hamstream.mail.mime.state import Reader
from hamstream.mail.parsed import Damage
from hamstream.native.jit import subroutine
from hamstream.native.memory import call_python, move, peek, poke

BAD_BYTES, UNKNOWN_CHARSET = int(Damage.BAD_BYTES), int(Damage.UNKNOWN_CHARSET)
REPLACEMENT = 0xFFFD
MAX_SOURCE_RATIO = 4  # no charset needs more than so many times the bytes of UTF-8

skip_ascii = make_find(rb"[\x80-\xff]")


@subroutine
def _sequence_size(at: int, end: int) -> int:
    """The size of the character beyond ASCII that starts here, or 0 if it is not valid UTF-8."""
    lead = peek(at)
    size = 2 + (lead >= 0xE0) + (lead >= 0xF0)
    if lead < 0xC2 or lead > 0xF4 or at + size > end:
        return 0
    # The second byte's range rules out long forms, surrogates and what is past U+10FFFF.
    low = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
    high = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
    goes_on = (peek(at + size - 1) & 0xC0 == 0x80) & (peek(at + size // 2) & 0xC0 == 0x80)
    return size if goes_on and low <= peek(at + 1) <= high else 0


@subroutine
def tally_utf8(at: int, stop: int, end: int) -> tuple[int, int]:
    """How many valid characters beyond ASCII start before `stop`, and how many bad bytes."""
    good = bad = 0
    while at < stop:
        if peek(at) < 0x80:
            at = skip_ascii(at, stop)
            continue
        size = _sequence_size(at, end)
        good, bad, at = good + (size > 0), bad + (size == 0), at + max(size, 1)
    return good, bad


@subroutine
def _write_bytewise(
    r: Reader, to: int, limit: int, charset: int, at: int, end: int
) -> tuple[int, bool]:
    """A single-byte charset, or UTF-8 with its bad bytes replaced."""
    while at < end and to < limit:
        if peek(at) < 0x80:
            stop = skip_ascii(at, min(end, at + limit - to))
            to, at = move(to, at, stop), stop
            continue
        valid = _sequence_size(at, end) if charset == charsets.UTF8 else 0
        code = REPLACEMENT
        if charset != charsets.UTF8:
            code = int(charsets.HIGH_HALVES[charset, peek(at) & 0x7F])
        size = valid or 2 + (code >= 0x800)
        if to + size > limit:
            break
        if valid:
            move(to, at, at + size)
        else:
            r.damage |= BAD_BYTES * (code == REPLACEMENT)
            poke(to + size - 2, 0x80 | code >> 6 & 0x3F)
            poke(to + size - 1, 0x80 | code & 0x3F)
            poke(to, 0xC0 | code >> 6 if size == 2 else 0xE0 | code >> 12)
        to, at = to + size, at + max(valid, 1)
    return to, at < end


@subroutine
def write_utf8(
    r: Reader, to: int, limit: int, charset: int, start: int, end: int
) -> tuple[int, bool]:
    """Returns the end of what was written, and whether some text found no room."""
    room = limit - to
    if charset == charsets.UNKNOWN:
        r.damage |= UNKNOWN_CHARSET
        charset = charsets.UTF8
    if charsets.UTF8 < charset < charsets.FIRST_SHIFTING and skip_ascii(start, end) == end:
        charset = charsets.UTF8
    if charset > charsets.UTF8:
        stop = min(end, start + MAX_SOURCE_RATIO * room)
        to = call_python(r.transcode, to, charset, room, start, stop) - 1
        r.damage |= BAD_BYTES * (peek(to) & charsets.HAD_BAD_BYTES > 0)
        return to, peek(to) & charsets.WAS_CUT > 0 or stop < end
    if charset == charsets.UTF8:
        good, bad = tally_utf8(start, min(end, start + room), end)
        if bad == 0 and end - start <= room:
            return move(to, start, end), False
        if bad > good:
            r.damage |= BAD_BYTES
            charset = charsets.WESTERN
    return _write_bytewise(r, to, limit, charset, start, end)
