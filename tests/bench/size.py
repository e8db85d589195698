"""Memory, start-up and scoring speed with a model that is full."""

import itertools
import time

import psutil

from tests.bench import mails
from tests.bench.rig import row, spread, table


def size(rig, corpus, heavy):
    header = "Redis bytes a token: counts", "all keys", "scorer MB", "s to ready", "µs a mail"
    table("A full model", "tokens", *header)
    for max_tokens in (2_000_000, 20_000_000):
        with rig.deployment(model_max_tokens=max_tokens) as ours:
            tokens = _fill(rig, ours, corpus, max_tokens)
            used = {
                key: rig.client.memory_usage(key, samples=0)
                for key in rig.client.scan_iter(count=10_000)
            }
            counts = sum(size for key, size in used.items() if key.rpartition(b"}:")[2].isdigit())
            starts, resident, micros = [], [], []
            for _ in range(rig.repeats):
                start = time.monotonic()
                scorer = ours.start("scorer")
                starts.append(time.monotonic() - start)
                values = mails.events(mails.raws(corpus.unseen))
                micros.append(1e6 / rig.drain(ours, scorer, "events", values, "scorer").rate)
                resident.append(psutil.Process(scorer.process.pid).memory_info().rss / 1e6)
                scorer.stop()
            per_token = (f"{total / tokens:.1f}" for total in (counts, sum(used.values())))
            row(f"{tokens:,}", *per_token, spread(resident), spread(starts, 1), spread(micros, 1))


def _fill(rig, ours, corpus, max_tokens):
    """With random words, and then with the real mail."""
    learner, words = ours.start("learner"), mails.new_words(max_tokens)
    while ours.model()["tokens"] < 0.97 * max_tokens:
        rig.drain(ours, learner, "feedback", itertools.islice(words, max_tokens // 2000), "learner")
    rig.drain(ours, learner, "feedback", mails.labels(corpus.learned), "learner")
    learner.stop()
    return ours.model()["tokens"]
