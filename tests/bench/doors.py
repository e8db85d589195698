"""The doors beside rspamd's /checkv2, and the Classifier."""

import http.client
import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from deploy.local.processes import HOST, free_port
from hamstream import Classifier
from tests.bench import mails
from tests.bench.peers import rspamd
from tests.bench.rig import ends, ratios, row, spread, table, wait_for_job
from tests.bench.throughput import RSPAMD_MAILS, trained
from tests.support.doors import Milter, mail_packets

AT_ONCE = 8
DOOR_MAILS, SINGLE_MAILS = 6000, 2000


def _by_http(port, raw):
    """A connection for each mail, as rspamd is given."""
    connection = http.client.HTTPConnection(HOST, port, timeout=60)
    connection.request("POST", "/check", raw)
    assert connection.getresponse().status == 200
    connection.close()


def _by_milter(port, packets):
    """A connection for each mail, as most SMTP sessions have one."""
    with Milter(port) as milter:
        assert milter.finish(packets).headers


def doors(rig, corpus, heavy):
    ports = {"http_port": free_port(), "milter_port": free_port()}
    sets = {"INDEX": corpus.unseen[:DOOR_MAILS]} | ({"--heavy": heavy} if heavy else {})
    with trained(rig, corpus, **ports) as (ours, service), rspamd(rig.folder / "doors") as peer:
        peer.learn(corpus.learned[:RSPAMD_MAILS])

        def rate(ask, requests):
            """Up to when each mail's verdict is published and indexed."""
            done = sum(ends(ours, "verdicts").values())
            with rig.timed(len(requests), service) as cost, ThreadPoolExecutor(AT_ONCE) as pool:
                list(pool.map(ask, requests))
                wait_for_job(ours, "indexer", done + len(requests))
            return cost[0].rate

        header = "mails per CPU-second", "rspamd", "times rspamd", "alone, ms: p50", "p99"
        table("The doors", "mail", "door", *header)
        for name, entries in sets.items():
            raws = list(mails.raws(entries))
            ways = {
                "/check": (lambda it: _by_http(ports["http_port"], it), raws),
                "milter": (
                    lambda it: _by_milter(ports["milter_port"], it),
                    [b"".join(mail_packets(raw)) for raw in raws],
                ),
            }
            rates, delays, theirs = {it: [] for it in ways}, {it: [] for it in ways}, []
            for _ in range(rig.repeats):
                for door, (ask, requests) in ways.items():
                    delays[door].append(_delays_ms(ask, requests[:SINGLE_MAILS]))
                    time.sleep(1)  # for their verdicts
                    rates[door].append(rate(ask, requests))
                theirs.append(peer.score(entries[:RSPAMD_MAILS]))
            for door, own in rates.items():
                percentiles = [spread(it, 2) for it in np.transpose(delays[door]).tolist()]
                row(name, door, spread(own), spread(theirs), ratios(own, theirs), *percentiles)
        _classifier(rig, ours, sets)


def _delays_ms(ask, requests):
    """The median and the 99th percentile, one mail at a time, with connecting."""
    seconds = []
    for request in requests:
        start = time.perf_counter()
        ask(request)
        seconds.append(time.perf_counter() - start)
    return 1000 * np.percentile(seconds, [50, 99])


def _classifier(rig, ours, sets):
    table("Classifier, µs of CPU a mail", "mail", "call", "no clues", "10 clues", "ratio")
    with Classifier(ours.settings) as classifier:
        calls = {
            "classify": lambda raws, clues: [classifier.classify(it, clues=clues) for it in raws],
            "classify_many": lambda raws, clues: classifier.classify_many(raws, clues=clues),
        }
        for (name, entries), (call, work) in itertools.product(sets.items(), calls.items()):
            raws = list(mails.raws(entries))
            runs = [[_micros(work, raws, clues) for clues in (0, 10)] for _ in range(rig.repeats)]
            plain, with_clues = zip(*runs, strict=True)
            row(name, call, spread(plain), spread(with_clues), ratios(with_clues, plain, 2))


def _micros(work, raws, clues):
    start = time.process_time()
    work(raws, clues)
    return 1e6 * (time.process_time() - start) / len(raws)
