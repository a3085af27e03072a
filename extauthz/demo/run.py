"""Starts the parts in order, says where to go, and stops them all."""

import asyncio
import base64
import secrets
import signal
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from aiohttp import web

from extauthz.config.sources.loading import load
from extauthz.demo.first_visits import make_first_visits
from extauthz.demo.provider import DemoProvider
from extauthz.demo.sample_app import sample_app
from extauthz.demo.system import Child, any_port, find_envoy, port_of, reserve
from extauthz.demo.views import TEMPLATES
from extauthz.demo.world import DOMAIN, STUDIO_OWNERS, USERS, Addresses
from extauthz.deploy.envoy import render_envoy

_ENVOY_FLAGS = ["--concurrency", "1", "--disable-hot-restart", "--file-flush-interval-msec", "200"]


def run_demo(port: int, announce: Callable[[str], None]) -> None:
    """Runs until Ctrl-C, SIGTERM or the end of its terminal. Raises DemoError."""
    with suppress(asyncio.CancelledError):
        asyncio.run(_run(Addresses(port), announce))


async def _run(addresses: Addresses, announce: Callable[[str], None]) -> None:
    envoy_program = find_envoy()
    _cancel_on_signals()
    async with AsyncExitStack() as stack:
        gateway = stack.enter_context(reserve(addresses.port))
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="extauthz-demo-")))
        config, admin_port = await _prepare(stack, addresses, folder)

        serve = [sys.executable, "-m", "extauthz", "serve", "--config", str(config)]
        service = stack.enter_context(Child("The service", serve, folder / "service.log"))
        bootstrap = folder / "envoy.yaml"
        bootstrap.write_text(render_envoy(load(config)), encoding="utf-8")
        await service.wait_for_port(admin_port)  # the last of its ports to open

        gateway.close()
        proxy = [envoy_program, "--config-path", str(bootstrap), *_ENVOY_FLAGS]
        envoy = stack.enter_context(Child("Envoy", proxy, folder / "envoy.log"))
        await envoy.wait_for_port(addresses.port)

        await make_first_visits(addresses)
        announce(_welcome(addresses, folder))
        while True:
            await asyncio.sleep(0.25)
            service.require_running()
            envoy.require_running()


def _cancel_on_signals() -> None:
    task = asyncio.current_task()
    assert task

    def cancel_once() -> None:
        if not task.cancelling():  # a second Ctrl-C must not cut the tidying short
            task.cancel()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, cancel_once)


async def _prepare(stack: AsyncExitStack, addresses: Addresses, folder: Path) -> tuple[Path, int]:
    """Starts the provider and the applications. Returns the configuration, and the service's admin port."""
    client_secret = secrets.token_hex()
    ports = {
        "provider": await _host(stack, DemoProvider(addresses, client_secret).app()),
        "app": await _host(stack, sample_app(addresses)),
    }
    instances = {name: await _host(stack, sample_app(addresses, f"studio-{name}")) for name in STUDIO_OWNERS}
    with any_port() as pages, any_port() as grpc, any_port() as admin:
        ports |= {"web": port_of(pages), "grpc": port_of(grpc), "admin": port_of(admin)}
    template = TEMPLATES.get_template("extauthz.yaml")
    logo = base64.b64encode(TEMPLATES.get_template("logo.svg").render().encode()).decode()
    files = {
        "key": base64.b64encode(secrets.token_bytes(32)).decode(),
        "client-secret": client_secret,
        "extauthz.yaml": template.render(
            domain=DOMAIN, addresses=addresses, ports=ports, instances=instances, logo=logo
        ),
    }
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    return folder / "extauthz.yaml", ports["admin"]


async def _host(stack: AsyncExitStack, app: web.Application) -> int:
    # Cookies that other programs left on localhost can be longer than aiohttp's usual limit.
    runner = web.AppRunner(app, shutdown_timeout=1, max_field_size=2**17, max_line_size=2**17)
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    listening = any_port()
    await web.SockSite(runner, listening).start()
    return port_of(listening)


def _welcome(addresses: Addresses, folder: Path) -> str:
    links = "\n".join(f"  {label:<31}{url}" for label, url in addresses.links.items())
    users = "\n".join(f"  {user.name:<8}{user.tenant:<9}{user.story}" for user in USERS)
    return (
        f"The demo is ready. Open one of these in Chrome, Edge or Firefox:\n\n{links}\n\n"
        f"Sign in as one of these users; there are no passwords:\n\n{users}\n\n"
        "To try the console: as carol, open tenantA's datalab and request access. Then, in a private\n"
        "window, open tenantA's console as alice and approve it.\n\n"
        f"Configuration and logs, until the demo ends: {folder}\n"
        "Press Ctrl-C to stop."
    )
