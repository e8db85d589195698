"""Each mail is scored, and then simulated users may label it. Labels take the service's path.

No mail is scored by a model that has seen its label. The result does not depend on the batches.
"""

import copy
import itertools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hamstream.evaluation.users import Mail, Population
from hamstream.learning.processor import Decision, LabelProcessor
from hamstream.learning.self_labels import SelfLabelSelector, create_self_label, tokenize_labels
from hamstream.mail.batches import Tokens
from hamstream.mail.deliveries import tenant_hash
from hamstream.mail.journal import JOURNAL_FORMAT, Label
from hamstream.model.catalog import Definition
from hamstream.model.estimator import Floats
from hamstream.model.model import Model
from hamstream.model.parameters import DEFAULT_PARAMETERS, Parameters
from hamstream.model.settings import ModelSettings, Thresholds
from hamstream.model.slots import Keys

_MAX_SELF_LABELS_PER_ROUND = 1000


class Scored(NamedTuple):
    """An entry a mail, in order."""

    truths: NDArray[np.int64]
    scores: Floats
    verdicts: NDArray[np.int64]

    def between(self, start: int, end: int | None = None) -> Self:
        return type(self)(self.truths[start:end], self.scores[start:end], self.verdicts[start:end])


class Simulation:
    """`self_label_rate` is the highest share of the scored mail that may get a self-label."""

    def __init__(
        self,
        settings: ModelSettings,
        thresholds: Thresholds,
        users: Population,
        self_label_rate: float,
        parameters: Parameters = DEFAULT_PARAMETERS,
    ) -> None:
        self.model = Model(settings, parameters)
        self._processor = LabelProcessor(Definition.new("simulated", settings), self.model)
        self.outcomes: Counter[str] = Counter()  # of people's labels
        self.self_labels = 0
        self.changed_tokens = 0  # summed over the labels: what they would cost in Redis
        self._thresholds, self._users = thresholds, users
        self._self_label_rate, self._self_label_credit = self_label_rate, 0.0
        self._selector = SelfLabelSelector[Mail](_MAX_SELF_LABELS_PER_ROUND, parameters)
        self._journal: dict[int, Tokens] = {}  # the mail of each person's label that has a weight
        self._offset = 0
        self._rows: list[tuple[int, float, int]] = []

    def feed(
        self,
        tokens: Tokens,
        fingerprints: Sequence[bytes],
        truths: Sequence[int],
        tenants: Sequence[str | None] = (),
        addresses: Keys | None = None,
    ) -> list[int]:
        """Show each mail's verdict to the users, and return them. Between rounds, learn."""
        hashes = np.array(list(map(tenant_hash, tenants)), np.uint64) if tenants else None
        tenants = tenants or [None] * len(truths)
        first = len(self._rows)
        starts = [i for i in range(len(truths)) if not i or self._users.starts_round(first + i)]
        for start, end in itertools.pairwise([*starts, len(truths)]):
            if self._users.starts_round(first + start):
                self._learn_due_labels(first + start)
            classified = self.model.classify(
                tokens._replace(offsets=tokens.offsets[start : end + 1]),
                self._thresholds,
                None if hashes is None else hashes[start:end],
                None if addresses is None else addresses[start:end],
            )
            columns = classified.scores, classified.labels, classified.probabilities
            rows = zip(*(column.tolist() for column in columns), strict=True)
            for i, (score, verdict, probabilities) in enumerate(rows, start):
                self._rows.append((truths[i], score, verdict))
                mail = Mail(first + i, tokens, i, fingerprints[i], truths[i], tenants[i])
                if self._users.see(mail, verdict) and classified.trained[i - start]:
                    self._self_label_credit += self._self_label_rate
                    by_class = zip(self.model.settings.classes, probabilities, strict=True)
                    self._selector.offer(dict(by_class), mail)
        return [verdict for _, _, verdict in self._rows[first:]]

    def finish(self) -> Scored:
        self._learn_due_labels(len(self._rows))
        truths, scores, verdicts = zip(*self._rows, strict=True)
        return Scored(np.array(truths), np.array(scores), np.array(verdicts))

    def give(self, mail: Mail, class_index: int, reporter: str | None) -> Decision:
        """Apply a person's label on `mail` at once."""
        name, time_ms = self.model.settings.classes[class_index], self._offset
        label = Label(
            JOURNAL_FORMAT, name, time_ms, 0, mail.fingerprint, mail.parsed, reporter, mail.tenant
        )
        label.keyed_by_tenant = bool(mail.tenant)
        decision = self._apply(label, mail.batch.of(mail.place_in_batch))
        self.outcomes[decision.result] += 1
        return decision

    def learn_self_labels(self) -> None:
        """Learn the best verdicts since the last self-labels, as far as the rate allows."""
        self_labels = [
            create_self_label(
                name, mail.fingerprint, b"", mail.batch.of(mail.place_in_batch), 0, mail.tenant
            )
            for name, mail in self._selector.take(int(self._self_label_credit))
        ]
        if self_labels:
            self._self_label_credit -= len(self_labels)
            self.self_labels += len(self_labels)
            for label, tokens in zip(self_labels, tokenize_labels(self_labels), strict=True):
                self._apply(label, tokens)

    def _learn_due_labels(self, mail_index: int) -> None:
        self.learn_self_labels()
        for report in self._users.due(mail_index):
            self.give(report.mail, report.cls, report.reporter)

    def _apply(self, label: Label, tokens: Tokens) -> Decision:
        offset, ledger = self._offset, self._processor.ledger
        self._offset += 1
        self._journal[offset] = tokens
        decision = self._processor.apply(label, offset, self._journal)
        del self._journal[offset]
        for key, vote in ledger.take_changes()[0].items():
            if vote.weight and vote.is_counted and vote.learned_at not in self._journal:
                sample = ledger.samples.get(key)
                self._journal[vote.learned_at] = sample.mail if sample else copy.deepcopy(tokens)
        if self.model.changed:
            self.changed_tokens += self.model.changed
            self.model.take_changes()
        return decision
