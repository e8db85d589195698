"""What another spam filter said of a mail, read from the headers that it added."""

import re
from collections.abc import Callable
from typing import NamedTuple

from hamstream.files.headers import MAX_BLOCK_BYTES, header_block, header_pattern

HAM, SPAM, UNSURE, DISPUTED = "ham", "spam", "unsure", "disputed"

_WORDS = {
    **dict.fromkeys(("yes", "true", "spam", "blacklisted", "blocklisted", "virus"), SPAM),
    **dict.fromkeys(("add header", "rewrite subject", "reject", "quarantine"), SPAM),
    **dict.fromkeys(("no", "false", "ham", "innocent", "whitelisted"), HAM),
}
_FIRST_WORD = re.compile(rf"({'|'.join(_WORDS)})\b")
_RSPAMD_RESULT = re.compile(r"\S+ (true|false) \[(-?\d+(?:\.\d+)?) ")
_RSPAMD_GREYLIST_SCORE = 4
_SCL = re.compile(r"(?:^|\bscl:)(-1|\d)\b")


def _by_first_word(value: str) -> str:
    return _WORDS[word[1]] if (word := _FIRST_WORD.match(value)) else UNSURE


def _by_rspamd_result(value: str) -> str | None:
    """It says False of all the mail that rspamd does not reject, marked spam included."""
    if not (result := _RSPAMD_RESULT.match(value)):
        return None
    if result[1] == "true":
        return SPAM
    return HAM if float(result[2]) < _RSPAMD_GREYLIST_SCORE else None


def _by_spam_confidence_level(value: str) -> str | None:
    if "dir:out" in value or not (level := _SCL.search(value)):  # DIR:OUT is the sender's own check
        return None
    return HAM if int(level[1]) <= 1 else SPAM if int(level[1]) >= 5 else UNSURE


_READERS: dict[bytes, Callable[[str], str | None]] = {
    b"x-spamd-result": _by_rspamd_result,
    b"x-ms-exchange-organization-scl": _by_spam_confidence_level,
    b"x-forefront-antispam-report": _by_spam_confidence_level,
}
_HEADERS = {
    "spamassassin": "x-spam-status|x-spam-flag",
    "amavis": "x-spam-status|x-spam-flag",
    "rspamd": "x-spam|x-spam-status|x-spam-flag|x-spamd-result|x-rspamd-action",
    "bogofilter": "x-bogosity",
    "dspam": "x-dspam-result",
    "microsoft": "x-ms-exchange-organization-scl|x-forefront-antispam-report",
}
FILTERS = tuple(_HEADERS)

_OURS = header_pattern("x-hamstream-verdict")
_RECEIVED = header_pattern("received")
_SENDING_HOST = re.compile(r"from (.*?)(?: by |$)")
_ADDRESS = re.compile(r"\d{1,3}(?:\.\d{1,3}){3}|[0-9a-f]{0,4}:[0-9a-f]{0,4}:[0-9a-f:]*")
_MAX_VALUE_BYTES = 2000


class Verdict(NamedTuple):
    label: str
    # Whether it stands above the Received header of the mail's arrival, where no sender can write.
    on_top: bool


class Filter:
    def __init__(self, name: str) -> None:
        self.name = name
        self._headers = header_pattern(_HEADERS[name])

    def verdict(self, raw: bytes) -> Verdict | None:
        """Headers on top overrule the others. Those that count must agree, or it is DISPUTED."""
        head = header_block(raw)
        arrival, is_ours = _arrival(head), _OURS.search(head)
        labels: dict[bool, set[str]] = {True: set(), False: set()}
        for header in self._headers.finditer(head):
            name = header[1].lower()
            label = _READERS.get(name, _by_first_word)(_text(header))
            if label and not (is_ours and name == b"x-spam-flag"):
                labels[header.start() < arrival].add(label)
        if labels[False] and len(head) >= MAX_BLOCK_BYTES:  # the filter's may lie past the limit
            labels[False].add(DISPUTED)
        if not (said := labels[True] or labels[False]):
            return None
        return Verdict(min(said) if len(said) == 1 else DISPUTED, bool(labels[True]))


def our_verdict(raw: bytes) -> str | None:
    """What hamstream's milter said, if the mail went through it."""
    return _by_first_word(_text(ours)) if (ours := _OURS.search(header_block(raw))) else None


def _text(header: re.Match[bytes]) -> str:
    return " ".join(header[2][:_MAX_VALUE_BYTES].decode("latin-1").lower().split())


def _arrival(head: bytes) -> int:
    """The place of the newest Received header that tells of a hop from another host, or 0."""
    for header in _RECEIVED.finditer(head):
        if sender := _SENDING_HOST.match(text := _text(header)):
            if addresses := _ADDRESS.findall(sender[1].replace("ipv6:", "")):
                is_local = all(it == "::1" or it.startswith("127.") for it in addresses)
            else:
                is_local = sender[1] == "localhost" or " with lmtp" in text
            if not is_local:
                return header.start()
    return 0
