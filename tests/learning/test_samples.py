"""Sample weights, replay and self-labels, on generated mail."""

import random
from collections import Counter

import pytest
from msgspec.structs import replace

from hamstream.learning.self_labels import SelfLabelSelector, create_self_label
from hamstream.learning.update_rule import select_replay_samples
from hamstream.model.parameters import DEFAULT_PARAMETERS
from tests.support.learner import HAM, SPAM, TRAINING_SEED, InMemoryLearner, generate_mails

SMALL_BUFFER = replace(DEFAULT_PARAMETERS, buffer_sizes=(30, 30, 30))
EAGER_SELF_LABELS = replace(SMALL_BUFFER, target_margin=(25, 25))  # every self-label gets a weight


def give_mixed_labels(learners, count, restart_interval=None):
    """Give every source of labels to all `learners`. The last restarts at that interval."""
    rng, results = random.Random(3), Counter()
    pool = [mail for kind in ("ham", "spam", "campaign") for mail in generate_mails(kind, 50)]
    reporters = [None, "training", *["self"] * 4, *(f"user-{number}" for number in range(8))]
    for number in range(count):
        mail, name = rng.choice(pool), rng.choice(["ham", "ham", "spam", "spam", "forget"])
        reporter, tenant = rng.choice(reporters), rng.choice([None, None, "a", "b"])
        fields = {"tenant": tenant, "tenant_only": tenant == "b" and rng.random() < 0.5}
        (result,) = {
            learner.give_self_label(name, mail, tenant)
            if reporter == "self"
            else learner.give_label(name, mail, reporter, **fields).result
            for learner in learners
        }
        results[result] += 1
        if restart_interval and number % restart_interval == 0:
            learners[-1].restart()
    return results


def test_a_hundred_mails_of_each_class_give_confident_verdicts():
    learner = InMemoryLearner(100)
    assert learner.compute_verdict_share("ham", HAM) > 0.9
    assert learner.compute_verdict_share("spam", SPAM) > 0.9


def test_the_first_label_of_a_model_keeps_a_weight_through_its_replays():
    learner, (mail,) = InMemoryLearner(0), generate_mails("spam", 1)
    learner.give_label("spam", mail, "training")
    for other in generate_mails("ham", 10):
        assert learner.get_unique_token_counts(mail)[SPAM] > 0
        learner.give_self_label("ham", other)


def test_each_of_three_classes_gets_its_own_verdict():
    classes = ("ham", "spam", "phishing")
    learner = InMemoryLearner(200, classes=classes)
    assert min(learner.compute_verdict_share(name, i) for i, name in enumerate(classes)) > 0.9


@pytest.mark.parametrize("order", [("ham", "spam"), ("spam", "ham")])
def test_training_that_is_sorted_by_class_favours_neither(order):
    learner = InMemoryLearner(0)
    for name in order:
        for mail in generate_mails(name, 300):
            learner.give_label(name, mail, "training")
    assert learner.compute_verdict_share("ham", HAM) > 0.9
    assert learner.compute_verdict_share("spam", SPAM) > 0.9


def test_most_labels_of_a_trained_model_change_no_count():
    learner, changes = InMemoryLearner(1000), []
    for mail in generate_mails("spam", 200):
        digest = learner.model.digest
        learner.give_label("spam", mail, "training")
        changes.append(learner.model.digest != digest)
    assert changes.count(False) > 180


def test_a_tenth_of_wrong_trusted_labels_is_outvoted():
    learner, rng, names = InMemoryLearner(0), random.Random(6), ("ham", "spam")
    for pair in zip(*(generate_mails(name, 600) for name in names), strict=True):
        for class_index, mail in enumerate(pair):
            learner.give_label(names[class_index ^ (rng.random() < 0.1)], mail, "training")
    assert learner.compute_verdict_share("ham", SPAM) <= 0.02
    assert learner.compute_verdict_share("spam", HAM) <= 0.05


def test_three_users_turn_a_campaign_that_was_self_labelled_as_ham():
    learner, campaign = InMemoryLearner(), generate_mails("campaign", 109)
    for mail in campaign[:100]:
        learner.give_self_label("ham", mail)
    assert learner.compute_verdict_share("campaign", HAM) > 0.9
    for number, mail in enumerate(campaign[100:]):
        assert learner.give_label("spam", mail, f"user-{number % 3}").result == "learned"
    assert learner.compute_verdict_share("campaign", SPAM) >= 0.95
    assert learner.compute_verdict_share("ham", SPAM) == 0


def test_many_reporters_of_one_mail_outweigh_a_dissenter():
    learner, (mail,) = InMemoryLearner(), generate_mails("campaign", 1)
    for number in range(8):
        learner.give_label("spam", mail, f"user-{number}")
    learner.give_label("ham", mail, "dissenter")
    assert learner.compute_score(mail) > 4.6


@pytest.mark.parametrize("later_label_count", [0, 60], ids=["in the buffer", "evicted"])
def test_forget_subtracts_all_that_a_label_and_its_replays_have_added(later_label_count):
    learner, (mail,) = InMemoryLearner(3, parameters=SMALL_BUFFER), generate_mails("campaign", 1)
    learner.give_label("spam", mail, "training")
    first_count = learner.get_unique_token_counts(mail)[SPAM]
    for other in generate_mails("campaign", 5, seed=2):
        learner.give_label("ham", other, "training")
    for other in generate_mails("spam", later_label_count):
        learner.give_label("spam", other, "training")
    assert learner.get_unique_token_counts(mail)[SPAM] > first_count > 0
    learner.give_label("forget", mail, "training")
    assert learner.get_unique_token_counts(mail) == [0, 0]


def test_a_weight_falls_when_the_label_that_it_opposed_is_forgotten():
    learner, (mail,) = InMemoryLearner(20), generate_mails("campaign", 1)
    opposing = generate_mails("campaign", 5, seed=2)
    learner.give_label("spam", mail, "training")
    for other in opposing:
        learner.give_label("ham", other, "training")
    contested_count = learner.get_unique_token_counts(mail)[SPAM]
    for other in opposing:
        learner.give_label("forget", other, "training")
    for other in generate_mails("spam", 100):
        learner.give_self_label("spam", other)
    assert learner.get_unique_token_counts(mail)[SPAM] < contested_count


def test_trusted_labels_that_disagree_keep_bounded_weights():
    learner = InMemoryLearner(3, trusted_reporters=("training", "desk"))
    (mail,) = generate_mails("campaign", 1)
    learner.give_label("ham", mail, "training")
    learner.give_label("spam", mail, "desk")
    for other in generate_mails("ham", 200):
        learner.give_self_label("ham", other)
    assert 0 < max(learner.get_unique_token_counts(mail)) <= DEFAULT_PARAMETERS.max_weight


def test_a_self_label_never_overrides_a_person():
    learner = InMemoryLearner(60, parameters=EAGER_SELF_LABELS)
    first, second = generate_mails("campaign", 2)
    assert learner.give_self_label("ham", first) == "learned"
    assert learner.get_unique_token_counts(first)[HAM] > 0
    assert learner.give_self_label("ham", first) == "repeat"
    for mail in (first, second):
        learner.give_label("spam", mail, "user")
        assert learner.give_self_label("ham", mail) == "outdated"
        assert learner.get_unique_token_counts(mail)[HAM] == 0
    assert learner.model.labels == [60, 62]


def test_a_self_label_loses_its_weight_when_it_leaves_the_buffer():
    learner = InMemoryLearner(60, parameters=EAGER_SELF_LABELS)
    (mail,) = generate_mails("campaign", 1)
    learner.give_self_label("ham", mail)
    assert learner.get_unique_token_counts(mail)[HAM] > 0
    for other in generate_mails("ham", 30):
        learner.give_self_label("ham", other)
    assert learner.get_unique_token_counts(mail) == [0, 0]


def test_a_self_label_that_the_model_contradicts_gets_no_weight():
    learner, (mail,) = InMemoryLearner(), generate_mails("spam", 1)
    learner.give_self_label("ham", mail)
    assert learner.get_unique_token_counts(mail)[HAM] == 0


def test_self_labels_of_another_algorithm_or_of_an_excluding_model_are_skipped():
    (mail,) = generate_mails("campaign", 1)
    excluding = InMemoryLearner(10, excluded_reporters=("(self)",))
    assert excluding.give_self_label("spam", mail) == "excluded"
    label = create_self_label("spam", *mail, 0, None)
    label.self_label.algorithm -= 1
    assert InMemoryLearner(10).apply(label, mail.tokens).result == "excluded"


def test_the_selector_prefers_small_margins_and_skips_copies_and_other_verdicts():
    selector = SelfLabelSelector(capacity=3)
    for number in range(50):
        selector.offer(
            {"ham": (1 + number / 100) * 1e-4, "spam": 1 - (1 + number / 100) * 1e-4}, "far"
        )
    for probabilities, candidate in [
        ({}, "from another program"),
        ({"ham": 0.3, "spam": 0.7}, "doubtful"),
        ({"ham": 1.0, "spam": 0.0}, "certain"),
        ({"ham": 1 - 1e-9, "spam": 1e-9}, "above the target margin"),
        ({"ham": 0.0, "spam": 0.4, "phishing": 0.6}, "toss-up between two other classes"),
        ({"ham": 0.005, "spam": 0.995}, "second"),
        ({"ham": 0.95, "spam": 0.05}, "first"),
        ({"ham": 0.95, "spam": 0.05}, "copy"),
    ]:
        selector.offer(probabilities, candidate)
    assert selector.take(0) == []
    assert selector.take(10) == [("ham", "first"), ("spam", "second"), ("spam", "far")]
    assert selector.take(10) == []


def test_replay_reaches_every_sample_and_repeats_none_within_one_record():
    pool = list(range(2000))
    assert sorted(select_replay_samples([pool[:7]], 100, offset=5)) == pool[:7]
    reached = {
        index for offset in range(2000) for index in select_replay_samples([pool], 1, offset)
    }
    assert len(reached) == len(pool)


def test_misclassified_trusted_samples_are_counted():
    learner = InMemoryLearner(200, trusted_reporters=("training", "desk"))
    assert learner.processor.sample_learner.count_trusted_errors() == (400, 0)
    for mail in generate_mails("spam", 200, TRAINING_SEED)[:50]:
        learner.give_label("ham", mail, "desk")
    sample_count, error_count = learner.processor.sample_learner.count_trusted_errors()
    assert (sample_count, error_count >= 50) == (450, True)


@pytest.mark.parametrize("ledger_size", [10**6, 40])
def test_a_restart_at_any_point_changes_no_count(ledger_size):
    learners = [
        InMemoryLearner(100, parameters=SMALL_BUFFER, ledger_size=ledger_size) for _ in "ab"
    ]
    assert give_mixed_labels(learners, 600, restart_interval=7)["held"] > 0
    continuous, restarted = learners
    assert continuous.stored_samples == restarted.stored_samples
    assert continuous.model.digest == restarted.model.digest
    assert continuous.model.state == restarted.model.state


def test_every_source_of_labels_gives_the_same_counts_on_every_machine():
    """If this fails, raise ALGORITHM_VERSION, once between releases, and pin the new digest."""
    learner = InMemoryLearner(100, parameters=SMALL_BUFFER)
    results = give_mixed_labels([learner], 1500)
    assert results.keys() >= {"learned", "relabelled", "held", "forgotten", "repeat", "outdated"}
    assert f"{learner.model.digest:016x}" == "5beb57eefdfd5a01"
