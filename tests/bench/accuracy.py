"""The figures of docs/accuracy.md on any corpus: python -m tests.bench.accuracy INDEX [RUN...]

Each run scores, then learns, every mail with a new model and the default settings. The `frozen`
runs learn the mails before --skip and only score the rest. Runs are always measured against the
true labels, whatever the simulated users said. disguises.py measures spam in disguise.
"""

import copy
import functools
import random
import re
import struct
from collections import Counter
from pathlib import Path

import click
import numpy as np

from hamstream.cli.output import json_option, say_json, say_table
from hamstream.evaluation.measures import summarize
from hamstream.evaluation.users import Mail, Operator
from hamstream.mail import parsed
from hamstream.mail.batches import Mails
from hamstream.mail.journal import TRAINING
from hamstream.mail.tokens import tokenize
from hamstream.model.model import HAM, UNSURE
from hamstream.model.settings import Thresholds
from tests.bench import filters

SPAM = 1
LOPSIDED_RATIO = 100
PADDING_WORDS = 300
PADDING_VOCABULARY = 3000
WORD = rb"\b[a-z]{3,12}\b"


class Corpus(filters.Corpus):
    def of(self, cls):
        return [i for i, truth in enumerate(self.truths) if truth == cls]

    @functools.cached_property
    def list_ham(self):
        headers = "list-id", "list-unsubscribe", "mailing-list"
        return {i for i in self.of(HAM) if any(parsed.header_values(self.mails[i], *headers))}

    def commoner_in_ham(self, pattern, mails=None):
        """Matches in the first mails' text that far more ham has than spam, commonest first."""
        seen = Counter(), Counter()
        for mail, truth in zip(self.mails[:mails], self.truths[:mails], strict=True):
            text = b" ".join(part for kind, part in parsed.sections(mail) if kind == parsed.TEXT)
            seen[truth].update(sorted(set(re.findall(pattern, text[:4000]))))
        common = (word for word, n in seen[HAM].most_common() if n > 2 * seen[SPAM][word])
        return list(common)[:PADDING_VOCABULARY]

    @functools.cached_property
    def padded(self):
        """The tokens when each spam's text ends with words that are far commoner in ham."""
        words, rng = self.commoner_in_ham(WORD), random.Random(0)
        mails = list(self.mails)
        for i in self.of(SPAM):
            chosen = rng.sample(words, min(PADDING_WORDS, len(words)))
            mails[i] = append_text(mails[i], b" " + b" ".join(chosen))
        return tokenize(Mails.join(mails))


def append_text(mail, words):
    sections = list(parsed.sections(mail))
    texts = parsed.TEXT, parsed.HTML
    if not any(kind in texts for kind, _ in sections):
        sections.append((parsed.TEXT, b""))
    sections = [(kind, part + words * (kind in texts)) for kind, part in sections]
    return mail[:4] + b"".join(struct.pack("<BI", k, len(part)) + part for k, part in sections)


class Selective(Operator):
    """Labels only these mails."""

    def __init__(self, places):
        super().__init__()
        self._places = places

    def see(self, mail, verdict):
        return super().see(mail, verdict) if mail.place in self._places else True


class DislikingLists(Operator):
    """A user calls this share of the list mail spam, after the operator has called it ham."""

    def __init__(self, corpus, share):
        super().__init__()
        self._lists, self._share = corpus.list_ham, share

    def see(self, mail, verdict):
        if mail.place in self._lists and self._random.random() < self._share:
            self._report(mail, 2, SPAM, "user")
        return super().see(mail, verdict)


class Unpadded(Operator):
    def __init__(self, corpus):
        super().__init__()
        self._corpus = corpus

    def see(self, mail, verdict):
        return super().see(mail._replace(batch=self._corpus.tokens), verdict)


def run(corpus, users=None, tokens=None, **settings):
    corpus = copy.copy(corpus)
    corpus.tokens = tokens or corpus.tokens
    return filters.simulate(corpus, users or Operator(), **settings)


def lopsided(corpus, rare):
    candidates = corpus.of(rare)
    wanted = (len(corpus.truths) - len(candidates)) // LOPSIDED_RATIO
    kept = random.Random(0).sample(candidates, min(wanted, len(candidates)))
    return run(corpus, Selective({*kept, *corpus.of(1 - rare)}))


RUNS = {
    "default": run,
    **{
        f"wrong-labels-{seed}": lambda corpus, seed=seed: run(
            corpus, Operator(wrong=0.05, seed=seed)
        )
        for seed in range(3)
    },
    "delay-500": lambda corpus: run(corpus, Operator(delay=500)),
    "only-mistakes": lambda corpus: run(corpus, Operator(only_mistakes=True)),
    "few-ham-labels": functools.partial(lopsided, rare=HAM),
    "few-spam-labels": functools.partial(lopsided, rare=SPAM),
    "tenth-of-lists-called-spam": lambda corpus: run(corpus, DislikingLists(corpus, 0.1)),
    "all-lists-called-spam": lambda corpus: run(corpus, DislikingLists(corpus, 1)),
    "padding": lambda corpus: run(corpus, tokens=corpus.padded),
    "padding-never-learned": lambda corpus: run(corpus, Unpadded(corpus), corpus.padded),
    "max-tokens-200000": functools.partial(run, max_tokens=200_000),
    "max-tokens-20000": functools.partial(run, max_tokens=20_000),
    "bernoulli": functools.partial(run, kind="bernoulli"),
    "multinomial": functools.partial(run, kind="multinomial"),
}


# Sort keys for the mails to train on, from a mail's class and how far into its class it comes.
ORDERS = {
    "frozen": lambda cls, share: 0,
    "frozen-mixed": lambda cls, share: share,
    "frozen-ham-first": lambda cls, share: cls,
    "frozen-spam-first": lambda cls, share: -cls,
}


def measure_frozen(corpus, name, skip):
    simulation, truths, keys = filters.MemoryFilter().simulation, corpus.truths, {}
    for cls in (HAM, SPAM):
        mails = [i for i in corpus.of(cls) if i < skip]
        keys |= {i: ORDERS[name](cls, n / len(mails)) for n, i in enumerate(mails)}
    for i in sorted(range(skip), key=keys.get):
        simulation.give(
            Mail(i, corpus.tokens, i, corpus.fingerprints[i], truths[i]), truths[i], TRAINING
        )
    verdicts = simulation.model.classify(corpus.tokens, Thresholds()).labels[skip:]
    row = {"run": name}
    for cls, truth in enumerate(("ham", "spam")):
        given = verdicts[np.array(truths[skip:]) == cls]
        for verdict, called in ((HAM, "ham"), (UNSURE, "unsure"), (SPAM, "spam")):
            row[f"{truth} called {called}"] = 100 * float((given == verdict).mean())
    return row


def measure(corpus, name, skip):
    simulation = RUNS[name](corpus)
    whole, later = summarize(simulation.finish()), summarize(simulation.finish().between(skip))
    return {
        "run": name,
        "(1-ROCA)%": whole.one_minus_roca_percent,
        "missed at 0.1": whole.missed_at_tenth,
        "ham lost": later.ham_lost_percent,
        "spam missed": later.spam_missed_percent,
        "unsure": later.unsure_percent,
        "log loss": later.log_loss,
        "calibration": later.calibration_error_percent,
        "tokens": simulation.model.tokens,
        "changed a mail": round(simulation.changed_tokens / len(corpus.truths)),
    }


@click.command()
@click.argument("index", type=click.Path(path_type=Path))
@click.argument("runs", nargs=-1, type=click.Choice([*RUNS, *ORDERS]))
@click.option("--skip", default=0, help="Measure `ham lost` to `calibration` after this many.")
@json_option
def main(index, runs, skip, as_json):
    corpus = Corpus(index)
    skip = int(np.clip(skip, 0, len(corpus.truths) - 1))
    for known, method in ((RUNS, measure), (ORDERS, measure_frozen)):
        rows = [method(corpus, name, skip) for name in runs or known if name in known]
        if as_json:
            say_json(*rows)
        elif rows:
            say_table(list(rows[0]), [list(row.values()) for row in rows])


if __name__ == "__main__":
    main()
