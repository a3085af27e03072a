"""`render istio`."""

from collections.abc import Hashable

from extauthz.config.snapshot import Snapshot, Tenant
from extauthz.deploy.gateway_parts import CHECKS_PER_CONNECTION
from extauthz.deploy.istio import certificates, filters, gateway_api, routes, rules, short_hosts
from extauthz.deploy.kubernetes import isolation
from extauthz.deploy.layout import Layout, own_certificate
from extauthz.deploy.manifests import Object, manifest
from extauthz.deploy.yaml_text import to_yaml

_PROVIDER_NOTE = """\
# Before you apply this, add the output of `extauthz render istio --mesh-config` to the mesh's MeshConfig.
# Until the provider is there, the gateway refuses every request. The first ConfigMap is only a copy.
"""
_CONCURRENT_CHECKS = 10_000


def render_istio(snapshot: Snapshot, *, envoy_filter: bool = False, gateway_api: bool = False) -> str:
    """Guards come before routes, so that no host is served unchecked while `kubectl apply` is under way."""
    layout = Layout(snapshot, gateway_api=gateway_api)
    objects = shared_objects(layout, envoy_filter=envoy_filter)
    for tenant in layout.tenants:
        objects += tenant_objects(layout, tenant)
    note = "" if envoy_filter or layout.gateway.envoy_filter else _PROVIDER_NOTE
    return note + to_yaml(sorted(objects, key=is_route))


def shared_objects(layout: Layout, *, envoy_filter: bool = False) -> list[Object]:
    """What belongs to no one tenant, guards first. Its guards must be in place before any tenant's routes.

    A tenant changes these only if it names a TLS Secret other than its own, or is the first to need a patch.
    """
    whole = envoy_filter or layout.gateway.envoy_filter
    return [
        *([] if whole else [_mesh_config_copy(layout), _custom_policy(layout)]),
        filters.gateway_filter(layout, whole=whole),
        _destination_rule(layout),
        *isolation.service_guards(layout),
        *(gateway_api if layout.gateway_api else routes).shared_routes(layout),
        *short_hosts.shared_routes(layout),
        *certificates.shared_certificates(layout),
    ]


def tenant_objects(layout: Layout, tenant: Tenant) -> list[Object]:
    """One tenant's objects, guards first. Each has the tenant's label."""
    return [
        *isolation.mesh_guards(layout, tenant),
        _sidecar(layout, tenant),
        *(gateway_api if layout.gateway_api else routes).tenant_routes(layout, tenant),
        *short_hosts.tenant_routes(layout, tenant),
        *certificates.tenant_certificates(layout, tenant),
    ]


def shared_demands(layout: Layout, tenant: Tenant) -> set[Hashable]:
    """All that `shared_objects` takes from this tenant. They change only if the union of these sets does."""
    demands: set[Hashable] = {*rules.stream_limits(tenant.spec.modules), *rules.instance_shapes(tenant)}
    demands.discard(rules.USUAL_STREAM_LIMIT)
    if tenant.spec.certificates:
        demands.add("certificates")
    own = {own_certificate(tenant)} - {
        layout.gateway.credential_name,
        layout.gateway.short_host_credential_name,
    }
    if not own.issuperset(layout.certificates_of(tenant).values()):
        demands.add(tenant)  # a shared Gateway or Certificate lists its hosts
    return demands


def is_route(each: Object) -> bool:
    """Whether the object lets traffic in. All others are guards."""
    return each["kind"] in ("Gateway", "VirtualService", "HTTPRoute")


def certificate_lenders(layout: Layout) -> list[Tenant]:
    """The tenants whose own TLS Secret serves others too. Only their objects depend on other tenants."""
    users = layout.certificate_users
    return [tenant for tenant in layout.tenants if len(users.get(own_certificate(tenant), ())) > 1]


def render_mesh_config(snapshot: Snapshot) -> str:
    return to_yaml([_mesh_config(Layout(snapshot))])


def _mesh_config(layout: Layout) -> Object:
    check = {
        "service": layout.service_host,
        "port": layout.grpc_port,
        "timeout": f"{layout.gateway.check_timeout}s",
        "failOpen": False,
        "statusOnError": "503",
    }
    return {"extensionProviders": [{"name": layout.gateway.service.name, "envoyExtAuthzGrpc": check}]}


def _mesh_config_copy(layout: Layout) -> Object:
    name = f"{layout.gateway.service.name}-mesh-config"
    data = {"mesh": to_yaml([_mesh_config(layout)])}
    return manifest("v1", "ConfigMap", name, layout.gateway.namespace, data=data)


def _custom_policy(layout: Layout) -> Object:
    name = layout.gateway.service.name
    spec = {
        "selector": {"matchLabels": layout.gateway_labels},
        "action": "CUSTOM",
        "provider": {"name": name},
        # A list of hosts would be skipped for `Host: a.example.com:443`, which the routes still match.
        "rules": [{}],
    }
    return manifest(isolation.SECURITY, "AuthorizationPolicy", name, layout.gateway.namespace, spec=spec)


def _destination_rule(layout: Layout) -> Object:
    # It stands in the service's namespace so that the service's own sidecar follows it too.
    pool = {
        "tcp": {"maxConnections": _CONCURRENT_CHECKS, "connectTimeout": "2s"},
        "http": {
            "maxRequestsPerConnection": CHECKS_PER_CONNECTION,
            "http1MaxPendingRequests": _CONCURRENT_CHECKS,
            "http2MaxRequests": _CONCURRENT_CHECKS,
        },
    }
    spec = {"host": layout.service_host, "trafficPolicy": {"connectionPool": pool}}
    name = layout.gateway.service.name
    return manifest(routes.NETWORKING, "DestinationRule", name, layout.service_namespace, spec=spec)


def _sidecar(layout: Layout, tenant: Tenant) -> Object:
    """Without it, any pod can read every tenant's Services, and so their users' slugs, from its sidecar."""
    api_server = f"default/{layout.host_of('kubernetes', 'default')}"
    hosts = ["./*", f"{layout.gateway.namespace}/*", api_server, *layout.gateway.shared_services]
    spec = {"egress": [{"hosts": list(dict.fromkeys(hosts))}]}
    return manifest(
        routes.NETWORKING, "Sidecar", "extauthz", tenant.namespace, tenant=tenant.id, kept=True, spec=spec
    )
