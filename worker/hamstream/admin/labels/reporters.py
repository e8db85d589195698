"""Who labels, whose labels are held, and whom the model and the other reporters disagree with.

The journal is learned again in memory, to compare each label with the model just before it.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from hamstream.admin.labels.votes import Voter, Votes, majority
from hamstream.engine.learning import Trainer
from hamstream.engine.progress import ProgressBar
from hamstream.engine.servers import Servers
from hamstream.learning.processor import Decision
from hamstream.learning.votes import decode_vote
from hamstream.mail.journal import ANONYMOUS, Label
from hamstream.model.model import Model
from hamstream.store.counts import STORE_FORMAT, Head, Write
from hamstream.store.model_copy import ModelCopy


@dataclass
class Reporter:
    reporter: str | None = None
    tenant: str | None = None
    labels: int = 0
    ham: int = 0
    judged: int = 0  # labels that were no repeat and no `forget`
    against_model: int = 0
    shared: int = 0  # mails on which other reporters agree among themselves
    against_others: int = 0
    held: int = 0  # votes that are out of the counts now, with those that were taken back
    held_for: str | None = None  # the latest reason
    excluded: bool = False
    trusted: bool = False


class _MemoryStore:
    """Stands in for Redis. It keeps only the head and the votes."""

    def __init__(self, head: Head) -> None:
        self._head = head
        self.stored_votes: dict[bytes, bytes] = {}

    async def head(self) -> Head:
        return self._head

    async def votes(self, keys: Sequence[bytes], at: Head) -> list[bytes | None]:
        return [self.stored_votes.get(key) for key in keys]

    async def write(self, write: Write) -> bool:
        self._head = write.after
        self.stored_votes.update(write.votes)
        return True


async def list_reporters(servers: Servers, bar: ProgressBar) -> list[Reporter]:
    """Those who label most come first. Self-labels are left out."""
    active = (await servers.models.refresh()).model()
    reporters: dict[Voter, Reporter] = defaultdict(Reporter)
    all_votes, voters = Votes(), dict[bytes | None, Reporter]()

    def on_learned(decisions: list[tuple[Label, Decision]]) -> None:
        for label, decision in (it for it in decisions if not it[0].self_label):
            row = voters[all_votes.add(label)] = reporters[label.tenant, label.reporter]
            row.labels += 1
            row.ham += label.label == "ham"
            row.judged += decision.predicted is not None
            row.against_model += decision.predicted not in (None, label.label)
            row.held_for = decision.reason or row.held_for

    copy = ModelCopy(active, Model(active.settings), Head(STORE_FORMAT, active.id))
    trainer = Trainer(servers, store := _MemoryStore(copy.head), copy, on_learned)
    span = await servers.journal.span()
    with bar("reading the journal", len(span)) as advance:
        async for records in servers.journal.records(span):
            await trainer.learn(records)
            advance(len(records))

    for key, stored in store.stored_votes.items():
        if key in voters and (reason := decode_vote(stored).held_for):
            voters[key].held += 1
            voters[key].held_for = voters[key].held_for or reason
    for _, said in all_votes.standing():
        votes = Counter(label for label, _ in said.values())
        for voter, (own, _) in said.items():
            if others := majority(votes - Counter([own])):
                reporters[voter].shared += 1
                reporters[voter].against_others += others != own
    for (tenant, name), row in reporters.items():
        row.tenant = tenant
        row.reporter, row.excluded = name, (name or ANONYMOUS) in active.excluded_reporters
        row.trusted = (name or ANONYMOUS) in active.trusted_reporters
        row.held_for = row.held_for if row.held else None
    return sorted(reporters.values(), key=lambda row: -row.labels)
