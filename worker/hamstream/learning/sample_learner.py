"""Learns votes as samples with bounded, revisable weights. Only the `weighted` kind uses it."""

import itertools
from collections.abc import Mapping
from operator import attrgetter

from msgspec.structs import replace

from hamstream.learning import limits
from hamstream.learning.ledger import Ledger
from hamstream.learning.samples import Sample, SampleState, select_after, select_until
from hamstream.learning.update_rule import (
    compute_round_count,
    select_replay_samples,
)
from hamstream.learning.votes import LabelSource, Vote, get_anchor_key
from hamstream.learning.weights import (
    SAMPLES_PER_SCAN,
    ModelWeights,
    ReferenceWeights,
    SampleWeights,
)
from hamstream.mail.batches import Tokens
from hamstream.model.model import HAM, Model
from hamstream.model.settings import DEFAULT_MIN_LABELS, has_enough_labels


class SampleLearner:
    """A `margin` argument is that of the mail in the model, before its vote is learned."""

    def __init__(self, model: Model, ledger: Ledger) -> None:
        self._model, self._ledger, self._parameters = model, ledger, model.parameters
        self._samples = ledger.samples
        self._weights = ModelWeights(model, ledger)
        self._reference = ReferenceWeights(model, ledger)

    def restore(self, stored: Mapping[bytes, bytes], tokens: Mapping[int, Tokens]) -> None:
        """Load the `stored` samples. `tokens` must have their mail, by journal offset."""
        self._reference.restore(self._samples.restore(stored, tokens))

    def has_own_training(self, tenant: int) -> bool:
        """Return whether the layer of `tenant` is trained, and by more labels than the rest."""
        if not tenant:
            return False
        counts, shared_counts = map(self._model.get_trusted_counts, (tenant, 0))
        is_trained = has_enough_labels(counts[HAM], max(counts[1:]), DEFAULT_MIN_LABELS)
        return bool(is_trained) and sum(counts) > sum(shared_counts)

    def learn_trusted(self, key: bytes, vote: Vote, mail: Tokens, margin: float) -> None:
        sample = self._add_sample(key, SampleState(vote, self._parameters.max_weight), mail)
        self._replay(self._weights, vote.layer, sample.offset, self._weights.update(sample, margin))

    def learn_self_label(self, key: bytes, vote: Vote, mail: Tokens) -> None:
        """A flood attenuates it as much as the users' labels that could refute it."""
        max_weight = self._parameters.self_max_weight[bool(vote.class_index)]
        for class_index in self._get_other_classes(vote):
            if samples := self._get_flood_samples(vote, class_index):
                factors = limits.compute_flood_factors(samples, self._parameters, [vote.tenant])
                max_weight *= factors[vote.tenant]
        sample = self._add_sample(key, SampleState(vote, round(max_weight)), mail)
        self._weights.update(sample)
        self._replay(
            self._weights, vote.layer, sample.offset, 0, self._parameters.base_replay_rounds
        )

    def admit_user_label(
        self, key: bytes, vote: Vote, mail: Tokens, margin: float, reporter: int
    ) -> tuple[Sample, int]:
        """Add a sample with no weight yet, and lower the bounds of all that its limits affect.

        Return the sample, which may be held, and the weight change for `learn_user_label`.
        """
        self._update_reference()
        parameters = self._parameters
        state = SampleState(vote, parameters.max_weight, reporter=reporter)
        sample = self._add_sample(key, state, mail)
        self._assess_plausibility(sample, margin)
        reporter_samples = select_after(
            self._samples.get_reporter_samples(vote.tenant, reporter),
            sample.offset - parameters.reporter_window,
        )
        class_samples = self._get_flood_samples(vote, sample.class_index)
        bounds = list(limits.compute_lowered_bounds(reporter_samples, class_samples, parameters))
        return sample, sum(map(self._lower_bound, bounds))

    def learn_user_label(self, sample: Sample, weight_change: int) -> None:
        """Give an admitted `sample` its weight, and replay."""
        weight_change += self._weights.update(sample)
        base_rounds = self._parameters.base_replay_rounds if weight_change else 0
        self._replay(
            self._weights, sample.state.vote.layer, sample.offset, weight_change, base_rounds
        )

    def revert(self, key: bytes, vote: Vote, tokens: Mapping[int, Tokens], offset: int) -> None:
        """Subtract the weights of `vote`, for the record at `offset`, and replay.

        `tokens` must have the vote's mail, unless it has no weight or is in the buffer.
        """
        if vote.source == LabelSource.TRUSTED:
            for anchor in self._samples.find_anchors(vote):
                self.evict(anchor)
        if sample := self._samples.get(key):
            weight_change = self._weights.set_weight(sample, 0)
            reference_change = self._reference.set_weight(sample, 0)
            self._samples.remove(sample)
            self._replay(self._reference, vote.layer, offset, reference_change)
            self._replay(self._weights, vote.layer, offset, weight_change)
        elif vote.weight:
            mail = tokens[vote.learned_at]
            self._model.add_weight(mail, vote.class_index or 0, -vote.weight, vote.layer)
            self._replay(self._weights, vote.layer, offset, vote.weight)

    def evict(self, sample: Sample) -> None:
        """Remove `sample` from the buffer. A person's label keeps its weight in the model.

        A self-label does not, so the total weight of all self-labels is bounded.
        """
        self._reference.set_weight(sample, 0)
        if sample.state.vote.source == LabelSource.SELF:
            self._weights.set_weight(sample, 0)
        self._samples.remove(sample)

    def count_trusted_errors(self) -> tuple[int, int]:
        """Return the number of shared trusted samples, and how many the model misclassifies."""
        margins = [
            margin
            for class_index in range(len(self._model.settings.classes))
            for margin in self._weights.compute_margins(
                self._samples.get_pool(0, LabelSource.TRUSTED, class_index), 0
            )
        ]
        return len(margins), sum(margin < 0 for margin in margins)

    def _add_sample(self, key: bytes, state: SampleState, mail: Tokens) -> Sample:
        self._ledger.store_vote(key, state.vote)
        sample = Sample.from_state(key, state, mail)
        if oldest := self._samples.add(sample):
            self.evict(oldest)
        return sample

    def _replay(
        self, weights: SampleWeights, layer: int, offset: int, change: int, base_rounds: int = 0
    ) -> None:
        if round_count := compute_round_count(change, base_rounds, self._parameters):
            if layer and weights is self._weights:
                self._add_anchors(layer, round_count, offset)
            weights.replay(layer, round_count, offset)

    def _add_anchors(self, layer: int, round_count: int, offset: int) -> None:
        """Copy shared trusted samples into `layer` as self-labels, if it has reduced their margin.

        Without them, a few labels of one class would shift every score of that tenant.
        """
        class_indexes = range(len(self._model.settings.classes))
        pools = [self._samples.get_pool(0, LabelSource.TRUSTED, index) for index in class_indexes]
        originals = select_replay_samples(pools, round_count, offset)
        margins = self._weights.compute_margins(originals, layer)
        for original, margin in zip(originals, margins, strict=True):
            key, class_index = get_anchor_key(original.key, layer), original.class_index
            pair_index = class_index > 0
            if margin < self._parameters.target_margin[pair_index] and not self._samples.get(key):
                source = LabelSource.SELF
                vote = Vote(class_index, 0, 0, 0, original.offset, offset, source, layer, False)
                state = SampleState(vote, round(self._parameters.self_max_weight[pair_index]))
                self._weights.update(self._add_sample(key, state, original.mail))

    def _update_reference(self) -> None:
        """Learn the trusted samples that the reference counts lack.

        Only users' labels need those counts. A long training so skips most of this work.
        """
        pending = self._samples.find_trusted_since_user_label()
        for layer, samples in itertools.groupby(pending, attrgetter("state.vote.layer")):
            for batch in itertools.batched(samples, SAMPLES_PER_SCAN, strict=False):
                change = self._reference.update_all(batch, layer)
                self._replay(self._reference, layer, batch[0].offset, change)

    def _assess_plausibility(self, sample: Sample, margin: float) -> None:
        """Judge `sample` by the reference counts, which users cannot shift, and by reports."""
        parameters, state = self._parameters, sample.state
        layer = state.vote.layer if self.has_own_training(state.vote.layer) else 0
        reference_margin = self._reference.compute_margin(sample, layer)
        state.disputes_reference = reference_margin < 0
        state.is_confirmation = min(reference_margin, margin) >= parameters.confirmation_margin
        corroboration = self._compute_corroboration(sample, layer) if reference_margin < 0 else 0
        state.implausibility = limits.compute_implausibility(
            reference_margin, corroboration, parameters
        )

    def _compute_corroboration(self, sample: Sample, reference_layer: int) -> float:
        """Compare `sample` with the latest labels of other reporters that dispute the reference."""
        parameters, vote = self._parameters, sample.state.vote
        count = parameters.corroboration_sample_count
        pool = self._samples.get_pool(vote.layer, LabelSource.USER, sample.class_index)
        reports: dict[int, Sample] = {}  # the latest of each reporter
        for other in reversed(select_after(pool, sample.offset - parameters.reporter_window)):
            if other.state.disputes_reference and other.state.reporter != sample.state.reporter:
                reports.setdefault(other.state.reporter, other)
                if len(reports) == count:
                    break
        if not reports:
            return 0
        old_pools = [
            select_until(
                self._samples.get_pool(vote.layer, LabelSource.SELF, class_index),
                sample.offset - parameters.novelty_window,
            )
            for class_index in self._get_other_classes(vote)
        ]
        return limits.compute_corroboration(
            sample,
            self._reference.find_undisputed_tokens(sample, reference_layer),
            list(reports.values()),
            select_replay_samples(old_pools, count, sample.offset),
        )

    def _get_other_classes(self, vote: Vote) -> list[int]:
        class_indexes = range(len(self._model.settings.classes))
        return [index for index in class_indexes if index != vote.class_index]

    def _get_flood_samples(self, vote: Vote, class_index: int) -> list[Sample]:
        pool = self._samples.get_pool(vote.layer, LabelSource.USER, class_index)
        return select_after(pool, vote.learned_at - self._parameters.flood_window)

    def _lower_bound(self, bound: limits.WeightBound) -> int:
        """Apply `bound` to its sample, and return the size of the weight change."""
        sample, vote = bound.sample, bound.sample.state.vote
        sample.state.max_weight = bound.max_weight
        self._samples.mark_changed(sample)
        if bound.held_for:
            self._model.add_label_count(sample.class_index, -1, False, vote.layer)
            self._ledger.store_vote(sample.key, replace(vote, held_for=bound.held_for))
        return self._weights.set_weight(sample, min(vote.weight, bound.max_weight))
