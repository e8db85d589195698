"""The label of each mail of a whole mailbox: by its folder, or by a filter's header too.

Where the folder and the header disagree, a person has moved the mail, so the folder is right.
Where hamstream's own verdict put a mail, the folder says nothing.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from hamstream.files.filters import DISPUTED, HAM, SPAM, UNSURE, Filter, Verdict, our_verdict
from hamstream.files.mailboxes import Filed

_FILED_BY_US = "hamstream's own verdict filed it there"


class _Facts(NamedTuple):
    by_folder: str
    filed_by_us: bool
    verdict: Verdict | None


def label_mailbox(
    place: str, mails: Iterable[Filed], by: Filter | None, notice: Callable[[str], None]
) -> list[str | None]:
    """For each mail its label, or None if it is to be left out."""
    facts = [_facts(mail, by) for mail in mails]
    decide = _Habits(facts, by.name).decide if by else _by_folder
    decisions = [decide(it) for it in facts]
    for (label, why), count in Counter(decisions).items():
        if why:
            action = f"took {count:,} as {label}" if label else f"left out {count:,}"
            notice(f"{action} in {place}: {why}")
    return [label for label, _ in decisions]


def _facts(mail: Filed, by: Filter | None) -> _Facts:
    by_folder = SPAM if mail.in_junk else HAM
    verdict = by.verdict(mail.raw) if by else None
    return _Facts(by_folder, our_verdict(mail.raw) == by_folder, verdict)


def _by_folder(mail: _Facts) -> tuple[str | None, str | None]:
    return (None, _FILED_BY_US) if mail.filed_by_us else (mail.by_folder, None)


class _Habits:
    """How the site's filter treats mail, which only the mailbox as a whole shows."""

    def __init__(self, facts: list[_Facts], name: str) -> None:
        self._name = name
        on_top = Counter(it.verdict.on_top for it in facts if it.verdict)
        self._writes_on_top = on_top[True] >= on_top[False]
        in_junk = sum(it.by_folder == SPAM for it in facts)
        marked = [it for it in facts if it.verdict and it.verdict.label == SPAM]
        # Rescues are rare. Much marked spam outside Junk means that the site only marks it.
        self._files_spam = in_junk >= sum(it.by_folder == HAM for it in marked)

    def decide(self, mail: _Facts) -> tuple[str | None, str | None]:
        """The label, and a reason if the user should be told."""
        name, verdict = self._name, mail.verdict
        if verdict is None:
            return None, f"no verdict of {name}"
        if self._writes_on_top and not verdict.on_top:
            return None, f"the header is not where {name} puts it here, so the sender wrote it"
        if verdict.label == UNSURE:
            return None, f"{name} was unsure"
        if verdict.label == DISPUTED:
            return None, f"the headers of {name} disagree, so the sender wrote one"
        if verdict.label == mail.by_folder:
            return verdict.label, None
        if verdict.label == SPAM and not self._files_spam:
            return SPAM, f"{name} marked it, and the site does not seem to move such mail to junk"
        if mail.filed_by_us:
            return None, f"{_FILED_BY_US}, against that of {name}"
        moved = "to" if mail.by_folder == SPAM else "out of"
        return mail.by_folder, f"{name} said {verdict.label}, but it was moved {moved} junk"
