"""One Ctrl-C stops any command, whatever it is doing."""

import contextlib
import os
import pty
import select
import signal
import socket
import subprocess
import termios
import time

import psutil
import pytest

from deploy.local import mailgen
from deploy.local.deployment import HAMSTREAM, eventually

PATIENT = {"kafka_timeout_seconds": 120, "redis_timeout_seconds": 120}


@contextlib.contextmanager
def started(deployment, *arguments, variables=None, stderr=subprocess.PIPE, **settings):
    """In a process group of its own, as a shell starts it."""
    with subprocess.Popen(
        [*HAMSTREAM, *map(str, arguments)],
        env=deployment.environment(**settings) | (variables or {}),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        bufsize=0,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def interrupt(process, status=-signal.SIGINT):
    """Press Ctrl-C once, and return what the command wrote to standard error."""
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(20) == status
    said = process.stderr.read().decode() if process.stderr else ""
    assert "Traceback" not in said
    return said


@pytest.fixture
def silent():
    """A server that accepts connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        address = f"127.0.0.1:{server.getsockname()[1]}"
        yield server, {"kafka_brokers": address, "redis_url": f"redis://{address}", **PATIENT}


@pytest.mark.parametrize(
    "command",
    ["labels erase --tenant a --yes", "feedback spam --id a", "status", "doctor", "replay"],
)
def test_while_importing_and_while_a_server_is_silent(deployment, silent, command):
    server, settings = silent
    timed = {"PYTHONPROFILEIMPORTTIME": "1"}
    with started(deployment, *command.split(), **settings) as process, server.accept()[0]:
        assert interrupt(process) == ""
    for library in (b"click", b"asyncio", b"msgspec", b"aiokafka"):
        with started(deployment, *command.split(), variables=timed, **settings) as process:
            assert any(library in line for line in process.stderr)
            interrupt(process)


def test_tail_ends_quietly(deployment, silent):
    server, settings = silent
    with started(deployment, "tail", **settings) as process, server.accept()[0]:
        assert interrupt(process, status=0) == ""


@pytest.fixture
def screen_and_terminal():
    pair = pty.openpty()
    yield pair
    for end in pair:
        os.close(end)


def test_an_export_leaves_no_file(trained, tmp_path, screen_and_terminal):
    _, terminal = screen_and_terminal
    termios.tcflow(terminal, termios.TCOOFF)  # as Ctrl-S does; the progress bar holds it up
    export = "labels", "export", tmp_path / "backup"
    with started(trained, *export, variables={"TERM": "xterm"}, stderr=terminal) as process:
        eventually(lambda: any(tmp_path.iterdir()))
        interrupt(process)
    assert list(tmp_path.iterdir()) == []


def test_while_compiling_under_a_progress_bar_the_cursor_stays(
    deployment, tmp_path, screen_and_terminal
):
    index, (screen, terminal) = mailgen.write_corpus(tmp_path, 4, seed=1), screen_and_terminal
    # No cache holds kernels for this CPU.
    cold = {"NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path), "TERM": "xterm"}
    with started(deployment, "evaluate", index, variables=cold, stderr=terminal) as process:
        shown = b""
        while shown.count(b"Evaluating") < 10:
            shown += os.read(screen, 4096)
        interrupt(process)
    while select.select([screen], [], [], 0)[0]:
        shown += os.read(screen, 4096)
    assert shown.count(b"\x1b[?25l") == shown.count(b"\x1b[?25h")


def test_a_replay_whose_reader_is_stuck_ends_with_its_children(trained):
    trained.produce("events", [{"id": n, "text": "hello"} for n in range(2000)])
    with started(trained, "replay", "--processes", 2) as process:
        process.stdout.read(1)
        children = psutil.Process(process.pid).children()
        assert interrupt(process).count("--offsets 0:") == 1
    assert [child.is_running() for child in children] == [False, False]


def test_an_erasure_stops_at_its_prompt_or_later_and_can_be_finished(trained):
    erase = "labels", "erase", "--reporter", "training"
    for delay_seconds in (None, 0, 0.05, 0.15):
        with started(trained, *erase) as process:
            assert process.stderr.read(5) == b"Erase"
            if delay_seconds is not None:
                process.stdin.write(b"y\n")
                time.sleep(delay_seconds)
            interrupt(process)
    trained.run(*erase, "--yes")
    assert not any(trained.model()["labels"].values())
    assert trained.lines(*erase)[0]["matched"] == 0
