"""All that a release stored for one small deployment, as files that later releases must open.

`python -m tests.formats.snapshots COMMIT` makes COMMIT.snapshot (its topics and Redis keys) and
COMMIT.labels (its export). Run it once for each release, and never again.

The deployment has learned generated mail from several reporters, with a correction, a `forget` and
a repeat. Its active model excludes one reporter, and another's labels are erased, though Kafka has
not removed them yet. A second model, of another kind, is not active.

Snapshots after bae880b also hold:

- self-labels with and without a tenant, and one that a person's label overrides;
- one reporter's votes on one mail in two tenants and without a tenant, and a `tenant_only` label;
- votes on senders, on a mailing list and on a forged sender;
- rules, tenants' thresholds, and a removal of each;
- a trusted reporter.
"""

import gzip
import itertools
import json
import random
import sys
import tempfile
import time
from pathlib import Path

import msgpack
import redis

from deploy.local import mailgen
from deploy.local.deployment import Deployment, eventually
from deploy.local.servers import Kafka, Redis
from hamstream.settings import TOPICS
from tests.formats.releases import release

FOLDER = Path(__file__).parent
ERASED_MAIL = b"From: patient@example.org\nSubject: results\n\nxylophonitis confirmed\n"
TRUSTED_REPORTER = "abuse-desk"
SELF_LABEL_RECIPIENT = "self-labelled@example.org"  # of each self-label that is not overridden
# As `rules list --json` and `tenants list --json` print them.
RULES = [
    {"action": "block", "sender": "@blocked.example"},
    {"action": "never-junk", "recipient": "orders@example.org"},
    {"action": "allow", "sender": "billing@bank.example", "tenant": "tenant-1", "unverified": True},
]
TENANT_THRESHOLDS = [
    {"tenant": "tenant-1", "spam": 0.999},
    {"tenant": "tenant-2", "ham": 0.2, "spam": 0.9},
]
LIST_HEADER = "List-Id: <digest.lists.example>\n"
FORGED_HEADER = "Authentication-Results: mx.example.org; dmarc=fail header.from=shop.example\n"
_NAMESPACE = "snapshot"
_SETTINGS = {"model_max_tokens": 5000, "topics_partitions": 1, "thresholds_min_labels": 5}
_SELF_LABEL_TIMEOUT_SECONDS = 3
_MAX_SELF_LABEL_ATTEMPTS = 20


def build_mail(sender, subject, extra_headers=""):
    """Repeat `subject` in the body, since the fingerprint does not cover the Subject header."""
    return f"{extra_headers}From: {sender}\nSubject: {subject}\n\n{subject}\n".encode()


def restore(commit, deployment, client):
    """Put a snapshot into an empty deployment, record for record and key for key."""
    snapshot = load_snapshot(commit)
    for topic in ("events", "verdicts", "labels", "models"):
        for key, value in snapshot["topics"][topic]:
            deployment.produce(topic, [value], key=key)
    for key, dump in snapshot["redis"].items():
        client.restore(key.replace(_NAMESPACE, deployment.settings.namespace), 0, dump)
    return [msgpack.unpackb(value) for _, value in snapshot["topics"]["feedback"]]


def load_snapshot(commit):
    return msgpack.unpackb(gzip.decompress((FOLDER / f"{commit}.snapshot").read_bytes()))


class _Scenario:
    """Starts `program` in `deployment`, and sends the input that the module docstring lists."""

    def __init__(self, deployment, program):
        self._deployment, self._program = deployment, program
        self._rng = random.Random(1)
        self._feedback_count = 0
        self._event_numbers = itertools.count(1)
        self._service = deployment.start(program=program)

    def run(self, export_path):
        # The tests address the first feedback records by index, so new steps go after this one.
        self._add_labels_and_erasure()
        self._add_self_labels()
        self._add_tenant_labels()
        self._add_sender_votes()
        self._add_rules_and_thresholds()
        self._run_command("model", "rebuild", "textbook", "--kind", "bernoulli")
        self._run_command("labels", "export", export_path)
        assert self._service.stop() == 0

    def _add_labels_and_erasure(self):
        mails = [(label, getattr(mailgen, label)(self._rng)) for label in ("ham", "spam") * 10]
        self._deployment.produce("events", [{"id": "first-mail", "raw": mails[0][1]}])
        for index, (label, raw) in enumerate(mails[:16]):
            reporter = ("user-1", "user-2", "training", None)[index // 2 % 4]
            self._send_feedback(label, reporter, raw=raw, tenant="tenant-1")
        self._send_feedback("ham", "poisoner", raw=mails[1][1])
        self._send_feedback("spam", "leaver", raw=ERASED_MAIL)
        self._send_feedback("spam", "user-2", raw=mails[2][1], tenant="tenant-1")
        self._send_feedback("forget", "user-2", raw=mails[3][1], tenant="tenant-1")
        self._send_feedback("ham", "user-1", raw=mails[0][1], tenant="tenant-1")
        reporters = "--exclude-reporter", "poisoner", "--trust-reporter", TRUSTED_REPORTER
        self._run_command("model", "rebuild", "strict", *reporters, "--ledger-size", 500)
        self._run_command("model", "promote", "strict")
        self._run_command("labels", "erase", "--reporter", "leaver", "--yes")
        for label, raw in mails[16:]:
            self._send_feedback(label, "user-3", raw=raw)
        self._send_feedback("spam", TRUSTED_REPORTER, raw=mailgen.spam(self._rng))

    def _add_self_labels(self):
        self._trigger_self_label(mailgen.ham, recipient=SELF_LABEL_RECIPIENT)
        self._trigger_self_label(mailgen.spam, recipient=SELF_LABEL_RECIPIENT, tenant="tenant-1")
        event_id = self._trigger_self_label(mailgen.ham)
        self._send_feedback("spam", "overrider", id=event_id)

    def _add_tenant_labels(self):
        raw = build_mail("news@weekly.example", "this week")
        self._send_feedback("spam", "user-4", raw=raw, tenant="tenant-1")
        self._send_feedback("ham", "user-4", raw=raw, tenant="tenant-2")
        self._send_feedback("ham", "user-4", raw=raw)
        raw = build_mail("payroll@staff.example", "payslips")
        self._send_feedback("ham", "training", raw=raw, tenant="tenant-2", tenant_only=True)

    def _add_sender_votes(self):
        for subject in ("first offer", "second offer"):
            raw = build_mail("sales@offers.example", subject)
            self._send_feedback("spam", "user-5", raw=raw, tenant="tenant-2")
            raw = build_mail("orders@shop.example", subject, FORGED_HEADER)
            self._send_feedback("spam", "user-5", raw=raw, tenant="tenant-2")
        raw = build_mail("editor@lists.example", "first digest", LIST_HEADER)
        self._send_feedback("ham", "user-6", raw=raw)

    def _add_rules_and_thresholds(self):
        rule_lines = "".join(f"{json.dumps(rule)}\n" for rule in RULES)
        self._run_command("rules", "import", "-", stdin=rule_lines.encode())
        self._run_command("rules", "add", "block", "--sender", "@unblocked.example")
        self._run_command("rules", "remove", "--sender", "@unblocked.example")
        for row in TENANT_THRESHOLDS:
            options = [f"--{name}={row[name]}" for name in ("ham", "spam") if name in row]
            self._run_command("tenants", "set", row["tenant"], *options)
        self._run_command("tenants", "set", "tenant-3", "--spam", 0.95)
        self._run_command("tenants", "unset", "tenant-3")

    def _trigger_self_label(self, generate_mail, **event_fields):
        """Send mail until one verdict results in a self-label, and return that event's id."""
        initial_count = self._service.metric("self_labels_total")
        for _ in range(_MAX_SELF_LABEL_ATTEMPTS):
            event_id = f"mail-for-self-label-{next(self._event_numbers)}"
            event = {"id": event_id, "raw": generate_mail(self._rng), **event_fields}
            self._deployment.produce("events", [event])
            self._deployment.verdicts([event_id])
            deadline = time.monotonic() + _SELF_LABEL_TIMEOUT_SECONDS
            while time.monotonic() < deadline:
                if self._service.metric("self_labels_total") > initial_count:
                    return event_id
                time.sleep(0.1)
        raise AssertionError(f"no self-label after {_MAX_SELF_LABEL_ATTEMPTS} events")

    def _send_feedback(self, label, reporter, **fields):
        """Send one feedback record, and wait until the learner has applied it."""
        self._deployment.produce("feedback", [{"label": label, "reporter": reporter, **fields}])
        self._feedback_count += 1
        eventually(lambda: self._service.metric("feedback_total") == self._feedback_count)

    def _run_command(self, *arguments, **options):
        self._deployment.run(*arguments, program=self._program, **options)


def main(commit):
    if (snapshot_path := FOLDER / f"{commit}.snapshot").exists():
        sys.exit(f"{snapshot_path.name} exists, and a release's snapshot must not be regenerated")
    with (
        tempfile.TemporaryDirectory() as folder,
        Kafka(Path(folder, "kafka")) as kafka,
        Redis(Path(folder, "redis")) as server,
        Deployment(kafka.address, server.url, _NAMESPACE, folder, **_SETTINGS) as ours,
        redis.from_url(server.url) as client,
    ):
        _Scenario(ours, release(commit)).run(FOLDER / f"{commit}.labels")
        topics = {it: [(record.key, record.value) for record in ours.records(it)] for it in TOPICS}
        keys = {key.decode(): client.dump(key) for key in client.scan_iter()}
    snapshot = gzip.compress(msgpack.packb({"topics": topics, "redis": keys}), mtime=0)
    snapshot_path.write_bytes(snapshot)


if __name__ == "__main__":
    main(*sys.argv[1:])
