import itertools

import numpy as np
import pytest

from hamstream.engine.decisions import DECIDED_BY, Batch, decide
from hamstream.mail.events import Event
from hamstream.mail.mime import parse
from hamstream.model import rule_table
from hamstream.model.model import UNSURE, Classification, Model, posterior
from hamstream.model.rule_input import new_rule
from hamstream.model.rule_table import RuleTable
from hamstream.model.rules import RuleChange, TenantThresholds
from hamstream.model.settings import ModelSettings, Thresholds

SENDER, DEFAULT = "bob@mail.shop.example", Thresholds()
LABELS = ["ham", "spam", "phishing", "unsure"]
EVIDENCE = {"ham": [9, 0, 1], "unsure": [1, 0, 1], "spam": [0, 9, 1]}  # else phishing is likelier
ALLOWED, BLOCKED = ("ham", "rule"), ("phishing", "rule")
NO_VOTES = Model(ModelSettings(max_tokens=100)).sender_votes


def table(*values):
    return RuleTable(["mx"], [RuleChange.to(value) for value in values])


def judge(evidence, thresholds=DEFAULT):
    judged = posterior(np.array(evidence, float), thresholds.ham, thresholds.spam)
    return Classification(*judged, np.ones(len(evidence), bool), np.zeros(len(evidence), bool))


def event(sender=SENDER, tenant="acme", recipient="Ann", verified=False):
    results = f"Authentication-Results: mx; dmarc=pass header.from={sender}\n" * verified
    return Event("", f"{results}From: {sender}\n\nhi".encode(), tenant=tenant, recipient=recipient)


def batch_of(events):
    return Batch(events, parse([it.raw for it in events]))


def verdict(rules, score="unsure", **fields):
    """Of a mail between two others, which no rule matches."""
    other = event("", None, ["x", "y"])
    batch, judged = batch_of([other, event(**fields), other]), judge([EVIDENCE[score]] * 3)
    labels, deciders = decide(batch, judged, DEFAULT, NO_VOTES, rules)
    assert labels[0] == labels[2] == judged.labels[0]
    return LABELS[labels[1]], DECIDED_BY[deciders[1]]


def test_the_narrower_scope_wins_and_then_the_narrower_sender():
    scopes = ("acme", "ann"), (None, "ann"), ("acme", None), (None, None)
    senders = SENDER, "@mail.shop.example", "@shop.example", "@example"
    ranked = [(sender, *scope) for scope in scopes for sender in senders]
    for first, second in itertools.combinations(ranked, 2):
        allow_first = table(new_rule("allow", *first, True), new_rule("block", *second))
        block_first = table(new_rule("block", *first), new_rule("allow", *second, True))
        assert (verdict(allow_first), verdict(block_first)) == (ALLOWED, BLOCKED)


@pytest.mark.parametrize(
    "fields",
    [{"tenant": "Acme"}, {"tenant": None}, {"recipient": "x"}, {"sender": "a@myshop.example"}],
)
def test_a_rule_holds_for_nobody_else(fields):
    rules = table(new_rule("block", "@shop.example", "acme", "ann"))
    assert verdict(rules, **fields) == ("unsure", None)


def test_an_allow_rule_that_does_not_hold_is_passed_over():
    allow, block = new_rule("allow", SENDER), new_rule("block", "@shop.example")
    assert verdict(table(allow, block), verified=True) == ALLOWED
    assert verdict(table(allow, block)) == BLOCKED
    assert verdict(table(allow), "spam") == ("spam", None)


def test_never_junk_changes_only_junk_that_no_narrower_rule_decided():
    never = new_rule("never-junk", recipient="ann")
    found = [verdict(table(never), score, sender="") for score in EVIDENCE]
    assert found == [("ham", None), ("unsure", None), ALLOWED]
    assert verdict(table(never, new_rule("block", SENDER, "acme"))) == ALLOWED
    assert verdict(table(never, new_rule("allow", SENDER)), verified=True) == ALLOWED
    assert verdict(table(never, new_rule("block", "@example", None, "ann"))) == BLOCKED


@pytest.mark.parametrize(
    ("score", "recipients", "expected"),
    [
        ("spam", ["blocks", "allows", "other"], ALLOWED),
        ("unsure", ["other", "allows"], ALLOWED),
        ("ham", ["allows", "other"], ("ham", None)),
        ("unsure", ["blocks", "other"], ("unsure", None)),
        ("spam", ["blocks", "other"], ("spam", None)),
        ("ham", ["blocks", "BLOCKS"], BLOCKED),
    ],
)
def test_several_recipients_get_the_mildest_verdict(score, recipients, expected):
    rules = table(*(new_rule(it, SENDER, None, f"{it}s", True) for it in ("allow", "block")))
    assert verdict(rules, score, recipient=recipients) == expected


@pytest.mark.parametrize("address", ["a@bücher.example", "A@xn--bcher-kva.example"])
def test_both_spellings_of_a_domain_match(address):
    rules = table(new_rule("block", "@Bücher.example", None, "a@bücher.example"))
    assert verdict(rules, sender=address, recipient=address) == BLOCKED


def test_a_table_follows_changes_among_many_rules():
    rules = table(*(new_rule("block", f"{n}@shop.example") for n in range(3000)))
    batch = batch_of([event(f"{n}@shop.example") for n in range(6000)])
    judged = judge([EVIDENCE["unsure"]] * 6000)
    expected = [2] * 3000 + [UNSURE] * 3000
    assert decide(batch, judged, DEFAULT, NO_VOTES, rules).labels.tolist() == expected
    one, two = (new_rule("allow", f"{n}@shop.example", unverified=True) for n in (1, 2))
    rules.add([RuleChange.to(one), RuleChange.to(two), RuleChange(one.key)])
    expected[1:3] = UNSURE, 0
    assert decide(batch, judged, DEFAULT, NO_VOTES, rules).labels.tolist() == expected


def test_changes_that_come_in_many_pieces_are_merged_once(monkeypatch):
    rules, merges, merged = table(), [], rule_table._Merged
    monkeypatch.setattr(rule_table, "_Merged", lambda it: merges.append(len(it)) or merged(it))
    for sender in (SENDER, *(f"@{n}.example" for n in range(99))):
        rules.add([RuleChange.to(new_rule("block", sender))])
    rules.add([RuleChange(new_rule("block", "@7.example").key)])
    assert verdict(rules) == BLOCKED
    assert verdict(rules, sender="a@7.example") == ("unsure", None)
    assert merges == [99]


def test_a_tenants_thresholds_give_the_labels_that_the_setting_would():
    evidence = np.random.default_rng(1).normal(0, 4, (200, 3))
    batch = batch_of([event(tenant=("acme", "other")[i % 2]) for i in range(200)])
    judged = judge(evidence)
    edges = (1 / (1 + np.exp(-judged.scores[::2]))).tolist()
    cases = [{"ham": it, "spam": 1.0} for it in edges] + [{"ham": 0.0, "spam": it} for it in edges]
    for own in [*cases, {"ham": 0.5}, {"spam": 0.5}]:
        rules = table(TenantThresholds("acme", **own))
        labels, deciders = decide(batch, judged, DEFAULT, NO_VOTES, rules)
        assert (labels[::2] == judge(evidence, Thresholds(**own)).labels[::2]).all()
        assert (labels[1::2] == judged.labels[1::2]).all()
        assert not deciders.any()


def test_an_untrained_model_leaves_all_to_the_rules():
    judged = judge([EVIDENCE["spam"]] * 2)._replace(
        labels=np.full(2, UNSURE), trained=np.zeros(2, bool)
    )
    rules = table(TenantThresholds("acme", spam=0.5), new_rule("block", SENDER))
    labels, _ = decide(batch_of([event(), event("a@b")]), judged, DEFAULT, NO_VOTES, rules)
    assert labels.tolist() == [1, UNSURE]


def test_plain_mail_costs_no_look_at_its_sender():
    batch = batch_of([event(tenant=None, recipient=None)])
    decide(batch, judge([EVIDENCE["ham"]]), DEFAULT, NO_VOTES, table())
    assert not vars(batch).keys() & {"deliveries", "senders"}
