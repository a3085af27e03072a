"""Who may call an application, or the check, from inside the cluster.

An application believes `X-User-Id`, so only the gateway may reach it: not even a pod of its own namespace,
which may be a user's notebook. Each rule stands twice, for Istio and as a NetworkPolicy, because a pod can be
started without a sidecar.
"""

from collections.abc import Iterable, Iterator
from urllib.parse import urlsplit

from extauthz.config.schema.cluster import InternalTraffic
from extauthz.config.snapshot import Tenant
from extauthz.deploy.layout import Layout, modules_of
from extauthz.deploy.manifests import Object, in_order, manifest, present

SECURITY = "security.istio.io/v1"
NETWORK = "networking.k8s.io/v1"
NO_METADATA = "extauthz-no-metadata"
NO_METADATA_LABEL = {"extauthz.dev/cloud-metadata": "closed"}
# Where clouds hand out the node's credentials: link-local addresses, and those of Alibaba, AWS and Google.
_METADATA_RANGES = {
    "0.0.0.0/0": ["169.254.0.0/16", "100.100.100.200/32"],
    "::/0": ["fe80::/10", "fd00:ec2::/32", "fd20:ce::254/128"],
}
_SIDECAR_METRICS_PORTS = (15020, 15090)
_CHECK_METHOD = "/envoy.service.auth.v3.Authorization/Check"
_STRICT = {"mtls": {"mode": "STRICT"}}


def service_guards(layout: Layout) -> Iterator[Object]:
    name, namespace = layout.gateway.service.name, layout.service_namespace
    selector = {"matchLabels": layout.service_labels}
    yield manifest(SECURITY, "PeerAuthentication", name, namespace, spec={"selector": selector, **_STRICT})
    operations = [
        {"operation": {"ports": [str(layout.grpc_port)], "paths": [_CHECK_METHOD]}},
        {"operation": {"ports": [str(layout.web_port)]}},
    ]
    spec = {"selector": selector, "action": "ALLOW", "rules": [{"from": _gateway(layout), "to": operations}]}
    # Not just `name`: in the gateway's namespace it would replace the CUSTOM policy.
    yield manifest(SECURITY, "AuthorizationPolicy", f"{name}-callers", namespace, spec=spec)
    ingress = [_gateway_pods(layout) | _ports([layout.web_port, layout.grpc_port]), *_monitoring(layout)]
    if reviews := layout.settings.kubernetes_auth:
        # An API server is no pod and has no sidecar. Its client certificate is what guards this port.
        ingress.append(_ports([reviews.port]))
    yield manifest(NETWORK, "NetworkPolicy", name, namespace, spec=_ingress(selector, ingress))


def mesh_guards(layout: Layout, tenant: Tenant) -> Iterator[Object]:
    def guard(kind: str, name: str, spec: Object, *, kept: bool = False) -> Object:
        return manifest(SECURITY, kind, name, tenant.namespace, tenant=tenant.id, kept=kept, spec=spec)

    yield guard("PeerAuthentication", "extauthz", _STRICT, kept=True)
    rules = []
    # Only for this tenant's hosts: another tenant could point its own Service here, and with it the gateway.
    if hosts := [each for site in tenant.sites for each in (site.host, f"{site.host}:*")]:
        rules.append({"from": _gateway(layout), "to": [{"operation": {"hosts": sorted(hosts)}}]})
    modules = {site.module.id for site in tenant.sites}
    if short := sorted(host for host, module in layout.settings.short_hosts.items() if module in modules):
        # All tenants share a short host, so there it is the check's header that says whose request it is.
        operation = {"hosts": [each for host in short for each in (host, f"{host}:*")]}
        is_ours = {"key": "request.headers[x-tenant-id]", "values": [tenant.id]}
        rules.append({"from": _gateway(layout), "to": [{"operation": operation}], "when": [is_ours]})
    if paths := _webhook_paths(layout, tenant):
        webhooks = {"methods": ["POST"], "paths": paths}
        rules.append({"from": _callers(layout.service_namespace, ()), "to": [{"operation": webhooks}]})
    yield guard("AuthorizationPolicy", "extauthz", present(action="ALLOW", rules=rules), kept=True)
    for name, traffic in _internal(tenant):
        selector = {"matchLabels": in_order(traffic.to)}
        spec = {"selector": selector, "action": "ALLOW", "rules": [_internal_rule(tenant, traffic)]}
        yield guard("AuthorizationPolicy", name, spec)


def network_policies(layout: Layout, tenant: Tenant) -> dict[str, Object]:
    """Their specs, by name. The first covers the whole namespace."""
    ingress = [_gateway_pods(layout), *_monitoring(layout)]
    if _webhook_paths(layout, tenant):
        ingress.append({"from": [_pods(layout.service_namespace, layout.service_labels)]})
    policies = {"extauthz": _ingress({}, ingress)}
    for name, traffic in _internal(tenant):
        neighbours: Object = {"from": [{"podSelector": {}}]} | _ports(traffic.ports)
        policies[name] = _ingress({"matchLabels": in_order(traffic.to)}, [neighbours])
    return policies | {NO_METADATA: _no_metadata()}


def _no_metadata() -> Object:
    """Only for pods that ask for it by a label, since others may get their cloud identity there."""
    outside = [{"ipBlock": {"cidr": cidr, "except": closed}} for cidr, closed in _METADATA_RANGES.items()]
    egress = [
        # Some network plugins never match a pod by an ipBlock.
        {"to": [{"namespaceSelector": {}}, *outside]},
        # A node's DNS cache has a link-local address.
        {"ports": [{"protocol": protocol, "port": 53} for protocol in ("UDP", "TCP")]},
    ]
    return {"podSelector": {"matchLabels": NO_METADATA_LABEL}, "policyTypes": ["Egress"], "egress": egress}


def _internal(tenant: Tenant) -> Iterator[tuple[str, InternalTraffic]]:
    for name, module in modules_of(tenant):
        for index, traffic in enumerate(module.upstream.internal):
            yield f"extauthz.{name}.{index}", traffic


def _internal_rule(tenant: Tenant, traffic: InternalTraffic) -> Object:
    # Our /a/* includes /a itself; Istio's does not.
    paths = [each for path in traffic.paths for each in dict.fromkeys((path.removesuffix("/*") or "/", path))]
    no_identity = [{"key": "request.headers[x-user-id]", "notValues": ["*"]}]
    return {
        "from": _callers(tenant.namespace, traffic.service_accounts),
        "to": [{"operation": present(ports=list(map(str, traffic.ports)), paths=paths)}],
    } | present(when=no_identity if paths and not traffic.service_accounts else None)


def _webhook_paths(layout: Layout, tenant: Tenant) -> list[str]:
    """Of the provisioning webhooks that run in the tenant's own namespace."""
    zone = f".{tenant.namespace}"
    endings = (zone, f"{zone}.svc", f"{zone}.svc.{layout.gateway.cluster_domain}")
    hooks = (module.per_user.provision for module in tenant.spec.modules.values() if module.per_user)
    urls = (urlsplit(hook.url) for hook in hooks if hook)
    return sorted({url.path or "/" for url in urls if (url.hostname or "").endswith(endings)})


def _callers(namespace: str, accounts: Iterable[str]) -> list[Object]:
    """These service accounts of the namespace, or else all of its pods."""
    principals = [f"*/ns/{namespace}/sa/{each}" for each in accounts]  # in whatever trust domain the mesh has
    return [{"source": {"principals": principals} if principals else {"namespaces": [namespace]}}]


def _gateway(layout: Layout) -> list[Object]:
    return _callers(layout.gateway.namespace, filter(None, [layout.gateway.service_account]))


def _pods(namespace: str, labels: dict[str, str] | None = None) -> Object:
    peer = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}}
    return peer | ({"podSelector": {"matchLabels": labels}} if labels else {})


def _gateway_pods(layout: Layout) -> Object:
    return {"from": [_pods(layout.gateway.namespace, layout.gateway_labels)]}


def _monitoring(layout: Layout) -> list[Object]:
    peers = [_pods(namespace) for namespace in layout.gateway.monitoring_namespaces]
    return [{"from": peers} | _ports(_SIDECAR_METRICS_PORTS)] if peers else []


def _ports(numbers: Iterable[int]) -> Object:
    return {"ports": [{"protocol": "TCP", "port": number} for number in numbers]}


def _ingress(selector: Object, rules: list[Object]) -> Object:
    return {"podSelector": selector, "policyTypes": ["Ingress"], "ingress": rules}
