"""Runs one process of the service, alone or as the supervisor's child."""

import os
import signal
import sys
from typing import NoReturn

import uvloop

from hamstream.errors import Stop
from hamstream.jobs.table import Role
from hamstream.ops.health import Activity, Health, check
from hamstream.ops.logs import log, stack_of
from hamstream.settings import Settings
lazy from hamstream.service.tasks import serve
lazy from hamstream.warm import warm


class Process:
    def __init__(self, settings: Settings, role: Role, shares_ports: bool = False) -> None:
        self._settings = settings
        self._role = role
        self._shares_ports = shares_ports
        self._activities = {"service": Activity()}

    def health(self) -> Health:
        return check(dict(self._activities), self._settings.metrics.stall_seconds)

    def run(self, stop_status: int = 1) -> NoReturn:
        """It exits with no clean-up, as a client whose server is away would never close."""
        exit_on_signals()
        status = 0
        try:
            log.info("loading kernels")
            self._activities["service"].waiting_for = "its kernels"
            warm()
            self._activities["service"].waiting_for = "start"
            uvloop.new_event_loop().run_until_complete(
                serve(self._settings, self._role, self._activities, self._shares_ports)
            )
        except Stop as error:
            log.critical("cannot go on", detail=str(error))
            status = stop_status
        except Exception as error:
            name = type(error).__name__
            log.critical("a bug stopped the service", detail=name, where=stack_of(error))
            status = 1
        sys.stderr.flush()
        os._exit(status)


def exit_on_signals() -> None:
    """Exit at once on a signal. Until the jobs start, no batch needs finishing."""
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: os._exit(0))
