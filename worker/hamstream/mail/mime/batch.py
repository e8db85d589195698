"""The MIME reader's Python side: it makes buffers for a batch and runs walk.py on them."""

import struct
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

from hamstream.mail.batches import Mails
from hamstream.mail.mime.charsets import transcode
from hamstream.mail.mime.state import CONTENT, SLACK_BYTES, per_thread
from hamstream.mail.mime.walk import locate_mails, read_mails
from hamstream.mail.parsed import ATTACHMENT, MAX_PARSED_BYTES, PART, header_values, sections

Raws = Sequence[bytes | memoryview]
Bytes = NDArray[np.uint8]
Sizes = NDArray[np.int64]

USUAL_GROWTH_BYTES = 256  # that parsing adds to a small mail; if more, the buffer is doubled
# At worst an empty attached message, four bytes with its delimiter, adds four lengths.
DIGEST_BYTES_PER_BYTE = 5
DIGEST_BYTES_PER_MAIL = 1024  # with the slack
HEADER_BLOCK_BYTES = 256 * 1024  # that `read_headers` looks at
_NO_DIGESTS = np.empty(0, np.uint8)


class Part(NamedTuple):
    type: bytes
    file_name: bytes
    content: memoryview  # with its transfer encoding undone


def parse(raws: Raws) -> Mails:
    return _read(raws)[0]


def parse_with_fingerprints(raws: Raws) -> tuple[Mails, list[bytes]]:
    """The same mails as `parse` gives, and 16 bytes for each that its copies share."""
    mails, digests, ends, _ = _read(raws, fingerprints=True)
    view = digests.data
    return mails, [xxh3_128_digest(view[start:end]) for start, end in pairwise(ends[1].tolist())]


def split(raw: bytes) -> tuple[Mails, list[Part]]:
    """The mail's headers and damage, and its parts. An attached message is one part, unopened."""
    mails, _, _, copy = _read([raw], splits=True)
    parts, kind, name = [], b"", b""
    for section, content in sections(mails.mail(0)):
        if section in (PART, ATTACHMENT):
            kind, _, rest = content.partition(b"\n")
            name = rest if section == ATTACHMENT else b""
        elif section == CONTENT:
            parts.append(Part(kind, name, copy.data[slice(*struct.unpack("<II", content))]))
    return mails, parts


def read_headers(raw: bytes, *names: str) -> list[str]:
    """The first value of each named header; "" for one that is absent."""
    return header_values(parse([raw[:HEADER_BLOCK_BYTES]]).mail(0), *names)


def _read(
    raws: Raws, fingerprints: bool = False, splits: bool = False
) -> tuple[Mails, Bytes, Sizes, Bytes]:
    """Also returns the `digests`, `ends` and `copy` of `read_mails`."""
    held = tuple(raws)  # keeps the mails alive while kernels read them
    count = len(held)
    spans, ends = np.empty((count, 2), np.int64), np.zeros((2, count + 1), np.int64)
    total, largest = locate_mails(id(held), spans)
    state, copy = per_thread.records, np.empty(largest + SLACK_BYTES, np.uint8)
    out = np.empty(total + USUAL_GROWTH_BYTES * count + MAX_PARSED_BYTES, np.uint8)
    digests = _NO_DIGESTS
    if fingerprints:
        digests = np.empty(DIGEST_BYTES_PER_BYTE * total + DIGEST_BYTES_PER_MAIL * count, np.uint8)
    done = 0
    while True:
        done = read_mails(state, id(transcode), spans, copy, out, digests, ends, done, splits)
        if done == count:
            break
        out = np.concatenate([out, np.empty_like(out)])
    data = out[: ends.item(count)]
    # A small result must not keep the whole buffer alive.
    return Mails(data.copy() if 4 * len(data) < len(out) else data, ends[0]), digests, ends, copy
