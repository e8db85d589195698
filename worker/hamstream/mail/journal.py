"""A journal record: one label, with all that is needed to learn it again. A stored format."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from hamstream.errors import Stop
from hamstream.mail.records import Record, Source

JOURNAL_FORMAT = 1
FORGET = "forget"
SELF = "(self)"  # the label and the reporter of a self-label
ANONYMOUS = "(anonymous)"  # how operators name the labels that have no reporter
TRAINING = "training"  # the reporter of `hamstream train`

_Format = Annotated[int, Meta(ge=1)]


class SelfLabel(Struct, gc=False):
    """What the service learns from its own verdict. It holds no text."""

    label: str
    algorithm: int  # which made the hashes
    hashes: bytes  # of the mail's tokens, as u64
    addresses: list[bytes]  # hashed, so that erasure can find it

    def __post_init__(self) -> None:
        if len(self.hashes) % 8:
            raise ValueError("these bytes are not hashes")


class Label(Struct, omit_defaults=True, gc=False):
    format: _Format
    label: str  # a class, FORGET or SELF
    time_ms: int
    order: int  # the feedback's offset; it orders labels of one millisecond
    fingerprint: bytes
    mail: bytes  # as in parsed.py; a self-label's has no sections
    reporter: str | None = None
    tenant: str | None = None
    receipt: str | None = None  # how a waiting sender knows its outcome
    self_label: SelfLabel | None = None
    tenant_only: bool = False  # it teaches its tenant's layer, and not the shared counts
    forged: bool = False  # the site's mail server found the From address forged
    keyed_by_tenant: bool = False  # set with a tenant, but not by release 0.1; see `get_vote_key`
    source: Source | None = None  # of the mail's event, if intake could tell

    @property
    def reporter_name(self) -> str:
        return self.reporter or ANONYMOUS

    @property
    def is_report(self) -> bool:
        """Whether it is feedback on a mail, as training and self-labels are not."""
        return self.reporter != TRAINING and self.label != SELF


class NotALabel(Stop):
    """Another program wrote to the journal."""


class _Versioned(Struct):
    format: _Format


_decode = msgspec.msgpack.Decoder(Label).decode
_decode_format = msgspec.msgpack.Decoder(_Versioned).decode


def require_known(found: int, newest: int, what: str, other_remedy: str = "") -> None:
    """Stop at a format version that a later release made. Earlier ones must stay readable."""
    if found > newest:
        raise Stop(
            f"{what} has format {found}, and this release reads up to format {newest}",
            f"upgrade hamstream to the release that wrote it{other_remedy}",
        )


def require_format(value: bytes, newest: int, what: str, other_remedy: str = "") -> None:
    """The same for a msgpack map. Raises ValueError if it has no format version."""
    require_known(_decode_format(value).format, newest, what, other_remedy)


def decode_label(value: bytes, what: str) -> Label:
    """Raises ValueError if it is no label."""
    try:
        label = _decode(value)
    except ValueError:
        require_format(value, JOURNAL_FORMAT, what)  # a later format may have other fields
        raise
    require_known(label.format, JOURNAL_FORMAT, what)
    return label


def read_label(record: Record) -> Label | None:
    """None for a tombstone. A record that cannot be read stops the job: none may be skipped."""
    if record.value is None:
        return None
    what = f"the record at offset {record.offset} of {record.topic}"
    try:
        return decode_label(record.value, what)
    except ValueError, RecursionError:
        cause = record.fault or "another program wrote to the journal"
        raise NotALabel(
            f"{what} is not a label: {cause}",
            f"{'' if record.fault else 'stop that program, then '}"
            f"run `hamstream model rebuild NAME --skip {record.offset}` "
            "and promote NAME; `--accept-loss` in place of `--skip` leaves out every such record",
        ) from None
