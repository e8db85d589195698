"""Health checks. A job has stalled when it has work and finishes none of it."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple


class Health(NamedTuple):
    """Each list names what is wrong, and is empty when all is well."""

    stalled: list[str]
    unready: list[str]


@dataclass
class Activity:
    """What one job is doing. The job writes it, and the HTTP thread reads it."""

    waiting_for: str | None = "start"
    lagging: bool = False
    working: bool = False
    progressed_at: float = field(default_factory=time.monotonic)

    def progress(self) -> None:
        self.progressed_at = time.monotonic()

    @contextlib.contextmanager
    def iteration(self) -> Iterator[None]:
        """Time without work does not count, and an iteration that never ends is a stall."""
        if not self.lagging:
            self.progress()
        self.working = True
        try:
            yield
        finally:
            self.working = False


def check(activities: dict[str, Activity], stall_seconds: float) -> Health:
    health = Health([], [])
    for name, activity in activities.items():
        still = time.monotonic() - activity.progressed_at
        if (activity.lagging or activity.working) and still > stall_seconds:
            health.stalled.append(f"{name} has work, and no progress for {still:.0f} s")
        if activity.waiting_for:
            health.unready.append(f"{name} waits for {activity.waiting_for}")
    return health
