"""`extauthz validate`, `schema` and `keygen`."""

import base64
import secrets
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from extauthz.cli.common import config_option, json_option, print_json
from extauthz.common.text import printable
from extauthz.config.compiling.effective import effective_config
from extauthz.config.problems import InvalidConfig, Problem
from extauthz.config.schema.json_schema import config_schema
from extauthz.config.snapshot import Snapshot
from extauthz.config.sources.loading import load


@click.command()
@config_option
@click.option(
    "--print", "print_config", is_flag=True, help="Print only the effective configuration, as JSON."
)
@click.option("--online", is_flag=True, help="Also try the secrets, providers, Redis and Keystone.")
@click.option("--strict", is_flag=True, help="Exit with 1 on a warning too.")
@json_option
def validate(config_path: Path, print_config: bool, online: bool, strict: bool, as_json: bool) -> None:
    """Report every mistake, and list the URIs to register at the providers."""
    snapshot = None
    try:
        snapshot = load(config_path)
        problems: Sequence[Problem] = snapshot.problems
        if online:
            from extauthz.cli.online import run_online
            from extauthz.cli.probes import probe

            snapshot, problems = run_online(config_path, lambda *both: probe(config_path, *both))
    except InvalidConfig as error:
        problems = error.problems
    valid = not problems if strict else all(problem.warning for problem in problems)

    for problem in problems:
        click.echo(printable(problem), err=True)
    if print_config:
        if snapshot and valid:
            print_json(effective_config(snapshot))
    elif as_json:
        print_json({"valid": valid, "problems": list(map(_as_json, problems))} | _uris(snapshot))
    elif snapshot and valid:
        _print_summary(config_path, snapshot)
    sys.exit(0 if valid else 1)


def _as_json(problem: Problem) -> dict[str, object]:
    fields = {name: getattr(problem, name) for name in ("file", "line", "key", "message")}
    return fields | {"severity": "warning" if problem.warning else "error"}


def _uris(snapshot: Snapshot | None) -> dict[str, object]:
    if snapshot is None:
        return {}
    base = snapshot.settings.auth_url
    tenants = [tenant for tenant in snapshot.tenants.values() if tenant.spec.oidc]
    return {
        "redirectUris": {tenant.name: base + tenant.callback_path for tenant in tenants},
        "backchannelLogoutUris": {
            tenant.name: f"{base}/oauth/backchannel-logout/{tenant.id}" for tenant in tenants
        },
        "postLogoutRedirectUri": f"{base}/oauth/signed-out",
    }


def _print_summary(config_path: Path, snapshot: Snapshot) -> None:
    base = snapshot.settings.auth_url
    click.echo(f"{config_path} is valid: {len(snapshot.tenants)} tenant(s), {len(snapshot.sites)} host(s).")
    click.echo("\nRedirect URIs to register:")
    for tenant in snapshot.tenants.values():
        if oidc := tenant.spec.oidc:
            click.echo(
                f"  {base}{tenant.callback_path}  for {tenant.name}: client {oidc.client_id} at {oidc.issuer}"
            )
    click.echo(f"\nPost-logout redirect URI: {base}/oauth/signed-out")
    click.echo(f"Back-channel logout URI:  {base}/oauth/backchannel-logout/TENANT")


@click.command()
def schema() -> None:
    """Print the configuration's JSON Schema."""
    print_json(config_schema())


@click.command()
def keygen() -> None:
    """Print a new sealing key."""
    click.echo(base64.b64encode(secrets.token_bytes(32)).decode())
