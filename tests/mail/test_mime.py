"""Headers, structure and transfer encodings, each against the clean mail it should equal."""

import base64
import quopri
import random
import string

import pytest

from hamstream.mail.mime import parse, split
from hamstream.mail.parsed import (
    ATTACHMENT,
    HEADER,
    HTML,
    PART,
    TEXT,
    damage_codes,
    header_values,
    is_sound,
    sections,
)

WORDS = "Café prices fall today.\nOrder before the weekend and the second bag of beans is free!"
BODY = WORDS.encode()
MIXED = b"""From: shop@example.org
Subject: Coffee
 sale
Content-Type: Multipart/Mixed; boundary="outer"

preamble
--outer
Content-Type: multipart/alternative; boundary=outer2

--outer2
Content-Type: text/plain; charset="UTF-8"
Content-Transfer-Encoding: Quoted-Printable

caf=C3=A9 bea=
ns
for sale
--outer2
Content-Type: text/html

<p>beans</p>
--outer2--
--outer
Content-Type: application/pdf
Content-Disposition: attachment; filename="Price List.pdf"
Content-Transfer-Encoding: base64

JVBERi0=
--outer--
epilogue
"""


def read(raw, *kinds):
    mails = parse([raw])
    found = [text.decode() for kind, text in sections(mails.mail(0)) if kind in kinds]
    return found, damage_codes(int(mails.damage()[0]))


def text(raw):
    return read(raw, TEXT, HTML)


def multipart(body, boundary=b"b"):
    return b'Content-Type: multipart/mixed; boundary="%b"\n\n%b' % (boundary, body)


def test_a_mail_becomes_headers_parts_text_and_attachments():
    mails = parse([MIXED])
    assert mails.damage().tolist() == [0]
    assert list(sections(mails.mail(0))) == [
        (HEADER, b"from:shop@example.org"),
        (HEADER, b"subject:Coffee sale"),
        (HEADER, b'content-type:Multipart/Mixed; boundary="outer"'),
        (PART, b"multipart/mixed\n\n"),
        (PART, b"multipart/alternative\n\n"),
        (PART, b"text/plain\nutf-8\nquoted-printable"),
        (TEXT, "café beans\nfor sale".encode()),
        (PART, b"text/html\n\n"),
        (HTML, b"<p>beans</p>"),
        (PART, b"application/pdf\n\nbase64"),
        (ATTACHMENT, b"application/pdf\nPrice List.pdf"),
    ]


@pytest.mark.parametrize(
    "twin",
    [
        MIXED.replace(b"\n", b"\r\n"),
        MIXED.replace(b"\n", b"\r\r\n"),
        MIXED.replace(b"\n", b"\r"),
        b"\xef\xbb\xbf" + MIXED,
        b"\r\n\n" + MIXED,
        b"From shop@example.org Fri Jan  1 10:00:00 2027\n" + MIXED,
        MIXED.replace(b"--outer\n", b"--outer \t\n"),
        MIXED.replace(b"Subject:", b"SUBJECT :"),
        MIXED.replace(b"epilogue\n", b"").rstrip(),
        memoryview(MIXED),
    ],
    ids=range(10),
)
def test_twins_are_parsed_to_the_same_bytes(twin):
    assert parse([twin]).mail(0) == parse([MIXED]).mail(0)


def test_a_batch_equals_its_mails_alone_and_outlives_later_calls():
    raws = [MIXED, b"", MIXED[:200], b"\xff", bytearray(MIXED)]
    batch = parse(raws)
    alone = [parse([raw]).mail(0) for raw in raws]
    assert [batch.mail(i) for i in range(5)] == alone
    assert raws[4] == MIXED


def test_mails_that_grow_when_parsed_all_find_room():
    raw = b"Subject: a\n\n" + b"\x80" * 20_000
    mails = parse([raw] * 100)
    assert {mails.mail(i) for i in range(100)} == {parse([raw]).mail(0)}
    assert text(raw)[0] == ["€" * 20_000]


def test_no_mails_and_an_empty_mail_are_read():
    assert parse([]).offsets.tolist() == [0]
    assert text(b"") == ([], ["no_headers"])
    assert read(b"Subject: only", HEADER, TEXT) == (["subject:only"], [])


@pytest.mark.parametrize(
    "words", ["Buy now: cheap\nbeans", "http://example.org/", "From me\nto you"]
)
def test_text_without_headers_is_a_body(words):
    assert read(words.encode(), HEADER, TEXT) == ([words], ["no_headers"])


def test_a_missing_empty_line_hides_no_text():
    assert text(b"Subject: a\nbuy now\nPrice: 5\n") == (["buy now\nPrice: 5"], ["bad_header"])


def test_a_continuation_without_indent_hides_no_header():
    found = read(b"To: a,\nb c\nSubject: hi\n\nbody", HEADER, TEXT)
    assert found == (["to:a, b c", "subject:hi", "body"], ["bad_header"])


ONE_LINE = base64.b64encode(BODY)
FOOTER = (
    b"_______________________________\nCoffee mailing list\nUnsubscribe\nhttp://example.org/a\n"
)


@pytest.mark.parametrize(
    ("body", "damage"),
    [
        (base64.encodebytes(BODY), []),
        (ONE_LINE, []),
        (ONE_LINE.rstrip(b"="), []),
        (b"\r\n".join(ONE_LINE[i : i + 41] for i in range(0, 200, 41)), []),
        (base64.encodebytes(BODY[:10]) + base64.encodebytes(BODY[10:]), []),
        (base64.encodebytes(BODY).replace(b"\n", b"\n\n"), []),
        (base64.encodebytes(BODY) + FOOTER, ["bad_base64"]),
        (ONE_LINE.rstrip(b"=") + b"\n-- \nsent by the list\n", ["bad_base64"]),
        (ONE_LINE.rstrip(b"=") + b"\nTo leave this list write to its owner\n", ["bad_base64"]),
        (ONE_LINE[:30] + b"!*" + ONE_LINE[30:], ["bad_base64"]),
        (BODY, ["bad_base64"]),
        (b" ".join(ONE_LINE[i : i + 1] for i in range(200)), ["bad_base64"]),
        (b" ".join(ONE_LINE[i : i + 4] for i in range(0, 200, 4)) + b"\n" + FOOTER, ["bad_base64"]),
    ],
    ids=range(13),
)
def test_base64_gives_its_text_however_it_is_laid_out(body, damage):
    assert text(b"Content-Transfer-Encoding: base64\n\n" + body) == ([WORDS], damage)


@pytest.mark.parametrize(
    "footer",
    [b"Unsubscribe\nhere please", b"UNSUBSCRIBE", b"Unsubscribe instructions", b"\nAbmelden"],
)
@pytest.mark.parametrize("size", [15, 57, 60])
def test_a_footer_after_base64_without_padding_is_skipped(size, footer):
    raw = b"Content-Transfer-Encoding: base64\n\n" + base64.encodebytes(BODY[:size]) + footer
    assert text(raw) == ([BODY[:size].decode().strip()], ["bad_base64"])


@pytest.mark.parametrize(
    "footer", [b" footer", b"\tSent from my phone", b"<br>", b"-- \nthe list", b" ____ List ____"]
)
@pytest.mark.parametrize("size", [16, 17, 57, 58, 60, 85])
def test_a_footer_on_the_last_line_of_base64_is_skipped(size, footer):
    if size % 3 == 0 and (size % 57 or footer[:1] in b"<-"):
        size += 1  # without padding, only a long line and a long footer are told apart
    raw = b"Content-Transfer-Encoding: base64\n\n" + base64.encodebytes(BODY[:size]).rstrip()
    assert text(raw + footer) == ([BODY[:size].decode().strip()], ["bad_base64"])


@pytest.mark.parametrize("spare", range(30))
def test_a_footer_that_fills_the_line_or_follows_a_long_one_is_skipped(spare):
    words, head = BODY + b"!" * 3, b"Content-Transfer-Encoding: base64\n\n"
    for data in (base64.encodebytes(words).rstrip(), base64.b64encode(words)):
        raw = head + data + b"Unsubscribe from this " + b"x" * spare
        assert text(raw) == ([words.decode()], ["bad_base64"])


def test_a_space_late_in_a_line_of_base64_starts_no_footer():
    data = base64.encodebytes(BODY + b"a" * 200)
    at = data.index(b"YWFh\nYWFh") - 4
    raw = b"Content-Transfer-Encoding: base64\n\n" + data[:at] + b" YW Fh " + data[at + 4 :]
    assert text(raw) == ([WORDS + "a" * 200], ["bad_base64"])


def test_base64_after_padding_and_a_space_is_no_footer():
    data = base64.b64encode(BODY[:10]) + b" " + base64.b64encode(BODY[10:])
    assert text(b"Content-Transfer-Encoding: base64\n\n" + data)[0] == [WORDS]


@pytest.mark.parametrize("width", [4, 12, 32, 60, 64, 72, 76, 900])
def test_base64_gives_every_byte_at_any_line_width(width):
    content = random.Random(width).randbytes(3001)
    data = base64.b64encode(content)
    lines = b"\r\n".join(data[at : at + width] for at in range(0, len(data), width))
    assert split(b"Content-Transfer-Encoding: base64\n\n" + lines)[1][0].content == content


def test_a_stray_byte_in_base64_is_never_a_digit():
    head, digits = b"Content-Transfer-Encoding: base64\n\n", ONE_LINE.rstrip(b"=")
    for stray in set(range(256)) - set(f"{string.ascii_letters}{string.digits}+/=\n\r".encode()):
        at = 1 + stray % 50
        assert text(head + digits[:at] + bytes([stray]) + digits[at:])[0] == [WORDS], stray


@pytest.mark.parametrize("outer", [b"q", b"q--"])
@pytest.mark.parametrize("ending", [b"", b"\n", b"\nepilogue\n"])
def test_an_inner_boundary_may_be_the_outer_one_and_two_dashes(outer, ending):
    def parts(boundary, *bodies):
        lines = b"".join(b"--%b\n%b\n" % (boundary, body) for body in bodies)
        return multipart(lines + b"--%b--" % boundary, boundary)

    inner = parts(outer + b"--", b"\none", b"\ntwo")
    raw = parts(outer, inner, b"\nthree", parts(b"middle", inner, inner)) + ending
    assert text(raw) == (["one", "two", "three", "one", "two", "one", "two"], [])
    assert text(parts(outer, inner.removesuffix(b"--%b----" % outer)))[0] == ["one", "two"]


@pytest.mark.parametrize(
    "words",
    ["Best Cash Loan Ever", "B U Y N O W A N D S A V E", "buy it now", "url= see our new shop"],
)
def test_prose_is_not_taken_for_base64_with_spaces(words):
    raw = b"Content-Transfer-Encoding: base64\n\n" + words.encode()
    assert text(raw) == ([words], ["bad_base64"])


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        (b'format=flowed; DelSp="Yes"', "cheap pills\n> quoted \nend\n-- \nshop"),
        (b"format=flowed", "che \nap  \n pills\n> quo \n> ted \nend\n-- \nshop"),
    ],
)
def test_flowed_lines_are_joined_where_their_space_is_to_be_deleted(parameters, words):
    body = b"che \r\nap  \r\n pills\r\n> quo \r\n> ted \r\nend\r\n-- \r\nshop"
    assert text(b"Content-Type: text/plain; %b\n\n%b" % (parameters, body)) == ([words], [])


@pytest.mark.parametrize(
    ("header", "found"),
    [
        (b"plain/text", ["hi"]),
        (b"text", ["hi"]),
        (b"binary/octet-stream; name=a.pdf", []),
        (b"unknown/unknown\nContent-Disposition: inline; filename=a.pdf", []),
    ],
)
def test_a_type_that_does_not_exist_is_text_unless_sent_as_a_file(header, found):
    assert text(b"Content-Type: %b\n\nhi" % header) == (found, ["bad_header"])


def test_boundaries_and_charsets_may_come_in_pieces():
    inner = b"Content-Type: multipart/mixed; boundary*=us-ascii''%69n\n\n--in\n"
    inner += b"Content-Type: text/plain; charset*=''koi8-r\n\n\xc4\xc1\n--in\n"
    inner += b"Content-Type: text/plain; charset*0=koi; charset*1=8-r\n\n\xcf\xce\n--in--\n"
    head = b'Content-Type: multipart/mixed; boundary*0=ou; boundary*1="t"\n\n'
    assert text(head + b"--out\n" + inner + b"--out\n\nend\n--out--") == (["да", "он", "end"], [])


@pytest.mark.parametrize(
    ("body", "words", "damage"),
    [
        (quopri.encodestring(BODY), WORDS, []),
        (b"caf=c3=a9 be= \t\r\nans=", "café beans", []),
        (b"1=0D=0A2", "1\n2", []),
        (b"a=ZZ b=4 c=3D", "a=ZZ b=4 c=", ["bad_quoted_printable"]),
    ],
)
def test_quoted_printable_is_decoded_and_bad_escapes_stay(body, words, damage):
    assert text(b"Content-Transfer-Encoding: quoted-printable\n\n" + body) == ([words], damage)


def test_an_unknown_transfer_encoding_is_read_as_none():
    assert text(b"Content-Transfer-Encoding: 8bits\n\nhi") == (["hi"], ["unknown_encoding"])


@pytest.mark.parametrize(
    ("raw", "damage"),
    [
        (multipart(b"--b--\n\none\n--b--\n\ntwo\n--b----\n", b"b--"), []),
        (multipart(b"--a; b\n\none\n--a; b\n\ntwo\n--a; b--", b"a; b"), []),
        (multipart(b"--b\n\none\n--b\n\n--b--\n--b\n\ntwo\n--b--"), []),
        (multipart(b"--b\n\none\n--b\n\ntwo\n"), ["unclosed_multipart"]),
        (
            multipart(b"--c\nContent-Type: text/plain\n\none\n--c\n\ntwo\n--c--"),
            ["missing_boundary"],
        ),
        (
            multipart(b"--b\n" + multipart(b"--c\n\none\n", b"c") + b"--b\n\ntwo\n--b--"),
            ["unclosed_multipart"],
        ),
    ],
    ids=range(6),
)
def test_odd_boundaries_hide_no_part(raw, damage):
    assert text(raw) == (["one", "two"], damage)


@pytest.mark.parametrize("raw", [multipart(BODY), b"Content-Type: multipart/mixed\n\n" + BODY])
def test_a_multipart_without_parts_is_text(raw):
    assert text(raw) == ([WORDS], ["missing_boundary"])


@pytest.mark.parametrize(
    "part",
    [
        b"Content-Type: message/rfc822\n\n" + MIXED,
        b"Content-Type: message/rfc822\nContent-Transfer-Encoding: base64\n\n"
        + base64.encodebytes(MIXED),
    ],
    ids=["plain", "base64"],
)
def test_an_attached_message_gives_its_text_but_not_its_headers(part):
    raw = multipart(b"--b\n%b\n--b\n\nafter\n--b--" % part)
    assert text(raw) == (["Coffee sale", "café beans\nfor sale", "<p>beans</p>", "after"], [])
    assert read(raw, HEADER)[0] == ['content-type:multipart/mixed; boundary="b"']


def test_the_parts_of_a_digest_are_messages():
    raw = b"Content-Type: multipart/digest; boundary=b\n\n--b\n\nTo: a\nSubject: one\n\ntwo\n--b--"
    assert text(raw) == (["one", "two"], [])


def test_text_sent_as_a_file_is_named_and_read():
    raw = b"Content-Type: text/html; name=a.html\n\n<b>hi</b>"
    assert read(raw, ATTACHMENT, HTML) == (["text/html\na.html", "<b>hi</b>"], [])


def test_an_image_is_listed_but_not_read():
    raw = b"Content-Type: image/gif\nContent-Transfer-Encoding: base64\n\nnot base64 at all"
    assert read(raw, ATTACHMENT, TEXT) == (["image/gif\n"], [])


@pytest.mark.parametrize(
    ("parameters", "name"),
    [
        (b'filename="=?utf-8?B?Y2Fmw6kucGRm?="', "café.pdf"),
        (b"filename==?iso-8859-1?Q?caf=E9.pdf?=; size=3", "café.pdf"),
        (b"filename=cafe.pdf; filename*=iso-8859-1'fr'caf%E9.pdf", "café.pdf"),
        (b"filename*0*=utf-8''caf%C3;\n filename*1*=%A9;\n filename*2=\".pdf\"", "café.pdf"),
        (b'filename="a \\"b\\";\n c.pdf"', 'a "b"; c.pdf'),
    ],
)
def test_file_names_are_decoded(parameters, name):
    raw = b"Content-Type: application/pdf\nContent-Disposition: attachment; %b\n\n" % parameters
    assert read(raw, ATTACHMENT) == (["application/pdf\n" + name], [])


def test_header_values_are_the_first_of_each_name_asked():
    mail = parse([b"To: a\nSubject: caf\xc3\xa9: b\nTo: c\n\n"]).mail(0)
    assert header_values(mail, "Subject", "from", "to") == ["café: b", "", "a"]


def test_only_whole_parsed_mails_are_sound():
    mail = parse([MIXED]).mail(0)
    assert is_sound(mail)
    unsound = [b"", mail[:-1], mail + b"\x02", mail[:-1] + b"\xff", mail + b"\x09\0\0\0\0"]
    unsound += [mail + b"\x02\xff\xff\xff\xff", mail + b"\x01\x01\0\0\0a", mail + b"\x04\0\0\0\0"]
    assert [is_sound(bad) for bad in unsound] == [False] * 8


LONG_BODY = b"".join(b"%d caf\xc3\xa9 = %b.\n" % (n, b"x" * (n % 150)) for n in range(600)).strip()


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("width", [40, 64, 76, 100])
@pytest.mark.parametrize("stray", [None, 0, 35, 39])
def test_long_base64_is_read_at_any_width_and_past_a_stray_byte(line_end, width, stray):
    digits = base64.b64encode(LONG_BODY)
    if stray is not None:  # in a line as wide as the others
        digits = digits[: 50 * width + stray] + b"!" + digits[50 * width + stray :]
    lines = [digits[at : at + width] + line_end for at in range(0, len(digits), width)]
    found = text(b"Content-Transfer-Encoding: base64\n\n" + b"".join(lines))
    assert found == ([LONG_BODY.decode()], [] if stray is None else ["bad_base64"])


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_long_quoted_printable_is_read_whole(line_end):
    body = quopri.encodestring(LONG_BODY).replace(b"\n", line_end)
    found = text(b"Content-Transfer-Encoding: quoted-printable\n\n" + body)
    assert found == ([LONG_BODY.decode()], [])


def test_a_mail_may_be_a_view_of_bytes_but_not_a_string():
    view = memoryview(b"junk" + MIXED + b"junk")[4:-4]
    assert parse([b"", view]).mail(1) == parse([MIXED]).mail(0)
    with pytest.raises(TypeError, match="bytes-like"):
        parse([MIXED, "Subject: a"])


def test_an_empty_batch_has_no_damage():
    assert parse([]).damage().tolist() == []
