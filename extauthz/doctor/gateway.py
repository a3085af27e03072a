"""Checks that the configured gateway exists, and that nothing else competes for it."""

from collections.abc import AsyncIterator

from extauthz.deploy.kubernetes.clashes import find_clashes
from extauthz.deploy.kubernetes.gateway_pods import GATEWAY_LABELS, missing_gateway, pod_labels, selected
from extauthz.deploy.layout import Layout
from extauthz.deploy.manifests import Object
from extauthz.doctor.cluster import GATEWAY_API, Cluster, Unreadable
from extauthz.doctor.expected import Expected
from extauthz.doctor.findings import Finding, error, warning
from extauthz.doctor.mesh import root_namespaces


async def _workloads(cluster: Cluster, layout: Layout) -> list[Object]:
    """A cluster has too many pods to list, so only those that could be a gateway are asked for."""
    found = []
    for kind in ("Deployment", "DaemonSet"):
        found += await cluster.list_all("apps/v1", kind)
    ours = ",".join(f"{key}={value}" for key, value in layout.gateway.selector.items())
    for selector in (ours, *GATEWAY_LABELS):
        found += await cluster.list_all("v1", "Pod", labelSelector=selector)
    return found


async def gateway_workloads(cluster: Cluster, layout: Layout) -> list[Object]:
    labelled = selected(layout, await _workloads(cluster, layout))
    return [each for each in labelled if each["metadata"]["namespace"] == layout.gateway.namespace]


async def _services_of(cluster: Cluster, layout: Layout, workloads: list[Object]) -> list[Object]:
    return [
        service
        for service in await cluster.list_all("v1", "Service", layout.gateway.namespace)
        if (wanted := pod_labels(service).items()) and any(wanted <= pod_labels(w).items() for w in workloads)
    ]


async def check_gateway(cluster: Cluster, expected: Expected) -> AsyncIterator[Finding]:
    layout, gateway = expected.layout, expected.layout.gateway
    workloads = await _workloads(cluster, layout)
    if message := missing_gateway(layout, workloads):
        fix = (
            "Set gateway.namespace and gateway.selector to your ingress gateway's, or install one. "
            "Helm installs {istio: ingress} in istio-ingress."
        )
        yield error(message, fix)
        return
    others = {each["metadata"]["namespace"] for each in selected(layout, workloads)} - {gateway.namespace}
    for namespace in sorted(others):
        message = f"pods in {namespace} have the gateway's labels too"
        fix = "Add to gateway.selector a label that only our gateway has."
        if not expected.envoy_filter and gateway.namespace in await root_namespaces(cluster, expected):
            yield error(f"{message}, so our CUSTOM policy attaches to them and refuses their requests", fix)
        else:
            yield warning(f"{message}, so Istio's Gateways can give them our hosts, with no routes", fix)

    ours = await gateway_workloads(cluster, layout)
    specs = (each["spec"].get("template", each)["spec"] for each in ours)
    for account in sorted({spec.get("serviceAccountName", "default") for spec in specs}):
        if gateway.service_account not in (None, account):
            message = f"the gateway runs as {account}, but the guards admit only {gateway.service_account}"
            yield error(message, f"Set gateway.serviceAccount to {account}.")
    if layout.gateway_api:
        names = [each["metadata"]["name"] for each in await _services_of(cluster, layout, ours)]
        if gateway.ingress_service not in names:
            message = (
                f"the Service {gateway.namespace}/{gateway.ingress_service} does not select the gateway's "
                "pods, so our routes are served unchecked or not at all; "
                f"found {', '.join(names) or 'none that does'}"
            )
            yield error(message, "Set gateway.ingressService to the Service in front of the gateway.")


async def check_clashes(cluster: Cluster, expected: Expected) -> AsyncIterator[Finding]:
    layout = expected.layout
    existing, workloads, services = [], [], []
    try:
        workloads = await gateway_workloads(cluster, layout)
        services = await _services_of(cluster, layout, workloads)
    except Unreadable as problem:
        yield problem.finding
    for api_version in ("networking.istio.io/v1", GATEWAY_API):
        try:
            existing += await cluster.list_all(api_version, "Gateway")
        except Unreadable as problem:
            yield problem.finding
    labels = [pod_labels(each) for each in workloads]
    hosts = [layout.host_of(each["metadata"]["name"], layout.gateway.namespace) for each in services]
    selector = layout.gateway.selector
    for clash in find_clashes(expected.objects, existing, selector, pod_labels=labels, service_hosts=hosts):
        # Another Gateway that takes a module's own host keeps that module's users out.
        takes_a_module = clash.port == layout.app_port and clash.host in expected.snapshot.sites
        yield (error if clash.blocking or takes_a_module else warning)(clash.message, clash.fix)
