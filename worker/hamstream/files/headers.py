"""A look at a mail's headers that needs no compiled kernel."""

import re

HEADER_NAME = rb"[!-9;-~]{1,100}:"
HEADER_VALUE = rb".*(?:\n[ \t].*)*+"
BYTE_ORDER_MARK = b"\xef\xbb\xbf"
MAX_BLOCK_BYTES = 256 * 1024

_START = re.compile(rb"(?:%b)?\s*" % BYTE_ORDER_MARK)
_END = re.compile(rb"\n\r?\n")


def header_block(raw: bytes) -> bytes:
    """The headers, each after a line feed."""
    start = match.end() if (match := _START.match(raw)) else 0
    end = _END.search(raw, start, MAX_BLOCK_BYTES)
    return b"\n" + raw[start : end.start() if end else MAX_BLOCK_BYTES]


def header_pattern(names: str) -> re.Pattern[bytes]:
    """Finds headers in a block, as name and value. `names` is a regular expression."""
    return re.compile(rb"\n(%b):(%b)" % (names.encode(), HEADER_VALUE), re.IGNORECASE)
