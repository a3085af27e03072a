"""Which host goes where. Every host has a catch-all route, since Envoy asks only when a route matches."""

from envoy_data_plane.envoy.extensions.filters.http.set_filter_state.v3 import Config as SetFilterState

from extauthz.config.schema.envoy import split_endpoint
from extauthz.config.schema.modules import ModuleSpec
from extauthz.config.snapshot import Snapshot, Tenant
from extauthz.deploy.envoy import clusters
from extauthz.deploy.envoy.api import Fields, typed
from extauthz.deploy.gateway_parts import OUT_OF_DATE_TEXT, retry_elsewhere

CHECK_FILTER = "envoy.filters.http.ext_authz"
INSTANCE_NAME_FILTER = "envoy.filters.http.set_filter_state"
INSTANCE_ROUTE = "instance"

_SLUG = "x-user-slug"
_EVERYTHING = {"prefix": "/"}


class Routing:
    """The virtual hosts, and the clusters that they name."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._envoy = snapshot.settings.envoy
        self._cluster_domain = snapshot.settings.gateway.cluster_domain
        self._fixed_instances = {
            (tenant.lower(), module.lower()): slugs
            for tenant, modules in self._envoy.instances.items()
            for module, slugs in modules.items()
        }
        self.virtual_hosts: list[Fields] = []
        self.clusters = clusters.service_clusters(snapshot.settings)
        self.looks_up_instances = False

        self._short_routes: dict[str, list[Fields]] = {
            each: [] for each in snapshot.settings.short_hosts.values()
        }
        self._add_auth_host(snapshot.auth_host)
        for _, tenant in sorted(snapshot.tenants.items()):
            for name in sorted(tenant.spec.modules):
                self._add_module(tenant, name)
        for host, module in sorted(snapshot.settings.short_hosts.items()):
            routes = [*self._short_routes[module], _answer(_EVERYTHING, 503, OUT_OF_DATE_TEXT)]
            self._add_host(f"short/{module}", [host], routes)
        for host, endpoint in sorted(self._envoy.unmanaged_upstreams.items()):
            name = self._add_cluster(f"unmanaged/{host}", split_endpoint(endpoint))
            self._add_host(name, [host], [_route(_EVERYTHING, {"cluster": name, "timeout": "0s"})])
        # The check explains an unknown host. Whatever it lets through here goes nowhere.
        self._add_host("unknown", ["*"], [_answer(_EVERYTHING, 404, "Nothing is routed at this address.")])
        if self.looks_up_instances:
            self.clusters.append(clusters.instance_cluster(self._envoy))

    def _add_host(self, name: str, domains: list[str], routes: list[Fields]) -> None:
        self.virtual_hosts.append({"name": name, "domains": domains, "routes": routes})

    def _add_cluster(self, name: str, endpoint: clusters.Endpoint) -> str:
        self.clusters.append(clusters.cluster(name, [endpoint], self._envoy))
        return name

    def _add_auth_host(self, host: str) -> None:
        retries = retry_elsewhere("connect-failure,reset")
        action = {"cluster": clusters.WEB, "timeout": "60s", "retry_policy": retries}
        # The service streams the console's exports, and limits their time itself.
        exports = _route({"safe_regex": {"regex": r"/(console|api)/.*\.csv"}}, action | {"timeout": "0s"})
        self._add_host("auth", [host], [exports, _route(_EVERYTHING, action)])

    def _add_module(self, tenant: Tenant, written: str) -> None:
        module, spec = written.lower(), tenant.spec.modules[written]
        own = self._qualified(spec.upstream.service or module, tenant), spec.upstream.port
        name = self._add_cluster(f"app/{tenant.id}/{module}", own)
        routes = self._instance_routes(tenant, module, spec) if spec.per_user else []
        routes = [{"name": INSTANCE_ROUTE, **route} for route in routes]
        routes.append(_route(_EVERYTHING, _forward(name, spec)))
        # The service reloads and these routes do not. A host that has since gone to another tenant, or
        # to unmanagedHosts, must not lead here; so the check has to name this very tenant and module.
        judged = {"dynamic_metadata": [_check_said("tenant", tenant.id), _check_said("module", module)]}
        routes = [route | {"match": route["match"] | judged} for route in routes]
        if module in self._short_routes:
            self._short_routes[module] += routes
        routes.append(_answer(_EVERYTHING, 503, OUT_OF_DATE_TEXT))
        self._add_host(name, [site.host for site in tenant.sites if site.module.id == module], routes)

    def _instance_routes(self, tenant: Tenant, module: str, spec: ModuleSpec) -> list[Fields]:
        """Matched after the check has set or removed the slug. Under `routing: path` it has also
        made sure that the path starts with that slug, so the header serves for both kinds."""
        any_slug = _slug_match(present_match=True)
        fixed = self._fixed_instances.get((tenant.id, module))
        if fixed is not None:
            routes = []
            for slug, endpoint in sorted(fixed.items()):
                name = self._add_cluster(f"instance/{tenant.id}/{module}/{slug}", split_endpoint(endpoint))
                routes.append(_route(_slug_match(string_match={"exact": slug}), _forward(name, spec)))
            # With no endpoint there, Envoy gives the same page as for a name that is not in DNS.
            nobody = clusters.cluster(f"no-instance/{tenant.id}/{module}", [], self._envoy)
            self.clusters.append(nobody)
            return [*routes, _route(any_slug, _forward(nobody["name"], spec))]

        self.looks_up_instances = True
        # Filter state names the upstream, which leaves the Host header as the application expects it.
        target = [
            _state("envoy.upstream.dynamic_host", self._qualified(f"{module}-%REQ({_SLUG})%", tenant)),
            _state("envoy.upstream.dynamic_port", str(spec.upstream.port)),
        ]
        route = _route(any_slug, _forward(clusters.INSTANCES, spec))
        route["typed_per_filter_config"] = {
            INSTANCE_NAME_FILTER: typed(SetFilterState, on_request_headers=target)
        }
        return [route]

    def _qualified(self, service: str, tenant: Tenant) -> str:
        if "." not in service and service != "localhost":
            service = f"{service}.{tenant.namespace}.svc"
        return f"{service}.{self._cluster_domain}" if service.endswith(".svc") else service


def _check_said(key: str, value: str) -> Fields:
    return {"filter": CHECK_FILTER, "path": [{"key": key}], "value": {"string_match": {"exact": value}}}


def _slug_match(**condition: object) -> Fields:
    return {**_EVERYTHING, "headers": [{"name": _SLUG, **condition}]}


def _route(match: Fields, action: Fields) -> Fields:
    return {"match": match, "route": action}


def _answer(match: Fields, status: int, text: str) -> Fields:
    return {"match": match, "direct_response": {"status": status, "body": {"inline_string": text}}}


def _forward(cluster: str, spec: ModuleSpec) -> Fields:
    """A stream is checked once, so only its maximum duration ends it after a revocation."""
    limit = {"max_stream_duration": f"{spec.max_stream_duration}s"}
    return {"cluster": cluster, "timeout": "0s", "idle_timeout": "0s", "max_stream_duration": limit}


def _state(key: str, value: str) -> Fields:
    return {"object_key": key, "format_string": {"text_format_source": {"inline_string": value}}}
