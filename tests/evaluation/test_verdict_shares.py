import pytest

from hamstream.admin.failure_signs import find_failure_signs
from hamstream.evaluation.verdict_shares import VerdictCounter
from hamstream.store.counts import FilterHealth

HOUR_MS = 3_600_000
USUAL, NIGHT = ["ham", "spam"] * 500, ["ham", *["spam"] * 9] * 100


def find_checks(*hourly_labels):
    counter = VerdictCounter({})
    for hour, labels in enumerate(hourly_labels):
        counter.add(labels, hour * HOUR_MS)
    assert len(counter.hourly_counts) <= 25
    health = FilterHealth(verdict_shares=counter.compute_shares())
    return [sign.check for sign in find_failure_signs(health)]


@pytest.mark.parametrize(
    ("latest", "expected"),
    [
        (USUAL, []),
        (["ham"] * 500, ["verdict_shift"]),
        (["phishing"] * 500, ["verdict_shift"]),
        (["ham", "spam", "unsure"] * 200, ["unsure"]),
        (["ham", "unsure"] * 250, ["verdict_shift", "unsure"]),
    ],
)
def test_a_sharp_shift_and_much_unsure_mail_are_signs_of_failure(latest, expected):
    assert find_checks(USUAL, latest) == expected


def test_few_verdicts_or_no_earlier_ones_show_no_shift():
    assert find_checks(["unsure"] * 100) == find_checks(["ham"] * 600) == []


def test_a_night_with_little_ham_is_no_shift_if_the_last_night_was_alike():
    assert find_checks(*[USUAL] * 24, NIGHT) == ["verdict_shift"]
    assert find_checks(*[USUAL] * 10, NIGHT, *[USUAL] * 23, NIGHT) == []
