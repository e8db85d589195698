"""Corpora, and the filters that scenarios run on them: in memory, the service, and bogofilter.

A filter has `learn(labels)` and `classify(deliveries)`, which returns whether each was junked.
"""

import contextlib
import subprocess
import tempfile
import time
import uuid
from pathlib import Path
from typing import NamedTuple

import numpy as np

from deploy.local.deployment import Deployment, eventually
from deploy.local.processes import free_port
from deploy.local.servers import Kafka, Redis
from hamstream.cli.evaluate import batches
from hamstream.evaluation.simulation import Simulation
from hamstream.evaluation.users import Mail, Population
from hamstream.files.index import Entry, read_index
from hamstream.mail.batches import Mails, Tokens
from hamstream.mail.journal import TRAINING
from hamstream.mail.mime import parse_with_fingerprints
from hamstream.mail.senders import senders_of
from hamstream.mail.tokens import tokenize
from hamstream.model.parameters import DEFAULT_PARAMETERS
from hamstream.model.settings import ModelSettings, Thresholds
from tests.support.doors import Milter, post

CLASSES = ("ham", "spam")
_ROUND_SECONDS = 1.1  # so that the learner samples each round's verdicts before the next round


class CorpusMail(NamedTuple):
    entry: Entry
    is_spam: bool
    fingerprint: bytes
    parsed: bytes
    tokens: Tokens
    address: int  # the hash of its sender


class Delivery(NamedTuple):
    mail: CorpusMail
    user: str
    tenant: str | None = None


class UserLabel(NamedTuple):
    delivery: Delivery  # its user is the reporter
    is_spam: bool


class Corpus:
    def __init__(self, index, max_count=None):
        self.name = index.resolve().parents[1].name
        self.entries = read_index(index, CLASSES)[:max_count]
        self.truths = [CLASSES.index(entry.label) for entry in self.entries]
        self.mails, self.fingerprints = [], []
        for raws, _ in batches(self.entries):
            mails, fingerprints = parse_with_fingerprints(raws)
            self.mails += map(mails.mail, range(len(raws)))
            self.fingerprints += fingerprints
        self.tokens = tokenize(Mails.join(self.mails))

    def list_mails(self):
        addresses = senders_of(Mails.join(self.mails)).addresses.tolist()
        tokens = map(self.tokens.of, range(len(self.mails)))
        columns = self.entries, map(bool, self.truths), self.fingerprints, self.mails, tokens
        return list(map(CorpusMail, *columns, addresses, strict=True))


def simulate(corpus, users, self_label_rate=1, **settings):
    simulation = Simulation(ModelSettings(**settings), Thresholds(), users, self_label_rate)
    simulation.feed(corpus.tokens, corpus.fingerprints, corpus.truths)
    return simulation


class _NoUsers(Population):
    def starts_round(self, index):
        return False

    def see(self, mail, verdict):
        return True


class MemoryFilter:
    """The service's learning and scoring code, with no server."""

    def __init__(self, self_label_rate=1, parameters=DEFAULT_PARAMETERS):
        self.simulation = Simulation(
            ModelSettings(), Thresholds(), _NoUsers(), self_label_rate, parameters
        )

    def learn(self, labels):
        self.simulation.learn_self_labels()
        for (mail, user, tenant), is_spam in labels:
            parsed = mail.parsed if tenant else b""  # only tenants' votes on senders affect scores
            labelled = Mail(0, mail.tokens, 0, mail.fingerprint, mail.is_spam, tenant, parsed)
            self.simulation.give(labelled, int(is_spam), user)

    def classify(self, deliveries):
        mails, _, tenants = zip(*deliveries, strict=True)
        verdicts = self.simulation.feed(
            Tokens.join([mail.tokens.hashes for mail in mails]),
            [mail.fingerprint for mail in mails],
            [mail.is_spam for mail in mails],
            tenants if any(tenants) else (),
            np.array([mail.address for mail in mails], np.uint64),
        )
        return [verdict > 0 for verdict in verdicts]


class BogofilterFilter:
    """With its defaults, by which a mail is spam from 0.99."""

    def __init__(self, directory):
        self._command = ["bogofilter", "-C", "-d", directory, "-b"]

    def learn(self, labels):
        for flag, is_spam in ("-s", True), ("-n", False):
            if deliveries := [label.delivery for label in labels if label.is_spam == is_spam]:
                self._run(flag, deliveries)

    def classify(self, deliveries):
        return [float(line.split()[-1]) >= 0.99 for line in self._run("-TT", deliveries)]

    def _run(self, flag, deliveries):
        paths = "".join(f"{delivery.mail.entry.path}\n" for delivery in deliveries)
        result = subprocess.run([*self._command, flag], input=paths, capture_output=True, text=True)
        assert result.returncode < 3, result.stderr
        return result.stdout.splitlines()


class KafkaFilter:
    """`hamstream run` with default settings. Mail and labels go through its topics."""

    def __init__(self, deployment, **settings):
        self._deployment, self._service = deployment, deployment.start(**settings)
        self._label_count = 0

    def learn(self, labels):
        self._send_labels(labels)
        self._label_count += len(labels)
        eventually(lambda: self._service.metric("feedback_total") >= self._label_count)
        time.sleep(_ROUND_SECONDS)

    def classify(self, deliveries):
        events = [
            {"id": uuid.uuid4().hex, "raw": mail.entry.read(), "recipient": user, "tenant": tenant}
            for mail, user, tenant in deliveries
        ]
        self._deployment.produce("events", events)
        verdicts = self._deployment.verdicts([event["id"] for event in events])
        return [verdict["label"] == "spam" for verdict in verdicts]

    def _send_labels(self, labels):
        feedback = [
            {
                "label": CLASSES[is_spam],
                "raw": mail.entry.read(),
                "reporter": user,
                "tenant": tenant,
            }
            for (mail, user, tenant), is_spam in labels
        ]
        self._deployment.produce("feedback", feedback)


class MilterFilter(KafkaFilter):
    """The same service. Mail goes through the milter, and users report its id to `/feedback`."""

    def __init__(self, deployment):
        self._milter_port, self._http_port, self._token = free_port(), free_port(), uuid.uuid4().hex
        (token_file := deployment.folder / "token").write_text(self._token)
        ports = {"milter_port": self._milter_port, "http_port": self._http_port}
        super().__init__(deployment, http_token_file=token_file, **ports)
        self._ids = {}

    def classify(self, deliveries):
        junked = []
        with Milter(self._milter_port) as milter:
            for mail, user, tenant in deliveries:
                recipient = f"<{user}@{tenant or 'example.org'}>".encode()
                headers = milter.check(mail.entry.read(), recipients=[recipient]).headers
                self._ids[mail.entry, tenant] = headers["X-Hamstream-Id"]
                junked.append(headers["X-Spam-Flag"] == "YES")
        return junked

    def _send_labels(self, labels):
        super()._send_labels([label for label in labels if label.delivery.user == TRAINING])
        for (mail, user, tenant), is_spam in labels:
            if user != TRAINING:
                domain = tenant or "example.org"
                feedback = {"label": CLASSES[is_spam], "id": self._ids[mail.entry, tenant]}
                feedback |= {"reporter": f"{user}@{domain}", "tenant": domain}
                assert post(self._http_port, "/feedback", feedback, self._token)[0] == 202


@contextlib.contextmanager
def create_deployment():
    with (
        tempfile.TemporaryDirectory() as directory,
        Kafka(Path(directory, "kafka")) as kafka,
        Redis(Path(directory, "redis")) as redis,
        Deployment(kafka.address, redis.url, "mail", directory) as deployment,
    ):
        yield deployment


@contextlib.contextmanager
def open_filter(name, self_label_rate=1, parameters=DEFAULT_PARAMETERS):
    """The service ignores `self_label_rate`: its default limit per day applies."""
    if name == "memory":
        yield MemoryFilter(self_label_rate, parameters)
    elif name == "bogofilter":
        with tempfile.TemporaryDirectory() as directory:
            yield BogofilterFilter(directory)
    else:
        with create_deployment() as deployment:
            yield {"kafka": KafkaFilter, "milter": MilterFilter}[name](deployment)
