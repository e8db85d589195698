"""`hamstream run`."""

import asyncio
import sys
from typing import get_args

import click

from hamstream import __version__
from hamstream.cli.options import with_settings
from hamstream.jobs.table import Role
from hamstream.ops import metrics
from hamstream.ops.http import serve_http
from hamstream.ops.logs import log, start_logging
from hamstream.service.preflight import preflight
from hamstream.service.process import Process, exit_on_signals
from hamstream.service.supervisor import Supervisor
from hamstream.settings import Settings


@click.command()
@click.argument("role", type=click.Choice(get_args(Role)), default="all")
@click.option("--processes", type=click.IntRange(1, 1024), default=1, help="One for each core.")
@with_settings
def run(settings: Settings, role: Role, processes: int) -> None:
    """Run the service, and create missing topics where that is allowed.

    `scorer` turns mail events into verdicts. `learner` indexes ids, takes in feedback and learns
    from it. `all` is both.

    \b
    Examples:
      hamstream run
      hamstream run scorer --processes 4
      hamstream run learner --config /etc/hamstream.toml
    """
    exit_on_signals()
    shortfalls = asyncio.run(preflight(settings, role))
    service = Process(settings, role) if processes == 1 else Supervisor(settings, role, processes)
    collector = service if isinstance(service, Supervisor) else metrics.REGISTRY
    port = serve_http(settings.metrics, collector, service.health)
    start_logging(settings.log)
    log.info("starting", version=__version__, role=role, namespace=settings.namespace, port=port)
    for topic, (key, _, cost) in shortfalls:
        log.warning("a topic has a weak setting", reason=f"{key} of {topic}", detail=cost)
    sys.exit(service.run())
