"""`hamstream feedback`. A mail server's hook runs it for each mail, so it imports little."""

import asyncio
from collections.abc import Iterator
from functools import partial

import click

from hamstream.cli.options import timeout_option, with_settings
from hamstream.cli.output import counted, json_option, note, say, say_json
from hamstream.cli.publishing import LabelOutcome, LabelPublisher, known_labels
from hamstream.cli.sending import Item
from hamstream.client import encode_label
from hamstream.errors import BadUsage, Reject, Stop
from hamstream.files.mailboxes import Found, read_mail
from hamstream.files.training import roles_to_leave_out
from hamstream.mail.journal import FORGET
from hamstream.mail.labels import normal_label
from hamstream.settings import Settings
lazy from hamstream.mail.reports import attached_messages, has_outlook_message

_NONE_ATTACHED = "no message is attached; forward as attachment"
_OUTLOOK_MSG = (
    "the attachment is an Outlook .msg file, which cannot be read; select the mail in Outlook and"
    " use Forward as Attachment, or download it as .eml from Outlook on the web"
)


@click.command()
@click.argument("words", nargs=-1, metavar="LABEL PATH...")
@click.option("--id", "ids", multiple=True, help="The id of a mail that was scored, for PATH.")
@click.option("--reporter", help="Who says so. Each reporter has one vote on a mail.")
@click.option("--tenant", help="For which customer. With --id, the event's by default.")
@click.option("--forwarded", is_flag=True, help="Label the attached messages, not the wrapper.")
@click.option("--arf", is_flag=True, help="Each PATH holds ARF or JMRP reports: give no LABEL.")
@click.option("--wait", is_flag=True, help="Say what became of each label once it is learned.")
@timeout_option
@json_option
@with_settings
def feedback(
    settings: Settings,
    words: tuple[str, ...],
    ids: tuple[str, ...],
    reporter: str | None,
    tenant: str | None,
    forwarded: bool,
    arf: bool,
    wait: bool,
    timeout: float,
    as_json: bool,
) -> None:
    """Publish labels. LABEL is ham, spam, another class of the model, or forget.

    PATH is a message, an mbox, a Maildir, a folder of those, or - for standard input.

    \b
    Examples:
      hamstream feedback spam missed.eml --wait
      hamstream feedback ham --id 4f2a --reporter user-17
      hamstream feedback spam --forwarded - < report.eml
    """
    word, paths = (None, words) if arf or not words else (words[0], words[1:])
    if not (paths or ids):
        raise BadUsage("give a LABEL, and PATH... or --id")
    if ids and (forwarded or arf):
        raise BadUsage("--forwarded and --arf need the message itself, not --id")
    label = None if word is None else _label_named(word, settings)
    mails = read_mail(paths, () if forwarded else roles_to_leave_out(label), notice=note)
    unusable: list[str] = []

    def items() -> Iterator[Item]:
        encode = partial(encode_label, label, reporter=reporter, tenant=tenant)
        for name in ids:
            yield Item(name, label, partial(encode, id=name))
        for mail in _attached(mails, unusable) if forwarded else mails:
            yield Item(mail.name, label, partial(encode, raw=mail.raw))

    publisher = LabelPublisher(settings, reporter, _show_json if as_json else _show)
    if wait:
        asyncio.run(publisher.publish_and_wait(items(), timeout, bar=None))
    else:
        asyncio.run(publisher.publish(items()))
        if as_json:
            say_json({"published": publisher.sent.total()})
        else:
            say(f"published {counted(publisher.sent.total(), 'label')}")
    publisher.require_none_refused()
    if unusable:
        raise Stop(f"nothing was learned from {counted(len(unusable), 'mail')}")


def _label_named(word: str, settings: Settings) -> str:
    """Only a word that is no configured class costs a look at the catalog."""
    known = {FORGET, *settings.model.classes}
    if word.strip().lower() not in known:
        known = asyncio.run(known_labels(settings))
    if (label := normal_label(word, known)) not in known:
        raise BadUsage(f"unknown label {label!r}; the labels are {', '.join(sorted(known))}")
    return label


def _attached(wrappers: Iterator[Found], unusable: list[str]) -> Iterator[Found]:
    for name, raw in wrappers:
        try:
            mails = attached_messages(raw)
            fault = _OUTLOOK_MSG if has_outlook_message(raw) else None if mails else _NONE_ATTACHED
        except Reject as reject:
            mails, fault = [], reject.detail
        if fault:
            note(f"{name}: {fault}")
            unusable.append(name)
        for number, mail in enumerate(mails, 1):
            yield Found(f"{name} (attached message {number})", mail)


def _show(given: LabelOutcome) -> None:
    say(f"{given.mail}: {given.outcome}" + (f" ({given.detail})" if given.detail else ""))


def _show_json(given: LabelOutcome) -> None:
    say_json(given._asdict())
