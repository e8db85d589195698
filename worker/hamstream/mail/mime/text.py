"""TEXT and HTML sections: trimmed, in UTF-8 with LF line ends, and within the mail's limits."""

from hamstream.mail.mime import charsets
from hamstream.mail.mime.fields import EQUALS, first_word
from hamstream.mail.mime.limits import HINT_BYTES, MAX_NAME_BYTES, MIN_PART_BYTES
from hamstream.mail.mime.lines import find, next_line, to_lf, trim
from hamstream.mail.mime.state import Reader, end_section
from hamstream.mail.mime.utf8 import UNKNOWN_CHARSET, skip_ascii, tally_utf8, write_utf8
from hamstream.mail.parsed import HTML, SECTION_HEAD_BYTES, Damage
from hamstream.native.jit import subroutine
from hamstream.native.memory import equals, move, starts

TEXT_CUT = int(Damage.TEXT_CUT)
LESS, GREATER = b"<>"


@subroutine
def named_charset(r: Reader, at: int, end: int) -> int:
    """The first `charset=` in undecoded parts that could explain raw 8-bit bytes, else UTF-8."""
    while at < end and r.work_left > 0:
        sign = find(at, end, EQUALS)
        r.work_left -= 2 + ((sign - at) >> 5)
        if sign < end and _ends_with_charset(at, sign):
            r.work_left -= MAX_NAME_BYTES
            value = sign + 1 + 2 * starts(sign, end, "=3d")  # as quoted-printable has it
            first, last = first_word(trim(value, min(end, value + MAX_NAME_BYTES)))
            named = charsets.charset_named(first, last)
            if charsets.is_legacy(named):
                return named
        at = sign + 1
    return charsets.UTF8


@subroutine
def _ends_with_charset(at: int, end: int) -> bool:
    end = trim(at, end)[1]
    return equals(max(at, end - len("charset")), end, "charset")


@subroutine
def _meta_charset(at: int, end: int) -> int:
    """The charset that the first meta tag or XML declaration with one names, else UNKNOWN."""
    while at < end:
        at = find(at, end, LESS)
        close = find(at, end, GREATER)
        is_meta = starts(at, close, "<meta") | starts(at, close, "<?xml")
        while is_meta and at < close:
            sign = find(at, close, EQUALS)
            is_encoding = equals(max(at, sign - len("encoding")), sign, "encoding")
            if sign < close and (is_encoding or _ends_with_charset(at, sign)):
                first, last = first_word(trim(sign + 1, close))
                return charsets.charset_named(first, last)
            at = sign + 1
        at = close
    return charsets.UNKNOWN


@subroutine
def _unlabelled_charset(r: Reader, kind: int, start: int, end: int) -> int:
    """For a part that is labelled as ASCII, with an unknown charset or not at all."""
    hints_end = min(end, start + HINT_BYTES)
    if charsets.shifts_to_jis(start, hints_end):
        return charsets.JIS
    if kind == HTML and skip_ascii(start, end) < end:
        named = _meta_charset(start, hints_end)
        if charsets.is_legacy(named) and tally_utf8(start, end, end)[1] > 0:
            return named
    return charsets.UTF8


@subroutine
def _join_flowed(at: int, end: int) -> int:
    """Take out the soft line breaks of `delsp=yes` (RFC 3676). Returns the new end."""
    to, open_depth = at, -1
    while at < end:
        text, stop = at, next_line(at, end)
        while starts(text, stop, ">"):
            text += 1
        depth = text - at
        text += starts(text, stop, " ")
        if depth == open_depth:
            to, at = to - len(" \n"), text
        is_soft = starts(max(text, stop - 2), stop, " \n") and not equals(text, stop, "-- \n")
        to, at, open_depth = move(to, at, stop), stop, depth if is_soft else -1
    return to


@subroutine
def write_text(r: Reader, kind: int, start: int, end: int) -> int:
    """Write the current part's content, unless it is blank. A byte order mark beats its label.

    The content's line ends are changed in place, so it has a new end, which is returned.
    """
    charset = r.charset
    if starts(start, end, "\xef\xbb\xbf"):
        start, charset = start + 3, charsets.UTF8
    elif (
        starts(start, end, "\xff\xfe") | starts(start, end, "\xfe\xff") and charset < charsets.UTF32
    ):
        charset = charsets.UTF16
    elif charset in (charsets.UTF8, charsets.UNKNOWN) and not starts(
        r.charset_start, r.charset_end, "utf"
    ):
        r.damage |= UNKNOWN_CHARSET * (charset == charsets.UNKNOWN and trim(start, end)[0] < end)
        charset = _unlabelled_charset(r, kind, start, end)
    if charset < charsets.UTF16:  # bytes below 128 are ASCII; tidy first, so copies are cut alike
        start, end = trim(start, end)
        end = to_lf(start, end)
    if start == end:
        return end
    left = (r.html_left if kind == HTML else r.text_left) - SECTION_HEAD_BYTES
    if left <= 0:
        r.damage |= TEXT_CUT
        return end
    to, room = r.out_at + SECTION_HEAD_BYTES, max(left // 2, min(left, MIN_PART_BYTES))
    stop, was_cut = write_utf8(r, to, to + room, charset, start, end)
    r.damage |= TEXT_CUT * was_cut
    # The bytes read count against the limit, even if the part comes out blank.
    cost = SECTION_HEAD_BYTES + max(stop - to, min(end - start, room))
    if kind == HTML:
        r.html_left -= cost
    else:
        r.text_left -= cost
    if charset > charsets.UTF8:
        start, stop = trim(to, stop)
        stop = to_lf(to, move(to, start, stop))
    if r.is_flowed and kind != HTML:
        stop = _join_flowed(to, stop)
    if stop > to:
        end_section(r, kind, stop)
    return end
