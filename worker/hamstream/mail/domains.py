"""The two spellings of an international domain: Unicode, and the punycode that mail carries."""

import unicodedata

MAX_DOMAIN_CHARS = 253
MAX_DOMAIN_LABELS = 6  # as in senders.py, which light commands cannot import
_PUNYCODE = "xn--"


def ascii_domain(domain: str) -> str:
    """In lower case, with no final dot. Python's `idna` codec would turn ß into ss."""
    if not domain.isascii() and len(domain) <= MAX_DOMAIN_CHARS:
        labels = unicodedata.normalize("NFKC", domain).lower().replace("。", ".").split(".")
        domain = ".".join(
            it if it.isascii() else _PUNYCODE + it.encode("punycode").decode() for it in labels
        )
    return domain.lower().removesuffix(".")


def spellings(address: str | None) -> list[str | None]:
    """An address or @DOMAIN as it is, and also in Unicode if its domain has punycode."""
    if not address or _PUNYCODE not in address:
        return [address]
    name, sign, domain = address.rpartition("@")
    try:
        labels = [
            it[len(_PUNYCODE) :].encode().decode("punycode") if it.startswith(_PUNYCODE) else it
            for it in domain.split(".")
        ]
        return [address, (name + sign + ".".join(labels)).encode().decode()]  # no surrogates
    except UnicodeError:
        return [address]
