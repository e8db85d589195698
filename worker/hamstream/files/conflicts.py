"""Finds the mail that one command gives two labels. Only the later would count, silently."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

from hamstream.errors import Stop
from hamstream.files.batches import in_batches
from hamstream.files.headers import header_block, header_pattern
from hamstream.files.streams import MAX_MAIL_BYTES
from hamstream.files.training import TrainingMail
from hamstream.mail.journal import FORGET
lazy from hamstream.mail.mime import parse_with_fingerprints  # loading the kernels takes a second
lazy from hamstream.mail.spamassassin import unwrapped

_CONFLICTS_SHOWN = 5
_KEY_BYTES = 100
_MESSAGE_ID, _DATE = header_pattern("message-id"), header_pattern("date")


def without_conflicts[M: TrainingMail](
    mails: Sequence[M], skip: bool, notice: Callable[[str], None]
) -> Sequence[M]:
    """With `skip`, all copies of such mail are named and left out. Without, it raises Stop."""
    if len({mail.label for mail in mails} - {FORGET}) < 2 or not (found := _conflicts(mails)):
        return mails
    if not skip:
        shown = "; ".join(map(_describe, found[:_CONFLICTS_SHOWN]))
        more = len(found) - _CONFLICTS_SHOWN
        raise Stop(
            f"{shown}{f'; and {more:,} more' if more > 0 else ''}. Nothing was published",
            "remove the wrong copies, or give --skip-conflicts to leave such mail out",
        )
    for copies in found:
        notice(f"left out: {_describe(copies)}")
    unwanted = {mail for copies in found for mail in copies}
    return [mail for mail in mails if mail not in unwanted]


def _conflicts[M: TrainingMail](mails: Sequence[M]) -> list[list[M]]:
    """The copies of each such mail. Copies share a fingerprint, as they do for the ledger.

    They also share a Message-ID, which is much quicker to compare and usually settles it.
    """
    alike = _with_two_labels((_id_or_date(it.read()), it) for it in mails if it.label != FORGET)
    return _with_two_labels(_fingerprinted(chain.from_iterable(alike))) if alike else []


def _with_two_labels[M: TrainingMail](keyed: Iterable[tuple[bytes, M]]) -> list[list[M]]:
    groups: dict[bytes, list[M]] = {}
    for key, mail in keyed:
        groups.setdefault(key, []).append(mail)
    return [same for same in groups.values() if any(it.label != same[0].label for it in same)]


def _id_or_date(raw: bytes) -> bytes:
    head = header_block(raw)
    header = _MESSAGE_ID.search(head) or _DATE.search(head)
    return b"".join(header[2].split())[:_KEY_BYTES] if header else b""


def _fingerprinted[M: TrainingMail](mails: Iterable[M]) -> Iterator[tuple[bytes, M]]:
    contents = ((mail, mail.read()) for mail in mails)
    usable = (it for it in contents if len(it[1]) < MAX_MAIL_BYTES)
    for batch in in_batches(usable, lambda it: len(it[1])):
        fingerprints = parse_with_fingerprints([unwrapped(raw) for _, raw in batch])[1]
        yield from zip(fingerprints, (mail for mail, _ in batch), strict=True)


def _describe[M: TrainingMail](copies: list[M]) -> str:
    places: dict[str, str] = {}
    for copy in copies:
        places.setdefault(copy.label, copy.name)
    given = (f"as {label} in {place}" for label, place in sorted(places.items()))
    return f"one mail is given {' and '.join(given)}"
