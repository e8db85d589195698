"""The conditions that real sites have: python -m tests.bench.scenarios CORPORA_DIRECTORY.

docs/accuracy.md describes each scenario. A cell is per cent of ham junked / of spam delivered.
"""

import itertools
import json
import re
from collections import defaultdict
from pathlib import Path

import click
import msgspec
import numpy as np

from hamstream.model.parameters import DEFAULT_PARAMETERS, Parameters
from tests.bench.filters import Corpus, open_filter
from tests.bench.parallel import map_in_forks
from tests.bench.rig import row, table
from tests.bench.scenario_run import Attack, Scenario, run_scenario

LARGE_CORPORA = "trec07", "trec06", "nvdimm"
SMALL_CORPORA = "spamassassin", "enron1", "enron2", "enron3"
SHIFTS = ("trec07", "nvdimm"), ("trec06", "nvdimm"), ("trec07", "trec06")
ATTACK_SIZES = (1, 3), (1, 50), (5, 3), (5, 50), (250, 1)
CLASS_NAMES = {False: "ham", True: "spam"}


def create_scenario(name, corpus, training_count, end=None, **options):
    """Train on the start of `corpus`, and serve it up to `end`.

    The neighbour gets the mail after `end`. If too little is left, it gets copies of the same mail.
    """
    mails = corpus[training_count:end]
    later = corpus[training_count + len(mails) :][: len(mails)]
    neighbour_mails = later if len(later) == len(mails) else mails
    return Scenario(name, corpus[:training_count], mails, neighbour_mails, **options)


def create_shift(name, source, target, mail_count, **options):
    return Scenario(name, source[:2000], target[:mail_count], source[2000:][:mail_count], **options)


def build_site_scenarios(name, corpus):
    training_count = min(2000, len(corpus) // 6)
    yield create_scenario(f"usual {name}", corpus, training_count, 20_000)
    if name in LARGE_CORPORA:
        for kind, rate, end in ("sampled", 0.02, 20_000), ("rare", 0.001, None):
            options = {"end": end, "self_label_rate": rate}
            yield create_scenario(f"{kind} {name}", corpus, training_count, **options)
        yield create_scenario(f"silent {name}", corpus, 2000, 10_000, users_report=False)
        yield create_scenario(f"small {name}", corpus, 500, 6000)
    else:
        skewed = [mail for index, mail in enumerate(corpus) if mail.is_spam or index % 4 == 0]
        yield create_scenario(f"skewed {name}", skewed, 900)


def build_stress_scenarios(name, corpus, phishing):
    ham = [mail for mail in corpus[2000:] if not mail.is_spam][:3000]
    wave = [mail for pair in zip(ham, phishing, strict=False) for mail in pair]
    yield Scenario(f"wave {name}", corpus[:2000], wave, corpus[-len(wave) :])
    for trainer_count in (1, 200):
        title = f"untrusted {name} {trainer_count}"
        yield create_scenario(title, corpus, 2000, 8000, trainer_count=trainer_count)
    for is_spam, label in CLASS_NAMES.items():
        for size in ATTACK_SIZES:
            title = f"attack {name} {size[0]}x{size[1]} {label}"
            yield create_scenario(title, corpus, 1000, 4000, attack=Attack(*size, is_spam))
        trickle = Attack(250, 1, is_spam, duration=2000)
        yield create_scenario(f"trickle {name} {label}", corpus, 1000, 4000, attack=trickle)
        scenario = create_scenario(f"sorted {name} {label} first", corpus, 2000, 8000)
        yield scenario._replace(
            training=sorted(scenario.training, key=lambda mail: mail.is_spam != is_spam)
        )


def build_scenarios(corpora):
    for name in (*LARGE_CORPORA, *SMALL_CORPORA):
        yield from build_site_scenarios(name, corpora[name])
    for name in LARGE_CORPORA[:2]:
        yield from build_stress_scenarios(name, corpora[name], corpora["phishing"])
    for source, target in SHIFTS:
        yield create_shift(f"shift {source} to {target}", corpora[source], corpora[target], 10_000)
    for (source, target), size, is_spam in itertools.product(
        SHIFTS[1:], ATTACK_SIZES[2:], CLASS_NAMES
    ):
        title = f"shift-attack {target} {size[0]}x{size[1]} {CLASS_NAMES[is_spam]}"
        attack = Attack(*size, is_spam, start=4000)
        yield create_shift(title, corpora[source], corpora[target], 6000, attack=attack)


def measure_run(scenario, seed, filter_name, parameters, has_tenants):
    """Return the error rates. With tenants, also return the neighbour's loss in points.

    That is against the same run without the attack, or else without the scenario's tenant.
    """

    def run(scenario, *arguments):
        with open_filter(filter_name, scenario.self_label_rate, parameters) as mail_filter:
            return np.array(run_scenario(mail_filter, scenario, seed, *arguments))

    if not has_tenants:
        return run(scenario)
    rates, neighbour_rates = run(scenario, ("tenant", "neighbour"))
    if attack := scenario.attack:
        baseline = run(scenario._replace(attack=None), ("tenant", "neighbour"), attack.start)
    else:
        baseline = run(scenario, ("neighbour",))
    return np.array([rates, neighbour_rates - baseline[-1]])


def format_runs(runs):
    """Return a cell for the mean and one for the worst, for each row of rates in `runs`."""
    pairs = zip(np.mean(runs, axis=0), np.max(runs, axis=0), strict=True)
    return [f"{ham:.3f} / {spam:.2f}" for pair in pairs for ham, spam in pair]


def parse_parameters(assignments):
    values = {name: json.loads(value) for name, value in (text.split("=") for text in assignments)}
    if unknown := values.keys() - set(Parameters.__struct_fields__):
        raise click.BadParameter(f"no parameter is named {', '.join(unknown)}")
    return msgspec.convert(msgspec.structs.asdict(DEFAULT_PARAMETERS) | values, Parameters)


@click.command(help=__doc__)
@click.argument("directory", type=click.Path(path_type=Path, file_okay=False, exists=True))
@click.option("--only", default="", metavar="REGEX", help="Run scenarios whose name starts so.")
@click.option("--first-seed", default=10, show_default=True)
@click.option("--seeds", "seed_count", default=10, show_default=True)
@click.option("--tenants", "has_tenants", is_flag=True, help="Run as one tenant beside another.")
@click.option("--set", "assignments", multiple=True, metavar="PARAMETER=JSON")
@click.option(
    "--filter",
    "filter_name",
    type=click.Choice(["memory", "kafka", "milter", "bogofilter"]),
    default="memory",
)
def main(directory, only, first_seed, seed_count, has_tenants, assignments, filter_name):
    parameters, seeds = parse_parameters(assignments), range(first_seed, first_seed + seed_count)
    corpora = {
        name: Corpus(directory / name / "full/index").list_mails()
        for name in (*LARGE_CORPORA, *SMALL_CORPORA, "phishing")
    }
    scenarios = [entry for entry in build_scenarios(corpora) if re.match(only, entry.name)]
    results = map_in_forks(
        lambda index, seed: measure_run(
            scenarios[index], seed, filter_name, parameters, has_tenants
        ),
        itertools.product(range(len(scenarios)), seeds),
    )
    header = ["mean", "worst", *["neighbour's loss: mean", "worst"] * has_tenants]
    table("Scenarios", "scenario", *header)
    groups = defaultdict(list)
    for scenario in scenarios:
        runs = list(itertools.islice(results, seed_count))
        groups[scenario.name.split()[0]] += runs
        row(scenario.name, *format_runs(runs))
    table("Groups", "scenarios", *header)
    for name, runs in groups.items():
        row(name, *format_runs(runs))


if __name__ == "__main__":
    main()
