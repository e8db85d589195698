"""Turns the PATHs of `hamstream train`, on disk or on an IMAP server, into sources of mail."""

import re
import sys
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import click

from hamstream.cli.output import note, printable
from hamstream.errors import BadUsage
from hamstream.files.filters import Filter
from hamstream.files.labelling import label_mailbox
from hamstream.files.mailboxes import Filed, read_path
from hamstream.files.roles import NOT_HAM, NOT_HAM_OR_SPAM, NOT_SPAM
from hamstream.files.training import Source
from hamstream.settings import secret
lazy from hamstream.files.imap import read_account
lazy from hamstream.files.imap_login import Login, parse_url, verifying_context

_IMAP_URL = re.compile(r"imaps?://", re.IGNORECASE)


class ImapOptions(NamedTuple):
    password_file: str | None
    ca_file: str | None
    timeout_seconds: float
    since_ms: int | None


def sources_of(
    ham: Sequence[str],
    spam: Sequence[str],
    mailboxes: Sequence[str],
    filter_name: str | None,
    imap: ImapOptions,
) -> list[Source]:
    urls = [path for path in (*ham, *spam, *mailboxes) if _IMAP_URL.match(path)]
    login = _login(urls, imap) if urls else None
    if not login and (imap.password_file or imap.ca_file):
        raise BadUsage("--password-file and --ca-file need a PATH such as imaps://USER@HOST")

    def read(path: str, leave_out: Collection[str]) -> Iterator[Filed]:
        if login and path in urls:
            return read_account(login, path, leave_out, note, imap.since_ms)
        return read_path(path, leave_out, note)

    label = partial(label_mailbox, by=Filter(filter_name) if filter_name else None, notice=note)
    return [
        *(Source(read(path, NOT_HAM), "ham") for path in ham),
        *(Source(read(path, NOT_SPAM), "spam") for path in spam),
        *(Source(read(path, NOT_HAM_OR_SPAM), partial(label, path)) for path in mailboxes),
    ]


def _login(urls: list[str], options: ImapOptions) -> Login:
    account, *others = {parse_url(url)[0] for url in urls}
    if others:  # one server must not get the password of another
        raise BadUsage("one command reads one IMAP account")
    tls = verifying_context(options.ca_file)
    if options.password_file:
        password = secret(None, options.password_file) or ""
    elif sys.stdin.isatty():
        password = click.prompt(f"Password for {printable(account)}", hide_input=True, err=True)
    else:
        raise BadUsage("there is no terminal to ask for the IMAP password", "give --password-file")
    return Login(account, password, tls, options.timeout_seconds)
