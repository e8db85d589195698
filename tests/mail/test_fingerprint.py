import base64
import quopri
import random

import pytest
import xxhash

from hamstream.mail.mime import parse, parse_with_fingerprints

HEAD = b"Message-ID: <1@example.org>\nFrom: Shop <shop@example.org>\nDate: 1 Jan 2027 10:00 +0000\n"
WORDS = "From the roastery:\n>From beans to café, ".encode() + b"x" * 50 + b" From here\n"
ENCODERS = {
    b"8bit": bytes,
    b"base64": base64.encodebytes,
    b"quoted-printable": quopri.encodestring,
}


def mail(words=WORDS, file=b"%PDF one\n", encoding=b"8bit", head=HEAD):
    part = b"--b\nContent-Type: %b\nContent-Transfer-Encoding: " + encoding + b"\n\n%b\n"
    return (
        head
        + b"Subject: beans\nContent-Type: multipart/mixed; boundary=b\n\n"
        + part % (b"text/plain", ENCODERS[encoding](words))
        + part % (b"application/pdf", ENCODERS[encoding](file))
        + b"--b--\n"
    )


def fingerprints(*raws):
    return parse_with_fingerprints(raws)[1]


def test_copies_of_a_mail_are_one_mail():
    copies = [
        mail(),
        b"From shop Fri Jan  1 10:00:00 2027\nReceived: by mx\nX-Spam: yes\n" + mail(),
        b"Received: by mx\n" * 5000 + mail(),
        mail().replace(b"Subject: ", b"Subject: [SPAM] "),
        mail().replace(b"Shop <", b"Shop\n\t<"),
        mail(head=b"".join(reversed(HEAD.splitlines(keepends=True)))),
        mail().replace(b"\n", b"\r\n"),
        mail() + b"\n\n",
        mail().replace(b"\n>From ", b"\n>>From ").replace(b"\nFrom ", b"\n>From "),
        mail(encoding=b"base64"),
        mail(WORDS.replace(b"\n", b"\r\n"), encoding=b"base64"),
        mail(encoding=b"quoted-printable"),
        mail(encoding=b"quoted-printable").replace(b"From here", b"=\n>From here"),
    ]
    assert fingerprints(*copies) == fingerprints(mail()) * len(copies)


def test_mails_that_share_a_message_id_but_differ_are_not_one():
    long = b"beans\n" * 100_000
    mails = [
        mail(),
        mail(WORDS + b"!"),
        mail(file=b"%PDF two\n"),
        mail(b"ab", b"c"),
        mail(b"a", b"bc"),
        mail(long + b"one"),
        mail(long + b"two"),
        mail(head=HEAD.replace(b"<1@", b"<2@")),
        mail(head=HEAD.replace(b"shop@", b"sales@")),
        mail(head=HEAD.replace(b"10:00", b"10:01")),
    ]
    assert len(set(fingerprints(*mails))) == len(mails)


def test_mail_without_the_three_headers_is_known_by_what_it_has():
    mails = [b"", b"To: a\n\n", b"To: b\n\n", b"Subject: a\n\n", b"Subject: b\n\n", b"a b", b"a c"]
    mails += [b"Subject: a\n\nhi", b"Subject: b\n\nhi"]
    assert len(set(fingerprints(*mails))) == len(mails)
    assert fingerprints(b"Received: by mx\nSubject: a\n\nhi\n") == fingerprints(b"Subject: a\n\nhi")


def test_a_fingerprint_is_the_hash_of_the_documented_pieces():
    """Ledgers store fingerprints: if this fails, old labels no longer match their mails."""
    pieces = [b"<1@example.org>", b"Shop<shop@example.org>", b"1Jan202710:00+0000", b"a\nb", b"c"]
    stream = b"".join(len(piece).to_bytes(4, "little") + piece for piece in pieces)
    assert fingerprints(mail(b"a\r\nb\r\n", b"c")) == [xxhash.xxh3_128_digest(stream)]


def as_postfix_delivers(raw):
    lines = []
    for line in raw.split(b"\n"):
        while len(line) > 998:
            lines.append(line[:998])
            line = b" " + line[998:]
        lines.append(line)
    return b"\r\n".join(lines)


def assert_one_mail(raw):
    copy = as_postfix_delivers(raw)
    mails, prints = parse_with_fingerprints([raw, copy, copy.replace(b"\r\n", b"\n")])
    assert len(set(prints)) == len({mails.mail(i) for i in range(3)}) == 1


@pytest.mark.parametrize("size", [997, 998, 999, 1994, 1995, 1996, 2992, 5000])
@pytest.mark.parametrize("after", [b"", b"\nmore", b"\n indented", b"\n \n x", b"\n " + b"y" * 997])
def test_a_copy_with_its_long_lines_broken_is_the_same_mail(size, after):
    for short_lines in (0, 1, 40, 450):
        assert_one_mail(mail(b"a\n" * short_lines + (b"some words " * 500)[:size] + after))


def test_a_broken_line_is_found_among_lines_of_any_length():
    rng = random.Random(1)
    for _ in range(500):
        sizes = rng.choices([0, 70, 127, 128, 500, 869, 870, 997, 999, 1500], k=8)
        assert_one_mail(HEAD + b"\n".join(b"x" * size for size in [0, rng.randrange(998), *sizes]))


@pytest.mark.parametrize("shift", range(3))
def test_long_lines_may_be_broken_in_any_encoding_and_in_headers(shift):
    words = b"x" * shift + "café au lait, ".encode() * 300
    for encoding, joint in [(b"base64", b"\n"), (b"quoted-printable", b"=\n"), (b"8bit", b"\n")]:
        data = ENCODERS[encoding](words)
        raw = mail(words, words, encoding).replace(data, data.replace(joint, b""))
        assert_one_mail(raw)
        assert fingerprints(as_postfix_delivers(raw)) == fingerprints(mail(words, words))
    assert_one_mail(mail(head=HEAD.replace(b"Shop", words)).replace(b": beans", b": " + words))
    assert_one_mail(mail().replace(b"mixed;", b"mixed;" + b" " * (960 + shift)))


@pytest.mark.parametrize(
    "words",
    [b"x" * 5000, b"x" * 997 + b"\n y", b"x" * 999 + b"\n y", b"x" * 998 + b"\n\ty"],
    ids=range(4),
)
def test_other_long_lines_are_hashed_as_they_are(words):
    pieces = [b"<1@example.org>", b"Shop<shop@example.org>", b"1Jan202710:00+0000", words]
    stream = b"".join(len(piece).to_bytes(4, "little") + piece for piece in pieces)
    assert fingerprints(HEAD + b"\n" + words) == [xxhash.xxh3_128_digest(stream)]


@pytest.mark.parametrize("kind", [b"text/calendar", b"application/ics", b"image/svg+xml"])
def test_a_calendar_or_svg_is_hashed_like_any_other_file(kind):
    raw = mail(file=b"BEGIN:VCALENDAR\nUID:1\nSUMMARY:a\\,\n b\n")
    assert fingerprints(raw.replace(b"application/pdf", kind)) == fingerprints(raw)


def test_learning_sees_the_same_mail_as_scoring():
    raws = [mail(), mail(encoding=b"base64").replace(b"JVBE", b"J!VBE"), b""]
    learned, scored = parse_with_fingerprints(raws)[0], parse(raws)
    assert [learned.mail(i) for i in range(3)] == [scored.mail(i) for i in range(3)]
    assert fingerprints() == []
