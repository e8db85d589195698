"""Mail that carries the mail a label is about: feedback reports and forwarded mail.

Only the wrapper is taken apart. An attached message keeps its bytes, and so its fingerprint.
"""

import re
from typing import NamedTuple

from hamstream.errors import Reject
from hamstream.mail.mime import Part, limits, read_headers, split
from hamstream.mail.parsed import Damage, header_values
from hamstream.mail.spamassassin import wrapped_original

_LABELS = {"abuse": "spam", "fraud": "spam", "not-spam": "ham"}
_MESSAGE_TYPES = (b"message/rfc822", b"message/global")
_HEADER_TYPES = (
    *(b"text/rfc822-headers", b"text/rfc822-header"),
    *(b"message/rfc822-headers", b"message/global-headers"),
)
_LIMITS = {
    Damage.TOO_LARGE: f"is larger than {limits.MAX_MAIL_BYTES} bytes",
    Damage.TOO_MANY_PARTS: f"has more than {limits.MAX_SPLIT_PARTS} parts, or overlong file names",
    Damage.TOO_DEEP: f"nests multiparts more than {limits.MAX_DEPTH} deep",
    Damage.TOO_COMPLEX: "is too large for how it is nested",
}

_SEARCHED_BYTES = 256 * 1024  # at the start of a mail, or of a report's fields
_EMPTY_LINE = re.compile(rb"\n\r?\n")
_NOT_BLANK = re.compile(rb"\S")
_REPORT_TYPE = re.compile(r"multipart/report\b.*\breport-type\W+feedback-report\b", re.I)
_FEEDBACK_TYPE = re.compile(
    rb"^feedback-type[ \t]*:[ \t]*(?:\r?\n[ \t]+)?([\w-]{1,100})", re.I | re.M
)
_MICROSOFT_SUBJECT, _MICROSOFT_HEADER = "complaint about message from", "x-hmxmroriginalrecipient"
_MAX_NOTICE_BYTES = 2048
_OUTLOOK_SIGNATURE = bytes.fromhex("d0cf11e0a1b11ae1")


class Report(NamedTuple):
    feedback_type: str  # in lower case; "" if the report names none
    label: str | None  # None for types that say nothing about spam
    mail: bytes | None  # the reported message, or only its headers


def read_report(raw: bytes, is_expected: bool = True) -> Report | None:
    """None unless the mail itself is a feedback report. Raises Reject if it is one past a limit.

    An ARF report (RFC 5965) says in its own type what it is. Microsoft's complaints are
    multipart/mixed, as ordinary mail is, so they count only where a report `is_expected`.
    """
    # This look spares most mail the splitting. It starts past any empty lines before the header.
    gap = _EMPTY_LINE.search(raw, 16, _SEARCHED_BYTES)
    head = raw[: gap.start() if gap else _SEARCHED_BYTES]
    if not is_expected and b"feedback-report" not in head.lower():
        return None
    wrapper, parts = split(raw)
    content_type, subject = header_values(wrapper.mail(0), "content-type", "subject")
    fields = (part.content for part in parts if part.type == b"message/feedback-report")
    mails = _not_blank([it for it in parts if it.type in _HEADER_TYPES or _is_message(it)])
    if _REPORT_TYPE.match(content_type):
        field = _FEEDBACK_TYPE.search(next(fields, b""), 0, _SEARCHED_BYTES)
        feedback_type = field[1].lower().decode() if field else ""
    elif is_expected and mails and _is_microsoft_complaint(subject, mails[0]):
        feedback_type = "abuse"
    else:
        return None
    _require_whole(wrapper.damage()[0])
    return Report(feedback_type, _LABELS.get(feedback_type), mails[0] if mails else None)


def _is_microsoft_complaint(subject: str, mail: bytes) -> bool:
    return _MICROSOFT_SUBJECT in subject.lower() or any(read_headers(mail, _MICROSOFT_HEADER))


def is_redaction_notice(mail: bytes) -> bool:
    """Whether what a report gives as its mail is a few words, with no header of a real mail."""
    if len(mail) > _MAX_NOTICE_BYTES:
        return False
    values = read_headers(mail, "from", "subject", "message-id", "received")
    return all(not value or "redacted" in value.lower() for value in values)


def attached_messages(raw: bytes) -> list[bytes]:
    """The messages attached to a mail, not those attached to them. Raises Reject past a limit."""
    wrapper, parts = split(raw)
    _require_whole(wrapper.damage()[0])
    if mails := _not_blank([part for part in parts if _is_message(part)]):
        return mails
    return [original] if (original := wrapped_original(raw)) else []


def has_outlook_message(raw: bytes) -> bool:
    """Whether a message is attached in Outlook's own format, .msg, which is not MIME."""
    return raw.startswith(_OUTLOOK_SIGNATURE) or any(map(_is_outlook_message, split(raw)[1]))


def _require_whole(damage: int) -> None:
    for limit, fault in _LIMITS.items():
        if damage & limit:
            raise Reject("too_large", f"the report or forwarding mail {fault}")


def _is_message(part: Part) -> bool:
    return _is_named_message(part) and part.content[:8] != _OUTLOOK_SIGNATURE


def _is_named_message(part: Part) -> bool:
    return part.type in _MESSAGE_TYPES or part.file_name.lower().endswith(b".eml")


def _is_outlook_message(part: Part) -> bool:
    is_msg = part.type == b"application/vnd.ms-outlook" or part.file_name.lower().endswith(b".msg")
    return (is_msg or _is_named_message(part)) and not _is_message(part)


def _not_blank(parts: list[Part]) -> list[bytes]:
    return [bytes(part.content) for part in parts if _NOT_BLANK.search(part.content)]
