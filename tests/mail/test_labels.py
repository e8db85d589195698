import pytest

from hamstream.mail.labels import normal_label


@pytest.mark.parametrize(
    ("text", "label"),
    [
        (" SPAM\n", "spam"),
        ("Junk", "spam"),
        ("not_spam", "ham"),
        ("Not-Junk", "ham"),
        ("not spam", "ham"),
        ("Cold_Outreach", "cold_outreach"),
    ],
)
def test_spellings_of_a_label_name_one_class(text, label):
    assert normal_label(text) == label


@pytest.mark.parametrize(
    ("text", "label"),
    [(" Junk", "junk"), ("NOT_SPAM", "not_spam"), ("not spam", "not_spam"), ("notjunk", "ham")],
)
def test_a_class_wins_over_a_synonym(text, label):
    assert normal_label(text, {"ham", "spam", "junk", "not_spam"}) == label
