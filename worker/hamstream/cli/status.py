"""`hamstream status`."""

import asyncio
import contextlib
import sys

import click

from hamstream.admin.status import DeadLetters, JobStatus, ModelStatus, Status, read_status
from hamstream.cli.interrupts import before_exit, succeed_on_ctrl_c
from hamstream.cli.options import with_settings
from hamstream.cli.output import json_option, listed, moment, say, say_json, say_table
from hamstream.errors import Stop
from hamstream.kafka.diagnostics import Diagnostics
from hamstream.settings import Settings
from hamstream.store.connection import Connection

_WATCH_SECONDS = 2


@click.command()
@click.option("--watch", is_flag=True, help=f"Look again every {_WATCH_SECONDS} s, until Ctrl-C.")
@json_option
@with_settings
def status(settings: Settings, watch: bool, as_json: bool) -> None:
    """Show each job's lag and rate, the model, and recent feedback and dead letters.

    It exits with 1 if Kafka or Redis cannot be read, after showing what the other one knows.

    \b
    Examples:
      hamstream status --watch
      hamstream status --json | jq '.jobs[] | {job, lag}'
    """
    with before_exit(succeed_on_ctrl_c) if watch else contextlib.nullcontext():
        asyncio.run(_look(settings, watch, as_json))


async def _look(settings: Settings, watch: bool, as_json: bool) -> None:
    async with Connection(settings.redis) as redis, Diagnostics(settings.kafka) as kafka:
        while True:
            found = await read_status(settings, kafka, redis)
            if as_json:
                say_json(found)
            else:
                if watch and sys.stdout.isatty():
                    click.clear()
                _show(found, settings)
                if watch:
                    say("", *found.errors)
            if not watch:
                break
            await asyncio.sleep(_WATCH_SECONDS)
    if found.errors:
        raise Stop("; ".join(found.errors))


def _show(found: Status, settings: Settings) -> None:
    say(f"namespace {found.namespace}, at {moment(found.time_ms)}", "")
    if found.jobs is not None:
        say_table(["job", "running", "lag", "in/s, last minute", "reads"], map(_row, found.jobs))
        say("")
    rows = []
    if found.model:
        rows += _model_rows(found.model, settings.thresholds.min_labels)
    elif found.feedback is not None:
        rows.append(("model", "none in Redis yet; start `hamstream run`"))
    if found.feedback is not None:
        rows.append(("feedback", f"{listed(found.feedback.items()) or 'none'} lately"))
    if found.dead_letters:
        rows.append(("dead letters", _letters(found.dead_letters)))
    for name, text in rows:
        say(f"{name:<14}{text}")


def _row(job: JobStatus) -> list[object]:
    running = "?" if job.members is None else job.members or "none"
    return [job.job, running, f"{job.lag:,}", f"{job.per_second:,.1f}", job.topic]


def _model_rows(model: ModelStatus, min_labels: int) -> list[tuple[str, str]]:
    version = f"version {model.version:,}"
    if model.version < model.committed_version:
        version += f" of {model.committed_version:,}: Redis lost writes"
    if model.upgrade_version is not None:
        version += f", of an older release; its upgrade has reached {model.upgrade_version:,}"
    untrained = "" if model.trained else f"; untrained until each class has {min_labels:,}"
    shares = model.verdict_shares
    verdicts = (
        shares and f"{shares.ham:.0%} ham, {shares.unsure:.0%} unsure, {shares.spam:.0%} spam"
    )
    return [
        ("model", f"{model.name} ({model.kind}), {version}"),
        ("tokens", f"{model.tokens:,} of at most {model.max_tokens:,}"),
        ("tenants", f"{model.layer_tokens:,} tokens of at most {model.max_layer_tokens:,}"),
        ("senders", f"{model.sender_entries:,} entries of at most {model.max_sender_entries:,}"),
        ("labels", listed(model.labels.items()) + untrained),
        ("known mail", f"{model.known_mails_wrong:,} of {model.known_mails:,} wrong"),
        ("verdicts", f"{verdicts} lately" if verdicts else "too few to give their shares"),
        *(("warning", f"{sign.text}; {sign.remedy}") for sign in model.warnings),
    ]


def _letters(dead: DeadLetters) -> str:
    text = f"{dead.count:,} in the last hour" if dead.count else "none in the last hour"
    read = sum(dead.latest_reasons.values())
    some = f"; of the latest {read:,}" if read < dead.count else ""
    return f"{text}{some}: {listed(dead.latest_reasons.items())}" if read else text
