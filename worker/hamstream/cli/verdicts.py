"""Shows verdicts to a person, or as JSON Lines."""

from collections.abc import Sequence

from hamstream.cli.output import say, say_json
from hamstream.mail.records import Verdict


def show_verdicts(verdicts: Sequence[Verdict], as_json: bool) -> None:
    if as_json:
        say_json(*verdicts)
        return
    lines = []
    for verdict in verdicts:
        decided = verdict.decided_by and f"decided by {verdict.decided_by}"
        remarks = ", ".join(filter(None, [decided, verdict.reason, *(verdict.damage or ())]))
        line = f"{verdict.label:<8} {verdict.score:+8.2f}  {verdict.id}"
        lines.append(f"{line}  ({remarks})" if remarks else line)
        lines += clue_lines(verdict)
    say(*lines)


def clue_lines(verdict: Verdict) -> list[str]:
    return [f"{clue.weight:+17.2f}    {clue.token}" for clue in verdict.clues or ()]
