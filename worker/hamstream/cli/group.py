"""The `hamstream` group of commands."""

from pathlib import Path

import click

from hamstream import __version__
from hamstream.cli.lazy import LazyGroup

_COMMANDS = {
    "run": ("run:run", "Run the service."),
    "send": ("send:send", "Publish mail events."),
    "feedback": ("feedback:feedback", "Publish labels."),
    "train": ("train:train", "Learn from mail that is already sorted."),
    "tail": ("tail:tail", "Show verdicts as they come."),
    "score": ("score:score", "Score mail from files with the live model."),
    "explain": ("explain:explain", "Say why a mail got its verdict, and what happened since."),
    "quality": ("quality:quality", "Count the mistakes that users have reported."),
    "tokens": ("tokens:tokens", "Show the tokens of a mail."),
    "evaluate": ("evaluate:evaluate", "Measure accuracy on a corpus, with no servers."),
    "replay": ("replay:replay", "Score a past range of the mail topic again."),
    "model": ("model:model", "List, inspect, rebuild, promote and drop models."),
    "labels": ("labels:labels", "Inspect, export, import and erase the label journal."),
    "rules": ("rules:rules", "Allow and block senders."),
    "tenants": ("tenants:tenants", "Give a tenant its own thresholds."),
    "dead-letters": ("dead_letters:dead_letters", "List and retry records that no job could use."),
    "status": ("status:status", "Show lag, rates, the model and recent feedback."),
    "doctor": ("doctor:doctor", "Say what is wrong with the set-up and how to mend it."),
}


@click.group(
    cls=LazyGroup, lazy=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(__version__, prog_name="hamstream")
@click.option("--config", type=click.Path(path_type=Path), help="A TOML file of settings.")
def cli(config: Path | None) -> None:
    """A streaming spam classifier for mail systems built on Kafka.

    \b
    Examples:
      hamstream run
      hamstream train --spam Junk.mbox --ham Maildir/
      hamstream send new.eml && hamstream tail --since 1m

    Settings come from flags, then HAMSTREAM_* variables, then --config.
    """
