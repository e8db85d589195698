import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deploy.local import mailgen
from hamstream.learning.processor import LabelProcessor
from hamstream.mail.journal import JOURNAL_FORMAT, Label
from hamstream.mail.mime import parse
from hamstream.mail.tokens import tokenize
from hamstream.model.catalog import Definition
from hamstream.model.model import Model
from hamstream.model.settings import ModelSettings, Thresholds

PAST = 60
rng = random.Random(1)
MAILS = [(mailgen.ham, mailgen.spam)[n % 2](rng) for n in range(PAST)]
MAILS += [make(rng) for make in (mailgen.ham, mailgen.spam, mailgen.campaign)]

kinds = st.sampled_from(["weighted", "bernoulli", "multinomial"])
mails = st.integers(PAST, len(MAILS) - 1)
labels = st.sampled_from(["ham", "spam", "forget"])


class Ledger:
    """A model that has learned a little, with its votes in memory."""

    tokens = None

    def __init__(self, kind="weighted", excluded=(), **settings):
        Ledger.tokens = Ledger.tokens or tokenize(parse(MAILS))
        settings = ModelSettings(kind=kind, max_tokens=50_000, **settings)
        self.model, self.journal = Model(settings), {}
        self.processor = LabelProcessor(
            Definition.new("m", settings, excluded_reporters=excluded), self.model
        )
        for n in range(PAST):
            self.say(("ham", "spam")[n % 2], n, 0)

    def say(self, name, mail, time_ms, reporter=None, order=0):
        offset = len(self.journal)
        self.journal[offset] = self.tokens.of(mail)
        label = Label(JOURNAL_FORMAT, name, time_ms, order, b"%16d" % mail, b"", reporter)
        return self.processor.apply(label, offset, self.journal).result

    @property
    def counts(self):
        return self.model.digest, self.model.state

    def score(self, mail):
        return self.model.classify(self.tokens, Thresholds()).scores[mail]


@given(
    kinds,
    mails,
    st.lists(labels, min_size=1, max_size=6).flatmap(
        lambda it: st.permutations(list(enumerate(it)))
    ),
)
def test_in_any_order_of_arrival_only_the_latest_label_counts(kind, mail, said):
    ledger, alone = Ledger(kind), Ledger(kind)
    for time_ms, label in said:
        ledger.say(label, mail, time_ms)
    if (latest := max(said)[1]) != "forget":
        alone.say(latest, mail, 0)
    assert ledger.model.state == alone.model.state
    if kind == "weighted":  # replay has changed other samples' weights, but not this mail's
        hashes = Ledger.tokens.of(mail).hashes.tolist()
        ham_count, spam_count = min(map(ledger.model.counts, hashes), key=sum)
        assert (latest == "ham" or not ham_count, latest == "spam" or not spam_count) == (
            True,
            True,
        )
    else:
        assert ledger.counts == alone.counts


@given(
    kinds,
    st.lists(st.tuples(labels, mails, st.sampled_from([None, "a", "b"])), max_size=8),
    st.integers(0, 8),
)
def test_feedback_that_is_read_again_after_a_crash_changes_no_count(kind, said, since):
    ledger = Ledger(kind)
    for order, (label, mail, reporter) in enumerate(said):
        ledger.say(label, mail, 5, reporter, order)
    before = ledger.counts
    for order, (label, mail, reporter) in list(enumerate(said))[since:]:
        assert ledger.say(label, mail, 5, reporter, order) in ("repeat", "outdated")
    assert ledger.counts == before


def test_each_label_gets_its_outcome():
    ledger = Ledger(excluded=("poisoner",))
    said = [
        ("spam", 10),
        ("spam", 30),
        ("ham", 20),
        ("ham", 40),
        ("forget", 60),
        ("spam", 50),
        ("spam", 70),
    ]
    results = ["learned", "repeat", "outdated", "relabelled", "forgotten", "outdated", "learned"]
    assert [ledger.say(label, PAST, time_ms) for label, time_ms in said] == results
    before = ledger.counts
    assert ledger.say("ham", PAST, 80, "poisoner") == "excluded"
    assert ledger.say("forget", PAST, 80, "other") == "no_vote"
    assert ledger.say("phishing", PAST, 80) == "refused"
    assert ledger.counts == before


@pytest.mark.parametrize("kind", ["weighted", "bernoulli", "multinomial"])
def test_many_reporters_add_up_and_one_dissenter_does_not_undo_them(kind):
    ledger, campaign = Ledger(kind), len(MAILS) - 1
    scores = [ledger.score(campaign)]
    for reporter in range(12):
        ledger.say("spam", campaign, 1, f"user-{reporter}")
        scores.append(ledger.score(campaign))
    assert scores[0] < min(scores[1:])
    assert kind == "weighted" or scores == sorted(set(scores))  # a target margin bounds that kind
    ledger.say("ham", campaign, 2, "dissenter")
    assert ledger.score(campaign) > max(0, scores[0])


@pytest.mark.parametrize(("between", "result"), [(2, "relabelled"), (3, "learned")])
def test_a_label_older_than_the_ledger_is_final(between, result):
    ledger = Ledger(ledger_size=3)
    ledger.say("spam", PAST, 1)
    for n in range(between):
        ledger.say("ham", PAST + 1, 1, f"user-{n}")
    assert ledger.say("ham", PAST, 2) == result
