"""Headers, entities and letters with accents, found by their hash."""

from html.entities import html5

from hamstream.mail.tokens.letters import compositions
from hamstream.mail.tokens.lookup import make_lookup
from hamstream.mail.tokens.names import text_hash
from hamstream.native.jit import formula

# Only headers that a sender or a relay writes. A mailbox or a filter may add any other.
ORDER, WORDS, SHAPE, FROM, SUBJECT, RECIPIENT, DOMAIN, RECEIVED = (1 << bit for bit in range(8))
_HEADERS = {
    ORDER | WORDS | SHAPE | FROM: "from",
    ORDER | WORDS | SHAPE | SUBJECT: "subject",
    ORDER | WORDS | SHAPE | RECIPIENT: "to cc",
    ORDER | WORDS | SHAPE: "reply-to sender",
    ORDER | WORDS | SHAPE | DOMAIN: "message-id",
    ORDER | WORDS: "x-mailer user-agent x-mimeole mime-version precedence importance x-priority "
    "x-msmail-priority content-transfer-encoding content-disposition content-language",
    ORDER | SHAPE: "content-type",
    ORDER: "date in-reply-to references thread-index thread-topic organization errors-to list-id "
    "list-post list-unsubscribe dkim-signature domainkey-signature x-originating-ip x-sender "
    "x-accept-language content-class",
    RECEIVED: "received",
}


def _meanings() -> dict[int, int]:
    # Hashes ignore case. Lower-case names sort last and so win, as `&gt;` must over `&Gt;`.
    entities = {f"&{name}": ord(text[0]) for name, text in sorted(html5.items())}
    headers = {f"{name}:": rule for rule, names in _HEADERS.items() for name in names.split()}
    names = {text_hash(name): value for name, value in (headers | entities).items()}
    return names | {accent_key(letter, accent): both for letter, accent, both in compositions()}


@formula
def accent_key(letter: int, accent: int) -> int:
    return letter * 0x10_0025 + accent


# The rule for `subject:`, the code point for `&amp;` or an accent key, or 0.
meaning = make_lookup(_meanings, 1 << 13)
