"""Calendar invitations (RFC 5545): what a calendar program shows of one, as text and HTML.

A calendar is lines of `NAME;PARAMETER=VALUE:value`. It is rewritten in place, before its charset
is decoded, because a folded line may be split inside a character.
"""

from hamstream.mail.mime.base64 import unbase64
from hamstream.mail.mime.charsets import UTF16
from hamstream.mail.mime.fields import BACKSLASH, COLON, COMMA, QUOTE, SEMICOLON
from hamstream.mail.mime.limits import CALENDAR_LINE_WORK
from hamstream.mail.mime.lines import CR, LF, SPACE, TAB, find, lower, trim
from hamstream.mail.mime.state import Reader, Span
from hamstream.mail.mime.text import write_text
from hamstream.mail.parsed import HTML, TEXT
from hamstream.native.jit import subroutine
from hamstream.native.memory import equals, move, peek, poke, starts

DASH, LETTER_N = b"-n"


@subroutine
def _unfold(at: int, end: int) -> int:
    """Make line ends LF, and drop each that a space or tab follows, with it. Returns the end."""
    to = at
    while at < end:
        byte = peek(at)
        at += 1
        while byte == CR and at < end and (peek(at) == CR or peek(at) == LF):
            byte, at = peek(at), at + 1
        if byte in (CR, LF) and at < end and (peek(at) == SPACE or peek(at) == TAB):
            at += 1
        else:
            poke(to, LF if byte == CR else byte)
            to += 1
    return to


@subroutine
def _unescape(at: int, end: int) -> int:
    to = at = find(at, end, BACKSLASH)
    while at < end:
        byte = peek(at)
        at += 1
        if byte == BACKSLASH and at < end:
            if lower(peek(at)) == LETTER_N:
                byte, at = LF, at + 1
            elif peek(at) in (BACKSLASH, COMMA, SEMICOLON, COLON, QUOTE):
                byte, at = peek(at), at + 1
        poke(to, byte)
        to += 1
    return to


@subroutine
def _name_end(at: int, end: int) -> int:
    while at < end:
        byte = lower(peek(at))
        if not (ord("a") <= byte <= ord("z") or ord("0") <= byte <= ord("9") or byte == DASH):
            break
        at += 1
    return at


@subroutine
def _is_shown(at: int, end: int) -> bool:
    """Whether the reader sees this property. Ids, times, time zones and guest lists are not."""
    shown = equals(at, end, "summary") | equals(at, end, "description") | equals(at, end, "comment")
    shown |= equals(at, end, "x-alt-desc") | equals(at, end, "styled-description")
    shown |= equals(at, end, "location") | equals(at, end, "url") | equals(at, end, "attach")
    shown |= equals(at, end, "conference") | equals(at, end, "x-google-conference")
    shown |= equals(at, end, "organizer") | equals(at, end, "contact") | equals(at, end, "method")
    return shown | equals(at, end, "name") | starts(at, end, "x-wr-cal")


@subroutine
def _parameter_end(at: int, end: int) -> int:
    """The next semicolon or colon that is not in quotes."""
    in_quotes = False
    while at < end and (in_quotes or (peek(at) != SEMICOLON and peek(at) != COLON)):
        in_quotes ^= peek(at) == QUOTE
        at += 1
    return at


@subroutine
def _shown_text(r: Reader, line: int, end: int) -> Span:
    """What a line adds to the text. A value that is HTML is written as a section instead."""
    at = name_end = _name_end(line, end)
    if not (starts(at, end, ":") | starts(at, end, ";")):
        return line, end  # no property: the sender failed to fold a value
    if not _is_shown(line, name_end):
        return end, end
    is_html = is_base64 = False
    person = end, end
    while starts(at, end, ";"):
        first, at = at + 1, _parameter_end(at + 1, end)
        is_html |= starts(first, at, "fmttype=text/html") | starts(first, at, "fmttype=image/svg")
        is_base64 |= equals(first, at, "encoding=base64")
        if starts(first, at, "cn="):
            person = first + len("cn="), at
    if at == end:
        return name_end, end  # an unclosed quote must not hide the value
    start = at + 1
    if is_base64 and not is_html and equals(line, name_end, "attach"):
        return end, end
    end = unbase64(start, start, end, 1)[0] if is_base64 else _unescape(start, end)
    if is_html:
        write_text(r, HTML, start, end)
        return end, end
    if person[0] < at:  # the name goes before the address
        poke(at, SPACE)
        start = at - (person[1] - person[0])
        move(start, person[0], person[1])
    return start, end


@subroutine
def write_calendar(r: Reader, start: int, end: int) -> None:
    """What is no calendar, or is one in UTF-16 or UTF-32, is read as it is."""
    at = trim(start + 3 * starts(start, end, "\xef\xbb\xbf"), end)[0]
    if r.charset < UTF16 and starts(at, end, "begin:v"):
        to, end = at, _unfold(at, end)
        while at < end and r.work_left > 0:
            stop = find(at, end, LF)
            r.work_left -= CALENDAR_LINE_WORK
            first, last = _shown_text(r, at, stop)
            at = min(stop + 1, end)
            if first < last:
                to = move(move(to, first, last), stop, at)
        end = move(to, at, end)
    write_text(r, TEXT, start, end)
