"""Hostile mail is read within the limits, keeps its subject and text, and says what was cut."""

import pytest

from hamstream.mail.mime import limits, parse, parse_with_fingerprints
from hamstream.mail.parsed import HTML, TEXT, damage_codes, header_values, is_sound, sections

SUBJECT = b"Subject: sale\n"
MULTIPART = b"Content-Type: multipart/mixed; boundary=b\n\n"
CALENDAR = b"Content-Type: text/calendar\n\nBEGIN:VCALENDAR\n"
LAST_PART = b"\n--b\n\nbeans\n--b--\n"


def nested(depth):
    level = b"Content-Type: multipart/mixed; boundary=b%d\n\n--b%d\n"
    opening = b"".join(level % (n, n) for n in range(depth))
    return opening + b"\nbeans" + b"".join(b"\n--b%d--" % n for n in reversed(range(depth)))


HOSTILE = {
    "nesting at the limit": (lambda: SUBJECT + nested(limits.MAX_DEPTH), []),
    "300,000 parts": (
        lambda: SUBJECT + MULTIPART + b"--b\n\n" * 300_000 + LAST_PART,
        ["too_many_parts"],
    ),
    "500,000 headers": (lambda: b"X-Junk: 1\n" * 500_000 + SUBJECT + b"\nbeans", ["headers_cut"]),
    "long headers": (
        lambda: (b"X-Junk: " + b"x" * 9000 + b"\n") * 900 + SUBJECT + b"\nbeans",
        ["headers_cut"],
    ),
    "10 MB header": (
        lambda: b"To: " + b"x" * 10**7 + b"\n" + SUBJECT + b"\nbeans",
        ["headers_cut"],
    ),
    "padded subject": (lambda: b"Subject:" + b" \n" * 10**6 + b" sale\n\nbeans", []),
    "10 MB line": (
        lambda: SUBJECT + MULTIPART + b"--b\n\n" + b"x" * 10**7 + LAST_PART,
        ["text_cut"],
    ),
    "a calendar of 100,000 guests": (
        lambda: SUBJECT + CALENDAR + b"ATTENDEE:mailto:a@example.org\n" * 10**5 + b"SUMMARY:beans",
        [],
    ),
    "a calendar of 10 million lines": (
        lambda: SUBJECT + CALENDAR + b"\n" * 10**7 + b"beans",
        ["too_complex"],
    ),
    "blank lines": (lambda: SUBJECT + b"\r\n" * 10**6 + b"beans", []),
    "50 MB attachment": (
        lambda: (
            SUBJECT
            + MULTIPART
            + b"--b\nContent-Type: image/png\nContent-Transfer-Encoding: base64\n\n"
            + (b"QUJD" * 19 + b"\n") * 650_000
            + LAST_PART
        ),
        [],
    ),
    "past the size limit": (
        lambda: SUBJECT + b"\nbeans" + b" " * limits.MAX_MAIL_BYTES + b"unread",
        ["too_large"],
    ),
}


def read(raw):
    mails = parse([raw])
    mail = mails.mail(0)
    assert is_sound(mail)
    assert parse_with_fingerprints([raw])[0].mail(0) == mail
    texts = [text for kind, text in sections(mail) if kind in (TEXT, HTML)]
    return header_values(mail, "subject")[0], texts, damage_codes(int(mails.damage()[0]))


@pytest.mark.parametrize("name", HOSTILE)
def test_padding_hides_neither_subject_nor_text(name):
    make, expected = HOSTILE[name]
    subject, texts, damage = read(make())
    assert (subject, texts[-1], damage) == ("sale", b"beans", expected)


def test_what_lies_too_deep_is_read_as_text():
    assert b"\nbeans\n" in read(nested(limits.MAX_DEPTH + 5))[1][0]
    messages = b"Content-Type: message/rfc822\n\n" * (limits.MAX_DEPTH + 1)
    assert read(messages + b"To: a\n\nbeans")[1:] == ([b"To: a\n\nbeans"], ["too_deep"])
    assert read(SUBJECT + nested(14_000))[::2] == ("sale", ["text_cut", "too_deep"])


def test_searching_stops_when_it_has_cost_too_much():
    raw = SUBJECT + nested(20).replace(b"beans", b"beans" + b"\n--" * 2_000_000)
    subject, texts, damage = read(raw)
    assert subject == "sale"
    assert b"beans" in texts[0]
    assert "too_complex" in damage


@pytest.mark.parametrize("charset", ["utf-8", "koi8-r", "gb18030", "utf-16"])
def test_text_is_cut_between_characters(charset):
    head = b"Content-Type: text/plain; charset=%b\n\n" % charset.encode()
    _, [text], damage = read(head + ("ж" * 300_000).encode(charset))
    assert text.decode() == "ж" * ((limits.MAX_TEXT_BYTES - 5) // 4)
    assert damage == ["text_cut"]


def test_a_mail_at_every_limit_fits_the_stored_size():
    keys = b"Message-ID From Date Subject To Reply-To Content-Disposition Content-Transfer-Encoding"
    names = [b"X-Junk"] * 9 + keys.split()
    head = b"".join(name + b": " + b"\x80" * 20_000 + b"\n" for name in names)
    part = b"--b\nContent-Type: text/%b; name=" + b"n" * 3000 + b"\n\n" + b"\x80" * 9000 + b"\n"
    raw = head + MULTIPART[:-2] + b";" * 20_000 + b"\n\n" + (part % b"html" + part % b"plain") * 200
    assert 900_000 < len(parse([raw]).mail(0)) < 1_030_000
    assert {"headers_cut", "text_cut", "too_many_parts"} <= set(read(raw)[2])
