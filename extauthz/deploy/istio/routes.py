"""Istio's Gateways and VirtualServices. All stand in the gateway's namespace, where no tenant can write."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from extauthz.config.snapshot import Tenant
from extauthz.deploy.istio import rules
from extauthz.deploy.layout import HTTP_PORT, Layout, modules_of, own_certificate
from extauthz.deploy.manifests import Object, as_label, manifest, present
from extauthz.policy.http.hosts import matches_any

NETWORKING = "networking.istio.io/v1"


def shared_routes(layout: Layout) -> Iterator[Object]:
    auth_secret = layout.gateway.credential_name
    pages = forward(rules.auth_rule(layout))
    name, gateway = layout.gateway.service.name, _gateway_name(layout, auth_secret)
    yield virtual_service(layout, name, [layout.auth_host], [gateway], layout.auth_port, [pages])
    yield _gateway(layout, auth_secret)
    if domain := layout.redirected_domain:
        yield virtual_service(layout, f"{name}-to-https", [domain], [name], layout.app_port, [])
        yield gateway_with(layout, name, [_server(layout, HTTP_PORT, "http", {domain})])
    for secret, users in layout.certificate_users.items():
        if secret != auth_secret and secret not in map(own_certificate, users):
            yield _gateway(layout, secret)


def tenant_routes(layout: Layout, tenant: Tenant) -> Iterator[Object]:
    """Each host ends in a route with no match: where no route matches, Envoy answers 404 and never asks."""
    name, secrets = f"{layout.gateway.service.name}.{tenant.id}", layout.certificates_of(tenant)

    def service(name: str, hosts: list[str], routes: list[Object]) -> Object:
        gateways = {_gateway_name(layout, secrets[host]) for host in hosts}
        return virtual_service(layout, name, hosts, gateways, layout.app_port, routes, tenant.id)

    # The check answers first: with its page for a module that is not enabled, or the way to the home page.
    yield service(
        name, [layout.wildcard(tenant), *layout.home_hosts(tenant)], [answer(layout, rules.NO_MODULE)]
    )
    for module_id, module in modules_of(tenant):
        routes = [forward(rule) for rule in rules.module_rules(layout, tenant, module_id, module)]
        hosts = [site.host for site in tenant.sites if site.module.id == module_id]
        yield service(f"{name}.{module_id}", hosts, [*routes, answer(layout, rules.OUT_OF_DATE)])
    secret = own_certificate(tenant)
    if secret in secrets.values() and secret != layout.gateway.credential_name:
        yield _gateway(layout, secret, tenant.id)


def _gateway_name(layout: Layout, secret: str) -> str:
    return as_label(f"{layout.gateway.service.name}-{secret}")


def _gateway(layout: Layout, secret: str, owner: str | None = None) -> Object:
    """One for each certificate: a browser reuses a connection for every host that its certificate names."""
    users = layout.certificate_users.get(secret, ())
    hosts_by_port: dict[int, set[str]] = defaultdict(set)
    redirected = set()
    if secret == layout.gateway.credential_name:
        hosts_by_port[layout.auth_port].add(layout.auth_host)
        if layout.redirects_to_https(layout.auth_port):
            redirected.add(layout.auth_host)
    for tenant in users:
        hosts = [host for host, name in layout.certificates_of(tenant).items() if name == secret]
        hosts_by_port[layout.app_port].update(hosts)
        redirected.update(host for host in hosts if layout.has_own_redirect(tenant, host))

    asks = any(tenant.spec.certificates for tenant in users)
    served = servers(layout, hosts_by_port, redirected, secret, asks_for_certificate=asks)
    return gateway_with(layout, _gateway_name(layout, secret), served, owner)


def gateway_with(layout: Layout, name: str, servers: list[Object], tenant: str | None = None) -> Object:
    spec = {"selector": layout.gateway_labels, "servers": servers}
    return manifest(NETWORKING, "Gateway", name, layout.gateway.namespace, tenant=tenant, spec=spec)


def servers(
    layout: Layout,
    hosts_by_port: dict[int, set[str]],
    redirected: set[str],
    secret: str,
    *,
    asks_for_certificate: bool,
) -> list[Object]:
    tls = {"mode": "OPTIONAL_MUTUAL" if asks_for_certificate else "SIMPLE", "credentialName": secret}
    found = [
        _server(layout, port, "https", hosts) | {"tls": tls}
        if layout.secure
        else _server(layout, port, "http", hosts)
        for port, hosts in sorted(hosts_by_port.items())
    ]
    return [*found, _server(layout, HTTP_PORT, "http", redirected)] if redirected else found


def _server(layout: Layout, port: int, scheme: str, hosts: set[str]) -> Object:
    # Istio would give a host that is listed beside its wildcard the wildcard's routes too, in any order.
    wildcards = tuple(host for host in hosts if host.startswith("*."))
    listed = sorted(host for host in hosts if host.startswith("*.") or not matches_any(host, wildcards))
    return {
        "port": {"number": port, "name": f"{scheme}-{port}", "protocol": scheme.upper()},
        # With a namespace, only that namespace's VirtualServices can claim the host.
        "hosts": [f"{layout.gateway.namespace}/{host}" for host in listed],
    }


def forward(rule: rules.Forward) -> Object:
    headers: Object = {name: {"exact": value} for name, value in rule.headers.items()}
    if rule.needs_slug:
        headers["x-user-slug"] = {"regex": ".+"}
    destination = {"host": rule.host, "port": {"number": rule.port}}
    match = [{"headers": headers}] if headers else None
    return present(name=rule.name, match=match, route=[{"destination": destination}])


def answer(layout: Layout, purpose: str) -> Object:
    status, text = rules.ANSWERS[purpose]
    response = {"status": status, "body": {"string": text}}
    return {"name": rules.rule_name(layout, purpose), "directResponse": response}


def virtual_service(
    layout: Layout,
    name: str,
    hosts: list[str],
    gateways: Iterable[str],
    port: int,
    routes: list[Object],
    tenant: str | None = None,
) -> Object:
    if layout.redirects_to_https(port):
        # A server's `httpsRedirect` would come after the check, and would hide an ACME solver's route.
        redirect = {"match": [{"port": HTTP_PORT}], "redirect": {"scheme": "https"}}
        routes = [{"name": rules.rule_name(layout, rules.TO_HTTPS), **redirect}, *routes]
    namespace = layout.gateway.namespace
    spec = {
        "hosts": hosts,
        "gateways": [f"{namespace}/{each}" for each in sorted(gateways)],
        "exportTo": ["."],
        "http": routes,
    }
    return manifest(NETWORKING, "VirtualService", name, namespace, tenant=tenant, spec=spec)
