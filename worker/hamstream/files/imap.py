"""The mail of an IMAP account. Folders are opened read-only, so nothing in them changes.

A virtual folder, such as Gmail's All Mail, shows mail that lies in other folders, and a server need
not say which folders are virtual. So the folders whose role is sure are listed first, and any
other folder gives only the mail that was not listed before.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from datetime import date
from typing import Any, NamedTuple

from imapclient import IMAPClient, exceptions  # type: ignore[import-untyped]
from xxhash import xxh3_128_digest

from hamstream.errors import Stop
from hamstream.files import roles
from hamstream.files.batches import in_batches
from hamstream.files.imap_login import Login, parse_url
from hamstream.files.mailboxes import Filed
from hamstream.files.roles import DRAFTS, INBOX, JUNK, OTHER, SENT, SUSPECT, TRASH, Mark
from hamstream.files.streams import MAX_MAIL_BYTES

_SPECIAL_USES = {b"\\junk": JUNK, b"\\trash": TRASH, b"\\drafts": DRAFTS, b"\\sent": SENT}
_VIRTUAL = {b"\\all", b"\\flagged", b"\\important"}
_HOLDS_NO_MAIL = {b"\\noselect", b"\\nonexistent"}
_JUNK_KEYWORDS, _NOT_JUNK_KEYWORDS = {b"$junk", b"junk"}, {b"$notjunk", b"notjunk", b"nonjunk"}
_LISTING = ["FLAGS", "RFC822.SIZE", "BODY.PEEK[HEADER.FIELDS (MESSAGE-ID FROM DATE SUBJECT)]"]
_SEARCHED_AT_ONCE = 50_000  # the answer is one line, and imaplib refuses one of over 1 MB
_LISTED_AT_ONCE = 500
_CLOCK_SLACK_SECONDS = 3 * 86400  # one day is for the server's time zone
_FOLDERS_SHOWN = 20
_COPY = "a copy of mail that the account also holds elsewhere"
_LEFT_OUT_FOLDER = {
    OTHER: "a shared folder",
    SUSPECT: "named like a junk folder, but the server flags another as that",
}


class _Folder(NamedTuple):
    name: str
    role: str
    is_virtual: bool

    @property
    def is_inbox(self) -> bool:
        return self.name.upper() == "INBOX"


class _Listed(NamedTuple):
    uid: int
    size: int


def read_account(
    login: Login,
    url: str,
    leave_out: Collection[str],
    notice: Callable[[str], None],
    since_ms: int | None = None,
) -> Iterator[Filed]:
    """The folder that `url` names, or else all whose role is not in `leave_out`.

    Mail that the server got well before `since_ms` is neither listed nor fetched.
    """
    named = parse_url(url)[1]
    with login.connected() as client:
        reader = _Reader(client, str(login.account), leave_out, notice, since_ms)
        folders = _folders(client)
        mails = reader.folder_named(named, folders) if named else reader.account(folders)
        if first := next(mails, None):
            yield first
            yield from mails
        elif not since_ms:
            raise Stop(f"{login.account}/{named}: no mail to read")


def _folders(client: IMAPClient) -> list[_Folder]:
    listing = [
        ({flag.lower() for flag in flags}, (separator or b"").decode(), name)
        for flags, separator, name in client.list_folders()
    ]
    uses = {
        name: _SPECIAL_USES[it] for flags, _, name in listing for it in flags & {*_SPECIAL_USES}
    }
    shared, has_flagged_junk = _shared_prefixes(client), JUNK in uses.values()

    def role_of(name: str, separator: str) -> str | None:
        above, _, own = name.rpartition(separator) if separator else ("", "", name)
        parent = role_of(above, separator) if above else None
        if name.startswith(shared):
            return OTHER
        role = roles.folder_role(own, parent)
        is_namesake = role == JUNK and parent != JUNK and has_flagged_junk
        return uses.get(name) or (SUSPECT if is_namesake else role)

    return [
        _Folder(name, role_of(name, separator) or INBOX, bool(flags & _VIRTUAL))
        for flags, separator, name in listing
        if not flags & _HOLDS_NO_MAIL
    ]


def _shared_prefixes(client: IMAPClient) -> tuple[str, ...]:
    if not client.has_capability("NAMESPACE"):
        return ()
    own, *others = client.namespace()
    prefixes = (prefix for namespaces in others for prefix, _ in namespaces or ())
    return tuple(it for it in prefixes if it and not any(p.startswith(it) for p, _ in own or ()))


@dataclass
class _Reader:
    client: IMAPClient
    url: str
    leave_out: Collection[str]
    notice: Callable[[str], None]
    since_ms: int | None
    listed: set[bytes] = field(default_factory=set)

    def account(self, folders: list[_Folder]) -> Iterator[Filed]:
        if only_junk := INBOX in self.leave_out:
            folders = [it for it in folders if it.role == JUNK]
        if only_junk and not folders:
            raise Stop(f"{self.url}: no junk folder", f"name the folder, as in {self.url}/FOLDER")
        for folder in sorted(folders, key=_sure_roles_first):
            if folder.role not in self.leave_out:
                yield from self._read(folder)
            else:
                why = _LEFT_OUT_FOLDER.get(folder.role, f"{folder.role} folder")
                self.notice(f"left out {self._url(folder)}: {why}; name it to read it")
                self._remember(folder)

    def folder_named(self, name: str, folders: list[_Folder]) -> Iterator[Filed]:
        exact = [it for it in folders if it.name == name]
        if not (found := exact or [it for it in folders if it.name.casefold() == name.casefold()]):
            names = ", ".join(it.name for it in folders[:_FOLDERS_SHOWN])
            more = ", …" if len(folders) > _FOLDERS_SHOWN else ""
            raise Stop(f"{self.url}: no folder {name!r}", f"the folders are {names}{more}")
        for other in folders if found[0].is_virtual else ():
            if other.role in self.leave_out and not other.is_virtual:
                self._remember(other)
        yield from self._read(found[0])

    def _remember(self, folder: _Folder) -> None:
        """So that its mail is known when a virtual folder shows it."""
        if folder.role != OTHER:
            self._list(folder)

    def _read(self, folder: _Folder) -> Iterator[Filed]:
        wanted, left_out = self._list(folder)
        for why, count in left_out.items():
            self.notice(f"left out {count:,} in {self._url(folder)}: {why}")
        for batch in in_batches(wanted, lambda it: it.size):
            part = f"<0.{MAX_MAIL_BYTES}>" if batch[0].size > MAX_MAIL_BYTES else ""
            fetched = self.client.fetch([it.uid for it in batch], [f"BODY.PEEK[]{part}"])
            for uid, _ in batch:
                name = f"{self._url(folder)}/;UID={uid}"
                if raw := _content(fetched.get(uid, {})):
                    yield Filed(name, raw, folder.role == JUNK)
                else:
                    self.notice(f"skipped {name}: it is empty, or was deleted meanwhile")

    def _list(self, folder: _Folder) -> tuple[list[_Listed], Counter[str]]:
        """Opens the folder. Returns the mail to fetch, and why the rest is left out."""
        wanted: list[_Listed] = []
        left_out: Counter[str] = Counter()
        try:
            state = self.client.select_folder(folder.name, readonly=True)
        except exceptions.IMAPClientError as error:
            # Without Junk and the like, the mail of virtual folders could not be judged.
            if folder.role != INBOX or isinstance(error, exceptions.IMAPClientAbortError):
                raise Stop(f"{self._url(folder)}: {error}") from None
            self.notice(f"skipped {self._url(folder)}: {error}")
            return wanted, left_out
        uids = self._recent_uids(state[b"EXISTS"])
        for start in range(0, len(uids), _LISTED_AT_ONCE):
            listing = self.client.fetch(uids[start : start + _LISTED_AT_ONCE], _LISTING)
            for uid, facts in listing.items():
                size = facts.get(b"RFC822.SIZE") or 0
                if why := self._why_left_out(folder, facts, size):
                    left_out[why] += 1
                else:
                    wanted.append(_Listed(uid, size))
        return wanted, left_out

    def _why_left_out(self, folder: _Folder, facts: dict[bytes, Any], size: int) -> str | None:
        mark = _mark({flag.lower() for flag in facts.get(b"FLAGS", ())}, folder.role)
        identity = xxh3_128_digest(b"%d %b" % (size, _content(facts)))
        is_copy = identity in self.listed and not folder.is_inbox
        if mark != roles.DELETED:  # a client moves mail by copying it and flagging the original
            self.listed.add(identity)
        if mark and mark.role in self.leave_out:
            return mark.why
        return _COPY if is_copy else None

    def _recent_uids(self, mails: int) -> list[int]:
        """It searches from the end, since a deletion meanwhile lowers later mails' numbers."""
        seconds = (self.since_ms or 0) / 1000 - _CLOCK_SLACK_SECONDS
        recent = ["SINCE", date.fromtimestamp(seconds)] if seconds > 0 else []
        uids, last = set(), "*"
        for first in reversed(range(1, mails + 1, _SEARCHED_AT_ONCE)):
            uids.update(self.client.search([f"{first}:{last}", *recent]))
            last = str(first)
        return sorted(uids)

    def _url(self, folder: _Folder) -> str:
        return f"{self.url}/{folder.name}"


def _sure_roles_first(folder: _Folder) -> tuple[bool, bool, bool, bool, str]:
    ranks = folder.is_virtual, folder.role != JUNK, not folder.is_inbox, folder.role == INBOX
    return *ranks, folder.name


def _mark(flags: set[bytes], role: str) -> Mark | None:
    if b"\\deleted" in flags:
        return roles.DELETED
    if b"\\draft" in flags:
        return roles.DRAFT
    is_flagged = flags & _JUNK_KEYWORDS and not flags & _NOT_JUNK_KEYWORDS
    return roles.FLAGGED_AS_JUNK if is_flagged and role != JUNK else None


def _content(fetched: dict[bytes, Any]) -> bytes:
    """Servers differ in how they spell the section that was asked for."""
    return next((it for name, it in fetched.items() if name.startswith(b"BODY[") and it), b"")
