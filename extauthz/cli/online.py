"""For the commands that reach the store, the cluster or a provider."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

import click

from extauthz.admin.values import AdminError
from extauthz.clients.kubernetes.errors import KubernetesError
from extauthz.common.text import printable
from extauthz.config.problems import did_you_mean
from extauthz.config.snapshot import Snapshot, Tenant
from extauthz.config.sources.loading import Loader
from extauthz.runtime.connections import open_ports
from extauthz.runtime.live_config import cluster_watcher
from extauthz.runtime.wiring import Engine, Ports
from extauthz.telemetry.logs import configure_logging

T = TypeVar("T")


async def load_online(
    config_path: Path, *, with_secrets: bool = True, with_tenant_secrets: bool = True
) -> Snapshot:
    loader = Loader(config_path, with_secrets=with_secrets, with_tenant_secrets=with_tenant_secrets)
    snapshot = loader.load()
    if watcher := cluster_watcher(snapshot.settings, config_path.parent, lambda: None):
        try:
            return loader.load(await watcher.list_once())
        except KubernetesError as error:
            raise click.ClickException(f"the cluster's Tenants cannot be read: {error}") from None
    return snapshot


def run_online(
    config_path: Path, work: Callable[[Snapshot, Ports], Awaitable[T]], *, with_tenant_secrets: bool = True
) -> T:
    """A mistake in one Tenant resource does not stop the work, as it does not stop the service."""

    async def run() -> T:
        snapshot = await load_online(config_path, with_tenant_secrets=with_tenant_secrets)
        ports = open_ports(snapshot)
        try:
            return await work(snapshot, ports)
        except AdminError as error:
            raise click.ClickException(printable(error)) from None
        finally:
            await ports.close()

    configure_logging()
    return asyncio.run(run())


def shared_engine(snapshot: Snapshot, ports: Ports) -> Engine:
    if snapshot.secrets.store.kind == "memory":
        raise click.ClickException(
            "with memory://, sessions and users exist only in the serving process; set store.url to a Redis"
        )
    return Engine(ports, cache_size=0)


def find_tenant(snapshot: Snapshot, name: str) -> Tenant:
    if tenant := snapshot.tenants.get(name.lower()):
        return tenant
    if name.lower() in snapshot.unserved:
        mistakes = "\n".join(map(str, snapshot.mistakes))
        raise click.ClickException(
            f"tenant {name} does not load, though a replica may serve its last good version. "
            f"Mend it, and repeat this command:\n{mistakes}"
        )
    hint = did_you_mean(name, (each.name for each in snapshot.tenants.values()))
    raise click.ClickException(f"there is no tenant {name}{hint}")
