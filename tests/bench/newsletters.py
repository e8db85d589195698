"""Users report a newsletter: python -m tests.bench.newsletters INDEX.

It uses the running service. A cell is the per cent of its later issues that are junked.
"""

from collections import defaultdict
from pathlib import Path

import click
import numpy as np

from deploy.local.deployment import eventually
from hamstream.mail.batches import Mails
from hamstream.mail.senders import senders_of
from tests.bench.filters import Corpus, create_deployment
from tests.bench.rig import row, table

TRAINED_MAILS = 5000
REPORTED_ISSUES, LATER_ISSUES = 6, 40


@click.command(help=__doc__)
@click.argument("index", type=click.Path(path_type=Path))
def main(index):
    header = "two reports: for that user", "a colleague", "six users: the tenant", "another tenant"
    table("Newsletters", "sender", "before", *header)
    with create_deployment() as deployment:
        deployment.start()
        deployment.run("train", "--index", index, "--limit", TRAINED_MAILS)
        for number, (sender, issues) in enumerate(_find_newsletters(Corpus(index)).items()):
            row(sender.partition("@")[2], *_measure_junked(deployment, f"tenant-{number}", issues))


def _find_newsletters(corpus):
    """The issues of each sender of much ham after the training, but for discussion lists."""
    parsed, issues = Mails.join(corpus.mails), defaultdict(list)
    senders = senders_of(parsed)
    for i in range(TRAINED_MAILS, len(corpus.truths)):
        if not corpus.truths[i] and not senders.is_discussion[i]:
            issues[senders.address(parsed, i)].append(corpus.entries[i])
    required_count = REPORTED_ISSUES + LATER_ISSUES
    return {
        sender: [entry.read() for entry in entries[:required_count]]
        for sender, entries in issues.items()
        if len(entries) >= required_count
    }


def _measure_junked(deployment, tenant, issues):
    def report(tenant, reporters):
        before = deployment.services[0].metric("feedback_total")
        labels = [
            {"label": "spam", "raw": raw, "tenant": tenant, "reporter": reporter}
            for raw, reporter in zip(issues, reporters, strict=False)
        ]
        deployment.produce("feedback", labels)
        eventually(lambda: deployment.services[0].metric("feedback_total") == before + len(labels))

    def junked(tenant, recipient):
        deployment.wait_for_scorer()
        events = [
            {
                "id": f"{tenant} {recipient} {n}",
                "raw": raw,
                "tenant": tenant,
                "recipient": recipient,
            }
            for n, raw in enumerate(issues[REPORTED_ISSUES:])
        ]
        deployment.produce("events", events)
        verdicts = deployment.verdicts([event["id"] for event in events])
        return f"{100 * np.mean([verdict['label'] == 'spam' for verdict in verdicts]):.0f}"

    cells = [junked(tenant, "early")]
    report(tenant, ["ann"] * 2)
    cells += [junked(tenant, "ann"), junked(tenant, "colleague")]
    report(f"{tenant}-b", [f"user-{n}" for n in range(REPORTED_ISSUES)])
    return [*cells, junked(f"{tenant}-b", "colleague"), junked(f"{tenant}-c", "stranger")]


if __name__ == "__main__":
    main()
