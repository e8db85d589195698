"""Whom each mail of a batch is for, as hashes. Models and rules know names by these alone."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from hamstream.mail.events import Event


def tenant_hash(tenant: str | None) -> int:
    """0 stands for none."""
    return xxh3_64_intdigest(tenant.encode()) if tenant else 0


def user_hash(user: str | None) -> int:
    """Of a recipient or a reporter. They are mostly addresses, so letter case does not count."""
    return xxh3_64_intdigest(user.lower().encode()) if user else 0


class Deliveries(NamedTuple):
    """A delivery is one mail for one recipient. A mail with none has one, to the user 0."""

    tenants: NDArray[np.uint64]  # of each mail
    mails: NDArray[np.int64]  # of each delivery, in order
    users: NDArray[np.uint64]  # likewise


def _hashes(names: Sequence[Any], in_any_case: bool) -> NDArray[np.uint64]:
    """As `tenant_hash` or `user_hash` gives them, with no Python call for each name."""
    hashes = np.zeros(len(names), np.uint64)
    if given := list(filter(None, names)):
        texts = map(str.lower, given) if in_any_case else given
        found = np.fromiter(map(xxh3_64_intdigest, map(str.encode, texts)), np.uint64, len(given))
        if len(given) == len(names):
            return found
        hashes[list(map(bool, names))] = found
    return hashes


def deliveries_of(events: Sequence[Event]) -> Deliveries:
    tenants = _hashes([event.tenant for event in events], in_any_case=False)
    recipients = [event.recipient for event in events]
    if list in map(type, recipients):
        lists = [it if isinstance(it, list) else [it] for it in recipients]
        mails = np.repeat(np.arange(len(events)), list(map(len, lists)))
        recipients = [user for users in lists for user in users]
    else:
        mails = np.arange(len(events))
    return Deliveries(tenants, mails, _hashes(recipients, in_any_case=True))
