"""The one path from mail to verdicts, for the service, `replay` and `score`."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hamstream.engine.decisions import DECIDED_BY, Batch, decide
from hamstream.errors import Reject
from hamstream.mail.batches import Mails, Tokens
from hamstream.mail.events import Event, read_event
from hamstream.mail.mime import parse
from hamstream.mail.parsed import damage_codes
from hamstream.mail.records import Clue, Record, Verdict
from hamstream.mail.tokens import Names, tokenize, tokenize_with_names
from hamstream.model.clues import Clues
from hamstream.model.model import UNSURE, UNWANTED_LOG_ODDS
from hamstream.model.rule_table import RuleTable
from hamstream.model.settings import Thresholds
from hamstream.store.model_copy import ModelCopy

OTHER_CLUES = "(the rest)"
COLLEAGUES_CLUE = "(colleagues report this sender)"
_NO_RULES = RuleTable()


class Contents(NamedTuple):
    """A batch's parsed mails and their tokens, which are the same for every tenant."""

    mails: Mails
    tokens: Tokens
    names: Names | None = None  # which clues need

    @classmethod
    def of(cls, events: Sequence[Event], with_names: bool = False) -> Contents:
        mails = parse([event.raw for event in events])
        return (
            cls(mails, *tokenize_with_names(mails)) if with_names else cls(mails, tokenize(mails))
        )

    def repeated(self, times: int) -> Contents:
        """For so many copies of its one mail."""
        (data, _), (hashes, repeats, _), places = self.mails, self.tokens, np.arange(times + 1)
        return Contents(
            Mails(np.tile(data, times), places * len(data)),
            Tokens(np.tile(hashes, times), np.tile(repeats, times), places * len(hashes)),
        )


def classify(
    copy: ModelCopy,
    events: Sequence[Event],
    thresholds: Thresholds,
    clues: int = 0,
    rules: RuleTable = _NO_RULES,
    contents: Contents | None = None,
) -> list[Verdict]:
    model, name, version = copy.model, copy.definition.name, copy.head.version
    mails, tokens, names = contents or Contents.of(events, with_names=clues > 0)
    batch = Batch(events, mails)
    if batch.has_tenants:
        tenants, addresses = batch.deliveries.tenants, batch.senders.addresses
        judged = model.classify(tokens, thresholds, tenants, addresses, clues)
    else:
        judged = model.classify(tokens, thresholds, clues=clues)
    decided = decide(batch, judged, thresholds, model.sender_votes, rules)

    classes = model.settings.classes
    labels = [*classes, "unsure"]
    verdicts = [
        Verdict(
            event.id,
            labels[label],
            score,
            probabilities,
            name,
            version,
            event.source,
            event.tenant,
            event.meta,
            event.recipient,
        )
        for event, label, score, probabilities in zip(
            events,
            decided.labels.tolist(),
            judged.scores.tolist(),
            _by_class(classes, judged.probabilities.T.tolist()),
            strict=True,
        )
    ]
    overruled = decided.deciders.nonzero()[0]
    for i, decider in zip(overruled.tolist(), decided.deciders[overruled].tolist(), strict=True):
        verdicts[i].decided_by = DECIDED_BY[decider]
    for i in (decided.labels == UNSURE).nonzero()[0].tolist():
        verdicts[i].reason = "uncertain" if judged.trained[i] else "untrained"
    damage = mails.damage()
    for i in damage.nonzero()[0].tolist():
        verdicts[i].damage = damage_codes(int(damage[i]))
    for i in itertools.compress(range(len(events)), [event.damage for event in events]):
        verdicts[i].damage = [*(verdicts[i].damage or ()), *events[i].damage]
    if judged.clues and names:
        _add_clues(verdicts, names, judged.clues, judged.unwanted.tolist())
    return verdicts


def _add_clues(verdicts: list[Verdict], names: Names, clues: Clues, unwanted: list[bool]) -> None:
    """The weights of each verdict's clues add up to its score."""
    all_weights = clues.weights.tolist()
    all_clues = [*map(Clue, names.at(clues.places, clues.offsets), all_weights, strict=True)]
    spans = itertools.pairwise(clues.offsets.tolist())
    for verdict, is_unwanted, (start, end) in zip(verdicts, unwanted, spans, strict=True):
        found, weights = all_clues[start:end], all_weights[start:end]
        if is_unwanted:
            found.insert(0, Clue(COLLEAGUES_CLUE, UNWANTED_LOG_ODDS))
            weights.insert(0, UNWANTED_LOG_ODDS)
        found.append(Clue(OTHER_CLUES, verdict.score - sum(weights)))
        verdict.clues = found


def _by_class(classes: Sequence[str], columns: list[list[float]]) -> list[dict[str, float]]:
    """Filled a class at a time, which is far quicker than a dict(zip()) for each mail."""
    ham, second = classes[:2]
    maps = [{ham: a, second: b} for a, b in zip(*columns[:2], strict=True)]
    for name, column in zip(classes[2:], columns[2:], strict=True):
        for by_class, probability in zip(maps, column, strict=True):
            by_class[name] = probability
    return maps


def read_events(
    records: Sequence[Record], rejected: list[tuple[Record, Reject]]
) -> tuple[list[Record], list[Event]]:
    """The records that hold a mail, and their events. The others are added to `rejected`."""
    kept, events = [], []
    for record in records:
        try:
            events.append(read_event(record))
            kept.append(record)
        except Reject as reject:
            rejected.append((record, reject))
    return kept, events
