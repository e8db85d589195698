"""Tokenizes one parsed mail, section by section. No section reaches past the mail's end."""

from hamstream.mail import parsed
from hamstream.mail.tokens import categories
from hamstream.mail.tokens.alternatives import ALTERNATIVE, mark_alternatives, section
from hamstream.mail.tokens.bodies import add_hidden_words, add_shown_words
from hamstream.mail.tokens.categories import Work
from hamstream.mail.tokens.headers import add_header, add_header_order
from hamstream.mail.tokens.links import (
    HTML_TEXT,
    PLAIN_TEXT,
    forget_links,
    note_shown_links,
    note_unseen_links,
)
from hamstream.mail.tokens.markup import begin_mail, read_html
from hamstream.mail.tokens.text import plain_text
from hamstream.mail.tokens.urls import add_links, add_suffixes
from hamstream.mail.tokens.words import split, word
from hamstream.mail.tokens.work import (
    HIDDEN,
    MOST_COUNTED,
    SOURCE,
    TEXT,
    add,
    add_span,
    damage_name,
    fixed,
    number_name,
    trait_name,
)
from hamstream.native.jit import inline, subroutine
from hamstream.native.memory import low_bytes, make_find, peek8

MAX_FILE_NAME_WORDS = 8

_FILE_NAME_BYTES = 512
_PART, _ATTACHMENT, _FILE = fixed("part:"), fixed("attachment:"), fixed("file:")
_HOPS, _LINKS = fixed("hops:"), fixed("links:")
_DAMAGE, _TRAIT = fixed("damage:"), fixed("trait:")

_find_unprintable = make_find(rb"[^!-~]", is_near=True)


@subroutine
def read_mail(work: Work, end: int) -> None:
    """Note the tokens of the mail that lies from SOURCE to `end`."""
    categories.clear(work)
    work.traits = work.hops = work.headers = work.run_end = work.twin_at = 0
    work.sender[0] = work.sender[1] = 0
    forget_links(work)
    work.text_end = TEXT
    begin_mail(work)
    parts_left, first_alternative = mark_alternatives(work, end)
    at = SOURCE + 4
    while at + parsed.SECTION_HEAD_BYTES <= end:
        kind, start, at = section(work, at, end)
        if kind == parsed.HEADER:
            add_header(work, start, at)
        elif kind in (parsed.TEXT, parsed.HTML):
            _add_body(work, start, at, kind == parsed.HTML, parts_left)
            parts_left -= 1
        elif kind == parsed.PART:
            _add_part(work, start, at)
        elif kind == parsed.ATTACHMENT:
            _add_attachment(work, start, at)
    _add_unseen(work, first_alternative, end)
    add_header_order(work)
    _add_summary(work, add_links(work), low_bytes(peek8(work, SOURCE), 4))


@inline
def _add_body(work: Work, at: int, end: int, is_html: bool, parts_left: int) -> None:
    if is_html:
        shown = work.shown_end
        read_html(work, at, end)
        note_unseen_links(work, at, end, HTML_TEXT)
        at, end = shown, work.shown_end
    note_shown_links(work, at, end, HTML_TEXT if is_html else PLAIN_TEXT)
    add_shown_words(work, at, end, is_html, parts_left)


@inline
def _add_unseen(work: Work, at: int, end: int) -> None:
    """The hidden text of HTML parts, and then the alternatives from `at` on."""
    if work.hidden_end > HIDDEN:
        add_hidden_words(work, HIDDEN, work.hidden_end, True)
    while at + parsed.SECTION_HEAD_BYTES <= end:
        kind, start, at = section(work, at, end)
        if kind == ALTERNATIVE:
            note_unseen_links(work, start, at, PLAIN_TEXT)
            add_hidden_words(work, start, at, False)


@subroutine
def _add_part(work: Work, at: int, end: int) -> None:
    categories.enter(work, categories.STRUCTURE)
    while at < end:
        stop = _find_unprintable(work, at, end)
        add(work, _PART, at, stop)
        at = stop + 1


@subroutine
def _add_attachment(work: Work, at: int, end: int) -> None:
    categories.enter(work, categories.STRUCTURE)
    type_end = _find_unprintable(work, at, end)
    add(work, _ATTACHMENT, at, type_end)
    name = plain_text(work, type_end, end, _FILE_NAME_BYTES)
    for index in range(split(work, name, MAX_FILE_NAME_WORDS)):
        start, stop = word(work, index)
        add_suffixes(work, _FILE, start, stop)


@subroutine
def _add_summary(work: Work, links: int, damage: int) -> None:
    categories.enter(work, categories.SUMMARY)
    if work.headers or work.hops:
        add_span(work, _HOPS, number_name(min(work.hops, MOST_COUNTED)))
        add_span(work, _LINKS, number_name(min(links, MOST_COUNTED)))
    for bit in range(32):
        if damage >> bit & 1:
            add_span(work, _DAMAGE, damage_name(bit))
        if work.traits >> bit & 1:
            add_span(work, _TRAIT, trait_name(bit))
