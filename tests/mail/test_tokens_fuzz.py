"""Mangled parsed mail through the tokenizer, with every memory access checked.

For a longer run: NUMBA_BOUNDSCHECK=1 python -m tests.mail.test_tokens_fuzz SEED BATCHES
"""

import os
import random
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from hamstream.mail.batches import Mails
from hamstream.mail.parsed import HEADER, HTML, MAX_PARSED_BYTES, PART, TEXT
from hamstream.mail.tokens import token_hash, token_names, tokenize
from hamstream.mail.tokens.categories import MAX_TOKENS
from hamstream.mail.tokens.work import TEXT_END, scratch
from hamstream.native import memory

ROOT = Path(__file__).parents[2]
SCRAPS = [
    *(bytes([byte]) for byte in b"  \n\t<<>>&#;:=\"'/@.-_[]*x09\0\x80\xc3\xe0\xed\xf0\xf4\xff"),
    *(text.encode() for text in ("é", "É", "\u0301", "\u200b", "中", "ก", "𝐀", "𠀀", "ﬃ", "🔥")),
    *(b"<!--", b"-->", b"<p", b"</p>", b"<style>", b"</style", b"<b style=display:none>", b"</b>"),
    *(b"font-size:0", b"&#", b"&#x", b"&amp", b"&nbsp;", b"&#769;", b"http://", b"a.example"),
    *(b"<p style='opacity :0;", b"!important", b"<xmp>", b"(", b"<i style=visibility:hidden>"),
    *(text.encode() for text in ("\u1100", "\u1161", "\u11a8", "ｶ", "ﾞ")),
    *(b"from ", b" by ", b" with lmtp", b" id ", b"127.0.0.1", b"::1", b"[spam", b"word "),
    *(b"</style>", b".a", b"#a", b"{", b"}", b",", b"{display:none}", b"@media ", b"(min-width:"),
    *(b"/*", b"*/", b"\\", b"\\6e", b"url(", b"color:", b"rgba(", b"#fff", b"font:", b"1e", b"+"),
    *(b"background:", b"<p class='a b' id=a>", b"<table>", b"<tr hidden>", b"<td>", b"</table>"),
    *(b"<font color=", b"<li>", b"<div>", b"</div>", b"<svg>", b"/>", b"<![CDATA[", b"<a href="),
    *(b"<a href=a.com>", b"</a>", b"www.", b".co.uk/", b"%", b"%c3%bc", b"?u=", b"&url=", b"__;"),
    *(b"//urldefense.com/v3/__", b"://urldefense.com/v2/url?u=", b"re:", b"ext:", b"[spam]"),
    *(b"http://a.safelinks.protection.outlook.com/?url=", b"<style>a b,.a.b{color:#fff}</style>"),
    *(text.encode() for text in ("а", "я", "Ν", "Ꮲ", "ᴀ", "。", "【", "】", "\xad", "ﷺ")),
]
TYPES = [b"multipart/alternative\n", b"text/html\n", b"text/plain\n", b"message/rfc822\n", b""]
NAMES = [b"subject:", b"from:", b"to:", b"received:from ", b"message-id:", b"date:", b"x:", b""]
OPENINGS = [b"", b"", b"<style>", b"<style>a{", b'<p style="', b'<a href="', b'<a href="http://']
ENDINGS = [b"", b"</style>", b"}</style>", b'">']


def section(kind, content, length=None):
    return struct.pack("<BI", kind, len(content) if length is None else length) + content


def noise(rng):
    scraps = b"".join(rng.choices(SCRAPS, k=rng.randrange(40)))
    return (scraps + rng.randbytes(rng.choice([0, 0, 9]))) * rng.choice([1] * 60 + [40, 900])


def mangled(rng):
    mail = rng.randbytes(4)
    for _ in range(rng.randrange(9)):
        kind = rng.choice([HEADER, HEADER, PART, PART, TEXT, HTML, HTML, rng.randrange(7)])
        content = rng.choice({HEADER: NAMES, PART: TYPES, HTML: OPENINGS}.get(kind, [b""]))
        content += noise(rng) + (rng.choice(ENDINGS) + noise(rng)) * (kind == HTML)
        lie = rng.choice([None] * 30 + [rng.randrange(50), rng.randrange(2**32)])
        mail += section(kind, content, lie) * rng.choice([1] * 80 + [300 * (len(content) < 999)])
    return mail[: rng.choice([None, rng.randrange(len(mail) + 1)])]


def floods():
    """One scrap over and over, past the limit of size. Work that is not linear would not end."""
    for scrap in [*SCRAPS, "中 ".encode(), "中".encode() + b"." * 64, b"<b style=display:none"]:
        flood = scrap * (MAX_PARSED_BYTES // len(scrap) + 9)
        yield bytes(4) + section(HTML, flood)
        yield bytes(4) + section(TEXT, b"http://" + flood)
        yield bytes(4) + section(HEADER, b"subject:" + flood)
        flood = flood[: MAX_PARSED_BYTES - 99]
        yield bytes(4) + section(TEXT, b"www.a.com") + section(HEADER, b"from:@" + flood)
        for start, end in (b"<style>a{color:red}", b"{top:0}</style>"), (b'<a style="', b'">'):
            yield bytes(4) + section(HTML, start + flood + end)
        yield bytes(4) + section(HTML, b'<a href="http://' + flood + b'">a')
    for html in tangles(MAX_PARSED_BYTES // 2 - 99):
        yield bytes(4) + section(HTML, html)
    yield bytes(4) + b"".join(section(PART, it) + section(TEXT, b"a") for it in TYPES[:1] * 30_000)


def tangles(size):
    """Two halves of this size, so that each piece of the second could look at all of the first."""

    def many(piece, most=size):
        numbers = range(min(most, size // len(piece)))
        return b"".join(piece.replace(b"N", b"%x" % n) for n in numbers)[:size]

    for rule in b"b{color:red}", b".aN{top:0}", b".aN b{top:0}", b"*{top:0}":
        yield b"<style>" + many(rule, 16_000) + b"</style>" + many(b"<b class='a1 aN'></b>")
    for tag in b"<div>", b"<span>", b"<b>":
        for piece in b"</i>", b"</ul>", b"<li></li>", b"<p></p>", b"<a></a>":
            yield many(tag, 16_000) + many(piece)
    yield many(b"<div>", 16_000) + b"<b style='" + many(b"top:0;") + b"'>" + many(b"</div>")
    for start in b"a{background:", b"a{font:", b"@media ", many(b".aN b{top:0}b{top:0}", 4000):
        for piece in b"a( ", b"1 ", b"b ", b"(,":
            yield b"<style>" + start + piece * (size // 3) + b"{top:0}</style>"
    label = "".join(map(chr, range(0x4E00, 0x4F00))).encode()
    yield many(b"<a href='http://N" + label + b"N'>a</a>")


def check_with_no_room_for_text(rng):
    """A Han letter takes three bytes in a mail and seven in its text."""
    full = bytes(4) + section(HEADER, b"to:" + "中".encode() * 150) * 2100
    for _ in range(20):
        check([full + mangled(rng)[4:]])
        assert scratch.text_end.item() >= TEXT_END


def check(mails):
    tokens = tokenize(joined := Mails.join(mails))
    backwards = tokenize(Mails.join(mails[::-1]))
    for i, mail in enumerate(mails):
        start, end = tokens.offsets[i : i + 2]
        hashes = tokens.hashes[start:end].tolist()
        other = slice(*backwards.offsets[len(mails) - 1 - i :][:2])
        assert hashes == backwards.hashes[other].tolist(), mail[:999]
        assert len(set(hashes)) == len(hashes) <= MAX_TOKENS
        assert list(map(token_hash, token_names(joined, i))) == hashes, mail[:999]
    return len(tokens.hashes)


def assert_that_accesses_are_checked():
    import numba

    read = numba.njit(lambda records, at: memory.peek_lower(records[0], at, 8))
    read(scratch.records, len(scratch.bytes) - 8)
    for at in -1, len(scratch.bytes) - 7:
        with pytest.raises(IndexError):
            read(scratch.records, at)


def test_mangled_mail_stays_within_its_memory_and_is_independent_of_its_batch():
    checked = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(ROOT / ".dev/numba-checked")}
    command = [sys.executable, "-m", "tests.mail.test_tokens_fuzz", "1", "40"]
    assert int(subprocess.check_output(command, cwd=ROOT, env=os.environ | checked)) > 50_000


if __name__ == "__main__":
    assert_that_accesses_are_checked()
    for flood in floods():
        check([flood])
    rng = random.Random(int(sys.argv[1]))
    check_with_no_room_for_text(rng)
    print(sum(check([mangled(rng) for _ in range(50)]) for _ in range(int(sys.argv[2]))))
