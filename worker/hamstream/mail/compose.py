"""Puts a mail that was parsed upstream together again, so that one reader serves every form."""

import re
from collections.abc import Iterator
from typing import Any

import xxhash

_HEADER_NAME = re.compile(r"[!-9;-~]+")
_LINE_BREAK = re.compile(r"[\r\n]+[ \t]*")
# These describe an encoding that the upstream parser has already undone.
_UNDONE = frozenset({"content-type", "content-transfer-encoding", "content-disposition"})


def compose(named: dict[str, Any], headers: Any, text: str | None, html: str | None) -> bytes:
    """`named` holds the fields that have a name of their own; they win over `headers`."""
    given = {name: value for name, value in named.items() if value is not None}
    replaced = _UNDONE | {name.lower() for name in given}
    others = [pair for pair in _pairs(headers) if pair[0].lower() not in replaced]
    head = "".join(
        f"{name}: {_LINE_BREAK.sub(' ', value)}\n"
        for name, value in [*others, *((name, _value(value)) for name, value in given.items())]
        if _HEADER_NAME.fullmatch(name)
    ).encode()
    parts = [
        f"Content-Type: text/{kind}; charset=utf-8\n\n{body}".encode()
        for kind, body in (("plain", text), ("html", html))
        if body is not None
    ]
    if len(parts) < 2:
        return head + (parts[0] if parts else b"\n")
    boundary = xxhash.xxh3_128_hexdigest(b"".join(parts)).encode()  # so that no part holds it
    head += b"Content-Type: multipart/alternative; boundary=%s\n" % boundary
    return (b"\n--%s\n" % boundary).join([head, *parts]) + b"\n--%s--\n" % boundary


def _pairs(headers: Any) -> Iterator[tuple[str, str]]:
    """From a map, a list of pairs, of {name, value} or of lines, or one block of text."""
    if isinstance(headers, str | bytes):
        headers = re.split(r"\r?\n(?![ \t])", _value(headers))
    if isinstance(headers, dict):
        headers = list(headers.items())
    for item in headers if isinstance(headers, list) else ():
        if isinstance(item, dict):
            item = item.get("name", item.get("key")), item.get("value")
        elif isinstance(item, str):
            item = item.split(":", 1)
        if isinstance(item, list | tuple) and len(item) == 2:
            for value in item[1] if isinstance(item[1], list) else [item[1]]:
                if value is not None:
                    yield _value(item[0]).strip(), _value(value)


def _value(value: Any, depth: int = 0) -> str:
    """A header's text. Lists and {name, address} maps are how parsers hand over addresses."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if not isinstance(value, list | dict):
        return "" if value is None else str(value)
    if depth > 3:
        return ""
    if isinstance(value, list):
        return ", ".join(_value(item, depth + 1) for item in value)
    if address := _value(value.get("address") or value.get("email"), depth + 1):
        return f"{_value(value.get('name'), depth + 1)} <{address}>".strip()
    return " ".join(_value(item, depth + 1) for item in value.values())
