import pytest
from hypothesis import given
from hypothesis import strategies as st

from hamstream.mail.authentication import fails_dmarc, is_forged, is_verified
from hamstream.mail.mime import parse
from hamstream.mail.parsed import is_sound

SERVERS, ANN = ["MX.site.example"], "ann@mail.bank.example"
PASS = "dmarc=pass header.from=mail.bank.example"
HOP = "Received: from elsewhere"


def ours(results):
    return f"Authentication-Results: mx.site.example; {results}"


def mail(*headers):
    return parse(["\r\n".join([*headers, f"From: {ANN}", "", "hello"]).encode()]).mail(0)


@pytest.mark.parametrize(
    "headers",
    [
        [ours(PASS)],
        [HOP, ours(f"spf=fail smtp.mailfrom=a@b.example;\r\n\t{PASS.upper()}")],
        [f'Authentication-Results: (a) "mx.SITE.example" 1 (b; c); {PASS}'],
        [ours('dmarc / 1 (a (b) \\) ") = pass reason="(;" header . from = "bank.example"')],
        [ours("dkim=fail header.d=list.example; dkim=pass header.b=a/b= header.d=bank.example")],
        [ours("dkim=pass header.i=@out.mail.bank.example")],
        [ours("spf=none"), "X-Other: 1", ours(PASS)],
        ["Authentication-Results: other.example; dmarc=fail (", HOP, ours(PASS)],
    ],
)
def test_a_named_server_verifies_the_sender(headers):
    assert is_verified(mail(*headers), ANN, SERVERS)
    assert not is_forged(mail(*headers), ANN, SERVERS)
    assert not is_verified(mail(*headers), ANN, [])


@pytest.mark.parametrize(
    "headers",
    [
        [],
        [f"Authentication-Results: mx.site.example.evil.example; {PASS}"],
        [f"Authentication-Results: evil.example (mx.site.example); {PASS}"],
        [ours("spf=pass smtp.mailfrom=ann@mail.bank.example")],
        [ours("dmarc=pass")],
        [ours("dmarc=pass header.from=evil.example")],
        [ours("dkim=pass header.d=example")],
        [ours("dkim=pass header.d=ank.example")],
        [ours("dkim=pass header.d=other.bank.example")],
        [ours("dkim=pass header.i=@bank.example header.d=evil.example")],
        [ours('dkim=pass header.i="a header.d=bank.example "@evil.example')],
        [ours("dkim=pass header.d=evil.example; dkim=fail header.d=bank.example")],
        [ours("dkim=pass header.d=bank.example; dmarc=fail header.from=mail.bank.example")],
        [ours(f"spf=none (sender said; {PASS} )")],
        [ours(f'spf=none smtp.mailfrom="\\"; {PASS} "@evil.example')],
        [ours(f"spf=none (a); {PASS} ); dmarc=fail")],
        [ours(f"{PASS} (; dmarc=fail")],
        [ours("dmarc=none"), ours(PASS)],
        [ours("spf=none"), HOP, ours(PASS)],
        [ours(f"spf=none smtp.helo={'x' * 20_000}; dmarc=fail"), ours(PASS)],
        [
            ours(
                "spf=none smtp.mailfrom==?utf-8?q?a=3B_dmarc=3Dpass_header.from=3Dbank.example_?="
                "@evil.example"
            )
        ],
    ],
)
def test_nothing_else_verifies_the_sender(headers):
    assert not is_verified(mail(*headers), ANN, SERVERS)


def test_a_domain_is_the_same_in_unicode_and_in_punycode():
    signed = mail(ours("dkim=pass header.d=Bücher.example"))
    assert is_verified(signed, "ann@xn--bcher-kva.example", SERVERS)


@pytest.mark.parametrize(
    ("results", "forged", "dmarc_fails"),
    [
        ("dmarc=fail header.from=mail.bank.example", True, True),
        ("spf=fail", True, False),
        ("dkim=fail; dkim=pass header.d=evil.example", True, False),
        ("spf=fail; dkim=pass header.d=bank.example", False, False),
        ("spf=softfail; dkim=none (dmarc=fail)", False, False),
        ("none", False, False),
    ],
)
def test_failures(results, forged, dmarc_fails):
    parsed = mail(ours(results), "Authentication-Results: other.example; spf=fail; dmarc=fail")
    assert is_forged(parsed, ANN, SERVERS) == is_forged(parsed, ANN, []) == forged
    assert fails_dmarc(parsed, SERVERS) == fails_dmarc(parsed, []) == dmarc_fails
    assert not is_forged(parsed, ANN, ["third.example"])


@given(st.lists(st.sampled_from([*(bytes([b]) for b in b'()"\\;=. \xff\x1b'), b"dkim=pass"])))
def test_a_broken_header_verifies_nobody(pieces):
    parsed = parse([ours("").encode() + b"".join(pieces) + b"\n\nhello"]).mail(0)
    assert is_sound(parsed)
    assert not is_verified(parsed, ANN, SERVERS)
