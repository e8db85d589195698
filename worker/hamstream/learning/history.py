"""Each mail's reports, with what became of them, so that `explain` need not search the journal.

The entries are stored among the ledger's votes, and are dropped with them. They hold no name, and
change no count. A mail's latest entry lies under its fingerprint alone, and moves to a key with
its number when the next one comes.
"""

from collections.abc import Mapping

import msgspec
import xxhash
from msgspec import Struct

from hamstream.learning.processor import Decision
from hamstream.mail.journal import Label


class HistoryEntry(Struct, frozen=True, array_like=True, gc=False):
    """A stored format."""

    number: int  # 1 for the mail's first report
    offset: int  # of the label in the journal
    result: str
    reason: str | None  # why it was held


decode_entry = msgspec.msgpack.Decoder(HistoryEntry).decode


def entry_key(fingerprint: bytes, number: int = 0) -> bytes:
    """0 stands for the latest. No vote has such a key, since no name has this byte."""
    return xxhash.xxh3_128_digest(b"%b\xfd%d" % (fingerprint, number))


class History:
    """It does no I/O. Its owner loads the entries that a batch needs, and stores the changes."""

    def __init__(self, ledger_size: int) -> None:
        self._ledger_size = ledger_size
        self._latest: dict[bytes, HistoryEntry] = {}
        self._changes: dict[bytes, HistoryEntry] = {}

    def load(self, stored: Mapping[bytes, bytes]) -> None:
        self._latest = {key: decode_entry(value) for key, value in stored.items()}

    def add(self, label: Label, offset: int, decision: Decision) -> None:
        if not label.is_report:
            return
        key, number = entry_key(label.fingerprint), 1
        # Whether Redis still has an older one depends on batches, so it must not count.
        if (former := self._latest.get(key)) and offset - former.offset <= self._ledger_size:
            self._changes[entry_key(label.fingerprint, former.number)] = former
            number += former.number
        entry = HistoryEntry(number, offset, decision.result, decision.reason)
        self._latest[key] = self._changes[key] = entry

    def take_changes(self) -> dict[bytes, HistoryEntry]:
        changes, self._changes = self._changes, {}
        return changes
