"""Runs several processes as one service: restarts any that dies, and merges their metrics.

A child reports its metrics and health through a pipe. When the pipe closes, the supervisor is
gone and the child stops, so none is left an orphan.
"""

import contextlib
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterable
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait

import structlog
from prometheus_client import Metric

from hamstream.jobs.table import Role
from hamstream.ops import metrics
from hamstream.ops.health import Health
from hamstream.ops.logs import log, start_logging
from hamstream.ops.merge import lasting, merge
from hamstream.service.process import Process
from hamstream.settings import Settings

_REPORT_SECONDS = 0.5
_RESTART_SECONDS = 1
_STOP_SECONDS = 8
_STOP_STATUS = 3  # of a child that raised Stop, which a restart would not mend
_SPAWN = multiprocessing.get_context("spawn")


class _Child:
    def __init__(self, settings: Settings, role: Role, number: int) -> None:
        self.pipe, theirs = _SPAWN.Pipe(duplex=False)
        self.process = _SPAWN.Process(target=_child_main, args=(settings, role, number, theirs))
        # Ctrl-C is for the supervisor alone, so the child inherits it blocked.
        resource_tracker.ensure_running()  # starting it later would unblock the signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        self.process.start()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        theirs.close()
        self.started_at = self.heard_at = time.monotonic()
        self.metrics: list[Metric] = []
        self.health = Health([], ["it is starting"])

    def listen(self) -> None:
        """Read the child's reports. It runs in a thread, as a child may freeze in the middle."""
        with self.pipe, contextlib.suppress(EOFError, OSError):
            while True:
                self.metrics, self.health = self.pipe.recv()
                self.heard_at = time.monotonic()
        self.health = Health([], ["it has ended"])


class Supervisor:
    def __init__(self, settings: Settings, role: Role, processes: int) -> None:
        self._settings = settings
        # One learner is active at a time, so the further processes of `all` only score.
        self._roles: list[Role] = [role, *["scorer" if role == "all" else role] * (processes - 1)]
        self._children: dict[int, _Child] = {}
        self._ended_totals: list[Metric] = []
        self._lock = threading.Lock()
        self._stopping = False

    def collect(self) -> Iterable[Metric]:
        own = metrics.RESTARTS.collect()
        with self._lock:
            living = {str(number): child.metrics for number, child in self._children.items()}
            return merge({"": [*self._ended_totals, *own], **living})

    def health(self) -> Health:
        health = Health([], [] if self._children else ["the processes are starting"])
        for number, child in list(self._children.items()):
            silent = time.monotonic() - child.heard_at > self._settings.metrics.stall_seconds
            for faults, own in zip(health, child.health, strict=True):
                faults += [
                    f"process {number}: {it}" for it in (["it is silent"] if silent else own)
                ]
        return health

    def run(self) -> int:
        """Returns the exit status."""
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, lambda *_: setattr(self, "_stopping", True))
        try:
            for number in range(len(self._roles)):
                self._start(number)
            while not self._stopping:
                for number, child in list(self._children.items()):
                    status = child.process.exitcode
                    if status == _STOP_STATUS:
                        return 1
                    if (
                        status is not None
                        and time.monotonic() - child.started_at > _RESTART_SECONDS
                    ):
                        log.error("process died", process=number, status=status)
                        metrics.RESTARTS.inc()
                        self._start(number)
                time.sleep(0.1)
            return 0
        finally:
            self._stop_all()

    def _start(self, number: int) -> None:
        child = _Child(self._settings, self._roles[number], number)
        threading.Thread(target=child.listen, daemon=True).start()
        with self._lock:
            if dead := self._children.get(number):
                self._ended_totals = merge({"": [*self._ended_totals, *lasting(dead.metrics)]})
            self._children[number] = child
        log.info("process started", process=number, pid=child.process.pid)

    def _stop_all(self) -> None:
        processes = [child.process for child in self._children.values()]
        for process in processes:
            process.terminate()
        deadline = time.monotonic() + _STOP_SECONDS
        for process in processes:
            wait([process.sentinel], max(0, deadline - time.monotonic()))
            process.kill()
            process.join()


def _child_main(settings: Settings, role: Role, number: int, pipe: Connection) -> None:
    start_logging(settings.log)
    structlog.contextvars.bind_contextvars(process=number)
    process = Process(settings, role, shares_ports=True)

    def report() -> None:
        with contextlib.suppress(OSError):
            while True:
                pipe.send((list(metrics.REGISTRY.collect()), process.health()))
                time.sleep(_REPORT_SECONDS)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(_STOP_SECONDS)
        os._exit(1)

    threading.Thread(target=report, daemon=True).start()
    process.run(stop_status=_STOP_STATUS)
