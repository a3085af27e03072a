"""`extauthz impact`."""

import sys
from dataclasses import asdict, replace
from pathlib import Path

import click

from extauthz.admin.impact import Change, Impact
from extauthz.cli.common import config_option, json_option
from extauthz.cli.online import find_tenant, load_online, run_online, shared_engine
from extauthz.cli.people.shared import print_rows
from extauthz.config.snapshot import Snapshot
from extauthz.people.openings import rules_name_roles
from extauthz.runtime.wiring import Ports


@click.command()
@config_option
@click.option(
    "--against",
    "old_path",
    required=True,
    type=click.Path(path_type=Path),
    help="The configuration in force.",
)
@click.option("--tenant", help="Only this tenant's modules. Default: every tenant's.")
@json_option
def impact(config_path: Path, old_path: Path, tenant: str | None, as_json: bool) -> None:
    """Show who would gain or lose a module under --config.

    Exits with 1 if anybody loses one. The store and the keys are those of --config.
    """

    async def compare(new: Snapshot, ports: Ports) -> list[Change]:
        old = await load_online(old_path, with_secrets=False)
        # Only Keystone's roles need tenants' secrets, and a copy of a configuration often has none at hand.
        if _names_roles(old):
            old = await load_online(old_path)
        if _names_roles(new):
            new = await load_online(config_path)
        for problem in new.mistakes:
            click.echo(f"warning: a tenant that does not load counts as removed: {problem}", err=True)
        names = sorted(old.tenants.keys() | new.tenants.keys())
        if tenant:
            names = [find_tenant(old if tenant.lower() in old.tenants else new, tenant).id]
        found = Impact(shared_engine(new, ports).people, replace(old, secrets=new.secrets), new)
        changes = [change for name in names async for change in found.on(name)]
        if count := len(found.unjudged):
            click.echo(f"warning: {count} user(s) are left out: no claims of theirs are known", err=True)
        return changes

    changes = run_online(config_path, compare, with_tenant_secrets=False)
    print_rows(list(map(asdict, changes)), as_json, "no known user gains or loses a module")
    sys.exit(1 if any(each.change == "loses" for each in changes) else 0)


def _names_roles(snapshot: Snapshot) -> bool:
    return any(rules_name_roles(snapshot.platform, each.rules) for each in snapshot.tenants.values())
