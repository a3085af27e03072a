"""`extauthz render`: deployable YAML from the configuration."""

import asyncio
import gc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from extauthz.cli.common import config_option
from extauthz.cli.deploy.apiserver import apiserver
from extauthz.config.problems import InvalidConfig
from extauthz.config.reading.documents import located
from extauthz.config.snapshot import Snapshot
from extauthz.config.sources.loading import Loader
from extauthz.config.sources.resources import Resource, read_source, resource_files
from extauthz.deploy.istio.render import render_istio, render_mesh_config
from extauthz.deploy.istio.warnings import gateway_warnings
from extauthz.deploy.kubernetes.crd import render_crd
from extauthz.deploy.kubernetes.render import render_kubernetes
from extauthz.deploy.layout import Layout, port_warnings, tenants_namespace


def _source_options(command: Callable[..., None]) -> Callable[..., None]:
    """The arguments of `_load`."""
    from_files = click.option(
        "--tenants",
        "tenant_paths",
        type=click.Path(exists=True, path_type=Path),
        multiple=True,
        help="A file or folder of the Tenant resources that the service reads from a cluster. Repeatable.",
    )
    from_cluster = click.option(
        "--cluster", is_flag=True, help="Read those Tenants from the cluster, as the service does."
    )
    return config_option(from_files(from_cluster(command)))


def _from_cluster(loader: Loader, folder: Path) -> list[Resource]:
    from extauthz.runtime.live_config import cluster_watcher

    watcher = cluster_watcher(loader.load(None).settings, folder, lambda: None)
    if not watcher:
        raise click.ClickException("--cluster needs a kubernetes entry in the configuration's tenantSources")
    return asyncio.run(watcher.list_once(with_secrets=False))


def _from_files(tenant_paths: tuple[Path, ...]) -> list[Resource]:
    try:
        listed = (resource_files(str(path)) if path.is_dir() else [str(path)] for path in tenant_paths)
        files = [Path(file) for each in listed for file in each]
    except OSError as error:
        raise click.ClickException(f"{error.filename} cannot be read: {error.strerror}") from None
    sources = [read_source(str(file), str(file), {}) for file in dict.fromkeys(files)]
    if problems := [problem for source in sources for problem in source.problems]:
        raise InvalidConfig(located(problems))
    return [resource for source in sources for resource in source.resources]


def _load(config_path: Path, tenant_paths: tuple[Path, ...], cluster: bool) -> Snapshot:
    """One invalid Tenant fails the command: Flux would prune a tenant that the output lacks."""
    if cluster and tenant_paths:
        raise click.UsageError("--cluster and --tenants name the same Tenants; give one of them")
    loader = Loader(config_path, with_secrets=False)
    resources = _from_cluster(loader, config_path.parent) if cluster else _from_files(tenant_paths)
    snapshot = loader.load(resources)
    if snapshot.mistakes:
        raise InvalidConfig(snapshot.problems)
    if tenants_namespace(snapshot.settings) and not (tenant_paths or cluster):
        fix = "name their files with --tenants, or add --cluster"
        click.echo(f"warning: render does not read the cluster's Tenants; {fix}", err=True)
    return snapshot


@click.group()
def render() -> None:
    """Print deployable YAML: the same bytes for the same input, with no secret in it."""
    # What is built here stays in use to the end, so with thousands of tenants collecting only takes time.
    gc.disable()
    click.get_current_context().call_on_close(gc.enable)


@render.command()
@_source_options
def envoy(**sources: Any) -> None:
    """A configuration for a plain Envoy."""
    from extauthz.deploy.envoy import render_envoy

    snapshot = _load(**sources)
    for warning in port_warnings(snapshot.settings):
        click.echo(f"warning: {warning}", err=True)
    click.echo(render_envoy(snapshot), nl=False)


@render.command()
@_source_options
@click.option(
    "--envoy-filter", is_flag=True, help="Add the check by an EnvoyFilter, with no change to MeshConfig."
)
@click.option("--mesh-config", is_flag=True, help="Print only the extensionProviders entry for MeshConfig.")
@click.option("--gateway-api", is_flag=True, help="Write hosts and routes as the Gateway API's resources.")
def istio(envoy_filter: bool, mesh_config: bool, gateway_api: bool, **sources: Any) -> None:
    """Gateways, routes, the check, and the policies that let nothing go around it."""
    if envoy_filter and mesh_config:
        raise click.UsageError("--envoy-filter needs no MeshConfig; leave out --mesh-config")
    snapshot = _load(**sources)
    for warning in gateway_warnings(Layout(snapshot)):
        click.echo(f"warning: {warning}", err=True)
    if mesh_config:
        text = render_mesh_config(snapshot)
    else:
        text = render_istio(snapshot, envoy_filter=envoy_filter, gateway_api=gateway_api)
    click.echo(text, nl=False)


@render.command()
@_source_options
@click.option("--capsule", is_flag=True, help="Print a Capsule Tenant for each tenant instead.")
def kubernetes(capsule: bool, **sources: Any) -> None:
    """Each tenant's namespace, quota, network policy, owners and Flux account."""
    click.echo(render_kubernetes(_load(**sources), capsule=capsule), nl=False)


@render.command()
def crd() -> None:
    """The CustomResourceDefinition of Tenant."""
    click.echo(render_crd(), nl=False)


render.add_command(apiserver)
