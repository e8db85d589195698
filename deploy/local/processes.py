"""Starts and stops a server process that listens on loopback and has a folder of its own.

- The folder holds the data, the log, the pid and the ports, so any process can find the server
  again, and a restart keeps its address.
- Pids are reused, so we signal a recorded pid only if it still runs that program in that folder.
- A server dies with its owner, which by default is the process that started it. That holds even
  if the owner is killed with SIGKILL.
"""

import contextlib
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self, TypedDict

import psutil

from hamstream.errors import Stop


class _Detached(TypedDict):
    stdin: int
    stderr: int
    start_new_session: bool


class _State(TypedDict, total=False):
    """What server.json holds. The file does not exist before the first start."""

    pid: int
    ports: dict[str, int]


HOST = "127.0.0.1"
START_SECONDS = 120
STOP_SECONDS = 30
POLL_SECONDS = 0.02
# These lie below the ports that the system gives to outgoing connections, so that no such
# connection takes the port of a server while it is stopped.
PORTS = range(20_000, 32_000)
# This shell script runs in the background and kills the server ($2) once its owner ($1) is gone.
WATCHDOG = '(while kill -0 "$2"; do kill -0 "$1" || { kill -9 "$2"; exit; }; sleep 1; done) &'
DETACHED: _Detached = {
    "stdin": subprocess.DEVNULL,
    "stderr": subprocess.STDOUT,
    "start_new_session": True,
}

_ports_given: set[int] = set()


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    return True


def free_port() -> int:
    while True:
        port = random.SystemRandom().choice(PORTS)
        if port not in _ports_given and is_free(port):
            _ports_given.add(port)
            return port


def program(name: str) -> str:
    if found := shutil.which(name):
        return found
    raise Stop(f"{name} is not on the PATH; deploy/dev installs what is missing")


def has_ended(process: psutil.Process) -> bool:
    try:
        # A process shows as a zombie once its main thread ends, but its other threads may still
        # hold the ports.
        return bool(process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1)
    except psutil.NoSuchProcess:
        return True


class Server:
    """A server process. Each subclass defines `command()`, `marker` and `ready_lines`.

    `marker` is a part of the command line by which we recognise the process. The server is ready
    once any of `ready_lines` appears in its log.
    """

    marker: str
    ready_lines: tuple[bytes, ...]

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).resolve()
        self.log = self.folder / "server.log"
        self._state_file = self.folder / "server.json"
        self._ports = self._state().get("ports", {})
        self._child: subprocess.Popen[bytes] | None = None
        if not self.running:
            self._ports = {name: port for name, port in self._ports.items() if is_free(port)}

    def command(self) -> list[str]:
        """Write what the server needs into its folder, and return its command line."""
        raise NotImplementedError

    def port_for(self, name: str) -> int:
        """Return the port that has this name, choosing a free one the first time."""
        if name not in self._ports:
            self._ports[name] = free_port()
        return self._ports[name]

    @property
    def pid(self) -> int | None:
        process = self._process()
        return process.pid if process else None

    @property
    def running(self) -> bool:
        return self._process() is not None

    def start(self, owner: Callable[[], int] | None = os.getpid) -> Self:
        """Start the server, unless it is running already, and wait until it is ready.

        `owner` returns a pid, and the server is killed when that process ends. With None, the
        server runs until it is stopped.
        """
        if self.running:
            return self
        self.folder.mkdir(parents=True, exist_ok=True)
        command = self.command()
        with self.log.open("ab") as log:
            log_start = log.tell()
            self._child = subprocess.Popen(command, cwd=self.folder, stdout=log, **DETACHED)
        try:
            self._state_file.write_text(json.dumps({"pid": self._child.pid, "ports": self._ports}))
            if owner:
                watchdog = ["sh", "-c", WATCHDOG, "sh", str(owner()), str(self._child.pid)]
                subprocess.run(watchdog, cwd="/", stdout=subprocess.DEVNULL, check=True, **DETACHED)
            self._wait_until_ready(log_start)
        except BaseException:
            self._child.kill()
            self._child.wait()
            raise
        return self

    def stop(self) -> None:
        if not self._end(signal.SIGTERM):
            self.kill()

    def kill(self) -> None:
        if not self._end(signal.SIGKILL):
            raise Stop(f"the server in {self.folder} survived SIGKILL")

    def restart(self) -> Self:
        self.stop()
        return self.start()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *error: object) -> None:
        self.stop()

    def _state(self) -> _State:
        return json.loads(self._state_file.read_text()) if self._state_file.exists() else {}

    def _process(self) -> psutil.Process | None:
        if pid := self._state().get("pid"):
            with contextlib.suppress(psutil.Error):
                process = psutil.Process(pid)
                in_folder = Path(process.cwd()).is_relative_to(self.folder)
                if in_folder and self.marker in " ".join(process.cmdline()):
                    return process
        return None

    def _end(self, how: signal.Signals) -> bool:
        deadline = time.monotonic() + STOP_SECONDS
        if process := self._process():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(how)
                # A paused process acts on SIGTERM only once it runs again.
                process.resume()
            while not has_ended(process):
                if time.monotonic() > deadline:
                    return False
                time.sleep(POLL_SECONDS)
        if self._child:
            self._child.poll()
        return True

    def _wait_until_ready(self, log_start: int) -> None:
        """Watch the log, because that works even if the port asks for TLS or a password."""
        assert self._child is not None
        deadline = time.monotonic() + START_SECONDS
        written = b""
        with self.log.open("rb") as log:
            log.seek(log_start)
            while not any(line in written for line in self.ready_lines):
                ended = self._child.poll() is not None
                written += log.read()
                if ended or time.monotonic() > deadline:
                    tail = written[-2000:].decode(errors="replace")
                    raise Stop(f"{type(self).__name__} did not start. From {self.log}:\n{tail}")
                time.sleep(POLL_SECONDS)
