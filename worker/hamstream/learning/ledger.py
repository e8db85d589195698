"""The ledger: a model's votes and its sample buffer, with the changes that must be stored.

It does no I/O. Its owner loads the votes that a batch needs, and stores what `take_changes`
returns. A vote that no label has touched for `ledger_size` journal records is final.
"""

from collections.abc import Iterable, Sequence

from hamstream.learning.samples import SampleBuffer, SampleState
from hamstream.learning.votes import (
    Vote,
    get_key_without_tenant,
    get_self_vote_key,
    get_vote_key,
)
from hamstream.mail.journal import Label
from hamstream.model.settings import ModelSettings


class Ledger:
    def __init__(self, settings: ModelSettings, buffer_sizes: Sequence[int]) -> None:
        self.votes: dict[bytes, Vote] = {}  # at least those that `get_vote_keys` names
        self.samples = SampleBuffer(buffer_sizes)
        self._settings = settings
        self._changed_votes: dict[bytes, Vote] = {}

    def get_vote(self, key: bytes, offset: int) -> Vote | None:
        """Return the vote under `key`, unless it is final for a label at `offset`."""
        vote = self.votes.get(key)
        return vote if vote and offset - vote.touched_at <= self._settings.ledger_size else None

    def store_vote(self, key: bytes, vote: Vote) -> None:
        """Store `vote` under `key`, and in the sample of that key if there is one."""
        self.votes[key] = self._changed_votes[key] = vote
        if sample := self.samples.get(key):
            sample.state.vote = vote
            self.samples.mark_changed(sample)

    def get_revertible_offsets(self, labels: Iterable[Label]) -> set[int]:
        """Return the journal offsets of the earlier labels whose tokens `labels` may need."""
        return {
            vote.learned_at
            for label in labels
            if not label.self_label
            for vote in map(self.votes.get, _get_possible_keys(label))
            if vote and vote.is_counted
            if self._settings.classes[vote.class_index or 0] != label.label
        }

    def take_changes(self) -> tuple[dict[bytes, Vote], dict[bytes, SampleState | None]]:
        """Return the votes and the samples that changed since the last call."""
        votes, self._changed_votes = self._changed_votes, {}
        return votes, self.samples.take_changes()


def get_vote_keys(labels: Iterable[Label]) -> set[bytes]:
    """Return the keys of all votes that `labels` may read."""
    return {
        key for label in labels for key in (*_get_possible_keys(label), get_self_vote_key(label))
    }


def _get_possible_keys(label: Label) -> tuple[bytes, ...]:
    key = get_vote_key(label)
    return (key, get_key_without_tenant(label)) if label.keyed_by_tenant else (key,)
