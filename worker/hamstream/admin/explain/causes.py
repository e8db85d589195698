"""Which of today's rules and thresholds apply to a mail. A verdict names only their kind."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np
from msgspec import Struct

from hamstream.engine.decisions import Batch
from hamstream.mail.authentication import is_verified
from hamstream.mail.deliveries import Deliveries, user_hash
from hamstream.mail.domains import spellings
from hamstream.mail.events import Event
from hamstream.mail.mime import parse
from hamstream.model.rule_table import RuleTable
from hamstream.model.rules import Rule, RuleChange
from hamstream.model.settings import Thresholds


class Limits(Struct):
    """Thresholds on the probability that a mail is not ham."""

    ham: float
    spam: float
    tenant: str | None = None  # if it has its own


def limits_for(tenant: str | None, changes: Iterable[RuleChange], default: Thresholds) -> Limits:
    for own in (it.thresholds for it in changes if it.thresholds):
        if own.tenant == tenant:
            ham = default.ham if own.ham is None else own.ham
            return Limits(ham, default.spam if own.spam is None else own.spam, tenant)
    return Limits(default.ham, default.spam)


def rules_behind(
    label: str, event: Event, changes: Sequence[RuleChange], servers: Collection[str]
) -> list[Rule]:
    """For each recipient, the most specific rule that gives the mail this label."""
    batch = Batch([event], parse([event.raw]))
    address = batch.senders.address(batch.mails, 0)
    verified = is_verified(batch.mails.mail(0), address, servers)
    users = set(batch.deliveries.users.tolist())

    def users_of(rule: Rule) -> set[int]:
        return (
            users & {user_hash(it) for it in spellings(rule.recipient)} if rule.recipient else users
        )

    # This only spares work. The scorer's own table says whether a rule holds.
    rules = [
        rule
        for change in changes
        if (rule := change.rule)
        and (rule.action == "block") == (label != "ham")
        and rule.tenant in (None, event.tenant)
        and users_of(rule)
        and any(address.endswith((it or "").lstrip("@").lower()) for it in spellings(rule.sender))
    ]
    by_user: dict[int, Rule] = {}
    for rule in sorted(rules, key=_specificity, reverse=True):
        own = users_of(rule)  # it holds for all of them or for none, so one is tried
        user = np.array([next(iter(own))], np.uint64)
        delivery = Deliveries(batch.deliveries.tenants, np.zeros(1, np.int64), user)
        table = RuleTable(servers, [RuleChange.to(rule)])
        if_verified, if_not = table.actions(delivery, batch.senders)
        if (if_verified if verified else if_not)[0]:
            by_user.update(dict.fromkeys(own.difference(by_user), rule))
    return list(dict.fromkeys(by_user.values()))


def _specificity(rule: Rule) -> tuple[bool, bool, int]:
    return bool(rule.recipient), bool(rule.tenant), len(rule.sender or "")
