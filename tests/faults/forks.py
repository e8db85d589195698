"""Runs `python -m MODULE ARGS` as a fork of a process that has the kernels loaded.

It is a process of its own, with its own connections, and any signal hits it as it would hit a
deployed one. Only the seconds of start-up are spared, which buys many more faults a minute.
"""

import multiprocessing
import os
import runpy
import signal
import subprocess
import sys

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(["tests.faults.preloaded", __name__])


class Fork:
    """As much of `subprocess.Popen` as the tests use. Output is appended to files."""

    def __init__(self, command, environment, stdout, stderr):
        _, _, *self.args = map(str, command)
        for path in (stdout, stderr):
            path.touch()
        self._process = _SERVER.Process(target=_main, args=(self.args, environment, stdout, stderr))
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)


def _main(arguments, environment, stdout, stderr):
    os.environ.clear()
    os.environ.update(environment)
    for number, path in ((1, stdout), (2, stderr)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), number)
    sys.argv = arguments
    runpy.run_module(arguments[0], run_name="__main__")
