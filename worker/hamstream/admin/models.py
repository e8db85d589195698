"""Defines, promotes and drops models, for `hamstream model` and `labels erase`."""

import re
from collections.abc import Collection

from hamstream.engine.building import activate
from hamstream.engine.progress import ProgressBar
from hamstream.engine.servers import Servers
from hamstream.errors import BadUsage, Stop
from hamstream.kafka.topics import ensure_topics
from hamstream.model.catalog import Catalog, Definition, Entry, Spans, merge_spans
from hamstream.model.settings import ModelSettings
from hamstream.store.counts import ForeignModel, Head


async def define(
    servers: Servers,
    name: str,
    settings: ModelSettings,
    excluded_reporters: Collection[str],
    trusted_reporters: Collection[str],
    *,
    erased: Spans = (),
    lost: Spans = (),
    accept_loss: bool = False,
) -> Definition:
    """Add a model to the catalog. It skips the journal records that the active model skips."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", name):
        raise BadUsage("a model's name has up to 64 letters, digits, dots, hyphens and underscores")
    await ensure_topics(servers.cluster, servers.settings, ["models", "labels"])
    await servers.require_safe_redis()
    catalog = await servers.models.refresh()
    if name in catalog.definitions:
        hint = "" if name in catalog.dropped else " (--resume goes on building it)"
        raise Stop(f"the name {name} is taken{hint}; names are never used twice, so choose another")
    try:
        await servers.store(Definition.new(name, settings)).head()
        is_held = name in (await servers.catalog_copy.read()).definitions
    except ForeignModel:
        is_held = True
    if is_held:
        raise Stop(
            f"Redis holds a model named {name} that Kafka does not know; choose another name"
        )

    span, base = await servers.journal.span(), catalog.active
    reached = catalog.progress(base.name if base else "")
    if base and not accept_loss:
        await servers.journal.verify(base, reached)
    marks = await servers.journal.intact([reached.first, reached.last])
    if base and (not marks or any(marks.values())):  # else its offsets are of a former journal
        erased, lost = (*erased, *base.erased), (*lost, *base.lost)
    else:
        erased = (*erased, *((at, at + 1) for at in await servers.journal.erased(span)))
    if accept_loss:
        foreign = [(at, at + 1) async for at in servers.journal.foreign(span)]
        lost = (*lost, (0, span.start), *foreign)
    definition = Definition.new(
        name,
        settings,
        excluded_reporters=tuple(sorted(excluded_reporters)),
        trusted_reporters=tuple(sorted(trusted_reporters)),
        erased=merge_spans((first, min(end, span.stop)) for first, end in erased),
        lost=merge_spans((first, min(end, span.stop)) for first, end in lost),
    )
    await servers.journal.verify(definition, catalog.progress(name))
    if (await servers.record(Entry.of(name, definition=definition))).model(name) != definition:
        raise Stop(f"someone else has just defined a model named {name}")
    return definition


async def promote(servers: Servers, name: str, bar: ProgressBar) -> tuple[Definition, Head]:
    catalog = await servers.models.refresh()
    if not catalog.active and name not in catalog.definitions:
        catalog = await _restore_catalog(servers, name)
    return await activate(servers, catalog.model(name), bar)


async def _restore_catalog(servers: Servers, name: str) -> Catalog:
    """Write Redis's copy back to a topic that was lost, if the journal still fits model `name`."""
    copy = await servers.catalog_copy.read()
    definition = copy.model(name)
    await ensure_topics(servers.cluster, servers.settings, ["models", "labels"])
    head = await servers.store(definition).head()
    await servers.journal.verify(definition, head.progress, copy.progress(name))
    # The rules go first: once the topic has a model, running the command again restores nothing.
    await servers.models.write_rules(name, await servers.catalog_copy.read_rules())
    await servers.models.refresh()
    if servers.rules.revision:  # the copy's revision is of the lost topic, and may be higher
        await servers.catalog_copy.write_rules(copy, servers.rules)
    return await servers.record(
        *(Entry.of(it.name, definition=it) for it in copy.definitions.values()),
        *(Entry.of(model, progress=it) for model, it in copy.committed.items()),
        *(Entry.of(model, dropped=True) for model in copy.dropped),
        Entry.of(copy.active_name or name, promoted=True),
    )


async def drop(servers: Servers, name: str) -> None:
    """Dropping again finishes a drop that was interrupted."""
    catalog = await servers.models.refresh()
    definition = catalog.definitions.get(name) or catalog.model(name)
    if name == catalog.active_name:
        raise Stop(f"{name} is the active model; promote another before you drop it")
    was_dropped = name in catalog.dropped
    await servers.record(Entry.of(name, dropped=True))
    try:
        await servers.store(definition).wipe()
    except ForeignModel:
        if not was_dropped:  # say it once, or `labels erase` could never finish
            raise Stop(
                f"{name} is dropped, but the counts of that name in Redis belong to another "
                "deployment and were left alone",
                "give each deployment on this Redis its own namespace; if this has interrupted "
                "`labels erase`, run it again",
            ) from None
