"""How soon a label takes effect, and what learning takes from scoring. The two jobs run apart."""

import asyncio
import bisect
import itertools
import signal

import numpy as np

from hamstream.mail.journal import read_label
from tests.bench import mails
from tests.bench.rig import ends, publish, row, spread, table, wait_for_job
from tests.bench.steady import SECONDS, numbered, steadily, verdicts_after

MAILS_A_SECOND, LABELS_A_SECOND = 1000, 20


def _label_delays(ours, raws, labels):
    """From when each label was due to be sent until the broker appended a verdict that has it."""
    starts, version = ends(ours, "verdicts"), ends(ours, "labels")[0]
    events = numbered(raws, SECONDS * MAILS_A_SECOND)
    labels = itertools.islice(labels, (SECONDS - 1) * LABELS_A_SECOND)

    async def load():
        return await asyncio.gather(
            steadily(ours, "events", events, MAILS_A_SECOND),
            steadily(ours, "feedback", labels, LABELS_A_SECOND),
        )

    _, label_ms = asyncio.run(load())
    found = sorted((at, it.model_version) for at, it in verdicts_after(ours, starts, len(events)))
    versions = list(itertools.accumulate((it[1] for it in found), max))
    journal = [it for it in ours.records("labels") if it.offset >= version]
    effects = [bisect.bisect(versions, it.offset) for it in journal if read_label(it).is_report]
    return [found[at][0] - due for at, due in zip(effects, label_ms, strict=True)]


def latency(rig, corpus, heavy):
    raws = list(mails.raws(corpus.unseen[: SECONDS * MAILS_A_SECOND]))
    later = corpus.unseen[len(raws) :] or corpus.learned
    labels = (it for n in itertools.count() for it in mails.labels(later, f"reporter-{n}"))
    with rig.deployment() as ours:
        scorer, learner = ours.start("scorer"), ours.start("learner")
        rig.drain(ours, learner, "feedback", mails.labels(corpus.learned), "learner")
        # The first run warms the broker's compiler.
        _, *runs = (
            _label_delays(ours, itertools.cycle(raws), labels) for _ in range(rig.repeats + 1)
        )
        title = f"At {MAILS_A_SECOND:,} mails and {LABELS_A_SECOND} labels a second"
        table(title, "what", "p50 ms", "p99 ms")
        delays = (spread([np.percentile(it, p) for it in runs], 1) for p in (50, 99))
        row("label to a verdict that has it", *delays)

        quiet, busy = [], []
        for _ in range(rig.repeats):
            quiet.append(_backlog(rig, ours, scorer, corpus, None))
            busy.append(_backlog(rig, ours, scorer, corpus, labels))
    table("Scoring while 500 labels a second are learned", "measure", "share of the quiet rate, %")
    for name, part in (("per CPU-second of the scorer", "service"), ("by the clock", "wall")):
        shares = [100 * a.micros(part) / b.micros(part) for a, b in zip(quiet, busy, strict=True)]
        row(name, spread(shares))


def _backlog(rig, ours, scorer, corpus, labels):
    done = sum(ends(ours, "events").values())
    scorer.process.send_signal(signal.SIGSTOP)
    count = publish(ours, "events", mails.events(mails.raws(corpus.unseen * 3)))

    def score():
        with rig.timed(count, scorer) as cost:
            scorer.process.send_signal(signal.SIGCONT)
            wait_for_job(ours, "scorer", done + count)
        return cost[0]

    async def run():
        scoring = asyncio.create_task(asyncio.to_thread(score))
        if labels:
            meanwhile = itertools.takewhile(lambda _: not scoring.done(), labels)
            await steadily(ours, "feedback", meanwhile, 500)
        return await scoring

    return asyncio.run(run())
