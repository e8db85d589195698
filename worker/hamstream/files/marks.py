"""What a mail program noted in the headers of a mail when it stored it in an mbox.

A sender can write the same headers, so they count only where such programs put them. Gmail and
Thunderbird write above all the mail's own headers, where a sender cannot: the delivering server's
Received comes in between. Others write X-Status below them all.
"""

import contextlib
import functools
import re
from email.errors import HeaderParseError
from email.header import decode_header, make_header

from hamstream.files import roles
from hamstream.files.headers import HEADER_VALUE, header_block, header_pattern
from hamstream.files.roles import DELETED, DRAFT, DRAFTS, INBOX, JUNK, OTHER, SENT, TRASH, Mark

GMAIL_INBOX = Mark(INBOX, "in Gmail's inbox")
GMAIL_ARCHIVE = Mark(INBOX, "not in Gmail's spam")

_NOTE_NAMES = (
    "x-gm-[a-z]+|x-gmail-labels|x-mozilla-[a-z0-9]+|x-account-key|x-uidl?|x-imapbase"
    "|status|x-status|x-keywords|x-label|content-length|lines"
)
_NOTE = header_pattern(_NOTE_NAMES)
_NOTES = re.compile(rb"(?:\n(?:%b):%b)*+" % (_NOTE_NAMES.encode(), HEADER_VALUE), re.IGNORECASE)
_MAX_NOTES_BYTES = 8192
_MOZILLA_DELETED = {b"x-mozilla-status": 0x0008, b"x-mozilla-status2": 0x0020_0000}
_HEX = re.compile(rb"[0-9A-Fa-f]{1,8}")
_X_STATUS = re.compile(rb"[A-Z$ ]{1,8}")
_LABEL = re.compile(r'\s*"((?:[^"\\]|\\.|"")*+)"|([^,]+)')
_CHAT = {"chat", "chats", "чат", "чаты", "czat", "チャット", "聊天", "即時通訊", "채팅"}
_INTERNAL_DATA = b"\nSubject: DON'T DELETE THIS MESSAGE -- FOLDER INTERNAL DATA"


def is_folder_data(raw: bytes) -> bool:
    """Whether this is the pseudo-mail that Dovecot, UW IMAP and Alpine start an mbox with."""
    head = header_block(raw)
    return _INTERNAL_DATA in head and b"\nReceived:" not in head


def mbox_mark(raw: bytes, chosen_label: str | None = None) -> Mark | None:
    """`chosen_label` is a Gmail label whose mail the user has asked for, whatever its role."""
    head = header_block(raw).rstrip()
    notes = _notes(head, 0)
    for name, bit in _MOZILLA_DELETED.items():
        if _HEX.fullmatch(value := notes.get(name, b"")) and int(value, 16) & bit:
            return DELETED
    if (labels := notes.get(b"x-gmail-labels")) is not None:
        return _gmail_mark(labels, chosen_label)
    last = head.rfind(b"\nX-Status:")
    if last >= 0 and b"x-mozilla-status" not in notes and _NOTES.fullmatch(head, last):
        notes = _notes(head, last) | notes
    if _X_STATUS.fullmatch(flags := notes.get(b"x-status", b"")):
        return DELETED if b"D" in flags else DRAFT if b"T" in flags else None
    return None


def _notes(head: bytes, start: int) -> dict[bytes, bytes]:
    """The notes from `start` up to the first other header. Of two with one name, the first."""
    notes: dict[bytes, bytes] = {}
    while note := _NOTE.match(head, start):
        notes.setdefault(note[1].lower(), note[2][:_MAX_NOTES_BYTES].strip())
        start = note.end()
    return notes


@functools.lru_cache(maxsize=1024)
def _gmail_mark(header: bytes, chosen_label: str | None) -> Mark | None:
    labels = {roles.label_role(it) or it.casefold(): it for it in _gmail_labels(header)}
    mark = GMAIL_ARCHIVE
    if TRASH in labels:
        mark = Mark(TRASH, "Gmail's trash")
    elif JUNK in labels:
        both = Mark(OTHER, "in Gmail's inbox, and labelled as junk")
        mark = both if INBOX in labels else Mark(JUNK, "Gmail's spam")
    elif DRAFTS in labels:
        mark = Mark(DRAFTS, "Gmail's drafts")
    elif not _CHAT.isdisjoint(labels):
        mark = Mark(OTHER, "Gmail's chats")
    elif INBOX in labels:
        mark = GMAIL_INBOX
    elif SENT in labels:
        mark = Mark(SENT, "Gmail's sent mail")
    if chosen_label and chosen_label in labels.values():
        return None if mark.role in (INBOX, roles.label_role(chosen_label)) else mark
    return mark


def _gmail_labels(header: bytes) -> list[str]:
    """Gmail joins the labels with commas, and then encodes and folds the whole."""
    text = " ".join(header.decode(errors="replace").split())
    with contextlib.suppress(HeaderParseError, LookupError, ValueError):
        text = str(make_header(decode_header(text)))
    return [(quoted or bare).strip() for quoted, bare in _LABEL.findall(text)]
