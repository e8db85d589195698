"""Erasure in journals that are damaged, hold self-labels, or were partly erased."""

import msgspec
import pytest

from hamstream.admin.labels import erasure
from hamstream.cli.output import progress
from hamstream.engine.servers import with_servers
from hamstream.errors import Retry
from hamstream.kafka.journal import new_key
from hamstream.learning.self_labels import create_self_label
from hamstream.mail.journal import JOURNAL_FORMAT, Label
from hamstream.mail.mime import parse_with_fingerprints
from hamstream.mail.tokens import tokenize
from tests.support.topics import create_topic

ERASE = "labels", "erase", "--address", "patient@example.org", "--yes"


def labels_of(number):
    """A user's label and a self-label, both on one mail."""
    raw = b"From: patient@example.org\nSubject: results\n\nnumber %d\n" % number
    mails, (fingerprint,) = parse_with_fingerprints([raw])
    own = create_self_label("ham", fingerprint, mails.mail(0), tokenize(mails).of(0), 5, None)
    return Label(JOURNAL_FORMAT, "ham", 5, 0, fingerprint, mails.mail(0), "desk"), own


def write(deployment, *values):
    keys = [new_key() for _ in values]
    for key, value in zip(keys, values, strict=True):
        encoded = value if isinstance(value, bytes) else msgspec.msgpack.encode(value)
        deployment.produce("labels", [encoded], key=key)
    return keys


def activate(deployment, *options):
    deployment.run("model", "rebuild", "first", *options)
    deployment.run("model", "promote", "first")


def tombstones(deployment):
    return {record.key for record in deployment.records("labels") if record.value is None}


def test_labels_that_the_model_skips_are_erased_and_other_records_are_passed_over(deployment):
    deployment.create_topics()
    label, own = labels_of(0)
    keys = write(deployment, label, own, msgspec.structs.replace(label, mail=label.mail + b"\1"))
    write(deployment, b"no label", {"format": 7})
    activate(deployment, *(f"--skip={offset}" for offset in range(5)))

    assert deployment.lines(*ERASE)[0]["erased"] == 3
    assert tombstones(deployment) == set(keys)


def test_labels_with_no_key_are_exported_and_erased_each_for_itself(deployment, tmp_path):
    create_topic(deployment, "labels", {"cleanup.policy": "delete", "retention.ms": "-1"})
    deployment.produce("labels", [msgspec.msgpack.encode(labels_of(n)[0]) for n in range(2)])
    activate(deployment)
    deployment.run("labels", "export", backup := tmp_path / "backup")
    assert deployment.lines("labels", "import", backup)[0]["present"] == 2

    async def erase(servers):
        found = await erasure.find(servers, erasure.Selection("desk"), progress)
        await erasure.erase(servers, found, progress)
        return await erasure.find(servers, erasure.Selection("desk"), progress)

    assert not with_servers(deployment.settings, erase).labels
    assert deployment.model()["labels"] == {"ham": 0, "spam": 0}
    assert deployment.lines("labels", "import", backup)[0]["left_out"] == 2


def test_an_erasure_cut_between_tombstones_still_finds_the_self_labels(deployment, monkeypatch):
    deployment.create_topics()
    keys = write(deployment, *labels_of(0))
    activate(deployment)

    def first_alone(keys, size):
        yield list(keys)[:1]
        raise Retry

    async def erase(servers):
        found = await erasure.find(servers, erasure.Selection("desk"), progress)
        await erasure.erase(servers, found, progress)

    with monkeypatch.context() as patch:
        patch.setattr(erasure, "in_batches", first_alone)
        with pytest.raises(Retry):
            with_servers(deployment.settings, erase)
    with_servers(deployment.settings, erase)
    assert tombstones(deployment) == set(keys)


def test_an_export_with_self_labels_imports(deployment, namespace, tmp_path):
    deployment.create_topics()
    write(deployment, *labels_of(0))
    activate(deployment)
    deployment.run("labels", "export", backup := tmp_path / "backup")
    (counts,) = deployment.lines("labels", "import", backup, namespace=f"{namespace}-2")
    assert counts["imported"] == 2
