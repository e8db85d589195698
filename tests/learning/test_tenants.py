"""Tenants' layers, and users' votes on senders."""

import itertools
import random

import numpy as np
import pytest
from msgspec.structs import replace

from deploy.local import mailgen
from hamstream.learning.votes import LabelSource
from hamstream.mail.batches import Mails, Tokens
from hamstream.mail.deliveries import deliveries_of, tenant_hash
from hamstream.mail.events import Event
from hamstream.mail.journal import JOURNAL_FORMAT, Label
from hamstream.mail.senders import senders_of
from hamstream.model.model import UNSURE, Model
from hamstream.model.parameters import DEFAULT_PARAMETERS
from hamstream.model.sender_votes import NOTHING, UNWANTED, WANTED
from hamstream.model.settings import ModelSettings, Thresholds
from tests.support.learner import (
    HAM,
    SPAM,
    TRAINING_SEED,
    InMemoryLearner,
    ParsedMail,
    generate_mails,
    parse_mails,
)

HOUR_MS = 3_600_000
_numbers = itertools.count()


def create_issue(sender="news@shop.example", headers=""):
    """Good mail from this sender."""
    raw = f"From: {sender}\r\n{headers}".encode() + mailgen.ham(random.Random(next(_numbers)))
    return parse_mails([raw])[0]


def classify_mails(learner, mails, tenant=None):
    tokens = Tokens.join([mail.tokens.hashes for mail in mails])
    tenants = np.full(len(mails), tenant_hash(tenant), np.uint64)
    addresses = senders_of(Mails.join([mail.parsed for mail in mails])).addresses
    return learner.model.classify(tokens, Thresholds(), tenants, addresses)


def get_sender_vote(learner, mail, user="ann", tenant="a"):
    deliveries = deliveries_of([Event(0, b"", tenant=tenant, recipient=user)])
    return learner.model.sender_votes.of_deliveries(
        deliveries, senders_of(Mails.join([mail.parsed]))
    )[0]


@pytest.fixture
def learner():
    return InMemoryLearner(training_count=300)


@pytest.fixture(params=["weighted", "bernoulli"])
def untrained(request):
    return InMemoryLearner(training_count=0, kind=request.param)


def test_two_reports_junk_a_sender_for_that_user_alone(untrained):
    untrained.give_label("spam", first := create_issue(), "Ann", tenant="a")
    untrained.give_label("spam", first, "Ann", tenant="a")
    assert get_sender_vote(untrained, create_issue()) == NOTHING

    untrained.give_label("spam", create_issue(), "Ann", tenant="a")
    assert get_sender_vote(untrained, create_issue("News <NEWS@shop.example>")) == UNWANTED
    assert get_sender_vote(untrained, create_issue("other@shop.example")) == NOTHING
    for user, tenant in ("bob", "a"), ("ann", "b"), ("ann", None), (None, "a"):
        assert get_sender_vote(untrained, create_issue(), user, tenant) == NOTHING


def test_the_latest_word_wins_and_forget_takes_each_back(untrained):
    first, second, third = create_issue(), create_issue(), create_issue()
    for label, mail, expected in (
        ("spam", first, NOTHING),
        ("spam", second, UNWANTED),
        ("ham", third, WANTED),
        ("forget", third, UNWANTED),
        ("ham", second, WANTED),
        ("spam", first, NOTHING),
        ("forget", first, WANTED),
        ("forget", second, NOTHING),
    ):
        untrained.give_label(label, mail, "ann", tenant="a")
        assert get_sender_vote(untrained, create_issue()) == expected
    assert not untrained.model.size_of(untrained.model.settings.sender_buckets)


def test_a_label_that_comes_late_does_not_override_a_newer_one(untrained):
    for name, hour in ("ham", 500_010), ("spam", 500_001), ("spam", 500_002):
        fingerprint, parsed, tokens = create_issue()
        label = Label(JOURNAL_FORMAT, name, hour * HOUR_MS, 0, fingerprint, parsed, "ann", "a")
        untrained.apply(label, tokens)
    assert get_sender_vote(untrained, create_issue()) == WANTED


def test_it_takes_two_posts_to_junk_a_list(untrained):
    def post(author):
        return create_issue(f"{author}@example.org", "List-Id: Talk <talk.example.org>\r\n")

    untrained.give_label("spam", post("one"), "ann", tenant="a")
    assert get_sender_vote(untrained, post("three")) == NOTHING
    untrained.give_label("spam", post("two"), "ann", tenant="a")
    assert get_sender_vote(untrained, post("three")) == UNWANTED
    untrained.give_label("ham", post("three"), "ann", tenant="a")
    assert get_sender_vote(untrained, post("four")) == WANTED


def test_reporting_forgeries_does_not_junk_the_real_sender(untrained):
    for _ in range(2):
        untrained.give_label("spam", create_issue(), "ann", tenant="a", forged=True)
    assert get_sender_vote(untrained, create_issue()) == NOTHING


def test_forgetting_a_rescue_gives_the_tenant_the_users_earlier_vote_again(learner):
    rescued = [create_issue(), create_issue()]
    for user in range(4):
        learner.give_label("spam", create_issue(), f"user-{user}", tenant="a")
    for label, is_unwanted in ("ham", False), ("forget", True):
        for user, mail in enumerate(rescued):
            learner.give_label(label, mail, f"user-{user}", tenant="a")
        assert classify_mails(learner, [create_issue()], "a").unwanted[0] == is_unwanted


@pytest.mark.parametrize("reporters", [["ann"] * 6, [f"user-{number}" for number in range(6)]])
def test_only_a_tenants_first_complaint_about_a_sender_has_weight(reporters):
    parameters = replace(DEFAULT_PARAMETERS, plausibility_midpoint=-99)
    learner = InMemoryLearner(300, parameters=parameters)
    issues = [create_issue() for _ in reporters]
    for mail, reporter in zip(issues, reporters, strict=True):
        assert learner.give_label("spam", mail, reporter, tenant="a").result == "learned"
    has_weight = [learner.get_unique_token_counts(mail)[SPAM] > 0 for mail in issues]
    assert has_weight == [True] + [False] * 5


def test_a_label_leaves_another_tenants_self_label_on_the_same_mail(learner):
    (mail,) = generate_mails("campaign", 1)
    learner.give_self_label("ham", mail, "b")
    learner.give_label("spam", mail, "ann", tenant="a")
    assert learner.give_self_label("ham", mail, "b") == "repeat"
    learner.give_label("spam", mail, "ann", tenant="b")
    assert learner.give_self_label("ham", mail, "b") == "outdated"


@pytest.mark.parametrize(
    ("sender", "headers"),
    [("boss@mail.a.example", ""), ("talk@example.org", "List-Post: <mailto:t@example.org>\r\n")],
)
def test_colleagues_junk_neither_their_own_domain_nor_a_discussion_list(learner, sender, headers):
    for user in range(6):
        learner.give_label(
            "spam", create_issue(sender, headers), f"user-{user}", tenant="a.example"
        )
    assert not classify_mails(learner, [create_issue(sender, headers)], "a.example").unwanted.any()


def test_one_tenants_admin_cannot_take_back_or_strike_for_anothers(learner):
    mail = create_issue()
    learner.give_label("spam", mail, "admin", tenant="a")
    assert learner.give_label("forget", mail, "admin", tenant="b").result == "no_vote"
    for ham in generate_mails("ham", 6):
        learner.give_label("spam", ham, "admin", tenant="b")
    for user, ham in enumerate(generate_mails("ham", 50, seed=2)):
        last = learner.give_label("spam", ham, f"user-{user}", tenant="b")

    assert last.reason == "flood"
    assert (
        learner.give_label("spam", create_issue("other@example.org"), "admin", tenant="a").result
        == "learned"
    )
    assert learner.give_label("forget", mail, "admin", tenant="a").result == "forgotten"


def test_a_tenant_without_training_of_its_own_has_the_shared_scores(learner):
    mails = [*generate_mails("ham", 50), *generate_mails("campaign", 50)]
    learner.give_label("spam", generate_mails("campaign", 1, seed=3)[0], "ann", tenant="a")
    for mail in generate_mails("campaign", 20, seed=4):
        learner.give_self_label("ham", mail, "a")
    assert (
        classify_mails(learner, mails, "a").scores == classify_mails(learner, mails).scores
    ).all()


def test_training_one_tenant_alone_gives_it_a_model_and_others_nothing():
    learner, trained = InMemoryLearner(training_count=0), InMemoryLearner(training_count=300)
    for pair in zip(generate_mails("ham", 300, 9), generate_mails("spam", 300, 9), strict=True):
        for label, mail in zip(("ham", "spam"), pair, strict=True):
            learner.give_label(label, mail, "training", tenant="a", tenant_only=True)

    mails = [*generate_mails("ham", 50), *generate_mails("spam", 50)]
    assert (
        classify_mails(learner, mails, "a").scores == classify_mails(trained, mails).scores
    ).all()
    assert (classify_mails(learner, mails, "a").labels != UNSURE).any()
    assert (classify_mails(learner, mails, "b").labels == UNSURE).all()
    for label, mail in zip(
        ("ham", "spam"), (create_issue(), *generate_mails("campaign", 1)), strict=True
    ):
        learner.give_label(label, mail, "ann", tenant="a")
    learner.give_self_label("ham", create_issue(), "a")
    assert (learner.model.tokens, learner.model.labels) == (0, [0, 0])


def test_training_one_tenant_displaces_no_known_mail_of_the_others(learner):
    for mail in generate_mails("ham", 2100):
        learner.give_label("ham", mail, "training", tenant="a", tenant_only=True)
    assert learner.processor.sample_learner.count_trusted_errors()[0] == 600


def test_training_a_tenant_on_one_class_does_not_shift_all_its_scores(learner):
    for mail in generate_mails("campaign", 100, seed=4):
        learner.give_label("spam", mail, "training", tenant="a", tenant_only=True)
    campaign, ham = generate_mails("campaign", 50), generate_mails("ham", 200)
    assert (classify_mails(learner, campaign, "a").labels == SPAM).all()
    assert (classify_mails(learner, campaign, "b").labels != SPAM).all()
    assert (classify_mails(learner, ham, "a").labels == HAM).mean() > 0.95


def test_forgetting_a_shared_label_also_removes_its_anchors_from_layers():
    learner = InMemoryLearner(20)
    for mail in generate_mails("campaign", 10):
        learner.give_label("spam", mail, "training", tenant="a", tenant_only=True)
    samples = learner.processor.ledger.samples
    assert samples.get_pool(tenant_hash("a"), LabelSource.SELF, HAM)
    for mail in generate_mails("ham", 20, TRAINING_SEED):
        learner.give_label("forget", mail, "training")
    assert not samples.get_pool(tenant_hash("a"), LabelSource.SELF, HAM)


def test_one_label_for_a_tenant_alone_does_not_keep_its_later_labels_out_of_the_shared_counts():
    learner = InMemoryLearner(0)
    learner.give_label("ham", create_issue(), "ann", tenant="a", tenant_only=True)
    learner.give_label("ham", create_issue(), "ann", tenant="a")
    assert learner.model.labels == [1, 0]


def test_a_textbook_model_has_no_layers():
    learner = InMemoryLearner(training_count=5, kind="multinomial")
    assert (
        learner.give_label("spam", create_issue(), "training", tenant="a", tenant_only=True).result
        == "excluded"
    )
    learner.give_label("spam", create_issue(), "ann", tenant="a")
    plain = InMemoryLearner(training_count=5, kind="multinomial")
    plain.give_label("spam", ParsedMail(b"", b"", learner.journal[11]), None)
    mails = generate_mails("ham", 5)
    assert (classify_mails(learner, mails, "a").scores == classify_mails(plain, mails).scores).all()


def test_forgetting_a_tenants_labels_leaves_nothing():
    learner = InMemoryLearner(training_count=0)
    given = [
        ("spam", create_issue(), {}),
        ("ham", create_issue(), {}),
        ("spam", create_issue(), {"tenant_only": True}),
    ]
    for label, mail, fields in given:
        learner.give_label(label, mail, "ann", tenant="a", **fields)
    assert learner.model.size_of(learner.model.settings.layer_buckets)
    learner.restart()
    for _, mail, _ in given:
        learner.give_label("forget", mail, "ann", tenant="a")
    assert (learner.model.digest, learner.model.state) == (0, Model(learner.model.settings).state)


def test_a_tenant_that_floods_crowds_out_neither_the_shared_tokens_nor_another_tenants():
    model, rng = Model(ModelSettings(max_tokens=10_000)), np.random.default_rng(1)

    def new_mail():
        return Tokens.join([rng.integers(0, 2**64, 500, np.uint64)])

    shared, layer_mail, small, flood = (
        new_mail(),
        new_mail(),
        tenant_hash("small"),
        tenant_hash("flood"),
    )

    def compute_scores():
        pairs = (shared, 0), (layer_mail, small)
        return [model.compute_log_odds(mail, layer)[0, SPAM] for mail, layer in pairs]

    model.add_weight(shared, SPAM, 100)
    for _ in range(30):
        model.add_weight(new_mail(), HAM, 5000, flood)
    model.add_weight(layer_mail, SPAM, 10, small)
    before = compute_scores()
    for _ in range(100):
        model.add_weight(new_mail(), HAM, 5000, flood)

    assert model.size_of(model.settings.layer_buckets) == 7500
    assert compute_scores() == before
    assert before[1] > model.compute_log_odds(layer_mail)[0, SPAM]


def test_a_vote_from_before_tenants_is_changed_by_its_own_tenant_alone(untrained):
    first, second = create_issue(), create_issue()
    for mail in (first, second):
        untrained.give_label("spam", mail, "admin", tenant="a", keyed_by_tenant=False)

    assert untrained.give_label("forget", first, "admin", tenant="b").result == "no_vote"
    assert untrained.give_label("forget", first, "admin", tenant="a").result == "forgotten"
    assert untrained.give_label("forget", second, "admin").result == "forgotten"
    assert untrained.model.labels == [0, 0]
