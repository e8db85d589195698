"""Mangled mail through the reader, with every memory access checked.

For a longer run: NUMBA_BOUNDSCHECK=1 python -m tests.mail.test_mime_fuzz SEED BATCHES
"""

import base64
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from hamstream.mail.mime import parse, parse_with_fingerprints, split
from hamstream.mail.mime.charsets import CODECS
from hamstream.mail.parsed import Damage, is_sound
from hamstream.native import memory

ROOT = Path(__file__).parents[2]
SCRAPS = [
    *(bytes([byte]) for byte in b"\n\n\r \t:;=?\"'\\%*_-+~\0\x1b\x80\xc3\xe0\xf0\xff"),
    *(b"\n\n", b"\r\n", b"=\n", b"=?", b"?=", b"=4", b"\n--b0\n", b"\n--b1--\n", b"\n>From "),
    *(b"\xef\xbb\xbf", b"\xff\xfe", b"\x1b$B", b"\x1b.J\x1bN", b"+2AA-", b"\nSubject: ", b"\n--"),
    *("é".encode(), "𝐀".encode(), b"QUJD" * 12 + b"\n", b"word "),
    *(b"<meta charset=", b"koi8-r>", b" \n", b"\n>", b"Q U J D " * 4, b"\nUnsubscribe\n"),
    *(
        b"\n" + b"x" * 998 + b"\r\n ",
        b"y" * 997 + b"\n ",
        b"Zm9vYg== and so on",
        b"<?xml encoding=",
    ),
    *(b"\nSUMMARY:", b"\nORGANIZER;CN=", b"\nATTACH;ENCODING=BASE64", b";FMTTYPE=text/html:"),
    *(b"\\n", b"\n ", b'="b0--"', b"\n--b0--\n", b"\n--b0----\n", b"charset=3Dgbk"),
]
ENCODINGS = [b"base64", b"quoted-printable", b"8bit"]
TYPES = [b"text/plain", b"text/html", b"image/gif", b"a/b", b"multipart/mixed", b"multipart/digest"]
TYPES += [b"text/calendar", b"image/svg+xml"]


def noise(rng):
    scraps = b"".join(rng.choices(SCRAPS, k=rng.randrange(12)))
    return scraps + rng.randbytes(rng.choice([0, 0, 9])) * rng.choice([1] * 200 + [40_000])


def entity(rng, depth=0):
    charset = rng.choice([rng.choice(CODECS), "utf-8", "", "other"]).encode()
    kind, encoding = rng.choice([*TYPES, b"message/rfc822"]), rng.choice(ENCODINGS)
    word = b"=?%b?B?%b?= =?%b?Q?%b?=" % (charset, base64.b64encode(noise(rng)), charset, noise(rng))
    name = rng.choice([b'name="%b"' % word, b"name*0*=%b''%b" % (charset, noise(rng))])
    name = rng.choice([name, name, b"name=a.ics", b"name=.svg.", b"name=.."])
    star, flowed = rng.choice([b"", b"*", b"*0"]), rng.choice([b"", b"; format=flowed; delsp=yes"])
    boundary = rng.choice([b"b%d" % depth, b"b0" + b"--" * depth])
    parameters = b"charset%b=%b; boundary%b=%b%b" % (star, charset, star, boundary, flowed)
    head = b"Content-Type: %b; %b; %b\n" % (kind, parameters, name)
    head = b"Content-Transfer-Encoding: %b\n%bSubject: %b\n\n" % (encoding, head, word)
    if kind.startswith(b"multipart") and depth < 4:
        inner = (entity(rng, depth + 1) for _ in range(rng.randrange(4)))
        parts = b"".join(b"--%b\n%b\n" % (boundary, part) for part in inner)
        return head + parts + b"--%b--\n" % boundary
    body = entity(rng, depth + 1) if kind.startswith(b"message") else noise(rng)
    if b"calendar" in kind or b".ics" in name:
        body = b"BEGIN:VCALENDAR\nDESCRIPTION" + body + noise(rng)
    return head + (base64.encodebytes(body) if encoding == b"base64" else body)


def mangled(rng):
    raw = bytearray(entity(rng))
    for _ in range(rng.randrange(5)):
        at = rng.randrange(len(raw) + 1)
        piece = rng.choice([noise(rng), raw[at : at + rng.randrange(200)][:200]])
        raw[at : at + rng.randrange(8)] = piece[:300] * rng.choice([1] * 50 + [1200])
    return bytes(raw[: rng.choice([None, rng.randrange(len(raw) + 1)])])


def fuzz(seed, batches):
    """Returns all the damage seen."""
    rng, seen = random.Random(seed), 0
    for _ in range(batches):
        raws = [mangled(rng) for _ in range(50)]
        mails, fingerprints = parse_with_fingerprints(raws)
        backwards = parse(raws[::-1])
        assert parse_with_fingerprints(raws[::-1])[1] == fingerprints[::-1]
        for i, raw in enumerate(raws):
            assert sum(len(part.content) for part in split(raw)[1]) <= len(raw)
            assert is_sound(mails.mail(i)), raw
            assert mails.mail(i) == backwards.mail(len(raws) - 1 - i), raw
        seen |= int(np.bitwise_or.reduce(mails.damage()))
    return Damage(seen)


def assert_that_accesses_are_checked():
    import numba

    @numba.njit
    def touch(array, at, size):
        start = memory.signed(array.ctypes.data)
        memory.allow(0, start + 1, start + 9)
        return memory.peek(start + at) + memory.differ(start + 1, start + 1, size)

    array = np.zeros(16, np.uint8)
    touch(array, 8, 8)
    for at, size in [(0, 8), (9, 8), (1, 9), (1, -1)]:
        with pytest.raises(IndexError):
            touch(array, at, size)


def test_mangled_mail_stays_within_its_memory_and_gives_sound_results():
    checked = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(ROOT / ".dev/numba-checked")}
    command = [sys.executable, "-m", "tests.mail.test_mime_fuzz", "1", "100"]
    seen = subprocess.check_output(command, cwd=ROOT, env=os.environ | checked, text=True)
    assert set(Damage.__members__) - set(seen.strip().split("|")) <= {
        "TOO_LARGE",
        "TOO_DEEP",
        "TOO_COMPLEX",
        "TOO_MANY_PARTS",
    }


if __name__ == "__main__":
    assert_that_accesses_are_checked()
    print(fuzz(*map(int, sys.argv[1:])).name)
