"""The mail that the benchmarks use, as Kafka values."""

import base64
import json
import random
import uuid
from typing import NamedTuple

from deploy.local import mailgen
from hamstream.client import encode_label, encode_mail

LEARNED = 5000


class Corpus(NamedTuple):
    """Models learn the first mails, and score only the others."""

    entries: list

    @property
    def learned(self):
        return self.entries[: min(LEARNED, len(self.entries) // 3)]

    @property
    def unseen(self):
        return self.entries[len(self.learned) :]


def raws(entries):
    return (entry.read() for entry in entries)


def events(mails):
    return (encode_mail(raw, id=uuid.uuid4().hex) for raw in mails)


def json_events(mails):
    for raw in mails:
        yield json.dumps({"id": uuid.uuid4().hex, "raw": raw.decode(errors="replace")}).encode()


def base64_events(mails):
    for raw in mails:
        text = base64.b64encode(raw).decode()
        yield json.dumps({"id": uuid.uuid4().hex, "raw_base64": text}).encode()


def labels(entries, reporter="training"):
    return (encode_label(entry.label, raw=entry.read(), reporter=reporter) for entry in entries)


def _with_body(rng, content_type, body):
    head = mailgen.ham(rng).partition(b"\nContent-Type")[0].partition(b"\n\n")[0]
    return b"%s\nContent-Type: %s\nContent-Transfer-Encoding: base64\n\n%s" % (
        head,
        content_type,
        base64.encodebytes(body),
    )


def html_heavy(count, size):
    """Nested tables with inline styles, and a few words in each cell."""
    rng = random.Random(size)
    words = mailgen.spam(rng).decode("latin-1").split()
    for _ in range(count):
        cells = [
            f'<tr><td style="padding:{rng.randrange(20)}px;font-family:Arial,sans-serif">'
            f'<a href="https://example.org/{rng.getrandbits(64):x}">&nbsp;'
            f"{' '.join(rng.choices(words, k=3))}</a></td></tr>\n"
            for _ in range(size // 150)
        ]
        yield _with_body(rng, b"text/html; charset=utf-8", f"<table>{''.join(cells)}".encode())


def chinese(count, size):
    rng = random.Random(size)
    letters = [chr(0x4E00 + 7 * n) for n in range(2500)] + ["，", "。"] * 150
    for _ in range(count):
        text = "".join(rng.choices(letters, k=size // 2))
        yield _with_body(rng, b"text/plain; charset=gb2312", text.encode("gb18030"))


def new_words(seed):
    """Endless labels whose words no model has seen, to grow one."""
    rng = random.Random(seed)
    letters = bytes(97 + n % 26 for n in range(256))
    while True:
        text = rng.randbytes(3500).translate(letters)
        body = b" ".join([text[at : at + 7] for at in range(0, len(text), 7)])
        yield encode_label(
            rng.choice(["ham", "spam"]), raw=b"Subject: new\n\n" + body, reporter="training"
        )
