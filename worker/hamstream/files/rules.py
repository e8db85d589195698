"""Reads rules from JSON Lines, as `rules list --json` writes them."""

import io
from collections.abc import Callable

import msgspec

from hamstream.errors import Stop
from hamstream.files.streams import opened
from hamstream.model.rule_input import new_rule
from hamstream.model.rules import Action, Rule


class _Line(msgspec.Struct, forbid_unknown_fields=True):
    """A misspelled field is refused, since a rule without its tenant would hold for everyone."""

    action: str
    sender: str | None = None
    tenant: str | int | None = None
    recipient: str | int | None = None
    unverified: bool | None = None


def read_rule_file(path: str, check: Callable[[Rule], None]) -> list[Rule]:
    """All its rules, or an error that names the first bad line. `check` may raise Stop."""
    found: dict[bytes, tuple[int, Rule]] = {}
    with opened(path) as stream:
        data = stream.read()
    try:
        lines = io.StringIO(data.decode("utf-8-sig"), newline=None)
    except UnicodeDecodeError:
        raise Stop(f"{path} is not UTF-8. Nothing was imported") from None
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                check(rule := _rule(msgspec.json.decode(line, type=_Line)))
                first, former = found.setdefault(rule.key, (number, rule))
                if former != rule:
                    raise Stop(f"it contradicts line {first}")
            except (Stop, msgspec.DecodeError) as error:
                raise Stop(f"{path}, line {number}: {error}. Nothing was imported") from None
    return [rule for _, rule in found.values()]


def _rule(line: _Line) -> Rule:
    action = msgspec.convert(line.action.strip().lower(), Action)
    tenant, recipient = (None if it is None else str(it) for it in (line.tenant, line.recipient))
    return new_rule(action, line.sender, tenant, recipient, bool(line.unverified))
