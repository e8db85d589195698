"""The addresses that a mail is from or to, by which labels are erased."""

from xxhash import xxh3_64_digest

from hamstream.mail.parsed import HEADER, sections

_ADDRESS_HEADERS = frozenset(
    b"from sender reply-to to cc bcc return-path delivered-to x-original-to envelope-to "
    b"resent-from resent-to resent-cc".split()
)
# Senders break address lists too, and a parser that gives up on one would hide the address.
_SEPARATORS = str.maketrans('<>()[],;:"', " " * 10)


def addresses(mail: bytes) -> set[str]:
    """Every word of a parsed mail's address headers, in lower case."""
    found = set()
    for kind, content in sections(mail):
        name, _, value = content.partition(b":")
        if kind == HEADER and name in _ADDRESS_HEADERS:
            words = value.decode(errors="replace").lower().translate(_SEPARATORS).split()
            found |= {word.strip("'") for word in words}
    return found


def address_hash(address: str, fingerprint: bytes) -> bytes:
    """It differs from mail to mail, so the journal does not show which mails share an address."""
    return xxh3_64_digest(fingerprint + address.encode())
