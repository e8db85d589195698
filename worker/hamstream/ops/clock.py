"""When the tasks of one event loop run.

Periodic tasks wake together, since waking a process costs more than most of them do. Long work
takes turns with the other tasks, so that no verdict waits for it.
"""

import asyncio
import time

_EARLY_SECONDS = 0.005  # a timer may fire a little before its time
_TURN_SECONDS = 0.001
_PASSES = 8  # of the event loop; a batch of verdicts takes about a dozen


def until_next(period_seconds: float) -> float:
    """The seconds until the clock is next at a multiple of the period."""
    return period_seconds - (time.monotonic() + _EARLY_SECONDS) % period_seconds + _EARLY_SECONDS


async def sleep_until_next(period_seconds: float) -> None:
    await asyncio.sleep(until_next(period_seconds))


class Turn:
    def __init__(self) -> None:
        self._ends_at = time.perf_counter() + _TURN_SECONDS

    def is_over(self) -> bool:
        return time.perf_counter() > self._ends_at

    async def pass_on(self) -> None:
        for _ in range(_PASSES):
            await asyncio.sleep(0)
        self._ends_at = time.perf_counter() + _TURN_SECONDS
