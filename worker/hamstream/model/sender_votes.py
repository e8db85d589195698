"""Users' latest votes on senders and lists, which count for that sender's later mail.

A *history* is up to four votes, newest first, in two entries of the table.

- A user has one for each sender and each list that they have reported. Forgeries of an address
  count as another sender.
- A tenant has one for each sender, with one vote of each of the last four users who reported it.

A vote is 31 bits, ordered so that a full bucket drops old ones first: its hour, 11 bits that tell
its mail (or its user) from others, and whether it is against ham.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hamstream.mail.batches import Mails
from hamstream.mail.deliveries import Deliveries, tenant_hash, user_hash
from hamstream.mail.journal import TRAINING, Label
from hamstream.mail.senders import Senders, sender_hash, senders_of
from hamstream.model import slots
from hamstream.model.settings import ModelSettings
from hamstream.model.slots import KEY_CELLS, Cells, Keys, Region
from hamstream.model.table import Table
from hamstream.native.jit import kernel

NOTHING, WANTED, UNWANTED = range(3)  # what a user's votes say of a mail
KEPT_VOTES, AGREEING_VOTES = 4, 3

_NAME_BITS = 11
_NAMES = 1 << _NAME_BITS
_FIRST_HOUR, _HOURS = 438_000, 1 << 19  # from late in 2019 to 2079
_FORGED = np.uint64(0xF0F0F0F0F0F0F0F0)
_ODD = np.uint64(0x9E3779B97F4A7C15)


class Subject(NamedTuple):
    """Whose history, on what. All are hashes, and the user 0 stands for the whole tenant."""

    tenant: int
    user: int
    sender: int


class Report(NamedTuple):
    """A user's label, as far as it concerns the mail's sender."""

    tenant: int
    user: int
    address: int  # 0 if it has none
    list_id: int
    mail: int  # any hash
    time_ms: int
    may_count_for_tenant: bool

    @classmethod
    def of(cls, label: Label) -> Report | None:
        if label.reporter in (None, TRAINING) or not label.mail:
            return None
        senders = senders_of(Mails.join([label.mail]))
        address = int(senders.addresses[0])
        # Many may report one post and still want its list. And a tenant's own domain is the one
        # that is most often forged.
        is_own = sender_hash(label.tenant or "") in senders.domains[0].tolist()
        return cls(
            tenant_hash(label.tenant),
            user_hash(label.reporter),
            address ^ int(_FORGED) if address and label.forged else address,
            int(senders.lists[0]),
            int.from_bytes(label.fingerprint),
            label.time_ms,
            bool(label.tenant and address)
            and not (senders.is_discussion[0] or is_own or label.forged),
        )


class SenderVotes:
    def __init__(self, table: Table, settings: ModelSettings) -> None:
        self._table = table
        self._region = settings.sender_buckets.start, len(settings.sender_buckets)

    def of_deliveries(self, deliveries: Deliveries, senders: Senders) -> NDArray[np.int8]:
        """What each recipient's votes say. Those on the sender go before those on the list."""
        cells = self._table.cells
        return _say(cells, self._region, *deliveries, senders.addresses, senders.lists)

    def unwanted_by_tenants(self, tenants: Keys, addresses: Keys) -> NDArray[np.bool_]:
        """For each mail, whether three of its tenant's last four voters are against its sender."""
        return _agreed(self._table.cells, self._region, tenants, addresses)

    def unwanted_if_forged(self, deliveries: Deliveries, senders: Senders) -> NDArray[np.bool_]:
        """For each delivery, whether its recipient junks forgeries of its address."""
        forged, none = senders.addresses ^ _FORGED, np.zeros_like(senders.lists)
        said = _say(self._table.cells, self._region, *deliveries, forged, none)
        return np.equal(said, UNWANTED)

    def vote_for_user(self, report: Report, against_ham: bool | None) -> None:
        """None takes the vote back, also from the tenant's history."""
        for sender in filter(None, (report.address, report.list_id)):
            self._vote(
                Subject(report.tenant, report.user, sender), report.mail, against_ham, report
            )
        if against_ham is None:
            colleagues = self._read(self._keys(Subject(report.tenant, 0, report.address)))
            if report.user % _NAMES in map(_name, colleagues):
                self.vote_for_tenant(report)

    def vote_for_tenant(self, report: Report) -> None:
        """Give the user's latest vote on the sender to their tenant."""
        if report.may_count_for_tenant:
            latest = next(iter(self._history(report.tenant, report.user, report.address)), None)
            self._vote(Subject(report.tenant, 0, report.address), report.user, latest, report)

    def is_repeated_complaint(self, report: Report) -> bool:
        """Return whether the latest two votes on the sender or list are both against ham.

        They are those of the reporter, or those of the reporter's tenant.
        """
        subjects = (report.user, report.address), (report.user, report.list_id), (0, report.address)
        return [True, True] in (self._history(report.tenant, *subject)[:2] for subject in subjects)

    def _history(self, tenant: int, user: int, sender: int) -> list[bool]:
        """Whether each vote is against ham."""
        return [bool(vote & 1) for vote in self._read(self._keys(Subject(tenant, user, sender)))]

    def _vote(self, subject: Subject, name: int, against_ham: bool | None, report: Report) -> None:
        """Replace the vote of this name."""
        keys, name = self._keys(subject), name % _NAMES
        counts = self._table.read(keys)
        old = counts[:, :2].tolist()
        votes = [it for it in old[0] + old[1] if it and _name(it) != name]
        if against_ham is not None:
            hour = min(max(1, report.time_ms // 3_600_000 - _FIRST_HOUR), _HOURS - 1)
            newer = sum(it >> _NAME_BITS + 1 > hour for it in votes)
            votes.insert(newer, (hour << _NAME_BITS | name) << 1 | against_ham)
        votes += [0] * KEPT_VOTES
        counts[:, :2] = new = votes[:2], votes[2:KEPT_VOTES]
        if changed := [row for row in range(2) if new[row] != old[row]]:
            rows = slice(changed[0], changed[-1] + 1)
            self._table.put(keys[rows], counts[rows])

    def _keys(self, subject: Subject) -> Keys:
        tenant, user, sender = map(np.uint64, subject)
        first = _key(tenant, user, sender, self._region)
        return np.array([first, first ^ 1], np.uint64)

    def _read(self, keys: Keys) -> list[int]:
        return [vote for vote in self._table.read(keys)[:, :2].ravel().tolist() if vote]


def _name(vote: int) -> int:
    return (vote >> 1) % _NAMES


@kernel
def _key(tenant: np.uint64, user: np.uint64, sender: np.uint64, region: Region) -> np.uint64:
    """The owner is the tenant, or else the user."""
    mixed = (sender + user) * _ODD
    mixed = (mixed ^ (mixed >> slots.HALF_BITS)) * _ODD
    return slots.owned_key(mixed ^ (mixed >> slots.HALF_BITS), tenant if tenant else user, region)


@kernel
def _agreed(cells: Cells, region: Region, tenants: Keys, addresses: Keys) -> NDArray[np.bool_]:
    keys, agreed = np.zeros(len(tenants), np.uint64), np.zeros(len(tenants), np.bool_)
    for i, tenant in enumerate(tenants):
        if tenant and addresses[i]:
            keys[i] = _key(tenant, np.uint64(0), addresses[i], region)
            slots.prefetch_key(cells, keys[i])
    for i, key in enumerate(keys):
        older = cells[slots.find(cells, key ^ np.uint64(1)), KEY_CELLS:]
        if key and older[0]:
            newer = cells[slots.find(cells, key), KEY_CELLS:]
            against = (newer[0] & 1) + (newer[1] & 1) + (older[0] & 1) + (older[1] & 1)
            agreed[i] = against >= AGREEING_VOTES
    return agreed


@kernel
def _say(
    cells: Cells,
    region: Region,
    tenants: Keys,
    mails: NDArray[np.int64],
    users: Keys,
    addresses: Keys,
    lists: Keys,
) -> NDArray[np.int8]:
    """Wanted if the latest vote is for ham, and unwanted if the latest two are against."""
    keys, said = np.zeros((len(mails), 2), np.uint64), np.zeros(len(mails), np.int8)
    for d, mail in enumerate(mails):
        for k, sender in enumerate((lists[mail], addresses[mail])):
            if sender and users[d]:
                keys[d, k] = _key(tenants[mail], users[d], sender, region)
                slots.prefetch_key(cells, keys[d, k])
    for d in range(len(mails)):
        for k in range(2):
            if keys[d, k]:
                slot = slots.find(cells, keys[d, k])
                latest, before = cells[slot, KEY_CELLS], cells[slot, KEY_CELLS + 1]
                if latest and not latest & 1:
                    said[d] = WANTED
                elif latest & before & 1:
                    said[d] = UNWANTED
                elif latest and said[d] == WANTED:  # a wanted list, from a sender just reported
                    said[d] = NOTHING
    return said
