"""Splits a multipart at its boundary. `r.open` is the stack of multiparts being read."""

from hamstream.mail.mime.limits import PART_WORK
from hamstream.mail.mime.lines import make_find, next_line, trim
from hamstream.mail.mime.state import Reader, Span
from hamstream.mail.parsed import Damage
from hamstream.native.jit import subroutine
from hamstream.native.memory import differ, starts

MISSING_BOUNDARY, UNCLOSED_MULTIPART = int(Damage.MISSING_BOUNDARY), int(Damage.UNCLOSED_MULTIPART)

_find_dash_line, _find_dashes = make_find(b"\n", b"-"), make_find(b"-", b"-")


@subroutine
def _next_dashes(r: Reader, at: int, end: int) -> int:
    """The next line that starts with two dashes, else `end`. A line starts at `at`."""
    while at < end and r.work_left > 0:
        r.work_left -= 3
        if starts(at, end, "--"):
            return at
        line = _find_dash_line(at, end) + 1
        r.work_left -= (line - at) >> 5
        at = line
    return end


@subroutine
def _next_delimiter(r: Reader, boundary: Span, at: int, end: int) -> tuple[int, int, bool]:
    """The next delimiter's line, and whether it closes the multipart; else `end`."""
    size = boundary[1] - boundary[0]
    while at < end:
        line = _next_dashes(r, at, end)
        at = next_line(line, end)
        r.work_left -= (at - line) >> 4
        rest = line + 2 + size
        if rest <= at and not differ(line + 2, boundary[0], size):
            closes = starts(rest, at, "--")
            if trim(rest + 2 * closes, at)[0] == at:
                return line, at, closes
    return end, end, False


@subroutine
def _guess_boundary(r: Reader, at: int, end: int) -> Span:
    """The first line of dashes that a part's header follows."""
    while at < end:
        line = _next_dashes(r, at, end)
        at = next_line(line, end)
        if starts(at, end, "content-"):
            return trim(line + 2, at)
    return end, end


@subroutine
def open_multipart(r: Reader, boundary: Span, start: int, end: int, depth: int) -> bool:
    """Push a multipart, if any part can be found in it."""
    for attempt in range(2):
        if attempt > 0:
            r.damage |= MISSING_BOUNDARY
            boundary = _guess_boundary(r, start, end)
        if boundary[0] == boundary[1]:
            continue
        line, first_part, closes = _next_delimiter(r, boundary, start, end)
        if line < end and not closes:
            multipart = r.open[r.open_count]
            multipart.boundary_start, multipart.boundary_end = boundary
            multipart.next_at, multipart.end, multipart.depth = first_part, end, depth
            multipart.is_digest = starts(r.type_start, r.type_end, "multipart/digest")
            r.open_count += 1
            return True
    return False


@subroutine
def _declares_dashed(r: Reader, boundary: Span, start: int, end: int) -> bool:
    """Whether a parameter's value in this span starts with the boundary and two dashes."""
    size = boundary[1] - boundary[0]
    r.work_left -= (end - start) >> 5
    at = start + size + 1
    while at < end and r.work_left > 0:
        at = _find_dashes(at, end)
        r.work_left -= 3 + (size >> 5)
        is_value = starts(at - size - 1, end, '"') | starts(at - size - 1, end, "=")
        if at < end and is_value and not differ(at - size, boundary[0], size):
            return True
        at += 1
    return False


@subroutine
def _part_end(r: Reader, boundary: Span, start: int, end: int) -> tuple[int, int, bool]:
    """The delimiter that ends a part, as `_next_delimiter` gives it.

    If a multipart inside has this boundary and two dashes as its own, its delimiters look like
    our closing line. The part then goes on until that multipart is closed.
    """
    while True:
        line, at, closes = _next_delimiter(r, boundary, start, end)
        if not (closes and trim(at, end)[0] < end and _declares_dashed(r, boundary, start, line)):
            return line, at, closes
        inner = line + 2, line + 4 + boundary[1] - boundary[0]
        start, closes = at, False
        while start < end and not closes:
            _, start, closes = _next_delimiter(r, inner, start, end)


@subroutine
def next_part(r: Reader) -> Span:
    """The next part of the innermost multipart, which is popped if that part is its last."""
    multipart = r.open[r.open_count - 1]
    boundary = multipart.boundary_start, multipart.boundary_end
    start, end = multipart.next_at, multipart.end
    r.work_left -= PART_WORK
    part_end, at, closes = _part_end(r, boundary, start, end)
    if part_end == end:
        r.damage |= UNCLOSED_MULTIPART
    elif part_end > start:  # the line end before a delimiter belongs to it
        part_end -= 2 if starts(max(start, part_end - 2), part_end, "\r\n") else 1
    # Parts after the closing line are read too: a nested multipart may have reused the boundary.
    while closes:
        _, at, closes = _next_delimiter(r, boundary, at, end)
    multipart.next_at = at
    if at == end:
        r.open_count -= 1
    return start, part_end
