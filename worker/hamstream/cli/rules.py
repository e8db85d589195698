"""`hamstream rules`."""

from collections.abc import Callable, Sequence
from typing import get_args

import click

from hamstream.admin.rules import change_rules, read_rules
from hamstream.cli.options import with_settings
from hamstream.cli.output import counted, json_option, note, say, say_json, say_table
from hamstream.engine.servers import Servers, with_servers
from hamstream.errors import BadUsage, Stop
from hamstream.files.rules import read_rule_file
from hamstream.model.rule_input import new_rule, normal_address
from hamstream.model.rules import Action, Rule, RuleChange
from hamstream.settings import Settings

_ACTION = click.Choice(get_args(Action), case_sensitive=False)


@click.group()
def rules() -> None:
    """Allow and block senders, for everyone, a tenant or a recipient.

    \b
    Examples:
      hamstream rules add block --sender @pests.example
      hamstream rules add allow --sender billing@bank.example --tenant acme
      hamstream rules add never-junk --recipient abuse@acme.example
    """


def _rule_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--unverified", is_flag=True, help="Allow also without DMARC or DKIM."),
        click.option("--recipient", help="Only for this mailbox."),
        click.option("--tenant", help="Only for this customer."),
        click.option("--sender", metavar="ADDRESS|@DOMAIN", help="A domain covers its subdomains."),
    ):
        command = option(command)
    return command


@rules.command()
@click.argument("action", type=_ACTION)
@_rule_options
@json_option
@with_settings
def add(
    settings: Settings,
    action: Action,
    sender: str | None,
    tenant: str | None,
    recipient: str | None,
    unverified: bool,
    as_json: bool,
) -> None:
    """Add a rule, in place of any for the same sender, tenant and recipient.

    The most specific rule wins. An allow rule holds only for mail that passed DMARC or aligned
    DKIM at one of the servers in the setting authentication.servers, unless it is --unverified.
    never-junk takes a --recipient and no --sender.
    """
    rule = new_rule(action, sender, tenant, recipient, unverified)
    _require_verifiable(settings, rule)
    (former,) = _set(settings, [rule])
    if as_json:
        say_json(rule)
    else:
        say(f"{'replaced the former rule by' if former else 'added'}: {described(rule)}")


@rules.command("import")
@click.argument("file")
@json_option
@with_settings
def import_(settings: Settings, file: str, as_json: bool) -> None:
    """Add the rules in FILE, or - for standard input: JSON Lines, as from `rules list --json`.

    A file with a bad line changes nothing. Rules that the file does not mention stay.
    """
    given = read_rule_file(file, lambda rule: _require_verifiable(settings, rule))
    present = sum(new == old for new, old in zip(given, _set(settings, given), strict=True))
    imported = len(given) - present
    if as_json:
        say_json({"imported": imported, "present": present})
    else:
        say(f"imported {counted(imported, 'rule')}; {present:,} were there already")


@rules.command()
@click.argument("action", type=_ACTION, required=False)
@_rule_options
@json_option
@with_settings
def remove(
    settings: Settings,
    action: Action | None,
    sender: str | None,
    tenant: str | None,
    recipient: str | None,
    unverified: bool,
    as_json: bool,
) -> None:
    """Remove the rule with exactly this sender, tenant and recipient."""
    named = new_rule(action or "allow", sender, tenant, recipient, unverified)

    async def work(servers: Servers) -> Rule:
        rule = (await read_rules(servers)).get(named.key).rule
        if rule is None:
            raise Stop("there is no such rule", "`hamstream rules list` shows them")
        if action and rule.action != named.action:
            raise Stop(f"there is no such {action} rule, but there is this: {described(rule)}")
        if warning := await change_rules(servers, [RuleChange(rule.key)]):
            note(warning)
        return rule

    rule = with_servers(settings, work)
    if as_json:
        say_json(rule)
    else:
        say(f"removed: {described(rule)}")


@rules.command("list")
@click.option("--tenant", help="Only rules that name this customer.")
@click.option("--recipient", help="Only rules that name this mailbox.")
@json_option
@with_settings
def list_(settings: Settings, tenant: str | None, recipient: str | None, as_json: bool) -> None:
    """List the rules."""
    tenant, recipient = tenant and tenant.strip(), recipient and normal_address(recipient)
    found = [
        rule
        for change in with_servers(settings, read_rules).in_force()
        if (rule := change.rule)
        and tenant in (None, rule.tenant)
        and recipient in (None, rule.recipient)
    ]
    found.sort(key=lambda it: (it.tenant or "", it.recipient or "", it.sender or ""))
    if as_json:
        say_json(*found)
        return
    say_table(
        ["action", "sender", "tenant", "recipient"],
        ([_action(it), it.sender or "-", it.tenant or "-", it.recipient or "-"] for it in found),
    )


def _require_verifiable(settings: Settings, rule: Rule) -> None:
    if rule.action == "allow" and not (rule.unverified or settings.authentication.servers):
        raise BadUsage(
            "this allow rule could never hold, since no server is named that verifies senders",
            "set authentication.servers, here and for the scorers, or make the rule unverified",
        )


def _set(settings: Settings, new: Sequence[Rule]) -> list[Rule | None]:
    """Returns the rule that each one replaced."""
    changes = [RuleChange.to(rule) for rule in new]

    async def work(servers: Servers) -> list[Rule | None]:
        book = await read_rules(servers)
        former = [book.get(it.key).rule for it in changes]
        if warning := await change_rules(servers, changes):
            note(warning)
        return former

    return with_servers(settings, work)


def _action(rule: Rule) -> str:
    return f"{rule.action} unverified" if rule.unverified else rule.action


def described(rule: Rule) -> str:
    scope = " in ".join(filter(None, [rule.recipient, rule.tenant and f"tenant {rule.tenant}"]))
    return " ".join(filter(None, [_action(rule), rule.sender, "for", scope or "everyone"]))
