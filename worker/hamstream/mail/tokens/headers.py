"""Tokens for the headers that known.py lists. Any other header changes no token."""

from hamstream.mail.tokens import categories, known
from hamstream.mail.tokens.categories import Work
from hamstream.mail.tokens.hops import add_hop
from hamstream.mail.tokens.lookalikes import undo_lookalikes
from hamstream.mail.tokens.shapes import add_cases, add_outline
from hamstream.mail.tokens.subjects import without_tags
from hamstream.mail.tokens.text import plain_text, put
from hamstream.mail.tokens.words import add_words, split
from hamstream.mail.tokens.work import (
    MAX_ORDERED_HEADERS,
    TEXT_END,
    add_hashed,
    bounds,
    fixed,
    hash_span,
    hash_text,
    span,
)
from hamstream.native.jit import inline, subroutine
from hamstream.native.memory import BLOCK_BYTES, copy_block, make_find, poke8

MAX_HEADER_WORDS = 32
MAX_ORDER_RUN = 4  # neighbouring header names in one token

_NAME_BYTES = 32
_VALUE_BYTES = 1024
_HEADERS = fixed("headers:")

assert _NAME_BYTES <= BLOCK_BYTES  # a name is copied as one block
assert MAX_ORDERED_HEADERS + 3 <= categories.MAX_TOKENS  # room in `work.edges`

_find_colon = make_find(rb":", is_near=True)
_find_at_sign = make_find(rb"@")


@subroutine
def add_header(work: Work, at: int, end: int) -> None:
    value = _find_colon(work, at, end) + 1
    if value > min(end, at + _NAME_BYTES):
        return
    name, rule = span(at, value), known.meaning(hash_text(work, at, value))
    if rule & known.ORDER and work.headers < MAX_ORDERED_HEADERS:
        work.header_names[work.headers] = name
        work.headers += 1
    if rule & known.RECEIVED:
        add_hop(work, name, value, end)
    if rule & known.SUBJECT:
        value, end = without_tags(work, value, end)
    if rule & known.FROM:
        work.sender[0], work.sender[1] = value, end
    if rule & known.SHAPE:
        categories.enter(work, categories.SHAPES)
        add_outline(work, name, value, end)
        add_cases(work, name, value, end)
    if rule & known.DOMAIN:
        value = _find_at_sign(work, value, end)
    if rule & known.WORDS:
        categories.enter(work, _category(rule))
        start = plain_text(work, value, end, _VALUE_BYTES)
        count = split(work, start, MAX_HEADER_WORDS)
        if work.twin_at >= start:
            undo_lookalikes(work, count)
        add_words(work, name, 0, count)


@inline
def _category(rule: int) -> int:
    if rule & known.SUBJECT:
        return categories.SUBJECT
    return categories.TAIL if rule & known.RECIPIENT else categories.SENDER


@subroutine
def add_header_order(work: Work) -> None:
    """Note each short run in the list of header names, which starts with ^ and ends with $."""
    if work.headers == 0 or work.text_end + (work.headers + 1) * _NAME_BYTES >= TEXT_END:
        return
    categories.enter(work, categories.ORDER)
    prefix_hash = hash_span(work, _HEADERS)
    count = _list_names(work)
    for size in range(1, MAX_ORDER_RUN + 1):
        alone = size == 1  # ^ and $ say nothing by themselves
        for i in range(alone, count - size + 1 - alone):
            add_hashed(work, _HEADERS, prefix_hash, work.edges[i], work.edges[i + size] - 1)


@inline
def _list_names(work: Work) -> int:
    """Write `^,from,to,$,` and leave in `work.edges` where each item starts. Returns how many."""
    count: int = work.headers + 2
    work.edges[0] = work.text_end
    put(work, ord("^") | ord(",") << 8, 2)
    for i in range(work.headers):
        start, end = bounds(work.header_names[i])
        work.edges[i + 1] = work.text_end
        copy_block(work, work.text_end, start)
        work.text_end += end - start
        poke8(work, work.text_end - 1, ord(","))
    work.edges[count - 1] = work.text_end
    put(work, ord("$") | ord(",") << 8, 2)
    work.edges[count] = work.text_end
    return count
