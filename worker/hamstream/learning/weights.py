"""Applies the update rule to the two sets of counts: the model's, and the reference counts.

In both, a token's count for a class is the sum of the weights of that class's samples which
contain the token.
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable

from msgspec.structs import replace

from hamstream.learning.ledger import Ledger
from hamstream.learning.samples import Sample
from hamstream.learning.update_rule import (
    compute_margin,
    compute_weight,
    select_replay_samples,
)
from hamstream.learning.votes import LabelSource
from hamstream.mail.batches import Tokens
from hamstream.model.estimator import Floats
from hamstream.model.hashed_counts import HashedCounts
from hamstream.model.model import Model
from hamstream.model.slots import Keys

SAMPLES_PER_SCAN = 24  # these are scored at once, and only those that need it are updated


class SampleWeights(ABC):
    _sources: tuple[LabelSource, ...]  # of the samples that these counts include

    def __init__(self, model: Model, ledger: Ledger) -> None:
        self._model, self._ledger, self._parameters = model, ledger, model.parameters

    @abstractmethod
    def get_weight(self, sample: Sample) -> int: ...

    @abstractmethod
    def _store_weight(self, sample: Sample, weight: int) -> None: ...

    @abstractmethod
    def _compute_log_odds(self, tokens: Tokens, layer: int) -> Floats: ...

    def compute_margin(self, sample: Sample, layer: int) -> float:
        log_odds = self._compute_log_odds(sample.mail, layer).tolist()[0]
        return compute_margin(log_odds, sample.class_index)

    def compute_margins(self, samples: Iterable[Sample], layer: int) -> list[float]:
        samples = list(samples)
        tokens = Tokens.join([sample.mail.hashes for sample in samples])
        rows = zip(self._compute_log_odds(tokens, layer).tolist(), samples, strict=True)
        return [compute_margin(log_odds, sample.class_index) for log_odds, sample in rows]

    def set_weight(self, sample: Sample, weight: int) -> int:
        """Set the weight of `sample`, and return the size of the change."""
        if not (change := weight - self.get_weight(sample)):
            return 0
        self._store_weight(sample, weight)
        return abs(change)

    def update(self, sample: Sample, margin: float | None = None) -> int:
        """Apply the rule to `sample`, and return the size of the change."""
        if margin is None:
            margin = self.compute_margin(sample, sample.state.vote.layer)
        return self.set_weight(sample, self._compute_next_weight(sample, margin))

    def update_all(self, samples: Iterable[Sample], layer: int) -> int:
        """Apply the rule to each of `samples` in turn, and return the total size of the changes."""
        total_change = 0
        for batch in itertools.batched(samples, SAMPLES_PER_SCAN, strict=False):
            change = 0
            for sample, margin in zip(batch, self.compute_margins(batch, layer), strict=True):
                if self._compute_next_weight(sample, margin) != self.get_weight(sample):
                    change += self.update(sample, None if change else margin)
            total_change += change
        return total_change

    def replay(self, layer: int, round_count: int, offset: int) -> None:
        """Update `round_count` samples of each pool of `layer`, after the record at `offset`."""
        pools = [
            self._ledger.samples.get_pool(layer, source, class_index)
            for source in self._sources
            for class_index in range(len(self._model.settings.classes))
        ]
        selected = select_replay_samples(pools, round_count, offset)
        self.update_all((sample for sample in selected if sample.state.max_weight), layer)

    def _compute_next_weight(self, sample: Sample, margin: float) -> int:
        """A self-label has a weight only while a verdict on its mail would still qualify as one."""
        vote = sample.state.vote
        if vote.source == LabelSource.SELF:
            correction = self._model.get_prior_correction(vote.layer).tolist()
            verdict_margin = margin + compute_margin(correction, sample.class_index)
            if verdict_margin < self._parameters.self_min_margin[sample.class_index > 0]:
                return 0
        return compute_weight(sample, self.get_weight(sample), margin, self._parameters)


class ModelWeights(SampleWeights):
    """The counts that verdicts use."""

    _sources = tuple(LabelSource)

    def get_weight(self, sample: Sample) -> int:
        return sample.state.vote.weight

    def _store_weight(self, sample: Sample, weight: int) -> None:
        vote = sample.state.vote
        self._model.add_weight(sample.mail, sample.class_index, weight - vote.weight, vote.layer)
        self._ledger.store_vote(sample.key, replace(vote, weight=weight))

    def _compute_log_odds(self, tokens: Tokens, layer: int) -> Floats:
        return self._model.compute_log_odds(tokens, layer)


class ReferenceWeights(SampleWeights):
    """Counts of the buffer's trusted samples alone, which no user and no self-label can shift.

    Only the learner has them. They follow from the stored samples, so they are not stored.
    """

    _sources = (LabelSource.TRUSTED,)

    def __init__(self, model: Model, ledger: Ledger) -> None:
        super().__init__(model, ledger)
        self._counts = HashedCounts(len(model.settings.classes), model.parameters)

    def restore(self, samples: Iterable[Sample]) -> None:
        """Add the stored weights of `samples` to the counts."""
        for sample in samples:
            if weight := self.get_weight(sample):
                self._add_counts(sample, weight)

    def find_undisputed_tokens(self, sample: Sample, layer: int) -> Keys:
        """Return the hashes of `sample` that have no count in any other class than its own."""
        counts = self._counts.read_counts(sample.mail.hashes, layer)
        undisputed: Keys = sample.mail.hashes[counts.sum(axis=1) == counts[:, sample.class_index]]
        return undisputed

    def get_weight(self, sample: Sample) -> int:
        return sample.state.reference_weight

    def _store_weight(self, sample: Sample, weight: int) -> None:
        self._add_counts(sample, weight - sample.state.reference_weight)
        sample.state.reference_weight = weight
        self._ledger.samples.mark_changed(sample)

    def _compute_log_odds(self, tokens: Tokens, layer: int) -> Floats:
        return self._counts.compute_log_odds(tokens, layer)

    def _add_counts(self, sample: Sample, weight: int) -> None:
        layer = sample.state.vote.layer
        self._counts.add_weight(sample.mail.hashes, sample.class_index, weight, layer)
