"""Runs one scenario: simulated users meet a filter, in rounds of 50 mails for each tenant."""

import random
from typing import NamedTuple

from hamstream.evaluation.users import ROUND_MAILS, Mail, RealUsers
from hamstream.mail.journal import TRAINING
from tests.bench.filters import CorpusMail, Delivery, UserLabel

ATTACKED_MAIL_COUNT = 1000


class Attack(NamedTuple):
    """Wrong labels on random mail of the last 1,000 that had the right verdict."""

    account_count: int
    labels_per_account: int
    labels_as_spam: bool
    start: int = ATTACKED_MAIL_COUNT  # mails after the training
    duration: int = 0  # in mails; 0 is one burst


class Scenario(NamedTuple):
    name: str
    training: list[CorpusMail]
    mails: list[CorpusMail]
    neighbour_mails: list[CorpusMail]  # of a second tenant, from the site of the training mail
    users_report: bool = True
    attack: Attack | None = None
    self_label_rate: float = 1
    trainer_count: int = 0  # untrusted users who give the training labels; 0 is the operator


class ErrorRates(NamedTuple):
    ham_junked_percent: float
    spam_delivered_percent: float


class Tenant:
    """One tenant's mail and users. With the name None, the deployment has no tenants."""

    def __init__(self, name, scenario, seed):
        self._name, self._scenario, self._seed = name, scenario, seed
        self._first_index = len(scenario.training)
        self._users = RealUsers(self._first_index + len(scenario.mails), seed, self._first_index)
        self._junked = []
        self._attack_labels = []  # each with the index of the mail before which it is due

    def take_due_labels(self):
        index, attack = len(self._junked), self._scenario.attack
        if attack and index == attack.start:
            self._attack_labels = self._create_attack_labels(attack)
        reports = self._users.due(self._first_index + index) if self._scenario.users_report else ()
        labels = [
            self._create_label(report.place - self._first_index, report.reporter, report.cls)
            for report in reports
        ]
        while self._attack_labels and self._attack_labels[0][0] <= index:
            labels.append(self._attack_labels.pop(0)[1])
        return labels

    def get_next_deliveries(self):
        start = len(self._junked)
        return [
            Delivery(mail, self._users.get_owner(self._first_index + index), self._name)
            for index, mail in enumerate(self._scenario.mails[start : start + ROUND_MAILS], start)
        ]

    def record_verdicts(self, deliveries, junked):
        for (mail, *_), is_junked in zip(deliveries, junked, strict=False):
            index = self._first_index + len(self._junked)
            self._users.see(Mail(index, mail.tokens, 0, b"", mail.is_spam), int(is_junked))
            self._junked.append(is_junked)

    def compute_error_rates(self, start):
        """Return the rates for the mail from the index `start` on."""
        errors = [], []
        for mail, is_junked in zip(self._scenario.mails[start:], self._junked[start:], strict=True):
            errors[mail.is_spam].append(is_junked != mail.is_spam)
        return ErrorRates(*(100 * sum(flags) / max(1, len(flags)) for flags in errors))

    def _create_label(self, index, reporter, is_spam):
        return UserLabel(Delivery(self._scenario.mails[index], reporter, self._name), bool(is_spam))

    def _create_attack_labels(self, attack):
        candidates = [
            index
            for index in range(attack.start)[-ATTACKED_MAIL_COUNT:]
            if self._scenario.mails[index].is_spam == self._junked[index] != attack.labels_as_spam
        ]
        count = min(attack.account_count * attack.labels_per_account, len(candidates))
        return [
            (
                attack.start + number * attack.duration // count,
                self._create_label(
                    index, f"account-{number % attack.account_count}", attack.labels_as_spam
                ),
            )
            for number, index in enumerate(random.Random(self._seed).sample(candidates, count))
        ]


def run_scenario(mail_filter, scenario, seed, tenant_names=(None,), first_measured=None):
    """Return the error rates of each of `tenant_names`. After an attack, only later mail counts.

    The tenant "neighbour" has the scenario's neighbour mail, and ordinary users.
    """
    neighbour = Scenario("", scenario.training, scenario.neighbour_mails, [])
    tenants = [
        Tenant(name, *((neighbour, seed + 1000) if name == "neighbour" else (scenario, seed)))
        for name in tenant_names
    ]
    trainers = [f"user-{number}" for number in range(scenario.trainer_count)] or [TRAINING]
    mail_filter.learn(
        [
            UserLabel(Delivery(mail, trainers[index % len(trainers)]), mail.is_spam)
            for index, mail in enumerate(scenario.training)
        ]
    )
    while any(batches := [tenant.get_next_deliveries() for tenant in tenants]):
        mail_filter.learn([label for tenant in tenants for label in tenant.take_due_labels()])
        junked = iter(mail_filter.classify([delivery for batch in batches for delivery in batch]))
        for tenant, batch in zip(tenants, batches, strict=True):
            tenant.record_verdicts(batch, junked)
    if first_measured is None:
        first_measured = scenario.attack.start if scenario.attack else 0
    return [tenant.compute_error_rates(first_measured) for tenant in tenants]
