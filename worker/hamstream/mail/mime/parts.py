"""What one part is, going by its header block, and its PART and ATTACHMENT sections."""

import numpy as np

from hamstream.mail.mime import state
from hamstream.mail.mime.charsets import charset_named, is_legacy
from hamstream.mail.mime.fields import BAD_HEADER, EQUALS, first_word, key_value, next_parameter
from hamstream.mail.mime.headers import write_file_name, write_lower
from hamstream.mail.mime.limits import MAX_DEPTH, MAX_JOINED_BYTES, MAX_VALUE_BYTES
from hamstream.mail.mime.lines import LF, find
from hamstream.mail.mime.parameters import BOUNDARY, CHARSET, gather
from hamstream.mail.mime.state import Reader, Span
from hamstream.mail.mime.transfer import UNKNOWN, encoding_of
from hamstream.mail.parsed import ATTACHMENT, PART, SECTION_HEAD_BYTES, Damage
from hamstream.native.jit import subroutine
from hamstream.native.memory import equals, move, peek, poke, starts

PLAIN_TEXT, MARKUP, MULTIPART, MESSAGE, FILE, CALENDAR = range(6)
SLASH, DOT = b"/."
TOO_MANY_PARTS, UNKNOWN_ENCODING = int(Damage.TOO_MANY_PARTS), int(Damage.UNKNOWN_ENCODING)
DEFAULT_TYPES = np.array([list(b"text/plain\0\0\0\0"), list(b"message/rfc822")], np.uint8)


@subroutine
def describe(r: Reader) -> Span:
    """Note the part's type, its parameters and transfer encoding. Returns its boundary."""
    at, end = key_value(r, state.TYPE)
    end = min(end, at + MAX_VALUE_BYTES)
    r.type_start, r.type_end = first_word((at, end))
    if find(r.type_start, r.type_end, SLASH) == r.type_end:
        r.damage |= BAD_HEADER * (r.type_start < r.type_end)
        r.type_end = r.type_start
    r.encoding_start, r.encoding_end = first_word(key_value(r, state.ENCODING))
    if encoding_of(r) == UNKNOWN:
        r.damage |= UNKNOWN_ENCODING
    return _read_parameters(r, at, end)


@subroutine
def _read_parameters(r: Reader, at: int, end: int) -> Span:
    charset = boundary = end, end
    is_flowed = deletes_space = r.is_named = False
    while at < end:
        (a, z), value, at = next_parameter(at, end)
        if equals(a, z, "charset") and charset[0] == end:
            charset = first_word(value)
        elif equals(a, z, "boundary") and boundary[0] == end:
            boundary = value
        elif starts(a, z, "charset*") and charset[0] == end:
            charset = first_word(_joined(r, CHARSET, MAX_DEPTH + 1))
        elif starts(a, z, "boundary*") and boundary[0] == end:
            boundary = _joined(r, BOUNDARY, r.open_count)
        r.is_named |= starts(a, z, "name")
        is_flowed |= equals(a, z, "format") and starts(value[0], value[1], "flowed")
        deletes_space |= equals(a, z, "delsp") and starts(value[0], value[1], "yes")
    r.is_flowed = is_flowed and deletes_space
    r.charset_start, r.charset_end = charset
    r.charset = charset_named(charset[0], charset[1])
    if is_legacy(r.charset):
        r.header_charset = r.charset
    return boundary


@subroutine
def _joined(r: Reader, wanted: int, place: int) -> Span:
    end = gather(r, r.scratch_at, key_value(r, state.TYPE), wanted)[0]
    to = r.scratch_at + state.JOINED_START + place * MAX_JOINED_BYTES
    return to, move(to, r.scratch_at, min(end, r.scratch_at + MAX_JOINED_BYTES))


@subroutine
def form_of(r: Reader, in_digest: bool) -> int:
    start, end = r.type_start, r.type_end
    if start == end:
        return MESSAGE if in_digest else PLAIN_TEXT
    if starts(start, end, "text/html"):
        return MARKUP
    if starts(start, end, "multipart/"):
        return MULTIPART
    if equals(start, end, "message/rfc822") | equals(start, end, "message/global"):
        return MESSAGE
    if starts(start, end, "text/") | starts(start, end, "message/"):
        return PLAIN_TEXT
    if _is_file_type(start, end):
        return FILE
    r.damage |= BAD_HEADER  # no such type: it is text, unless it was sent as a file
    start, end = key_value(r, state.DISPOSITION)
    is_file = r.is_named or is_attachment(r) or find(start, end, EQUALS) < end
    return FILE if is_file else PLAIN_TEXT


@subroutine
def _is_file_type(at: int, end: int) -> bool:
    is_media = starts(at, end, "image/") | starts(at, end, "audio/") | starts(at, end, "video/")
    is_rare = starts(at, end, "font/") | starts(at, end, "model/") | starts(at, end, "haptics/")
    return starts(at, end, "application/") | is_media | is_rare


@subroutine
def _write_type(r: Reader, form: int) -> int:
    start = r.out_at + SECTION_HEAD_BYTES
    to = write_lower(start, r.type_start, r.type_end)
    if to == start:
        for i in range(DEFAULT_TYPES.shape[1]):
            byte = DEFAULT_TYPES[int(form == MESSAGE), i]
            poke(to, byte)
            to += byte > 0
    poke(to, LF)
    return to + 1


@subroutine
def is_attachment(r: Reader) -> bool:
    start, end = key_value(r, state.DISPOSITION)
    return starts(start, end, "attachment")


@subroutine
def is_shown_as_text(r: Reader) -> bool:
    start, end = r.type_start, r.type_end
    return (start == end or equals(start, end, "text/plain")) and not is_attachment(r)


@subroutine
def list_part(r: Reader, form: int) -> Span:
    """Returns the part's file name, which lasts until the next section is written."""
    r.parts_left -= 1
    is_listed = r.parts_left >= 0 and r.listing_left > 0
    if is_listed:
        to = write_lower(_write_type(r, form), r.charset_start, r.charset_end)
        poke(to, LF)
        r.listing_left -= state.end_section(
            r, PART, write_lower(to + 1, r.encoding_start, r.encoding_end)
        )
    else:
        r.damage |= TOO_MANY_PARTS
    if form == MULTIPART:
        return r.out_at, r.out_at
    name = _write_type(r, form)
    to = write_file_name(r, name)
    r.work_left -= to - name
    if is_listed and (form == FILE or to > name or is_attachment(r)):
        r.listing_left -= state.end_section(r, ATTACHMENT, to)
    return name, to


@subroutine
def opened_form(r: Reader, form: int, file_name: Span) -> int:
    """What a text or a file is to the program that opens it, by its type or its name's ending."""
    if form not in (PLAIN_TEXT, FILE):
        return form
    start, end = file_name
    while end > start and peek(end - 1) == DOT:  # Windows drops these
        end -= 1
    at = end
    while at > start and not starts(at, end, "."):
        at -= 1
    is_page = equals(at, end, ".html") | equals(at, end, ".htm") | equals(at, end, ".xhtml")
    if is_page | equals(at, end, ".shtml") | equals(at, end, ".svg"):
        return MARKUP
    if equals(at, end, ".ics") | equals(at, end, ".ical") | equals(at, end, ".vcs"):
        return CALENDAR
    at, end = r.type_start, r.type_end
    if starts(at, end, "image/svg") | equals(at, end, "application/xhtml+xml"):
        return MARKUP
    is_calendar = equals(at, end, "text/calendar") | equals(at, end, "application/ics")
    return CALENDAR if is_calendar | equals(at, end, "text/x-vcalendar") else form
