"""The mail behind a PATH: a message, an mbox, a Maildir, a folder of those, or `-`.

- What the user names is read, whatever it is called. What lies inside a folder must look like mail.
- Inside what is named, folders and marked mails are left out if their role is in `leave_out`.
- All that is skipped is told to `notice`, except the files that mail programs keep for themselves.
- The order depends on names alone, and one mail at a time is in memory.
"""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import NamedTuple

from hamstream.errors import Stop
from hamstream.files import layouts, marks
from hamstream.files.emlx import LENGTH_LINE, read_emlx
from hamstream.files.headers import BYTE_ORDER_MARK, HEADER_NAME
from hamstream.files.mbox import split_mbox
from hamstream.files.roles import INBOX, JUNK, SUSPECT, Mark, folder_role
from hamstream.files.streams import MAX_MAIL_BYTES, STDIN, failures_named, opened, read_one_mail

_HEAD_BYTES = 16 * 1024
_POSTMARK = re.compile(rb"From (?![ \t]*:)")
_ANY_HEADER = re.compile(HEADER_NAME)
_MAIL_HEADER = re.compile(
    rb"^(?:from|to|subject|received|return-path|delivered-to|message-id|mime-version) ?:",
    re.IGNORECASE | re.MULTILINE,
)


class Found(NamedTuple):
    name: str
    raw: bytes


class Filed(NamedTuple):
    """A mail, and whether its mailbox keeps it as junk."""

    name: str
    raw: bytes
    in_junk: bool


def read_mail(
    paths: Iterable[str], leave_out: Collection[str] = (), *, notice: Callable[[str], None]
) -> Iterator[Found]:
    """Every mail under `paths`. `leave_out` holds roles, as in roles.py."""
    mailboxes = [read_path(path, leave_out, notice) for path in paths]
    return (Found(mail.name, mail.raw) for mail in chain.from_iterable(mailboxes))


def read_path(
    path: str, leave_out: Collection[str], notice: Callable[[str], None]
) -> Iterator[Filed]:
    """Fails at once if the path does not exist, and reads only as the mail is asked for."""
    if path != STDIN:
        with failures_named(path):
            os.stat(path)
    return _Search(path, leave_out, notice).mails()


@dataclass
class _Search:
    named: str
    leave_out: Collection[str]
    notice: Callable[[str], None]
    visited: set[str] = field(default_factory=set)
    left_out: Counter[tuple[str, str]] = field(default_factory=Counter)  # by place and reason

    def mails(self) -> Iterator[Filed]:
        path = self.named
        if is_folder := path != STDIN and os.path.isdir(path):
            mails = self._folder(path, layouts.named_role(path), only_junk=False)
        elif path == STDIN:
            mails = self._file(path, None, in_maildir=False)
        else:
            folder = os.path.dirname(path)
            mails = self._file(path, layouts.named_role(folder), layouts.holds_maildir_mail(folder))
        if first := next(mails, None):
            yield first
            yield from mails
        for (place, why), count in self.left_out.items():
            self.notice(f"left out {count:,} in {place}: {why}")
        if not first:
            raise Stop(f"{path}: no mail to read in this {'folder' if is_folder else 'mbox'}")

    def _folder(self, path: str, role: str | None, only_junk: bool) -> Iterator[Filed]:
        if (real := os.path.realpath(path)) in self.visited:
            self.notice(f"skipped {path}: a link to a folder that was already read")
            return
        self.visited.add(real)
        entries, in_maildir = layouts.entries(path), layouts.holds_maildir_mail(path)
        if in_maildir:
            entries = [it for it in entries if self._keeps(layouts.maildir_mark(it.name), path)]
        elif INBOX in self.leave_out and (junk := self._junk_among(path, entries, only_junk)):
            entries, only_junk = junk, True
        for entry in entries:
            with failures_named(entry.path):
                is_file = entry.is_file() or (entry.is_symlink() and not os.path.exists(entry))
                is_folder = entry.is_dir()
            if is_file:
                yield from self._file(entry.path, role, in_maildir)
            elif not is_folder:
                self.notice(f"skipped {entry.path}: not a regular file")
            elif (above_junk := only_junk and layouts.role_of(entry) != JUNK) or self._reads(entry):
                yield from self._folder(entry.path, folder_role(entry.name, role), above_junk)

    def _junk_among(
        self, folder: str, entries: list[layouts.DirEntry], in_account: bool
    ) -> list[layouts.DirEntry]:
        """Of a whole account that is given as spam, only its Junk is read."""
        if not (in_account or layouts.is_maildir(folder) or INBOX in map(layouts.role_of, entries)):
            return []
        if junk := dict.fromkeys(filter(layouts.leads_to_junk, entries)):
            for entry in (it for it in entries if it not in junk):
                self.notice(f"left out {entry.path}: not in the junk folder; name it to read it")
        return list(junk)

    def _reads(self, folder: str | layouts.DirEntry) -> bool:
        path = os.fspath(folder)
        for name in (path, os.path.realpath(path)) if self.leave_out else ():
            if (role := folder_role(os.path.basename(name))) in self.leave_out:
                self.notice(f"left out {path}: {role} folder; it is read only where it is named")
                return False
        return True

    def _keeps(self, mark: Mark | None, place: str) -> bool:
        if mark and mark.role in self.leave_out:
            self.left_out[place, mark.why] += 1
            return False
        return True

    def _file(self, path: str, role: str | None, in_maildir: bool) -> Iterator[Filed]:
        """`role` is that of the folder around it."""
        named, one_mail = path == self.named, in_maildir or layouts.is_named_as_one_mail(path)
        with opened(path) as stream:
            head = stream.read(_HEAD_BYTES)
            text = head.removeprefix(BYTE_ORDER_MARK).lstrip()
            if LENGTH_LINE.match(text):
                yield from self._emlx(path, role, read_one_mail(stream, text))
            elif problem := _why_not_mail(text, expected=named or one_mail):
                self._skip(path, problem)
            elif one_mail or not _POSTMARK.match(text):
                yield Filed(path, read_one_mail(stream, head), role == JUNK)
            elif named:
                yield from self._mbox(path, layouts.named_role(path), split_mbox(text, stream))
            elif self._reads(path):
                role = folder_role(os.path.basename(path), role)
                yield from self._mbox(path, role, split_mbox(text, stream))

    def _skip(self, path: str, problem: str) -> None:
        if path == self.named:
            raise Stop(f"{path}: {problem}")
        self.notice(f"skipped {path}: {problem}")

    def _emlx(self, path: str, role: str | None, data: bytes) -> Iterator[Filed]:
        try:
            raw, mark = read_emlx(data) if len(data) < MAX_MAIL_BYTES else (data, None)
        except ValueError as problem:
            self._skip(path, str(problem))
            return
        in_its_place = mark and (mark.role, role) == (SUSPECT, JUNK)
        if path == self.named or in_its_place or self._keeps(mark, self.named):
            yield Filed(path, raw, role == JUNK)

    def _mbox(self, path: str, role: str | None, raws: Iterator[bytes]) -> Iterator[Filed]:
        first_two = list(islice(raws, 2))
        alone, seen = len(first_two) == 1, set()
        # Gmail exports a label as LABEL.mbox, so to name that file is to ask for the label.
        label = os.path.basename(path).partition(".mbox")[0] if path == self.named else None
        # Somebody has sorted this mail since Gmail labelled it.
        sorted_anew = alone or layouts.named_role(path) == JUNK
        for number, raw in enumerate(chain(first_two, raws), 1):
            name = path if alone else f"{path}#{number}"
            if number == 1 and marks.is_folder_data(raw):
                self.notice(f"skipped {name}: not mail, but the mail server's own data")
                continue
            seen.add(mark := marks.mbox_mark(raw, label) if self.leave_out else None)
            if mark and mark.role == INBOX and sorted_anew:
                mark = None
            if self._keeps(mark, path):
                yield Filed(name, raw, (mark.role if mark else role) == JUNK)
        if marks.GMAIL_ARCHIVE in seen and marks.GMAIL_INBOX not in seen and not alone:
            self.notice(
                f"{path}: no mail has Gmail's inbox label in a language that we know, so trash and"
                " sent mail may have been missed; if so, export it with Google set to English"
            )


def _why_not_mail(text: bytes, expected: bool) -> str | None:
    """Where mail is expected, any text will do: damaged mail is still mail."""
    if not text:
        return "it is empty"
    if _POSTMARK.match(text) and b"\r" in text and b"\n" not in text:
        return "an mbox whose lines end in CR alone; convert them to LF"
    if (_POSTMARK.match(text) or _ANY_HEADER.match(text)) and _MAIL_HEADER.search(text):
        return None
    if b"\0" in text:
        return "not mail (binary data; unpack an archive, export a mail store as mbox)"
    return None if expected else "not mail"
