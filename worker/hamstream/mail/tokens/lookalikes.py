"""Words that mix scripts are spelled again in one, as the reader takes them.

A word mixes scripts if it goes from one to another with no joiner, so `PDF-файл` does not. It
becomes Latin if each of its other letters has a Latin twin, or else Greek or Cyrillic in the same
way. If both would do, the other words of the text decide. They also decide whether a word such as
`сору`, all twins, is a disguise.
"""

import numpy as np

from hamstream.mail.tokens.categories import Work
from hamstream.mail.tokens.text import SPACE, put
from hamstream.mail.tokens.twins import native_twin
from hamstream.mail.tokens.words import word
from hamstream.mail.tokens.work import MAX_VALUE_BYTES, MIXED_SCRIPTS, TEXT, TEXT_END, TWINS
from hamstream.native.jit import inline, subroutine
from hamstream.native.memory import low_bytes, peek, peek8

_LATIN, _NO_LETTER = 0, -1
_MAX_WORD_BYTES = 3 * MAX_VALUE_BYTES


@subroutine
def undo_lookalikes(work: Work, count: int) -> None:
    """For the first `count` words of the latest text, if `work.twin_at` lies in it."""
    mixed = foreign = 0
    for index in range(count):
        _, is_mixed, looks_latin = _examine(work, index)
        mixed += is_mixed
        foreign += not looks_latin
    if mixed:
        work.traits |= MIXED_SCRIPTS
    for index in range(count if mixed else 0):
        script, is_mixed, looks_latin = _examine(work, index)
        is_native = is_mixed and (not looks_latin or 2 * foreign > count)
        if is_native and _respell(work, index, script):
            continue
        if script != _LATIN and looks_latin and (is_mixed or mixed > foreign):
            _respell(work, index, _LATIN)


@inline
def _letter(work: Work, at: int) -> tuple[int, int, int]:
    """A character's script, the Latin letter that it is or looks like, and its size."""
    lead = peek(work, at)
    if lead < 0x80:
        return (_LATIN if ord("a") <= lead | 0x20 <= ord("z") else _NO_LETTER), lead | 0x20, 1
    twin = at + (TWINS - TEXT)
    return peek(work, twin + 1), peek(work, twin), 2 + (lead >= 0xE0) + (lead >= 0xF0)


@subroutine
def _examine(work: Work, index: int) -> tuple[int, bool, bool]:
    """The word's last script other than Latin, whether it mixes scripts, and if it looks Latin."""
    at, end = word(work, index)
    found, before, is_mixed, looks_latin = _LATIN, _NO_LETTER, False, True
    while at < end:
        script, latin, size = _letter(work, at)
        is_mixed |= script != before and min(script, before) >= _LATIN
        if script > _LATIN:
            found = script
            looks_latin &= latin != 0
        if not ord("0") <= peek(work, at) <= ord("9"):
            before = script
        at += size
    return found, is_mixed, looks_latin


@subroutine
def _respell(work: Work, index: int, wanted: int) -> bool:
    """Append the word in this script and use that, if each of its letters has a twin there."""
    at, end = word(work, index)
    if end - at > _MAX_WORD_BYTES or work.text_end + 3 * _MAX_WORD_BYTES >= TEXT_END:
        return False
    put(work, SPACE, 1)
    start = work.text_end
    while at < end:
        script, latin, size = _letter(work, at)
        if script in (wanted, _NO_LETTER):
            letter, length = low_bytes(peek8(work, at), size), size
        elif wanted == _LATIN:
            letter, length = latin, 1
        else:
            letter, length = native_twin(wanted << 8 | latin), 2
        if not letter:
            return False
        put(work, letter, length)
        at += size
    work.edges[np.uint64(2 * index)], work.edges[np.uint64(2 * index + 1)] = start, work.text_end
    return True
