"""Mails and labels per CPU-second, working off a backlog, beside the peers."""

import contextlib
import os
import statistics
import sys

from tests.bench import mails
from tests.bench.peers import Bogofilter, rspamd
from tests.bench.rig import ends, ratios, row, spread, table, wait_for_job

RSPAMD_MAILS = 2000


@contextlib.contextmanager
def trained(rig, corpus, **settings):
    """A whole service in one process, which has learned the first mails and is warm."""
    with rig.deployment(**settings) as ours:
        service = ours.start()
        rig.drain(ours, service, "feedback", mails.labels(corpus.learned), "learner")
        rig.drain(ours, service, "events", mails.events(mails.raws(corpus.learned)), "indexer")
        yield ours, service


def _backlog(rig, ours, service, entries):
    return rig.drain(ours, service, "events", mails.events(mails.raws(entries)), "indexer")


def _while_sending(rig, ours, service, entries):
    """The command's own time is not counted, as a producer's never is."""
    index, done = rig.folder / "send-index", sum(ends(ours, "verdicts").values())
    index.write_text("".join(f"{it.label} {os.path.abspath(it.path)}\n" for it in entries))
    with rig.timed(len(entries), service) as cost:
        ours.run("send", "--index", index)
        wait_for_job(ours, "indexer", done + len(entries))
    return cost[0]


def scoring(rig, corpus, heavy):
    header = "hamstream", "bogofilter", "times bogofilter", "µs: service", "Redis", "broker"
    table("Kafka in to Kafka out, mails per CPU-second", "mail", *header)
    bogofilter = Bogofilter(rig.folder / "bogofilter")
    bogofilter.learn(corpus.learned)
    sets = {"INDEX": corpus.unseen} | ({"--heavy": heavy} if heavy else {})
    whole = {}

    def measure(name, entries, run):
        costs, peer = [], []
        for _ in range(rig.repeats):
            costs.append(run(rig, ours, service, entries))
            peer.append(bogofilter.score(entries))
        rates = [cost.rate for cost in costs]
        parts = [spread([it.micros(p) for it in costs], 1) for p in ("service", "redis", "broker")]
        row(name, spread(rates), spread(peer), ratios(rates, peer), *parts)
        whole[name] = 1e6 / statistics.median(rates)

    with trained(rig, corpus) as (ours, service):
        for name, entries in sets.items():
            measure(name, entries, _backlog)
        measure("INDEX, while `send` publishes it", corpus.unseen, _while_sending)

    table(
        "The floor: a scorer that fetches and publishes, and reads no mail", "mail", "µs", "share"
    )
    with rig.deployment() as ours:
        service = ours.start("scorer", program=(sys.executable, "-m", "tests.bench.floor"))
        for name, entries in sets.items():
            floor = [
                rig.drain(
                    ours, service, "events", mails.events(mails.raws(entries)), "scorer"
                ).micros("service")
                for _ in range(rig.repeats)
            ]
            row(name, spread(floor, 1), f"{statistics.median(floor) / whole[name]:.0%}")


def learning(rig, corpus, heavy):
    """Each starts from nothing, and learns the whole corpus; rspamd only its start."""
    costs, bulk, peer, peer_scoring = [], [], [], []
    for repeat in range(rig.repeats):
        with rig.deployment() as ours:
            labels = mails.labels(corpus.entries)
            costs.append(rig.drain(ours, ours.start(), "feedback", labels, "learner"))
        bulk.append(Bogofilter(rig.folder / f"bulk-{repeat}").learn(corpus.entries))
        with rspamd(rig.folder / f"rspamd-{repeat}") as server:
            peer.append(server.learn(corpus.learned[:RSPAMD_MAILS]))
            peer_scoring.append(server.score(corpus.unseen[:RSPAMD_MAILS]))
    rates = [cost.rate for cost in costs]
    table("Feedback topic to counts in Redis", "what", "result")
    row("hamstream, labels per CPU-second", spread(rates))
    for part in ("service", "redis", "broker"):
        row(f"µs a label: {part}", spread([cost.micros(part) for cost in costs], 1))
    row("bogofilter in bulk", spread(bulk))
    row("rspamd", spread(peer))
    row("times bogofilter", ratios(rates, bulk))
    row("times rspamd", ratios(rates, peer))
    row("rspamd scoring, mails per CPU-second", spread(peer_scoring))


def forms(rig, corpus, heavy):
    some = list(mails.raws(corpus.unseen[:20_000]))
    table("Other forms of mail and other settings", "form", "kB a mail", "µs a mail")

    def measure(name, ours, service, values):
        values = list(values)
        costs = [rig.drain(ours, service, "events", values, "indexer") for _ in range(rig.repeats)]
        size = sum(map(len, values)) / len(values) / 1000
        row(name, f"{size:.1f}", spread([1e6 / cost.rate for cost in costs], 1))

    with trained(rig, corpus) as running:
        measure("msgpack", *running, mails.events(some))
        measure("JSON with raw", *running, mails.json_events(some))
        measure("JSON with raw_base64", *running, mails.base64_events(some))
        measure("bare mail", *running, (b"X-Bare: 1\n" + raw for raw in some))
        for name, make, size in [
            ("HTML", mails.html_heavy, 20_000),
            ("Chinese", mails.chinese, 3000),
        ]:
            measure(f"{name}, generated", *running, mails.events(make(6000, size)))
            measure(f"{name}, ten times as large", *running, mails.events(make(1200, 10 * size)))
    for name, settings in {
        "JSON verdicts": {"output_format": "json"},
        "10 clues": {"clues": 10},
        "three classes": {"model_classes": "ham,spam,phishing"},
        "bernoulli": {"model_kind": "bernoulli"},
    }.items():
        with trained(rig, corpus, **settings) as running:
            measure(name, *running, mails.events(some))
