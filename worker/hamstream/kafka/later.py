"""The records of one partition that a job has put off until later."""

import itertools
from collections.abc import Iterable

from hamstream.mail.records import Record, extra_bytes

_OVERHEAD_BYTES = 600  # of the objects that the loop and a job keep for each
_HEADER_OVERHEAD_BYTES = 150


class Later:
    """They take turns: one that is offered and put off again goes to the back."""

    def __init__(self) -> None:
        self.records: dict[int, Record] = {}  # by offset
        self.size_bytes = 0

    def add(self, record: Record) -> None:
        self.discard(record)
        self.records[record.offset] = record
        self.size_bytes += _size(record)

    def discard(self, record: Record) -> None:
        if self.records.pop(record.offset, None) is not None:
            self.size_bytes -= _size(record)

    def next(self, most: int) -> Iterable[Record]:
        return itertools.islice(self.records.values(), most)


def _size(record: Record) -> int:
    objects_bytes = _OVERHEAD_BYTES + _HEADER_OVERHEAD_BYTES * len(record.headers)
    return objects_bytes + len(record.value or b"") + extra_bytes(record)
