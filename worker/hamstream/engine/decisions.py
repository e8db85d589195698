"""From a batch's scores to its labels.

A mail's label by its tenant's thresholds goes to each of its deliveries. The recipient's own
reports may change that, and then rules. The mail gets the mildest of its deliveries' labels.
"""

import functools
from collections.abc import Callable, Collection, Sequence
from operator import attrgetter
from typing import Literal, NamedTuple

import numpy as np

from hamstream.mail.authentication import fails_dmarc, is_forged, is_verified
from hamstream.mail.batches import Mails
from hamstream.mail.deliveries import Deliveries, deliveries_of
from hamstream.mail.events import Event
from hamstream.mail.senders import Senders, senders_of
from hamstream.model.model import HAM, UNSURE, Classification
from hamstream.model.rule_table import ALLOW, BLOCK, NEVER_JUNK, Integers, RuleTable
from hamstream.model.sender_votes import UNWANTED, WANTED, SenderVotes
from hamstream.model.settings import Thresholds

BY_SCORE, BY_RECIPIENT, BY_RULE = range(3)
DECIDED_BY: tuple[Literal["recipient", "rule"] | None, ...] = None, "recipient", "rule"
_SenderCheck = Callable[[bytes, str, Collection[str]], bool]


class Batch:
    """Events with their parsed mails. The rest is computed once, when it is first needed."""

    def __init__(self, events: Sequence[Event], mails: Mails) -> None:
        self.events, self.mails = events, mails
        self.has_tenants = any(map(attrgetter("tenant"), events))
        self.has_recipients = any(map(attrgetter("recipient"), events))

    @functools.cached_property
    def deliveries(self) -> Deliveries:
        return deliveries_of(self.events)

    @functools.cached_property
    def senders(self) -> Senders:
        return senders_of(self.mails)

    def where(self, some: Integers, check: _SenderCheck, servers: Collection[str]) -> np.ndarray:
        """A mask of the mails that pass this check. It is slow, so only `some` are tried."""
        passed = np.zeros(len(self.events), np.bool_)
        for i in set(some.tolist()):
            passed[i] = check(self.mails.mail(i), self.senders.address(self.mails, i), servers)
        return passed


class Decisions(NamedTuple):
    """One entry for each delivery, or for each mail."""

    labels: Integers  # a class, or UNSURE
    deciders: Integers  # BY_SCORE, BY_RECIPIENT or BY_RULE

    def overrule(self, where: np.ndarray, labels: Integers | int, decider: int) -> None:
        """`where` is a mask. `labels` is one label, or has one for every entry."""
        np.copyto(self.labels, labels, where=where)
        self.deciders[where] = decider


def decide(
    batch: Batch,
    judged: Classification,
    thresholds: Thresholds,
    votes: SenderVotes,
    rules: RuleTable,
) -> Decisions:
    """Returns an entry for each mail."""
    labels = judged.labels
    if not (batch.has_tenants or batch.has_recipients or rules.has_rules_for_everyone):
        return Decisions(labels, np.zeros_like(labels))
    tenants, mails, _ = batch.deliveries
    junk = np.where(labels > HAM, labels, 1 + judged.probabilities[:, 1:].argmax(axis=1))
    if rules.has_thresholds:
        own = rules.labels(tenants, judged.scores, junk, labels, thresholds)
        labels = np.where(judged.trained, own, UNSURE)
    decisions = Decisions(labels[mails], np.zeros_like(mails))
    if batch.has_recipients:
        _apply_own_reports(decisions, batch, votes, junk, rules.servers)
    if rules.has_rules:
        _apply_rules(decisions, batch, rules, junk)
    return decisions if len(mails) == len(labels) else _mildest(decisions, mails)


def _apply_own_reports(
    decisions: Decisions, batch: Batch, votes: SenderVotes, junk: Integers, servers: Collection[str]
) -> None:
    said, mails = votes.of_deliveries(batch.deliveries, batch.senders), batch.deliveries.mails
    if said.any():
        forged = batch.where(mails[said == WANTED], is_forged, servers)
        decisions.overrule((said == WANTED) & ~forged[mails], HAM, BY_RECIPIENT)
        decisions.overrule(said == UNWANTED, junk[mails], BY_RECIPIENT)
    if (if_forged := votes.unwanted_if_forged(batch.deliveries, batch.senders)).any():
        forged = batch.where(mails[if_forged], lambda it, _, names: fails_dmarc(it, names), servers)
        decisions.overrule(if_forged & forged[mails], junk[mails], BY_RECIPIENT)


def _apply_rules(decisions: Decisions, batch: Batch, rules: RuleTable, junk: Integers) -> None:
    mails = batch.deliveries.mails
    if_verified, actions = rules.actions(batch.deliveries, batch.senders)
    verified = batch.where(mails[if_verified != actions], is_verified, rules.servers)
    actions = np.where(verified[mails], if_verified, actions)
    is_rescued = (actions == NEVER_JUNK) & (decisions.labels > HAM)
    decisions.overrule((actions == ALLOW) | is_rescued, HAM, BY_RULE)
    decisions.overrule(actions == BLOCK, junk[mails], BY_RULE)


def _mildest(decisions: Decisions, mails: Integers) -> Decisions:
    """Ham, then unsure, then the rest. Of equally mild deliveries, one that the score decided."""
    labels, deciders = decisions
    harshness = np.select([labels == HAM, labels == UNSURE], [0, 1], 2)
    firsts = np.flatnonzero(np.diff(mails, prepend=-1))
    chosen = np.lexsort((deciders, harshness, mails))[firsts]
    return Decisions(labels[chosen], deciders[chosen])
