"""Three users report a new campaign: python -m tests.bench.campaigns INDEX INDEX.

Each corpus's mailing lists stand in as campaigns for the other. First 100 mails of a campaign are
delivered, or none. A cell is the per cent caught of its later mail after that many reports from
each user, when the users alternate / when one follows the other.
"""

import copy
import random
from collections import defaultdict
from pathlib import Path

import click

from deploy.local import mailgen
from hamstream.evaluation.users import Mail
from hamstream.mail.journal import TRAINING
from hamstream.mail.mime import parse_with_fingerprints
from hamstream.mail.parsed import header_values
from hamstream.mail.tokens import tokenize
from hamstream.model.settings import Thresholds
from tests.bench.filters import Corpus, Delivery, MemoryFilter, UserLabel
from tests.bench.parallel import map_in_forks
from tests.bench.rig import row, table

TRAINING_COUNT, CAMPAIGN_MAIL_COUNT = 10_000, 300
FIRST_REPORTED, FIRST_MEASURED = 70, 100
REPORTS_PER_USER = 0, 1, 3, 5, 10


def create_campaigns(corpus):
    """Yield a generated campaign, and the three largest lists of `corpus`, which look like ham."""
    rng, lists = random.Random(0), defaultdict(list)
    for entry, mail in zip(corpus.entries, corpus.mails, strict=True):
        if entry.label == "ham" and (name := "".join(header_values(mail, "list-id", "sender"))):
            lists[name].append(entry)
    yield "generated", [mailgen.campaign(rng) for _ in range(CAMPAIGN_MAIL_COUNT)]
    for number, entries in enumerate(sorted(lists.values(), key=len)[:-4:-1], 1):
        raws = [entry.read() for entry in entries[:CAMPAIGN_MAIL_COUNT]]
        yield f"list {number} of {corpus.name}", raws


def measure_campaign(training, raws, delivered_count):
    mails, fingerprints = parse_with_fingerprints(raws)
    tokens, mail_filter = tokenize(mails), MemoryFilter()
    mail_filter.learn([UserLabel(Delivery(mail, TRAINING), mail.is_spam) for mail in training])
    mail_filter.simulation.feed(tokens, fingerprints[:delivered_count], [1] * delivered_count)
    mail_filter.simulation.learn_self_labels()

    def compute_catch(users):
        simulation = copy.deepcopy(mail_filter.simulation)
        for i, user in enumerate(users, FIRST_REPORTED):
            simulation.give(Mail(0, tokens, i, fingerprints[i], 1), 1, f"user-{user}")
        labels = simulation.model.classify(tokens, Thresholds()).labels[FIRST_MEASURED:]
        return f"{100 * (labels == 1).mean():.0f}"

    orders = ([0, 1, 2] * count for count in REPORTS_PER_USER)
    return [f"{compute_catch(users)} / {compute_catch(sorted(users))}" for users in orders]


@click.command(help=__doc__)
@click.argument("indexes", nargs=2, type=click.Path(path_type=Path))
def main(indexes):
    corpora = list(map(Corpus, indexes))
    trainings = [corpus.list_mails()[:TRAINING_COUNT] for corpus in corpora]
    cases = [
        (number, name, raws, delivered_count)
        for number in range(len(corpora))
        for name, raws in create_campaigns(corpora[number - 1])
        for delivered_count in (0, FIRST_MEASURED)
    ]
    results = map_in_forks(
        lambda number, _, *arguments: measure_campaign(trainings[number], *arguments), cases
    )
    table("Campaigns", "corpus", "campaign", "delivered first", *REPORTS_PER_USER)
    for (number, name, _, delivered_count), cells in zip(cases, results, strict=True):
        row(corpora[number].name, name, delivered_count, *cells)


if __name__ == "__main__":
    main()
