"""Checks other people's objects for a way to an application that does not pass the check."""

from collections.abc import AsyncIterator, Container

from extauthz.deploy.kubernetes.gateway_pods import pod_labels
from extauthz.deploy.kubernetes.isolation import NETWORK, SECURITY, network_policies
from extauthz.deploy.manifests import Object, is_managed
from extauthz.doctor.cluster import Cluster
from extauthz.doctor.expected import Expected
from extauthz.doctor.findings import Finding, error, title, warning
from extauthz.doctor.gateway import gateway_workloads
from extauthz.doctor.mesh import root_namespaces

_USE_INTERNAL = "Delete it. List what the tenant's pods need in the module's upstream.internal."


async def _foreign(cluster: Cluster, api_version: str, kind: str, namespaces: Container[str]) -> list[Object]:
    listed = await cluster.list_all(api_version, kind)
    return [
        {"spec": {}} | each
        for each in listed
        if each["metadata"]["namespace"] in namespaces and not is_managed(each)
    ]


async def check_bypasses(cluster: Cluster, expected: Expected) -> AsyncIterator[Finding]:
    layout = expected.layout
    guarded = {tenant.namespace: tenant for tenant in layout.tenants}
    services = await cluster.list_all("v1", "Service")
    for each in (service for service in services if service["metadata"]["namespace"] in guarded):
        if each["spec"]["type"] == "ExternalName" or each["spec"].get("externalIPs"):
            message = f"{title(each)} has an externalName or externalIPs, which can divert others' traffic"
            yield error(message, "Delete it. The admission policy refuses only new ones.")
        elif each["spec"]["type"] != "ClusterIP":
            message = f"{title(each)} is a {each['spec']['type']}, which does not pass the gateway"
            yield warning(message, "Make it a ClusterIP.")
    for each in await _foreign(cluster, NETWORK, "NetworkPolicy", guarded):
        # Capsule's copies of our policies do not have our label.
        ours = network_policies(layout, guarded[each["metadata"]["namespace"]]).values()
        if each["spec"].get("ingress") and each["spec"] not in ours:
            message = (
                f"{title(each)} admits more than the gateway, and only a pod's sidecar is left to refuse"
            )
            yield warning(message, _USE_INTERNAL)
    for each in await _foreign(cluster, SECURITY, "PeerAuthentication", guarded):
        settings = (each["spec"].get("mtls") or {}, *each["spec"].get("portLevelMtls", {}).values())
        if any(setting.get("mode") in ("PERMISSIVE", "DISABLE") for setting in settings):
            yield warning(f"{title(each)} lets callers do without mutual TLS", _USE_INTERNAL)

    roots = await root_namespaces(cluster, expected)
    gateways = [pod_labels(each) for each in await gateway_workloads(cluster, layout)]
    everywhere = {*guarded, *roots, layout.gateway.namespace}
    for each in await _foreign(cluster, SECURITY, "AuthorizationPolicy", everywhere):
        spec, namespace = each["spec"], each["metadata"]["namespace"]
        if spec.keys() & {"targetRef", "targetRefs"}:  # it is for a waypoint or another gateway
            continue
        action, labels = spec.get("action", "ALLOW"), spec.get("selector", {}).get("matchLabels", {})
        covers_tenants = namespace in guarded or (namespace in roots and not labels)
        if action == "ALLOW" and spec.get("rules") and covers_tenants:
            message = f"{title(each)} lets other callers reach tenants' pods, with any X-User-Id they like"
            yield error(message, _USE_INTERNAL)
        on_gateway = namespace not in guarded and any(labels.items() <= pod.items() for pod in gateways)
        is_other = spec.get("provider", {}).get("name") != layout.gateway.service.name
        if action == "CUSTOM" and on_gateway and is_other and not expected.envoy_filter:
            message = (
                f"{title(each)} gives the gateway a second CUSTOM provider, so Istio refuses its requests"
            )
            yield error(message, "Delete it, or set gateway.envoyFilter: true.")
