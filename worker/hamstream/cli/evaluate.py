"""`evaluate`: score, then learn, each mail of a corpus, with the service's code and no servers."""

import importlib
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from hamstream.cli.options import with_settings
from hamstream.cli.output import json_option, progress, say, say_json
from hamstream.errors import BadUsage, Stop
from hamstream.evaluation.measures import Summary, summarize
from hamstream.evaluation.simulation import Simulation
from hamstream.evaluation.users import Operator, Population, RealUsers
from hamstream.files.batches import in_batches
from hamstream.files.index import Entry, read_index
from hamstream.files.temporary import unusable_folder
from hamstream.mail.mime import parse_with_fingerprints
from hamstream.mail.tokens import tokenize
from hamstream.settings import Settings

_FILE = click.Path(dir_okay=False, path_type=Path)
_COUNT = click.IntRange(min=0)


@click.command()
@click.argument("index", type=click.Path(path_type=Path))
@click.option("--scores", type=_FILE, help="Write LABEL SCORE for every mail, in order.")
@click.option("--report", type=_FILE, help="Write an HTML page with plots.")
@click.option(
    "--users",
    "who",
    type=click.Choice(["ideal", "real"]),
    default="ideal",
    help="Real users report few mistakes, late, and sometimes slip.",
)
@click.option("--delay", type=_COUNT, default=0, metavar="N", help="Labels come N mails late.")
@click.option(
    "--wrong-labels",
    "wrong",
    type=click.FloatRange(0, 1),
    default=0.0,
    metavar="SHARE",
    help="This share of the labels is wrong: 0.05 is 5%.",
)
@click.option("--only-mistakes", is_flag=True, help="Label only mistakes and unsure mail.")
@click.option("--label-first", type=_COUNT, metavar="N", help="Label only the first N mails.")
@click.option("--skip", type=_COUNT, default=0, metavar="N", help="Measure after the first N.")
@click.option("--seed", type=int, default=0, help="Chooses the users, or the wrong labels.")
@json_option
@with_settings
def evaluate(
    settings: Settings,
    index: Path,
    scores: Path | None,
    report: Path | None,
    who: str,
    delay: int,
    wrong: float,
    only_mistakes: bool,
    label_first: int | None,
    skip: int,
    seed: int,
    as_json: bool,
) -> None:
    """Measure accuracy on a corpus: a new model scores each mail, and then learns its label.

    INDEX has a line for each mail, LABEL PATH, in the order of arrival.

    \b
    Examples:
      hamstream evaluate corpus/full/index --report report.html
      hamstream evaluate corpus/full/index --users real --seed 1
      hamstream evaluate corpus/full/index --delay 500 --wrong-labels 0.05
      hamstream evaluate corpus/full/index --label-first 4000 --skip 4000
    """
    classes = settings.model.classes
    entries = read_index(index, classes)
    if math.isnan(wrong):
        raise BadUsage("--wrong-labels takes a share from 0 to 1")
    users: Population = Operator(len(classes), delay, wrong, only_mistakes, label_first, seed)
    if who == "real":
        if delay or wrong or only_mistakes or label_first is not None:
            raise BadUsage("--users real decides which labels come, and takes no option for that")
        users = RealUsers(len(entries), seed)
        skip = max(skip, users.trained)
    if skip >= len(entries):
        raise BadUsage(f"--skip {skip} leaves none of the {len(entries):,} mails to measure")
    if report:
        _check_matplotlib()
    _check_outputs(index, [path for path in (scores, report) if path])

    self_label_rate = 1 if settings.self_learning.per_day else 0
    simulation = Simulation(settings.model, settings.thresholds, users, self_label_rate)
    with progress("Evaluating", len(entries)) as advance:
        for raws, labels in batches(entries):
            mails, fingerprints = parse_with_fingerprints(raws)
            simulation.feed(tokenize(mails), fingerprints, [classes.index(it) for it in labels])
            advance(len(raws))
    scored = simulation.finish()
    summary = summarize(scored.between(skip))

    if scores:
        pairs = zip(entries, scored.scores.tolist(), strict=True)
        _write(scores, "".join(f"{entry.label} {score!r}\n" for entry, score in pairs))
    if report:
        from hamstream.cli.report import render

        _write(report, render(str(index), describe(summary), scored, skip, settings, users))
    if as_json:
        say_json(summary)
    else:
        for name, value in describe(summary):
            say(f"{name:<34}{value}")


def batches(entries: Sequence[Entry]) -> Iterator[tuple[list[bytes], list[str]]]:
    """The mails and their labels, a bounded batch at a time."""
    mails = ((entry.read(), entry.label) for entry in entries)
    for batch in in_batches(mails, lambda mail: len(mail[0])):
        yield [raw for raw, _ in batch], [label for _, label in batch]


def describe(summary: Summary) -> list[tuple[str, str]]:
    roca = "n/a: it needs both ham and spam"
    if interval := summary.one_minus_roca_interval:
        low, high = interval
        roca = f"{summary.one_minus_roca_percent:.4f} (95% interval {low:.4f} to {high:.4f})"
    return [
        ("mails", f"{summary.messages:,} ({summary.ham:,} ham, {summary.spam:,} spam)"),
        ("(1-ROCA)%", roca),
        ("spam missed at 0.1% of ham lost", _percent(summary.missed_at_tenth)),
        ("spam missed at 1% of ham lost", _percent(summary.missed_at_one)),
        ("ham called spam", _percent(summary.ham_lost_percent)),
        ("spam called ham", _percent(summary.spam_missed_percent)),
        ("spam delivered: ham or unsure", _percent(summary.spam_delivered_percent)),
        ("unsure", _percent(summary.unsure_percent)),
        ("log loss", f"{summary.log_loss:.4f}"),
        ("calibration error", _percent(summary.calibration_error_percent)),
    ]


def _percent(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3f}%"


def _check_matplotlib() -> None:
    """Where it cannot write to the user's folders, it needs the temporary folder to load."""
    try:
        importlib.import_module("matplotlib.figure")
    except ModuleNotFoundError:
        raise Stop("--report needs matplotlib: pip install 'hamstream[report]'") from None
    except OSError as error:
        raise unusable_folder(error) from None


def _check_outputs(index: Path, outputs: list[Path]) -> None:
    """Before the run, which may be long."""
    if len({path.resolve() for path in (index, *outputs)}) <= len(outputs):
        raise BadUsage("INDEX, --scores and --report must be different files")
    for path in outputs:
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise Stop(f"cannot write {path}: its folder is missing, or you lack permission")


def _write(path: Path, text: str) -> None:
    try:
        path.write_text(text, "utf-8")
    except OSError as error:
        raise Stop(f"cannot write {path}: {error.strerror}") from None
