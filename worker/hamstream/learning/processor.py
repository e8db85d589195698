"""Applies journal records to a model, one by one, so that batches make no difference.

- A changed label first reverts the earlier one, and `forget` only reverts.
- A user's label is always their vote on the mail's sender, whatever else becomes of it.
- A person's label reverts the self-label on its tenant's copy of the mail, and blocks a later one.
- The `weighted` kind learns labels as samples. The textbook kinds count every person's label once.
"""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from hamstream.learning.ledger import Ledger
from hamstream.learning.sample_learner import SampleLearner
from hamstream.learning.update_rule import compute_margin
from hamstream.learning.votes import (
    HoldReason,
    LabelSource,
    Result,
    Vote,
    compute_next_vote,
    get_self_vote_key,
    get_vote_key,
)
from hamstream.mail.batches import Tokens
from hamstream.mail.deliveries import tenant_hash, user_hash
from hamstream.mail.journal import FORGET, Label
from hamstream.model.catalog import Definition
from hamstream.model.model import HAM, Model
from hamstream.model.sender_votes import Report
from hamstream.model.settings import DEFAULT_MIN_LABELS, has_enough_labels

TokensByOffset = Mapping[int, Tokens]


class Decision(NamedTuple):
    result: Result
    predicted: str | None = None  # the class that the model would have chosen before
    reason: HoldReason | None = None


class LabelProcessor:
    def __init__(self, definition: Definition, model: Model) -> None:
        self.ledger = Ledger(model.settings, model.parameters.buffer_sizes)
        self.sample_learner = SampleLearner(model, self.ledger)
        self._definition, self._model, self._classes = definition, model, model.settings.classes

    def apply(self, label: Label, offset: int, tokens: TokensByOffset) -> Decision:
        """Apply the `label` at `offset` of the journal.

        `tokens` must have its mail, and those that `Ledger.get_revertible_offsets` names.
        """
        name = label.self_label.label if label.self_label else label.label
        if name != FORGET and name not in self._classes:
            return Decision("refused")
        class_index = None if name == FORGET else self._classes.index(name)
        if label.self_label:
            return Decision(self._apply_self_label(label, class_index, offset, tokens[offset]))
        lacks_layer = label.tenant_only and not self._model.is_weighted
        if lacks_layer or label.reporter_name in self._definition.excluded_reporters:
            predicted = None if class_index is None else self._predict_class(tokens[offset], 0)[0]
            return Decision("excluded", predicted)
        return self._apply_vote(label, class_index, offset, tokens)

    def _apply_vote(
        self, label: Label, class_index: int | None, offset: int, tokens: TokensByOffset
    ) -> Decision:
        key = get_vote_key(label, lambda candidate: self.ledger.get_vote(candidate, offset))
        earlier = self._get_changeable_vote(key, offset)
        is_later = not earlier or (label.time_ms, label.order) > (earlier.time_ms, earlier.order)
        if report := Report.of(label) if is_later else None:
            against_ham = None if class_index is None else class_index != HAM
            self._model.sender_votes.vote_for_user(report, against_ham)
        # A held label that is given again is judged anew.
        is_retry = earlier and earlier.held_for and label.time_ms > earlier.time_ms
        replaced = None if is_retry and class_index is not None else earlier
        result, vote = compute_next_vote(replaced, label, class_index, offset)
        if vote is None:
            return Decision(result)
        if earlier and result != "repeat":
            self._revert(key, earlier, tokens, offset)
        if class_index is None or result == "repeat":
            self.ledger.store_vote(key, vote)
            return Decision(result)
        self._override_self_label(label, offset)
        vote = self._assign_source(label, vote)
        predicted, log_odds = self._predict_class(tokens[offset], vote.layer)
        margin = compute_margin(log_odds, class_index)
        reason = self._learn_vote(key, vote, tokens[offset], margin, label, report)
        return Decision("held" if reason else result, predicted, reason)

    def _assign_source(self, label: Label, vote: Vote) -> Vote:
        """Return `vote` with its source and layer.

        A label counts as trusted until there are enough trusted labels of its class to judge it by.
        """
        model, tenant = self._model, vote.tenant
        is_layered = tenant and (label.tenant_only or self.sample_learner.has_own_training(tenant))
        is_trusted = label.reporter_name in self._definition.trusted_reporters
        if model.is_weighted and not is_trusted:
            counts = model.get_trusted_counts()
            if is_layered:
                counts = list(map(sum, zip(counts, model.get_trusted_counts(tenant), strict=True)))
            other_count = counts[vote.class_index] if vote.class_index else max(counts[1:])
            is_trusted = not has_enough_labels(counts[HAM], other_count, DEFAULT_MIN_LABELS)
        source = LabelSource.TRUSTED if is_trusted else LabelSource.USER
        return replace(vote, source=source, is_shared=not is_layered)

    def _learn_vote(
        self,
        key: bytes,
        vote: Vote,
        mail: Tokens,
        margin: float,
        label: Label,
        report: Report | None,
    ) -> HoldReason | None:
        """Learn a person's new `vote`, and return the reason if it is held."""
        class_index, is_trusted = vote.class_index or 0, vote.source == LabelSource.TRUSTED
        self._model.add_label_count(class_index, 1, is_trusted, vote.layer)
        if not self._model.is_weighted:
            self._model.add_weight(mail, class_index, 1)
            self.ledger.store_vote(key, replace(vote, weight=1))
            return None
        if is_trusted:
            self._record_tenant_vote(report, class_index, margin)
            self.sample_learner.learn_trusted(key, vote, mail, margin)
            return None
        # Labels with no reporter may be many people's, so each counts as a reporter of its own.
        reporter = user_hash(label.reporter) or int.from_bytes(key[:8])
        sample, change = self.sample_learner.admit_user_label(key, vote, mail, margin, reporter)
        held_for = sample.state.vote.held_for
        if not held_for and self._record_tenant_vote(report, class_index, margin):
            sample.state.max_weight = 0
        self.sample_learner.learn_user_label(sample, change)
        return held_for

    def _record_tenant_vote(self, report: Report | None, class_index: int, margin: float) -> bool:
        """Give a rescue, or a `report` that disputes the model, to its tenant's votes on senders.

        Return whether it repeats a complaint about that sender. Those votes then handle it, and it
        must add no weight, or one tenant could junk a newsletter for all others.
        """
        if not (report and report.tenant):
            return False
        if margin < 0 or class_index == HAM:
            self._model.sender_votes.vote_for_tenant(report)
        return class_index != HAM and self._model.sender_votes.is_repeated_complaint(report)

    def _apply_self_label(
        self, label: Label, class_index: int | None, offset: int, mail: Tokens
    ) -> Result:
        is_usable = label.self_label and label.self_label.algorithm == self._definition.algorithm
        if class_index is None or not is_usable or not self._definition.learns_verdicts:
            return "excluded"
        if earlier := self._get_changeable_vote(key := get_self_vote_key(label), offset):
            return "outdated" if earlier.class_index is None else "repeat"
        tenant = tenant_hash(label.tenant)
        is_shared = not self.sample_learner.has_own_training(tenant)
        vote = Vote(class_index, 0, 0, 0, offset, offset, LabelSource.SELF, tenant, is_shared)
        self.sample_learner.learn_self_label(key, vote, mail)
        return "learned"

    def _override_self_label(self, label: Label, offset: int) -> None:
        """Revert the self-label on the mail of `label`, and store a vote that blocks later ones."""
        if not self._model.is_weighted:
            return
        if vote := self._get_changeable_vote(key := get_self_vote_key(label), offset):
            if label.tenant and vote.tenant not in (0, tenant_hash(label.tenant)):
                return  # it is of another tenant's copy
            self._revert(key, vote, {}, offset)
        self.ledger.store_vote(key, Vote(None, 0, 0, 0, 0, offset))

    def _get_changeable_vote(self, key: bytes, offset: int) -> Vote | None:
        """Return the vote under `key`. If it is final, evict its sample to free the key."""
        vote = self.ledger.get_vote(key, offset)
        if not vote and (sample := self.ledger.samples.get(key)):
            self.sample_learner.evict(sample)
        return vote

    def _revert(self, key: bytes, vote: Vote, tokens: TokensByOffset, offset: int) -> None:
        if vote.is_counted:
            is_trusted = vote.source == LabelSource.TRUSTED
            self._model.add_label_count(vote.class_index or 0, -1, is_trusted, vote.layer)
        self.sample_learner.revert(key, vote, tokens, offset)

    def _predict_class(self, mail: Tokens, layer: int) -> tuple[str, list[float]]:
        """Return the likeliest class of `mail`, and the log-odds of each class."""
        log_odds = self._model.compute_log_odds(mail, layer).tolist()[0]
        return self._classes[log_odds.index(max(log_odds))], log_odds
