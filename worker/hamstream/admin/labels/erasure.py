"""Removes labels from the journal, and from every model. Finds the rules that go with them.

The records get their tombstones last. Until then the same command finds them again, so an erasure
that was interrupted is finished by running it again. Self-labels get theirs first, because they may
be found only by way of another label on their mail.
"""

import email.utils
import time
import uuid
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from hamstream.admin import models
from hamstream.admin.labels.keys import key_of
from hamstream.engine.progress import ProgressBar
from hamstream.engine.servers import Servers
from hamstream.errors import Stop
from hamstream.files.batches import in_batches
from hamstream.kafka.producer import Producer
from hamstream.mail.addresses import address_hash, addresses
from hamstream.mail.journal import SELF, Label, read_label
from hamstream.mail.parsed import is_sound
from hamstream.mail.records import Record
from hamstream.model.catalog import Definition, merge_spans
from hamstream.model.rule_input import normal_address
from hamstream.model.rules import RuleBook, RuleChange


@dataclass(frozen=True)
class Selection:
    """A label must meet all that is given."""

    reporter: str | None = None
    address: str | None = None
    tenant: str | None = None
    before_ms: int | None = None

    def matches(self, label: Label) -> bool:
        return (
            (self.reporter is None or _is_same_user(self.reporter, label.reporter_name))
            and self.tenant in (None, label.tenant)
            and (self.before_ms is None or label.time_ms < self.before_ms)
            and (self.address is None or _names_address(label, self.address))
        )

    def rules(self, book: RuleBook) -> list[RuleChange]:
        """The rules and thresholds that meet all that is given. They have no age."""
        if self.before_ms is not None:
            return []
        reporter, address = (it and normal_address(it) for it in (self.reporter, self.address))

        def matches(change: RuleChange) -> bool:
            if change.thresholds:
                return self == Selection(tenant=change.thresholds.tenant)
            return (
                (rule := change.rule) is not None
                and self.tenant in (None, rule.tenant)
                and reporter in (None, rule.recipient)
                and address in (None, rule.recipient, rule.sender and rule.sender.lower())
            )

        return list(filter(matches, book.in_force()))


def _is_same_user(one: str, other: str) -> bool:
    """Letter case counts in a name, but not in an address."""
    return one == other or ("@" in one and one.lower() == other.lower())


def _names_address(label: Label, address: str) -> bool:
    address = (email.utils.parseaddr(address)[1] or address).lower()
    if label.reporter and label.reporter.lower() == address:
        return True
    if label.self_label:
        return address_hash(address, label.fingerprint) in label.self_label.addresses
    if not is_sound(label.mail):  # its headers cannot be told from the rest
        return address.encode() in label.mail.lower()
    return address in addresses(label.mail)


@dataclass
class Found:
    keys: dict[int, bytes] = field(default_factory=dict)  # by offset; self-labels come first
    labels: Counter[str] = field(default_factory=Counter)
    reporters: Counter[str | None] = field(default_factory=Counter)
    times_ms: list[int] = field(default_factory=list)


async def find(servers: Servers, selection: Selection, bar: ProgressBar) -> Found:
    """The selected labels, and the self-labels on their mail, which would else count again."""
    matches = await _search(servers, selection.matches, bar)
    if mails := {label.fingerprint for _, label in matches.values() if label.label != SELF}:
        matches |= await _search(
            servers, lambda it: it.label == SELF and it.fingerprint in mails, bar
        )
    found = Found()
    for offset, (key, label) in sorted(matches.items(), key=lambda it: it[1][1].label != SELF):
        found.keys[offset] = key
        found.labels[label.label] += 1
        found.reporters[label.reporter] += 1
        found.times_ms.append(label.time_ms)
    return found


async def _search(
    servers: Servers, wanted: Callable[[Label], bool], bar: ProgressBar
) -> dict[int, tuple[bytes, Label]]:
    """By offset, the key of each wanted label that has no tombstone, and it without its mail."""
    model, span = (await servers.models.refresh()).model(), await servers.journal.span()
    matches: dict[int, tuple[bytes, Label]] = {}
    tombstones: dict[bytes, int] = {}  # the offset of each key's last
    with bar("searching", len(span)) as advance:
        async for records in servers.journal.records(span):
            for record in records:
                if record.value is None:
                    tombstones[key_of(record)] = record.offset
                elif (label := _label(record, model)) and wanted(label):
                    without_mail = replace(label, mail=b"", self_label=None)
                    matches[record.offset] = key_of(record), without_mail
            advance(len(records))
    return {offset: it for offset, it in matches.items() if offset > tombstones.get(it[0], -1)}


def _label(record: Record, model: Definition) -> Label | None:
    """A label counts even if the model skips it. Only a skipped record may be unreadable."""
    try:
        return read_label(record)
    except Stop:
        if model.skips(record.offset):
            return None
        raise


async def erase(servers: Servers, found: Found, bar: ProgressBar) -> str:
    """Returns the name of the model that replaces all others."""
    former = (await servers.models.refresh()).model()
    name = f"erased-{time.strftime('%Y%m%d', time.gmtime())}-{uuid.uuid4().hex[:4]}"
    spans = merge_spans((offset, offset + 1) for offset in found.keys)
    await models.define(
        servers,
        name,
        former.settings,
        former.excluded_reporters,
        former.trusted_reporters,
        erased=spans,
    )
    await models.promote(servers, name, bar)
    for other in list(servers.catalog.definitions):
        if other != name:
            await models.drop(servers, other)
    async with Producer(servers.settings.kafka) as producer:
        for keys in in_batches(found.keys.values(), len):
            await producer.publish({(servers.journal.topic, 0): [(key, None, ()) for key in keys]})
    return name
