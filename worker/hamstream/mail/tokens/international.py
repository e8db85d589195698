"""A host as a browser looks it up. Kernels call this for the few that are not plain ASCII."""

import re
from unicodedata import ucd_3_2_0 as ucd
from urllib.parse import unquote_to_bytes

from hamstream.mail.tokens.letters import fold_case

MAX_HOST_BYTES = 128  # only the end of a longer host is kept

_IGNORED = re.compile(
    "[\t\n\r\xad\u034f\u180b-\u180e\u200b-\u200d\u2060-\u2064\ufe00-\ufe0f\ufeff]"
)
# Prose goes on after a host with a space or a sign, or in Chinese and Japanese with no space.
_PROSE = re.compile(
    "[\x80-\xbf\u2000-\u200a\u2010-\u205f\u3000\u3001\u3003-\u3004\u3008-\u303f\uff01-\uff0c\uff1a-\uff1f]"
    "(?<!\xad)|(?<=\\.[a-z]{2})[\u3000-\ud7af]|(?<=\\.[a-z]{3})[\u3000-\ud7af]",
    re.IGNORECASE | re.ASCII,
)
_HOST = re.compile("[0-9a-z._\\-\x80-\U0010ffff]*")


def ascii_host(in_prose: int, _: int, written: bytes) -> bytes:
    """Without escapes, in lower case, and with each international label in its `xn--` spelling.

    Unlike mail/domains.py it uses Unicode 3.2 alone, and so gives the same in every Python.
    """
    host = unquote_to_bytes(written).decode(errors="ignore")
    if in_prose:
        host = _PROSE.split(host, maxsplit=1)[0]
    host = ucd.normalize("NFKC", _IGNORED.sub("", host)[-MAX_HOST_BYTES:])[-MAX_HOST_BYTES:]
    host = "".join(it.lower() if it.isascii() else fold_case(it) for it in host)
    labels = _HOST.findall(host.replace("。", "."))[0].split(".")
    spelled = (it.encode() if it.isascii() else b"xn--" + it.encode("punycode") for it in labels)
    return b".".join(spelled)[-MAX_HOST_BYTES:]
