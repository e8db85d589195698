"""Whom each mail says that it is from, as hashes: for rules, and for users' own reports.

The address is the last `<...>` of the first From header, outside quotes and comments, or else its
first word with an @. ASCII letters count in lower case. Models store these hashes.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hamstream.mail.batches import Mails
from hamstream.mail.domains import MAX_DOMAIN_LABELS
from hamstream.mail.parsed import HEADER, SECTION_HEAD_BYTES
from hamstream.mail.siphash import siphash
from hamstream.native.jit import kernel

Bytes = NDArray[np.uint8]
Hashes = NDArray[np.uint64]

_FROM, _LIST_ID, _LIST_POST = (
    np.frombuffer(name, np.uint8) for name in (b"from:", b"list-id:", b"list-post:")
)
_AT, _DOT, _LESS, _GREATER, _QUOTE, _OPEN, _CLOSE, _BACKSLASH, _SPACE, _COMMA = b'@.<>"()\\ ,'


class Senders(NamedTuple):
    """A row a mail. A hash is 0 for what the mail lacks."""

    addresses: Hashes
    lists: Hashes  # of the List-Id
    domains: Hashes  # the address's last label, its last two, and so on
    is_discussion: NDArray[np.bool_]  # its List-Post header names an address
    spans: NDArray[np.int64]  # where the address starts and ends in the batch's data

    def address(self, mails: Mails, i: int) -> str:
        start, end = self.spans[i].tolist()
        return mails.data[start:end].tobytes().lower().decode(errors="replace")


def senders_of(mails: Mails) -> Senders:
    return Senders(*_read(mails.data, mails.offsets))


def sender_hash(text: str) -> int:
    """Of an address, or of a domain without its @, as `senders_of` gives it."""
    data = np.frombuffer(bytearray(text.encode()), np.uint8)
    return int(siphash(data, 0, len(data)))


@kernel
def _read(
    data: Bytes, offsets: NDArray[np.int64]
) -> tuple[Hashes, Hashes, Hashes, NDArray[np.bool_], NDArray[np.int64]]:
    mails = len(offsets) - 1
    addresses, lists = np.zeros(mails, np.uint64), np.zeros(mails, np.uint64)
    domains = np.zeros((mails, MAX_DOMAIN_LABELS), np.uint64)
    is_discussion, spans = np.zeros(mails, np.bool_), np.zeros((mails, 2), np.int64)
    for i in range(mails):
        at, has_from = offsets[i] + 4, False
        while at + SECTION_HEAD_BYTES <= offsets[i + 1] and data[at] == HEADER:
            start = at + SECTION_HEAD_BYTES
            size = data[at + 1] | np.int64(data[at + 2]) << 8 | np.int64(data[at + 3]) << 16
            at = min(start + size, offsets[i + 1])
            if not has_from and _starts(data, start, at, _FROM):
                has_from = True
                first, end = _address(data, start + len(_FROM), at)
                if _note_domains(data, first, end, domains[i]):
                    addresses[i], spans[i, 0], spans[i, 1] = siphash(data, first, end), first, end
            elif not lists[i] and _starts(data, start, at, _LIST_ID):
                first, end = _address(data, start + len(_LIST_ID), at)
                lists[i] = ~siphash(data, first, end) if first < end else np.uint64(0)
            elif _starts(data, start, at, _LIST_POST):
                is_discussion[i] = data[min(start + len(_LIST_POST), at - 1)] == _LESS
    return addresses, lists, domains, is_discussion, spans


@kernel
def _starts(data: Bytes, at: int, end: int, name: Bytes) -> bool:
    same = 0
    while same < min(len(name), end - at) and data[at + same] == name[same]:
        same += 1
    return same == len(name)


@kernel
def _address(data: Bytes, start: int, end: int) -> tuple[int, int]:
    """With neither angle brackets nor an @, it is the whole value."""
    first, last = start, end
    opened, word, depth, at = -1, start, 0, start
    is_quoted = is_found = has_at = False
    while at <= end:
        byte = data[at] if at < end else _SPACE
        if is_quoted or depth:
            at += byte == _BACKSLASH
            is_quoted = is_quoted and byte != _QUOTE
            depth += (byte == _OPEN) - (byte == _CLOSE) if depth else 0
        elif byte == _LESS:
            opened = at + 1
        elif byte == _GREATER and opened >= 0:
            first, last, opened, is_found = opened, at, -1, True
        elif byte <= _SPACE or byte == _COMMA or byte == _OPEN:  # noqa: SIM109
            if has_at and not is_found:
                first, last, is_found = max(word, opened), at, True
            word, depth = at + 1, int(byte == _OPEN)
        else:
            is_quoted, has_at = byte == _QUOTE, has_at or byte == _AT
        at += 1
    if is_quoted or depth:  # it was never closed, so it hides nothing
        opened = end - 1
        while opened > start and data[opened] != _LESS:
            opened -= 1
        if data[opened] == _LESS and data[end - 1] == _GREATER:
            first, last = opened + 1, end - 1
    if last - first > 1 and data[first] == data[last - 1] == _QUOTE:
        first, last = first + 1, last - 1
    while first < last and data[first] <= _SPACE:
        first += 1
    while first < last and (data[last - 1] <= _SPACE or data[last - 1] == _DOT):
        last -= 1
    return first, last


@kernel
def _note_domains(data: Bytes, start: int, end: int, domains: Hashes) -> bool:
    """Returns whether the span is an address: it has a name, an @ and a domain."""
    sign = end - 1
    while sign > start and data[sign] != _AT:
        sign -= 1
    if not start < sign < end - 1:
        return False
    labels = 0
    for at in range(end - 1, sign - 1, -1):
        if labels < MAX_DOMAIN_LABELS and (at == sign or data[at] == _DOT):
            domains[labels] = siphash(data, at + 1, end)
            labels += 1
    return True
