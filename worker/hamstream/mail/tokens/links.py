"""Finds a mail's links, and lists them in `work.links` for urls.py.

Links have three ranks, each with its own room, so that none can crowd out a higher one:

- SHOWN: the reader can follow it. It is in shown text, or an anchor around shown text or an image.
- LOADED: the source of a shown image, or a form's action.
- UNSEEN: any other, as in a comment, a hidden element or an empty anchor.
"""

from hamstream.mail.tokens.categories import Work
from hamstream.mail.tokens.sites import site
from hamstream.mail.tokens.work import LINK_RANKS, MAX_LINKS
from hamstream.native.jit import inline, subroutine
from hamstream.native.memory import (
    BLOCK_BYTES,
    lowest_bit,
    make_find,
    make_match,
    packed,
    peek,
    peek_lower,
)

SHOWN, LOADED, UNSEEN = range(LINK_RANKS)
# A link's form. One that was found in text is listed from its host on.
PLAIN_TEXT, HTML_TEXT, ATTRIBUTE = range(3)

_MAX_NAME_BYTES = 256
_WWW = packed(b"www.")

_slashes = make_match(rb"[:a-z]", rb"/")
_ws = make_match(rb"w", rb"w", rb"\.")
_find_scheme_end = make_find(rb":", rb"/", rb"/")
_find_ascii_end = make_find(rb"""[^!-~]|["'<>]""")
_find_end = make_find(rb"""[\0- "'<>]""")
_find_slash = make_find(rb"/")


@inline
def forget_links(work: Work) -> None:
    for rank in range(LINK_RANKS):
        work.link_counts[rank] = 0


@inline
def has_room(work: Work, rank: int) -> bool:
    return bool(work.link_counts[rank] < MAX_LINKS)


@inline
def note_link(work: Work, start: int, end: int, form: int, rank: int) -> None:
    if not has_room(work, rank):
        return
    link = work.links[rank * MAX_LINKS + work.link_counts[rank]]
    work.link_counts[rank] += 1
    link.start, link.end, link.form = start, end, form


@subroutine
def note_shown_links(work: Work, at: int, end: int, form: int) -> None:
    """Those that a mail program makes of text: `x://host`, `www.host` and `host.com/`."""
    first = at
    while at < end and has_room(work, SHOWN):
        hints = _slashes(work, at) | _ws(work, at)
        if not hints:
            at += BLOCK_BYTES
            continue
        at += lowest_bit(hints)
        start = _host_start(work, first, at, end) if at + 1 < end else end
        if start < end:
            first = _note_text_link(work, start, end, form, SHOWN)
        at = max(at + 1, first)


@inline
def _host_start(work: Work, first: int, at: int, end: int) -> int:
    """Of the link that a hint at `at` belongs to, or `end`."""
    if peek(work, at) == ord(":"):
        return at + len("://") if peek(work, at + 2) == ord("/") else end
    start = at
    while start > max(first, at - _MAX_NAME_BYTES) and _is_of_name(work, start - 1):
        start -= 1
    while start < at and (peek(work, start) == ord(".") or peek(work, start) & 0xC0 == 0x80):
        start += 1
    if peek(work, start - 1) in (ord("@"), ord("/")):
        return end
    if peek(work, at + 1) == ord("/"):
        return start if site(work, start, at + 1)[1] else end
    is_www = start + 4 < end and peek_lower(work, start, 4) == _WWW
    return start if is_www and _is_of_name(work, start + 4) else end


@inline
def _is_of_name(work: Work, at: int) -> bool:
    """Of the letters beyond ASCII, those of two bytes count: their scripts have spaces."""
    byte = peek(work, at)
    is_letter = ord("a") <= byte | 0x20 <= ord("z") or (0x80 <= byte < 0xE0 and byte != 0xC2)
    return is_letter or ord("0") <= byte <= ord("9") or byte in (ord("."), ord("-"))


@subroutine
def note_unseen_links(work: Work, at: int, end: int, form: int) -> None:
    """Every `x://host` in a part's source that is not listed yet."""
    while has_room(work, UNSEEN):
        start = _find_scheme_end(work, at, end) + len("://")
        if start >= end:
            return
        at = _listed_end(work, start) or _note_text_link(work, start, end, form, UNSEEN)


@inline
def _listed_end(work: Work, at: int) -> int:
    """The end of the listed link that this position is in, or 0."""
    for rank in range(LINK_RANKS):
        for index in range(rank * MAX_LINKS, rank * MAX_LINKS + work.link_counts[rank]):
            if work.links[index].start <= at <= work.links[index].end:
                return int(work.links[index].end)
    return 0


@subroutine
def _note_text_link(work: Work, start: int, end: int, form: int, rank: int) -> int:
    """Returns where to look for the next. Only in its host may a link go beyond ASCII."""
    stop = ascii_end = _find_ascii_end(work, start, end)
    if peek(work, stop) >= 0x80 and _find_slash(work, start, stop) == stop:
        stop = _find_end(work, stop, min(end, stop + _MAX_NAME_BYTES))
        ascii_end = _find_slash(work, ascii_end, stop) - len(":")
    note_link(work, start, stop, form, rank)
    return max(ascii_end, start + 1)
