"""Turns a rejected record into a dead letter, and a dead letter into a record to send again."""

from hamstream.errors import Reject
from hamstream.kafka.producer import Outgoing
from hamstream.mail.records import (
    ID_HEADER,
    ORIGIN_HEADER,
    TIME_HEADER,
    DeadLetter,
    Format,
    Record,
    Source,
    encoder,
    extra_bytes,
    header,
)

# With these, a letter fits in a topic of default size, in JSON too.
_MAX_VALUE_BYTES = 600_000
_MAX_EXTRA_BYTES = 64_000


def dead_letter(record: Record, reject: Reject, output: Format) -> Outgoing:
    """The letter keeps the record's key and headers. If anything is too large, it keeps none."""
    letter = DeadLetter(reject.reason, reject.detail, Source.of(record))
    if extra_bytes(record) > _MAX_EXTRA_BYTES:
        return None, encoder(output).encode(letter), ()
    if not record.fault and len(record.value or b"") <= _MAX_VALUE_BYTES:
        letter.value = record.value
    return record.key, encoder(output).encode(letter), record.headers


def origin(carrier: Record, letter: DeadLetter) -> bytes:
    """Identifies the original record, however often it has been retried."""
    first = f"{letter.source}@{letter.source.timestamp}".encode()
    return header(carrier, ORIGIN_HEADER) or first


def retried(carrier: Record, letter: DeadLetter, value: bytes) -> Outgoing:
    """The record again, with the id and the time that it had the first time."""
    headers = {
        ID_HEADER: str(letter.source).encode(),
        TIME_HEADER: str(letter.source.timestamp).encode(),
        ORIGIN_HEADER: origin(carrier, letter),
    }
    return carrier.key, value, tuple((headers | dict(carrier.headers)).items())
