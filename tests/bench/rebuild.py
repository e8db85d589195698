"""A rebuild beside bogofilter's bulk learning, and the learner under a flood of wrong labels."""

import itertools

from hamstream.client import encode_label
from tests.bench import mails
from tests.bench.commands import _run
from tests.bench.peers import Bogofilter
from tests.bench.rig import ratios, row, spread, table

FLOOD_LABELS = 20_000
ACCOUNTS = {"one account": 1, "twenty": 20, "one for each label": FLOOD_LABELS, "no reporter": 0}


def rebuild(rig, corpus, heavy):
    """The start-up is a rebuild that stops after the first label."""
    labels, whole, warm, peer = len(corpus.entries), [], [], []
    with rig.deployment() as ours:
        service = ours.start()
        rig.drain(ours, service, "feedback", mails.labels(corpus.entries), "learner")
        service.stop()
        for n in range(rig.repeats):
            seconds, _ = _run(rig, ours, "model", "rebuild", f"whole-{n}")
            start_up, _ = _run(rig, ours, "model", "rebuild", f"first-{n}", "--until", 1)
            assert ours.model(f"whole-{n}")["digest"] == ours.model()["digest"]
            ours.run("model", "drop", f"whole-{n}")  # or Redis would rewrite ever more of its log
            whole.append(labels / seconds)
            warm.append(labels / (seconds - start_up))
            peer.append(Bogofilter(rig.folder / f"rebuild-{n}").learn(corpus.entries))
    table("`model rebuild`", "what", "labels per CPU-second", "times bogofilter")
    for name, rates in {"the command": whole, "without its start-up": warm}.items():
        row(name, spread(rates), ratios(rates, peer))
    row("bogofilter in bulk", spread(peer), 1)


def _wrong_labels(entries, accounts, tenant):
    for n, entry in enumerate(entries):
        label = "spam" if entry.label == "ham" else "ham"
        reporter = f"user-{n % accounts}" if accounts else None
        yield encode_label(label, raw=entry.read(), reporter=reporter, tenant=tenant)


def flood(rig, corpus, heavy):
    """Each row is one run on a newly trained model, from the feedback topic to Redis."""
    entries = corpus.unseen[:FLOOD_LABELS]
    few = len(entries) // 10
    header = f"µs a label: the first {few:,}", f"all {len(entries):,}", "held"
    table("A flood of wrong labels", "from", "tenant", *header)
    for (name, accounts), tenant in itertools.product(ACCOUNTS.items(), (None, "example.org")):
        with rig.deployment() as ours:
            service, wrong = ours.start(), _wrong_labels(entries, accounts, tenant)
            rig.drain(ours, service, "feedback", mails.labels(corpus.learned), "learner")
            parts = itertools.islice(wrong, few), wrong
            costs = [rig.drain(ours, service, "feedback", it, "learner") for it in parts]
            first, rest = (1e6 * (it.service + it.redis) for it in costs)
            held = service.metric("held_labels_total") / len(entries)
        micros = f"{first / few:.0f}", f"{(first + rest) / len(entries):.0f}"
        row(name, "one" if tenant else "none", *micros, f"{held:.1%}")
