import bz2
import gzip
import io
import lzma
import os
import random
import sys
import threading
import time

import cramjam
import pytest

from hamstream.errors import Stop
from hamstream.files.mailboxes import read_mail
from hamstream.files.streams import MAX_MAIL_BYTES

POSTMARK = b"From sales@example.org Mon Jan  1 12:00:00 2024\n"
MAIL = b"Subject: hello\n\n" + random.Random(1).randbytes(80_000).hex().encode() + b"\n"


def dovecot_lz4(data, size=65536):
    pieces = (data[at : at + size] for at in range(0, len(data), size))
    blocks = (bytes(cramjam.lz4.compress_block(it, store_size=False)) for it in pieces)
    body = b"".join(len(it).to_bytes(4) + it for it in blocks)
    return b"Dovecot-LZ4\x0d\x2a\x9b\xc5" + size.to_bytes(4) + body


PACKERS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda data: bytes(cramjam.zstd.compress(data)),
    "lz4": dovecot_lz4,
}


def raws(path):
    return [found.raw for found in read_mail([str(path)], notice=pytest.fail)]


@pytest.mark.parametrize("kind", PACKERS)
def test_a_maildir_file_an_mbox_and_standard_input_are_unpacked(kind, tmp_path, monkeypatch):
    (tmp_path / "m/cur").mkdir(parents=True)
    (tmp_path / "m/cur/1,S=9:2,S").write_bytes(PACKERS[kind](MAIL))
    (tmp_path / "box").write_bytes(box := PACKERS[kind]((POSTMARK + MAIL + b"\n") * 2))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(box)))
    assert raws(tmp_path / "m") == [MAIL]
    assert raws(tmp_path / "box") == raws("-") == [MAIL] * 2


@pytest.mark.parametrize("start", [b"BZh9: a\n", b"Dovecot-LZ4: a\n"])
def test_a_header_that_starts_like_a_magic_is_mail(start, tmp_path):
    (tmp_path / "mail").write_bytes(start + MAIL)
    assert raws(tmp_path / "mail") == [start + MAIL]


def test_the_format_is_known_on_a_pipe_that_gives_one_byte_first(tmp_path):
    def write():
        with open(tmp_path / "pipe", "wb", buffering=0) as pipe:
            pipe.write((packed := bz2.compress(b"Subject: a\n\nb"))[:1])
            time.sleep(0.1)
            pipe.write(packed[1:])

    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=write).start()
    assert raws(tmp_path / "pipe") == [b"Subject: a\n\nb"]


@pytest.mark.parametrize("kind", PACKERS)
@pytest.mark.parametrize("damage", [lambda it: it[:-30], lambda it: it[:20] + b"\xff" * 500])
def test_damage_is_named(kind, damage, tmp_path):
    (tmp_path / "x").write_bytes(damage(PACKERS[kind](MAIL)))
    with pytest.raises(Stop, match=f"/x: the {kind} data is cut short or damaged"):
        raws(tmp_path / "x")


@pytest.mark.parametrize("kind", ["gzip", "zstd"])
def test_a_bomb_is_not_unpacked_to_its_end(kind, tmp_path):
    pack = PACKERS[kind]
    gigabytes = pack(b"a" * (16 << 20)) * 256
    (tmp_path / "mail").write_bytes(pack(b"Subject: a\n\n") + gigabytes)
    (tmp_path / "box").write_bytes(pack(POSTMARK + b"Subject: a\n\n") + gigabytes)
    assert [len(raw) for raw in raws(tmp_path / "mail")] == [MAX_MAIL_BYTES]
    with pytest.raises(Stop, match=f"/box: the {kind} data grows over 200 times"):
        raws(tmp_path / "box")
