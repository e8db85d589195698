"""A parsed mail: what the MIME reader writes, the tokenizer reads and the journal stores.

One mail is `damage` (u32), then sections of `kind` (u8), `length` (u32) and that many bytes of
UTF-8. Integers are little-endian. This is a stored format: add to it, never renumber it.
"""

import enum
import functools
import struct
from collections.abc import Iterator

HEADER = 1  # b"name:value": the name in lower case; the value unfolded, decoded and trimmed
TEXT = 2  # a text part, with LF line ends
HTML = 3  # an HTML part's source, with LF line ends
PART = 4  # b"type\ncharset\ntransfer encoding" of a MIME part or container, in lower case
ATTACHMENT = 5  # b"type\nfile name" of a part that is not text, or is text sent as a file

MAX_PARSED_BYTES = 1024 * 1024
_SECTION_HEAD = struct.Struct("<BI")
SECTION_HEAD_BYTES = _SECTION_HEAD.size


class Damage(enum.IntFlag):
    """What was broken or past a limit. A verdict shows the names in lower case."""

    TOO_LARGE = 1 << 0
    UNKNOWN_CHARSET = 1 << 1
    BAD_BYTES = 1 << 2
    BAD_HEADER = 1 << 3
    NO_HEADERS = 1 << 4
    BAD_BASE64 = 1 << 5
    BAD_QUOTED_PRINTABLE = 1 << 6
    UNKNOWN_ENCODING = 1 << 7
    MISSING_BOUNDARY = 1 << 8
    UNCLOSED_MULTIPART = 1 << 9
    HEADERS_CUT = 1 << 10
    TEXT_CUT = 1 << 11
    TOO_MANY_PARTS = 1 << 12
    TOO_DEEP = 1 << 13
    TOO_COMPLEX = 1 << 14


@functools.lru_cache(maxsize=1024)
def _codes(damage: int) -> tuple[str, ...]:
    return tuple(str(flag.name).lower() for flag in Damage(damage))


def damage_codes(damage: int) -> list[str]:
    return list(_codes(damage))


def sections(mail: bytes) -> Iterator[tuple[int, bytes]]:
    at = 4
    while at < len(mail):
        kind, length = _SECTION_HEAD.unpack_from(mail, at)
        at += SECTION_HEAD_BYTES + length
        yield kind, mail[at - length : at]


def is_sound(mail: bytes) -> bool:
    """Whether bytes from outside keep this format, and so are safe to hand to a kernel."""
    if not 4 <= len(mail) <= MAX_PARSED_BYTES:
        return False
    size = 4
    try:
        for kind, content in sections(mail):
            if not HEADER <= kind <= ATTACHMENT or not _has_its_fields(kind, content.decode()):
                return False
            size += SECTION_HEAD_BYTES + _SECTION_HEAD.unpack_from(mail, size)[1]
    except struct.error, UnicodeDecodeError:
        return False
    return size == len(mail)


def _has_its_fields(kind: int, content: str) -> bool:
    if kind == HEADER:
        return content.find(":") > 0
    return content.count("\n") >= {PART: 2, ATTACHMENT: 1}.get(kind, 0)


def header_values(mail: bytes, *names: str) -> list[str]:
    """The first value of each named header, in the order asked; "" for one that is absent."""
    found: dict[bytes, bytes] = {}
    for kind, content in sections(mail):
        if kind == HEADER:
            name, _, value = content.partition(b":")
            found.setdefault(name, value)
    return [found.get(name.lower().encode(), b"").decode() for name in names]
