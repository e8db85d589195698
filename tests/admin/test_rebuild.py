import json
import random
import threading
from collections import Counter

import redis

from deploy.local import mailgen
from deploy.local.deployment import Deployment, eventually
from deploy.local.servers import Redis
from tests.conftest import SETTINGS


def labelled(label, mails, reporter=None):
    return [{"label": label, "raw": raw, "reporter": reporter} for raw in mails]


def test_a_poisoned_model_is_repaired_while_mail_flows_and_stays_so(kafka, namespace, tmp_path):
    rng = random.Random(5)
    with (
        Redis(tmp_path / "redis") as server,
        Deployment(kafka, server.url, namespace, tmp_path, **SETTINGS) as ours,
    ):
        service = ours.start()
        ours.run("model", "rebuild", "trusting", "--trust-reporter", "poisoner")
        ours.run("model", "promote", "trusting")
        ours.run("model", "drop", "default")
        ours.run("train", "--index", mailgen.write_corpus(tmp_path / "corpus", 600, seed=5))
        spam = [mailgen.spam(rng) for _ in range(500)]
        ours.produce("feedback", labelled("spam", spam[:20], "desk"))
        ours.wait_for_scorer(620)
        clean = ours.model()["digest"]
        ours.produce("feedback", labelled("ham", spam, "poisoner"))
        ours.wait_for_scorer(1120)

        sent, stop = [], threading.Event()

        def flow():
            while not stop.wait(0.1):
                ids = [f"flow-{len(sent) + n}" for n in range(5)]
                ours.produce("events", [{"id": name, "raw": mailgen.spam(rng)} for name in ids])
                sent.extend(ids)

        sender = threading.Thread(target=flow)
        sender.start()
        try:
            reporters = {it["reporter"]: it for it in ours.lines("labels", "reporters")}
            assert [reporters["poisoner"][key] for key in ("labels", "against_others")] == [500, 20]
            assert reporters["poisoner"]["against_model"] > reporters["desk"]["against_model"]
            (built,) = ours.lines("model", "rebuild", "repaired", "--exclude-reporter", "poisoner")
            assert (built["digest"], built["version"], built["active"]) == (clean, 1120, False)
            (compared,) = ours.lines("replay", "--compare", "trusting", "repaired")
            assert compared["changes"][0]["to"] == "spam"
            ours.produce("feedback", labelled("ham", [mailgen.spam(rng)], "poisoner"))
            ours.run("model", "promote", "repaired")
            eventually(lambda: ours.values("verdicts")[-1]["model"] == "repaired")
        finally:
            stop.set()
            sender.join()
        ours.verdicts(sent)
        assert Counter(it["id"] for it in ours.values("verdicts")) == Counter(sent)
        assert service.metric("process_restarts_total") == 0

        redis.Redis.from_url(server.url).flushall()
        eventually(lambda: b"1121" in ours.run("model", "show", status=None).stdout.encode())
        assert [ours.model()[key] for key in ("name", "digest")] == ["repaired", clean]
        assert (
            "--resume"
            in ours.run("score", "-", "--model", "trusting", stdin=spam[0], status=1).stderr
        )

        assert "active model" in ours.run("model", "drop", "repaired", status=1).stderr
        ours.run("model", "promote", "trusting")
        ours.run("model", "drop", "repaired")
        assert [(it["name"], it["version"]) for it in ours.lines("model", "list")] == [
            ("trusting", 1121)
        ]
        assert redis.Redis.from_url(server.url).keys("*repaired*") == []
        assert "is taken" in ours.run("model", "rebuild", "repaired", status=1).stderr


def test_a_rebuild_equals_a_live_model_that_pruned_relabelled_and_outran_its_ledger(deployment):
    rng = random.Random(5)
    deployment.start(model_max_tokens=1000, model_ledger_size=40)
    mails = [(mailgen.ham, mailgen.spam)[n % 2](rng) for n in range(50)]
    for _ in range(30):  # many small batches live, one large one in the rebuild
        said = [(rng.choice(["ham", "spam", "forget"]), rng.choice(mails)) for _ in range(10)]
        deployment.produce("feedback", [{"label": label, "raw": raw} for label, raw in said])
    deployment.wait_for_scorer(300)
    done = deployment.run("model", "rebuild", "twin", "--exclude-reporter", "typo", "--json")
    assert "left out 0 labels of typo" in done.stderr
    live, built = deployment.model(), json.loads(done.stdout)
    assert 900 < live["tokens"] <= 1000
    for key in ("version", "digest", "tokens", "labels", "settings"):
        assert built[key] == live[key]


def test_a_model_of_another_kind_with_a_third_class_takes_over_and_learns(deployment):
    rng = random.Random(5)
    deployment.start(thresholds_min_labels=10)
    options = ["--kind", "multinomial", "--classes", "ham,spam,phishing"]
    deployment.run("model", "rebuild", "three", *options)
    deployment.run("model", "promote", "three")
    classes = {"ham": mailgen.ham, "spam": mailgen.spam, "phishing": mailgen.phishing}
    values = [
        {"label": name, "raw": make(rng)} for name, make in classes.items() for _ in range(40)
    ]
    deployment.produce("feedback", values)
    deployment.run("feedback", "phishing", "-", "--wait", stdin=b"Subject: a\n\nxyzzy xyzzy")
    deployment.wait_for_scorer(121)
    for name, make in classes.items():
        ids = [f"{name}-{number}" for number in range(10)]
        deployment.produce("events", [{"id": it, "raw": make(rng)} for it in ids])
        assert [it["label"] for it in deployment.verdicts(ids)].count(name) >= 7
    (word,) = deployment.lines("model", "words", "xyzzy")
    assert word["counts"] == {"ham": 0, "spam": 0, "phishing": 2}
