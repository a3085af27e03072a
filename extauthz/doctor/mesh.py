"""Checks how Istio is installed: the provider in MeshConfig, and the CNI plugin."""

from collections.abc import AsyncIterator, Iterator

import yaml

from extauthz.deploy.kubernetes.gateway_pods import pod_labels
from extauthz.deploy.layout import Layout
from extauthz.deploy.manifests import Object
from extauthz.doctor.cluster import Cluster
from extauthz.doctor.expected import Expected
from extauthz.doctor.findings import Finding, error, title

_ADD_PROVIDER = (
    "Put the output of `extauthz render istio --mesh-config` under meshConfig in Istio's own values, "
    "and upgrade istiod."
)
_POD_SECURITY = "pod-security.kubernetes.io/enforce"


async def istio_settings(
    cluster: Cluster, expected: Expected, name: str, key: str
) -> list[tuple[str, Object]]:
    """The title and the parsed `key` of one of Istio's ConfigMaps, for each revision. Bad YAML is empty."""
    found = []
    for each in await cluster.list_all("v1", "ConfigMap", expected.istio_namespace):
        if f"{each['metadata']['name']}-".startswith(f"{name}-") and key in each.get("data", {}):
            try:
                parsed = yaml.safe_load(each["data"][key])
            except yaml.YAMLError:
                parsed = None
            found.append((title(each), parsed if isinstance(parsed, dict) else {}))
    return found


async def root_namespaces(cluster: Cluster, expected: Expected) -> set[str]:
    """A policy in the mesh's root namespace applies in every namespace."""
    meshes = await istio_settings(cluster, expected, "istio", "mesh")
    return {mesh.get("rootNamespace", expected.istio_namespace) for _, mesh in meshes}


async def check_provider(cluster: Cluster, expected: Expected) -> AsyncIterator[Finding]:
    meshes = await istio_settings(cluster, expected, "istio", "mesh")
    if not meshes:
        message = f"{expected.istio_namespace} has no ConfigMap istio, which holds the MeshConfig"
        yield error(message, "Install Istio, or name istiod's namespace with --istio-namespace.")
    for place, mesh in () if expected.envoy_filter else meshes:
        for problem in _provider_problems(expected.layout, mesh):
            yield error(f"the MeshConfig in {place} {problem}", _ADD_PROVIDER)


def _provider_problems(layout: Layout, mesh: Object) -> Iterator[str]:
    name = layout.gateway.service.name
    providers = (each for each in mesh.get("extensionProviders") or () if isinstance(each, dict))
    checks = [each.get("envoyExtAuthzGrpc") for each in providers if each.get("name") == name]
    if len(checks) != 1 or not isinstance(check := checks[0], dict):
        count = "more than one" if len(checks) > 1 else "no gRPC"
        yield f"has {count} extension provider {name}, so the gateway refuses every request"
        return
    # Istio lets the host start with a namespace and a slash.
    address = f"{str(check.get('service')).rpartition('/')[2]}:{check.get('port')}"
    if address != (wanted := f"{layout.service_host}:{layout.grpc_port}"):
        yield f"sends the checks of the provider {name} to {address}, not to {wanted}"
    if check.get("failOpen"):
        yield f"has failOpen on the provider {name}, so anyone gets in while the service is down"


async def check_cni(cluster: Cluster, expected: Expected) -> AsyncIterator[Finding]:
    layout = expected.layout
    labels = [tenant.spec.labels for tenant in layout.tenants] or [layout.settings.defaults.labels]
    if all(each.get(_POD_SECURITY) == "privileged" for each in labels):
        return
    result = "so Pod Security refuses every tenant's pod for its istio-init container"
    agents = await cluster.list_all("apps/v1", "DaemonSet")
    names = {name for each in agents for name in (each["metadata"]["name"], pod_labels(each).get("k8s-app"))}
    if "istio-cni-node" not in names:
        fix = (
            "Run `istioctl install --set components.cni.enabled=true`, or with Helm install the chart "
            "istio/cni and give istiod `--set pilot.cni.enabled=true`."
        )
        yield error(f"Istio's CNI plugin (the DaemonSet istio-cni-node) is not installed, {result}", fix)
        return
    for place, values in await istio_settings(cluster, expected, "istio-sidecar-injector", "values"):
        switches = ((values.get("pilot") or {}).get("cni"), values.get("istio_cni"))
        if not any((each or {}).get("enabled") for each in switches):
            fix = "Upgrade istiod with `--set pilot.cni.enabled=true`."
            yield error(f"{place} does not use the CNI plugin, {result}", fix)
