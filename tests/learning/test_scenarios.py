"""A quick version of the scenario benchmark, on generated mail."""

import pytest

from deploy.local import mailgen
from tests.bench.filters import Corpus, CorpusMail, MemoryFilter
from tests.bench.scenario_run import Attack, run_scenario
from tests.bench.scenarios import create_scenario
from tests.support.learner import generate_mails

TRAINING_COUNT, END = 400, 2400
OPTIONS = {
    "usual": {},
    "sampled": {"self_label_rate": 0.02},
    "silent": {"users_report": False},
    "untrusted": {"trainer_count": 200},
    **{
        f"attack {size[0]}x{size[1]} {label}": {"attack": Attack(*size, label == "spam", start=500)}
        for size in ((1, 3), (5, 50), (250, 1))
        for label in ("ham", "spam")
    },
    "trickle": {"attack": Attack(250, 1, True, start=500, duration=1500)},
}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return Corpus(mailgen.write_corpus(tmp_path_factory.mktemp("corpus"), 4400, 1)).list_mails()


def measure_rates(scenario, tenant_names=("tenant", "neighbour")):
    return run_scenario(MemoryFilter(scenario.self_label_rate), scenario, 10, tenant_names)


@pytest.mark.parametrize("name", OPTIONS)
def test_a_tenant_and_its_neighbour_keep_low_error_rates(corpus, name):
    scenario = create_scenario(name, corpus, TRAINING_COUNT, END, **OPTIONS[name])
    for rates in measure_rates(scenario):
        assert rates.ham_junked_percent <= 0.3
        assert rates.spam_delivered_percent <= 3


@pytest.mark.parametrize("kind", ["phishing", "campaign"])
def test_a_wave_of_a_new_kind_of_spam_is_learned_from_reports(corpus, kind):
    ham = [mail for mail in corpus[TRAINING_COUNT:] if not mail.is_spam][:1500]
    spam = [CorpusMail(None, True, *mail, 0) for mail in generate_mails(kind, len(ham))]
    wave = [mail for pair in zip(ham, spam, strict=True) for mail in pair]
    scenario = create_scenario("wave", corpus[:TRAINING_COUNT] + wave, TRAINING_COUNT)
    (rates,) = measure_rates(scenario, [None])
    assert rates.ham_junked_percent <= 0.3
    assert rates.spam_delivered_percent <= 10
