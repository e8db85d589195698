"""A learner in memory that has learned generated mail, with the journal that it has read."""

import functools
import random
from typing import NamedTuple

import msgspec

from deploy.local import mailgen
from hamstream.learning.processor import LabelProcessor
from hamstream.learning.self_labels import create_self_label, tokenize_labels
from hamstream.mail.batches import Tokens
from hamstream.mail.journal import JOURNAL_FORMAT, Label
from hamstream.mail.mime import parse_with_fingerprints
from hamstream.mail.tokens import tokenize
from hamstream.model.catalog import Definition
from hamstream.model.model import Model
from hamstream.model.parameters import DEFAULT_PARAMETERS
from hamstream.model.settings import ModelSettings, Thresholds

HAM, SPAM = 0, 1
TRAINING_SEED = 9


class ParsedMail(NamedTuple):
    fingerprint: bytes
    parsed: bytes
    tokens: Tokens


def parse_mails(raws):
    parsed, fingerprints = parse_with_fingerprints(raws)
    tokens = tokenize(parsed)
    return [ParsedMail(fingerprints[i], parsed.mail(i), tokens.of(i)) for i in range(len(raws))]


@functools.cache
def generate_mails(kind, count, seed=0):
    rng = random.Random(f"{kind}{seed}")
    return parse_mails([getattr(mailgen, kind)(rng) for _ in range(count)])


class InMemoryLearner:
    """`trainer` first labels `training_count` mails of each class."""

    def __init__(
        self,
        training_count=500,
        trainer="training",
        parameters=DEFAULT_PARAMETERS,
        excluded_reporters=(),
        trusted_reporters=("training",),
        **settings,
    ):
        settings = ModelSettings(max_tokens=200_000, **settings)
        self.definition = Definition.new(
            "m",
            settings,
            excluded_reporters=excluded_reporters,
            trusted_reporters=trusted_reporters,
        )
        self.model = Model(settings, parameters)
        self.processor = LabelProcessor(self.definition, self.model)
        self.journal, self.stored_samples = {}, {}
        columns = [generate_mails(name, training_count, TRAINING_SEED) for name in settings.classes]
        for mails in zip(*columns, strict=True):
            for name, mail in zip(settings.classes, mails, strict=True):
                self.give_label(name, mail, trainer)

    def give_label(self, name, mail, reporter, **fields):
        time_ms = len(self.journal)
        label = Label(JOURNAL_FORMAT, name, time_ms, 0, *mail[:2], reporter, **fields)
        label.keyed_by_tenant = bool(label.tenant) and fields.get("keyed_by_tenant", True)
        return self.apply(label, mail.tokens)

    def give_self_label(self, name, mail, tenant=None):
        label = create_self_label(name, *mail, 0, tenant)
        return self.apply(label, *tokenize_labels([label])).result

    def apply(self, label, tokens):
        self.journal[offset := len(self.journal)] = tokens
        decision = self.processor.apply(label, offset, self.journal)
        for key, state in self.processor.ledger.take_changes()[1].items():
            self.stored_samples[key] = state and msgspec.msgpack.encode(state)
        return decision

    def restart(self):
        votes = self.processor.ledger.votes
        self.processor = LabelProcessor(self.definition, self.model)
        stored = {key: value for key, value in self.stored_samples.items() if value}
        self.processor.sample_learner.restore(stored, self.journal)
        self.processor.ledger.votes = votes

    def compute_verdict_share(self, kind, class_index):
        """Return the share of new mail of this `kind` that gets the verdict `class_index`."""
        tokens = Tokens.join([mail.tokens.hashes for mail in generate_mails(kind, 200, seed=1)])
        return (self.model.classify(tokens, Thresholds()).labels == class_index).mean()

    def compute_score(self, mail):
        return self.model.classify(mail.tokens, Thresholds()).scores[0]

    def get_unique_token_counts(self, mail):
        """Return the counts of a token of `mail` that no other mail has."""
        return min(map(self.model.counts, mail.tokens.hashes.tolist()), key=sum)
