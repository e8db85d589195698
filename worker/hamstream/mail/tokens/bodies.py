"""Tokens for the words of a mail's body.

Words that the reader sees are bare. Hidden words get a prefix, so they borrow nothing from what was
learned of the bare ones, and little room. They are never dropped, since we may be wrong about them.
"""

from hamstream.mail.tokens import categories
from hamstream.mail.tokens.categories import BODY_WORDS, HIDDEN_WORDS, Work
from hamstream.mail.tokens.lookalikes import undo_lookalikes
from hamstream.mail.tokens.text import aim_text, append, begin_text
from hamstream.mail.tokens.words import add_bare_words, add_words, split, word
from hamstream.mail.tokens.work import HIDDEN_TEXT, MOSTLY_HIDDEN, TEXT_END, add, fixed, hash_text
from hamstream.native.jit import inline, subroutine
from hamstream.native.memory import BLOCK_BYTES

MAX_PART_WORDS = 500
OPENING_WORDS = 10
CLOSING_WORDS = 30
RESERVED_WORDS = BODY_WORDS // 2  # of the body's room, which the later parts share evenly
FEWEST_HIDDEN_WORDS = 16  # the room for them, when the mail shows enough words

_BYTES_PER_WORD = 8
_OPENING, _CLOSING, _HIDDEN = fixed("opening:"), fixed("closing:"), fixed("hidden:")

assert 2 * (MAX_PART_WORDS + 1) + BLOCK_BYTES <= categories.MAX_TOKENS  # room in `work.edges`


@subroutine
def add_shown_words(work: Work, at: int, end: int, has_entities: bool, parts_left: int) -> None:
    """`parts_left` counts this part too."""
    categories.enter(work, categories.BODY)
    room = work.limit - work.count
    share = min(MAX_PART_WORDS, max(room - RESERVED_WORDS, room // parts_left))
    count = _read_words(work, at, end, has_entities, share)
    add_bare_words(work, min(count, share))
    categories.enter(work, categories.OPENING)
    add_words(work, _OPENING, 0, min(count, share, OPENING_WORDS))
    if count <= share:
        categories.enter(work, categories.CLOSING)
        add_words(work, _CLOSING, max(0, count - CLOSING_WORDS), count)


@subroutine
def add_hidden_words(work: Work, at: int, end: int, is_html: bool) -> None:
    """Those that the mail does not also show. Call it once the shown words are all noted."""
    categories.enter(work, categories.HIDDEN)
    first, stop = categories.start_of(categories.BODY), work.ends[categories.BODY]
    work.limit -= min(stop - first, HIDDEN_WORDS - FEWEST_HIDDEN_WORDS)
    if work.count >= work.limit:
        return
    wanted = 2 * (work.limit - work.count)
    count = min(_read_words(work, at, end, is_html, wanted), wanted)
    if count and is_html:
        work.traits |= HIDDEN_TEXT
    latest, unseen = first, 0
    for index in range(count):
        start, word_end = word(work, index)
        found = _search(work, hash_text(work, start, word_end), first, latest, stop)
        if found < stop:
            latest = found
        else:
            add(work, _HIDDEN, start, word_end)
            unseen += 1
            if work.count >= work.limit:
                break
    if unseen > stop - first:
        work.traits |= MOSTLY_HIDDEN


@inline
def _search(work: Work, hashed: int, first: int, latest: int, stop: int) -> int:
    """A token's place, or `stop`. An honest alternative has its next word soon after `latest`."""
    for place in range(latest, stop):
        if work.hashes[place] == hashed:
            return place
    for place in range(first, latest):
        if work.hashes[place] == hashed:
            return place
    return stop


@subroutine
def _read_words(work: Work, at: int, end: int, has_entities: bool, wanted: int) -> int:
    """Decode more text, doubling each time, until it has enough words: padding hides none."""
    start = begin_text(work, _BYTES_PER_WORD * max(wanted, 1))
    while True:
        at = append(work, at, end, has_entities)
        count = split(work, start, wanted + 1)  # the last word may be unfinished
        if count > wanted or at >= end or work.text_end >= TEXT_END:
            break
        aim_text(work, 2 * work.text_end - start)
    if work.twin_at >= start:
        undo_lookalikes(work, min(count, wanted))
    return count
