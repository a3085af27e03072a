"""`extauthz login` and `extauthz token`. They are for a platform's users, and read no configuration."""

import asyncio
import json
import os
import socket
import sys
import tempfile
import time
import webbrowser
from contextlib import aclosing
from datetime import UTC, datetime
from pathlib import Path
from threading import Thread
from typing import Any
from urllib.parse import urlsplit

import click
from pydantic import TypeAdapter, ValidationError

from extauthz.clients.terminal_login import LoginFailed, Ready, TerminalLogin
from extauthz.common.text import printable, rfc3339
from extauthz.config.schema.fields import PositiveDuration
from extauthz.policy.http import hosts


def _address(url: str) -> str:
    """What a token is kept under: an application's origin, or a tenant's page on the auth host."""
    try:
        parts = urlsplit(url if "://" in url else f"https://{url}")
        origin = hosts.origin(parts.scheme, parts.hostname or "", parts.port)
    except (ValueError, KeyError):
        raise click.BadParameter(f"{printable(url)} is not an http(s) address", param_hint="URL") from None
    if not parts.hostname or not hosts.is_secure_url(origin):
        raise click.BadParameter("a token must not travel in the clear; use https://", param_hint="URL")
    first, _, rest = parts.path.strip("/").partition("/")
    tenant = rest.partition("/")[0].lower()
    return f"{origin}/home/{tenant}" if first in ("home", "console") and tenant else origin


def _file() -> Path:
    return Path(click.get_app_dir("extauthz")) / "tokens.json"


def _read() -> dict[str, Any]:
    try:
        saved = json.loads(_file().read_bytes())
        if saved["version"] == 1:
            return {
                address: {"token": each["token"], "expires": int(each["expires"])}
                for address, each in saved["tokens"].items()
            }
        why = "a later release wrote it"
    except FileNotFoundError:
        return {}
    except OSError as error:
        why = str(error.strerror)
    except (ValueError, KeyError, TypeError, AttributeError):
        why = "it is damaged; delete it and sign in again"
    raise click.ClickException(f"cannot read {_file()}: {why}")


def _keep(entries: dict[str, Any]) -> None:
    """A temporary file is readable by its owner alone from the start, and replaces the old one whole."""
    kept = {address: each for address, each in _read().items() if each["expires"] > time.time()}
    try:
        _file().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=_file().parent, delete=False) as draft:
            json.dump({"version": 1, "tokens": kept | entries}, draft, indent=2)
        os.replace(draft.name, _file())
    except OSError as error:
        raise click.ClickException(f"cannot write {_file()}: {error.strerror}") from None


def _has_a_browser() -> bool:
    """Without a display, `webbrowser` would start a text browser over the code."""
    return sys.platform != "linux" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))


async def _sign_in(address: str, asked: dict[str, object], opens_browser: bool) -> tuple[str, Ready]:
    async with aclosing(TerminalLogin(address)) as service:
        started = await service.start(asked)
        click.echo(f"Open this page in a browser, on any device:\n\n    {printable(started.page)}\n")
        click.echo(
            f"and type this code there:\n\n    {printable(started.code)}\n\nWaiting for you to confirm…"
        )
        if opens_browser:
            Thread(target=webbrowser.open, args=(started.page,), daemon=True).start()
        return started.token, await service.wait(started)


@click.command()
@click.argument("url")
@click.option("--name", help="The token's name on your home page. Default: this machine's.")
@click.option("--module", "modules", multiple=True, help="An application to limit it to. Default: URL's.")
@click.option("--for", "life", help="How long it lasts, as in 8h or 7d. Default: as long as is allowed.")
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
def login(url: str, name: str | None, modules: tuple[str, ...], life: str | None, no_browser: bool) -> None:
    """Get a personal token through a browser, and keep it.

    URL is the address of an application, or of your home page.
    """
    address = _address(url)
    try:
        seconds = None if life is None else TypeAdapter(PositiveDuration).validate_python(life)
    except ValidationError:
        raise click.BadParameter("write a number and a unit, as in 8h or 7d", param_hint="--for") from None
    _keep({})  # a file that cannot be written must not cost the person a confirmation
    asked: dict[str, object] = {
        "name": name or f"Terminal on {socket.gethostname()}"[:80],
        "modules": modules,
        "seconds": seconds,
    }
    try:
        secret, ready = asyncio.run(_sign_in(address, asked, not no_browser and _has_a_browser()))
    except LoginFailed as error:
        raise click.ClickException(printable(error)) from None
    _keep({each: {"token": secret, "expires": ready.expires} for each in (address, *ready.origins)})
    until = f"{datetime.fromtimestamp(ready.expires, UTC):%Y-%m-%d %H:%M} UTC"
    click.echo(printable(f"Signed in as {ready.user}, for {', '.join(ready.modules)}, until {until}."))
    click.echo(f"The token is in {_file()}. To print it: extauthz token {address}")


@click.command()
@click.argument("url")
def token(url: str) -> None:
    """Print the personal token that `login` has kept for URL. It is also a credential plugin for kubectl."""
    address, kept = _address(url), _read()
    entry = kept.get(address) or kept.get(address.partition("/home/")[0])
    if not entry or entry["expires"] <= time.time():
        state = "has expired" if entry else "is missing"
        raise click.ClickException(f"the token for {address} {state}; run: extauthz login {address}")
    for_kubectl = os.environ.get("KUBERNETES_EXEC_INFO")
    click.echo(_exec_credential(for_kubectl, entry) if for_kubectl else printable(entry["token"]))


def _exec_credential(asked: str, entry: dict[str, Any]) -> str:
    """kubectl takes the answer only in the version in which it has asked."""
    try:
        version = json.loads(asked)["apiVersion"]
    except (ValueError, KeyError, TypeError):
        raise click.ClickException("KUBERNETES_EXEC_INFO is set, but not to an ExecCredential") from None
    status = {"token": entry["token"], "expirationTimestamp": rfc3339(entry["expires"])}
    return json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status})
