"""The headers that the milter puts on a mail. Whatever a mail holds stays text in them."""

import re

import pybase64

from hamstream.engine.scoring import OTHER_CLUES
from hamstream.mail.records import Verdict

CLUES = 10  # unless the setting `clues` asks for a number

_PLAIN_TOKEN = re.compile(r"[\w.:@/'^$+-]+", re.A)
_ENCODED_BYTES = 45  # what fits one encoded word


def headers_of(verdict: Verdict) -> list[tuple[bytes, bytes]]:
    decided_by = f" (decided by {verdict.decided_by})" if verdict.decided_by else ""
    clues = [
        f"{it.weight:+.1f} {_as_text(it.token)}"
        for it in verdict.clues or ()
        if it.token != OTHER_CLUES
    ]
    headers = {
        b"X-Spam-Flag": "YES" if is_junk(verdict) else "NO",
        b"X-Hamstream-Verdict": verdict.label + decided_by,
        b"X-Hamstream-Score": f"{verdict.score:+.1f}",
        b"X-Hamstream-Id": str(verdict.id),
        b"X-Hamstream-Clues": ",\n\t".join(clues),
    }
    return [(name, value.encode()) for name, value in headers.items() if value]


def is_junk(verdict: Verdict) -> bool:
    return verdict.label not in ("ham", "unsure")


def _as_text(token: str) -> str:
    """As it is, in quotes, or as an encoded word (RFC 2047): always printable ASCII."""
    if _PLAIN_TOKEN.fullmatch(token):
        return token
    if not token.isprintable():
        token = "".join(it if it.isprintable() else "\ufffd" for it in token)
    if token.isascii() and "=?" not in token:
        return '"' + token[:200].replace("\\", "\\\\").replace('"', '\\"') + '"'
    whole_characters = token.encode()[:_ENCODED_BYTES].decode(errors="ignore")
    # An encoded word must be followed by a space.
    return f"=?utf-8?b?{pybase64.b64encode_as_string(whole_characters.encode())}?= "
