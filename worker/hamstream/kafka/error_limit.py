"""Stops a job whose own code fails on most records, before it makes dead letters of a topic.

Each record that fails through our fault adds one to a count, and each that succeeds takes one
away. Bad input does neither. The count may fall below zero, so that a job that has been working
well passes a run of mails that all show one bug. Above zero it is committed with the offsets: a
restart does not clear it, and a release that works brings it down again.
"""

from hamstream.errors import Stop
from hamstream.kafka.job import Effects
from hamstream.mail.records import Record

_OUR_FAULTS = "internal_error", "kills_worker"
_LEAST_COUNT = -200


class ErrorLimit:
    def __init__(self, job: str, limit: int) -> None:
        self.count = 0
        self._job, self._limit = job, limit

    def check(self, records: list[Record], effects: Effects) -> int:
        """Stop if this batch would pass the limit. Else returns what to `add` once it is done."""
        ours = [reject for _, reject in effects.rejected if reject.reason in _OUR_FAULTS]
        succeeded = len(records) - len(effects.rejected) - len(effects.later)
        change = len(ours) - succeeded
        if change > 0 and self.count + change > self._limit:
            raise Stop(
                f"the {self._job} fails on most records, the last time with {ours[-1].detail}",
                "they wait in Kafka: give it more memory, or go back to a release that works. "
                "To make dead letters of them, raise max_internal_errors",
            )
        return change

    def add(self, change: int) -> None:
        self.count = max(_LEAST_COUNT, self.count + change)
