"""Simulated users: who labels which mail, how, and when."""

import heapq
import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from hamstream.mail.batches import Tokens
from hamstream.mail.journal import TRAINING
from hamstream.model.model import HAM

MOST_TRAINED_MAILS = 2000
USERS = 200
SPAM_REPORTED, HAM_RESCUED, SLIPS = 0.2, 0.5, 0.001
ROUND_MAILS = 50


class Mail(NamedTuple):
    place: int
    batch: Tokens
    place_in_batch: int
    fingerprint: bytes
    truth: int
    tenant: str | None = None
    parsed: bytes = b""  # for its sender


@dataclass(order=True)
class Report:
    due: int  # it is learned before the mail at this place is scored, at the earliest
    place: int
    mail: Mail = field(compare=False)
    cls: int = field(compare=False)
    reporter: str | None = field(compare=False)


class Population:
    def __init__(self) -> None:
        self._waiting: list[Report] = []

    def see(self, mail: Mail, verdict: int) -> bool:
        """React to a verdict. Returns whether the service may learn from that verdict too."""
        raise NotImplementedError

    def starts_round(self, place: int) -> bool:
        """Labels are learned only between rounds."""
        return True

    def due(self, place: int) -> Iterator[Report]:
        while self._waiting and self._waiting[0].due <= place:
            yield heapq.heappop(self._waiting)

    def _report(self, mail: Mail, delay: int, cls: int, reporter: str | None) -> None:
        heapq.heappush(self._waiting, Report(mail.place + delay, mail.place, mail, cls, reporter))


@dataclass
class Operator(Population):
    """One trusted reporter, who by default gives every mail its true label at once."""

    classes: int = 2
    delay: int = 0  # mails that are scored between a mail and its label
    wrong: float = 0.0  # share of labels that name another class
    only_mistakes: bool = False  # label only mail whose verdict was wrong or unsure
    first: int | None = None  # label no mail after this many
    seed: int = 0

    def __post_init__(self) -> None:
        super().__init__()
        self._random = random.Random(self.seed)

    def see(self, mail: Mail, verdict: int) -> bool:
        too_late = self.first is not None and mail.place >= self.first
        if too_late or (self.only_mistakes and verdict == mail.truth):
            return True
        cls = mail.truth
        if self._random.random() < self.wrong:
            cls = (cls + self._random.randrange(1, self.classes)) % self.classes
        self._report(mail, 1 + self.delay, cls, TRAINING)
        return self.delay > 0


class RealUsers(Population):
    """An operator trains the first mails. Then each mail's owner reports some mistakes, late.

    A spam verdict junks a mail, and any other delivers it. The seed fixes each mail's owner, delay
    and luck, so every filter meets the same users.
    """

    def __init__(self, mails: int, seed: int, training_count: int | None = None) -> None:
        super().__init__()
        self.trained = training_count or min(MOST_TRAINED_MAILS, mails // 6)
        self.seed, draw, rate = seed, random.Random(seed), 4 / max(self.trained, 1)
        self._draws = [
            (draw.randrange(USERS), draw.random(), 1 + int(draw.expovariate(rate)))
            for _ in range(mails)
        ]

    def starts_round(self, place: int) -> bool:
        return place <= self.trained or (place - self.trained) % ROUND_MAILS == 0

    def get_owner(self, mail_index: int) -> str:
        return f"user-{self._draws[mail_index][0]}"

    def see(self, mail: Mail, verdict: int) -> bool:
        if mail.place < self.trained:
            self._report(mail, 1, mail.truth, TRAINING)
            return False
        _, luck, delay = self._draws[mail.place]
        junked, is_spam = verdict > HAM, mail.truth != HAM
        if luck < (SLIPS if junked == is_spam else SPAM_REPORTED if is_spam else HAM_RESCUED):
            self._report(
                mail, delay, HAM if junked else max(mail.truth, 1), self.get_owner(mail.place)
            )
        return True
