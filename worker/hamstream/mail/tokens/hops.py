"""Tokens for Received headers: the words and the outline, without dates or queue ids.

The newest hops are skipped while they are the site's own deliveries, since a mailbox's copy has
those and the live mail does not.
"""

from hamstream.mail.tokens import categories
from hamstream.mail.tokens.categories import Work
from hamstream.mail.tokens.shapes import add_outline
from hamstream.mail.tokens.text import plain_text
from hamstream.mail.tokens.words import split, word
from hamstream.mail.tokens.work import add_hashed, hash_span
from hamstream.native.jit import inline, subroutine
from hamstream.native.memory import make_find, packed, peek, peek_lower

MAX_HOPS = 12
MAX_HOP_WORDS = 32

_HOP_BYTES = 512
_FROM, _BY, _WITH, _ID = map(packed, (b"from", b"by", b"with", b"id"))
_LOOPBACK, _LOOPBACK_6 = packed(b"127.0.0."), packed(b"::1")
_DELIVERIES = tuple(map(packed, (b"lmtp", b"imap", b"pop3", b"mapi", b"loca")))  # first four bytes

_find_date = make_find(rb";")


@subroutine
def add_hop(work: Work, name: int, at: int, end: int) -> None:
    if work.hops == MAX_HOPS:
        return
    end = _find_date(work, at, end)
    count = split(work, plain_text(work, at, end, _HOP_BYTES), MAX_HOP_WORDS)
    if work.hops or not _is_delivery(work, count):
        work.hops += 1
        categories.enter(work, categories.SHAPES)
        add_outline(work, name, at, end)
        categories.enter(work, categories.HOPS)
        _add_words(work, name, count)


@inline
def _first_bytes(work: Work, index: int) -> int:
    start, end = word(work, index)
    return peek_lower(work, start, end - start)


@subroutine
def _is_delivery(work: Work, count: int) -> bool:
    """Whether the mail came from no other host, from loopback, or by a mailbox protocol."""
    if count == 0 or _first_bytes(work, 0) != _FROM:
        return True
    loopback, in_from = False, True
    for index in range(1, count):
        start, end = word(work, index)
        before = _first_bytes(work, index - 1)
        if before == _WITH and peek_lower(work, start, 4) in _DELIVERIES:
            return True
        in_from &= before != _BY
        # The last address counts: the client chooses the name before it.
        if in_from and peek_lower(work, start - 2, end - start + 2) == _LOOPBACK_6:
            loopback = True
        elif in_from and end - start >= len("1.1.1.1") and peek(work, start) <= ord("9"):
            loopback = peek_lower(work, start, 8) == _LOOPBACK
    return loopback


@subroutine
def _add_words(work: Work, name: int, count: int) -> None:
    name_hash = hash_span(work, name)
    index = 0
    while index < count:
        start, end = word(work, index)
        is_id = _first_bytes(work, index) == _ID
        if not is_id:
            add_hashed(work, name, name_hash, start, end)
        index += 1 + is_id
