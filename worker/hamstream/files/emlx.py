"""Apple Mail's .emlx: a line with the mail's length, the mail, and a property list with flags."""

import re

from hamstream.files.headers import HEADER_NAME
from hamstream.files.roles import DELETED, DRAFT, FLAGGED_AS_JUNK, Mark

LENGTH_LINE = re.compile(rb"(\d{1,10}) *\r?\n(?=%b|From )" % HEADER_NAME)

_PLIST = re.compile(rb"\s*(?:<\?xml|<plist|\Z)")
_FLAGS = re.compile(rb"<key>flags</key>\s*<integer>(-?\d{1,20})<")
_DELETED, _DRAFT, _JUNK, _NOT_JUNK = 1 << 1, 1 << 6, 1 << 24, 1 << 25


def read_emlx(data: bytes) -> tuple[bytes, Mark | None]:
    """The mail and its mark. Raises ValueError if the end of the mail cannot be found."""
    if not (length := LENGTH_LINE.match(data)):
        raise ValueError("not an .emlx file")
    end = length.end() + int(length[1])
    if end > len(data) or not _PLIST.match(data, end):
        # The length is wrong once the file was edited, or its line ends were converted.
        end = data.rfind(b"<?xml")
        if end < 0 or not data.rstrip().endswith(b"</plist>"):
            raise ValueError("an .emlx file that is cut short")
    flags = int(match[1]) if (match := _FLAGS.search(data, end)) else 0
    return data[length.end() : end], _mark(flags)


def _mark(flags: int) -> Mark | None:
    if flags & _DELETED:
        return DELETED
    if flags & _DRAFT:
        return DRAFT
    return FLAGGED_AS_JUNK if flags & _JUNK and not flags & _NOT_JUNK else None
