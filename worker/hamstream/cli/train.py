"""`hamstream train`."""

import asyncio
import itertools
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import click

from hamstream.cli.options import Moment, timeout_option, with_settings
from hamstream.cli.output import counted, json_option, listed, note, say, say_json
from hamstream.cli.publishing import LabelOutcome, LabelPublisher, known_labels
from hamstream.cli.sending import Item
from hamstream.cli.train_sources import ImapOptions, sources_of
from hamstream.client import encode_label
from hamstream.errors import BadUsage, Retry, Stop
from hamstream.files import training
from hamstream.files.conflicts import without_conflicts
from hamstream.files.dates import mail_time
from hamstream.files.filters import FILTERS
from hamstream.files.index import Entry, read_index
from hamstream.files.training import Since, Source, Spooled, TrainingMail
from hamstream.mail.journal import TRAINING
from hamstream.settings import Settings


@click.command()
@click.option("--index", type=click.Path(path_type=Path), help="A list of LABEL PATH lines.")
@click.option("--spam", multiple=True, metavar="PATH", help="Spam. May be given several times.")
@click.option("--ham", multiple=True, metavar="PATH", help="Good mail. Likewise.")
@click.option(
    "--mailbox",
    "mailboxes",
    multiple=True,
    metavar="PATH",
    help="A whole account: its Junk is spam, and its other received mail is ham. Likewise.",
)
@click.option(
    "--filter",
    "filter_name",
    type=click.Choice(FILTERS, case_sensitive=False),
    help="Label the mail of --mailbox by the headers of the site's present filter.",
)
@click.option("--password-file", metavar="FILE", help="The IMAP password. By default, it asks.")
@click.option("--ca-file", metavar="FILE", help="The CA of a private IMAP server, as PEM.")
@click.option("--tenant", help="Teach this customer alone, and not the shared counts.")
@click.option("--since", type=Moment(), help="Only mail since then: 90d, or 2027-01-31.")
@click.option("--limit", type=click.IntRange(1), help="Only the first so many mails.")
@click.option("--skip-conflicts", is_flag=True, help="Leave out mail that is given two labels.")
@click.option("--dry-run", is_flag=True, help="Read and count the mail, and publish nothing.")
@timeout_option
@json_option
@with_settings
def train(
    settings: Settings,
    index: Path | None,
    spam: tuple[str, ...],
    ham: tuple[str, ...],
    mailboxes: tuple[str, ...],
    filter_name: str | None,
    password_file: str | None,
    ca_file: str | None,
    tenant: str | None,
    since: int | None,
    limit: int | None,
    skip_conflicts: bool,
    dry_run: bool,
    timeout: float,
    as_json: bool,
) -> None:
    """Learn from mail that is already sorted, and return once it is learned.

    PATH is a message, an mbox, a Maildir, a folder of those, - for standard input, or an IMAP
    account: imaps://USER@HOST[:PORT][/FOLDER], or imap:// for STARTTLS. Of a whole account, Trash,
    Drafts, Sent and deleted mail are left out, and so is Junk if it is given as --ham.

    Give ham and spam in one command: the model learns best from the two mixed. An index is learned
    in its own order, and other mail by date; where that would put most of a class in one run, the
    classes take turns. Training twice on a mail counts it once. `hamstream run` must be running.

    \b
    Examples:
      hamstream train --ham ~/Maildir --spam ~/Maildir/.Junk --since 365d
      hamstream train --mailbox imaps://ann@mail.example.org
      hamstream train --mailbox /var/vmail --filter spamassassin --dry-run
      hamstream train --index corpus/full/index --limit 4000
      hamstream train --tenant example.org --ham good/ --spam junk/
    """
    if bool(index) == bool(spam or ham or mailboxes):
        raise BadUsage("give --index, or --spam and --ham, or --mailbox")
    if filter_name and not mailboxes:
        raise BadUsage("--filter labels the mail of --mailbox, and none is given")
    if tenant == "":  # an unset shell variable must not teach every tenant
        raise BadUsage("--tenant needs a name; leave it out to teach all tenants")
    recent, total = Since(since), None

    def chosen[M: TrainingMail](in_order: Iterable[M]) -> Sequence[M]:
        mails = list(itertools.islice(in_order, limit))
        if recent.undated:
            note(f"left out {recent.undated:,} with no date that --since could go by")
        return without_conflicts(mails, skip_conflicts, note)

    def from_index(entries: list[Entry]) -> Iterator[Entry]:
        in_order = training.mixed(entries, note)
        yield from chosen(it for it in in_order if not since or recent.admits(mail_time(it.read())))

    def from_mailboxes(sources: list[Source]) -> Iterator[Spooled]:
        with training.spooled(sources, recent) as spooled:
            yield from chosen(training.mixed(training.by_date(spooled), note))

    # The mail is read only once the servers have answered, since that may take long.
    mails: Iterator[Entry | Spooled]
    if index:
        mails = from_index(entries := _read_index(index, settings, dry_run))
        total = None if since else min(len(entries), limit or len(entries))
    else:
        imap = ImapOptions(password_file, ca_file, timeout, since)
        mails = from_mailboxes(sources_of(ham, spam, mailboxes, filter_name, imap))

    publisher = LabelPublisher(settings, TRAINING, _note_if_refused)
    encode = partial(encode_label, reporter=TRAINING, tenant=tenant, tenant_only=bool(tenant))
    items = (Item(it.name, it.label, partial(encode, it.label, raw=it.read())) for it in mails)
    if dry_run:
        asyncio.run(publisher.count(items))
    else:
        asyncio.run(publisher.publish_and_wait(items, timeout, bar=("training", total)))
    sent, outcomes = publisher.sent, publisher.outcomes
    if not sent:
        publisher.require_none_refused()
        cause = "no mail is that recent, or all was left out" if since else "all mail was left out"
        raise Stop(f"{cause}, so there was nothing to learn")
    if mailboxes and len(sent) == 1:
        note(f"all the mail is {next(iter(sent))}; the model needs both ham and spam")
    if as_json:
        say_json({"mails": sent.total(), "labels": sent, "outcomes": outcomes, "dry_run": dry_run})
    else:
        result = "nothing published (dry run)" if dry_run else listed(outcomes.most_common())
        say(f"{counted(sent.total(), 'mail')} ({listed(sent.most_common())}): {result}")
    publisher.require_none_refused()


def _read_index(index: Path, settings: Settings, dry_run: bool) -> list[Entry]:
    """Only a label that is no configured class costs a look at the catalog."""
    entries, classes = read_index(index), list(settings.model.classes)
    if {entry.label for entry in entries}.issubset(classes):
        return entries
    try:
        classes = sorted(asyncio.run(known_labels(settings)))
    except Retry as error:
        if not dry_run:
            raise
        note(f"going by the configured classes alone: {error}")
    return read_index(index, classes)


def _note_if_refused(given: LabelOutcome) -> None:
    if given.outcome == "refused":
        note(f"{given.mail}: refused ({given.detail})")
