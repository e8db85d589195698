"""The charsets that are read, by number: tables for single-byte ones, Python's codecs for the rest.

A name from a mail is only ever looked up in our own table, so it can neither reach a codec
that is not a charset nor grow the codec registry's cache.
"""

import codecs

import numpy as np

from hamstream.mail.mime import charset_labels as labels
from hamstream.mail.mime.lines import find, lower
from hamstream.native.jit import subroutine
from hamstream.native.memory import equals, peek, starts

_LABELS = labels.SINGLE_BYTE | labels.UTF8 | labels.MULTI_BYTE | labels.SHIFTING | labels.WIDE
# A charset's number is its place here. Kernels tell the groups apart by their order.
CODECS = list(_LABELS)
WESTERN, UTF8, UTF16, UTF32 = map(CODECS.index, ("cp1252", "utf_8", "utf_16", "utf_32"))
FIRST_SHIFTING, UNKNOWN = CODECS.index(next(iter(labels.SHIFTING))), -1
JIS, ESCAPE = CODECS.index("iso2022_jp_ext"), 0x1B

KEY_BASE, KEY_MASK = 131, (1 << 55) - 1


def _key(name: str) -> int:
    """The number that `charset_named` works out for this name."""
    key = 0
    for character in filter(str.isalnum, name):
        key = (key * KEY_BASE + ord(character)) & KEY_MASK
    return key


def _numbers_by_key() -> list[tuple[int, int]]:
    return sorted(
        (_key(name), number)
        for number, (codec, names) in enumerate(_LABELS.items())
        for name in (codec, *names.split())
    )


KEYS, NUMBERS = np.array(_numbers_by_key(), np.int64).T.copy()
# The code points of bytes 128 to 255, for each single-byte charset; U+FFFD where it has none.
HIGH_HALVES = np.array(
    [list(map(ord, bytes(range(128, 256)).decode(name, "replace"))) for name in CODECS[:UTF8]],
    np.uint16,
)


@subroutine
def charset_named(at: int, end: int) -> int:
    """Case, punctuation, a leading "x-" and a language after "*" do not count."""
    # Worth the shortcut: a header may name these in each of its words.
    if at >= end or equals(at, end, "utf-8") or equals(at, end, "us-ascii"):
        return UTF8
    key = 0
    at += 2 * starts(at, end, "x-")
    while at < end and not starts(at, end, "*"):
        byte = lower(peek(at))
        if 0x30 <= byte <= 0x39 or 0x61 <= byte <= 0x7A:
            key = (key * KEY_BASE + byte) & KEY_MASK
        at += 1
    row, rows = 0, len(KEYS)
    while rows > 1:
        half = rows >> 1
        row += half * (KEYS[row + half] <= key)
        rows -= half
    return NUMBERS[row] if KEYS[row] == key else UNKNOWN


@subroutine
def is_legacy(charset: int) -> bool:
    """Whether it is ASCII below 128, as UTF-8 is, and has its own use for the other bytes."""
    return UNKNOWN < charset < FIRST_SHIFTING and charset != UTF8


@subroutine
def shifts_to_jis(at: int, end: int) -> bool:
    """Whether the first escape is one by which ISO-2022-JP turns to Japanese."""
    at = find(at, end, ESCAPE)
    return starts(at, end, "\x1b$B") | starts(at, end, "\x1b$@") | starts(at, end, "\x1b(J")


WAS_CUT, HAD_BAD_BYTES = 1, 2


def transcode(charset: int, room: int, data: bytes) -> bytes:
    """At most `room` bytes of UTF-8, then one byte with WAS_CUT and HAD_BAD_BYTES."""
    codec, outcome = CODECS[charset], 0
    if charset == UTF16 and data[:2] not in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        codec = "utf_16_le" if data[1::2].count(0) > data[::2].count(0) else "utf_16_be"
    try:
        text = data.decode(codec)
    except UnicodeError:
        text, outcome = data.decode(codec, "replace"), HAD_BAD_BYTES
    utf8 = text.removeprefix("\ufeff").encode(errors="replace")
    if len(utf8) > room:
        utf8 = utf8[:room].decode(errors="ignore").encode()
        outcome |= WAS_CUT
    return utf8 + bytes([outcome])
