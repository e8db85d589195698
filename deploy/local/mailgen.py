"""Made-up mail for tests, the demo and benchmarks. The same `random.Random` gives the same bytes.

Each of `ham`, `spam`, `phishing` and `campaign` returns one whole message, dated `when` (seconds
since 1970) or at random in 2025. Hosts and addresses are those reserved for documentation.
Accuracy on this mail says nothing about accuracy on real mail.
"""

import base64
import quopri
import random
from collections.abc import Sequence
from email.header import Header
from email.utils import formatdate
from pathlib import Path
from typing import NamedTuple

from deploy.local import mailtopics as topics

START_SECONDS = 1_735_689_600  # 2025-01-01 UTC
YEAR_SECONDS = 365 * 86_400
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"]
RECIPIENTS = ["team", "info", "office", "support", "accounts", "reception"]
SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
OFF_TOPIC_SHARE = 0.15
SHARED_ROUTE_SHARE = 0.25
ATTACHMENT_SHARE = 0.05


class Route(NamedTuple):
    """Where one kind of sender sends from, with which programs, and how often in HTML."""

    domains: list[str]
    network: str
    mailers: list[str]
    html_share: float


COLLEAGUES = Route(
    ["example.org", "lists.example.org", "partner.example.com"],
    "192.0.2",
    ["Deskmail 12.4", "Deskmail 13.0", "Pocketmail 5"],
    0.25,
)
# Every kind of sender uses free mail and mailing services.
SHARED = Route(
    ["freemail.example.com", "mailer.example.com", "shop.example.net"],
    "198.51.100",
    ["Webmail 8", "Pocketmail 5", "Listsender 3.1"],
    0.6,
)
BULK = Route(
    ["deals.example.net", "promo.example.net", "win.example", "best-price.example"],
    "203.0.113",
    ["Massmailer 2.0", "Listsender 3.1", "Deskmail 6.0"],
    0.7,
)
IMPOSTORS = Route(
    ["secure-login.example", "verify.example.net", "account-alerts.example"],
    "203.0.113",
    ["Formpost 1.2", "Webmail 8"],
    0.9,
)


def ham(rng: random.Random, when: float | None = None) -> bytes:
    topic = rng.choice(topics.HAM_TOPICS)
    route = SHARED if topic is topics.SHOP else _usually(rng, COLLEAGUES)
    return _mail(rng, topic, route, _prose(rng, topic, topics.HAM_TOPICS), when)


def spam(rng: random.Random, when: float | None = None) -> bytes:
    topic = rng.choice(topics.SPAM_TOPICS)
    return _mail(rng, topic, _usually(rng, BULK), _prose(rng, topic, topics.HAM_TOPICS), when)


def phishing(rng: random.Random, when: float | None = None) -> bytes:
    sentences = _prose(rng, topics.ACCOUNTS, [topics.SHOP])
    return _mail(rng, topics.ACCOUNTS, _usually(rng, IMPOSTORS), sentences, when)


def campaign(rng: random.Random, when: float | None = None) -> bytes:
    """Return a mail of a spam campaign, which hides a fixed pitch in a colleague's office talk."""
    cover = [_sentence(rng, topics.OFFICE) for _ in range(2)]
    pitch = [_fill(rng, sentence, topics.CAMPAIGN) for sentence in topics.CAMPAIGN.sentences]
    return _mail(rng, topics.CAMPAIGN, COLLEAGUES, [cover[0], *pitch, cover[1]], when)


def write_corpus(folder: str | Path, count: int, seed: int) -> Path:
    """Write `count` mails in order of date, about half of them spam, and return their index.

    The index is a file with one "LABEL PATH" line for each mail, as in the TREC spam corpora.
    """
    rng = random.Random(seed)
    data, index = Path(folder, "data"), Path(folder, "full", "index")
    data.mkdir(parents=True, exist_ok=True)
    index.parent.mkdir(exist_ok=True)
    with index.open("w") as lines:
        for number in range(1, count + 1):
            label, make = rng.choice([("ham", ham), ("spam", spam)])
            (data / str(number)).write_bytes(make(rng, START_SECONDS + 60 * number))
            lines.write(f"{label} ../data/{number}\n")
    return index


def _usually(rng: random.Random, route: Route) -> Route:
    return SHARED if rng.random() < SHARED_ROUTE_SHARE else route


def _rare_word(rng: random.Random) -> str:
    """Make up a word, so that a model's vocabulary keeps growing as it does on real mail."""
    rank = int(len(SYLLABLES) ** rng.uniform(1, 3.5))
    word = ""
    while rank:
        rank, syllable = divmod(rank, len(SYLLABLES))
        word += SYLLABLES[syllable]
    return word


def _fill(rng: random.Random, template: str, topic: topics.Topic) -> str:
    return template.format(
        a=rng.choice(topic.things),
        b=rng.choice(topic.things),
        day=rng.choice(DAYS),
        count=rng.randrange(2, 80),
        number=rng.randrange(1000, 100_000),
    )


def _sentence(rng: random.Random, topic: topics.Topic) -> str:
    return _fill(rng, rng.choice(topic.sentences), topic)


def _prose(
    rng: random.Random, topic: topics.Topic, other_topics: Sequence[topics.Topic]
) -> list[str]:
    sentences = [_sentence(rng, topic)]
    for _ in range(rng.randint(2, 12)):
        draw = rng.random()
        if draw < OFF_TOPIC_SHARE:
            sentences.append(_sentence(rng, rng.choice(other_topics)))
        elif draw < 0.5:
            sentences.append(_fill(rng, rng.choice(topics.SMALL_TALK), topic))
        else:
            sentences.append(_sentence(rng, topic))
    sentences.append(f"See also {_rare_word(rng)} and {_rare_word(rng)}.")
    return sentences


def _mail(
    rng: random.Random,
    topic: topics.Topic,
    route: Route,
    sentences: Sequence[str],
    when: float | None,
) -> bytes:
    if when is None:
        when = START_SECONDS + rng.randrange(YEAR_SECONDS)
    sender, domain = rng.choice(topic.senders), rng.choice(route.domains)
    recipient = f"{rng.choice(RECIPIENTS)}@example.org"
    subject = _fill(rng, rng.choice(topic.subjects), topic)
    link = f"https://{domain}/{_rare_word(rng)}"
    message = (
        f"Return-Path: <{sender}@{domain}>\n"
        f"Received: from mail.{domain} (mail.{domain} [{route.network}.{rng.randrange(1, 40)}])\n"
        f"\tby mx.example.org with ESMTPS id {rng.getrandbits(40):010X}\n"
        f"\tfor <{recipient}>; {formatdate(when, usegmt=True)}\n"
        f"From: {sender.title()} <{sender}@{domain}>\n"
        f"To: {recipient}\n"
        f"Subject: {subject if subject.isascii() else Header(subject, 'utf-8').encode()}\n"
        f"Date: {formatdate(when - rng.randrange(30), usegmt=True)}\n"
        f"Message-ID: <{rng.getrandbits(96):024x}@{domain}>\n"
        f"X-Mailer: {rng.choice(route.mailers)}\n"
        f"MIME-Version: 1.0\n"
        f"{_body(rng, route, sentences, link)}"
    )
    return message.replace("\n", "\r\n").encode("ascii")


def _body(rng: random.Random, route: Route, sentences: Sequence[str], link: str) -> str:
    paragraphs = [" ".join(sentences[at : at + 3]) for at in range(0, len(sentences), 3)]
    body = _text_part(rng, "plain", "\n\n".join(["Hello,", *paragraphs, link]) + "\n")
    if rng.random() < route.html_share:
        markup = "".join(f"<p>{paragraph}</p>\n" for paragraph in paragraphs)
        page = f'<html><body>\n{markup}<a href="{link}">Read more</a>\n</body></html>\n'
        html = _text_part(rng, "html", page)
        body = html if rng.random() < 0.3 else _multipart(rng, "alternative", body, html)
    if rng.random() < ATTACHMENT_SHARE:
        body = _multipart(rng, "mixed", body, _attachment(rng))
    return body


def _text_part(rng: random.Random, subtype: str, text: str) -> str:
    draw = rng.random()
    if draw < 0.1:
        encoding, text = "base64", base64.encodebytes(text.encode()).decode()
    elif draw < 0.4 or not text.isascii():
        encoding, text = "quoted-printable", quopri.encodestring(text.encode()).decode()
    else:
        encoding = "7bit"
    return (
        f"Content-Type: text/{subtype}; charset=utf-8\n"
        f"Content-Transfer-Encoding: {encoding}\n\n{text}"
    )


def _attachment(rng: random.Random) -> str:
    content = base64.encodebytes(b"%PDF-1.4\n" + rng.randbytes(rng.randrange(500, 5000)))
    return (
        f"Content-Type: application/pdf\n"
        f'Content-Disposition: attachment; filename="{_rare_word(rng)}.pdf"\n'
        f"Content-Transfer-Encoding: base64\n\n{content.decode()}"
    )


def _multipart(rng: random.Random, subtype: str, *parts: str) -> str:
    boundary = f"=_{rng.getrandbits(64):016x}"
    inside = "".join(f"--{boundary}\n{part}\n" for part in parts)
    return f'Content-Type: multipart/{subtype}; boundary="{boundary}"\n\n{inside}--{boundary}--\n'
