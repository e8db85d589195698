"""Tells a repeated verdict from a mail's first, in bounded memory."""

from collections.abc import Iterable

from hamstream.engine.verdicts_at import BriefVerdict


class SeenEvents:
    """Of one partition. Its verdicts come nearly in order, so only the latest are kept singly."""

    def __init__(self, kept: int = 20_000) -> None:
        self._kept = kept
        self._latest: set[tuple[int, int]] = set()  # offsets and timestamps
        # Every event up to both is seen. The time tells a topic that was made anew.
        self._offset = self._time_ms = -1

    def start_after(self, earlier: Iterable[BriefVerdict]) -> None:
        """Take these as seen, and all events before them."""
        self.keep_new(earlier)
        self._offset, self._time_ms = min(self._latest, default=(-1, -1))

    def keep_new(self, verdicts: Iterable[BriefVerdict]) -> list[BriefVerdict]:
        new = []
        for verdict in verdicts:
            place = offset, time_ms = verdict.source.offset, verdict.source.timestamp or 0
            if place not in self._latest and (offset > self._offset or time_ms > self._time_ms):
                self._latest.add(place)
                new.append(verdict)
        if len(self._latest) > 2 * self._kept:
            in_order = sorted(self._latest)
            dropped, self._latest = in_order[: -self._kept], set(in_order[-self._kept :])
            self._offset = dropped[-1][0]
            self._time_ms = max(self._time_ms, *(time_ms for _, time_ms in dropped))
        return new
