"""`extauthz tenant purge`."""

import re
from pathlib import Path

import click

from extauthz.cli.common import config_option, json_option, print_json
from extauthz.config.compiling.compiler import realm_of
from extauthz.config.snapshot import Snapshot
from extauthz.policy.http.hosts import LABEL


@click.command()
@config_option
@click.argument("name")
@click.option("--uid", help="The uid that the tenant had, if it had one of its own.")
@click.option("--yes", is_flag=True, help="Confirms that this cannot be undone.")
@json_option
def purge(config_path: Path, name: str, uid: str | None, yes: bool, as_json: bool) -> None:
    """Erase all that the store holds of a tenant that is no longer configured.

    The Redis user needs +scan for this.
    """
    # `tenant create` works offline, and is spared loading the service.
    from extauthz.admin.purge import purge_tenant
    from extauthz.cli.online import run_online, shared_engine
    from extauthz.cli.people.shared import operator
    from extauthz.runtime.wiring import Ports

    if not re.fullmatch(LABEL, name.lower()):
        raise click.BadParameter("a tenant's name has letters, digits and hyphens only", param_hint="NAME")
    realm = realm_of(name, uid)

    async def run(snapshot: Snapshot, ports: Ports) -> int:
        if (tenant := snapshot.tenants.get(name.lower())) and (tenant.realm == realm or uid is None):
            raise click.ClickException(
                f"{name} is still configured. Remove it first, or give an earlier namesake's --uid"
            )
        # A file that cannot be read may be this tenant's, and a replica may serve its last good version.
        if name.lower() in snapshot.unserved or snapshot.mistakes:
            first = f": {snapshot.mistakes[0]}" if snapshot.mistakes else ""
            raise click.ClickException(
                f"{name} may be among the tenants that do not load. Mend this first{first}"
            )
        if not yes:
            raise click.UsageError(
                f"this erases the users, grants and audit trail of {name} for good; add --yes"
            )
        return await purge_tenant(shared_engine(snapshot, ports).people, snapshot, realm, operator())

    erased = run_online(config_path, run, with_tenant_secrets=False)
    if not erased:
        click.echo(
            f"warning: the store held nothing of {realm}; if the tenant had a uid, give --uid", err=True
        )
    if as_json:
        print_json({"erased": erased})
    else:
        click.echo(f"erased: {erased} keys")
