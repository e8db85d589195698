"""Allow and block rules and tenants' thresholds, as they are stored. Imports no numpy.

Each is an entry in the catalog's topic, under a hash of whom it is for. A removal is an entry with
that hash alone. It stays, so that importing an older export cannot bring the rule back.
"""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

Action = Literal["allow", "block", "never-junk"]
Probability = Annotated[float, Meta(ge=0, le=1)]
_KEY_BYTES = 16


class Rule(Struct, frozen=True, omit_defaults=True, gc=False):
    action: Action
    sender: str | None = None  # an address or @DOMAIN; never-junk has none
    tenant: str | None = None
    recipient: str | None = None
    unverified: bool = False  # an allow rule that holds without DMARC or DKIM

    @property
    def key(self) -> bytes:
        return _key("rule", self.tenant, self.recipient, self.sender)


class TenantThresholds(Struct, frozen=True, omit_defaults=True, gc=False):
    """The setting `thresholds` stands in for one that is None."""

    tenant: str
    ham: Probability | None = None
    spam: Probability | None = None

    @property
    def key(self) -> bytes:
        return _key("thresholds", self.tenant)


def _key(*names: str | None) -> bytes:
    return hashlib.sha256(msgspec.msgpack.encode(names)).digest()[:_KEY_BYTES]


class RuleChange(Struct, frozen=True, omit_defaults=True, gc=False):
    """Sets a rule or a tenant's thresholds. With neither, it removes what had the key."""

    key: Annotated[bytes, Meta(min_length=_KEY_BYTES, max_length=_KEY_BYTES)]
    rule: Rule | None = None
    thresholds: TenantThresholds | None = None

    @classmethod
    def to(cls, value: Rule | TenantThresholds) -> RuleChange:
        return cls(value.key, value) if isinstance(value, Rule) else cls(value.key, None, value)

    @property
    def value(self) -> Rule | TenantThresholds | None:
        return self.rule or self.thresholds


class RuleBook:
    """The last change of each key, with its names. Scorers keep a `RuleTable` instead."""

    def __init__(self) -> None:
        self.changes: dict[bytes, RuleChange] = {}
        self.revision = 0  # the topic's offset after the last change
        self.has_removals = False

    def add(self, changes: Sequence[RuleChange], revision: int) -> None:
        self.changes.update((it.key, it) for it in changes)
        self.revision = revision
        self.has_removals = self.has_removals or not all(it.value for it in changes)

    def get(self, key: bytes) -> RuleChange:
        return self.changes.get(key) or RuleChange(key)

    def in_force(self) -> Iterator[RuleChange]:
        return (it for it in self.changes.values() if it.value)
