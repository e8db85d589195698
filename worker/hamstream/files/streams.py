"""Opening a file or standard input, compressed or not. Every failure names the file."""

import io
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from hamstream.errors import Stop
from hamstream.files.compression import inflated

STDIN = "-"
# No topic takes a mail of this size, and the MIME reader stops before it. So nothing is lost if
# the rest is not read, and whatever gets the mail still finds it too large.
MAX_MAIL_BYTES = 80 << 20


@contextmanager
def failures_named(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Stop(f"{path}: {error.strerror or error}") from error


@contextmanager
def opened(path: str) -> Iterator[io.BufferedIOBase]:
    with failures_named(path), ExitStack() as stack:
        stream = sys.stdin.buffer if path == STDIN else stack.enter_context(open(path, "rb"))
        if path == STDIN or not stream.seekable():
            # A peek at a pipe may give a single byte. Through a second buffer, it waits for more.
            stream = io.BufferedReader(stream)
            stack.callback(stream.detach)
        yield stack.enter_context(inflated(path, stream))  # type: ignore[arg-type]


def read_one_mail(stream: io.BufferedIOBase, head: bytes = b"") -> bytes:
    """`head` and what follows it, up to MAX_MAIL_BYTES."""
    pieces, room = [head], MAX_MAIL_BYTES - len(head)
    while piece := stream.read(min(room, 1 << 16)):
        pieces.append(piece)
        room -= len(piece)
    return b"".join(pieces)
