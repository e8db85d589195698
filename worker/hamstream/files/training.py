"""Sorted mail in the order in which to learn it."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import IO, NamedTuple

from hamstream.files.dates import mail_time
from hamstream.files.index import Entry
from hamstream.files.mailboxes import Filed
from hamstream.files.roles import NOT_HAM, NOT_SPAM
from hamstream.files.temporary import temporary_copy
from hamstream.mail.journal import FORGET


class Source(NamedTuple):
    """`label` is that of all the mail, or a function that gives each mail its label or None."""

    mails: Iterable[Filed]
    label: str | Callable[[Iterable[Filed]], Iterable[str | None]]


@dataclass
class Since:
    """Admits the mail from a time on, or with None all mail."""

    time_ms: int | None
    undated: int = 0

    def admits(self, when: float | None) -> bool:
        if not self.time_ms:
            return True
        self.undated += when is None
        return when is not None and when * 1000 >= self.time_ms


class Spooled(NamedTuple):
    """A mail that lies in the temporary file."""

    label: str
    name: str
    when: float | None
    spool: IO[bytes]
    start: int
    size: int

    def read(self) -> bytes:
        return os.pread(self.spool.fileno(), self.size, self.start)


class _Written(NamedTuple):
    name: str
    in_junk: bool
    when: float | None
    start: int
    size: int


_HARMLESS_RUN = 20


def roles_to_leave_out(label: str | None) -> Collection[str]:
    """The folders of a whole mailbox that a label cannot be meant for."""
    return () if label in (None, FORGET) else NOT_HAM if label == "ham" else NOT_SPAM


type TrainingMail = Entry | Spooled


def mixed[M: TrainingMail](mails: Sequence[M], notice: Callable[[str], None]) -> Sequence[M]:
    """In their own order, unless most of one class comes in one unbroken run.

    A model that learns one class after the other loses good mail. A sorted index has that order,
    and so has an old archive beside a Junk folder of the last weeks.
    """
    totals = Counter(mail.label for mail in mails)
    runs = ((label, len(list(run))) for label, run in groupby(mail.label for mail in mails))
    if len(totals) < 2 or all(run <= max(_HARMLESS_RUN, totals[it] / 2) for it, run in runs):
        return mails
    notice("the mail is sorted by class, so the classes take turns; each keeps its own order")
    return sorted(mails, key=_share_done(mails))


@contextmanager
def spooled(sources: Sequence[Source], since: Since) -> Iterator[list[Spooled]]:
    """All the recent mail that has a label. It is kept in a temporary file, to spare memory."""
    written: list[list[_Written]] = [[] for _ in sources]

    def contents() -> Iterator[bytes]:
        start = 0
        for source, own in zip(sources, written, strict=True):
            for name, raw, in_junk in source.mails:
                if since.admits(when := mail_time(raw)):
                    own.append(_Written(name, in_junk, when, start, len(raw)))
                    start += len(raw)
                    yield raw

    def labelled(source: Source, own: list[_Written]) -> Iterator[Spooled]:
        again = (
            Filed(it.name, os.pread(spool.fileno(), it.size, it.start), it.in_junk) for it in own
        )
        labels = [source.label] * len(own) if isinstance(source.label, str) else source.label(again)
        for label, it in zip(labels, own, strict=True):
            if label:
                yield Spooled(label, it.name, it.when, spool, it.start, it.size)

    with temporary_copy(contents()) as spool:
        yield [mail for source in sources for mail in labelled(source, written.pop(0))]


def by_date(mails: Sequence[Spooled]) -> list[Spooled]:
    """Mail without a date is spread over the whole, and so is mail of one date."""
    dates = sorted(mail.when for mail in mails if mail.when) or [0.0]
    share_done = _share_done(mails)

    def place(mail: Spooled) -> tuple[float, float]:
        share = share_done(mail)
        return mail.when or dates[int(share * len(dates))], share

    return sorted(mails, key=place)


def _share_done[M: TrainingMail](mails: Sequence[M]) -> Callable[[M], float]:
    """A function that tells of each mail, asked in order, how far it is through its class."""
    totals = Counter(mail.label for mail in mails)
    seen: Counter[str] = Counter()

    def share_done(mail: M) -> float:
        seen[mail.label] += 1
        return (seen[mail.label] - 0.5) / totals[mail.label]

    return share_done
