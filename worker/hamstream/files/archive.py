"""The file that `labels export` writes. A stored format.

A line that names the format, a msgpack map with the model's definition and the rules, a msgpack
[offset, key, value] for each journal record, and the SHA-256 of all that. Nothing is used before
the sum is checked.
"""

import contextlib
import hashlib
import io
import os
import re
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, NamedTuple

import msgpack
import msgspec

from hamstream.errors import Stop
from hamstream.files.streams import STDIN, failures_named, opened
from hamstream.files.temporary import temporary_copy
from hamstream.mail.journal import require_known
from hamstream.model.catalog import Definition
from hamstream.model.rules import RuleChange

ARCHIVE_FORMAT = 1
_FIRST_LINE = re.compile(rb"hamstream labels (\d{1,9})\n")
_SUM_BYTES = 32
_BLOCK_BYTES = 1 << 20
_DRAFT_NAME = f"hamstream-{uuid.uuid4().hex}.part"  # beside the file that this process writes


class _Header(msgspec.Struct, omit_defaults=True):
    model: Definition
    rules: list[RuleChange] = []


class Stored(NamedTuple):
    offset: int
    key: bytes
    value: bytes


@contextlib.contextmanager
def write_archive(
    path: str, model: Definition, rules: Iterable[RuleChange] = ()
) -> Iterator[Callable[[list[Stored]], None]]:
    """The file appears whole or not at all, and only its owner may read it: it holds mail."""
    with _whole_or_nothing(path) as file:
        checksum = hashlib.sha256()

        def write(data: bytes) -> None:
            checksum.update(data)
            with failures_named(path):
                file.write(data)

        write(b"hamstream labels %d\n" % ARCHIVE_FORMAT)
        write(msgspec.msgpack.encode(_Header(model, list(rules))))
        yield lambda records: write(b"".join(map(msgspec.msgpack.encode, records)))
        write(checksum.digest())


@contextlib.contextmanager
def _whole_or_nothing(path: str) -> Iterator[IO[bytes]]:
    if path == STDIN:
        yield sys.stdout.buffer
        return
    target = os.path.realpath(path)
    if os.path.exists(target) and not os.path.isfile(target):
        raise Stop(f"{path}: not a regular file; give - for standard output")
    draft = _draft_of(path)
    with failures_named(path):
        file = os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb")
    try:
        yield file
        with failures_named(path):
            file.flush()
            os.fsync(file)
            os.replace(draft, target)
    finally:
        remove_draft(path)
        with contextlib.suppress(OSError):  # closing tries a failed write again
            file.close()


def _draft_of(path: str) -> str:
    return os.path.join(os.path.dirname(os.path.realpath(path)), _DRAFT_NAME)


def remove_draft(path: str) -> None:
    """Remove what an unfinished `write_archive` has written."""
    with contextlib.suppress(FileNotFoundError):
        os.unlink(_draft_of(path))


class Archive:
    """A checked file. It is read several times, and refused if it changes meanwhile."""

    def __init__(self, name: str, file: IO[bytes] | io.BufferedIOBase) -> None:
        self.name, self._file = name, file
        self._first_state = self._state()
        first_line = _FIRST_LINE.match(next(self._blocks(0), b""))
        if not first_line:
            raise Stop(f"{name}: not a file that `hamstream labels export` wrote")
        require_known(int(first_line[1]), ARCHIVE_FORMAT, name)
        self._start = first_line.end()
        checksum = hashlib.sha256()
        for block in self._blocks(0):
            checksum.update(block)
        if checksum.digest() != self._stated_sum:
            raise Stop(f"{name} is cut or damaged: its checksum is wrong. Nothing was imported")
        with self._well_formed():
            header = msgspec.convert(next(self._items()), _Header)
        self.model, self.rules = header.model, header.rules

    def records(self) -> Iterator[Stored]:
        with self._well_formed():
            items = self._items()
            next(items)
            for item in items:
                yield msgspec.convert(item, Stored)

    def _items(self) -> Iterator[Any]:
        unpacker = msgpack.Unpacker()
        for block in self._blocks(self._start):
            unpacker.feed(block)
            yield from unpacker

    def _blocks(self, start: int) -> Iterator[bytes]:
        """The bytes from `start` up to the sum at the end, which is left in `_stated_sum`."""
        held = b""
        with failures_named(self.name):
            self._file.seek(start)
            while True:
                block = self._file.read(_BLOCK_BYTES)
                if self._state() != self._first_state:
                    raise Stop(f"{self.name} changed while it was read", "import it again")
                if not block:
                    break
                held += block
                yield held[:-_SUM_BYTES]
                held = held[-_SUM_BYTES:]
        self._stated_sum = held

    def _state(self) -> tuple[int, int]:
        status = os.fstat(self._file.fileno())
        return status.st_size, status.st_mtime_ns

    @contextlib.contextmanager
    def _well_formed(self) -> Iterator[None]:
        try:
            yield
        except ValueError, TypeError, KeyError, StopIteration, msgpack.UnpackException:
            raise Stop(f"{self.name}: its checksum is right, but it is not well formed") from None


@contextlib.contextmanager
def read_archive(path: str) -> Iterator[Archive]:
    """A pipe can be read only once, so it is copied to the temporary folder."""
    # `closing` keeps the caller's errors from `opened`, which would blame them on the file.
    with contextlib.closing(contextlib.ExitStack()) as stack:
        if path != STDIN and os.path.isfile(path):
            yield Archive(path, stack.enter_context(opened(path)))
        else:
            yield Archive(path, stack.enter_context(temporary_copy(_read_blocks(path))))


def _read_blocks(path: str) -> Iterator[bytes]:
    with opened(path) as stream:
        while block := stream.read(_BLOCK_BYTES):
            yield block
