"""From a mail's SMTP envelope to its events."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from hamstream.mail.domains import ascii_domain
from hamstream.mail.events import Event
from hamstream.mail.records import MAX_NAME_CHARS

_NOT_IN_A_NAME = re.compile(rb"[^\w.:\[\]-]")
_QUOTED = re.compile(r'"(.*)"', re.S)


@dataclass
class Client:
    """The host that sends the mail."""

    name: bytes = b""
    address: bytes = b""
    helo: bytes = b""


@dataclass
class Envelope:
    recipients: list[bytes] = field(default_factory=list)  # as in RCPT TO
    macros: dict[bytes, bytes] = field(default_factory=dict)

    @property
    def is_authenticated(self) -> bool:
        return bool(self.macros.get(b"auth_authen"))


def received_header(client: Client, server: bytes) -> bytes:
    """The mail server shows no milter its own Received header, and the mailbox's copy has it."""
    if not client.address:
        return b""
    name = b"unknown" if client.name.startswith(b"[") else client.name
    address = client.address
    if b":" in address and not address.startswith(b"IPv6:"):
        address = b"IPv6:" + address
    parts = tuple(_NOT_IN_A_NAME.sub(b"?", it[:255]) for it in (client.helo, name, address, server))
    return b"Received: from %b (%b [%b])\r\n\tby %b (Postfix) with ESMTP id 0\r\n" % parts


def events_of(id: str, raw: bytes, envelope: Envelope, delimiters: str) -> list[Event]:
    """One for each domain of the recipients, which is its tenant."""
    by_tenant: dict[str | None, dict[str, None]] = defaultdict(dict)
    for given in envelope.recipients:
        mailbox, domain = mailbox_of(given.decode(errors="replace"), delimiters)
        by_tenant[domain][mailbox] = None
    queue_id = envelope.macros.get(b"i", b"")[:MAX_NAME_CHARS].decode(errors="replace")
    meta = {"queue_id": queue_id} if queue_id else None
    return [
        Event(id, raw, None, tenant, meta, list(names) if len(names) > 1 else next(iter(names)))
        for tenant, names in by_tenant.items()
    ] or [Event(id, raw, meta=meta)]


def mailbox_of(recipient: str, delimiters: str) -> tuple[str, str | None]:
    """For `<Ann+shop@Example.org>`: ann@example.org, and example.org."""
    address = recipient.strip().removeprefix("<").removesuffix(">")
    if address.startswith("@"):  # a source route, as in <@relay.example:ann@example.org>
        address = address.partition(":")[2]
    name, _, domain = address.rpartition("@") if "@" in address else (address, "", "")
    if quoted := _QUOTED.fullmatch(name):
        name = re.sub(r"\\(.)", r"\1", quoted[1])
    for delimiter in delimiters:
        name = name.partition(delimiter)[0] or name
    domain = ascii_domain(domain)[:253]
    mailbox = f"{name.lower()}@{domain}" if domain else name.lower()
    return mailbox[:MAX_NAME_CHARS], domain or None
