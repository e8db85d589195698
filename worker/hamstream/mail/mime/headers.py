"""Writes header values and file names: unfolded, with encoded words (RFC 2047) decoded.

A value is decoded in the scratch space, so the header block stays as it was sent.
"""

from hamstream.mail.mime import limits, state
from hamstream.mail.mime.base64 import unbase64
from hamstream.mail.mime.charsets import FIRST_SHIFTING, JIS, UTF8, charset_named, shifts_to_jis
from hamstream.mail.mime.fields import COLON, EQUALS, HEADERS_CUT, key_value
from hamstream.mail.mime.lines import CR, LF, SPACE, find, lower, make_find, next_line, trim
from hamstream.mail.mime.parameters import FILE_NAME, gather
from hamstream.mail.mime.quoted_printable import unquote
from hamstream.mail.mime.state import Reader
from hamstream.mail.mime.utf8 import skip_ascii, tally_utf8, write_utf8
from hamstream.mail.parsed import HEADER, SECTION_HEAD_BYTES
from hamstream.native.jit import inline, subroutine
from hamstream.native.memory import (
    BLOCK_BYTES,
    copy_block,
    equals,
    move,
    peek,
    peek8_lower,
    poke,
    poke8,
    starts,
)

QUESTION, UNDERSCORE, LETTER_B = b"?_b"

_find_coded = make_find(rb"[?\x80-\xff]")  # a value with none of these needs no decoding


@subroutine
def write_lower(to: int, start: int, end: int) -> int:
    for offset in range(0, end - start, 8):
        poke8(to + offset, peek8_lower(start + offset))
    return to + end - start


@inline
def _copy(to: int, start: int, end: int) -> int:
    """To another buffer, by whole blocks."""
    for offset in range(0, end - start, BLOCK_BYTES):
        copy_block(to + offset, start + offset)
    return to + end - start


@subroutine
def _replace(at: int, end: int, old: int, new: int) -> None:
    at = find(at, end, old)
    while at < end:
        poke(at, new)
        at = find(at + 1, end, old)


@subroutine
def _unfold(r: Reader, to: int, limit: int, at: int, end: int) -> int:
    """Copy a value to `out`. A line break and the white space around it become one space."""
    start = to
    while at < end:
        stop = next_line(at, end)
        first, last = trim(at, stop)
        at = stop
        if first == last:
            continue
        if start < to < limit:
            poke(to, SPACE)
            to += 1
        if last - first > limit - to:
            r.damage |= HEADERS_CUT
            return move(to, first, first + limit - to)
        to = _copy(to, first, last)
    return to


@subroutine
def _next_encoded_word(at: int, end: int) -> tuple[int, int, int]:
    """The start of the next =?charset?x?data?=, and its data's span; else `end` three times."""
    at += 1
    while at < end:
        at = find(at, end, QUESTION)
        if starts(at - 1, end, "=?"):
            mark = find(at + 1, min(end, at + limits.MAX_NAME_BYTES), QUESTION)
            if starts(mark, end, "?b?") | starts(mark, end, "?q?"):
                stop = find(mark + 3, end, QUESTION)
                while stop < end and not starts(stop, end, "?="):
                    stop = find(stop + 1, end, QUESTION)
                return at - 1, mark + 3, stop
        at += 1
    return end, end, end


@subroutine
def _write_run(r: Reader, to: int, limit: int, charset: int, start: int, end: int) -> int:
    if start == end:
        return to
    r.work_left -= limits.CODEC_WORK
    to, was_cut = write_utf8(r, to, limit, charset, start, end)
    r.damage |= HEADERS_CUT * was_cut
    return to


@subroutine
def _decode_words(r: Reader, to: int, limit: int, at: int, end: int) -> int:
    """Neighbouring words in one charset are decoded together: senders split characters."""
    # Bytes outside encoded words have no charset of their own; the body's is the best guess.
    guess = r.header_charset if r.charset == UTF8 else r.charset
    bare = guess if guess < FIRST_SHIFTING and tally_utf8(at, end, end)[1] else UTF8
    if r.has_escape and shifts_to_jis(at, end):
        bare = JIS
    charset, run_start, run_end, follows_word = bare, at, at, False
    while at < end:
        word, data, data_end = _next_encoded_word(at, end)
        is_joined = follows_word and trim(at, word)[0] == word
        named = charset_named(word + 2, data - 3)
        if not is_joined or named != charset:
            to = _write_run(r, to, limit, charset, run_start, run_end)
            if not is_joined:
                to = _write_run(r, to, limit, bare, at, word)
            charset, run_start, run_end = named, data, data
        if word == end:
            break
        if lower(peek(data - 2)) == LETTER_B:
            run_end = unbase64(run_end, data, data_end, 1)[0]
        else:
            _replace(data, data_end, UNDERSCORE, SPACE)
            run_end = unquote(r, run_end, data, data_end, EQUALS)
        at, follows_word = data_end + 2, True
    return _write_run(r, to, limit, charset, run_start, run_end)


@subroutine
def _one_line(start: int, end: int) -> int:
    _replace(start, end, LF, SPACE)
    _replace(start, end, CR, SPACE)
    first, last = trim(start, end)
    return move(start, first, last)


@subroutine
def write_value(r: Reader, to: int, room: int, start: int, end: int) -> int:
    is_plain = _find_coded(start, end) == end
    end = _unfold(r, to, to + room, start, end)
    is_plain = is_plain or (skip_ascii(to, end) == end and _next_encoded_word(to, end)[0] == end)
    if is_plain and not r.has_escape:
        return end
    end = move(r.scratch_at, to, end)
    return _one_line(to, _decode_words(r, to, to + room, r.scratch_at, end))


@subroutine
def _write_undecoded(r: Reader, to: int, room: int, start: int, end: int) -> int:
    """For Authentication-Results. It quotes the sender, whose encoded words could forge results."""
    end = move(r.scratch_at, to, _unfold(r, to, to + room, start, end))
    return _one_line(to, _write_run(r, to, to + room, UTF8, r.scratch_at, end))


@subroutine
def write_headers(r: Reader) -> None:
    left = limits.MAX_HEADER_BYTES
    for row in range(r.field_count):
        field = r.fields[row]
        if left <= 0 and field.key == state.OTHER:
            r.damage |= HEADERS_CUT
            continue
        to = write_lower(r.out_at + SECTION_HEAD_BYTES, field.name_start, field.name_end)
        poke(to, COLON)
        start, end = field.value_start, field.value_end
        if equals(field.name_start, field.name_end, "authentication-results"):
            to = _write_undecoded(r, to + 1, limits.MAX_VALUE_BYTES, start, end)
        else:
            to = write_value(r, to + 1, limits.MAX_VALUE_BYTES, start, end)
        # A value that shrinks when decoded still counts, which bounds the time spent here.
        sent = min(end - start, limits.MAX_VALUE_BYTES)
        left -= max(state.end_section(r, HEADER, to), sent // 2)


@subroutine
def write_file_name(r: Reader, to: int) -> int:
    end, charset = gather(r, to, key_value(r, state.DISPOSITION), FILE_NAME)
    if end == to:
        end, charset = gather(r, to, key_value(r, state.TYPE), FILE_NAME)
    end = move(r.scratch_at, to, end)
    if charset[0] == charset[1]:
        return write_value(r, to, limits.MAX_FILE_NAME_BYTES, r.scratch_at, end)
    named = charset_named(charset[0], charset[1])
    return _one_line(
        to, _write_run(r, to, to + limits.MAX_FILE_NAME_BYTES, named, r.scratch_at, end)
    )
