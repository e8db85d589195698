"""`hamstream send`."""

import asyncio
import itertools
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click
import msgspec

from hamstream.cli.options import with_settings
from hamstream.cli.output import counted, json_option, note, plain_name, progress, say, say_json
from hamstream.cli.sending import Batch, Item, Sender
from hamstream.client import Client, encode_mail, scorer_would_drop
from hamstream.errors import BadUsage, Stop
from hamstream.files.index import read_index
from hamstream.files.mailboxes import Found, read_mail
from hamstream.files.streams import STDIN
from hamstream.mail.events import MAX_META_BYTES, MAX_META_DEPTH
from hamstream.settings import Settings


@click.command()
@click.argument("paths", nargs=-1, metavar="PATH...")
@click.option("--index", type=click.Path(path_type=Path), help="A list of LABEL PATH lines.")
@click.option("--id", "given_id", help="The id of a single mail. By default, its path.")
@click.option("--tenant", help="The customer that the mail belongs to.")
@click.option(
    "--recipient",
    "recipients",
    multiple=True,
    help="Whose mailbox it is for. May be given several times.",
)
@click.option(
    "--meta",
    multiple=True,
    metavar="KEY=VALUE",
    help="Copied to each verdict. Give several, or one JSON object.",
)
@json_option
@with_settings
def send(
    settings: Settings,
    paths: tuple[str, ...],
    index: Path | None,
    given_id: str | None,
    tenant: str | None,
    recipients: tuple[str, ...],
    meta: tuple[str, ...],
    as_json: bool,
) -> None:
    """Publish mail events.

    PATH is a message, an mbox, a Maildir, a folder of those, or - for standard input.

    \b
    Examples:
      hamstream send new.eml Maildir/
      hamstream send --id 4f2a - < new.eml
      hamstream send --tenant example.org --recipient ann@example.org new.eml
    """
    if bool(paths) == bool(index):
        raise BadUsage("give PATH... or --index, and not both")
    recipient = recipients[0] if len(recipients) == 1 else list(recipients) or None
    encode = partial(encode_mail, tenant=tenant, recipient=recipient, meta=_parse_meta(meta))
    entries = read_index(index) if index else []
    mails: Iterator[Found] = (Found(str(entry.path), entry.read()) for entry in entries)
    if paths:
        mails = read_mail(paths, notice=note)
    if given_id:
        first = list(itertools.islice(mails, 2))
        if len(first) > 1:
            raise BadUsage("--id names a single mail, and there are several")
        events = iter([(given_id, first[0].raw)])
    else:
        events = ((_id_of(mail), mail.raw) for mail in mails)
    asyncio.run(_send(settings, events, len(entries) or None, encode, as_json))


def _parse_meta(given: tuple[str, ...]) -> dict[str, Any] | None:
    meta: dict[str, Any]
    if len(given) == 1 and given[0].lstrip().startswith("{"):
        try:
            meta = msgspec.json.decode(given[0])
        except (ValueError, RecursionError) as error:
            raise BadUsage(f"--meta is not a JSON object: {error}") from None
    elif all(re.match(r"\s*[^\s={][^=]*=", pair) for pair in given):
        meta = dict(pair.split("=", 1) for pair in given)
    else:
        raise BadUsage("give each --meta as KEY=VALUE, or give a single JSON object")
    if scorer_would_drop(meta=meta):
        raise BadUsage(
            f"--meta must fit in {MAX_META_BYTES >> 10} KiB and {MAX_META_DEPTH} levels, with"
            " text in UTF-8 and integers of up to 64 bits"
        )
    return meta or None


def _id_of(mail: Found) -> str:
    return uuid.uuid4().hex if mail.name.partition("#")[0] == STDIN else plain_name(mail.name)


async def _send(
    settings: Settings,
    events: Iterable[tuple[str, bytes]],
    total: int | None,
    encode: Callable[..., bytes],
    as_json: bool,
) -> None:
    sender, sent, last_id = Sender(), 0, ""
    items = (Item(name, None, partial(encode, raw, id=name)) for name, raw in events)

    async def publish(batch: Batch) -> None:
        nonlocal sent, last_id
        await client.send_events([value for _, value in batch])
        sent, last_id = sent + len(batch), batch[-1][0].name
        advance(len(batch))
        if as_json:
            say_json(*({"id": item.name} for item, _ in batch))

    try:
        async with Client(settings) as client:
            with progress("sending", total) as advance:
                await sender.send(items, publish)
    except BrokenPipeError:
        raise Stop(
            f"standard output was closed after {counted(sent, 'mail')}; no more were sent"
        ) from None
    finally:
        if sent and not as_json:
            which = f" with id {last_id}" if sent == 1 else ""
            say(f"sent {counted(sent, 'mail')} to {settings.topic('events')}{which}")
    sender.require_none_too_large()
