"""What the site's own mail servers found out about a sender: Authentication-Results (RFC 8601).

A sender can write such headers too, but only below the site's. So for each method we believe the
topmost header of a named server that reports it, and none below the next Received header.
`mail` is a parsed mail. The MIME reader does not decode RFC 2047 words in this header, because a
word in the sender's address could otherwise turn into a result.
"""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from hamstream.mail.domains import ascii_domain
from hamstream.mail.parsed import HEADER, sections

_MAX_BYTES = 8192  # far below where the MIME reader cuts a value, perhaps inside a domain
_PIECE = re.compile(r'\\.?|[()"]|[^\\()"]+', re.S)
_SYNTAX = re.compile(r"[\s;=]")
_RESULT = re.compile(r"\s*+([\w-]++)\s*+(?:/\s*+\d++\s*+)?=\s*+([\w-]++)(?!\S)")
_PROPERTY = re.compile(r"([\w-]++)(?:\s*+\.\s*+([\w-]++))?\s*+=\s*+(\S*+)|\S++")


class _Result(NamedTuple):
    outcome: str  # such as pass or fail
    properties: str  # such as "header.d=example.org header.s=mail"

    def domains(self, name: str) -> list[str]:
        """Of each property header.NAME, which may hold a domain or an address."""
        found = _PROPERTY.findall(self.properties)
        return [_domain(value) for kind, key, value in found if (kind, key) == ("header", name)]


_Results = dict[str, list[_Result]]  # by method


def is_verified(mail: bytes, address: str, servers: Collection[str]) -> bool:
    """Whether a named server found that the mail comes from the domain of `address`."""
    return bool(servers) and _verifies(_results(mail, servers), address)


def is_forged(mail: bytes, address: str, servers: Collection[str]) -> bool:
    """Whether DMARC failed, or SPF or DKIM failed and nothing verifies `address`.

    With no server named, it believes the one that wrote the topmost header.
    """
    results = _results(mail, servers)
    has_failure = any(_failed(results, method) for method in ("dmarc", "spf", "dkim"))
    return has_failure and not _verifies(results, address)


def fails_dmarc(mail: bytes, servers: Collection[str]) -> bool:
    """Whether a named server says so. With none named, the one that wrote the topmost header."""
    return _failed(_results(mail, servers), "dmarc")


def _failed(results: _Results, method: str) -> bool:
    return any(it.outcome == "fail" for it in results.get(method, ()))


def _verifies(results: _Results, address: str) -> bool:
    """A DMARC failure outweighs DKIM, since the server knows the domain's policy and we do not."""
    if _failed(results, "dmarc"):
        return False
    domain = _domain(address)
    for method in "dmarc", "dkim":
        for it in results.get(method, ()):
            if it.outcome == "pass":
                is_dmarc = method == "dmarc"
                named = it.domains("from") if is_dmarc else it.domains("d") or it.domains("i")
                if named and all(_aligned(domain, other) for other in named):
                    return True
    return False


def _domain(address: str) -> str:
    return ascii_domain(address.rpartition("@")[2])


def _aligned(one: str, other: str) -> bool:
    parent, child = sorted((one, other), key=len)
    return parent == child != "" or ("." in parent and child.endswith(f".{parent}"))


def _results(mail: bytes, servers: Collection[str]) -> _Results:
    believed: _Results = {}
    for statements, is_whole in _named_headers(mail, servers):
        reported: _Results = {}
        for statement in statements:
            if (found := _RESULT.match(statement)) and (is_whole or found[2] != "pass"):
                reported.setdefault(found[1], []).append(
                    _Result(found[2], statement[found.end() :])
                )
        believed = reported | believed
        if not is_whole:  # a header further down must not answer in place of the unread part
            break
    return believed


def _named_headers(mail: bytes, servers: Collection[str]) -> Iterator[tuple[list[str], bool]]:
    """The statements of each header to believe, and whether all of it could be read."""
    names, has_found = {name.lower() for name in servers}, False
    for kind, content in sections(mail):
        if kind != HEADER or (has_found and content.startswith(b"received:")):
            return
        if content.startswith(b"authentication-results:"):
            value = content.partition(b":")[2]
            text, is_closed = _plain(value.lower().decode(errors="replace"))
            statements = text.split(";")
            server = "".join(statements[0].split()[:1])  # a version number may follow
            names = names or {server}
            if server in names:
                has_found = True
                yield statements, is_closed and len(value) <= _MAX_BYTES


def _plain(value: str) -> tuple[str, bool]:
    """The value without comments and quotes, and whether they were all closed.

    Quoted text stays, with a ? for each character that would count as syntax.
    """
    kept, depth, is_quoted = [], 0, False
    for piece in _PIECE.findall(value):
        if depth:
            depth += (piece == "(") - (piece == ")")
        elif piece == '"':
            is_quoted = not is_quoted
        elif is_quoted or piece[0] == "\\":
            kept.append(_SYNTAX.sub("?", piece))
        elif piece == "(":
            depth = 1
            kept.append(" ")
        elif piece == ")":
            return "".join(kept), False
        else:
            kept.append(piece)
    return "".join(kept), not (depth or is_quoted)
