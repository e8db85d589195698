"""What each character beyond ASCII becomes: a plain lower-case form, a space, or nothing.

Only Unicode 3.2, which every Python ships unchanged, and the ranges below are used, so that
hashes do not depend on the Python version. Later characters outside these ranges are letters.
"""

import unicodedata
from collections.abc import Iterator
from unicodedata import ucd_3_2_0 as ucd

import numpy as np
from numpy.typing import NDArray

from hamstream.native.jit import table
from hamstream.native.memory import packed

TABLE_END = 0x20000
UNSPACED = 0xFF << 24  # marks a three-byte letter of a script that has no spaces


def _codes(*ranges: tuple[int, int]) -> frozenset[int]:
    return frozenset(code for low, high in ranges for code in range(low, high + 1))


# Format characters, fillers, variation selectors, and accents that joined no letter.
_INVISIBLE = _codes(
    *((0xAD, 0xAD), (0x300, 0x36F), (0x600, 0x605), (0x61C, 0x61C), (0x640, 0x640)),
    *((0x890, 0x891), (0x8E2, 0x8E2), (0x115F, 0x1160), (0x17B4, 0x17B5), (0x180B, 0x180F)),
    *((0x1AB0, 0x1AFF), (0x1DC0, 0x1DFF), (0x200B, 0x200F), (0x2060, 0x206F), (0x20D0, 0x20FF)),
    *((0x3164, 0x3164), (0xFE00, 0xFE0F), (0xFE20, 0xFE2F), (0xFFA0, 0xFFA0), (0xFFF0, 0xFFFB)),
    *((0x110BD, 0x110BD), (0x110CD, 0x110CD), (0x13430, 0x1343F), (0x1BCA0, 0x1BCA3)),
)
_SYMBOLS = _codes((0x2000, 0x2BFF), (0x2E00, 0x2E7F), (0xFE10, 0xFE1F), (0x1F000, 0x1FFFF))
# Thai and Lao, Myanmar, Khmer, kana, Han
_UNSPACED = _codes(
    *((0xE00, 0xEFF), (0x1000, 0x109F), (0x1780, 0x17FF)),
    *((0x3005, 0x3007), (0x3040, 0x30FF), (0x3400, 0x9FFF), (0xF900, 0xFAFF)),
)
# Squared and circled capitals, A to Z from each of these.
_ALPHABETS = (0x1F130, 0x1F150, 0x1F170)
# Raised and lowered letters from after Unicode 3.2. Unicode never changes what one stands for.
_RAISED = _codes((0x1D2C, 0x1D6A), (0x1D9B, 0x1DBF), (0x2090, 0x209C), (0x2C7C, 0x2C7D))
# Latin letters that are another form of a plain one.
_SMALL_CAPITALS = dict(
    zip("ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘꞯʀꜱᴛᴜᴠᴡʏᴢɑɡ", "abcdefghijklmnopqrstuvwyzag", strict=True)
)
_SPECIAL = {
    **_SMALL_CAPITALS,
    **{chr(start + i): chr(ord("A") + i) for start in _ALPHABETS for i in range(26)},
    "‘": "'",
    "’": "'",
    "ʼ": "'",
    "‐": "-",
    "‑": "-",
    "İ": "I",
    "ς": "σ",
    "\U0001d4c1": "l",
    "\U0001d6a4": "i",
    "\U0001d6a5": "j",
}


def fold_case(letter: str) -> str:
    """Unicode never changes a case pair once both of its letters exist."""
    if letter.isascii() or ucd.category(letter) not in ("Lu", "Lt"):
        return letter
    lower = letter.lower()
    return lower if len(lower) == 1 and ucd.category(lower) == "Ll" else letter


def fold(character: str) -> str:
    if ord(character) in _RAISED:
        character = unicodedata.normalize("NFKC", character)
    category = ucd.category(character)
    if character in _SPECIAL:
        return _SPECIAL[character]
    if category == "Cf" or ord(character) in _INVISIBLE:
        return ""
    if category == "Cn":
        return " " if ord(character) in _SYMBOLS else character
    plain = ucd.normalize("NFKC", character)
    if category[0] in "LM" or category == "Nd":
        fits = len(plain) == 1 or plain.isascii()
        return "".join(map(fold_case, plain if fits else character))
    return plain if len(plain) == 1 and plain.isascii() else " "


def _entry(character: str) -> int:
    plain = fold(character)
    unspaced = len(plain) == 1 and ord(plain) in _UNSPACED
    return packed(plain.encode()) | (UNSPACED if unspaced else 0)


def compositions() -> Iterator[tuple[int, int, int]]:
    """Each letter, combining accent, and the one letter that the two make, in lower case."""
    for code in range(0xC0, 0x2000):
        parts = ucd.decomposition(chr(code)).split()
        if len(parts) == 2 and parts[0][0] != "<" and ucd.category(chr(code)) == "Ll":
            yield int(parts[0], 16), int(parts[1], 16), code
    for code in range(0x3040, 0x3100):  # kana are joined once folded, so as packed UTF-8
        kana, *marks = list(ucd.normalize("NFD", chr(code)))
        if marks:
            yield packed(kana.encode()), packed(marks[0].encode()), packed(chr(code).encode())


@table
def folded() -> NDArray[np.uint32]:
    """Code point -> up to four bytes of UTF-8."""
    return np.array([_entry(chr(code)) for code in range(TABLE_END)], np.uint32)
