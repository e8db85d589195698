"""A class with the name of a synonym, such as junk, keeps its name in every command."""

import sys

import pytest

from tests.support.ports import refusing_port

MAIL = b"Subject: offer\n\ncheap\n"


@pytest.fixture
def index(tmp_path):
    (tmp_path / "mail").write_bytes(MAIL)
    (tmp_path / "other").write_bytes(MAIL + b"not at all\n")
    (tmp_path / "index").write_text("Junk mail\nnot_spam other\n")
    return tmp_path / "index"


def test_a_class_that_only_the_catalog_knows_wins_over_a_synonym(deployment, index):
    deployment.run("feedback", "Junk", "-", stdin=MAIL)
    deployment.run("model", "rebuild", "three", "--classes", "ham,spam,junk")
    deployment.run("feedback", "Junk", "-", stdin=MAIL)
    assert [it["label"] for it in deployment.values("feedback")] == ["spam", "junk"]
    (counts,) = deployment.lines("train", "--index", index, "--dry-run")
    assert counts["labels"] == {"junk": 1, "ham": 1}


def test_evaluate_keeps_a_configured_class(deployment, index, tmp_path):
    scores = tmp_path / "scores"
    deployment.run("evaluate", index, "--scores", scores, model_classes="ham,spam,junk")
    assert scores.read_text().split()[::2] == ["junk", "ham"]


def test_a_dry_run_understands_synonyms_without_kafka(deployment, index):
    with refusing_port() as away:
        (counts,) = deployment.lines("train", "--index", index, "--dry-run", kafka_brokers=away)
    assert counts["labels"] == {"spam": 1, "ham": 1}


def test_a_hook_that_names_a_configured_class_reads_no_catalog(deployment):
    timed = (sys.executable, "-X", "importtime", "-m", "hamstream")
    imported = deployment.run("feedback", "SPAM", "-", stdin=MAIL, program=timed).stderr
    assert "hamstream.client" in imported
    assert "hamstream.kafka.catalog" not in imported
