"""Lets `explain` and `test` ask the outside authorizers, without reading any secret."""

import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

import click

from extauthz.check.authorizer import OutsideAuthorizers, unavailable
from extauthz.clients.authzen import AuthZen
from extauthz.clients.http import HttpClient
from extauthz.config.reading.files import Unreadable, read_text
from extauthz.config.snapshot import Snapshot, Tenant

T = TypeVar("T")

no_authorizer_option = click.option(
    "--no-authorizer", is_flag=True, help="Judge by the rules alone, and ask no outside authorizer."
)


async def with_authorizers(
    config_path: Path, no_authorizer: bool, work: Callable[[OutsideAuthorizers | None], Awaitable[T]]
) -> T:
    def read_ca(snapshot: Snapshot, tenant: Tenant | None, name: str) -> str:
        try:
            return read_text(config_path.parent / name)
        except Unreadable as error:
            raise unavailable(f"{name} {error}") from None

    http = HttpClient()
    authorizers = None if no_authorizer else OutsideAuthorizers(AuthZen(http), time.monotonic, read_ca)
    try:
        return await work(authorizers)
    finally:
        await http.close()
