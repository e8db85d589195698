"""The rules, the dashboard and their pages, against promtool and a real Prometheus."""

import json
import math
import random
import re
import subprocess
import urllib.parse
import urllib.request

import yaml
from prometheus_client.metrics import MetricWrapperBase

from deploy.local import mailgen
from deploy.local.deployment import ROOT, eventually
from deploy.local.processes import HOST, Server, free_port, program
from hamstream.ops import metrics

FOLDER = ROOT / "deploy/prometheus"
RULES = yaml.safe_load((FOLDER / "alerts.yml").read_text())["groups"][0]["rules"]
DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboards/hamstream.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]
SELECTOR = re.compile(r"\b(?:hamstream_\w+|process_\w+|up)\b(?:\{[^}]*\})?")


class Prometheus(Server):
    """With the shipped configuration, but for the target's address and a quicker scrape."""

    marker = "prometheus"
    ready_lines = (b"Server is ready to receive web requests",)

    def __init__(self, folder, target):
        super().__init__(folder)
        self.target = target
        self.address = f"{HOST}:{self.port_for('web')}"

    def command(self):
        config = yaml.safe_load((FOLDER / "prometheus.yml").read_text())
        config["global"]["scrape_interval"] = "1s"
        config["rule_files"] = [str(FOLDER / name) for name in config["rule_files"]]
        config["scrape_configs"][0]["static_configs"][0]["targets"] = [self.target]
        (self.folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        options = "--config.file=prometheus.yml", "--storage.tsdb.path=data"
        return [program("prometheus"), *options, f"--web.listen-address={self.address}"]

    def values(self, query):
        query = query.replace("$job", "hamstream").replace("$__rate_interval", "5m")
        url = f"http://{self.address}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
        with urllib.request.urlopen(url, timeout=30) as reply:
            values = [float(it["value"][1]) for it in json.load(reply)["data"]["result"]]
        return [value for value in values if math.isfinite(value)]


def promtool(*arguments, stdin=None):
    command = [program("promtool"), *arguments]
    done = subprocess.run(command, cwd=FOLDER, input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_alerts_fire_when_they_should_and_only_then():
    promtool("check", "config", "prometheus.yml")
    promtool("test", "rules", "alerts.test.yml")


def test_every_alert_has_a_case_and_a_runbook_entry():
    names = [rule["alert"] for rule in RULES]
    cases = (FOLDER / "alerts.test.yml").read_text()

    assert set(re.findall(r'alertname="(\w+)"', cases)) == set(names)
    assert re.findall(r"^## (.*)", (ROOT / "docs/alerts.md").read_text(), re.M) == names
    for rule in RULES:
        assert rule["annotations"]["runbook"] == f"docs/alerts.md#{rule['alert'].lower()}"


def test_the_page_lists_every_metric_as_it_is_defined():
    gauges = [it._gauge for it in vars(metrics).values() if isinstance(it, metrics.JobGauge)]
    defined = {
        it._name + "_total" * (it._type == "counter"): (it._type, it._labelnames, it._documentation)
        for it in (*vars(metrics).values(), *gauges)
        if isinstance(it, MetricWrapperBase)
    }
    for histogram in (*metrics.SCORES.collect(), *metrics.LATENCY.collect()):
        defined[histogram.name] = histogram.type, (), histogram.documentation
    page = (ROOT / "docs/monitoring.md").read_text()
    rows = re.findall(r"^\| `(hamstream_\w+)` \| (\w+) \|(.*)\| (.*) \|$", page, re.M)

    assert defined
    assert defined == {
        name: (kind, tuple(re.findall(r"\w+", labels)), meaning)
        for name, kind, labels, meaning in rows
    }


def test_every_dashboard_query_and_every_series_of_an_alert_has_data(deployment, tmp_path):
    service = deployment.start("--processes", "2", milter_port=free_port())
    deployment.run("rules", "add", "block", "--sender", "@pests.example")
    rng, blocked = random.Random(1), b"From: a@pests.example\n\nhello\n"
    damaged = b"Subject: cut\nContent-Type: multipart/mixed; boundary=absent\n\nhello\n"
    selectors = [it for rule in RULES for it in SELECTOR.findall(rule["expr"])]
    grouped = re.findall(r"\bby \(([^)]*)\)", " ".join([*QUERIES, *(it["expr"] for it in RULES)]))
    labels = {label for group in grouped for label in group.split(", ")}
    wanted = [*QUERIES, *selectors, *(f'count({{{label}!=""}})' for label in labels)]

    with Prometheus(tmp_path / "prometheus", f"{HOST}:{service.port}") as prometheus:
        # Twice, with a scrape before each: a rate needs a counter that is seen to rise.
        for turn in (1, 2):
            seen = f"sum(hamstream_verdicts_total) == {3 * (turn - 1)}"
            eventually(lambda seen=seen: prometheus.values(seen))
            deployment.produce("events", [mailgen.ham(rng), damaged, blocked, b"\x00"])
            deployment.produce("feedback", [{"label": "spam", "raw": mailgen.spam(rng)}])

        def all_have_data():
            wanted[:] = [query for query in wanted if not prometheus.values(query)]
            return not wanted

        try:
            eventually(all_have_data)
        finally:
            assert wanted == []

    promtool("check", "metrics", stdin=service.get("/metrics")[1])
