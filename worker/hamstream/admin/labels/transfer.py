"""Copies the journal and the rules to a file and back.

Into an empty journal, or one that the file continues, records go back to their own offsets, so
that model versions mean what they meant. Into any other they are appended. A record is known by
its key, so none is imported twice.
"""

import itertools
import uuid
from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from hamstream.admin.labels.keys import key_of
from hamstream.engine.progress import ProgressBar
from hamstream.engine.servers import Servers
from hamstream.errors import Stop
from hamstream.files.archive import Archive, Stored, write_archive
from hamstream.files.batches import in_batches
from hamstream.kafka.journal import new_key
from hamstream.kafka.producer import Outgoing, Producer
from hamstream.kafka.topics import ensure_topics
from hamstream.mail.journal import decode_label
from hamstream.mail.parsed import is_sound
from hamstream.model.catalog import Definition, Entry

_ERASED = -1


async def export_labels(servers: Servers, path: str, bar: ProgressBar) -> int:
    """All that the journal holds now, less what was erased. Returns how many."""
    model = (await servers.models.refresh()).model()
    await servers.journal.verify(model, servers.catalog.progress(model.name))
    span, count = await servers.journal.span(), 0
    rules = servers.rules.in_force()
    with write_archive(path, model, rules) as write, bar("exporting", len(span)) as advance:
        async for records in servers.journal.records(span):
            kept = [
                Stored(record.offset, key_of(record), record.value)
                for record in records
                if record.value is not None and not model.skips(record.offset)
            ]
            write(kept)
            count += len(kept)
            advance(len(records))
    return count


async def import_labels(servers: Servers, archive: Archive, bar: ProgressBar) -> Counter[str]:
    """Counts those `imported`, those `present` already, and those `left_out`.

    If the file has rules or thresholds, also `rules_imported` and `rules_left_out`.
    """
    total = _checked_count(archive)
    await ensure_topics(servers.cluster, servers.settings, ["models", "labels"])
    catalog, span = await servers.models.refresh(), await servers.journal.span()
    present = {
        key_of(record): _ERASED if record.value is None else record.offset
        async for records in servers.journal.records(span)
        for record in records
    }
    first = next(archive.records(), None)
    continues = not span.stop or (first is not None and present.get(first.key) == first.offset)
    related = any(model.id == archive.model.id for model in catalog.definitions.values())
    if catalog.active is None or (not span.stop and not related):
        await _adopt(servers, archive.model)
    active = catalog.model()
    # What was erased here, or excluded there, must not come back by way of a file.
    unwanted = () if related else {*archive.model.excluded_reporters} - {*active.excluded_reporters}
    counts = Counter(imported=0, present=0, left_out=0)
    if archive.rules:
        # What was set or removed here wins over the file.
        known = servers.rules.changes
        new = [it for it in archive.rules if it.key not in known]
        counts["rules_imported"] = len(new)
        counts["rules_left_out"] = sum(known.get(it.key, it) != it for it in archive.rules)
        await servers.models.write_rules(active.name, new)

    def outgoing() -> Iterator[Outgoing]:
        end = span.stop
        for offset, key, value in archive.records():
            if present.get(key) == _ERASED or (
                unwanted and decode_label(value, "").reporter_name in unwanted
            ):
                counts["left_out"] += 1
            elif key in present:
                counts["present"] += 1
            else:
                gap = max(0, offset - end) if continues else 0
                yield from ((new_key(), None, ()) for _ in range(gap))
                yield key, value, ()
                counts["imported"] += 1
                present[key], end = offset, end + gap + 1

    async with Producer(servers.settings.kafka) as producer:
        with bar("importing", total) as advance:
            for batch in in_batches(outgoing(), lambda record: len(record[1] or b"")):
                await producer.publish({(servers.journal.topic, 0): batch})
                advance(len(batch))
    return counts


def _checked_count(archive: Archive) -> int:
    """Count the records, and check each first: a bad one in the journal would stop the learner."""
    count = itertools.count()
    for record, number in zip(archive.records(), count, strict=False):
        what = f"record {number + 1} of {archive.name}"
        try:
            sound = bool(record.key) and is_sound(decode_label(record.value, what).mail)
        except ValueError:
            sound = False
        if not sound:
            raise Stop(f"{what} is not a label. Nothing was imported")
    return next(count)


async def _adopt(servers: Servers, model: Definition) -> None:
    """Make the file's model the active one of a deployment that has learned nothing."""
    active = servers.catalog.active
    wanted = model.settings, model.excluded_reporters, model.trusted_reporters
    if active and (active.settings, active.excluded_reporters, active.trusted_reporters) == wanted:
        return
    if model.name in servers.catalog.definitions or not model.usable:
        model = model.renewed(f"imported-{uuid.uuid4().hex[:6]}")
    model = replace(model, erased=(), lost=(), first=False)  # the file lacks those records
    await servers.models.write(
        Entry.of(model.name, definition=model), Entry.of(model.name, promoted=True)
    )
    await servers.models.refresh()
