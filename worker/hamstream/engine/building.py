"""Builds a model from the journal beside the active one, and makes it the active one."""

import asyncio

from hamstream.engine.learning import BULK_WRITE_FIELDS, OnLearned, Trainer
from hamstream.engine.progress import ProgressBar
from hamstream.engine.servers import Servers
from hamstream.errors import Retry, Rewind, Stop
from hamstream.model.catalog import Definition, Entry
from hamstream.store.connection import SlotMoving
from hamstream.store.counts import Head, ModelStore
from hamstream.store.model_copy import ChangesMissed, DigestMismatch

_TRIES = 20
_STILL_SECONDS = 1  # with no write for this long, another process has stopped building
_MOVING_SECONDS = 2  # between tries, while a Cluster moves the model to another node


async def catch_up(
    servers: Servers,
    definition: Definition,
    bar: ProgressBar,
    until: int | None = None,
    on_learned: OnLearned | None = None,
) -> Head:
    """Bring a model to the journal's present end, or to version `until`.

    It goes on from the version in Redis. While another process builds the same model, it waits.
    """
    span, store, name = await servers.journal.span(), servers.store(definition), definition.name
    end, shown = span.stop if until is None else until, 0

    def show(version: int) -> None:
        nonlocal shown
        advance(version - shown)
        shown = version

    with bar(f"building {name}", end) as advance:
        for tries_left in reversed(range(_TRIES)):
            await _require_kept(servers, store)
            try:
                trainer = await Trainer.load(servers, store, on_learned)
                if until is not None and trainer.copy.head.version > until:
                    raise Stop(
                        f"model {name} is past version {until}", "rebuild under another name"
                    )
                offsets = range(max(span.start, trainer.copy.head.version), end)
                async for records in servers.journal.records(offsets):
                    await trainer.learn(records, BULK_WRITE_FIELDS)
                    show(trainer.copy.head.version)
            except SlotMoving:
                if not tries_left:
                    raise
                await asyncio.sleep(_MOVING_SECONDS)
            except Rewind, ChangesMissed, DigestMismatch:  # another writer, or lost writes
                version = -1
                while version != (version := (await store.head()).version) and version < end:
                    show(version)
                    await asyncio.sleep(_STILL_SECONDS)
            else:
                await servers.record(Entry.of(name, progress=trainer.copy.head.progress))
                await _require_kept(servers, store)
                return trainer.copy.head
    raise Retry(f"model {name} keeps changing in Redis while we build it")


async def activate(
    servers: Servers, definition: Definition, bar: ProgressBar
) -> tuple[Definition, Head]:
    """Catch a model up and promote it. If it is outdated, build and promote its replacement.

    Scorers and the learner see the catalog change, load the model and switch between two batches.
    """
    former = servers.catalog.active_name
    if definition.outdated:
        definition = await _define_upgrade(servers, definition)
    if definition.name == former:
        return definition, await servers.store(definition).head()
    head = await catch_up(servers, definition, bar)
    if servers.catalog.active_name not in (former, definition.name):
        raise Retry(f"{servers.catalog.active_name} was promoted while we built {definition.name}")
    await servers.record(Entry.of(definition.name, promoted=True))
    return definition, head


async def _define_upgrade(servers: Servers, outdated: Definition) -> Definition:
    await servers.journal.verify(outdated, servers.catalog.progress(outdated.name))
    name = servers.catalog.upgrade_name(outdated)
    if name not in servers.catalog.definitions:
        await servers.record(Entry.of(name, definition=outdated.renewed(name)))
    return servers.catalog.definitions[name]


async def _require_kept(servers: Servers, store: ModelStore) -> None:
    if store.definition.name in (await servers.models.refresh()).dropped:
        await store.wipe()  # we may have written to it after the drop
        raise Retry(f"model {store.definition.name} was dropped while we built it")
