"""Turns what a person typed into a rule, or says why such a rule could never match."""

import re

from hamstream.errors import BadUsage
from hamstream.mail.domains import MAX_DOMAIN_CHARS, MAX_DOMAIN_LABELS, ascii_domain
from hamstream.mail.records import MAX_NAME_CHARS
from hamstream.model.rules import Action, Rule

_BRACKETED = re.compile(r"[^<>]*<([^<>]*)>")
_LOCAL_PART = re.compile(r'[^\s<>()\[\]\\,;:"@]*')
_DOMAIN = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")


def new_rule(
    action: Action,
    sender: str | None = None,
    tenant: str | None = None,
    recipient: str | None = None,
    unverified: bool = False,
) -> Rule:
    if sender is None and action == "block":
        raise BadUsage("a block rule needs a sender: an address, or @DOMAIN")
    if sender is None and recipient is None:
        needs = "a sender or a recipient" if action == "allow" else "a recipient"
        raise BadUsage(f"this rule needs {needs}")
    if sender is not None and action == "never-junk":
        raise BadUsage("never-junk is for mail from anyone", "for one sender, add an allow rule")
    return Rule(
        "never-junk" if sender is None else action,
        None if sender is None else _sender(sender),
        None if tenant is None else tenant_name(tenant),
        None if recipient is None else _recipient(recipient),
        unverified and action == "allow" and sender is not None,
    )


def tenant_name(text: str) -> str:
    return _checked(text.strip(), "tenant")


def normal_address(text: str) -> str:
    """A recipient or an address as rules hold it. A name with no @ only loses case and padding."""
    name, sign, domain = _bare(text).rpartition("@")
    return f"{name.lower()}@{ascii_domain(domain)}" if sign else domain.lower()


def _bare(text: str) -> str:
    bracketed = _BRACKETED.fullmatch(text.strip())
    return (bracketed[1] if bracketed else text).strip()


def _checked(name: str, what: str) -> str:
    if not name:
        raise BadUsage(f"the {what} cannot be empty")
    if len(name) > MAX_NAME_CHARS:
        raise BadUsage(f"the {what} is longer than {MAX_NAME_CHARS} characters")
    if name == "*":
        raise BadUsage(f"the {what} cannot be a wildcard")
    return name


def _recipient(text: str) -> str:
    name = _checked(normal_address(text), "recipient")
    if name.startswith("@") or "*" in name or name.count("@") > 1:
        raise BadUsage(
            f"the recipient {text!r} is not one mailbox", "for many, give the rule a tenant"
        )
    return name


def _sender(text: str) -> str:
    bare = _checked(_bare(text), "sender")
    if "*" in bare:
        raise BadUsage(
            f"the sender {text!r} has a wildcard", "@example.org covers a domain and its subdomains"
        )
    name, sign, typed_domain = bare.rpartition("@")
    domain = ascii_domain(typed_domain)
    is_domain = len(domain) <= MAX_DOMAIN_CHARS and _DOMAIN.fullmatch(domain)
    if not (sign and is_domain and _LOCAL_PART.fullmatch(name) and bare.isprintable()):
        raise BadUsage(
            f"the sender {text!r} is neither an address nor a domain",
            "write ann@example.org or @example.org",
        )
    if not name and domain.count(".") >= MAX_DOMAIN_LABELS:
        raise BadUsage(
            f"the domain {domain} has more than {MAX_DOMAIN_LABELS} labels",
            "name a parent domain, or a whole address",
        )
    return f"{name.encode().lower().decode()}@{domain}"  # as in mail, only ASCII loses its case
