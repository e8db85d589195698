"""Decides from the learner's measurements whether the filter may be failing. No I/O.

The thresholds are those of the alerts in deploy/prometheus/alerts.yml.
"""

from collections.abc import Iterator

from msgspec import Struct

from hamstream.evaluation.verdict_shares import VerdictShares
from hamstream.store.counts import FilterHealth

_MAX_KNOWN_WRONG_SHARE = 0.03
_MAX_UNSURE_SHARE = 0.25
_MAX_HELD_REPORTERS = 10
_SHIFT_RATIO = 3
_MIN_USUAL_SHARE = 0.1  # a smaller share varies too much to show a shift


class FailureSign(Struct, frozen=True):
    check: str
    text: str
    remedy: str


def find_failure_signs(health: FilterHealth) -> Iterator[FailureSign]:
    if health.verdict_shares:
        yield from _find_verdict_signs(health.verdict_shares)
    if health.held_reporters > _MAX_HELD_REPORTERS:
        yield FailureSign(
            "held_reporters",
            f"labels of {health.held_reporters:,} different reporters were held in the last hour",
            "if those reports are right, give their mail to `hamstream train`; "
            "see HamstreamManyReportersHeld in docs/alerts.md",
        )
    if health.known_mails_wrong > _MAX_KNOWN_WRONG_SHARE * health.known_mails:
        yield FailureSign(
            "known_mail",
            f"it has {health.known_mails_wrong:,} of {health.known_mails:,} known mails wrong",
            "look for wrong labels with `hamstream labels reporters --sort model`",
        )


def _find_verdict_signs(shares: VerdictShares) -> Iterator[FailureSign]:
    for label, share, usual_share in (
        ("ham", shares.ham, shares.usual_ham or 0),
        ("spam", shares.spam, shares.usual_spam or 0),
    ):
        if usual_share >= _MIN_USUAL_SHARE and share < usual_share / _SHIFT_RATIO:
            yield FailureSign(
                "verdict_shift",
                f"{share:.0%} of the latest verdicts are {label}, against {usual_share:.0%} before",
                "check some recent mail, and train on it if its verdicts are wrong; "
                "see HamstreamVerdictsShifted in docs/alerts.md",
            )
    if shares.unsure > _MAX_UNSURE_SHARE:
        yield FailureSign(
            "unsure",
            f"{shares.unsure:.0%} of the latest verdicts are unsure",
            "run `hamstream train` on recent mail of both classes",
        )
