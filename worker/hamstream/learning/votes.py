"""One vote per mail, tenant and reporter: the latest label wins, and a repeat changes nothing."""

import enum
from collections.abc import Callable
from typing import Literal

import msgspec
import xxhash
from msgspec import Struct
from msgspec.structs import replace

from hamstream.mail.deliveries import tenant_hash
from hamstream.mail.journal import Label

Result = Literal[
    "learned",
    "relabelled",
    "held",
    "repeat",
    "forgotten",
    "no_vote",
    "outdated",
    "excluded",
    "refused",
]
HoldReason = Literal["strikes", "flood", "too_many"]


class LabelSource(enum.IntEnum):
    """The origin of a label, which selects its target margin and maximum weight. It is stored."""

    TRUSTED = 0  # `train`, a reporter whom the operator trusts, or anybody in an untrained model
    USER = 1  # any other reporter, or none
    SELF = 2  # the service's own verdict


class Vote(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """A reporter's latest label on one mail, and what it has added to the counts. It is stored."""

    class_index: int | None  # None after `forget`
    time_ms: int
    order: int
    weight: int
    learned_at: int  # the journal offset whose tokens were counted
    touched_at: int
    source: LabelSource = LabelSource.USER
    tenant: int = 0  # its hash
    is_shared: bool = True  # whether `weight` is in the shared counts, or in the tenant's layer
    held_for: HoldReason | None = None

    @property
    def layer(self) -> int:
        """The tenant whose layer has this vote, or 0 for the shared counts."""
        return 0 if self.is_shared else self.tenant

    @property
    def is_counted(self) -> bool:
        """Whether this vote is among the model's label counts."""
        is_active = self.class_index is not None and not self.held_for
        return is_active and self.source != LabelSource.SELF


decode_vote = msgspec.msgpack.Decoder(Vote).decode


def get_vote_key(label: Label, get_vote: Callable[[bytes], Vote | None] | None = None) -> bytes:
    """Return the key under which the vote of `label` is stored.

    Release 0.1 had one vote for each mail and reporter, whatever the tenant. Its labels keep that
    key, so that their corrections still hold. If `get_vote` finds such a vote of the label's own
    tenant, the label changes that one.
    """
    if not (label.keyed_by_tenant and label.tenant):
        return get_key_without_tenant(label)
    former = get_vote(get_key_without_tenant(label)) if get_vote else None
    if former and former.tenant == tenant_hash(label.tenant):
        return get_key_without_tenant(label)
    names = (label.reporter or "").encode() + b"\xfe" + label.tenant.encode()  # no name has it
    return xxhash.xxh3_128_digest(label.fingerprint + names)


def get_key_without_tenant(label: Label) -> bytes:
    return xxhash.xxh3_128_digest(label.fingerprint + (label.reporter or "").encode())


def get_self_vote_key(label: Label) -> bytes:
    """Return the key of the service's own vote on the mail of `label`."""
    return xxhash.xxh3_128_digest(label.fingerprint + b"\xff")  # no reporter's name has this byte


def get_anchor_key(original_key: bytes, tenant: int) -> bytes:
    """Return the key of the copy that the layer of `tenant` has of a shared vote."""
    return xxhash.xxh3_128_digest(original_key + b"\xfc" + tenant.to_bytes(8))


def compute_next_vote(
    earlier: Vote | None, label: Label, class_index: int | None, offset: int
) -> tuple[Result, Vote | None]:
    """Return the outcome of `label`, given its reporter's `earlier` vote, and the vote to store."""
    if earlier and (label.time_ms, label.order) < (earlier.time_ms, earlier.order):
        return "repeat" if earlier.class_index == class_index else "outdated", None
    if earlier and earlier.class_index == class_index:
        return "repeat", replace(
            earlier, time_ms=label.time_ms, order=label.order, touched_at=offset
        )
    tenant = tenant_hash(label.tenant)
    vote = Vote(class_index, label.time_ms, label.order, 0, offset, offset, tenant=tenant)
    if earlier and earlier.class_index is not None:
        return "forgotten" if class_index is None else "relabelled", vote
    return "no_vote" if class_index is None else "learned", vote
