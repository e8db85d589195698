"""The walk through a mail's parts: one loop and a bounded stack, whatever the nesting.

The mail's bytes are decoded in place. A container that cannot be opened is read as text, so
that breaking its structure hides nothing.
"""

import numpy as np
from numpy.typing import NDArray

from hamstream.mail.mime import limits, parts
from hamstream.mail.mime.calendars import write_calendar
from hamstream.mail.mime.charsets import ESCAPE, UTF8
from hamstream.mail.mime.digest import digest_body, digest_headers
from hamstream.mail.mime.fields import field_name, key_value, scan_fields
from hamstream.mail.mime.headers import write_headers, write_value
from hamstream.mail.mime.lines import LF, find, next_line, to_lf, trim
from hamstream.mail.mime.long_lines import join_broken_lines
from hamstream.mail.mime.multipart import next_part, open_multipart
from hamstream.mail.mime.state import CONTENT, SLACK_BYTES, SUBJECT, Reader, end_section
from hamstream.mail.mime.text import TEXT_CUT, named_charset, write_text
from hamstream.mail.mime.transfer import decode_body, decoding_work
from hamstream.mail.mime.utf8 import tally_utf8
from hamstream.mail.parsed import HTML, MAX_PARSED_BYTES, SECTION_HEAD_BYTES, TEXT, Damage
from hamstream.native.buffers import locate
from hamstream.native.jit import kernel, subroutine
from hamstream.native.memory import allow, move, poke4, signed, starts

NO_HEADERS, TOO_LARGE = int(Damage.NO_HEADERS), int(Damage.TOO_LARGE)
TOO_DEEP, TOO_COMPLEX = int(Damage.TOO_DEEP), int(Damage.TOO_COMPLEX)


@subroutine
def _skip_preface(at: int, end: int) -> int:
    """Pass what files and mailboxes put before a message: a BOM, blank lines, a From line."""
    at = trim(at + 3 * starts(at, end, "\xef\xbb\xbf"), end)[0]
    if starts(at, end, "From ") | starts(at, end, ">From "):
        stop = next_line(at, end)
        after = trim(stop, end)[0]
        if field_name(at, end)[0] == at and field_name(after, end)[0] > after:
            return after
    return at


@subroutine
def _write_subject(r: Reader) -> None:
    """An attached message's subject is text of the mail that carries it."""
    start, end = key_value(r, SUBJECT)
    if start < end and r.text_left < limits.MAX_VALUE_BYTES + SECTION_HEAD_BYTES:
        r.damage |= TEXT_CUT
    elif start < end:
        to = r.out_at + SECTION_HEAD_BYTES
        stop = write_value(r, to, limits.MAX_VALUE_BYTES, start, end)
        r.text_left -= end_section(r, TEXT, stop) if stop > to else SECTION_HEAD_BYTES


@subroutine
def _locate_content(r: Reader, start: int, end: int) -> None:
    if not r.damage & parts.TOO_MANY_PARTS:
        to = r.out_at + SECTION_HEAD_BYTES
        poke4(to, start - r.split_at)
        poke4(to + 4, end - r.split_at)
        r.listing_left -= end_section(r, CONTENT, to + 8)


@subroutine
def _read_content(r: Reader, form: int, opened: int, start: int, end: int) -> None:
    """`form` is what the part is declared as, and `opened` what it is once it is opened."""
    if r.split_at:
        _locate_content(r, start, decode_body(r, start, end, True))
        return
    if opened == parts.FILE and not r.digest_at:
        return
    damage = r.damage
    end = decode_body(r, start, end, opened != parts.FILE)
    if r.digest_at:
        digest_body(r, start, end)
    if opened == parts.FILE:
        r.damage = damage  # scoring never decodes a file, and learning must see the same mail
        return
    if opened != form and parts.is_shown_as_text(r):  # a file name must not hide any of that text
        end = write_text(r, TEXT, start, end)
    if opened == parts.CALENDAR:
        write_calendar(r, start, end)
    elif form != parts.FILE or not starts(start, end, "\x1f\x8b"):  # SVG may come in gzip
        write_text(r, HTML if opened == parts.MARKUP else TEXT, start, end)


@subroutine
def _may_open(r: Reader, depth: int) -> bool:
    if depth >= limits.MAX_DEPTH:
        r.damage |= TOO_DEEP
    return bool(depth < limits.MAX_DEPTH and r.work_left > 0)


@subroutine
def _has_raw_bytes(form: int, start: int, body: int) -> bool:
    """Whether headers are not UTF-8, above a body that may name their charset."""
    return form in (parts.MULTIPART, parts.MARKUP) and tally_utf8(start, body, body)[1] > 0


@subroutine
def _walk(r: Reader, start: int, end: int) -> None:
    depth, is_message, in_digest = 0, True, False
    while True:
        if is_message:
            start = _skip_preface(start, end)
        body = scan_fields(r, start, end)
        r.has_escape = find(start, body, ESCAPE) < body
        boundary = parts.describe(r)
        form = parts.form_of(r, in_digest)
        if is_message and r.charset == UTF8 and _has_raw_bytes(form, start, body):
            r.header_charset = named_charset(r, body, end)
        if depth == 0:
            r.damage |= NO_HEADERS * (r.field_count == 0)
            write_headers(r)
        if is_message and r.digest_at:
            digest_headers(r, start, body, end)
        if is_message and depth > 0:
            _write_subject(r)
        opened = parts.opened_form(r, form, parts.list_part(r, form))

        if form == parts.MESSAGE and not r.split_at and _may_open(r, depth):
            r.work_left -= decoding_work(r, end - body)
            start, end = body, decode_body(r, body, end, True)
            depth, is_message, in_digest = depth + 1, True, False
            continue
        is_open = form == parts.MULTIPART and _may_open(r, depth)
        if not (is_open and open_multipart(r, boundary, body, end, depth)):
            _read_content(r, form, opened, body, end)
        if r.open_count == 0:
            return
        multipart = r.open[r.open_count - 1]
        depth, is_message, in_digest = multipart.depth + 1, False, multipart.is_digest != 0
        start, end = next_part(r)


@subroutine
def _read_mail(r: Reader, start: int, end: int) -> None:
    head = r.out_at
    r.out_at += 4
    r.damage = r.open_count = 0
    r.text_left, r.html_left = limits.MAX_TEXT_BYTES, limits.MAX_HTML_BYTES
    r.listing_left, r.parts_left = limits.MAX_LISTING_BYTES, limits.MAX_PARTS
    r.work_left, r.header_charset = limits.MAX_WORK, UTF8
    if r.split_at:  # no text is kept, so the listing can have its room
        r.listing_left, r.parts_left = limits.MAX_HTML_BYTES, limits.MAX_SPLIT_PARTS
    if end - start > limits.MAX_MAIL_BYTES:
        r.damage, end = TOO_LARGE, start + limits.MAX_MAIL_BYTES
    if find(start, end, LF) == end:
        end = to_lf(start, end)
    _walk(r, start, join_broken_lines(start, end))
    poke4(head, r.damage | TOO_COMPLEX * (r.work_left <= 0))


@kernel
def locate_mails(raws: int, spans: NDArray[np.int64]) -> tuple[int, int]:
    """Note where each mail of the tuple with this id lies. Returns their total and largest size."""
    locate(raws, len(spans), spans.ctypes.data)
    total = largest = 0
    for i in range(len(spans)):
        size = spans[i, 1] - spans[i, 0]
        total, largest = total + size, max(largest, size)
    return total, largest


@kernel
def read_mails(
    state: NDArray[np.void],
    transcode: int,
    spans: NDArray[np.int64],
    copy: NDArray[np.uint8],
    out: NDArray[np.uint8],
    digests: NDArray[np.uint8],
    ends: NDArray[np.int64],
    done: int,
    splits: bool,
) -> int:
    """Read the mails after the first `done`, while `out` has room for the largest possible.

    Each in turn is decoded in `copy`, which so stays in the CPU's cache. Returns how many are done.
    Mail i ends at ends[0, i + 1] in `out`, and at ends[1, i + 1] in `digests`, which is empty when
    no fingerprints are wanted.
    """
    r = state[0]
    at, out_start = signed(copy.ctypes.data), signed(out.ctypes.data)
    digest_start = signed(digests.ctypes.data) if digests.size else 0
    r.out_at, r.digest_at = out_start + ends[0, done], digest_start + ends[1, done]
    r.transcode, r.scratch_at, r.split_at = transcode, r.scratch.ctypes.data, at if splits else 0
    allow(0, r.scratch_at, r.scratch_at + r.scratch.size)
    allow(1, digest_start, digest_start + digests.size)
    for i in range(done, len(spans)):
        if ends[0, i] + MAX_PARSED_BYTES > out.size:
            return i
        start, end = spans[i, 0], spans[i, 1]
        allow(2, start, end)
        allow(3, at, at + end - start + SLACK_BYTES)
        allow(4, r.out_at, r.out_at + MAX_PARSED_BYTES)
        _read_mail(r, at, move(at, start, end))
        ends[0, i + 1], ends[1, i + 1] = r.out_at - out_start, r.digest_at - digest_start
    return len(spans)
