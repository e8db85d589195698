"""Inflates and decodes Kafka's record batches, within limits and whatever their headers hold."""

import contextlib
import mmap
import struct
from collections.abc import Callable, Iterator
from typing import Any

import cramjam
from msgspec import Struct

from hamstream.errors import Reject
from hamstream.mail.records import Headers

MAX_INFLATED_BYTES = 128 << 20  # producers' batches are about 1 MB, and a record is up to 80 MiB
MAX_HEADERS = 1000  # of one record; further ones are dropped

HEADER_BYTES = 61
# Of a batch's header: its first offset, attributes, first and last time, and number of records.
_HEADER = struct.Struct(">q13xh4xqq14xi")
_CODEC_AT, _CODEC_BITS = 22, 0x07
_LOG_APPEND_TIME = 0x08

_USUAL_RATIO, _SMALL_BUFFER_BYTES = 16, 1 << 20
_BUFFER_FULL = "whole buffer", "smaller than required"  # as cramjam words it
_XERIAL_MAGIC, _XERIAL_HEADER_BYTES = b"\x82SNAPPY\0", 16


class FetchedRecord(Struct, gc=False):
    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Headers
    fault: Reject | None = None


def damaged(how: str) -> Reject:
    return Reject("undecodable", f"is damaged: {how}")


def _snappy_into(data: memoryview, out: memoryview) -> int:
    """Java's clients send blocks, each after its length. Others send one bare block."""
    if data[: len(_XERIAL_MAGIC)] != _XERIAL_MAGIC:
        return cramjam.snappy.decompress_raw_into(data, out)
    at, size = _XERIAL_HEADER_BYTES, 0
    while at < len(data):
        start, at = at + 4, at + 4 + int.from_bytes(data[at : at + 4])
        size += cramjam.snappy.decompress_raw_into(data[start:at], out[size:])
    return size


_CODECS: dict[int, Callable[[Any, Any], int]] = {
    1: cramjam.gzip.decompress_into,
    2: _snappy_into,
    3: cramjam.lz4.decompress_into,
    4: cramjam.zstd.decompress_into,
}


def inflate(batch: memoryview) -> memoryview:
    """The same batch without compression. Its length and checksum are not corrected."""
    if not batch[_CODEC_AT] & _CODEC_BITS:
        return batch
    if (guess := _USUAL_RATIO * len(batch)) <= _SMALL_BUFFER_BYTES:
        with contextlib.suppress(Reject):
            return _inflate_into(batch, memoryview(bytearray(guess)))
    # Only the pages that are written take memory.
    room = mmap.mmap(-1, HEADER_BYTES + MAX_INFLATED_BYTES, mmap.MAP_PRIVATE)
    return _inflate_into(batch, memoryview(room))


def _inflate_into(batch: memoryview, out: memoryview) -> memoryview:
    if (decompress := _CODECS.get(batch[_CODEC_AT] & _CODEC_BITS)) is None:
        raise Reject("undecodable", "has a compression codec that we do not know")
    try:
        size = decompress(batch[HEADER_BYTES:], out[HEADER_BYTES:])
    except cramjam.DecompressionError as error:
        if any(words in str(error) for words in _BUFFER_FULL):
            raise Reject("too_large", f"inflates to over {MAX_INFLATED_BYTES >> 20} MiB") from None
        raise damaged("it cannot be inflated") from None
    out[:HEADER_BYTES] = batch[:HEADER_BYTES]
    out[_CODEC_AT] &= ~_CODEC_BITS
    return out[: HEADER_BYTES + size]


class _Cursor:
    """Reads the fields of records. Raises IndexError at one that passes the end."""

    def __init__(self, data: memoryview) -> None:
        self._data, self._at = data, 0

    def number(self) -> int:
        """A zigzag varint."""
        value = 0
        for shift in range(0, 64, 7):
            byte, self._at = self._data[self._at], self._at + 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return (value >> 1) ^ -(value & 1)
        raise IndexError

    def span(self, size: int) -> memoryview:
        if not 0 <= size <= len(self._data) - self._at:
            raise IndexError
        self._at += size
        return self._data[self._at - size : self._at]

    def field(self) -> bytes | None:
        return None if (size := self.number()) < 0 else bytes(self.span(size))


def decode(topic: str, partition: int, batch: memoryview) -> Iterator[tuple[FetchedRecord, int]]:
    """The records of an inflated batch, one at a time, each with its size in bytes."""
    base_offset, attributes, first_ms, last_ms, count = _HEADER.unpack_from(batch)
    records = _Cursor(batch[HEADER_BYTES:])
    try:
        for _ in range(count):
            fields = _Cursor(records.span(size := records.number()))
            fields.span(1)  # attributes, of which there are none yet
            time_ms, offset = first_ms + fields.number(), base_offset + fields.number()
            if attributes & _LOG_APPEND_TIME:
                time_ms = last_ms
            key, value = fields.field(), fields.field()
            headers = tuple(
                ((fields.field() or b"").decode(errors="replace"), fields.field())
                for _ in range(min(fields.number(), MAX_HEADERS))
            )
            yield FetchedRecord(topic, partition, offset, time_ms, key, value, headers), size
    except IndexError:
        raise damaged("a record in it is cut short") from None
