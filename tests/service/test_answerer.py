"""How often the doors score, counted with a model that gives each mail its tenant's name."""

import asyncio
from itertools import chain
from types import SimpleNamespace

import pytest
import uvloop

from hamstream.engine import scoring
from hamstream.errors import Retry
from hamstream.mail.events import Event
from hamstream.mail.records import Verdict
from hamstream.service.doors.answerer import Answerer


class CountingModel:
    id = "model"

    def __init__(self):
        self.calls = []  # mails and clues

    def classify(self, events, clues, contents=None):
        self.calls.append((len(events), clues))
        if any(it.tenant == "reloading" for it in events):
            raise Retry("the model is not loaded yet")
        return [Verdict(it.id, it.tenant, 0, {}, "default", 1, clues=[0] * clues) for it in events]


def copies(*labels):
    return [Event(n, b"Subject: a\n\nb", tenant=it) for n, it in enumerate(labels)]


@pytest.mark.parametrize(
    ("labels", "chosen", "calls"),
    [
        (["ham"] + ["spam"] * 99, 0, [(1, 10)]),
        (["spam"] * 100, 0, [(1, 10), (99, 0)]),
        (["spam", "phishing", "unsure", "unsure"], 2, [(1, 10), (3, 0), (1, 10)]),
        (["unsure", "spam", "ham"] + ["ham"] * 999, 2, [(1, 10), (500, 0), (1, 10)]),
        (["spam", "reloading"], 0, [(1, 10), (1, 0)]),
    ],
)
def test_further_tenants_are_scored_together_and_only_the_mildest_with_clues(labels, chosen, calls):
    answerer = Answerer(model := CountingModel(), SimpleNamespace(is_full=False))
    event, verdict, _ = asyncio.run(answerer.answer(copies(*labels), 10, 60))
    assert (event.id, verdict.id, len(verdict.clues), model.calls) == (chosen, chosen, 10, calls)


def test_a_large_mail_is_parsed_once_for_all_further_tenants(monkeypatch):
    events, parsed, parse = copies(*["spam"] * 20), [], scoring.parse
    for event in events:
        event.raw += b" word" * 400_000
    monkeypatch.setattr(scoring, "parse", lambda raws: parsed.extend(raws) or parse(raws))
    answerer = Answerer(CountingModel(), SimpleNamespace(is_full=False))
    asyncio.run(answerer.answer(events, 10, 60))
    assert len(parsed) == 1


def test_repeated_contents_equal_those_of_so_many_copies():
    repeated = scoring.Contents.of(copies("a")).repeated(3)
    read = scoring.Contents.of(copies("a", "b", "c"))
    for one, other in zip(chain(*repeated[:2]), chain(*read[:2]), strict=True):
        assert (one.dtype, one.tolist()) == (other.dtype, other.tolist())


def test_mails_that_come_one_in_each_turn_of_the_loop_are_scored_together():
    answerer = Answerer(model := CountingModel(), SimpleNamespace(is_full=False))

    async def ask():
        tasks = []
        for _ in range(20):
            tasks.append(asyncio.create_task(answerer.answer(copies("ham"), 0, 60)))
            await asyncio.sleep(0)
        await asyncio.gather(*tasks)

    uvloop.run(ask())
    assert len(model.calls) <= 10
