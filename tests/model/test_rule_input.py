import pytest

from hamstream.errors import BadUsage
from hamstream.model.rule_input import new_rule
from hamstream.model.rules import Rule


@pytest.mark.parametrize(
    ("typed", "held"),
    [
        (" <Ann@Example.ORG> ", "ann@example.org"),
        ("Ann Lee <ann+news@example.org.>", "ann+news@example.org"),
        ("ann@Bücher.example", "ann@xn--bcher-kva.example"),
        ("ann@faß.example", "ann@xn--fa-hia.example"),
        ("ann@a.b.c.d.e.f.example", "ann@a.b.c.d.e.f.example"),
    ],
)
def test_senders_and_recipients_are_taken_as_people_type_them(typed, held):
    assert new_rule("block", typed, " Acme ", typed) == Rule("block", held, "Acme", held)


def test_an_allow_rule_with_no_sender_is_never_junk():
    assert new_rule("allow", recipient="User-7") == Rule("never-junk", recipient="user-7")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        *(
            (("block", sender), "neither an address nor a domain")
            for sender in ("example.org", "a@", "@", "@.org", "a b@c", "a@b, c@d", "a\u200b@b")
        ),
        (("block", "*@example.org"), "wildcard"),
        (("block", "@*.example.org"), "wildcard"),
        (("block", "@a.b.c.d.e.f.example"), "more than 6 labels"),
        (("block", None, "acme", "ann"), "needs a sender"),
        (("allow", None, "acme"), "needs a sender or a recipient"),
        (("never-junk", "a@b", None, "ann"), "from anyone"),
        (("never-junk", None, None, "@example.org"), "not one mailbox"),
        (("block", "<>"), "sender cannot be empty"),
        (("block", "a@b", " "), "tenant cannot be empty"),
        (("block", "a@b", None, ""), "recipient cannot be empty"),
        (("block", "a@b", "t" * 1025), "longer than"),
    ],
)
def test_a_rule_that_could_never_match_is_refused(words, message):
    with pytest.raises(BadUsage, match=message):
        new_rule(*words)
