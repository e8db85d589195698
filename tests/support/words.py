"""Tokens and models made from plain words, so that tests of the models need no mail."""

import random
from collections import Counter

import numpy as np
from xxhash import xxh3_64_intdigest

from hamstream.mail.batches import Tokens
from hamstream.model.model import Model
from hamstream.model.settings import ModelSettings, Thresholds

KINDS = ("weighted", "bernoulli", "multinomial")
THREE = ("ham", "spam", "phishing")


def hashed(word):
    return xxh3_64_intdigest(word.encode())


def tokens_of(*texts):
    mails = [Counter(text.split()) for text in texts]
    return Tokens(
        np.array([hashed(word) for mail in mails for word in mail], np.uint64),
        np.array([repeats for mail in mails for repeats in mail.values()], np.uint16),
        np.cumsum([0, *map(len, mails)]),
    )


def text(rng, cls):
    """Words that all mail has, words that its class prefers, and one that no other mail has."""
    words = [f"common{rng.randrange(60)}" for _ in range(40)]
    words += [f"class{cls}-{rng.randrange(60)}" for _ in range(20)]
    return " ".join([*rng.sample(words, len(words)), f"once{rng.getrandbits(48)}"])


def new_model(**settings):
    return Model(ModelSettings(**{"max_tokens": 20_000, **settings}))


def trained(labels=300, seed=0, **settings):
    model, rng = new_model(**settings), random.Random(seed)
    for n in range(labels):
        cls = n % len(model.labels)
        teach(model, text(rng, cls), cls)
    return model


def teach(model, words, class_index):
    """Add a label with a constant weight, and return that weight."""
    weight = 100 if model.is_weighted else 1
    model.add_weight(tokens_of(words), class_index, weight)
    model.add_label_count(class_index, 1, is_trusted=True)
    return weight


def revert_label(model, words, class_index, weight):
    model.add_weight(tokens_of(words), class_index, -weight)
    model.add_label_count(class_index, -1, is_trusted=True)


def classify(model, *texts, **thresholds):
    return model.classify(tokens_of(*texts), Thresholds(**thresholds))


def score(model, words):
    return float(classify(model, words).scores[0])
