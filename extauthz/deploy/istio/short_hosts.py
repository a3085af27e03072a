"""The short hosts, for both of Istio's APIs.

Each tenant has route objects of its own for a short host, and Istio merges them. So a change of one tenant
rewrites only that tenant's objects. Their rules match the tenant that the check has named. The rule with no
match stands in a shared object, and Istio puts it last.
"""

from collections.abc import Iterator

from extauthz.config.snapshot import Tenant
from extauthz.deploy.istio import certificates, gateway_api, routes, rules
from extauthz.deploy.layout import Layout, modules_of
from extauthz.deploy.manifests import Object, as_label


def shared_routes(layout: Layout) -> Iterator[Object]:
    if not (hosts := layout.settings.short_hosts):
        return
    secret, port = layout.gateway.short_host_credential_name, layout.app_port
    asks = any(tenant.spec.certificates for tenant in layout.tenants)
    if "short_host_credential_name" not in layout.gateway.model_fields_set:
        yield from certificates.certificate(layout, secret, set(hosts), None)
    for host, module in sorted(hosts.items()):
        name, gateway = _name(layout, module), _gateway_name(layout, module)
        if layout.gateway_api:
            no_match = {"name": rules.rule_name(layout, rules.OUT_OF_DATE)}
            yield gateway_api.http_route(layout, name, (gateway, gateway_api.MAIN), [host], [no_match])
            if layout.redirects_to_https(port):
                yield gateway_api.to_https(layout, name.replace(".", "-to-https.", 1), [host])
            listener = gateway_api.listener_for(layout, host, port, secret, asks_for_certificate=asks)
            yield gateway_api.gateway_with(layout, gateway, [listener])
            continue
        out_of_date = routes.answer(layout, rules.OUT_OF_DATE)
        yield routes.virtual_service(layout, name, [host], [gateway], port, [out_of_date])
        redirected = {host} if layout.redirects_to_https(port) else set()
        servers = routes.servers(layout, {port: {host}}, redirected, secret, asks_for_certificate=asks)
        yield routes.gateway_with(layout, gateway, servers)


def tenant_routes(layout: Layout, tenant: Tenant) -> Iterator[Object]:
    modules = dict(modules_of(tenant))
    for host, module in sorted(layout.settings.short_hosts.items()):
        if module not in modules:
            continue
        name, gateway = f"{_name(layout, module)}.{tenant.id}", _gateway_name(layout, module)
        forwards = rules.module_rules(layout, tenant, module, modules[module])
        if layout.gateway_api:
            written = [gateway_api.forward(layout, rule, tenant.namespace) for rule in forwards]
            yield gateway_api.http_route(
                layout, name, (gateway, gateway_api.MAIN), [host], written, tenant.id
            )
        else:
            written = list(map(routes.forward, forwards))
            yield routes.virtual_service(layout, name, [host], [gateway], layout.app_port, written, tenant.id)


def _name(layout: Layout, module: str) -> str:
    return f"{layout.gateway.service.name}-short.{module}"


def _gateway_name(layout: Layout, module: str) -> str:
    return as_label(_name(layout, module))
