import base64
import quopri
import random

import pytest

from hamstream.errors import Reject
from hamstream.mail.mime import parse, parse_with_fingerprints
from hamstream.mail.reports import (
    Report,
    attached_messages,
    has_outlook_message,
    is_redaction_notice,
    read_report,
)
from hamstream.mail.spamassassin import unwrapped

SPAM = (
    b"From: offers@example.org\nMessage-ID: <1@example.org>\nSubject:  odd\n\tfolding\n"
    b'Content-Type: multipart/mixed; boundary="in"\n\n--in\n\ncheap caf\xc3\xa9\n--in--\n'
)
OTHER = b"From: news@example.org\n\nweekly news\n"
NOTE = b"Content-Type: text/plain\n\nplease look at this"
RFC822 = b"Content-Type: message/rfc822\n\n"


def multipart(*parts, kind=b"mixed", boundary=b"out"):
    head = b'From: desk@example.org\nContent-Type: multipart/%b;\n boundary="%b"\n' % (
        kind,
        boundary,
    )
    return head + b"".join(b"\n--%b\n%b" % (boundary, p) for p in parts) + b"\n--%b--\n" % boundary


def arf(feedback_type=b"abuse", mail=RFC822 + SPAM, kind=b"report; report-type=feedback-report"):
    fields = b"Content-Type: message/feedback-report\n\nVersion: 1\nFeedback-Type: " + feedback_type
    return multipart(NOTE, fields, mail, kind=kind)


@pytest.mark.parametrize(
    ("feedback_type", "label"),
    [("abuse", "spam"), ("Fraud", "spam"), ("not-spam", "ham"), ("virus", None), ("", None)],
)
def test_a_report_gives_its_label_and_the_reported_mail(feedback_type, label):
    assert read_report(arf(feedback_type.encode())) == Report(feedback_type.lower(), label, SPAM)


@pytest.mark.parametrize("preface", [b"", b"\xef\xbb\xbf", b"\r\n\r\n", b"From desk Fri Jan 1\r\n"])
def test_a_report_is_read_as_a_mailbox_keeps_it(preface):
    raw = arf(kind=b'Report; Report-Type="Feedback-Report"').replace(b"\n", b"\r\n")
    assert read_report(preface + raw) == Report("abuse", "spam", SPAM.replace(b"\n", b"\r\n"))


def test_a_report_may_hold_only_headers_or_no_mail():
    headers = b"From: offers@example.org\n"
    assert read_report(arf(mail=b"Content-Type: text/rfc822-headers\n\n" + headers)).mail == headers
    assert read_report(arf(mail=NOTE)) == Report("abuse", "spam", None)


@pytest.mark.parametrize(
    "raw",
    [
        b"",
        SPAM,
        b"Subject: multipart/report; report-type=feedback-report\n\nhello",
        arf(kind=b"report; report-type=delivery-status"),
        multipart(NOTE, RFC822 + arf()),
    ],
)
def test_other_mail_is_no_report(raw):
    assert read_report(raw) is None


MARKED = b"X-HmXmrOriginalRecipient: box@example.com\n" + SPAM


@pytest.mark.parametrize(
    ("raw", "mail"),
    [
        (multipart(RFC822 + MARKED), MARKED),
        (b"Subject:  Complaint about message from 192.0.2.1\n" + multipart(RFC822 + SPAM), SPAM),
    ],
)
def test_microsofts_complaint_is_a_report_only_where_one_is_expected(raw, mail):
    assert read_report(raw) == Report("abuse", "spam", mail)
    assert read_report(raw, is_expected=False) is None


@pytest.mark.parametrize(
    ("mail", "is_notice"),
    [
        (b"REDACTED\r\n", True),
        (b"\nThe message was removed to protect our user.", True),
        (b"Content-Type: text/plain\n\n[redacted]", True),
        (b"From: redacted@example.org\nSubject: <Redacted>\n\nredacted", True),
        (b"From: offers@example.org\nTo: redacted\n\nredacted files for sale", False),
        (b"Message-ID: <1@example.org>\n", False),
        (b"a body with no headers " * 100, False),
    ],
)
def test_a_redaction_notice_is_told_from_a_mail(mail, is_notice):
    assert is_redaction_notice(read_report(arf(mail=RFC822 + mail)).mail) == is_notice


@pytest.mark.parametrize(
    "kind", [b"application/vnd.ms-outlook", b"application/x; name=a.MSG", b"message/rfc822"]
)
def test_an_outlook_message_is_named_and_never_taken_for_a_mail(kind):
    raw = multipart(b"Content-Type: %b\n\n\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" % kind)
    assert (has_outlook_message(raw), attached_messages(raw)) == (True, [])
    assert not has_outlook_message(
        multipart(b"Content-Type: message/rfc822; name=a.msg\n\n" + SPAM)
    )
    assert not has_outlook_message(raw.replace(kind, b"application/msword"))


def wrapped(mail=SPAM, kind=b"message/rfc822", others=()):
    original = b"Content-Type: %b; x-spam-type=original\n\n%b" % (kind, mail)
    return (
        b"Received: from localhost by mx.example.org\n\twith SpamAssassin (version 4.0.1);\n"
        b"Received: from copied.example.net ([203.0.113.9]) by mx.example.org with ESMTP\n"
        b"Message-Id: <1@example.org>\n"
        + multipart(NOTE, original, *others).replace(b"desk@example.org", b"offers@example.org (*)")
    )


@pytest.mark.parametrize("kind", [b"message/rfc822", b"text/plain"])
@pytest.mark.parametrize(
    "hop",
    [
        b"",
        b"Received: by mx.example.org (Postfix, from userid 112)\n",
        b"Received: from gate (gate [10.0.0.2]) by store with Microsoft SMTPSVC(6.0.3790.0)\n",
        b"Received: from localhost ([IPv6:::1]) by mx.example.org with ESMTP\n",
        b"Received: from mx.example.org ([203.0.113.1]) by store.example.org with LMTP\n",
    ],
)
def test_spamassassins_wrapper_stands_for_the_original(kind, hop):
    raw = hop + wrapped(kind=kind)
    assert unwrapped(raw) == unwrapped(wrapped(raw.replace(b"out", b"mid"))) == SPAM
    assert unwrapped(raw.replace(b"\n", b"\r\n")) == SPAM.replace(b"\n", b"\r\n")
    assert attached_messages(raw) == [SPAM]


def test_the_senders_name_may_read_otherwise_in_the_wrapper():
    name = "From: кофе <offers@example.org>".encode("koi8_r")
    mail = name + b"\nContent-Type: text/plain; charset=koi8-r\n\nhi"
    raw = name + b"\n" + wrapped(mail).replace(b"text/plain\n", b"text/plain; charset=latin1\n")
    assert unwrapped(raw) == mail


@pytest.mark.parametrize(
    "raw",
    [
        b"Received: from [10.0.0.1] (a.example.net [203.0.113.9]) by mx with ESMTP\n" + wrapped(),
        b"Received: from a ([IPv6:2001:db8::1]) by mx with SMTP for <a with LMTP>\n" + wrapped(),
        wrapped(others=[b"Content-Type: text/html\n\nbuy"]),
        wrapped().replace(NOTE, b"Content-Type: text/html\n\nbuy"),
        wrapped(OTHER),
        wrapped(b""),
        wrapped().replace(b"; x-spam-type=original", b""),
    ],
    ids=range(7),
)
def test_a_wrapper_that_a_sender_faked_is_a_mail_of_its_own(raw):
    assert unwrapped(raw) == raw


@pytest.mark.parametrize("kind", [b"message/rfc822", b"text/plain"])
def test_a_scorer_reads_both_the_wrappers_text_and_the_original(kind):
    mail = parse([wrapped(kind=kind)]).mail(0)
    assert b"please look at this" in mail
    assert "cheap café".encode() in mail


def encoded(headers):
    return headers + b"\nContent-Transfer-Encoding: base64\n\n" + base64.encodebytes(SPAM)


@pytest.mark.parametrize(
    "part",
    [
        RFC822 + SPAM,
        encoded(b"Content-Type: message/rfc822"),
        encoded(b'Content-Type: application/octet-stream; name="Offer; now.EML"'),
        encoded(b'Content-Disposition: attachment; filename="=?utf-8?B?Y2Fmw6kuZW1s?="'),
        encoded(b"Content-Disposition: attachment;\n filename*0*=utf-8''a.e;\n filename*1=ml"),
        b"Content-Transfer-Encoding: quoted-printable\n" + RFC822 + quopri.encodestring(SPAM),
    ],
)
def test_an_attached_message_comes_out_as_it_went_in(part):
    assert attached_messages(multipart(NOTE, part)) == [SPAM]


def test_a_forwarded_mail_keeps_its_fingerprint_through_changed_line_ends():
    [copy] = attached_messages(multipart(NOTE, RFC822 + SPAM).replace(b"\n", b"\r\n"))
    first, second = parse_with_fingerprints([SPAM, copy])[1]
    assert first == second


def test_every_attached_message_is_found_but_not_those_inside_them():
    carrier = multipart(RFC822 + OTHER, boundary=b"carrier")
    digest = multipart(b"\n" + OTHER, kind=b"digest", boundary=b"out2")
    raw = multipart(NOTE, RFC822 + SPAM, digest, RFC822 + carrier)
    assert attached_messages(raw) == [SPAM, OTHER, carrier]


def test_an_unclosed_wrapper_still_gives_its_message():
    assert attached_messages(multipart(RFC822 + OTHER).removesuffix(b"\n--out--\n")) == [OTHER]


@pytest.mark.parametrize("raw", [b"", SPAM, OTHER, multipart(NOTE, RFC822)])
def test_the_wrapper_itself_is_never_given(raw):
    assert attached_messages(raw) == []


def test_wrappers_past_a_limit_are_refused_with_the_reason():
    level = b"Content-Type: multipart/mixed; boundary=b%d\n\n--b%d\n"
    for raw, fault in [
        (b"".join(level % (n, n) for n in range(14_000)), "more than 32 deep"),
        (multipart(*[NOTE] * 300_000), "more than 1000 parts"),
        (OTHER + bytes(65 << 20), "larger than"),
    ]:
        with pytest.raises(Reject, match=fault):
            attached_messages(raw)


def test_a_wrapper_at_the_limit_gives_every_message():
    named = b'Content-Type: message/rfc822; name="%b.eml"\n\n' % (b"long subject " * 15)
    assert attached_messages(multipart(*[named + OTHER] * 999)) == [OTHER] * 999


def test_mangled_reports_never_give_more_than_they_hold():
    rng = random.Random(1)
    for _ in range(3000):
        raw = bytearray(arf(mail=encoded(b"Content-Type: a/b; name==?x?b?YS5lbWw=?=")))
        for _ in range(rng.randrange(1, 6)):
            at = rng.randrange(len(raw))
            raw[at : at + rng.randrange(4)] = rng.choice([b"", b"=", b"\n", b'"', b"*", b"\xff"])
        report = read_report(bytes(raw))
        assert report is None or report.label in ("spam", None)
        assert sum(map(len, attached_messages(bytes(raw)))) < len(raw)


def test_mangled_wrappers_give_themselves_or_a_piece_of_themselves():
    rng, lengths = random.Random(1), set()
    for _ in range(1000):
        raw = bytearray(b"Received: from a ([10.0.0.1]) by b\n" + wrapped())
        raw[rng.randrange(len(raw))] = rng.choice(b"[]():.\n=\xff9")
        mail = unwrapped(bytes(raw))
        assert mail in raw
        lengths.add(len(mail))
    assert {len(SPAM), len(raw)} <= lengths
