"""`hamstream score`."""

import asyncio
import itertools

import click

from hamstream.admin.loading import read_model, read_rule_table
from hamstream.cli.options import with_settings
from hamstream.cli.output import json_option, note, plain_name
from hamstream.cli.verdicts import show_verdicts
from hamstream.engine.scoring import classify
from hamstream.files.batches import in_batches
from hamstream.files.mailboxes import read_mail
from hamstream.mail.events import Event
from hamstream.mail.mime import parse
from hamstream.mail.tokens import tokenize
from hamstream.model.rule_input import normal_address, tenant_name
from hamstream.settings import Settings

_CLUES = 15
_FEW_MAILS = 30


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--explain", is_flag=True, help="Show the tokens that decided, and their weights.")
@click.option("--model", "name", help="Score with this model, not the active one.")
@click.option("--tenant", help="Score it as this customer's mail.")
@click.option("--recipient", "recipients", multiple=True, help="And as this mailbox's.")
@json_option
@with_settings
def score(
    settings: Settings,
    paths: tuple[str, ...],
    explain: bool,
    name: str | None,
    tenant: str | None,
    recipients: tuple[str, ...],
    as_json: bool,
) -> None:
    """Score mail from files: label, score and path. It publishes nothing and needs no Kafka.

    The score is the log-odds that the mail is not ham; the weights of --explain add up to it.
    PATH is a message, an mbox, a Maildir, a folder of those, or - for standard input.

    \b
    Examples:
      hamstream score new.eml --explain
      hamstream score Maildir/ --json
    """
    mails = read_mail(paths, notice=note)
    first = list(itertools.islice(mails, _FEW_MAILS))
    needed = tokenize(parse([mail.raw for mail in first])).hashes
    needs_all = len(first) == _FEW_MAILS or tenant or recipients
    copy = asyncio.run(read_model(settings, name, None if needs_all else needed))
    rules = asyncio.run(read_rule_table(settings))
    tenant = None if tenant is None else tenant_name(tenant)
    names = [normal_address(it) for it in recipients]
    recipient = names[0] if len(names) == 1 else names or None
    clues = (settings.clues or _CLUES) if explain else 0
    for batch in in_batches(itertools.chain(first, mails), lambda mail: len(mail.raw)):
        events = [
            Event(plain_name(mail.name), mail.raw, tenant=tenant, recipient=recipient)
            for mail in batch
        ]
        show_verdicts(classify(copy, events, settings.thresholds, clues, rules), as_json)
