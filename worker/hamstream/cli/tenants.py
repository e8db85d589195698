"""`hamstream tenants`."""

import click

from hamstream.admin.rules import change_rules, read_rules
from hamstream.cli.options import with_settings
from hamstream.cli.output import json_option, note, say, say_json, say_table
from hamstream.engine.servers import Servers, with_servers
from hamstream.errors import BadUsage, Stop
from hamstream.model.rule_input import tenant_name
from hamstream.model.rules import RuleChange, TenantThresholds
from hamstream.settings import Settings, changed_thresholds


@click.group()
def tenants() -> None:
    """Give a tenant its own thresholds.

    \b
    Examples:
      hamstream tenants set acme --spam 0.999
      hamstream tenants unset acme
    """


@tenants.command("list")
@json_option
@with_settings
def list_(settings: Settings, as_json: bool) -> None:
    """List the tenants that have their own thresholds."""
    changes = with_servers(settings, read_rules).in_force()
    found = sorted((it.thresholds for it in changes if it.thresholds), key=lambda it: it.tenant)
    if as_json:
        say_json(*found)
    else:
        rows = ([it.tenant, _shown(it.ham), _shown(it.spam)] for it in found)
        say_table(["tenant", "ham", "spam"], rows)


@tenants.command("set")
@click.argument("name")
@click.option("--ham", type=float, metavar="P", help="Mail is ham up to this probability.")
@click.option("--spam", type=float, metavar="P", help="Mail is spam from this probability.")
@json_option
@with_settings
def set_(
    settings: Settings, name: str, ham: float | None, spam: float | None, as_json: bool
) -> None:
    """Set a tenant's thresholds on the probability that a mail is not ham.

    One that is not given stays as it was: the tenant's own, or else the setting `thresholds`.
    """
    if ham is None and spam is None:
        raise BadUsage("give --ham, --spam or both")
    unset = TenantThresholds(tenant_name(name))

    async def work(servers: Servers) -> TenantThresholds:
        old = (await read_rules(servers)).get(unset.key).thresholds or unset
        new = TenantThresholds(
            old.tenant, old.ham if ham is None else ham, old.spam if spam is None else spam
        )
        changed_thresholds(settings.thresholds, ham=new.ham, spam=new.spam)
        if warning := await change_rules(servers, [RuleChange.to(new)]):
            note(warning)
        return new

    new = with_servers(settings, work)
    if as_json:
        say_json(new)
    else:
        say(f"{new.tenant}: ham {_shown(new.ham)}, spam {_shown(new.spam)}")


@tenants.command()
@click.argument("name")
@json_option
@with_settings
def unset(settings: Settings, name: str, as_json: bool) -> None:
    """Return a tenant to the setting `thresholds`. Its rules stay."""
    key = TenantThresholds(tenant_name(name)).key

    async def work(servers: Servers) -> TenantThresholds:
        if (old := (await read_rules(servers)).get(key).thresholds) is None:
            raise Stop(f"the tenant {name} has no thresholds of its own")
        if warning := await change_rules(servers, [RuleChange(key)]):
            note(warning)
        return old

    old = with_servers(settings, work)
    if as_json:
        say_json(old)
    else:
        say(f"{old.tenant} has the default thresholds again")


def _shown(threshold: float | None) -> str:
    return "default" if threshold is None else str(threshold)
