"""A model's copy in memory: a snapshot of Redis, then its changes, each checked by digest."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hamstream.errors import Retry
from hamstream.model.catalog import Definition
from hamstream.model.model import Model
from hamstream.store.counts import Change, Head, ModelStore

_BUCKETS_AT_ONCE = 128  # a few milliseconds of Redis's time and ours


class ChangesMissed(Retry):
    """Redis no longer has the changes that this copy needs. Load it again."""


class DigestMismatch(Retry):
    """The counts do not add up to the digest. Load them again."""


@dataclass
class ModelCopy:
    definition: Definition
    model: Model
    head: Head

    def apply(self, change: Change) -> None:
        """After DigestMismatch, the copy must not be used."""
        if change.since > self.head.version:
            raise ChangesMissed(
                f"Redis no longer has the changes after version {self.head.version}"
            )
        with _decoding(self.definition):
            self.model.apply(change.counts)
        self.model.state, self.head = change.head.state, change.head
        self.check()

    def check(self) -> None:
        if self.model.digest != self.head.digest:
            raise _mismatch(self.definition)


async def load_copy(store: ModelStore) -> ModelCopy:
    store.definition.require_usable()
    copy = ModelCopy(store.definition, Model(store.definition.settings), await store.head())
    if copy.head.version:
        settings, head = store.definition.settings, copy.head
        layers = settings.layer_buckets if head.layer_tokens else ()
        senders = settings.sender_buckets if head.sender_entries else ()
        await load_buckets(store, copy, [*range(settings.buckets), *layers, *senders])
        copy.check()
    return copy


async def load_buckets(store: ModelStore, copy: ModelCopy, buckets: Sequence[int]) -> None:
    """Learning goes on meanwhile, so its changes are collected and applied after the buckets."""
    model, changes = copy.model, []
    for first in range(0, len(buckets), _BUCKETS_AT_ONCE):
        numbers = buckets[first : first + _BUCKETS_AT_ONCE]
        version, hashes = await store.buckets(numbers)
        with _decoding(store.definition):
            for number, data in zip(numbers, hashes, strict=True):
                if data:
                    model.load_bucket(number, data)
        newest = await store.head()
        if min(version, newest.version) < copy.head.version:
            raise ChangesMissed("Redis lost writes while the model was read")
        while copy.head.version < newest.version:
            later = await store.changes_after(copy.head.version)
            if not later or later[0].since > copy.head.version:
                raise ChangesMissed("the model changed faster than it could be read")
            changes += later
            copy.head = later[-1].head
    with _decoding(store.definition):
        for change in changes:
            model.apply(change.counts)
    model.state = copy.head.state


def _mismatch(definition: Definition) -> DigestMismatch:
    return DigestMismatch(
        f"the counts of model {definition.name} in Redis do not match their digest; "
        "if this lasts, restart the learner, and it fills them again"
    )


@contextlib.contextmanager
def _decoding(definition: Definition) -> Iterator[None]:
    try:
        yield
    except ValueError:
        raise _mismatch(definition) from None
