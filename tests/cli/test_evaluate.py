import json
import re

import pytest
from click.testing import CliRunner
from sklearn.metrics import roc_auc_score

from deploy.local import mailgen
from hamstream.cli.evaluate import evaluate
from hamstream.errors import BadUsage, Stop
from hamstream.files.index import read_index
from tests.support.learner import InMemoryLearner, parse_mails

MAILS = 300  # more than a batch


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    return mailgen.write_corpus(tmp_path_factory.mktemp("corpus") / "<b>&", MAILS, seed=1)


def run(*arguments):
    result = CliRunner().invoke(evaluate, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def measures(*arguments):
    return json.loads(run(*arguments, "--json"))


def test_scores_are_the_models_before_each_label_and_the_summary_is_theirs(index, tmp_path):
    summary = measures(index, "--scores", tmp_path / "scores")
    entries, learner = read_index(index), InMemoryLearner(0)
    mails = parse_mails([entry.read() for entry in entries])
    truths = [int(entry.label == "spam") for entry in entries]
    scores = []
    for entry, mail in zip(entries, mails, strict=True):
        scores.append(float(learner.compute_score(mail)))
        learner.give_label(entry.label, mail, "training")
    lines = [f"{entry.label} {score!r}" for entry, score in zip(entries, scores, strict=True)]
    assert (tmp_path / "scores").read_text().splitlines() == lines
    expected = 100 * (1 - roc_auc_score(truths, scores))
    assert summary["one_minus_roca_percent"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("options", [("--label-first", 0), ("--delay", MAILS)])
def test_without_labels_nothing_is_known(index, options):
    summary = measures(index, *options)
    assert (summary["one_minus_roca_percent"], summary["unsure_percent"]) == (50, 100)


def test_options_and_settings_reach_the_trial(index):
    plain = measures(index, "--skip", 200)
    assert (plain["messages"], plain["ham_lost_percent"]) == (100, 0)
    assert plain["unsure_percent"] < 20
    assert measures(index, "--wrong-labels", 1)["one_minus_roca_percent"] > 90
    assert measures(index, "--set", "thresholds.min_labels=999")["unsure_percent"] == 100
    for options in (["--only-mistakes"], ["--set", "model.kind=bernoulli"]):
        assert measures(index, "--skip", 200, *options)["log_loss"] != plain["log_loss"]


def test_real_users_are_measured_after_the_training_mails(index):
    real = measures(index, "--users", "real", "--set", "thresholds.min_labels=10")
    assert real["messages"] == MAILS - MAILS // 6
    assert real["spam_missed_percent"] <= real["spam_delivered_percent"] < 100
    options = "--users", "real", "--set", "thresholds.min_labels=10"
    for change in (["--seed", 1], ["--set", "self_learning.per_day=0"]):
        assert measures(index, *options, *change)["log_loss"] != real["log_loss"]
    with pytest.raises(BadUsage, match="takes no option"):
        run(index, *options, "--delay", 5)


def test_the_report_has_the_figures_and_three_plots_and_loads_nothing(index, tmp_path):
    printed = run(index, "--report", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    for line in printed.splitlines():
        assert '<th scope="row">{}</th><td>{}</td>'.format(*re.split("  +", line)) in page
    assert page.count("<svg") == 3
    assert "&lt;b&gt;&amp;" in page
    assert not re.search(r"<b>|<script|src=|href=\"[^#]", page)


def test_a_corpus_of_one_class_says_what_cannot_be_measured(tmp_path):
    (tmp_path / "mail").write_bytes(b"")
    (tmp_path / "index").write_text("spam mail\n")
    assert "needs both ham and spam" in run(tmp_path / "index", "--report", tmp_path / "page")
    assert (tmp_path / "page").read_text().count("<svg") == 1


def test_bad_usage_is_refused_before_the_run(index, tmp_path):
    with pytest.raises(BadUsage, match="leaves none"):
        run(index, "--skip", MAILS)
    with pytest.raises(BadUsage, match="share from 0 to 1"):
        run(index, "--wrong-labels", "nan")
    with pytest.raises(BadUsage, match="different files"):
        run(index, "--scores", index)
    with pytest.raises(Stop, match="folder is missing"):
        run(index, "--scores", tmp_path / "missing" / "scores")
