"""The compressed formats that mail is stored in. Each is known by its first bytes."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
lazy import bz2
lazy import gzip
lazy import lzma
lazy import zlib
lazy from compression import zstd

lazy import cramjam

from hamstream.errors import Stop

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

MAGIC_BYTES = 15
# Mail shrinks far less than this. Past both limits, a small file would hold a command for long.
MAX_GROWTH = 200
MAX_ANY_GROWTH_BYTES = 100 << 20

_MAGIC = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bzip2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))|(?P<xz>\xfd7zXZ\0)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd)|(?P<lz4>Dovecot-LZ4\x0d\x2a\x9b\xc5)"
)
_LZ4_MAX_BLOCK_BYTES = 1 << 20


@contextmanager
def inflated(path: str, packed: io.BufferedReader) -> Iterator[io.BufferedIOBase]:
    """The content of `packed`, which is `packed` itself unless that is compressed."""
    if not (magic := _MAGIC.match(packed.peek(MAGIC_BYTES))):
        yield packed
        return
    with io.BufferedReader(_Inflater(path, str(magic.lastgroup), packed)) as stream:
        yield stream


class _Counted(io.RawIOBase):
    """Counts the bytes that are read, since a pipe cannot tell its position."""

    def __init__(self, stream: io.BufferedReader) -> None:
        self._stream, self.count = stream, 0

    def readinto(self, buffer: WriteableBuffer) -> int:
        self.count += (size := self._stream.readinto(buffer))
        return size

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.count = self._stream.seek(offset, whence)
        return self.count

    def seekable(self) -> bool:
        return self._stream.seekable()

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._stream.fileno()


class _Inflater(io.RawIOBase):
    """Bounds the growth, and gives every format's errors the same words."""

    def __init__(self, path: str, kind: str, packed: io.BufferedReader) -> None:
        self._path, self._kind, self._packed, self._position = path, kind, _Counted(packed), 0
        self._reader, errors = _reader_and_errors(kind, self._packed)
        self._errors = (EOFError, OSError, errors)

    def readinto(self, buffer: WriteableBuffer) -> int:
        try:
            size: int = self._reader.readinto(buffer)
        except self._errors as error:
            problem = f"the {self._kind} data is cut short or damaged ({error})"
            raise Stop(f"{self._path}: {problem}") from error
        self._position += size
        if self._position > max(MAX_ANY_GROWTH_BYTES, MAX_GROWTH * self._packed.count):
            raise Stop(
                f"{self._path}: the {self._kind} data grows over {MAX_GROWTH} times when unpacked",
                "if it really is mail, unpack it first",
            )
        return size

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = int(self._reader.seek(offset, whence))
        return self._position

    def tell(self) -> int:
        return self._position

    def seekable(self) -> bool:
        return bool(self._reader.seekable())

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._packed.fileno()


def _reader_and_errors(kind: str, packed: Any) -> tuple[Any, type[Exception]]:
    if kind == "gzip":
        return gzip.GzipFile(fileobj=packed), zlib.error
    if kind == "bzip2":
        return bz2.BZ2File(packed), OSError
    if kind == "xz":
        return lzma.LZMAFile(packed), lzma.LZMAError
    if kind == "zstd":
        return zstd.ZstdFile(packed), zstd.ZstdError
    return _DovecotLz4(packed), OSError


class _DovecotLz4(io.RawIOBase):
    """After the magic and the size of the largest block come LZ4 blocks, each after its size."""

    def __init__(self, packed: io.RawIOBase) -> None:
        self._packed = packed
        self._packed.read(MAGIC_BYTES + 4)
        self._room, self._block = bytearray(_LZ4_MAX_BLOCK_BYTES), io.BytesIO()

    def readinto(self, buffer: WriteableBuffer) -> int:
        while not (size := self._block.readinto(buffer)) and (prefix := self._packed.read(4)):
            wanted = int.from_bytes(prefix)
            block = self._packed.read(min(wanted, _LZ4_MAX_BLOCK_BYTES))
            if not block or len(block) < wanted:
                raise EOFError("a block is not of its stated size")
            try:
                end = cramjam.lz4.decompress_block_into(block, self._room, len(self._room))
            except cramjam.DecompressionError as error:
                raise OSError(error) from error
            self._block = io.BytesIO(self._room[:end])
        return size
