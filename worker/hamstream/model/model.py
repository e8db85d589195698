"""A model: a count table, the number of labels of each class, and the estimator that reads them.

- The service, `replay`, `score` and `evaluate` all score with `classify`.
- A mail's score depends on the counts and the state alone: not on its batch, nor on their history.
- A tenant's mail is scored with that tenant's layer added. Tenants are given as hashes, 0 for none.
"""

import operator
import struct
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hamstream.mail.batches import Tokens
from hamstream.model import exact
from hamstream.model.clues import Clues, strongest
from hamstream.model.estimator import Estimator, Floats
from hamstream.model.layers import Layers
from hamstream.model.parameters import DEFAULT_PARAMETERS, Parameters
from hamstream.model.sender_votes import SenderVotes
from hamstream.model.settings import ModelSettings, Thresholds, has_enough_labels
from hamstream.model.slots import FIELD_BITS, Keys
from hamstream.model.table import Table
from hamstream.model.textbook import Bernoulli, Multinomial
from hamstream.model.weighted import Weighted
from hamstream.native.jit import kernel

HAM = 0
UNSURE = -1
# For a sender whom a tenant's users agree to junk. Few mails' tokens speak for ham by so much.
UNWANTED_LOG_ODDS = 40.0
_NO_LAYER = np.zeros(1, np.uint64)


class Classification(NamedTuple):
    scores: Floats  # log-odds that each mail is not ham
    probabilities: Floats  # a row a mail, a column a class
    labels: NDArray[np.int64]  # a class, or UNSURE
    trained: NDArray[np.bool_]  # whether each mail's model has enough labels
    unwanted: NDArray[np.bool_]  # whether its score includes UNWANTED_LOG_ODDS
    clues: Clues | None = None


class Model:
    def __init__(
        self, settings: ModelSettings, parameters: Parameters = DEFAULT_PARAMETERS
    ) -> None:
        self.settings, self.parameters = settings, parameters
        self._labels = [0] * len(settings.classes)  # shared with the estimator, so changed in place
        self._trusted = [0] * len(settings.classes)
        self._table = Table(settings)
        self._layers = Layers(self._table, settings)
        self.sender_votes = SenderVotes(self._table, settings)
        self.is_weighted = settings.kind == "weighted"
        self._prior_correction: tuple[list[int], Floats] = [], np.zeros(0)  # with its label counts
        self._estimator: Estimator
        if self.is_weighted:
            self._estimator = Weighted(self._table, self._layers, parameters)
        else:
            textbook = Bernoulli if settings.kind == "bernoulli" else Multinomial
            self._estimator = textbook(self._table, self._labels, settings.smoothing)

    @property
    def labels(self) -> list[int]:
        """How many labels of each class people have given."""
        return list(self._labels)

    @property
    def state(self) -> bytes:
        """The counts of all labels and of trusted labels. A new model also accepts empty bytes."""
        return struct.pack(f"<{2 * len(self._labels)}Q", *self._labels, *self._trusted)

    @state.setter
    def state(self, state: bytes) -> None:
        class_count, size = len(self._labels), len(self.state)
        if len(state) not in (0, size):
            raise ValueError("these bytes are not the state of this model")
        numbers = struct.unpack(f"<{2 * class_count}Q", state or bytes(size))
        self._labels[:], self._trusted[:] = numbers[:class_count], numbers[class_count:]

    @property
    def tokens(self) -> int:
        return self._table.tokens

    def size_of(self, buckets: range) -> int:
        """How many entries those buckets hold."""
        return self._table.size_of(buckets)

    @property
    def digest(self) -> int:
        return self._table.digest

    @property
    def needs_all_counts(self) -> bool:
        """Whether a score depends on tokens that the mail lacks."""
        return self._estimator.needs_all_counts

    def classify(
        self,
        tokens: Tokens,
        thresholds: Thresholds,
        tenants: Keys | None = None,
        addresses: Keys | None = None,
        clues: int = 0,
    ) -> Classification:
        """Score each mail of `tokens`. `tenants` and the senders' `addresses` have one for each."""
        class_count, layers = len(self._labels), _NO_LAYER
        unwanted = np.zeros(len(tokens.offsets) - 1, np.bool_)
        if self.is_weighted and tenants is not None:
            label_counts, layers = self._layers.read_label_counts(tenants)
            label_counts += self._labels + self._trusted
            correction = self._estimator.compute_prior_correction(label_counts[:, class_count:])
            class_counts = label_counts[:, HAM], label_counts[:, 1:class_count].min(axis=1)
            is_trained = has_enough_labels(*class_counts, thresholds.min_labels)
            if addresses is not None:
                unwanted = self.sender_votes.unwanted_by_tenants(tenants, addresses)
        else:
            correction, (ham_count, *other_counts) = self.get_prior_correction(), self._labels
            is_trained = has_enough_labels(ham_count, min(other_counts), thresholds.min_labels)
        terms = np.zeros((tokens.offsets[-1] - tokens.offsets[0], class_count)) if clues else None
        log_odds = self._estimator.compute_log_odds(tokens, layers, terms)
        log_odds += correction
        log_odds[unwanted, HAM] -= UNWANTED_LOG_ODDS
        scores, probabilities, labels = posterior(
            log_odds, float(thresholds.ham), float(thresholds.spam)
        )
        trained = np.full(len(labels), is_trained)
        labels[~trained] = UNSURE
        found = None if terms is None else Clues(*strongest(terms, log_odds, tokens.offsets, clues))
        return Classification(scores, probabilities, labels, trained, unwanted, found)

    def counts(self, token_hash: int) -> list[int]:
        keys = self._table.keys(np.array([token_hash], np.uint64))
        return [int(count) for count in self._table.read(keys)[0]]

    def weight(self, token_hash: int) -> float:
        """The token's evidence against ham, in log-odds, as the only token of a mail."""
        terms = np.zeros((1, len(self._labels)))
        mail = Tokens.join([np.array([token_hash], np.uint64)])
        self._estimator.compute_log_odds(mail, _NO_LAYER, terms)
        return float(terms[0, 1:].max() - terms[0, HAM])

    def compute_log_odds(self, tokens: Tokens, layer: int = 0) -> Floats:
        """Return the log-odds of each mail and class, with the layer of the tenant `layer` added.

        They lack the prior correction that verdicts have.
        """
        layers = np.array([layer], np.uint64) if layer else _NO_LAYER
        return self._estimator.compute_log_odds(tokens, layers)

    def get_prior_correction(self, layer: int = 0) -> Floats:
        """Return what a verdict adds to each class's log-odds, for the tenant `layer`."""
        counts = self._trusted
        if layer:
            counts = list(map(operator.add, counts, self.get_trusted_counts(layer), strict=True))
        if counts != self._prior_correction[0]:
            correction = self._estimator.compute_prior_correction(np.array([counts]))[0]
            self._prior_correction = list(counts), correction
        return self._prior_correction[1]

    def get_trusted_counts(self, layer: int = 0) -> list[int]:
        """Return the number of trusted labels by class, of `layer` alone or of the shared ones."""
        if not layer:
            return list(self._trusted)
        (label_counts,), _ = self._layers.read_label_counts(np.array([layer], np.uint64))
        return list(label_counts[len(self._labels) :].tolist())

    def add_weight(self, mail: Tokens, class_index: int, weight: int, layer: int = 0) -> None:
        """Add `weight` to one class's count of each token, in that `layer` or the shared counts.

        A negative `weight` subtracts, and counts stop at zero.
        """
        keys = self._layers.keys(mail.hashes, layer) if layer else self._table.keys(mail.hashes)
        amounts = self._estimator.get_increments(mail) * abs(weight)
        if weight > 0:
            self._table.add(keys, class_index, amounts, self._estimator.max_count)
        else:
            self._table.subtract(keys, class_index, amounts)

    def add_label_count(
        self, class_index: int, change: int, is_trusted: bool, layer: int = 0
    ) -> None:
        """Add `change` to the number of people's labels of one class, stopping at zero."""
        if layer:
            changes = [0] * (2 * len(self._labels))
            changes[class_index] = change
            changes[len(self._labels) + class_index] = change * is_trusted
            self._layers.add_label_counts(layer, changes)
        else:
            self._labels[class_index] = max(0, self._labels[class_index] + change)
            self._trusted[class_index] = max(0, self._trusted[class_index] + change * is_trusted)

    @property
    def changed(self) -> int:
        """How many tokens the next `take_changes` will hold."""
        return self._table.changed

    def take_changes(self) -> bytes:
        """The present counts of the tokens that learning touched since the last call."""
        return self._table.take_changes()

    def apply(self, changes: bytes) -> None:
        self._table.apply(changes)

    def load_bucket(self, bucket: int, data: bytes) -> None:
        self._table.load_bucket(bucket, data)

    def bucket_of(self, hashes: Keys) -> NDArray[np.int64]:
        return (self._table.keys(hashes) >> FIELD_BITS).astype(np.int64)


@kernel
def posterior(
    evidence: Floats, ham_up_to: float, spam_from: float
) -> tuple[Floats, Floats, NDArray[np.int64]]:
    """Scores, probabilities and labels. The thresholds bound the probability of not being ham."""
    mails, classes = evidence.shape
    scores, probabilities = np.empty(mails), np.empty((mails, classes))
    labels = np.empty(mails, np.int64)
    for i in range(mails):
        best = 1
        for c in range(2, classes):
            best = c if evidence[i, c] > evidence[i, best] else best
        total = 0.0
        for c in range(1, classes):
            probabilities[i, c] = exact.exp(evidence[i, c] - evidence[i, best])
            total += probabilities[i, c]
        scores[i] = evidence[i, best] - evidence[i, HAM] + exact.log(total)
        not_ham = 1 / (1 + exact.exp(-scores[i]))
        probabilities[i, HAM] = 1 / (1 + exact.exp(scores[i]))
        for c in range(1, classes):
            probabilities[i, c] *= not_ham / total
        labels[i] = HAM if not_ham <= ham_up_to else best if not_ham >= spam_from else UNSURE
    return scores, probabilities, labels
