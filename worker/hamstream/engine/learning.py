"""The one path from journal records to counts in Redis, for the learner and for rebuilds.

The counts after a record depend on the model's definition and the records before it, and on
nothing else: not on batches, clocks or failures. After any failure but Redis being away, the
caller must load the model again.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Protocol

import msgspec

from hamstream.engine.servers import Servers
from hamstream.errors import Rewind
from hamstream.learning.history import History, entry_key
from hamstream.learning.ledger import get_vote_keys
from hamstream.learning.processor import Decision, LabelProcessor
from hamstream.learning.samples import get_stored_offsets
from hamstream.learning.self_labels import tokenize_labels
from hamstream.learning.votes import decode_vote
from hamstream.mail.batches import Tokens
from hamstream.mail.journal import Label, read_label
from hamstream.mail.records import Record
from hamstream.model.catalog import Mark, Progress
from hamstream.ops.clock import Turn
from hamstream.ops.logs import log
from hamstream.store.counts import STORE_FORMAT, Head, ModelStore, Write
from hamstream.store.model_copy import DigestMismatch, ModelCopy, load_copy
from hamstream.store.outcomes import Outcome

# A script blocks Redis for 2 to 3 µs for each field that it writes: a token, or a part of a vote.
# A build or a backlog writes more at once. That is cheaper, since labels share tokens.
LIVE_WRITE_FIELDS, BULK_WRITE_FIELDS = 4000, 16_000
_FIELDS_PER_LABEL = 4

_encode = msgspec.msgpack.Encoder().encode

OnLearned = Callable[[list[tuple[Label, Decision]]], None]


class Store(Protocol):
    """What learning needs of a ModelStore."""

    async def head(self) -> Head: ...
    async def votes(self, keys: Sequence[bytes], at: Head) -> list[bytes | None]: ...
    async def write(self, write: Write) -> bool: ...


class Trainer:
    def __init__(
        self, servers: Servers, store: Store, copy: ModelCopy, on_learned: OnLearned | None
    ) -> None:
        self.copy = copy  # its head is the last that Redis acknowledged
        self.processor = LabelProcessor(copy.definition, copy.model)
        self._ledger = self.processor.ledger
        self._history = History(copy.definition.settings.ledger_size)
        self._servers = servers
        self._store = store
        self._on_learned = on_learned
        self._decisions: list[tuple[Label, Decision]] = []  # since the last write
        self._write: Write | None = None  # once set, it is sent until Redis answers

    @classmethod
    async def load(
        cls, servers: Servers, store: ModelStore, on_learned: OnLearned | None = None
    ) -> Trainer:
        store.definition.require_usable()
        await servers.require_safe_redis()
        head = await store.head()
        committed = servers.catalog.progress(store.definition.name)
        await servers.journal.verify(store.definition, head.progress, committed)
        if not head.version:
            await store.wipe(at=head)  # a partial loss may have left some keys
        try:
            copy = await load_copy(store)
        except DigestMismatch as error:
            if await store.wipe(at=head):  # nobody wrote meanwhile, so Redis lost a part of it
                log.error("filling the model again", detail=str(error))
            raise
        trainer = cls(servers, store, copy, on_learned)
        await trainer.restore(await store.read_samples(at=copy.head))
        return trainer

    async def restore(self, stored: Mapping[bytes, bytes]) -> None:
        tokens = await self._read_tokens(get_stored_offsets(stored))
        self.processor.sample_learner.restore(stored, tokens)

    async def is_current(self) -> bool:
        await self._flush()
        return (await self._store.head()).as_stored() == self.copy.head.as_stored()

    async def learn(
        self,
        records: Sequence[Record],
        write_fields: int = LIVE_WRITE_FIELDS,
        turn: Turn | None = None,
    ) -> None:
        """Raises Rewind if Redis is not where we left it. With `turn`, other tasks get theirs."""
        await self._flush()
        progress = self.copy.head.progress
        records = [record for record in records if record.offset >= progress.version]
        labels = {
            record.offset: label
            for record in records
            if not self.copy.definition.skips(record.offset) and (label := read_label(record))
        }
        await self._read_ledger(labels.values())
        tokens = await self._read_tokens(self._ledger.get_revertible_offsets(labels.values()))
        tokens |= _tokens_by_offset(labels)

        first, last = progress.first, progress.last
        for record in records:
            if turn and turn.is_over():
                await turn.pass_on()
            if label := labels.get(record.offset):
                decision = self.processor.apply(label, record.offset, tokens)
                self._decisions.append((label, decision))
                self._history.add(label, record.offset, decision)
                last = Mark(record.offset, record.key or b"")
                first = first or last
            fields = self.copy.model.changed + _FIELDS_PER_LABEL * len(self._decisions)
            if fields >= write_fields or record is records[-1]:
                self._write = self._next_write(Progress(record.offset + 1, first, last))
                await self._flush()

    async def _read_ledger(self, labels: Collection[Label]) -> None:
        latest = {entry_key(label.fingerprint) for label in labels if label.is_report}
        keys = [*get_vote_keys(labels), *latest]
        values = await self._store.votes(keys, at=self.copy.head) if keys else []
        stored = {key: value for key, value in zip(keys, values, strict=True) if value}
        self._history.load({key: stored.pop(key) for key in latest if key in stored})
        self._ledger.votes = {key: decode_vote(vote) for key, vote in stored.items()}

    async def _read_tokens(self, offsets: Iterable[int]) -> dict[int, Tokens]:
        """Of earlier labels, from the journal."""
        tokens: dict[int, Tokens] = {}
        async for labels in self._servers.journal.labels_at(offsets):
            tokens |= _tokens_by_offset(labels)
        return tokens

    def _next_write(self, progress: Progress) -> Write:
        model, before = self.copy.model, self.copy.head
        labels = tuple(model.labels)
        after = Head(
            STORE_FORMAT,
            before.id,
            progress,
            model.digest,
            model.tokens,
            labels,
            model.state,
            model.size_of(model.settings.layer_buckets),
            model.size_of(model.settings.sender_buckets),
        )
        outcomes = [
            Outcome(label.receipt, label.label, decision.result, decision.reason)
            for label, decision in self._decisions
            if not label.self_label
        ]
        votes, samples = self._ledger.take_changes()
        ledger = _encoded(votes) | _encoded(self._history.take_changes())
        return Write(before, after, model.take_changes(), ledger, _encoded(samples), outcomes)

    async def _flush(self) -> None:
        if write := self._write:
            if not await self._store.write(write):
                raise Rewind
            decisions, self._decisions, self._write = self._decisions, [], None
            self.copy.head = write.after
            if self._on_learned:
                self._on_learned(decisions)


def _tokens_by_offset(labels: Mapping[int, Label]) -> dict[int, Tokens]:
    return dict(zip(labels, tokenize_labels(list(labels.values())), strict=True))


def _encoded(entries: Mapping[bytes, object]) -> dict[bytes, bytes]:
    return {key: _encode(it) if it else b"" for key, it in entries.items()}
