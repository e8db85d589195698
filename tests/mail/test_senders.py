import pytest
from hypothesis import given
from hypothesis import strategies as st

from hamstream.mail.mime import parse
from hamstream.mail.senders import sender_hash, senders_of


def read(*headers):
    mails = parse(
        [b"Subject: before\n\nFrom: in@the.body", "\n".join(headers).encode() + b"\n\nhi"]
    )
    return mails, senders_of(mails)


@pytest.mark.parametrize(
    "value",
    [
        "ann@mail.example.org",
        "ANN@Mail.Example.ORG.",
        '"ann@mail.example.org"',
        "Ann <ann@mail.example.org>",
        "Ann\n < ann@mail.example.org >",
        "ann@mail.example.org (Ann <boss@bank.example>)",
        '"Boss <boss@bank.example>" <ann@mail.example.org>',
        "boss@bank.example <ann@mail.example.org>",
        "=?utf-8?q?=3Cboss@bank.example=3E?= <ann@mail.example.org>",
        '<ann@mail.example.org> "\\" <boss@bank.example>"',
        'Ann "unclosed <ann@mail.example.org>',
        "Ann :( <ann@mail.example.org>",
        "Ann <ann@mail.example.org",
        "Ann ann@mail.example.org, other@example.org",
    ],
)
def test_the_address_is_the_one_that_a_reply_would_go_to(value):
    mails, senders = read(f"From: {value}", "From: second@example.org")

    assert senders.address(mails, 1) == "ann@mail.example.org"
    assert senders.addresses.tolist() == [0, sender_hash("ann@mail.example.org")]
    parents = [sender_hash(it) for it in ("org", "example.org", "mail.example.org")]
    assert senders.domains[1].tolist() == [*parents, 0, 0, 0]


@pytest.mark.parametrize("value", ["", "Ann", "<>", "@example.org", "ann@"])
def test_a_mail_may_have_no_address(value):
    _, senders = read(f"From: {value}")
    assert not senders.addresses.any()
    assert not senders.domains.any()


def test_the_hash_is_siphash():
    assert sender_hash("") == 0x726FDB47DD0E0E31
    assert sender_hash(bytes(range(15)).decode()) == 0xA129CA6149BE45E5


def test_a_list_is_known_by_its_id_whatever_its_description():
    forms = "News <news.example.org>", "<NEWS.example.org>", "news.example.org"
    assert len({int(read(f"List-Id: {it}")[1].lists[1]) for it in forms} - {0}) == 1
    assert not read("List-Post: NO")[1].is_discussion.any()
    assert read("List-Post: <mailto:a@example.org>")[1].is_discussion.tolist() == [False, True]


@given(st.text('a@.<>"()\\ ,é', max_size=12))
def test_an_address_lies_within_its_header(value):
    mails, senders = read(f"From: {value}", "To: b@b.b")
    assert senders.address(mails, 1) in value
