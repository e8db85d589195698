import asyncio
import contextlib
import logging
import os
import random
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from deploy.local import mailgen
from deploy.local.deployment import ROOT, eventually
from hamstream import Classifier, Retry, Stop, load_settings
from hamstream.engine.servers import Servers
from tests.support.doors import post
from tests.support.ports import refusing_port

HAM, SPAM = mailgen.ham(random.Random(8)), mailgen.spam(random.Random(8))


def test_it_gives_the_services_verdict_in_any_thread_and_leaves_nothing_behind(site, capfd):
    threads = threading.active_count()
    _, answer = post(site.http, "/check?id=0&tenant=acme&recipient=ann&clues=5", SPAM)
    with Classifier(site.settings) as classifier, ThreadPoolExecutor(4) as pool:
        verdict = classifier.classify(SPAM, tenant="acme", recipient="ann", clues=5)
        many = classifier.classify_many([HAM, bytearray(SPAM)] * 300)
        singly = list(pool.map(classifier.classify, [HAM, SPAM] * 10))

    assert msgspec.to_builtins(verdict) == answer | {"id": 0}
    assert [(it.id, it.label) for it in many] == list(enumerate(["ham", "spam"] * 300))
    assert [it.score for it in singly] == [it.score for it in many[:20]]
    eventually(lambda: threading.active_count() == threads)
    assert capfd.readouterr() == ("", "")


async def test_it_follows_new_labels_and_rules(site, caplog):
    caplog.set_level(logging.INFO, "hamstream")
    async with Classifier(site.settings) as classifier:
        version = classifier.classify(HAM).model_version
        site.run("feedback", "ham", "-", stdin=HAM)
        site.run("rules", "add", "never-junk", "--recipient", "abuse")

        eventually(lambda: classifier.classify(HAM).model_version > version)
        eventually(lambda: classifier.classify(SPAM, recipient="abuse").decided_by == "rule")
    assert "model loaded" in caplog.text


def test_threads_may_open_it_together_and_close_it_under_each_other(site):
    classifier, scored = Classifier(site.settings), []

    def score_until_closed(_):
        classifier.open()
        with pytest.raises(Stop, match="not open"):  # noqa: PT012
            while True:
                scored.append((threading.get_ident(), classifier.classify(HAM).label))

    with ThreadPoolExecutor(4) as pool:
        ended = pool.map(score_until_closed, range(4), timeout=60)
        eventually(lambda: len(set(scored)) == 4)
        classifier.close()
        assert list(ended) == [None] * 4


def test_it_closes_although_a_client_misses_its_cancellation(site, monkeypatch):
    async def deaf_once(self, log):
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    monkeypatch.setattr(Servers, "follow_catalog", deaf_once)
    threads = threading.active_count()
    Classifier(site.settings).open().close()
    eventually(lambda: threading.active_count() == threads)


def test_wrong_use_is_named(site):
    with Classifier(site.settings) as classifier:
        with pytest.raises(TypeError, match="must be bytes, not str"):
            classifier.classify("Subject: text")
        with pytest.raises(TypeError, match="the tenant must be a string"):
            classifier.classify(HAM, recipient=[17])
        with pytest.raises(Stop, match="clues must be"):
            classifier.classify(HAM, clues=-1)
    with pytest.raises(Stop, match="not open in this process"):
        classifier.classify(HAM)


def test_it_says_when_there_is_no_model_or_no_server(site, deployment):
    deployment.create_topics()
    with pytest.raises(Stop, match="no model yet"):
        Classifier(deployment.settings).open()
    with refusing_port() as address:
        for flags in {"kafka.brokers": address}, {"redis.url": f"redis://{address}"}:
            with pytest.raises(Retry):
                Classifier(load_settings(flags=flags, environment=site.variables)).open()


def test_the_examples_of_the_api_and_of_http_run_as_written(site, tmp_path):
    (tmp_path / "mail.eml").write_bytes(SPAM)
    (tmp_path / "token").write_text(site.token)
    (tmp_path / "hamstream.toml").write_text("clues = 1\n")
    python, doors = ((ROOT / f"docs/{it}.md").read_text() for it in ("python", "doors"))
    commands = [
        [sys.executable, "-c", it] for it in re.findall(r"```python\n(.*?)```", python, re.S)
    ]
    (curl,) = re.findall(r"```sh\n(curl .*?)```", doors, re.S)
    commands.append(["sh", "-ec", curl.replace("9466", str(site.http))])
    environment = site.environment() | {"no_proxy": "*", "PATH": os.environ["PATH"]}

    shown = [
        subprocess.run(
            it, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=90
        )
        for it in commands
    ]

    assert [(it.returncode, it.stderr) for it in shown] == [(0, "")] * 5
    assert all("spam" in it.stdout for it in shown[1:])
    assert shown[-1].stdout.endswith('{"accepted":true}')
