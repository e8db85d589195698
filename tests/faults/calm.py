"""A calm run: the journal learned in memory, one label at a time, with no server and no batch.

It shares the product's arithmetic, and none of the code that moves or stores anything.
"""

from collections import Counter

import msgspec
import numpy as np

from hamstream.learning.history import History
from hamstream.learning.processor import LabelProcessor
from hamstream.learning.self_labels import tokenize_labels
from hamstream.learning.votes import get_vote_key
from hamstream.mail.deliveries import tenant_hash
from hamstream.mail.journal import Label
from hamstream.mail.mime import parse
from hamstream.mail.senders import senders_of
from hamstream.mail.tokens import tokenize
from hamstream.model.catalog import Definition
from hamstream.model.model import Model
from hamstream.model.settings import Thresholds


class Calm:
    def __init__(self, definition, journal):
        self._definition = msgspec.convert(definition, Definition)
        self._unread = journal[::-1]
        self._tokens = {}
        self.model = Model(self._definition.settings)
        self._processor = LabelProcessor(self._definition, self.model)
        self.votes = self._processor.ledger.votes
        self._peoples_keys = set()
        self._history, self._entries = History(self._definition.settings.ledger_size), {}

    def learn_up_to(self, version):
        while self._unread and self._unread[-1].offset < version:
            record = self._unread.pop()
            if record.value is not None and not self._definition.skips(record.offset):
                label = msgspec.msgpack.decode(record.value, type=Label)
                (self._tokens[record.offset],) = tokenize_labels([label])
                decision = self._processor.apply(label, record.offset, self._tokens)
                self._history.add(label, record.offset, decision)
                self._entries |= self._history.take_changes()
                self._peoples_keys.add(get_vote_key(label))

    def held(self):
        return self._peoples_votes(lambda vote: vote.held_for)

    def unshared(self):
        """Those that are held, or only in a tenant's layer."""
        return self._peoples_votes(
            lambda vote: vote.held_for or (vote.class_index is not None and not vote.is_shared)
        )

    def _peoples_votes(self, wanted):
        """By class."""
        votes = [self.votes[key] for key in self._peoples_keys & self.votes.keys()]
        return Counter(
            self._definition.settings.classes[it.class_index] for it in votes if wanted(it)
        )

    def scores(self, events):
        mails = parse([event["raw"] for event in events])
        tenants = np.array([tenant_hash(event.get("tenant")) for event in events], np.uint64)
        addresses = senders_of(mails).addresses
        return self.model.classify(
            tokenize(mails), Thresholds(), tenants, addresses
        ).scores.tolist()

    def stored_votes(self):
        return {key: msgspec.msgpack.encode(it) for key, it in (self.votes | self._entries).items()}

    def digest_of(self, hashes):
        model = Model(self._definition.settings)
        for number, fields in hashes.items():
            model.load_bucket(number, b"".join(field + value for field, value in fields.items()))
        return model.digest
