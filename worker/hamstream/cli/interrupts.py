"""How Ctrl-C and SIGTERM end a command: the process dies by the signal, and nothing is unwound.

Python would raise KeyboardInterrupt, which has to wait for compiled code, and which asyncio turns
into a cancellation that libraries swallow. Dying is safe, since commands must survive a crash.
A command that has something to do first says so with `before_exit`.
"""

import contextlib
import os
import signal
from collections.abc import Callable, Iterator
from typing import NoReturn

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_DELAY_SECONDS = 1
_last_steps: list[Callable[[int], object]] = []


def exit_on_interrupt() -> None:
    # The system's own action spares process 1, which a container's command is.
    action = _exit if os.getpid() == 1 else signal.SIG_DFL
    for number in _heeded():
        signal.signal(number, action)


@contextlib.contextmanager
def before_exit(step: Callable[[int], object]) -> Iterator[None]:
    """If a signal comes during the block, call `step` with its number first.

    The signal then waits for Python, so the block should not compile kernels.
    """
    _last_steps.append(step)
    try:
        with _handled_by(_exit):
            yield
    finally:
        _last_steps.pop()


def succeed_on_ctrl_c(number: int) -> None:
    """The step for commands whose usual end is Ctrl-C."""
    if number == signal.SIGINT:
        os._exit(0)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """A signal waits for the end of this short block, but for no more than a second."""
    caught: list[int] = []

    def delay(number: int, frame: object) -> None:
        if not caught:
            caught.append(number)
            signal.signal(signal.SIGALRM, lambda *_: _exit(number))
            signal.alarm(_DELAY_SECONDS)

    try:
        with _handled_by(delay):
            yield
    finally:
        if caught:
            _exit(caught[0])


@contextlib.contextmanager
def _handled_by(handler: Callable[[int, object], None]) -> Iterator[None]:
    former = {number: signal.signal(number, handler) for number in _heeded()}
    try:
        yield
    finally:
        for number, action in former.items():
            signal.signal(number, action)


def _heeded() -> list[signal.Signals]:
    """A shell starts a script's background jobs with SIGINT ignored, and so it stays."""
    return [number for number in _SIGNALS if signal.getsignal(number) != signal.SIG_IGN]


def _exit(number: int, frame: object = None) -> NoReturn:
    signal.alarm(0)
    signal.signal(number, signal.SIG_DFL)
    try:
        for step in reversed(_last_steps):
            step(number)
    finally:
        signal.raise_signal(number)
        os._exit(128 + number)  # only process 1 gets here
