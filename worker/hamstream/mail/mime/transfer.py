"""A part's transfer encoding, undone in place: the result is never longer than its source."""

from hamstream.mail.mime.base64 import EQUALS, decode_base64
from hamstream.mail.mime.quoted_printable import unquote
from hamstream.mail.mime.state import Reader
from hamstream.native.jit import subroutine
from hamstream.native.memory import equals

PLAIN, BASE64, QUOTED, UNKNOWN = range(4)


@subroutine
def encoding_of(r: Reader) -> int:
    start, end = r.encoding_start, r.encoding_end
    if equals(start, end, "base64"):
        return BASE64
    if equals(start, end, "quoted-printable"):
        return QUOTED
    is_plain = equals(start, end, "7bit") | equals(start, end, "8bit")
    return PLAIN if is_plain | equals(start, end, "binary") | (start == end) else UNKNOWN


@subroutine
def decoding_work(r: Reader, size: int) -> int:
    """The most that `decode_body` may cost, in the units of MAX_WORK."""
    encoding = encoding_of(r)
    return size if encoding == QUOTED else size // 4 if encoding == BASE64 else 0


@subroutine
def decode_body(r: Reader, start: int, end: int, is_read: bool) -> int:
    """Undo the current part's transfer encoding. Returns the new end.

    A footer on the last line of base64 is looked for only if the content `is_read`. Other content
    is only hashed, and stored fingerprints have such a footer in them.
    """
    encoding = encoding_of(r)
    if encoding == BASE64:
        return decode_base64(r, start, end, is_read)
    if encoding == QUOTED:
        return unquote(r, start, start, end, EQUALS)
    return end
