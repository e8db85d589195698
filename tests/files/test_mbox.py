import io
import tracemalloc

import pytest

from hamstream.files import mbox

POSTMARK = b"From sales@example.org Mon Jan  1 12:00:00 2024\n"
MAIL = b"Subject: hello\n\nbody\n"


def split(data):
    return list(mbox.split_mbox(b"", io.BytesIO(data)))


@pytest.mark.parametrize("gap", [b"\n", b""])
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize(
    "postmark",
    [
        POSTMARK,
        b"From - Mon Jan 01 12:00:00 2024\n",
        b"From 1787@xxx Mon Jan 01 12:00:00 +0000 2024\n",
        b'From "help desk"@example.org Mon, 1 Jan 2024 12:00 GMT\n',
        b"From MAILER-DAEMON\n",
        b"From \n",
    ],
)
def test_postmarks_of_every_dialect_part_mails(postmark, line_end, gap):
    data = (postmark + MAIL + gap) * 3
    assert split(data.replace(b"\n", line_end)) == [MAIL.replace(b"\n", line_end)] * 3


@pytest.mark.parametrize(
    "prose", [b"From here on\n", b"From Sales\nPhone: 1\n", b"From 10:30 to 11:00\nRoom: 4\n"]
)
def test_prose_that_starts_with_from_parts_nothing(prose):
    assert split(POSTMARK + MAIL + b"\n" + prose) == [MAIL + b"\n" + prose]


def test_one_level_of_escaping_is_taken_off():
    data = POSTMARK + MAIL + b">From a\n>>From b\n> From c\n"
    assert split(data) == [MAIL + b"From a\n>From b\n> From c\n"]


def test_a_mail_without_headers_is_still_its_own_mail():
    assert split(POSTMARK + MAIL + b"\n" + POSTMARK + b"words\n") == [MAIL, b"words\n"]


def test_chunks_may_end_anywhere(monkeypatch):
    mail = MAIL + b"word " * 300 + b"\n"
    for size in (1, 7, 64, 1001):
        monkeypatch.setattr(mbox, "CHUNK_BYTES", size)
        assert split((POSTMARK + mail + b"\n") * 3) == [mail] * 3


def test_memory_does_not_grow_with_the_mbox():
    stream = io.BytesIO((POSTMARK + MAIL + b"x" * 10_000 + b"\n\n") * 3000)
    tracemalloc.start()
    count = sum(1 for _ in mbox.split_mbox(b"", stream))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 3000
    assert peak_bytes < 5 * mbox.CHUNK_BYTES


def patch(commit):
    return b"From %b Mon Sep 17 00:00:00 2001\nFrom: a@example.org\n\n---\n" % commit


@pytest.mark.parametrize("commit", [b"0123abcd" * 5, b"0123abcd" * 8, b"nobody"])
def test_a_quoted_patch_parts_nothing(commit):
    mail = MAIL + b"\n" + patch(commit) + b"\n" + patch(commit)
    assert split((POSTMARK + mail + b"\n") * 2) == [mail] * 2


def test_a_series_of_patches_is_an_mbox():
    assert split((patch(b"0123abcd" * 5) + b"\n") * 3) == [b"From: a@example.org\n\n---\n"] * 3


@pytest.mark.parametrize("chunk_bytes", [7, 1 << 20])
def test_a_postmark_within_the_content_length_parts_nothing(chunk_bytes, monkeypatch):
    monkeypatch.setattr(mbox, "CHUNK_BYTES", chunk_bytes)
    body = b"see this\n\n" + POSTMARK + MAIL + b"word " * 300 + b"\n"
    mail = b"Subject: a\nContent-Length: %d\n\n%b" % (len(body), body)
    assert split((POSTMARK + mail + b"\n") * 2) == [mail] * 2


@pytest.mark.parametrize("length", [0, 2, 30, 9999, 999_999_999])
def test_a_wrong_content_length_is_ignored(length):
    mail = b"Content-Length: %d\n" % length + MAIL
    assert split((POSTMARK + mail + b"\n") * 3) == [mail] * 3


def test_a_huge_mail_is_cut_and_the_next_is_whole(monkeypatch):
    monkeypatch.setattr(mbox, "CHUNK_BYTES", 1000)
    monkeypatch.setattr(mbox, "MAX_MAIL_BYTES", 5000)
    huge, following = split(POSTMARK + MAIL + b"word\n" * 50_000 + b"\n" + POSTMARK + MAIL)
    assert 5000 < len(huge) < 9000
    assert following == MAIL
