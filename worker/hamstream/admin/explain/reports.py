"""The reports on one mail: the model's history says where they are, and the journal the rest."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from hamstream.engine.servers import Servers
from hamstream.errors import Retry, Rewind
from hamstream.learning.history import decode_entry, entry_key
from hamstream.learning.votes import decode_vote, get_vote_key
from hamstream.mail.journal import Label
from hamstream.mail.records import Source
from hamstream.model.catalog import Definition
from hamstream.store.counts import ModelStore

_MOST_REPORTS = 100
_TRIES = 200


class Report(Struct):
    time_ms: int
    reporter: str | None
    tenant: str | None
    label: str
    outcome: str  # when the model learned it
    reason: str | None  # why it was held
    taken_back: bool  # by a limit, since then
    other_copy: Source | None  # the event that it names, if that is not this one


class Reports(NamedTuple):
    reports: list[Report]  # the oldest first
    gaps: list[str]  # which reports may be missing, and why


async def reports_on(
    servers: Servers, model: Definition, fingerprint: bytes, source: Source
) -> Reports:
    store, entries = servers.store(model), []
    gaps = await _gaps(servers, store, source.timestamp or 0)
    if (stored := (await _read_ledger(store, [entry_key(fingerprint)]))[0]) is not None:
        latest = decode_entry(stored)
        numbers = range(1, latest.number)[1 - _MOST_REPORTS :]
        earlier = await _read_ledger(store, [entry_key(fingerprint, it) for it in numbers])
        entries = [*(decode_entry(it) for it in earlier if it), latest]
        if len(entries) < latest.number:
            gaps.append(f"only the latest {len(entries):,} of {latest.number:,} reports are listed")

    labels: dict[int, Label] = {}
    async for some in servers.journal.labels_at(it.offset for it in entries):
        for label in some.values():
            label.mail = b""
        labels |= some
    votes = await _read_ledger(store, [get_vote_key(labels[it.offset]) for it in entries])
    reports = []
    for entry, value in zip(entries, votes, strict=True):
        label, vote = labels[entry.offset], value and decode_vote(value)
        is_held_now = bool(vote and vote.learned_at == entry.offset and vote.held_for)
        reports.append(
            Report(
                label.time_ms,
                label.reporter,
                label.tenant,
                label.label,
                entry.result,
                entry.reason,
                taken_back=is_held_now and entry.result != "held",
                other_copy=None if label.source == source else label.source,
            )
        )
    return Reports(reports, gaps)


async def _gaps(servers: Servers, store: ModelStore, since_ms: int) -> list[str]:
    topic, size, gaps = servers.journal.topic, store.definition.settings.ledger_size, []
    first = (await servers.cluster.offsets_at(topic, max(0, since_ms))).get(0, 0)
    end, version = (await servers.cluster.ends(topic)).get(0, 0), (await store.head()).version
    if end > version:
        gaps.append(f"the learner has yet to read {end - version:,} of the journal's records")
    if version - first > size:
        gaps.append(f"reports from before the last {size:,} journal records may be missing")
    return gaps


async def _read_ledger(store: ModelStore, keys: Sequence[bytes]) -> list[bytes | None]:
    for _ in range(_TRIES):
        with contextlib.suppress(Rewind):  # the learner wrote meanwhile
            return await store.votes(keys, at=await store.head()) if keys else []
    raise Retry(f"model {store.definition.name} keeps changing in Redis while we read it")
