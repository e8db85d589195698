"""The sample buffer: the latest labels of each source and class, whose weights are revisable."""

import bisect
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Self

import msgspec
import numpy as np
from msgspec import Struct

from hamstream.learning.votes import LabelSource, Vote
from hamstream.mail.batches import Tokens


class SampleState(Struct, array_like=True, omit_defaults=True, gc=False):
    """The stored part of a sample. Its tokens are read from the journal again."""

    vote: Vote
    max_weight: int
    sequence: int = 0  # orders the samples of one queue that one record has added
    reference_weight: int = 0  # of a trusted sample, in the reference counts
    reporter: int = 0  # a hash; this and the following fields describe a user's sample
    implausibility: float = 0.0
    is_confirmation: bool = False
    disputes_reference: bool = False


_NO_REPEATS = np.zeros(0, np.uint16)  # only the textbook kinds read them
_decode_state = msgspec.msgpack.Decoder(SampleState).decode


@dataclass(slots=True, eq=False)
class Sample:
    key: bytes  # of its vote
    class_index: int
    offset: int  # of the journal record that added it
    mail: Tokens
    state: SampleState

    @classmethod
    def from_state(cls, key: bytes, state: SampleState, mail: Tokens) -> Self:
        """Copy the hashes of `mail`, which would otherwise keep its whole batch in memory."""
        mail = Tokens(mail.hashes.copy(), _NO_REPEATS, mail.offsets)
        vote = state.vote  # an anchor has the tokens of an earlier record
        offset = vote.touched_at if vote.source == LabelSource.SELF else vote.learned_at
        return cls(key, vote.class_index or 0, offset, mail, state)


class SampleBuffer:
    """Every list of samples is in journal order.

    A pool holds the samples of one layer, source and class. The layer 0 is the shared counts. The
    pools of all tenants' layers share one queue, so that they displace no shared sample.
    `capacities` has the length of a queue for each `LabelSource`.
    """

    def __init__(self, capacities: Sequence[int]) -> None:
        self._capacities = capacities
        self._by_key: dict[bytes, Sample] = {}
        self._queues: dict[tuple[bool, LabelSource, int], list[Sample]] = defaultdict(list)
        self._pools: dict[tuple[int, LabelSource, int], list[Sample]] = {}
        self._by_reporter: dict[tuple[int, int], list[Sample]] = {}
        self._changes: dict[bytes, SampleState | None] = {}

    def get(self, key: bytes) -> Sample | None:
        return self._by_key.get(key)

    def get_pool(self, layer: int, source: LabelSource, class_index: int) -> list[Sample]:
        return self._pools.get((layer, source, class_index), [])

    def get_reporter_samples(self, tenant: int, reporter: int) -> list[Sample]:
        return self._by_reporter.get((tenant, reporter), [])

    def find_trusted_since_user_label(self) -> list[Sample]:
        """Return the trusted samples that follow the latest user's sample, by layer and offset."""
        queues = [(source, queue) for (_, source, _), queue in self._queues.items() if queue]
        offsets = (queue[-1].offset for source, queue in queues if source == LabelSource.USER)
        last_offset = max(offsets, default=-1)
        samples = (
            sample
            for source, queue in queues
            if source == LabelSource.TRUSTED
            for sample in select_after(queue, last_offset)
        )
        return sorted(samples, key=attrgetter("state.vote.layer", "offset"))

    def find_anchors(self, original: Vote) -> list[Sample]:
        """Return the copies of the vote `original` in tenants' layers."""
        queue = self._queues[False, LabelSource.SELF, original.class_index or 0]
        return [sample for sample in queue if sample.state.vote.learned_at == original.learned_at]

    def find_held_reporters(self, since_ms: int) -> set[tuple[int, int]]:
        """Return the tenant and reporter of each held label that was given after `since_ms`."""
        return {
            reporter
            for reporter, samples in self._by_reporter.items()
            for sample in samples
            if sample.state.vote.held_for and sample.state.vote.time_ms > since_ms
        }

    def add(self, sample: Sample) -> Sample | None:
        """Append `sample`. If its queue is then over capacity, return the sample to evict."""
        vote = sample.state.vote
        self._by_key[sample.key] = sample
        queue = self._queues[vote.is_shared, vote.source, sample.class_index]
        if queue and queue[-1].offset == sample.offset:
            sample.state.sequence = max(sample.state.sequence, queue[-1].state.sequence + 1)
        queue.append(sample)
        self._pools.setdefault((vote.layer, vote.source, sample.class_index), []).append(sample)
        if vote.source == LabelSource.USER:
            self._by_reporter.setdefault((vote.tenant, sample.state.reporter), []).append(sample)
        self.mark_changed(sample)
        return queue[0] if len(queue) > self._capacities[vote.source] else None

    def remove(self, sample: Sample) -> None:
        vote = sample.state.vote
        del self._by_key[sample.key]
        self._queues[vote.is_shared, vote.source, sample.class_index].remove(sample)
        _remove_from_index(self._pools, (vote.layer, vote.source, sample.class_index), sample)
        if vote.source == LabelSource.USER:
            _remove_from_index(self._by_reporter, (vote.tenant, sample.state.reporter), sample)
        self._changes[sample.key] = None

    def mark_changed(self, sample: Sample) -> None:
        self._changes[sample.key] = sample.state

    def take_changes(self) -> dict[bytes, SampleState | None]:
        """Return the states that changed since the last call. None marks a removed sample."""
        changes, self._changes = self._changes, {}
        return changes

    def restore(self, stored: Mapping[bytes, bytes], tokens: Mapping[int, Tokens]) -> list[Sample]:
        """Add and return the `stored` samples. `tokens` must have their mail, by journal offset."""
        states = {key: _decode_state(value) for key, value in stored.items()}
        samples = [
            Sample.from_state(key, state, tokens[state.vote.learned_at])
            for key, state in states.items()
        ]
        for sample in sorted(samples, key=attrgetter("offset", "state.sequence")):
            self.add(sample)
        self._changes.clear()
        return samples


def get_stored_offsets(stored: Mapping[bytes, bytes]) -> list[int]:
    """Return the journal offsets whose tokens `SampleBuffer.restore` needs for `stored`."""
    return [_decode_state(value).vote.learned_at for value in stored.values()]


def select_after(samples: list[Sample], offset: int) -> list[Sample]:
    """Return those of `samples` that were added after the journal `offset`."""
    return samples[bisect.bisect(samples, offset, key=attrgetter("offset")) :]


def select_until(samples: list[Sample], offset: int) -> list[Sample]:
    """Return those of `samples` that were added up to the journal `offset`."""
    return samples[: bisect.bisect(samples, offset, key=attrgetter("offset"))]


def _remove_from_index[K](index: dict[K, list[Sample]], key: K, sample: Sample) -> None:
    index[key].remove(sample)
    if not index[key]:
        del index[key]
