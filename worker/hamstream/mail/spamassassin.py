"""SpamAssassin's wrapper: with `report_safe`, it delivers spam as an attachment to its report."""

import re
from ipaddress import ip_address, ip_network

from hamstream.mail.mime import parse, read_headers, split
from hamstream.mail.parsed import HEADER, Damage, header_values, sections

_SEARCHED_BYTES = 64 * 1024  # for the mark on the original, which follows a short report
_NOT_ALL_SPLIT = Damage.TOO_LARGE | Damage.TOO_MANY_PARTS | Damage.TOO_COMPLEX
_MAX_WRAPPERS = 3  # one inside the other
_WRAPPER_MARK = re.compile(rb"x-spam-type=\"?original")
_WRAPPER_HOP = re.compile(r"from localhost by \S+ with SpamAssassin\b")
_BY_SMTP = re.compile(r"\swith (?:Microsoft )?\w*SMTP", re.I)
_BY_MAILBOX = re.compile(r"\swith (?:UTF8)?(?:LMTP|POP3|IMAP)", re.I)
_ADDRESS = re.compile(r"[\[(@](?:IPv6:)?(?:::ffff:)?([\da-f]*[.:][\da-f.:]+)[\])]", re.I)
_LOCAL_NETWORKS = [
    *map(ip_network, ("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")),
    *map(ip_network, ("::1", "fc00::/7", "fe80::/10")),
]


def unwrapped(raw: bytes) -> bytes:
    """The original if the mail is SpamAssassin's wrapper (`report_safe`), else the mail itself.

    For labels only. A scorer reads all of a wrapper, since any sender can write one.
    """
    for _ in range(_MAX_WRAPPERS):
        if (original := wrapped_original(raw)) is None:
            break
        raw = original
    return raw


def wrapped_original(raw: bytes) -> bytes | None:
    """SpamAssassin writes two parts, its report and the original, under the original's headers."""
    start = raw[:_SEARCHED_BYTES]
    if not _WRAPPER_MARK.search(start) or _came_from_outside(parse([start]).mail(0)):
        return None
    wrapper, parts = split(raw)
    if len(parts) != 2 or wrapper.damage()[0] & _NOT_ALL_SPLIT:
        return None
    if parts[0].type != b"text/plain" or parts[1].type not in (b"text/plain", b"message/rfc822"):
        return None
    original, names = bytes(parts[1].content), ("from", "message-id")
    outer, inner = header_values(wrapper.mail(0), *names), read_headers(original, *names)
    return original if any(inner) and _addresses(inner) <= _addresses(outer) else None


def _addresses(values: list[str]) -> set[str]:
    """Without names, which a wrapper may tag or show in another charset."""
    words = re.split(r"[\s<>()]", " ".join(values))
    return {word for word in words if "@" in word and word.isascii()}


def _came_from_outside(wrapper: bytes) -> bool:
    """Whether a public address sent the wrapper on: then its text is a stranger's, to be learned.

    The site's own server writes that Received header, above any that the sender can forge.
    """
    for kind, content in sections(wrapper):
        if kind == HEADER and content.startswith(b"received:"):
            hop = content.decode().removeprefix("received:")
            if _WRAPPER_HOP.match(hop):
                break
            is_delivery = _BY_MAILBOX.search(hop) and not _BY_SMTP.search(hop)
            if not is_delivery and any(map(_is_public, _ADDRESS.findall(hop))):
                return True
    return False


def _is_public(text: str) -> bool:
    try:
        address = ip_address(text)
    except ValueError:  # such as a program's version
        return False
    return not any(address in network for network in _LOCAL_NETWORKS)
