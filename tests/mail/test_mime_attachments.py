"""Calendars and SVG files give what their reader sees."""

import base64

import pytest

from hamstream.mail.mime import parse
from hamstream.mail.parsed import ATTACHMENT, HTML, TEXT, sections

INVITATION = r"""BEGIN:VCALENDAR
PRODID:-//Example//Planner//EN
METHOD:REQUEST
BEGIN:VEVENT
UID:1@example.org
DTSTART;TZID="Europe/Oslo":20270105T100000
ORGANIZER;ROLE=CHAIR;CN="Desk: Billing":mailto:desk@example.org
ATTENDEE;CN=Guest:mailto:guest@example.org
summary;LANGUAGE=en:Café tasting
DESCRIPTION;ALTREP="cid:a;b":Beans\, cups\; more\Nin C:\\new
LOCATION:Roastery
URL:https://example.net/join
ATTACH;FMTTYPE=image/gif;ENCODING=BASE64;VALUE=BINARY:R0lGODlh
X-PADDING:agenda
END:VEVENT
END:VCALENDAR
""".encode()
SHOWN = """REQUEST
"Desk: Billing" mailto:desk@example.org
Café tasting
Beans, cups; more
in C:\\new
Roastery
https://example.net/join"""
SVG = '<svg><a href="https://example.net/"><text>кофе</text></a></svg>'


def read(kind, content, *kinds):
    head = b"Content-Type: %b\nContent-Transfer-Encoding: base64\n\n" % kind
    found = sections(parse([head + base64.encodebytes(content)]).mail(0))
    return [(it, text.decode()) for it, text in found if it in (TEXT, HTML, *kinds)]


@pytest.mark.parametrize(
    "kind",
    [
        b"text/calendar; method=REQUEST",
        b"Application/ICS",
        b"text/x-vcalendar",
        b'application/octet-stream; name="Invite.ICS"',
        b"text/plain\nContent-Disposition: attachment; filename*=utf-8''a%2Eics",
    ],
)
def test_a_calendar_gives_what_its_reader_sees(kind):
    assert read(kind, INVITATION) == [(TEXT, SHOWN)]


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r", b"\r\r\n"])
@pytest.mark.parametrize("indent", [b" ", b"\t"])
def test_a_calendar_may_be_folded_after_any_byte(line_end, indent):
    first, *lines = INVITATION.splitlines()
    folded = [(line_end + indent).join(bytes([byte]) for byte in line) for line in lines]
    content = b"\xef\xbb\xbf" + line_end.join([first, *folded])
    assert read(b"text/calendar", content) == [(TEXT, SHOWN)]


@pytest.mark.parametrize(
    ("line", "found"),
    [
        (rb"X-ALT-DESC;FMTTYPE=text/html:<p>a\, b</p>", (HTML, "<p>a, b</p>")),
        (b"ATTACH;ENCODING=BASE64;FMTTYPE=text/html:PHA+YQ==", (HTML, "<p>a")),
        (b"DESCRIPTION;ENCODING=BASE64:YmVhbnM=", (TEXT, "beans")),
        (b"ATTACH:https://example.net/a", (TEXT, "https://example.net/a")),
        (b"DESCRIPTION:one\nline not folded", (TEXT, "one\nline not folded")),
        (b'SUMMARY;A="b:beans', (TEXT, ';A="b:beans')),
    ],
)
def test_a_calendars_values_are_decoded_and_broken_ones_kept(line, found):
    assert read(b"text/calendar", b"BEGIN:VCALENDAR\n" + line) == [found]


@pytest.mark.parametrize("charset", ["koi8-r", "utf-16"])
def test_a_calendar_is_read_in_its_charset(charset):
    content = "BEGIN:VCALENDAR\nSUMMARY:кофе".encode(charset)
    [(_, words)] = read(b"text/calendar; charset=" + charset.encode(), content)
    assert words.endswith("кофе")


@pytest.mark.parametrize(
    ("kind", "listed"),
    [
        (b"image/svg+xml", "image/svg+xml\n"),
        (b"application/octet-stream; name=a.b.SVG", "application/octet-stream\na.b.SVG"),
        (b'image/png; name="=?utf-8?q?a=2Esvg.?="', "image/png\na.svg."),
        (b"text/xml; name=a.svg", "text/xml\na.svg"),
        (b"application/octet-stream; name=a.html", "application/octet-stream\na.html"),
    ],
)
def test_svg_is_html_and_still_an_attachment(kind, listed):
    assert read(kind, SVG.encode(), ATTACHMENT) == [(ATTACHMENT, listed), (HTML, SVG)]


@pytest.mark.parametrize("charset", ["koi8-r", "utf-16"])
def test_svg_is_read_in_the_charset_that_it_declares(charset):
    svg = f'<?xml version="1.0" encoding="{charset}"?>{SVG}'
    assert read(b"image/svg+xml", svg.encode(charset)) == [(HTML, svg)]


def test_other_files_are_not_read():
    assert read(b"image/png; name=a.svg.png", SVG.encode()) == []
    assert read(b"image/svg+xml", b"\x1f\x8b\x08 compressed") == []


def test_svg_is_read_after_more_parts_than_are_listed():
    parts = b"--b\n\n" * 600 + b"--b\nContent-Type: image/x; name=a.svg\n\n" + SVG.encode()
    mail = parse([b"Content-Type: multipart/mixed; boundary=b\n\n" + parts]).mail(0)
    assert (HTML, SVG.encode()) in sections(mail)


def test_a_name_or_a_type_hides_no_text_that_a_mail_program_shows():
    for name, words in [(b"a.svg", "<!--\nbuy -->"), (b"a.ics", "BEGIN:VCALENDAR\nX:buy")]:
        content = words.replace("\n", "\r\n").encode()
        assert read(b"text/plain; name=" + name, content)[0] == (TEXT, words)
    assert read(b"text/calendar", b"Note: buy") == [(TEXT, "Note: buy")]
