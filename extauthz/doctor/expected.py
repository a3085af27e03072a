"""Works out what the cluster should hold: its Tenants, and what the renderers print for them."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from extauthz.config.snapshot import Snapshot
from extauthz.config.sources.loading import Loader
from extauthz.config.sources.resources import Resource
from extauthz.deploy.istio import render as istio
from extauthz.deploy.istio.filters import inserts_the_check
from extauthz.deploy.kubernetes import render as kubernetes
from extauthz.deploy.layout import Layout
from extauthz.deploy.manifests import TENANT_LABEL, Object, is_managed
from extauthz.doctor.cluster import GATEWAY_API, Cluster, Unreadable

CAPSULE = "capsule.clastix.io/v1beta2"


@dataclass(frozen=True, slots=True)
class Expected:
    snapshot: Snapshot
    layout: Layout
    objects: list[Object]
    envoy_filter: bool
    istio_namespace: str
    knows_all_tenants: bool
    invalid_tenants: set[str]


async def expect(cluster: Cluster, config: Path, namespace: str | None, istio_namespace: str) -> Expected:
    """`namespace` holds the Tenants. The flags that `render` was given are recognised from its objects."""
    listed: list[Object] | None = None if namespace else []
    with contextlib.suppress(Unreadable):  # the check of the Tenants reports it
        if namespace:
            listed = await cluster.list_if_installed("extauthz.dev/v1", "Tenant", namespace)
    living = (each for each in listed or () if not each["metadata"].get("deletionTimestamp"))
    resources = [Resource.in_cluster(each, {}) for each in living]
    snapshot = Loader(config, with_secrets=False).load(resources)

    istio_gateways = await _ours(cluster, "networking.istio.io/v1", "Gateway")
    gateway_api = not istio_gateways and bool(await _ours(cluster, GATEWAY_API, "Gateway"))
    owners = await _ours(cluster, "v1", "Namespace")
    established = {each["metadata"]["labels"].get(TENANT_LABEL) for each in owners}
    layout = Layout(snapshot, gateway_api=gateway_api, lenient=True, established=established)
    filters = await _ours(cluster, "networking.istio.io/v1alpha3", "EnvoyFilter")
    envoy_filter = layout.gateway.envoy_filter or any(map(inserts_the_check, filters))
    capsule = bool(await _ours(cluster, CAPSULE, "Tenant"))

    objects = [*kubernetes.shared_objects(), *istio.shared_objects(layout, envoy_filter=envoy_filter)]
    for tenant in layout.tenants:
        objects += kubernetes.tenant_objects(layout, tenant, capsule=capsule)
        objects += istio.tenant_objects(layout, tenant)
    # `unserved` has every word of a broken resource, and so also the name of one that comes from a file.
    names = established | {resource.name for resource in resources}
    invalid = {*layout.problems, *((names & snapshot.unserved) - snapshot.tenants.keys())}
    return Expected(snapshot, layout, objects, envoy_filter, istio_namespace, listed is not None, invalid)


async def _ours(cluster: Cluster, api_version: str, kind: str) -> list[Object]:
    with contextlib.suppress(Unreadable):  # the check of the objects reports it
        return list(filter(is_managed, await cluster.list_all(api_version, kind)))
    return []
