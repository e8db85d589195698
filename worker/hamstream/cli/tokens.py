"""`hamstream tokens`: what the model sees of a mail."""

import click

from hamstream.cli.output import json_option, note, plain_name, say, say_json
from hamstream.files.mailboxes import read_mail
from hamstream.mail.mime import parse
from hamstream.mail.tokens import token_names


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@json_option
def tokens(paths: tuple[str, ...], as_json: bool) -> None:
    """Show the tokens of a mail, one a line: body words bare, others prefixed.

    PATH is a message, an mbox, a Maildir, a folder of those, or - for standard input.
    An empty line stands between mails. With --json each mail is one line.

    \b
    Examples:
      hamstream tokens new.eml
      hamstream tokens new.eml | grep ^url:
    """
    for number, found in enumerate(read_mail(paths, notice=note)):
        names = token_names(parse([found.raw]), 0)
        if as_json:
            say_json({"mail": plain_name(found.name), "tokens": names})
            continue
        if number:
            say()
        for token in names:
            say(token)
