"""The key by which export, import and erasure know a journal record."""

import hashlib

from hamstream.mail.records import Record


def key_of(record: Record) -> bytes:
    """Another program may have written a label with no key. It gets one made from its content.

    No tombstone removes such a record, but Kafka drops all that have no key when it compacts.
    """
    if record.key is not None:
        return record.key
    return hashlib.sha256(b"%d %b" % (record.offset, record.value or b"")).digest()[:16]
