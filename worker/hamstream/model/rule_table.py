"""Rules and tenants' thresholds as scorers hold them: hashes in arrays, matched a batch at a time.

A row's key is made from the hashes of its tenant, recipient and sender, with 0 for any. A delivery
is matched by looking up each key that could apply to it, from the most specific to the least.
"""

import functools
import math
import struct
from collections.abc import Collection, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from hamstream.mail.deliveries import Deliveries, tenant_hash, user_hash
from hamstream.mail.domains import spellings
from hamstream.mail.senders import Hashes, Senders, sender_hash
from hamstream.model import exact
from hamstream.model.estimator import Floats
from hamstream.model.model import HAM, UNSURE
from hamstream.model.rules import RuleChange
from hamstream.model.settings import Thresholds
from hamstream.native.jit import inline, kernel

Integers = NDArray[np.int64]
Rows = NDArray[np.void]
Index = tuple[NDArray[np.uint8], NDArray[np.int32], Rows]  # a filter, a hash table, and its rows

NO_RULE, ALLOW, BLOCK, NEVER_JUNK, _ALLOW_IF_VERIFIED = range(5)
_ACTIONS = {"allow": _ALLOW_IF_VERIFIED, "block": BLOCK, "never-junk": NEVER_JUNK}
_ROW = np.dtype(
    [(name, np.uint64) for name in ("id", "tenant", "user", "sender")]
    + [("action", np.int64), ("ham", np.float64), ("spam", np.float64)]
)
_pack_row = struct.Struct("=4Qq2d").pack
_ANY, _THRESHOLDS = np.uint64(0), np.uint64(1)  # in place of a hash
_TENANT_FACTOR, _USER_FACTOR = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xC2B2AE3D27D4EB4F)


class RuleTable:
    def __init__(self, servers: Collection[str] = (), changes: Sequence[RuleChange] = ()) -> None:
        """`servers` are those whose Authentication-Results verify a sender."""
        self.servers = servers
        self._merged = _Merged(np.empty(0, _ROW))
        self._added: dict[int, bytes] = {}  # rows by id, which is the start of a change's key
        self.add(changes)

    def add(self, changes: Sequence[RuleChange], revision: int = 0) -> None:
        """A merge copies all rows, so changes wait for it until the table is next used."""
        for change in changes:
            id = int.from_bytes(change.key[:8])
            self._added[id] = b"".join(_rows_of(id, change))

    @property
    def has_rules(self) -> bool:
        return self._current().has_rules

    @property
    def has_rules_for_everyone(self) -> bool:
        return self._current().has_rules_for_everyone

    @property
    def has_thresholds(self) -> bool:
        return self._current().has_thresholds

    def labels(
        self, tenants: Hashes, scores: Floats, junk: Integers, labels: Integers, default: Thresholds
    ) -> Integers:
        """Each mail's label by its tenant's thresholds. `junk` is its likeliest class but ham."""
        ham, spam = float(default.ham), float(default.spam)
        return _relabel(*self._current().index, tenants, scores, junk, labels, ham, spam)

    def actions(self, deliveries: Deliveries, senders: Senders) -> tuple[Integers, Integers]:
        """What the rules do to each delivery if its sender is verified, and what if not."""
        return _match(*self._current().index, *deliveries, senders.addresses, senders.domains)

    def _current(self) -> _Merged:
        if self._added:
            old, ids = self._merged.rows, np.fromiter(self._added, np.uint64)
            new = np.frombuffer(b"".join(self._added.values()), _ROW)
            self._merged = _Merged(np.concatenate([old[~np.isin(old["id"], ids)], new]))
            self._added = {}
        return self._merged


class _Merged:
    def __init__(self, rows: Rows) -> None:
        self.rows, is_rule = rows, rows["action"] != NO_RULE
        self.has_rules, self.has_thresholds = bool(is_rule.any()), not is_rule.all()
        self.has_rules_for_everyone = not (rows["tenant"] | rows["user"]).all()

    @functools.cached_property
    def index(self) -> Index:
        return *_index(self.rows), self.rows


def _rows_of(id: int, change: RuleChange) -> Iterator[bytes]:
    if limits := change.thresholds:
        ham, spam = (math.nan if it is None else it for it in (limits.ham, limits.spam))
        yield _pack_row(id, tenant_hash(limits.tenant), 0, _THRESHOLDS, NO_RULE, ham, spam)
    elif rule := change.rule:
        action, tenant = _ACTIONS[rule.action], tenant_hash(rule.tenant)
        action = ALLOW if action == _ALLOW_IF_VERIFIED and rule.unverified else action
        for recipient in spellings(rule.recipient):
            for sender in spellings(rule.sender):
                hashed = sender_hash(sender.removeprefix("@")) if sender else 0
                yield _pack_row(id, tenant, user_hash(recipient), hashed, action, 0, 0)


@inline
def _key(tenant: np.uint64, user: np.uint64, sender: np.uint64) -> int:
    return np.int64((tenant * _TENANT_FACTOR + user * _USER_FACTOR + sender) >> np.uint64(16))  # type: ignore[return-value]


@kernel
def _index(rows: Rows) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
    """Most lookups find nothing. A bit for each key tells that without reading the table."""
    size = 1
    while size <= 2 * len(rows):
        size *= 2
    bits, slots = np.zeros(size, np.uint8), np.full(size, -1, np.int32)
    for i in range(len(rows)):
        key = _key(rows[i].tenant, rows[i].user, rows[i].sender)
        at = key >> 3 & size - 1
        bits[at] |= 1 << (key & 7)
        while slots[at] >= 0:
            at = at + 1 & size - 1
        slots[at] = i
    return bits, slots


@inline
def _find(
    bits: NDArray[np.uint8],
    slots: NDArray[np.int32],
    rows: Rows,
    tenant: np.uint64,
    user: np.uint64,
    sender: np.uint64,
) -> int:
    """The row's number, or -1."""
    key, mask = _key(tenant, user, sender), len(slots) - 1
    at = key >> 3 & mask
    while bits[key >> 3 & mask] >> (key & 7) & 1 and slots[at] >= 0:
        row = rows[slots[at]]
        if row.sender == sender and row.user == user and row.tenant == tenant:
            return int(slots[at])
        at = at + 1 & mask
    return -1


@kernel
def _relabel(
    bits: NDArray[np.uint8],
    slots: NDArray[np.int32],
    rows: Rows,
    tenants: Hashes,
    scores: Floats,
    junk: Integers,
    labels: Integers,
    ham: float,
    spam: float,
) -> Integers:
    """The arithmetic is that of `model.posterior`, so equal thresholds give equal labels."""
    labels = labels.copy()
    for i in range(len(tenants)):
        found = _find(bits, slots, rows, tenants[i], _ANY, _THRESHOLDS) if tenants[i] else -1
        if found >= 0:
            row, not_ham = rows[found], 1 / (1 + exact.exp(-scores[i]))
            ham_up_to = ham if math.isnan(row.ham) else row.ham
            spam_from = spam if math.isnan(row.spam) else row.spam
            labels[i] = HAM if not_ham <= ham_up_to else junk[i] if not_ham >= spam_from else UNSURE
    return labels


@kernel
def _match(
    bits: NDArray[np.uint8],
    slots: NDArray[np.int32],
    rows: Rows,
    tenants: Hashes,
    mails: Integers,
    users: Hashes,
    addresses: Hashes,
    domains: Hashes,
) -> tuple[Integers, Integers]:
    if_verified, if_not = np.zeros(len(mails), np.int64), np.zeros(len(mails), np.int64)
    labels = domains.shape[1]
    for i, mail in enumerate(mails):
        for scope in range(4):  # recipient in tenant, recipient, tenant, everyone
            has_user, has_tenant = scope < 2, scope % 2 == 0
            if (has_user and not users[i]) or (has_tenant and not tenants[mail]):
                continue
            user, tenant = users[i] if has_user else _ANY, tenants[mail] if has_tenant else _ANY
            # The address, each domain from the longest, and for a recipient, any sender.
            for at in range(labels, -1 - has_user, -1):
                sender = addresses[mail] if at == labels else domains[mail, at] if at >= 0 else _ANY
                found = _find(bits, slots, rows, tenant, user, sender) if sender or at < 0 else -1
                if found >= 0:
                    action = rows[found].action
                    if action == _ALLOW_IF_VERIFIED:
                        if_verified[i] = _combined(if_verified[i], ALLOW)
                    else:
                        if_verified[i] = _combined(if_verified[i], action)
                        if_not[i] = _combined(if_not[i], action)
    return if_verified, if_not


@inline
def _combined(first: int, less_specific: int) -> int:
    if first == NEVER_JUNK and less_specific in (ALLOW, BLOCK):
        return ALLOW
    return first or less_specific
