"""Compares the latest verdicts with those of the last day, to show a filter that has failed."""

from collections import Counter, deque
from collections.abc import Iterable

from msgspec import Struct

RECENT_VERDICT_COUNT = 500
_MIN_VERDICT_COUNT = 200  # fewer verdicts give no reliable shares
_HOUR_MS, _DAY_HOURS = 3_600_000, 24

type HourlyCounts = dict[int, dict[str, int]]  # by hours since the epoch, then by verdict group


class VerdictShares(Struct, frozen=True):
    """Shares from 0 to 1. Every class but ham counts as spam."""

    time_ms: int  # of the latest verdict
    ham: float
    unsure: float
    spam: float
    usual_ham: float | None  # None until there are enough earlier verdicts
    usual_spam: float | None


class VerdictCounter:
    def __init__(self, hourly_counts: HourlyCounts) -> None:
        self.hourly_counts = hourly_counts  # without the recent verdicts
        self._recent: deque[tuple[int, str]] = deque()  # the time and group of each

    def add(self, labels: Iterable[str], time_ms: int) -> None:
        """Count verdicts with these `labels`, which were read at `time_ms`."""
        groups = (label if label in ("ham", "unsure") else "spam" for label in labels)
        self._recent.extend((time_ms, group) for group in groups)
        while len(self._recent) > RECENT_VERDICT_COUNT:
            earlier_ms, group = self._recent.popleft()
            counts = self.hourly_counts.setdefault(earlier_ms // _HOUR_MS, {})
            counts[group] = counts.get(group, 0) + 1
        first_hour = time_ms // _HOUR_MS - _DAY_HOURS
        for hour in [hour for hour in self.hourly_counts if hour < first_hour]:
            del self.hourly_counts[hour]

    def compute_shares(self) -> VerdictShares | None:
        """Return the shares of the recent verdicts, or None if there are too few.

        A usual share is the lower of the last day's and that of the same hour yesterday, so that
        the daily cycle of ham does not look like a failure.
        """
        if len(self._recent) < _MIN_VERDICT_COUNT:
            return None
        time_ms, recent = self._recent[-1][0], Counter(group for _, group in self._recent)
        day = sum(map(Counter, self.hourly_counts.values()), Counter[str]())
        yesterday = Counter(self.hourly_counts.get(time_ms // _HOUR_MS - _DAY_HOURS))
        baselines = [counts for counts in (day, yesterday) if counts.total() >= _MIN_VERDICT_COUNT]

        def compute_usual_share(group: str) -> float | None:
            return min((counts[group] / counts.total() for counts in baselines), default=None)

        ham, unsure, spam = (recent[group] / recent.total() for group in ("ham", "unsure", "spam"))
        return VerdictShares(time_ms, ham, unsure, spam, *map(compute_usual_share, ("ham", "spam")))
