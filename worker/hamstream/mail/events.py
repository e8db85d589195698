"""Reads mail events and feedback as producers really write them.

A value is a msgpack map, a JSON object or a bare message. Whatever holds a mail is accepted; only
a value that holds none is rejected. No value can make us build more objects than a stated limit,
and no error repeats the value's content.
"""

import base64
import contextlib
import re
from typing import Any

import msgspec
import pybase64
from msgspec import UNSET, Raw, Struct, UnsetType, field

from hamstream.errors import Reject
from hamstream.mail.compose import compose
from hamstream.mail.lenient import as_strict_msgpack, binary_id
from hamstream.mail.records import ID_HEADER, MAX_NAME_CHARS, Deferred, Record, Source, header

MAX_META_BYTES = 64 * 1024
MAX_META_DEPTH = 512  # Python could write far more, but the readers of verdicts could not read it
MAX_RECIPIENT_BYTES = 128 * 1024  # of all of them
MAX_FIELD_BYTES = 1024 * 1024  # from, to and headers

_SMALL_META_BYTES = 512  # decoded, a map may take 70 times its size. A level takes a byte or more.
_MSGPACK_MAPS = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])
_JSON_OBJECT = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,4096}(?=\{)")
_FIRST_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,4096}(?:[A-Za-z][\w-]{0,200} ?:|From \S)")
_LATER_HEADER = re.compile(
    rb"[^\x00-\x08\x80-\xff]*\n(?:from|to|subject|received|date|message-id|content-type):", re.I
)
_ABSENT = Raw()


class _Wire[Bytes: (memoryview, str)](Struct, gc=False):
    """Fields of any shape stay undecoded until their size is known."""

    id: str | int | float | None = None
    raw: Bytes | UnsetType | None = UNSET
    raw_base64: str | UnsetType | None = UNSET
    subject: str | UnsetType | None = UNSET
    text: str | UnsetType | None = UNSET
    html: str | UnsetType | None = UNSET
    sender: Raw = field(default=_ABSENT, name="from")
    to: Raw = _ABSENT
    headers: Raw = _ABSENT
    tenant: str | int | None = None
    recipient: Raw = _ABSENT
    meta: Raw = _ABSENT
    label: Raw = _ABSENT
    reporter: Raw = _ABSENT
    source: Raw = _ABSENT
    tenant_only: Raw = _ABSENT


class Event(Struct, gc=False):
    id: str | int
    raw: bytes | memoryview
    source: Source | None = None
    tenant: str | None = None
    meta: Any = None  # a map, or a Deferred one
    recipient: str | list[str] | None = None
    damage: tuple[str, ...] = ()  # codes for the fields that were dropped

    @property
    def recipients(self) -> list[str]:
        return [self.recipient] if isinstance(self.recipient, str) else self.recipient or []


class Feedback(Struct, gc=False):
    """With a source or an id, `raw` is a few headers at most, for when the event is not found."""

    label: str | None
    raw: bytes | memoryview | None
    source: Source | None
    id: str | None
    reporter: str | None
    tenant: str | None
    tenant_only: bool = False

    @property
    def names_an_event(self) -> bool:
        return self.source is not None or self.id is not None


_decode_msgpack = msgspec.msgpack.Decoder(_Wire[memoryview]).decode
_decode_msgpack_text = msgspec.msgpack.Decoder(_Wire[str]).decode
_decode_json = msgspec.json.Decoder(_Wire[str]).decode
_FIELD_TYPES: dict[str, Any] = {
    **dict.fromkeys(("from", "to", "headers"), Any),
    "meta": dict[Any, Any] | None,
    "label": str | None,
    "reporter": str | int | None,
    "source": Source | None,
    "recipient": str | int | list[str | int] | None,
    "tenant_only": bool | None,
}
_FIELD_DECODERS = {
    (codec, name): codec.Decoder(kind).decode
    for codec in (msgspec.json, msgspec.msgpack)
    for name, kind in _FIELD_TYPES.items()
}
_BAD_VALUE = (ValueError, TypeError, RecursionError, OverflowError)


def read_event(record: Record) -> Event:
    wire, codec = _decode(record)
    raw = wire.raw if type(wire.raw) is memoryview and wire.raw else _mail(wire, codec)
    if raw is None:
        texts = (wire.raw, wire.raw_base64, wire.subject, wire.text, wire.html)
        if texts.count(UNSET) == len(texts) and not (wire.sender or wire.to or wire.headers):
            raise Reject("no_mail", "no raw, raw_base64, subject, from, to, text, html or headers")
        raw = b""
    name = wire.id
    if type(name) is not str or not 0 < len(name) <= MAX_NAME_CHARS:
        name = _id(name)
        if name is None:
            given = binary_id(header(record, ID_HEADER) or b"")
            name = _name(given, "id") or f"{record.topic}:{record.partition}:{record.offset}"
    event = Event(
        name, raw, Source(record.topic, record.partition, record.offset, record.timestamp)
    )
    if wire.tenant is not None:
        event.tenant = _name(wire.tenant, "tenant")
    if wire.meta:
        try:
            meta = _field(wire.meta, "meta", codec, MAX_META_BYTES)
            # A verdict may be written in either format, so the other must be able to hold it.
            (msgspec.msgpack if codec is msgspec.json else msgspec.json).encode(meta)
            if len(wire.meta) > _SMALL_META_BYTES:
                _require_shallow(meta)
                meta = Deferred(_FIELD_DECODERS[codec, "meta"], wire.meta)
            event.meta = meta
        except (Reject, msgspec.EncodeError, *_BAD_VALUE):
            event.damage += ("bad_meta",)
    if wire.recipient:
        try:
            given = _field(wire.recipient, "recipient", codec, MAX_RECIPIENT_BYTES)
            is_plain = type(given) is str and 0 < len(given) <= MAX_NAME_CHARS
            event.recipient = given if is_plain else _recipient(given)
        except Reject:
            event.damage += ("bad_recipient",)
    return event


def _require_shallow(meta: Any) -> None:
    level = [meta or {}]
    for _ in range(MAX_META_DEPTH):
        items = (it for each in level for it in (each.values() if type(each) is dict else each))
        if not (level := [it for it in items if type(it) is dict or type(it) is list]):
            return
    raise ValueError


def _recipient(given: str | int | list[str | int] | None) -> str | list[str] | None:
    if isinstance(given, list):
        return [name for it in given if (name := _name(it, "recipient"))] or None
    return _name(given, "recipient")


def read_feedback(record: Record) -> Feedback:
    wire, codec = _decode(record)
    raw, name = _mail(wire, codec), _id(wire.id)
    whole = bool(wire.raw or wire.raw_base64 or wire.text or wire.html)
    feedback = Feedback(
        label=_name(_field(wire.label, "label", codec), "label"),
        raw=None if raw is None else bytes(raw),
        source=None if whole else _field(wire.source, "source", codec),
        id=None if whole or name is None else str(name),
        reporter=_name(_field(wire.reporter, "reporter", codec), "reporter"),
        tenant=_name(wire.tenant, "tenant"),
        tenant_only=bool(_field(wire.tenant_only, "tenant_only", codec)),
    )
    if raw is None and not feedback.names_an_event:
        raise Reject("no_mail", "the feedback has no mail, source or id")
    return feedback


def _decode(record: Record) -> tuple[_Wire[Any], Any]:
    """The fields, and the msgspec module that reads those left undecoded."""
    value = record.value or b""
    if value and value[0] in _MSGPACK_MAPS:
        try:
            return _decode_msgpack(value), msgspec.msgpack
        except _BAD_VALUE:
            try:
                return _decode_msgpack_text(value), msgspec.msgpack
            except _BAD_VALUE:
                return _repair(value, "msgpack"), msgspec.msgpack
    if start := _JSON_OBJECT.match(value):
        value = value[start.end() :]
        try:
            return _decode_json(value), msgspec.json
        except _BAD_VALUE:
            return _repair(value, "JSON"), msgspec.msgpack
    if _FIRST_HEADER.match(value) or _LATER_HEADER.match(value, 0, 4096):
        return _Wire(raw=memoryview(value)), msgspec.msgpack
    if fault := record.fault:
        raise Reject(fault.reason, fault.detail)
    raise Reject("undecodable", "not a msgpack map, a JSON object or a message with a header")


def _repair(value: bytes, language: str) -> _Wire[Any]:
    try:
        return _decode_msgpack(as_strict_msgpack(value, is_json=language == "JSON"))
    except msgspec.ValidationError as error:
        raise Reject("bad_field", str(error)) from None
    except _BAD_VALUE:
        raise Reject("undecodable", f"broken or too deeply nested {language}") from None


def _field(raw: Raw, name: str, codec: Any, limit: int = MAX_FIELD_BYTES) -> Any:
    if not raw:
        return None
    if len(raw) > limit:
        raise Reject("bad_field", f"`{name}` is larger than {limit} bytes")
    try:
        return _FIELD_DECODERS[codec, name](raw)
    except msgspec.ValidationError as error:
        raise Reject("bad_field", f"`{name}`: {error}") from None
    except _BAD_VALUE:
        raise Reject("bad_field", f"`{name}` is not UTF-8, or is nested too deeply") from None


def _mail(wire: _Wire[Any], codec: Any) -> bytes | memoryview | None:
    if wire.raw:
        return wire.raw.encode() if isinstance(wire.raw, str) else wire.raw
    if wire.raw_base64:
        return _from_base64(wire.raw_base64)
    sender, to, headers = (
        _field(raw, name, codec)
        for name, raw in (("from", wire.sender), ("to", wire.to), ("headers", wire.headers))
    )
    if not (wire.subject or wire.text or wire.html or sender or to or headers):
        return None
    named = {"Subject": wire.subject or None, "From": sender, "To": to}
    return compose(named, headers, wire.text or None, wire.html or None)


def _from_base64(text: str) -> bytes:
    with contextlib.suppress(ValueError):
        return pybase64.b64decode(text, validate=True)
    try:  # with line ends, without padding, or in the URL-safe alphabet, as Gmail's API gives it
        text = "".join(text.split()).rstrip("=")
        return base64.b64decode(text + "=" * (-len(text) % 4), b"-_", validate=True)
    except ValueError:
        raise Reject("bad_field", "`raw_base64` is not base64") from None


def _id(value: str | int | float | None) -> str | int | None:
    if isinstance(value, float):
        value = int(value) if value.is_integer() else str(value)
    if isinstance(value, int) and -(2**63) <= value < 2**64:
        return value
    return _name(value, "id")


def _name(value: str | int | None, name: str) -> str | None:
    if len(text := "" if value is None else str(value)) > MAX_NAME_CHARS:
        raise Reject("bad_field", f"`{name}` is longer than {MAX_NAME_CHARS} characters")
    return text or None
