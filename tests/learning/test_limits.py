"""The limits on users' labels, on generated mail."""

import pytest
from msgspec.structs import replace

from hamstream.model.parameters import DEFAULT_PARAMETERS
from tests.support.learner import HAM, SPAM, InMemoryLearner, generate_mails, parse_mails

FLOOD_SIZE = 60


def send_flood(learner, get_fields):
    for number, mail in enumerate(generate_mails("spam", FLOOD_SIZE, seed=3)):
        learner.give_label("ham", mail, f"account-{number}", **get_fields(number))


@pytest.mark.parametrize("trainer", ["training", "founder"])
@pytest.mark.parametrize(("truth", "given"), [("spam", "ham"), ("ham", "spam")])
@pytest.mark.parametrize("account_count", [1, 20, 300, 0])
def test_wrong_labels_are_held_and_spoil_nothing(trainer, truth, given, account_count):
    learner = InMemoryLearner(1000, trainer)
    before = learner.compute_verdict_share("spam", SPAM)
    results = [
        learner.give_label(given, mail, f"account-{n % account_count}" if account_count else None)
        for n, mail in enumerate(generate_mails(truth, 300))
    ]
    assert [decision.result for decision in results].count("held") > 250
    assert learner.compute_verdict_share("spam", SPAM) >= before - 0.02 > 0.9
    assert learner.compute_verdict_share("ham", SPAM) == 0


def test_a_held_reporters_weights_are_reverted_and_others_are_still_learned():
    learner, mails = InMemoryLearner(), generate_mails("spam", 10)
    labels = learner.model.labels
    decisions = [learner.give_label("ham", mail, "poisoner") for mail in mails]
    assert decisions[0].result == "learned"
    assert (decisions[-1].result, decisions[-1].reason) == ("held", "strikes")
    assert learner.model.labels == labels
    assert [learner.get_unique_token_counts(mail)[HAM] for mail in mails] == [0] * 10
    assert learner.give_label("spam", *generate_mails("campaign", 1), "other").result == "learned"


def test_a_reporter_with_many_plausible_but_unconfirmed_labels_is_held_for_too_many():
    learner = InMemoryLearner(parameters=replace(DEFAULT_PARAMETERS, plausibility_midpoint=-99))
    decisions = [
        learner.give_label("spam", mail, "eve")
        for mail in parse_mails([b"Subject: unfamiliar%d\n\nword%d\n" % (n, n) for n in range(60)])
    ]
    assert (decisions[0].result, decisions[-1].reason) == ("learned", "too_many")


def test_a_held_label_can_be_forgotten_or_given_again_after_the_window():
    learner, mails = InMemoryLearner(), generate_mails("spam", 10)
    for mail in mails:
        learner.give_label("ham", mail, "user")
    labels = learner.model.labels
    assert learner.give_label("forget", mails[0], "user").result == "forgotten"
    assert learner.model.labels == labels
    assert learner.give_label("ham", mails[9], "user").result == "held"
    for _ in range(DEFAULT_PARAMETERS.reporter_window):
        learner.give_label("ham", *generate_mails("ham", 1), "training")
    assert learner.give_label("ham", mails[9], "user").result == "learned"


@pytest.mark.parametrize(
    ("options", "reporter"),
    [
        ({"trusted_reporters": ("training", "desk")}, "desk"),
        ({"trusted_reporters": ("training", "(anonymous)")}, None),
        ({"kind": "multinomial"}, "desk"),
        ({"training_count": 5}, "desk"),
    ],
)
def test_nothing_is_held_of_a_trusted_reporter_or_by_a_textbook_or_untrained_model(
    options, reporter
):
    learner, mails = InMemoryLearner(**options), generate_mails("spam", 40)
    assert {learner.give_label("ham", mail, reporter).result for mail in mails} == {"learned"}


def test_users_can_train_a_class_that_has_no_trusted_labels():
    learner = InMemoryLearner(0, classes=("ham", "spam", "phishing"))
    for name in ("ham", "spam"):
        for mail in generate_mails(name, 60):
            learner.give_label(name, mail, "training")
    for number, mail in enumerate(generate_mails("spam", 50, seed=2)):
        learner.give_label("phishing", mail, f"user-{number}")
    assert learner.model.labels == [60, 60, 50]


def test_one_accounts_wrong_labels_do_not_prevent_corroboration():
    learner, ham = InMemoryLearner(), iter(generate_mails("ham", 40))
    for number, mail in enumerate(generate_mails("campaign", 9)):
        for _ in range(4):
            learner.give_label("spam", next(ham), "poisoner")
        learner.give_label("spam", mail, f"user-{number % 3}")
    assert learner.compute_verdict_share("campaign", SPAM) > 0.9


def test_one_untrusted_user_can_train_a_new_model():
    learner = InMemoryLearner(1000, trainer="me")
    assert learner.model.labels == [1000, 1000]
    assert learner.compute_verdict_share("spam", SPAM) > 0.9
    assert learner.compute_verdict_share("ham", HAM) > 0.9


@pytest.mark.parametrize("restarts", [False, True])
def test_a_flood_holds_labels_of_its_class_and_tenant_until_it_leaves_the_window(restarts):
    learner, (first, second, third) = InMemoryLearner(), generate_mails("ham", 3)
    send_flood(learner, lambda _: {"tenant": "a"})
    if restarts:
        learner.restart()
    assert learner.give_label("ham", first, "ann", tenant="a").reason == "flood"
    assert learner.give_label("ham", second, "ann", tenant="b").result == "learned"
    campaign_mail = generate_mails("campaign", 1)[0]
    assert learner.give_label("spam", campaign_mail, "ann", tenant="a").result == "learned"
    for mail in generate_mails("ham", DEFAULT_PARAMETERS.flood_window, seed=2):
        learner.give_label("ham", mail, "training")
    assert learner.give_label("ham", third, "ann", tenant="a").result == "learned"


def test_a_flood_from_many_tenants_is_reverted_in_all_of_them():
    learner = InMemoryLearner()
    labels = learner.model.labels
    send_flood(learner, lambda number: {"tenant": f"tenant-{number}"})
    assert learner.model.labels == labels
    assert len(learner.processor.ledger.samples.find_held_reporters(0)) == FLOOD_SIZE
    assert learner.processor.ledger.samples.find_held_reporters(len(learner.journal)) == set()


def test_one_account_cannot_have_other_reporters_held():
    learner = InMemoryLearner()
    for mail in generate_mails("spam", 200):
        learner.give_label("ham", mail, "poisoner")
    assert learner.give_label("ham", *generate_mails("ham", 1), "other").result == "learned"


def test_during_a_flood_self_labels_of_the_class_that_it_disputes_get_no_weight():
    learner = InMemoryLearner(parameters=replace(DEFAULT_PARAMETERS, target_margin=(45, 45)))
    send_flood(learner, lambda _: {})
    (ham,), (spam,) = generate_mails("ham", 1), generate_mails("spam", 1)
    learner.give_self_label("spam", spam)
    learner.give_self_label("ham", ham)
    assert learner.get_unique_token_counts(spam)[SPAM] == 0
    assert learner.get_unique_token_counts(ham)[HAM] > 0


@pytest.mark.parametrize(
    ("reporter_count", "is_established", "expected_share"),
    [(3, False, 1), (1, False, 0), (3, True, 0)],
    ids=["several reporters", "one reporter", "mail that was delivered long ago"],
)
def test_implausible_reports_count_if_other_reporters_corroborate_them(
    reporter_count, is_established, expected_share
):
    parameters = replace(DEFAULT_PARAMETERS, plausibility_midpoint=0, plausibility_scale=1)
    learner, campaign = InMemoryLearner(parameters=parameters), generate_mails("campaign", 600)
    for mail in campaign[9:] if is_established else ():
        learner.give_self_label("ham", mail)
    for number, mail in enumerate(campaign[:9]):
        learner.give_label("spam", mail, f"user-{number % reporter_count}")
    assert learner.compute_verdict_share("campaign", SPAM) == pytest.approx(
        expected_share, abs=0.05
    )
