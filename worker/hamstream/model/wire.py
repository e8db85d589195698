"""Counts as bytes. These are stored formats.

- A field is 6 bytes, little-endian. A value is one unsigned LEB128 number for each class.
- A bucket, as Redis gives it, is field, value, field, value and so on.
- A change is [bucket: u32 LE][field][length of value: u8][value]. Length 0 deletes the token.
"""

import numpy as np
from numpy.typing import NDArray

from hamstream.model.settings import MAX_CLASSES
from hamstream.model.slots import FIELD_BITS, FIELD_MARK, FIELD_MASK, Counts, Keys
from hamstream.native.jit import kernel

Bytes = NDArray[np.uint8]

BUCKET_BYTES = 4
FIELD_BYTES = 6
HEAD_BYTES = BUCKET_BYTES + FIELD_BYTES + 1
MAX_COUNT_BYTES = 5
MAX_COUNT = 2**32 - 1
_BAD = -1
_IN_EACH_RECORD = -1

assert MAX_CLASSES * MAX_COUNT_BYTES < 256  # a value's length is one byte


def encode_changes(keys: Keys, counts: Counts) -> bytes:
    out = np.empty(len(keys) * HEAD_BYTES + counts.size * MAX_COUNT_BYTES, np.uint8)
    return out[: _encode(keys, counts, out)].tobytes()


def decode(
    data: bytes, classes: int, buckets: int, bucket: int = _IN_EACH_RECORD
) -> tuple[Keys, Counts]:
    """Read changes, or with `bucket` that bucket's contents."""
    most = len(data) // (FIELD_BYTES + 2) + 1
    keys, counts = np.empty(most, np.uint64), np.zeros((most, classes), np.uint32)
    n = _decode(np.frombuffer(bytes(data), np.uint8), buckets, bucket, keys, counts)
    if n == _BAD:
        raise ValueError("these bytes are not counts of this model")
    return keys[:n], counts[:n]


@kernel
def _encode(keys: Keys, counts: Counts, out: Bytes) -> int:
    at = 0
    for i in range(len(keys)):
        for byte in range(BUCKET_BYTES):
            out[at + byte] = np.int64(keys[i] >> FIELD_BITS) >> 8 * byte
        for byte in range(FIELD_BYTES):
            out[at + BUCKET_BYTES + byte] = np.int64(keys[i] & FIELD_MASK) >> 8 * byte
        start = end = at + HEAD_BYTES
        exists = False
        for c in range(counts.shape[1]):
            count = np.int64(counts[i, c])
            exists |= bool(count)
            while count > 0x7F:
                out[end] = count | 0x80
                count, end = count >> 7, end + 1
            out[end] = count
            end += 1
        at = end if exists else start
        out[start - 1] = at - start
    return at


@kernel
def _number(data: Bytes, at: int, size: int) -> int:
    number = 0
    for byte in range(size):
        number |= data[at + byte] << 8 * byte
    return number


@kernel
def _value(data: Bytes, at: int, counts: Counts) -> int:
    """Read one value into `counts`, and return where it ends."""
    for c in range(len(counts)):
        count, shift, more = 0, 0, True
        while more:
            if at >= len(data) or shift == 7 * MAX_COUNT_BYTES:
                return _BAD
            count |= (data[at] & 0x7F) << shift
            more, shift, at = data[at] > 0x7F, shift + 7, at + 1
        if count > MAX_COUNT:
            return _BAD
        counts[c] = count
    return at


@kernel
def _decode(data: Bytes, buckets: int, bucket: int, keys: Keys, counts: Counts) -> int:
    framed = bucket == _IN_EACH_RECORD
    at = n = 0
    while at < len(data):
        start = at + (HEAD_BYTES if framed else FIELD_BYTES)
        if start > len(data):
            return _BAD
        if framed:
            bucket, at = _number(data, at, BUCKET_BYTES), at + BUCKET_BYTES
        field = np.uint64(_number(data, at, FIELD_BYTES))
        if bucket >= buckets or not FIELD_MARK <= field <= FIELD_MASK:
            return _BAD
        keys[n] = (np.uint64(bucket) << FIELD_BITS) | field
        at = start if framed and data[start - 1] == 0 else _value(data, start, counts[n])
        if at == _BAD or (framed and at != start + data[start - 1]):
            return _BAD
        n += 1
    return n
