import random
import weakref

import numpy as np
import pytest

from hamstream.model.model import UNSURE, posterior
from hamstream.model.settings import ModelSettings, Thresholds
from tests.support.words import (
    KINDS,
    THREE,
    classify,
    hashed,
    new_model,
    revert_label,
    score,
    teach,
    text,
    tokens_of,
    trained,
)

each_kind = pytest.mark.parametrize("kind", KINDS)


def texts(classes, seed=1):
    rng = random.Random(seed)
    return [text(rng, cls) for cls in classes]


@each_kind
@pytest.mark.parametrize("classes", [THREE[:2], THREE])
def test_each_class_gets_its_own_label(kind, classes):
    truths = [*range(len(classes))] * 10
    classified = classify(trained(kind=kind, classes=classes), *texts(truths))
    assert classified.labels.tolist() == truths
    ham, others = classified.probabilities[:, 0], classified.probabilities[:, 1:].sum(axis=1)
    np.testing.assert_allclose(ham + others, 1)
    np.testing.assert_allclose(classified.scores, np.log(others / ham))


def test_every_verdict_is_unsure_until_each_class_has_enough_labels():
    young = classify(trained(labels=99), *texts([0, 1]))
    assert (young.trained.any(), young.labels.tolist()) == (False, [UNSURE, UNSURE])
    assert young.scores[0] < 0 < young.scores[1]
    assert classify(trained(labels=100), "").trained.all()


@pytest.mark.parametrize(
    ("ham_count", "spam_count", "expected"),
    [(250, 10, True), (249, 49, False), (5000, 9, False), (49, 5000, False)],
)
def test_a_surplus_of_ham_labels_lets_a_fifth_of_the_spam_labels_suffice(
    ham_count, spam_count, expected
):
    model = new_model()
    model.add_label_count(0, ham_count, is_trusted=True)
    model.add_label_count(1, spam_count, is_trusted=True)
    assert classify(model, "").trained[0] == expected


def test_thresholds_bound_the_probability_of_not_being_ham():
    chances = np.array([[0.95, 0.03, 0.02], [0.5, 0.4, 0.1], [0.01, 0.44, 0.55], [0.01, 0.6, 0.39]])
    assert posterior(np.log(chances), 0.1, 0.98)[2].tolist() == [0, UNSURE, 2, 1]
    assert posterior(np.log(chances), 0.01, 0.4)[2].tolist() == [UNSURE, 1, 2, 1]


@each_kind
def test_a_score_has_the_same_bits_in_any_batch(kind):
    model, mails = trained(kind=kind), ["", *texts([0, 1] * 5), " ".join(texts([0, 1] * 9)), ""]
    assert classify(model, *mails).scores.tolist() == [score(model, mail) for mail in mails]
    assert classify(model).probabilities.shape == (0, 2)


@each_kind
def test_clues_are_the_strongest_tokens_and_add_up_to_the_score(kind):
    model, mails = trained(kind=kind), texts([0, 1])
    tokens = tokens_of(*mails)
    places, weights, offsets = model.classify(tokens, Thresholds(), clues=5).clues
    everything = model.classify(tokens, Thresholds(), clues=1000).clues
    second = everything.weights[everything.offsets[1] :].tolist()

    assert offsets.tolist() == [0, 5, 10]
    assert weights[5:].tolist() == sorted(second, key=abs, reverse=True)[:5]
    spammy = {hashed(f"class1-{n}") for n in range(60)}
    positions = places + tokens.offsets[:2].repeat(5)
    assert [int(it) in spammy for it in tokens.hashes[positions]] == [False] * 5 + [True] * 5
    # With every token shown, the rest is only what any mail starts from.
    assert score(model, mails[1]) - sum(second) == pytest.approx(score(model, ""))


@each_kind
def test_a_word_has_counts_and_a_weight(kind):
    model = trained(kind=kind)
    step = teach(model, "novel", 1)
    assert model.counts(hashed("novel")) == [0, step]
    assert model.weight(hashed("novel")) > 0 > model.weight(hashed("class0-1"))
    assert (model.counts(hashed("unseen")), model.weight(hashed("unseen"))) == ([0, 0], 0)


@each_kind
def test_a_label_against_the_prediction_moves_the_score(kind):
    model, (ham,) = trained(kind=kind), texts([0])
    before = score(model, ham)
    assert before < 0
    teach(model, ham, 1)
    assert score(model, ham) > before


@each_kind
@pytest.mark.parametrize("mail", ["", "novel novel", *texts([0, 1])])
def test_a_corrected_label_equals_the_right_one_alone(kind, mail):
    corrected, direct = trained(60, kind=kind), trained(60, kind=kind)
    revert_label(corrected, mail, 1, teach(corrected, mail, 1))
    assert (corrected.digest, corrected.state) == (direct.digest, direct.state)
    assert teach(corrected, mail, 0) == teach(direct, mail, 0)
    assert (corrected.digest, corrected.tokens) == (direct.digest, direct.tokens)


@each_kind
def test_taking_back_stops_at_zero(kind):
    model = new_model(kind=kind)
    weight = teach(model, "one two", 1)
    for _ in range(2):
        revert_label(model, "one two", 1, weight)
    assert (model.tokens, model.digest, model.state) == (0, 0, new_model(kind=kind).state)


@each_kind
def test_a_copy_scores_and_learns_like_the_original(kind):
    model, copy, mails = trained(kind=kind), new_model(kind=kind), texts([0, 1])
    classify(copy, *mails)
    copy.apply(model.take_changes())
    copy.state = model.state
    assert classify(copy, *mails).scores.tolist() == classify(model, *mails).scores.tolist()
    assert teach(copy, mails[0], 1) == teach(model, mails[0], 1)
    assert (copy.labels, copy.digest) == ([150, 151], model.digest)


def test_the_state_of_another_model_is_refused():
    with pytest.raises(ValueError, match="not the state"):
        new_model().state = new_model(classes=THREE).state


@pytest.mark.parametrize(
    "classes",
    [("ham",), ("spam", "ham"), ("ham", "ham"), ("ham", "Spam"), ("ham", "unsure"), ("ham", "")],
)
def test_unusable_classes_are_refused(classes):
    with pytest.raises(ValueError, match="class"):
        ModelSettings(classes=classes)


def test_crossed_thresholds_are_refused():
    with pytest.raises(ValueError, match="cannot be above"):
        Thresholds(ham=0.9, spam=0.5)


@each_kind
def test_a_replaced_model_frees_its_table_at_once(kind):
    model = new_model(kind=kind)
    cells = weakref.ref(model._table.cells)
    del model
    assert cells() is None
