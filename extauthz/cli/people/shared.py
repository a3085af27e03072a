"""What the commands about a tenant's people share: options, the admin layer, and rows as output."""

import getpass
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import wraps
from pathlib import Path
from typing import Any

import click
from pydantic import TypeAdapter, ValidationError

from extauthz.admin.administration import Administration
from extauthz.admin.values import Actor
from extauthz.cli.common import config_option, print_json
from extauthz.cli.online import find_tenant, run_online, shared_engine
from extauthz.common.text import printable
from extauthz.config.schema.fields import PositiveDuration
from extauthz.config.snapshot import Snapshot
from extauthz.runtime.wiring import Ports

reason_option = click.option("--reason", default="", help="Why, for the audit trail.")
USER_HELP = "A user id or an email address; case is ignored."
user_option = click.option("--user", required=True, help=USER_HELP)


def duration(_context: object, _option: object, given: str | None) -> float | None:
    try:
        return None if given is None else TypeAdapter(PositiveDuration).validate_python(given)
    except ValidationError as error:
        raise click.BadParameter(error.errors()[0]["msg"].removeprefix("Value error, ")) from None


def operator() -> Actor:
    """Nothing proves this name. Whoever runs a command holds the keys, and can write any entry."""
    try:
        name = os.environ.get("EXTAUTHZ_ACTOR") or getpass.getuser()
    except (KeyError, OSError):  # a container's user often has no name
        name = str(os.getuid())
    return Actor(f"operator/{name}", is_operator=True)


def as_operator(
    *, check: Callable[..., None] | None = None, with_roles: bool = False
) -> Callable[[Callable[..., Awaitable[None]]], Callable[..., None]]:
    """Gives a command --config and --tenant, and calls it with that tenant's `Administration` instead.

    `check` sees the other options before anything is loaded. Only Keystone's roles need a tenant's secrets.
    """

    def decorate(command: Callable[..., Awaitable[None]]) -> Callable[..., None]:
        @config_option
        @click.option("--tenant", required=True, help="The tenant whose users they are.")
        @wraps(command)
        def run(config_path: Path, tenant: str, **options: Any) -> None:
            async def work(snapshot: Snapshot, ports: Ports) -> None:
                people, found = shared_engine(snapshot, ports).people, find_tenant(snapshot, tenant)
                await command(Administration(people, snapshot, found, operator()), **options)

            if check:
                check(**options)
            run_online(config_path, work, with_tenant_secrets=with_roles)

        return run

    return decorate


def print_rows(rows: Sequence[Mapping[str, object]], as_json: bool, nothing: str) -> None:
    if as_json:
        print_json(rows)
    elif not rows:
        click.echo(nothing)
    else:
        table = [
            [name.upper() for name in rows[0]],
            *(["-" if cell in (None, "") else printable(cell) for cell in row.values()] for row in rows),
        ]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for cells in table:
            click.echo("  ".join(map(str.ljust, cells, widths)).rstrip())


def print_counts(as_json: bool, **counts: int) -> None:
    if as_json:
        print_json(counts)
    else:
        click.echo("\n".join(f"{what}: {count}" for what, count in counts.items()))
