"""Parsed mail made from its sections, and the text of its tokens."""

import struct

from hamstream.mail.batches import Mails
from hamstream.mail.mime import parse
from hamstream.mail.parsed import TEXT
from hamstream.mail.tokens import token_names


def mail(*sections, damage=0):
    encoded = [(kind, s if isinstance(s, bytes) else s.encode()) for kind, s in sections]
    body = b"".join(struct.pack("<BI", kind, len(s)) + s for kind, s in encoded)
    return struct.pack("<I", damage) + body


def names(parsed):
    return token_names(Mails.join([parsed]), 0)


def raw_names(raw):
    return names(parse([raw]).mail(0))


def words(text, kind=TEXT):
    return [name for name in names(mail((kind, text))) if ":" not in name]


def values(prefix, tokens):
    return [token.removeprefix(prefix) for token in tokens if token.startswith(prefix)]
