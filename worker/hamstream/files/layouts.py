"""How mail programs lay out their folders on disk: Maildirs, and Apple Mail's tree."""

import os
import re

from hamstream.files.roles import DELETED, DRAFT, JUNK, Mark, folder_role
from hamstream.files.streams import failures_named

DirEntry = os.DirEntry[str]

_MAILDIR_PARTS = ("cur", "new")
_MAILDIR_FLAGS = re.compile(r"[:;!]2,([A-Za-z]*)$")
_MAILDIR_HOUSEKEEPING = re.compile(
    r"tmp$|\.?dovecot|courier|maildir(folder|size)$|subscriptions$|\.uidvalidity$|\.mbsyncstate"
)
_APPLE_HOUSEKEEPING = re.compile(r"Attachments$|Info\.plist$|table_of_contents$|.*\.emlxpart$")
_IN_APPLE_MAILBOX = re.compile(r"\.mbox(/[^/]+/Data(/\d+)*)?(/Messages)?$")
_ONE_MAIL = re.compile(r"\.emlx?(\.(gz|bz2|xz|zst))?$", re.IGNORECASE)
_DIGITS = re.compile(r"([0-9]+)")
_JUNK_DEPTH = 2


def entries(folder: str) -> list[DirEntry]:
    """In natural order, without the files that a mail program keeps for itself.

    Among those are Apple's saved attachments, which may be mails that were only forwarded.
    """
    with failures_named(folder), os.scandir(folder) as listing:
        found = sorted(listing, key=_natural_order)
    if is_maildir(folder):
        return [it for it in found if not _MAILDIR_HOUSEKEEPING.match(it.name)]
    has_messages = any(it.name == "Messages" for it in found)
    if has_messages or _IN_APPLE_MAILBOX.search(os.path.abspath(folder)):
        return [it for it in found if not _APPLE_HOUSEKEEPING.match(it.name)]
    return found


def _natural_order(entry: DirEntry) -> tuple[bool, list[int | str], str]:
    """2 before 10, and a Maildir's own mail before its dotted subfolders."""
    pieces = _DIGITS.split(entry.name.casefold())
    key = [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)]
    return entry.name.startswith("."), key, entry.name


def is_maildir(folder: str) -> bool:
    """Copies of a Maildir often lack the parts that were empty."""
    cur, new, tmp = (os.path.isdir(os.path.join(folder, part)) for part in ("cur", "new", "tmp"))
    return cur or (new and tmp)


def holds_maildir_mail(folder: str) -> bool:
    parent, name = os.path.split(os.path.abspath(folder))
    return name in _MAILDIR_PARTS and is_maildir(parent)


def maildir_mark(name: str) -> Mark | None:
    """A client that moves mail to Junk may leave the original behind, flagged as deleted."""
    flags = match[1] if (match := _MAILDIR_FLAGS.search(name)) else ""
    return DELETED if "T" in flags else DRAFT if "D" in flags else None


def is_named_as_one_mail(path: str) -> bool:
    return bool(_ONE_MAIL.search(path))


def role_of(entry: DirEntry) -> str | None:
    return None if is_named_as_one_mail(entry.name) else folder_role(entry.name)


def named_role(path: str) -> str | None:
    """The role of a folder or mbox, also if the path ends in a part of it, such as `Junk/cur`."""
    parent, name = os.path.split(os.path.abspath(path))
    if apple := _IN_APPLE_MAILBOX.search(os.path.abspath(path)):
        name = os.path.basename(apple.string[: apple.start()])
    elif name in _MAILDIR_PARTS or (name == "mbox" and parent.endswith(".mbox")):
        name = os.path.basename(parent)
    return folder_role(name)


def leads_to_junk(entry: DirEntry, depth: int = _JUNK_DEPTH) -> bool:
    """Whether it is a junk folder or holds one, as `[Gmail].sbd` and `INBOX.mbox` may."""
    if role_of(entry) == JUNK:
        return True
    if not depth or entry.name in _MAILDIR_PARTS or not os.path.isdir(entry):
        return False
    with failures_named(entry.path), os.scandir(entry) as listing:
        return any(leads_to_junk(it, depth - 1) for it in listing)
