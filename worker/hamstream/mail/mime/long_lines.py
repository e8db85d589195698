"""Joins the lines that a mail server broke, so that a delivered copy is the mail that was sent.

SMTP allows 998 bytes in a line. Postfix breaks a longer one there, in headers and body alike and
whatever the transfer encoding, and goes on in a new line that starts with a space.
"""

from hamstream.mail.mime.lines import CR, LF, find
from hamstream.native.jit import subroutine
from hamstream.native.memory import BLOCK_BYTES, make_match, move, peek, starts

MAX_LINE_BYTES = 998
STRIDE_BYTES = MAX_LINE_BYTES - 2 * BLOCK_BYTES

_match_line_feed = make_match(b"\n")


@subroutine
def _next_long_line(at: int, end: int) -> int:
    """The start of the next line that may be as long as the limit, else `end`.

    Most bytes are not looked at: of two blocks after each stride, a long line covers one pair.
    """
    while at + MAX_LINE_BYTES < end:
        probe = at + STRIDE_BYTES
        while _match_line_feed(probe) | _match_line_feed(probe + BLOCK_BYTES):
            at, probe = probe, probe + STRIDE_BYTES
            if at + MAX_LINE_BYTES >= end:
                return end
        # No line feed is near the probe, so only the line that it lies in may be long.
        line = probe
        while line - BLOCK_BYTES >= at and not _match_line_feed(line - BLOCK_BYTES):
            line -= BLOCK_BYTES
        while line > at and peek(line - 1) != LF:
            line -= 1
        at = find(probe, min(end, line + MAX_LINE_BYTES), LF) + 1
        if at > line + MAX_LINE_BYTES:
            return line
    return end


@subroutine
def _text_end(start: int, line_feed: int) -> int:
    """Where a line's text ends. A CR at the limit is text if another one follows it."""
    end = line_feed
    while end > start and peek(end - 1) == CR:
        end -= 1
        if end - start == MAX_LINE_BYTES:
            break
    return end


@subroutine
def join_broken_lines(start: int, end: int) -> int:
    """Join them in place, and return the new end.

    A line that was sent whole is joined to an indented next line too, if breaking it would fill
    its last piece: the broken copy cannot be told from that of one longer line.
    """
    to = kept = start
    at, size = _next_long_line(start, end), 0
    while at < end:
        stop = find(at, end, LF)
        text_end = _text_end(at, stop)
        size += text_end - at - (size > 0)  # of the joined line, without the added spaces
        is_full = size >= MAX_LINE_BYTES and (size - 1) % (MAX_LINE_BYTES - 1) == 0
        if is_full and starts(stop, end, "\n "):
            to, kept, at = move(to, kept, text_end), stop + 2, stop + 1
        else:
            at, size = _next_long_line(stop + 1, end), 0
    return end if kept == start else move(to, kept, end)
