"""Each reporter's vote on each mail, in memory and with no model."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from hamstream.learning.votes import Vote, compute_next_vote, get_vote_key
from hamstream.mail.journal import FORGET, Label

Voter = tuple[str | None, str | None]  # a tenant and a reporter


class _Standing(NamedTuple):
    voter: Voter
    label: str
    vote: Vote


class Votes:
    def __init__(self) -> None:
        self._mails: dict[bytes, dict[bytes, _Standing]] = {}  # by fingerprint and the vote's key
        self._classes: dict[str, int] = {}

    def add(self, label: Label, offset: int = 0) -> bytes | None:
        """Returns the key of the label's vote. A self-label is nobody's vote."""
        if label.self_label:
            return None
        votes = self._mails.setdefault(label.fingerprint, {})

        def vote_at(key: bytes) -> Vote | None:
            return votes[key].vote if key in votes else None

        key = get_vote_key(label, vote_at)
        cls = self._classes.setdefault(label.label, len(self._classes))
        if vote := compute_next_vote(vote_at(key), label, cls, offset)[1]:
            votes[key] = _Standing((label.tenant, label.reporter), label.label, vote)
        return key

    def standing(self) -> Iterator[tuple[bytes, dict[Voter, tuple[str, Vote]]]]:
        """By fingerprint and voter, each label with its vote, unless it was forgotten."""
        for fingerprint, votes in self._mails.items():
            if kept := {
                it.voter: (it.label, it.vote) for it in votes.values() if it.label != FORGET
            }:
                yield fingerprint, kept


def majority(votes: Counter[str]) -> str | None:
    """The label with more votes than any other."""
    top = (+votes).most_common(2)
    return top[0][0] if len(top) == 1 or (top and top[0][1] > top[1][1]) else None
