import pytest

from tests.faults.storms import SingleStorm


@pytest.mark.timeout(600)
def test_one_fault_of_every_kind_loses_nothing_and_counts_nothing_twice(tmp_path):
    with SingleStorm.started(tmp_path, seed=7) as storm:
        report = storm.run(storm.schedule(7, len(storm.WEIGHTS)), mails=2600, labels=520)

    assert not report.breaches, str(report)
    assert storm.struck.keys() == storm.WEIGHTS.keys()
    assert report.counts["mails with a verdict"] >= 2600
    assert report.counts["journal records"] >= 520
    assert report.counts["self-labels"] > 0
    assert report.counts["held votes"] > 0
