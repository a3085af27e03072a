"""The EnvoyFilter: what Istio's own resources cannot say.

istiod tries every patch on every route at each push, so no patch is written for one tenant. It also merges
the first two into the filter chain of every TLS Secret, at a cost for each nested map in them.
"""

import copy
from collections.abc import Collection, Iterator

from extauthz.deploy.gateway_parts import (
    EXTENSIONS,
    REQUEST_HEADERS_KIB,
    check_retries,
    no_instance_reply,
    when,
)
from extauthz.deploy.istio import rules
from extauthz.deploy.layout import Layout
from extauthz.deploy.manifests import Object, manifest

_EXT_AUTHZ = "envoy.filters.http.ext_authz"
_PEER_CERTIFICATE = "include_peer_certificate"
_MANAGER = "envoy.filters.network.http_connection_manager"

# The route has matched the tenant and the module. So, unlike a `cluster_header`, this cannot be steered
# outside that module's own Service and instances, whatever else fails.
_PICK_INSTANCE = """\
function envoy_on_route(route)
  local headers = route:headers()
  local service, slug = headers:get("x-module-id"), headers:get("x-user-slug") or ""
  if slug ~= "" then service = service .. "-" .. (slug:match("^[a-z0-9-]+$") or "") end
  return string.format("{cluster}", service, headers:get("x-tenant-id"))
end
"""


def gateway_filter(layout: Layout, *, whole: bool) -> Object:
    """Completes the filter that Istio makes for the CUSTOM policy, or with `whole`, stands in for it."""
    patches = [_check_patch(layout, whole=whole), _manager_patch(layout), *_route_patches(layout)]
    for patch in patches:
        # In the mesh's root namespace, the selector alone would reach like-labelled gateways anywhere.
        proxy = {"metadata": {"NAMESPACE": layout.gateway.namespace}}
        patch["match"] = {"context": "GATEWAY", "proxy": proxy, **patch["match"]}
    spec = {
        "workloadSelector": {"labels": layout.gateway_labels},
        "priority": 10,  # `istioctl analyze` asks for one beside MERGE
        "configPatches": patches,
    }
    name, namespace = layout.gateway.service.name, layout.gateway.namespace
    return manifest("networking.istio.io/v1alpha3", "EnvoyFilter", name, namespace, spec=spec)


def inserts_the_check(applied: Object) -> bool:
    """Whether this EnvoyFilter was rendered with `whole`."""
    patches = (each.get("patch", {}) for each in applied.get("spec", {}).get("configPatches", ()))
    inserted = (each.get("value", {}) for each in patches if each.get("operation") == "INSERT_FIRST")
    return any(each.get("name") == _EXT_AUTHZ for each in inserted)


def keeping(wanted: Object, applied: Object, rule_names: Collection[str]) -> Object:
    """`wanted`, and what the filter that is applied does for routes that have these rules."""
    wanted = copy.deepcopy(wanted)
    patches = wanted["spec"]["configPatches"]
    lacking = set(rule_names) - set(map(_rule_of, patches))
    for patch in applied["spec"].get("configPatches", ()):
        if _rule_of(patch) in lacking:
            patches.append(patch)
        elif patch.get("patch", {}).get("value", {}).get("typed_config", {}).get(_PEER_CERTIFICATE):
            patches[0]["patch"]["value"]["typed_config"][_PEER_CERTIFICATE] = True
    return wanted


def _rule_of(patch: Object) -> str | None:
    route = patch.get("match", {}).get("routeConfiguration", {}).get("vhost", {}).get("route", {})
    name: str | None = route.get("name")
    return name


def _cluster(host: str, port: int) -> str:
    return f"outbound|{port}||{host}"


def _check_patch(layout: Layout, *, whole: bool) -> Object:
    settings: Object = {
        "@type": f"{EXTENSIONS}.filters.http.ext_authz.v3.ExtAuthz",
        # Without it the route is picked by the headers that the client sent.
        "clear_route_cache": True,
        "validate_mutations": True,
        "grpc_service": {"retry_policy": check_retries(layout.gateway.check_timeout)},
    }
    if any(tenant.spec.certificates for tenant in layout.tenants):
        settings[_PEER_CERTIFICATE] = True
    manager: Object = {"name": _MANAGER}
    if whole:
        target = {
            "cluster_name": _cluster(layout.service_host, layout.grpc_port),
            "authority": layout.service_host,
        }
        settings["grpc_service"] |= {"envoy_grpc": target, "timeout": f"{layout.gateway.check_timeout}s"}
        settings |= {
            "transport_api_version": "V3",
            "failure_mode_allow": False,
            "status_on_error": {"code": "ServiceUnavailable"},
        }
    else:
        manager["subFilter"] = {"name": _EXT_AUTHZ}
    return {
        "applyTo": "HTTP_FILTER",
        "match": {"listener": {"filterChain": {"filter": manager}}},
        "patch": {
            "operation": "INSERT_FIRST" if whole else "MERGE",
            "value": {"name": _EXT_AUTHZ, "typed_config": settings},
        },
    }


def _manager_patch(layout: Layout) -> Object:
    replies = [no_instance_reply(rules.rule_name(layout, rules.INSTANCES), layout.settings.auth_url)]
    if layout.gateway_api:  # which answers 500 for a Service that does not exist
        replies[0]["status_code"] = 503
    if layout.secure:
        replies.append(_misdirected_reply(layout))
    settings = {
        "@type": f"{EXTENSIONS}.filters.network.http_connection_manager.v3.HttpConnectionManager",
        "max_request_headers_kb": REQUEST_HEADERS_KIB,
        "local_reply_config": {"mappers": replies},
    }
    return {
        "applyTo": "NETWORK_FILTER",
        "match": {"listener": {"filterChain": {"filter": {"name": _MANAGER}}}},
        "patch": {"operation": "MERGE", "value": {"name": _MANAGER, "typed_config": settings}},
    }


def _misdirected_reply(layout: Layout) -> Object:
    """A browser reuses a connection for every host that its certificate names, but the connection has the
    routes of one server. After 421, the browser opens a connection for the other host."""
    no_module = rules.rule_name(layout, rules.NO_MODULE)
    expression = (
        "connection.requested_server_name != ''"
        " && !request.host.startsWith(connection.requested_server_name)"
        " && (response.code_details == 'route_not_found'"
        f" || response.code_details == 'direct_response' && xds.route_name == '{no_module}')"
    )
    return {"filter": when(expression), "status_code": 421}


def _route_patches(layout: Layout) -> Iterator[Object]:
    # The catalogue's modules count too, so that the first tenant to enable one changes nothing here.
    catalogue = layout.settings.modules
    limits = {rules.USUAL_STREAM_LIMIT, *rules.stream_limits(catalogue)}
    shapes = {rules.InstanceShape.usual(module) for module in catalogue.values() if module.per_user}
    for tenant in layout.tenants:
        limits |= rules.stream_limits(tenant.spec.modules)
        shapes |= rules.instance_shapes(tenant)

    for seconds in sorted(limits):
        yield _route_patch(rules.stream_rule_name(layout, seconds), {"route": _stream_limit(seconds)})
    for shape in sorted(shapes):
        picker = {"inline_cluster_specifier_plugin": _instance_picker(layout, shape)}
        yield _route_patch(shape.rule_name(layout), {"route": picker | _stream_limit(shape.seconds)})

    if layout.secure:
        # Such a route leads to no application, and a login must not start on plain HTTP.
        unchecked = {"@type": f"{EXTENSIONS}.filters.http.ext_authz.v3.ExtAuthzPerRoute", "disabled": True}
        change = {"typed_per_filter_config": {_EXT_AUTHZ: unchecked}}
        yield _route_patch(rules.rule_name(layout, rules.TO_HTTPS), change)
    if layout.gateway_api:
        # The Gateway API has no direct response. A rule with no backend gives 500.
        for purpose, (status, text) in rules.ANSWERS.items():
            answer = {"direct_response": {"status": status, "body": {"inline_string": text}}}
            yield _route_patch(rules.rule_name(layout, purpose), answer)


def _stream_limit(seconds: int) -> Object:
    """A WebSocket is checked only at its handshake, so nothing else ends it after a revocation."""
    return {"max_stream_duration": {"max_stream_duration": f"{seconds}s"}}


def _instance_picker(layout: Layout, shape: rules.InstanceShape) -> Object:
    """One route for all of a module's users. With `routing: path` too, since the check has made sure that
    the first segment is the slug."""
    cluster = _cluster(layout.host_of("%s", shape.namespace.replace("*", "%s")), shape.port)
    script = {
        "@type": f"{EXTENSIONS}.router.cluster_specifiers.lua.v3.LuaConfig",
        "source_code": {"inline_string": _PICK_INSTANCE.format(cluster=cluster)},
        "default_cluster": "no-such-instance",
    }
    return {"extension": {"name": "envoy.router.cluster_specifier_plugin.lua", "typed_config": script}}


def _route_patch(route_name: str, change: Object) -> Object:
    return {
        "applyTo": "HTTP_ROUTE",
        "match": {"routeConfiguration": {"vhost": {"route": {"name": route_name}}}},
        "patch": {"operation": "MERGE", "value": change},
    }
