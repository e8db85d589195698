import pytest

from hamstream.ops import clock


@pytest.mark.parametrize(("now", "then"), [(100, 101), (100.3, 101), (100.999, 102)])
def test_periodic_tasks_wake_at_the_same_times_and_once_for_each(now, then, monkeypatch):
    monkeypatch.setattr(clock.time, "monotonic", lambda: now)
    assert now + clock.until_next(1) == pytest.approx(then)
