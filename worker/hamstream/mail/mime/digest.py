"""Writes the bytes that a mail's fingerprint is the hash of: pieces, each after its length.

The ledger stores fingerprints, so what is written here must not change between releases.
"""

from hamstream.mail.mime.fields import key_value
from hamstream.mail.mime.lines import is_space, make_find, to_lf, trim
from hamstream.mail.mime.state import DATE, FROM, MESSAGE_ID, SUBJECT, Reader
from hamstream.native.jit import subroutine
from hamstream.native.memory import move, peek, poke, poke4, starts

GREATER = ord(">")
NAMING_KEYS = 1 << MESSAGE_ID | 1 << FROM | 1 << DATE

_find_quoted_f = make_find(b">", b"(?-i:F)")


@subroutine
def _end_piece(r: Reader, end: int) -> None:
    poke4(r.digest_at, end - r.digest_at - 4)
    r.digest_at = end


@subroutine
def _add_without_spaces(r: Reader, at: int, end: int) -> None:
    to = r.digest_at + 4
    while at < end:
        poke(to, peek(at))
        to += not is_space(peek(at))
        at += 1
    _end_piece(r, to)


@subroutine
def digest_headers(r: Reader, start: int, body: int, end: int) -> None:
    """Message-ID, From and Date; if there are none, the subject; if no body either, all headers."""
    for key in range(SUBJECT + 1):
        first, last = key_value(r, key)
        if key == SUBJECT:
            if r.keys_seen & NAMING_KEYS:
                break
            if first == last and trim(body, end)[0] == end:
                first, last = start, body
        _add_without_spaces(r, first, last)


@subroutine
def _drop_from_quotes(start: int, end: int) -> int:
    """Undo mbox's ">From ". Anywhere in a line, as a soft line break may have come before it."""
    to = kept = at = start
    while at < end:
        quotes = at = min(_find_quoted_f(at, end) + 1, end)
        if starts(at, end, "From "):
            while quotes > kept and peek(quotes - 1) == GREATER:
                quotes -= 1
            to, kept = move(to, kept, quotes), at
    return end if kept == start else move(to, kept, end)


@subroutine
def digest_body(r: Reader, start: int, end: int) -> None:
    """One part's content, after its transfer encoding is undone."""
    start, end = trim(start, end)
    if start < end:
        to = r.digest_at + 4
        _end_piece(r, _drop_from_quotes(to, to_lf(to, move(to, start, end))))
