import numpy as np
import pytest
from sklearn.naive_bayes import BernoulliNB, MultinomialNB

from hamstream.model.model import posterior
from hamstream.model.textbook import log_joint
from tests.support.words import THREE, classify, new_model, revert_label, teach

SHOP = {"half": (7, 30), "price": (8, 20), "mug": (5, 60), "hot": (3, 80), "coffee": (5, 50)}


def unsmoothed_bernoulli(counts):
    """10 spam and 90 ham, of which `counts` says how many had each word."""
    model = new_model(kind="bernoulli", smoothing=0)
    for cls, column, mails in ((1, 0, 10), (0, 1, 90)):
        for n in range(mails):
            teach(model, " ".join(word for word, had in counts.items() if n < had[column]), cls)
    return model


def test_bernoulli_counts_absent_words_as_in_the_worked_example():
    classified = classify(unsmoothed_bernoulli(SHOP), "half price mug")
    assert classified.probabilities[0, 1] == pytest.approx(0.81702, abs=5e-6)
    assert np.exp(classified.scores[0]) * 9 == pytest.approx(0.098 / 0.0024387, rel=1e-4)


def test_bernoulli_with_one_word_is_bayes_rule():
    model = unsmoothed_bernoulli({"mug": SHOP["mug"]})
    assert classify(model, "mug").probabilities[0, 1] == pytest.approx(1 / 13)


def test_multinomial_counts_repeats_as_in_the_worked_example():
    terms = np.log([[0.1, 0.7], [0.2, 0.8]]) * [[1], [2]]
    evidence = log_joint(np.log([0.8, 0.2]), terms, np.array([0, 2]))
    assert posterior(evidence, 0.0, 1.0)[1][0, 1] == pytest.approx(0.96552, abs=5e-6)


@pytest.mark.parametrize("smoothing", [1.0, 0.25])
@pytest.mark.parametrize("classes", [THREE[:2], THREE])
@pytest.mark.parametrize(
    ("kind", "reference"), [("bernoulli", BernoulliNB), ("multinomial", MultinomialNB)]
)
def test_agrees_with_scikit_learn(kind, reference, classes, smoothing):
    rng = np.random.default_rng(7)
    labels = rng.integers(len(classes), size=240)
    repeats = rng.poisson(rng.uniform(0.1, 0.7, (len(classes), 40))[labels])
    texts = [" ".join(f"w{word} " * n for word, n in enumerate(row)) for row in repeats]
    model = new_model(kind=kind, classes=classes, smoothing=smoothing)
    for words, cls in zip(texts[:200], labels, strict=False):
        teach(model, words, cls)
    # A label that is taken back must leave no trace in the sums over the vocabulary.
    revert_label(model, "w1 gone", 1, teach(model, "w1 gone", 1))

    expected = reference(alpha=smoothing).fit(repeats[:200], labels[:200])
    found = classify(model, *(f"{words} unknown" for words in texts[200:])).probabilities
    np.testing.assert_allclose(found, expected.predict_proba(repeats[200:]), rtol=1e-9)


@pytest.mark.parametrize("kind", ["bernoulli", "multinomial"])
def test_scores_are_finite_without_smoothing_or_labels_of_a_class(kind):
    model = new_model(kind=kind, smoothing=0)
    teach(model, "offer", 1)
    assert np.isfinite(classify(model, "offer", "other", "").scores).all()
