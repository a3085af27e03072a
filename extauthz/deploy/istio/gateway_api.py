"""The same hosts and rules as the Gateway API's resources, for Istio's implementation of it.

A Gateway holds 64 listeners at most. So each TLS name has a Gateway of its own, and all of them name the
ingress gateway's Service as their address. Istio then deploys nothing, and merges them into those pods, where
the check is. An HTTPRoute holds 16 hosts at most, so each host has its own.
"""

from collections.abc import Iterator

from extauthz.config.snapshot import Tenant
from extauthz.deploy.istio import rules
from extauthz.deploy.layout import HTTP_PORT, Layout, modules_of
from extauthz.deploy.manifests import Object, as_label, manifest, present
from extauthz.policy.http.hosts import matches_any

GROUP = "gateway.networking.k8s.io"
MAIN, _PLAIN = "main", "http"  # the listeners' names
_HOSTS_IN_A_ROUTE = 16


def shared_routes(layout: Layout) -> Iterator[Object]:
    name, host, port = layout.gateway.service.name, layout.auth_host, layout.auth_port
    if layout.service_namespace != layout.gateway.namespace:
        yield _grant(layout, layout.service_namespace, only=name)
    pages = forward(layout, rules.auth_rule(layout), layout.service_namespace)
    yield http_route(layout, name, (name, MAIN), [host], [pages])
    redirected = [host] if layout.redirects_to_https(port) else []
    if layout.redirected_domain:
        redirected.append(layout.redirected_domain)
    if redirected:
        yield to_https(layout, f"{name}-to-https", redirected)
    listeners = [listener_for(layout, host, port, layout.gateway.credential_name)]
    if layout.redirects_to_https(port) or layout.redirects_to_https(layout.app_port):
        # It serves all hosts, so that an ACME issuer can name one parent for its solver's routes.
        listeners.append({"name": _PLAIN, "port": HTTP_PORT, "protocol": "HTTP"})
    yield gateway_with(layout, name, listeners)


def tenant_routes(layout: Layout, tenant: Tenant) -> Iterator[Object]:
    name, wildcard = f"{layout.gateway.service.name}.{tenant.id}", layout.wildcard(tenant)
    secrets = layout.certificates_of(tenant)
    # The wildcard's listener serves the hosts under it, unless they have a certificate of their own.
    apart = [h for h in secrets if secrets[h] != secrets[wildcard] or not matches_any(h, (wildcard,))]
    gateways = {host: as_label(f"{name}.{host}") for host in apart} | {wildcard: as_label(name)}

    def route(name: str, host: str, written: list[Object]) -> Object:
        parent = gateways.get(host, gateways[wildcard]), MAIN
        return http_route(layout, name, parent, [host], written, tenant.id)

    yield _grant(layout, tenant.namespace, tenant=tenant.id)
    yield route(name, wildcard, [{"name": rules.rule_name(layout, rules.NO_MODULE)}])
    for host in layout.home_hosts(tenant):
        home = f"{layout.gateway.service.name}-home.{tenant.id}"
        yield route(home, host, [{"name": rules.rule_name(layout, rules.NO_MODULE)}])
    for module_id, module in modules_of(tenant):
        forwards = rules.module_rules(layout, tenant, module_id, module)
        written = [forward(layout, rule, tenant.namespace) for rule in forwards]
        written.append({"name": rules.rule_name(layout, rules.OUT_OF_DATE)})
        own, *custom = (site.host for site in tenant.sites if site.module.id == module_id)
        yield route(f"{name}.{module_id}", own, written)
        for host in custom:
            yield route(f"{name}.{module_id}.{as_label(host)}", host, written)
    redirected = [host for host in gateways if layout.has_own_redirect(tenant, host)]
    for index, start in enumerate(range(0, len(redirected), _HOSTS_IN_A_ROUTE)):
        some = redirected[start : start + _HOSTS_IN_A_ROUTE]
        yield to_https(layout, f"{layout.gateway.service.name}-to-https.{tenant.id}.{index}", some, tenant.id)
    for host, gateway in gateways.items():
        asks = tenant.spec.certificates is not None
        listener = listener_for(layout, host, layout.app_port, secrets[host], asks_for_certificate=asks)
        yield gateway_with(layout, gateway, [listener], tenant.id)


def listener_for(
    layout: Layout, host: str, port: int, secret: str, *, asks_for_certificate: bool = False
) -> Object:
    """By default, only routes in the Gateway's own namespace can attach to it."""
    listener: Object = {"name": MAIN, "hostname": host, "port": port, "protocol": "HTTP"}
    if layout.secure:
        options = {"gateway.istio.io/tls-terminate-mode": "OPTIONAL_MUTUAL"} if asks_for_certificate else None
        tls = present(mode="Terminate", certificateRefs=[{"name": secret}], options=options)
        listener |= {"protocol": "HTTPS", "tls": tls}
    return listener


def gateway_with(layout: Layout, name: str, listeners: list[Object], tenant: str | None = None) -> Object:
    namespace = layout.gateway.namespace
    address = {"type": "Hostname", "value": layout.host_of(layout.gateway.ingress_service, namespace)}
    spec = {"gatewayClassName": "istio", "addresses": [address], "listeners": listeners}
    return manifest(f"{GROUP}/v1", "Gateway", name, namespace, tenant=tenant, spec=spec)


def _grant(layout: Layout, namespace: str, *, only: str | None = None, tenant: str | None = None) -> Object:
    """Lets the routes, which stand in the gateway's namespace, name Services in another."""
    spec = {
        "from": [{"group": GROUP, "kind": "HTTPRoute", "namespace": layout.gateway.namespace}],
        "to": [{"group": "", "kind": "Service"} | present(name=only)],
    }
    name = layout.gateway.service.name
    return manifest(f"{GROUP}/v1beta1", "ReferenceGrant", name, namespace, tenant=tenant, spec=spec)


def forward(layout: Layout, rule: rules.Forward, granted_namespace: str) -> Object:
    service = rule.host.partition(".")[0]
    if rule.host == layout.host_of(service, granted_namespace):
        backend = {"name": service, "namespace": granted_namespace}
    else:  # Istio's own kind names any host that the mesh knows
        backend = {"group": "networking.istio.io", "kind": "Hostname", "name": rule.host}
    headers = [{"name": name, "value": value} for name, value in rule.headers.items()]
    if rule.needs_slug:
        headers.append({"name": "x-user-slug", "type": "RegularExpression", "value": ".+"})
    matches = [{"headers": headers}] if headers else None
    return present(name=rule.name, matches=matches, backendRefs=[backend | {"port": rule.port}])


def to_https(layout: Layout, name: str, hosts: list[str], tenant: str | None = None) -> Object:
    redirect = {"type": "RequestRedirect", "requestRedirect": {"scheme": "https", "statusCode": 301}}
    rule = {"name": rules.rule_name(layout, rules.TO_HTTPS), "filters": [redirect]}
    return http_route(layout, name, (layout.gateway.service.name, _PLAIN), hosts, [rule], tenant)


def http_route(
    layout: Layout,
    name: str,
    parent: tuple[str, str],
    hosts: list[str],
    written: list[Object],
    tenant: str | None = None,
) -> Object:
    gateway, listener = parent
    spec = {"parentRefs": [{"name": gateway, "sectionName": listener}], "hostnames": hosts, "rules": written}
    return manifest(f"{GROUP}/v1", "HTTPRoute", name, layout.gateway.namespace, tenant=tenant, spec=spec)
