"""Finds the fields of a header block and the parameters in them. Nothing is written or changed."""

from hamstream.mail.mime import state
from hamstream.mail.mime.limits import MAX_HEADERS, MAX_NAME_BYTES
from hamstream.mail.mime.lines import (
    CR,
    DELETE,
    LF,
    SPACE,
    TAB,
    find,
    is_space,
    make_find,
    next_line,
    trim,
)
from hamstream.mail.mime.state import Reader, Span
from hamstream.mail.parsed import Damage
from hamstream.native.jit import subroutine
from hamstream.native.memory import equals, peek, starts

COLON, SEMICOLON, EQUALS, QUOTE, APOSTROPHE, BACKSLASH, COMMA, OPEN = b":;=\"'\\,("
BAD_HEADER, HEADERS_CUT = int(Damage.BAD_HEADER), int(Damage.HEADERS_CUT)
MAX_STRAY_LINES = 50  # that are searched for a key header after a line that is no field

_find_name_end = make_find(rb"[^!-~]|:")


@subroutine
def _key_of(start: int, end: int) -> int:
    if starts(start, end, "content-"):
        if equals(start + 8, end, "type"):
            return state.TYPE
        if equals(start + 8, end, "transfer-encoding"):
            return state.ENCODING
        return state.DISPOSITION if equals(start + 8, end, "disposition") else state.OTHER
    if equals(start, end, "message-id"):
        return state.MESSAGE_ID
    if equals(start, end, "from"):
        return state.FROM
    if equals(start, end, "date"):
        return state.DATE
    if equals(start, end, "subject"):
        return state.SUBJECT
    if equals(start, end, "to"):
        return state.TO
    return state.REPLY_TO if equals(start, end, "reply-to") else state.OTHER


@subroutine
def field_name(start: int, end: int) -> Span:
    """Where a line's name ends and its value starts; both are `start` if it is no field."""
    limit = min(end, start + MAX_NAME_BYTES)
    at = name_end = _find_name_end(start, limit)
    while at < limit and (peek(at) == SPACE or peek(at) == TAB):
        at += 1
    if name_end == start or not starts(at, end, ":") or starts(at, end, "://"):
        return start, start
    return name_end, at + 1


@subroutine
def _is_empty_line(at: int, end: int) -> bool:
    while at < end and peek(at) == CR:
        at += 1
    return at == end or peek(at) == LF


@subroutine
def _next_key_header(r: Reader, at: int, end: int) -> int:
    """Where this block goes on with a key header that it lacks so far, else 0."""
    for _ in range(MAX_STRAY_LINES):
        if _is_empty_line(at, end):
            break
        key = _key_of(at, field_name(at, end)[0])
        if key != state.OTHER and not r.keys_seen >> key & 1:
            return at
        at = next_line(at, end)
    return 0


@subroutine
def scan_fields(r: Reader, at: int, end: int) -> int:
    """Fill `r.fields`, and return where the body starts.

    A line that is no field starts the body, unless a key header follows: then it is taken for
    a continuation that lost its indent.
    """
    r.field_count = r.keys_seen = 0
    continues_until, row = 0, -1
    while not _is_empty_line(at, end):
        stop = next_line(at, end)
        r.work_left -= 2
        name_end, value_start = field_name(at, end) if peek(at) > SPACE else (at, at)
        if name_end > at:
            key, row = _key_of(at, name_end), r.field_count
            if key != state.OTHER and not r.keys_seen >> key & 1:
                r.keys_seen |= 1 << key
                r.key_rows[key] = row
            else:
                key = state.OTHER
            if key == state.OTHER and row >= MAX_HEADERS:
                r.damage |= HEADERS_CUT
                row = -1
            else:
                field = r.fields[row]
                field.key, field.name_start, field.name_end = key, at, name_end
                field.value_start = value_start
                r.field_count += 1
        elif r.field_count == 0 or not is_space(peek(at)):
            if at >= continues_until:
                continues_until = _next_key_header(r, at, end)
            if r.field_count > 0 or continues_until > 0:
                r.damage |= BAD_HEADER
            if continues_until == 0:
                return at
        if row >= 0:
            r.fields[row].value_end = stop
        at = stop
    return next_line(at, end)


@subroutine
def key_value(r: Reader, key: int) -> Span:
    """The first value of a key header, as it was sent. Empty if there is none."""
    if not r.keys_seen >> key & 1:
        return r.scratch_at, r.scratch_at
    field = r.fields[r.key_rows[key]]
    return trim(field.value_start, field.value_end)


@subroutine
def _is_quote(byte: int) -> bool:
    """Backslashes too: some mail scripts send their quotes still escaped."""
    return (byte == QUOTE) | (byte == APOSTROPHE) | (byte == BACKSLASH)


@subroutine
def first_word(value: Span) -> Span:
    """The type, charset or encoding that a value starts with: printable ASCII, and short."""
    start, end = value
    while start < end and _is_quote(peek(start)):
        start += 1
    at, end = start, min(end, start + MAX_NAME_BYTES)
    while at < end:
        byte = peek(at)
        is_mark = _is_quote(byte) | (byte == SEMICOLON) | (byte == COMMA) | (byte == OPEN)
        if is_mark | (byte <= SPACE) | (byte >= DELETE):
            break
        at += 1
    return start, at


@subroutine
def next_parameter(at: int, end: int) -> tuple[Span, Span, int]:
    """The next name and value, without quotes, and where to go on. Semicolons may be missing."""
    sign = find(at, end, EQUALS)
    if sign == end:
        return (end, end), (end, end), end
    name_start = name_end = trim(at, sign)[1]
    while name_start > at and peek(name_start - 1) > SPACE and peek(name_start - 1) != SEMICOLON:
        name_start -= 1
    at = start = trim(sign + 1, end)[0]
    if starts(start, end, '"'):
        at += 1
        while at < end and peek(at) != QUOTE:
            at += 1 + (peek(at) == BACKSLASH and at + 1 < end)
        return (name_start, name_end), (start + 1, at), at + (at < end)
    while at < end and peek(at) != SEMICOLON and peek(at) != LF:
        at += 1
    return (name_start, name_end), trim(start, at), at
