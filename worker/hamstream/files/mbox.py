"""Splitting an mbox as it streams by. Memory holds one mail and one chunk.

Not every writer escapes body lines that start with "From ", so those five bytes are not enough.
A mail starts at a full postmark after a blank line, or at a sloppy one that a header follows.
Even these are only quoted text within a mail's Content-Length, or if they start a git patch.
"""

import io
import re
from collections.abc import Iterator

from hamstream.files.headers import HEADER_NAME, MAX_BLOCK_BYTES
from hamstream.files.streams import MAX_MAIL_BYTES

CHUNK_BYTES = 1 << 20
_LONGEST_SEPARATOR_BYTES = 1000

_DAY = rb"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)"
_FULL = rb"\S{0,300} {1,9}" + _DAY + rb" \w{3} {1,2}\d\d? \d\d:\d\d[ :+\-\w]{0,30}\r?\n"
_SLOPPY = (
    rb"(?:[^\n]{0,300}(?:\d\d:\d\d:\d\d|" + _DAY + rb",? [^\n]{1,20} \d\d?:\d\d)[^\n]{0,40}"
    rb"|(?:-|MAILER-DAEMON|[^\s@]{1,100}@\S{1,200})? ?\r?)\n"
)
_AFTER_BLANK_LINE = rb"(?:(?<=\n\nFrom )|(?<=\n\r\nFrom ))"
_SEPARATOR = re.compile(
    rb"\nFrom (?=%b%b|%b(?:%b|>From ))" % (_AFTER_BLANK_LINE, _FULL, _SLOPPY, HEADER_NAME)
)
# git gives every patch this date.
_PATCH = re.compile(rb"From \S{1,100} Mon Sep 17 00:00:00 2001")
_CONTENT_LENGTH = re.compile(rb"\nContent-Length: *(\d{1,9})\s")
_END_OF_HEADERS = re.compile(rb"\n\r?\n")
_LAST_LINE_ENDS = re.compile(rb"[\r\n]{0,4}")
_ESCAPED_FROM = re.compile(rb"\n>(>*From )")


def split_mbox(head: bytes, rest: io.BufferedIOBase) -> Iterator[bytes]:
    """The mails of an mbox whose first bytes, from its first postmark on, were already read."""
    pending = bytearray(head)

    def read_more() -> bool:
        pending.extend(chunk := rest.read(CHUNK_BYTES))
        return bool(chunk)

    def next_postmark(searched: int) -> int:
        """Where it starts, or else where the mbox ends."""
        while True:
            for separator in _SEPARATOR.finditer(pending, searched):
                if not _PATCH.match(pending, separator.start() + 1) or _PATCH.match(pending):
                    return separator.start() + 1
            del pending[MAX_MAIL_BYTES + _LONGEST_SEPARATOR_BYTES : -_LONGEST_SEPARATOR_BYTES]
            searched = max(0, len(pending) - _LONGEST_SEPARATOR_BYTES)
            if not read_more():
                return len(pending)

    def mail_ends_at(place: int) -> bool:
        while len(pending) < place + _LONGEST_SEPARATOR_BYTES:
            if not read_more():
                break
        if place > len(pending):
            return False
        at_end = _LAST_LINE_ENDS.fullmatch(pending, place)
        return bool(at_end) or any(_SEPARATOR.match(pending, place + n) for n in range(-1, 4))

    while end := next_postmark(0):
        # A sender can write Content-Length too, so it counts only if it fits exactly.
        if end < (stated := _stated_end(pending, end)) <= MAX_MAIL_BYTES and mail_ends_at(stated):
            end = next_postmark(stated - 1)
        yield _unwrap(bytes(pending[:end]))
        del pending[:end]


def _stated_end(entry: bytearray, size: int) -> int:
    """Where the entry ends by its Content-Length, or 0."""
    body = _END_OF_HEADERS.search(entry, 0, min(size, MAX_BLOCK_BYTES))
    length = body and _CONTENT_LENGTH.search(entry, 0, body.end())
    return body.end() + int(length[1]) if body and length else 0


def _unwrap(entry: bytes) -> bytes:
    """Take off what the mbox added: the postmark, the closing blank line and the escapes."""
    mail = entry.partition(b"\n")[2]
    if mail.endswith(b"\n\r\n"):
        mail = mail[:-2]
    elif mail.endswith(b"\n\n"):
        mail = mail[:-1]
    return _ESCAPED_FROM.sub(rb"\n\1", mail) if b">From " in mail else mail
