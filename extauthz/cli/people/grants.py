"""`extauthz grants`."""

from typing import Any

import click

from extauthz.admin.administration import Administration
from extauthz.admin.reports import grant_row
from extauthz.admin.values import GrantView, NotFound
from extauthz.cli.common import json_option, print_json
from extauthz.cli.people.shared import (
    USER_HELP,
    as_operator,
    duration,
    print_counts,
    print_rows,
    reason_option,
    user_option,
)
from extauthz.common.text import printable

_from_tenant_option = click.option(
    "--from-tenant", metavar="TENANT", help="The user's own tenant, for a guest."
)


@click.group()
def grants() -> None:
    """Let one user into one module."""


@grants.command()
@as_operator()
@user_option
@click.option("--module", required=True)
@click.option("--reason", required=True, help="Why, for the audit trail.")
@_from_tenant_option
@click.option("--for", "seconds", metavar="DURATION", callback=duration, help="Such as 8h. Default: no end.")
@json_option
async def add(admin: Administration, user: str, from_tenant: str | None, as_json: bool, **terms: Any) -> None:
    """Add a grant, or replace the user's earlier one. Every deny rule binds it."""
    grant = await admin.add_grant(user, from_tenant=from_tenant, **terms)
    if await admin.awaits_holder(grant.id):
        warning = f"nobody has signed in to {from_tenant} as {user}; the first who does gets this grant"
        click.echo(f"warning: {printable(warning)}", err=True)
    if as_json:
        print_json(grant_row(grant))
    else:
        print_rows([grant_row(grant)], as_json, "")


@grants.command("list")
@as_operator()
@click.option("--user", help=USER_HELP)
@click.option("--module")
@_from_tenant_option
@json_option
async def list_grants(admin: Administration, as_json: bool, **whose: Any) -> None:
    """List the grants in force, newest first."""
    print_rows(list(map(grant_row, await _find(admin, **whose))), as_json, "no grants")


def _user_or_id(user: str | None, grant_id: str | None, **_: object) -> None:
    if (user is None) == (grant_id is None):
        raise click.UsageError("give either --user or --id")


@grants.command()
@as_operator(check=_user_or_id)
@click.option("--user", help=USER_HELP)
@click.option("--module", help="Default: all of the user's grants.")
@_from_tenant_option
@click.option("--id", "grant_id", help="A grant's id from `grants list`, in place of --user.")
@reason_option
@json_option
async def remove(
    admin: Administration, grant_id: str | None, reason: str, as_json: bool, **whose: Any
) -> None:
    """Remove grants. Every replica follows within a second."""
    if not (ids := [each.id for each in await _find(admin, **whose) if grant_id in (None, each.id)]):
        raise NotFound("There is no such grant. See `grants list`; a guest's needs --from-tenant.")
    for each in ids:
        await admin.remove_grant(each, reason)
    print_counts(as_json, removed=len(ids))


async def _find(
    admin: Administration, user: str | None, module: str | None, from_tenant: str | None
) -> list[GrantView]:
    found = await admin.grants(user, from_tenant)
    return [each for each in found if module is None or each.module == module.lower()]
