"""Tallies how two models differ, and how each does on the mail that has labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hamstream.admin.labels.votes import Votes, majority
from hamstream.kafka.journal import Journal
from hamstream.mail.events import Event
from hamstream.mail.journal import read_label
from hamstream.mail.mime import parse_with_fingerprints
from hamstream.mail.records import Verdict
from hamstream.store.model_copy import ModelCopy

EXAMPLES = 3


class Truth(NamedTuple):
    label: str
    offset: int  # of the first journal record that said so


Truths = dict[tuple[str | None, bytes], Truth]  # by tenant and fingerprint


async def read_truth(journal: Journal, copies: Sequence[ModelCopy]) -> Truths:
    """What most of each tenant's reporters say. One whom either model excludes has no say."""
    definitions, all_votes = [copy.definition for copy in copies], Votes()
    excluded = {name for definition in definitions for name in definition.excluded_reporters}
    async for records in journal.records(await journal.span()):
        for record in records:
            if not any(definition.skips(record.offset) for definition in definitions):
                label = read_label(record)
                if label and label.reporter_name not in excluded:
                    all_votes.add(label, record.offset)
    truths: Truths = {}
    for fingerprint, votes in all_votes.standing():
        for tenant in {tenant for tenant, _ in votes}:
            own = [it for voter, it in votes.items() if voter[0] == tenant]
            if said := majority(Counter(name for name, _ in own)):
                first = min(vote.learned_at for name, vote in own if name == said)
                truths[tenant, fingerprint] = Truth(said, first)
    return truths


@dataclass
class Comparison:
    # By the first model's label and the second's.
    pairs: Counter[tuple[str, str]] = field(default_factory=Counter)
    examples: dict[tuple[str, str], list[tuple[Verdict, Verdict]]] = field(default_factory=dict)
    # By model (0 or 1), whether it had learned the label, and how it did.
    grades: Counter[tuple[int, bool, str]] = field(default_factory=Counter)

    def add(self, other: Comparison) -> None:
        self.pairs += other.pairs
        self.grades += other.grades
        for pair, examples in other.examples.items():
            self.examples[pair] = [*self.examples.get(pair, ()), *examples][:EXAMPLES]


def compare(
    events: Sequence[Event], first: list[Verdict], second: list[Verdict], truth: Truths
) -> Comparison:
    result = Comparison()
    _, fingerprints = parse_with_fingerprints([event.raw for event in events])
    for fingerprint, verdicts in zip(fingerprints, zip(first, second, strict=True), strict=True):
        pair = verdicts[0].label, verdicts[1].label
        result.pairs[pair] += 1
        if pair[0] != pair[1] and result.pairs[pair] <= EXAMPLES:
            verdicts[0].meta = verdicts[1].meta = None  # a Deferred one cannot go between processes
            result.examples.setdefault(pair, []).append(verdicts)
        if known := truth.get((verdicts[0].tenant, fingerprint)) or truth.get((None, fingerprint)):
            for model, verdict in enumerate(verdicts):
                learned = (
                    known.offset < verdict.model_version and known.label in verdict.probabilities
                )
                result.grades[model, learned, _grade(known.label, verdict.label)] += 1
    return result


GRADES = ("right", "unsure", "ham_lost", "spam_missed", "other_class")


def _grade(truth: str, label: str) -> str:
    if label in (truth, "unsure"):
        return "right" if label == truth else "unsure"
    return "ham_lost" if truth == "ham" else "spam_missed" if label == "ham" else "other_class"
