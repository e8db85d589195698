"""The value of a parameter that may come in pieces or percent-encoded (RFC 2231).

Pieces are joined in the order in which they were sent, and beat a plain value.
"""

from hamstream.mail.mime.fields import APOSTROPHE, next_parameter
from hamstream.mail.mime.limits import MAX_VALUE_BYTES
from hamstream.mail.mime.lines import find
from hamstream.mail.mime.quoted_printable import unquote
from hamstream.mail.mime.state import Reader, Span
from hamstream.native.jit import subroutine
from hamstream.native.memory import move, peek, poke, starts

FILE_NAME, CHARSET, BOUNDARY = range(3)
PERCENT, STAR = b"%*"


@subroutine
def _name_size(wanted: int, at: int, end: int) -> int:
    """The size of the wanted name if the span starts with it, else 0."""
    if wanted == CHARSET:
        return len("charset") * starts(at, end, "charset")
    if wanted == BOUNDARY:
        return len("boundary") * starts(at, end, "boundary")
    return len("filename") if starts(at, end, "filename") else len("name") * starts(at, end, "name")


@subroutine
def gather(r: Reader, to: int, value: Span, wanted: int) -> tuple[int, Span]:
    """Write a parameter of this header value at `to`. Returns its end and its charset."""
    start, limit, charset, in_pieces = to, to + MAX_VALUE_BYTES, (to, to), False
    at, end = value[0], min(value[1], value[0] + MAX_VALUE_BYTES)
    while at < end:
        (a, z), (first, last), at = next_parameter(at, end)
        size = _name_size(wanted, a, z)
        if size > 0 and starts(a + size, z, "*"):
            if not in_pieces:
                to, in_pieces = start, True
                mark = find(first, last, APOSTROPHE)
                second_mark = find(min(mark + 1, last), last, APOSTROPHE)
                if peek(z - 1) == STAR and second_mark < last:
                    charset, first = (first, mark), second_mark + 1
            if peek(z - 1) == STAR:
                to = unquote(r, to, first, last, PERCENT)
            else:
                to = move(to, first, last)
        elif to == start and 0 < size == z - a:
            while first < last and to < limit:
                first += starts(first, last, '\\"') | starts(first, last, "\\\\")
                poke(to, peek(first))
                to, first = to + 1, first + 1
    return to, charset
