"""Source bytes to plain text: characters folded, entities decoded, bad UTF-8 made a space.

Text is appended at `work.text_end`. It is valid UTF-8 in which every byte beyond ASCII belongs to
a letter. Chinese, Japanese and Thai come out as overlapping words of two letters.
"""

import numpy as np

from hamstream.mail.tokens.categories import Work
from hamstream.mail.tokens.known import accent_key, meaning
from hamstream.mail.tokens.letters import TABLE_END, UNSPACED, folded
from hamstream.mail.tokens.twins import twin
from hamstream.mail.tokens.work import (
    EMOJI,
    INVISIBLE_CHARACTER,
    STYLED_LETTER,
    TEXT,
    TEXT_END,
    TWINS,
    hash_text,
)
from hamstream.native.jit import inline, subroutine, table
from hamstream.native.memory import (
    BLOCK_BYTES,
    copy_block,
    lowest_bit,
    make_find,
    make_match,
    packed,
    peek,
    peek_lower,
    poke8,
)

SPACE, _NUMBER_SIGN, _SEMICOLON = b" #;"
_ACCENTS, _ACCENTS_END = 0x300, 0x370
# Hangul: a syllable's code counts through its first consonant, vowel and last consonant, if any.
_FIRSTS, _VOWELS, _LASTS, _JAMO_END, _SYLLABLES = 0x1100, 0x1161, 0x11A7, 0x11C3, 0xAC00
_FIRST_COUNT, _VOWEL_COUNT, _LAST_COUNT = 19, 21, 28
_VOICING_MARKS = packed("\u3099".encode()), packed("\u309a".encode())
_STYLED = 0x250  # from here on, whatever folds to an ASCII letter is a styled form of it
_DINGBATS, _DINGBATS_END, _PICTURES = 0x2600, 0x27C0, 0x1F000
_HAN_END = 0x40000  # between TABLE_END and here are rare Han letters, each a word of its own
_TAGS, _TAGS_END = 0xE0000, 0xE1000  # invisible tag characters and variation selectors
_NO_CHARACTER = 0x110000
_MAX_ENTITY_BYTES = 32
_MAX_OLD_ENTITY_BYTES = 7

_special = make_match(rb"[&\x80-\xff]")
_find_name_end = make_find(rb"[^0-9a-z]", is_near=True)
# Browsers read &#128; to &#159; as windows-1252.
_windows = table(lambda: np.array([*map(ord, bytes(range(128, 160)).decode("cp1252", "replace"))]))
digit = table(lambda: np.array(["0123456789abcdef".find(chr(i).lower()) for i in range(256)]))


@inline
def begin_text(work: Work, size: int) -> int:
    """Start a new text of about `size` bytes after a space, and return where."""
    put(work, SPACE, 1)
    start: int = work.text_end
    aim_text(work, start + size)
    return start


@inline
def aim_text(work: Work, goal: int) -> None:
    work.text_goal = min(goal, TEXT_END)


@inline
def put(work: Work, value: int, size: int) -> None:
    if work.text_end < TEXT_END:
        poke8(work, work.text_end, value)
        work.text_end += size


@inline
def append(work: Work, at: int, end: int, is_html: bool) -> int:
    """Returns where it stopped: at `end`, or sooner once the text has reached its goal."""
    while at < end and work.text_end < work.text_goal:
        plain = min(lowest_bit(_special(work, at)), end - at)
        copy_block(work, work.text_end, at)
        work.text_end += plain
        at += plain
        if plain < BLOCK_BYTES and at < end:
            at = _append_special(work, at, end, is_html)
    return at


@subroutine
def plain_text(work: Work, at: int, end: int, size: int) -> int:
    """Begin a new text with about `size` bytes from this source, and return where."""
    start = begin_text(work, size)
    append(work, at, end, False)
    return start


@subroutine
def _append_special(work: Work, at: int, end: int, is_html: bool) -> int:
    while True:
        if peek(work, at) >= 0x80:
            code, at = _decode(work, at)
        elif is_html:
            code, at = entity(work, at, end)
        else:
            code, at = peek(work, at), at + 1
        if _ACCENTS <= code < _ACCENTS_END or _VOWELS <= code < _JAMO_END:
            code = _join_accent(work, code)
        _put_character(work, code)
        if at >= end or peek(work, at) < 0x80 or work.text_end >= work.text_goal:
            return at


@inline
def _decode(work: Work, at: int) -> tuple[int, int]:
    """A code point and where it ends. A zero byte follows the mail, which stops this."""
    lead = peek(work, at)
    if not 0xC2 <= lead <= 0xF4:
        return SPACE, at + 1
    size = 2 + (lead >= 0xE0) + (lead >= 0xF0)
    code = lead & (0x7F >> size)
    for i in range(1, size):
        following = peek(work, at + i)
        if following & 0xC0 != 0x80:
            return SPACE, at + i
        code = code << 6 | following & 0x3F
    return code, at + size


@subroutine
def entity(work: Work, at: int, end: int) -> tuple[int, int]:
    """The code point that starts with the "&" here, and where it ends."""
    if peek(work, at + 1) == _NUMBER_SIGN:
        code, stop = _number(work, at + 2)
        stop += peek(work, stop) == _SEMICOLON
    else:
        stop = _find_name_end(work, at + 1, min(end, at + _MAX_ENTITY_BYTES)) + 1
        code = meaning(hash_text(work, at, stop))
        while code == 0 and stop > at + 3:  # the oldest names need no ";", as in "&nbspword"
            stop = min(stop - 1, at + _MAX_OLD_ENTITY_BYTES)
            code = meaning(hash_text(work, at, stop))
    return (code, stop) if code else (peek(work, at), at + 1)


@inline
def _number(work: Work, at: int) -> tuple[int, int]:
    base = 16 if peek_lower(work, at, 1) == ord("x") else 10
    at += base == 16
    code, first = 0, at
    while 0 <= digit(peek(work, at)) < base:
        code = min(code * base + digit(peek(work, at)), _NO_CHARACTER)
        at += 1
    if code == 0 and at > first:
        return SPACE, at
    return (_windows(code - 128) if 128 <= code < 160 else code), at


@subroutine
def _join_accent(work: Work, accent: int) -> int:
    """Take back the last letter if the two make one. Returns the character to put."""
    start = work.text_end - 1
    while peek(work, start) & 0xC0 == 0x80:
        start -= 1
    letter = peek_lower(work, start, 1) if peek(work, start) < 0x80 else _decode(work, start)[0]
    both = meaning(accent_key(letter, accent)) if accent < _VOWELS else _syllable(letter, accent)
    if both:
        work.text_end = start
    return both or accent


@inline
def _syllable(letter: int, jamo: int) -> int:
    """The Hangul syllable that the two make, or 0."""
    first, vowel, index = letter - _FIRSTS, jamo - _VOWELS, letter - _SYLLABLES
    if 0 <= first < _FIRST_COUNT and vowel < _VOWEL_COUNT:
        return _SYLLABLES + (first * _VOWEL_COUNT + vowel) * _LAST_COUNT
    is_open = 0 <= index < _FIRST_COUNT * _VOWEL_COUNT * _LAST_COUNT and index % _LAST_COUNT == 0
    return letter + jamo - _LASTS if is_open and jamo > _LASTS else 0


@inline
def _put_character(work: Work, code: int) -> None:
    looks = twin(code) if code < TABLE_END else 0
    poke8(work, work.text_end + (TWINS - TEXT), looks)
    if looks:
        work.twin_at = work.text_end
    if code >= TABLE_END:
        if code < _HAN_END:
            tail = (code >> 12 & 0x3F) | (code >> 6 & 0x3F) << 8 | (code & 0x3F) << 16
            put(work, SPACE | 0x808080F0 << 8 | tail << 16 | SPACE << 40, 6)
        elif not _TAGS <= code < _TAGS_END:
            put(work, SPACE, 1)
        return
    letter = folded(code)
    work.traits |= _traits(code, letter)
    if letter >= UNSPACED:
        _put_unspaced(work, letter - UNSPACED)
    else:
        put(work, letter, (letter > 0) + (letter > 0xFF) + (letter > 0xFFFF) + (letter > 0xFFFFFF))


@inline
def _traits(code: int, letter: int) -> int:
    invisible = letter == 0
    styled = code >= _STYLED and ord("a") <= letter | 0x20 <= ord("z")
    emoji = letter == SPACE and (_DINGBATS <= code < _DINGBATS_END or code >= _PICTURES)
    return invisible * INVISIBLE_CHARACTER | styled * STYLED_LETTER | emoji * EMOJI


@inline
def _put_unspaced(work: Work, letter: int) -> None:
    end = work.text_end
    if end != work.run_end:
        put(work, SPACE | letter << 8 | SPACE << 32, 5)
    elif end < TEXT_END:
        previous = peek_lower(work, end - 4, 3)
        voiced = meaning(accent_key(previous, letter)) if letter in _VOICING_MARKS else 0
        # A run's first letter stands alone only if none follows.
        if voiced or peek(work, end - 5) == SPACE:
            work.text_end = end - 4
        if voiced:
            put(work, voiced | SPACE << 24, 4)
        else:
            put(work, previous | letter << 24 | SPACE << 48, 7)
    work.run_end = work.text_end
