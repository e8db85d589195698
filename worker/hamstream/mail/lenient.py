"""Reads a value whose strings are not UTF-8, or whose text came as bytes.

Mail is often not UTF-8, and producers put it in strings all the same. The mail keeps its bytes.
"""

import json
from typing import Any

import msgpack
import msgspec

_MAX_ITEMS = 500_000


def as_strict_msgpack(value: bytes, is_json: bool) -> bytes:
    """Raises ValueError, or another error of the decoders, if the value is broken or too large."""
    fields = _lenient_json(value) if is_json else _lenient_msgpack(value)
    return msgspec.msgpack.encode(
        {_as_text(name, True): _mended(name, it) for name, it in fields.items()}
    )


def _mended(name: object, value: Any) -> Any:
    if name in ("raw", "id") and isinstance(value, str | bytes):
        return _as_bytes(value) if name == "raw" else binary_id(_as_bytes(value))
    return _as_text(value, bytes_too=name != "meta")


def binary_id(value: bytes) -> str:
    """Such as a UUID's 16 bytes. Replacing what is not UTF-8 would make different ids one."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.hex()


def _lenient_json(value: bytes) -> Any:
    if sum(map(value.count, b",[{")) > _MAX_ITEMS:
        raise ValueError
    return json.loads(value.decode(errors="surrogateescape"), strict=False)


def _lenient_msgpack(value: bytes) -> Any:
    left = _MAX_ITEMS

    def counted(items: Any) -> Any:
        nonlocal left
        left -= len(items) + 1
        if left < 0:
            raise ValueError
        return items

    return msgpack.unpackb(
        value,
        unicode_errors="surrogateescape",
        strict_map_key=False,
        list_hook=counted,
        object_hook=counted,
        max_array_len=10_000,
        max_map_len=10_000,
    )


def _as_bytes(text: str | bytes) -> bytes:
    if isinstance(text, bytes):
        return text
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:  # half of a UTF-16 pair
        return text.encode(errors="replace")


def _as_text(value: Any, bytes_too: bool) -> Any:
    if isinstance(value, dict):
        return {_as_text(key, True): _as_text(item, bytes_too) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_text(item, bytes_too) for item in value]
    if isinstance(value, str) or (bytes_too and isinstance(value, bytes)):
        return _as_bytes(value).decode(errors="replace")
    return value
