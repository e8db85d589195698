"""An evaluation as one HTML page. It has no script and loads nothing: the plots are inline SVG."""

import html
import io
from collections.abc import Sequence

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FormatStrFormatter

from hamstream.cli.output import printable
from hamstream.evaluation.measures import Ranking, calibrate, rank
from hamstream.evaluation.simulation import Scored
from hamstream.evaluation.users import Operator, Population, RealUsers
from hamstream.settings import Settings

CURVE_POINTS = 40
LINEAR_BELOW_PERCENT = 0.01  # a logarithmic axis has no place for 0

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff;
       max-width: 68rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.5rem; overflow-wrap: anywhere; }
h2 { font-size: 1.1rem; margin: 0 0 .4rem; }
main { display: grid; gap: 2rem 3rem;
       grid-template-columns: repeat(auto-fit, minmax(min(26rem, 100%), 1fr)); }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { text-align: left; padding: .25rem .5rem .25rem 0; border-bottom: 1px solid #dde2e8; }
th { font-weight: normal; }
th, p { color: #4a5565; }
p { margin: 0; }
svg { width: 100%; height: auto; }
"""


def render(
    corpus: str,
    results: Sequence[tuple[str, str]],
    scored: Scored,
    skip: int,
    settings: Settings,
    users: Population,
) -> str:
    measured = scored.between(skip)
    sections = {"Results": _table(results), "Method": _table(_method(settings, users, skip))}
    if ranking := rank(measured):
        sections["ROC"] = _roc(ranking)
        sections["Learning curve"] = _learning_curve(scored)
    sections["Calibration"] = _calibration(measured)
    body = "".join(f"<section><h2>{name}</h2>{part}</section>" for name, part in sections.items())
    title = f"hamstream on {html.escape(printable(corpus))}"
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{title}</title><style>{_STYLE}</style></head>"
        f"<body><h1>{title}</h1><main>{body}</main></body></html>\n"
    )


def _method(settings: Settings, users: Population, skip: int) -> list[tuple[str, str]]:
    model, thresholds = settings.model, settings.thresholds
    return [
        ("model", f"{model.kind}, at most {model.max_tokens:,} tokens"),
        ("classes", ", ".join(model.classes)),
        ("called ham", f"P(spam) up to {thresholds.ham:g}"),
        ("called spam", f"P(spam) from {thresholds.spam:g}"),
        ("verdicts begin", f"at {thresholds.min_labels:,} labels a class"),
        *_labels(users),
        ("self-learning", "on" if settings.self_learning.per_day else "off"),
        ("measured", f"after the first {skip:,} mails" if skip else "from the first mail"),
    ]


def _labels(users: Population) -> list[tuple[str, str]]:
    if isinstance(users, RealUsers):
        return [("labels for", f"the first {users.trained:,} mails; real users, seed {users.seed}")]
    assert isinstance(users, Operator)
    labelled = "mistakes and unsure mail" if users.only_mistakes else "every mail"
    if users.first is not None:
        labelled += f" of the first {users.first:,}"
    return [
        ("labels for", labelled),
        ("labels come", f"{users.delay:,} mails late" if users.delay else "at once"),
        ("wrong labels", f"{100 * users.wrong:g}%, seed {users.seed}" if users.wrong else "none"),
    ]


def _table(rows: Sequence[tuple[str, str]]) -> str:
    row = '<tr><th scope="row">{}</th><td>{}</td></tr>'
    return f"<table>{''.join(row.format(*map(html.escape, cells)) for cells in rows)}</table>"


def _roc(ranking: Ranking) -> str:
    axes = _axes("ham lost, %", "spam missed, %")
    axes.plot(*ranking.curve(), clip_on=False)
    axes.set_xscale("symlog", linthresh=LINEAR_BELOW_PERCENT)
    axes.set_yscale("symlog", linthresh=LINEAR_BELOW_PERCENT)
    axes.set(xlim=(0, 100), ylim=(0, 100))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FormatStrFormatter("%g"))
    return _figure(axes, "What each threshold would cost. Nearer the lower left is better.")


def _learning_curve(scored: Scored) -> str:
    ends = np.unique(np.linspace(1, len(scored.scores), CURVE_POINTS).astype(int)).tolist()
    rankings = {end: rank(scored.between(0, end)) for end in ends}
    points = {end: ranking.one_minus_roca_percent() for end, ranking in rankings.items() if ranking}
    axes = _axes("mails", "(1-ROCA)% so far")
    axes.plot(list(points), list(points.values()), marker=".")
    axes.set_yscale("symlog", linthresh=LINEAR_BELOW_PERCENT)
    axes.set(xlim=(0, None), ylim=(0, max(2 * max(points.values()), LINEAR_BELOW_PERCENT)))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.yaxis.set_major_formatter(FormatStrFormatter("%g"))
    return _figure(axes, "Ham and spam in the wrong order, from the first mail on.")


def _calibration(scored: Scored) -> str:
    bands = calibrate(scored)
    axes = _axes("probability of spam", "share that was spam")
    axes.plot([0, 1], [0, 1], color="0.6", linestyle="--")
    axes.plot(bands.claimed, bands.actual, marker="o")
    for mails, *point in zip(*bands, strict=True):
        place = {"xytext": (0, 7), "textcoords": "offset points", "ha": "center", "size": 8}
        axes.annotate(f"{mails:,}", (point[0], point[1]), **place)  # type: ignore[arg-type]
    axes.margins(0.08)
    return _figure(axes, "True probabilities lie on the diagonal. The numbers count mails.")


def _axes(x_label: str, y_label: str) -> Axes:
    axes = Figure(figsize=(5.5, 3.8), layout="constrained").add_subplot()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(color="0.9")
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _figure(axes: Axes, caption: str) -> str:
    out = io.StringIO()
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": caption}):
        axes.figure.figure.savefig(out, format="svg", metadata=no_metadata)
    svg = out.getvalue().partition("<svg")[2]
    return f'<p>{caption}</p><svg role="img" aria-label="{caption}"{svg}'
