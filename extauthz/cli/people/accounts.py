"""`extauthz sessions` and `extauthz users`."""

from pathlib import Path

import click

from extauthz.admin.accounts import Accounts
from extauthz.admin.administration import Administration
from extauthz.admin.values import NotFound
from extauthz.cli.common import config_option, json_option
from extauthz.cli.online import run_online, shared_engine
from extauthz.cli.people.shared import as_operator, print_counts, print_rows, reason_option, user_option
from extauthz.common.text import printable, rfc3339
from extauthz.config.snapshot import Snapshot
from extauthz.runtime.wiring import Ports

_user_id_option = click.option(
    "--user", help="A user id, as X-User-Id has it or as plain text; case is ignored."
)
_all_option = click.option("--all", "everyone", is_flag=True, help="Every user of the tenant.")


def _one_or_all(user: str | None, everyone: bool, **_: object) -> None:
    if (user is None) != everyone or user == "":
        raise click.UsageError("give either --user or --all")


@click.group()
def sessions() -> None:
    """List and end sessions."""


@sessions.command("list")
@as_operator()
@_user_id_option
@json_option
async def list_sessions(admin: Administration, user: str | None, as_json: bool) -> None:
    """List live sessions, oldest first."""
    rows = [
        {
            "id": session.id,
            "user": session.user,
            "subject": session.subject,
            "created": rfc3339(session.created),
            "lastSeen": rfc3339(seen),
            "expires": rfc3339(ends),
        }
        async for session, seen, ends in admin.accounts.sessions(user)
    ]
    print_rows(rows, as_json, "no sessions")


@sessions.command()
@as_operator(check=_one_or_all)
@_user_id_option
@_all_option
@reason_option
@json_option
async def revoke(admin: Administration, user: str | None, everyone: bool, reason: str, as_json: bool) -> None:
    """End sessions on every host and replica.

    A user who is still welcome at the provider can sign in again.
    """
    try:
        ended = await admin.sign_out(user, reason)
    except NotFound:  # a misspelt name must not pass for an offboarding
        if advice := admin.guest_advice(user or ""):
            raise NotFound(advice) from None
        tenant = click.get_current_context().params["tenant"]
        click.echo(f"warning: {tenant} has no user {printable(user)}; see `users list`", err=True)
        ended = 0
    print_counts(as_json, revoked=ended)


@sessions.command()
@config_option
@json_option
def reseal(config_path: Path, as_json: bool) -> None:
    """Seal all sessions and records with the first key, so that the others can be retired."""

    async def run(snapshot: Snapshot, ports: Ports) -> int:
        if mistakes := snapshot.mistakes:
            click.echo(f"warning: invalid tenants are left out: {mistakes[0]}", err=True)
        engine, moved, records = shared_engine(snapshot, ports), 0, 0
        for tenant in snapshot.tenants.values():
            moved += await Accounts(engine.sessions, snapshot, tenant).reseal()
            records += await engine.people.reseal(snapshot.secrets.keys, tenant)
        if records:  # scripts read the count on stdout as one of sessions
            click.echo(f"also resealed {records} grants, blocks, user records and audit entries", err=True)
        return moved

    print_counts(as_json, resealed=run_online(config_path, run, with_tenant_secrets=False))


@click.group()
def users() -> None:
    """See, block and release the users of a tenant."""


@users.command("list")
@as_operator()
@_user_id_option
@json_option
async def list_users(admin: Administration, user: str | None, as_json: bool) -> None:
    """Show which subject holds each user id."""
    owners = await admin.accounts.owners(user)
    rows = [{"user": each.user, "issuer": each.issuer, "subject": each.subject} for each in owners]
    print_rows(rows, as_json, "no users")


@users.command()
@as_operator(check=_one_or_all)
@_user_id_option
@_all_option
@reason_option
@json_option
async def release(
    admin: Administration, user: str | None, everyone: bool, reason: str, as_json: bool
) -> None:
    """Free a user id, and end its holder's sessions.

    The next subject with that name gets whatever applications keep under it.
    """
    print_counts(as_json, released=await admin.release(user, reason))


@users.command()
@as_operator()
@user_option
@reason_option
@json_option
async def block(admin: Administration, user: str, reason: str, as_json: bool) -> None:
    """End and refuse everything of a subject: sessions, logins, personal tokens and bearer JWTs."""
    print_counts(as_json, blocked=1, revoked=await admin.block(user, reason))


@users.command()
@as_operator()
@user_option
@reason_option
@json_option
async def unblock(admin: Administration, user: str, reason: str, as_json: bool) -> None:
    """Let a blocked subject sign in again. What the block ended stays ended."""
    print_counts(as_json, unblocked=int(await admin.unblock(user, reason)))
