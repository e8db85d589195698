import numpy as np

from hamstream.mail.batches import Tokens
from hamstream.model.hashed_counts import HashedCounts
from hamstream.model.parameters import DEFAULT_PARAMETERS
from tests.support.words import THREE, new_model, score, teach, tokens_of, trained

HAM, SPAM = 0, 1


def test_unfamiliar_mail_leans_to_the_class_with_fewer_trusted_labels():
    scores = []
    for ham_count, spam_count in (50, 2000), (2000, 2000), (2000, 50):
        model = new_model()
        model.add_label_count(HAM, ham_count, is_trusted=True)
        model.add_label_count(SPAM, spam_count, is_trusted=True)
        scores.append(score(model, "unknown"))
    assert scores[0] < -1 < scores[1] == 0 < 0.5 < scores[2]


def test_hashed_counts_score_as_the_model_does_and_keep_salts_apart():
    model, counts = new_model(classes=THREE), HashedCounts(3, DEFAULT_PARAMETERS)
    for class_index, words in enumerate(["one two", "two three", "three four"]):
        model.add_weight(tokens_of(words), class_index, 500)
        counts.add_weight(tokens_of(words).hashes, class_index, 500, salt=7)
    mails = Tokens.join([tokens_of(words).hashes for words in ("one three", "", "four two")])
    assert counts.compute_log_odds(mails, 7).tolist() == model.compute_log_odds(mails).tolist()
    assert not counts.compute_log_odds(mails, 0).any()


def test_words_at_the_end_of_a_long_mail_count_less():
    model, filler = trained(), " ".join(f"unknown{n}" for n in range(300))
    early, late = score(model, f"class0-1 {filler}"), score(model, f"{filler} class0-1")
    assert early < 1.3 * late < 0


def test_the_largest_counts_give_a_finite_score_of_the_right_sign():
    model = new_model()
    teach(model, "word", SPAM)
    head = model.take_changes()[:10]
    model.apply(head + b"\6\0\xff\xff\xff\xff\x0f")
    assert 10 < score(model, "word") < np.inf
