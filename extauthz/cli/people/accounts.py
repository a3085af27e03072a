"""`extauthz sessions` and `extauthz users`."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

import click

from extauthz.admin.accounts import Accounts, AmbiguousUser
from extauthz.admin.administration import Administration
from extauthz.admin.reports import timestamp
from extauthz.admin.values import NotFound
from extauthz.cli.common import config_option, json_option, print_json, printable
from extauthz.cli.online import find_tenant, run_online, shared_engine
from extauthz.cli.people.shared import (
    USER_HELP,
    administer,
    print_count,
    print_rows,
    reason_option,
    tenant_option,
)
from extauthz.config.snapshot import Snapshot
from extauthz.runtime.wiring import Ports

T = TypeVar("T")

_user_option = click.option(
    "--user", help="A user id, as X-User-Id has it or as plain text; case is ignored."
)
_all_option = click.option("--all", "everyone", is_flag=True, help="Every user of the tenant.")


def _with_accounts(config_path: Path, tenant: str, work: Callable[[Accounts], Awaitable[T]]) -> T:
    async def run(snapshot: Snapshot, ports: Ports) -> T:
        return await work(
            Accounts(shared_engine(snapshot, ports).sessions, snapshot, find_tenant(snapshot, tenant))
        )

    try:
        return run_online(config_path, run, with_tenant_secrets=False)
    except AmbiguousUser as error:
        raise click.ClickException(printable(error)) from None


def _one_or_all(user: str | None, everyone: bool) -> None:
    if (user is None) != everyone or user == "":
        raise click.UsageError("give either --user or --all")


@click.group()
def sessions() -> None:
    """List and end sessions."""


@sessions.command("list")
@config_option
@tenant_option
@_user_option
@json_option
def list_sessions(config_path: Path, tenant: str, user: str | None, as_json: bool) -> None:
    """List live sessions, oldest first."""

    async def rows(accounts: Accounts) -> list[dict[str, object]]:
        return [
            {
                "id": session.id,
                "user": session.user,
                "subject": session.subject,
                "created": timestamp(session.created),
                "lastSeen": timestamp(seen),
                "expires": timestamp(ends),
            }
            async for session, seen, ends in accounts.sessions(user)
        ]

    print_rows(_with_accounts(config_path, tenant, rows), as_json, "no sessions")


@sessions.command()
@config_option
@tenant_option
@_user_option
@_all_option
@reason_option
@json_option
def revoke(
    config_path: Path, tenant: str, user: str | None, everyone: bool, reason: str, as_json: bool
) -> None:
    """End sessions on every host and replica.

    A user who is still welcome at the provider can sign in again.
    """
    _one_or_all(user, everyone)

    async def run(admin: Administration) -> int:
        try:
            return await admin.sign_out(user, reason)
        except NotFound:  # a misspelt name must not pass for an offboarding
            if advice := admin.guest_advice(user or ""):
                raise click.ClickException(printable(advice)) from None
            click.echo(f"warning: {tenant} has no user {printable(user)}; see `users list`", err=True)
            return 0

    print_count("revoked", administer(config_path, tenant, run), as_json)


@sessions.command()
@config_option
@json_option
def reseal(config_path: Path, as_json: bool) -> None:
    """Seal all sessions and records with the first key, so that the others can be retired."""

    async def run(snapshot: Snapshot, ports: Ports) -> int:
        if mistakes := [problem for problem in snapshot.problems if not problem.warning]:
            click.echo(f"warning: invalid tenants are left out: {mistakes[0]}", err=True)
        engine, moved, records = shared_engine(snapshot, ports), 0, 0
        for tenant in snapshot.tenants.values():
            moved += await Accounts(engine.sessions, snapshot, tenant).reseal()
            records += await engine.people.reseal(snapshot.secrets.keys, tenant)
        if records:  # scripts read the count on stdout as one of sessions
            click.echo(f"also resealed {records} grants, blocks, user records and audit entries", err=True)
        return moved

    print_count("resealed", run_online(config_path, run, with_tenant_secrets=False), as_json)


@click.group()
def users() -> None:
    """See, block and release the users of a tenant."""


@users.command("list")
@config_option
@tenant_option
@_user_option
@json_option
def list_users(config_path: Path, tenant: str, user: str | None, as_json: bool) -> None:
    """Show which subject holds each user id."""
    owners = _with_accounts(config_path, tenant, lambda accounts: accounts.owners(user))
    rows = [{"user": each.user, "issuer": each.issuer, "subject": each.subject} for each in owners]
    print_rows(rows, as_json, "no users")


@users.command()
@config_option
@tenant_option
@_user_option
@_all_option
@reason_option
@json_option
def release(
    config_path: Path, tenant: str, user: str | None, everyone: bool, reason: str, as_json: bool
) -> None:
    """Free a user id, and end its holder's sessions.

    The next subject with that name gets whatever applications keep under it.
    """
    _one_or_all(user, everyone)
    print_count(
        "released", administer(config_path, tenant, lambda admin: admin.release(user, reason)), as_json
    )


@users.command()
@config_option
@tenant_option
@click.option("--user", required=True, help=USER_HELP)
@reason_option
@json_option
def block(config_path: Path, tenant: str, user: str, reason: str, as_json: bool) -> None:
    """End and refuse everything of a subject: sessions, logins, personal tokens and bearer JWTs."""
    ended = administer(config_path, tenant, lambda admin: admin.block(user, reason))
    if as_json:
        print_json({"blocked": 1, "revoked": ended})
    else:
        click.echo(f"blocked: 1\nrevoked: {ended}")


@users.command()
@config_option
@tenant_option
@click.option("--user", required=True, help=USER_HELP)
@reason_option
@json_option
def unblock(config_path: Path, tenant: str, user: str, reason: str, as_json: bool) -> None:
    """Let a blocked subject sign in again. What the block ended stays ended."""
    lifted = administer(config_path, tenant, lambda admin: admin.unblock(user, reason))
    print_count("unblocked", int(lifted), as_json)
