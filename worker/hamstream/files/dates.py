"""When a mail arrived, from its headers alone."""

from email.utils import mktime_tz, parsedate_tz

from hamstream.files.headers import header_block, header_pattern

_RECEIVED = header_pattern("received")
_DATE = header_pattern("date")
_YEARS = range(1970, 2200)


def mail_time(raw: bytes) -> float | None:
    """Seconds since 1970. The newest Received header counts before Date, which senders forge."""
    head = header_block(raw)
    for pattern in (_RECEIVED, _DATE):
        for header in pattern.finditer(head):
            if (seconds := _seconds(header[2].rpartition(b";")[2])) is not None:
                return seconds
    return None


def _seconds(date: bytes) -> float | None:
    try:
        fields = parsedate_tz(date.decode("ascii", "replace"))
        return float(mktime_tz(fields)) if fields and fields[0] in _YEARS else None
    except ValueError, OverflowError, IndexError:
        return None
