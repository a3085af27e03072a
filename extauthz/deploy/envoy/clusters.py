"""Where Envoy sends things: the check, the auth host's pages, applications and per-user instances."""

from collections.abc import Sequence

from envoy_data_plane.envoy.extensions.clusters.dynamic_forward_proxy.v3 import ClusterConfig
from envoy_data_plane.envoy.extensions.network.dns_resolver.cares.v3 import CaresDnsResolverConfig
from envoy_data_plane.envoy.extensions.upstreams.http.v3 import HttpProtocolOptions

from extauthz.config.schema.envoy import EnvoySettings, is_ip, split_endpoint
from extauthz.config.schema.fields import split_address
from extauthz.config.schema.settings import Settings
from extauthz.deploy.envoy.api import Fields, extension, socket_address, typed
from extauthz.deploy.gateway_parts import CHECKS_PER_CONNECTION

CHECK = "extauthz-check"
WEB = "extauthz-web"
INSTANCES = "instances"

Endpoint = tuple[str, int]

# Envoy's own limits, 1,024 requests and 3 retries at once, would turn a burst or a restart into 503s.
_LIMITS = ("max_connections", "max_pending_requests", "max_requests", "max_retries")
_COMMON = {"connect_timeout": "3s", "circuit_breakers": {"thresholds": [dict.fromkeys(_LIMITS, 32_768)]}}
_HEALTH_CHECK = {
    "grpc_health_check": {},
    "timeout": "2s",
    "interval": "1s",
    "no_traffic_interval": "1s",
    "unhealthy_threshold": 1,
    "healthy_threshold": 1,
}


def cluster(name: str, endpoints: Sequence[Endpoint], envoy: EnvoySettings) -> Fields:
    members = [{"endpoint": {"address": socket_address(*endpoint)}} for endpoint in endpoints]
    fixed = all(host == "localhost" or is_ip(host) for host, _ in endpoints)
    discovery = {"type": "STATIC"} if fixed else {"type": "STRICT_DNS", **_dns(envoy)}
    assignment = {"cluster_name": name, "endpoints": [{"lb_endpoints": members}]}
    return {"name": name, **discovery, "load_assignment": assignment, **_COMMON}


def service_clusters(settings: Settings) -> list[Fields]:
    envoy = settings.envoy
    grpc = [split_endpoint(each.grpc) for each in envoy.replicas] or [_local(settings.listen.grpc)]
    web = [split_endpoint(each.web) for each in envoy.replicas] or [_local(settings.listen.web)]
    check = cluster(CHECK, grpc, envoy)
    check["typed_extension_protocol_options"] = {
        "envoy.extensions.upstreams.http.v3.HttpProtocolOptions": typed(
            HttpProtocolOptions,
            common_http_protocol_options={"max_requests_per_connection": CHECKS_PER_CONNECTION},
            explicit_http_config={"http2_protocol_options": {}},
        )
    }
    if envoy.replicas:
        check["health_checks"] = [_HEALTH_CHECK]
    return [check, cluster(WEB, web, envoy)]


def instance_cluster(envoy: EnvoySettings) -> Fields:
    """One cluster for every user's instance, each looked up in DNS when it is first wanted."""
    cache = instance_dns_cache(envoy)
    kind = extension("envoy.clusters.dynamic_forward_proxy", ClusterConfig, dns_cache_config=cache)
    return {"name": INSTANCES, "lb_policy": "CLUSTER_PROVIDED", "cluster_type": kind, **_COMMON}


def instance_dns_cache(envoy: EnvoySettings) -> Fields:
    return {
        "name": INSTANCES,
        "max_hosts": 100_000,
        # A name that is missing now may belong to an instance that is just being made. Envoy would
        # remember that for a minute.
        "dns_refresh_rate": "2s",
        "dns_min_refresh_rate": "2s",
        "dns_failure_refresh_rate": {"base_interval": "1s", "max_interval": "5s"},
        **_dns(envoy),
    }


def _dns(envoy: EnvoySettings) -> Fields:
    fields: Fields = {"dns_lookup_family": "V4_PREFERRED"}
    if envoy.resolvers:
        fields["typed_dns_resolver_config"] = extension(
            "envoy.network.dns_resolver.cares",
            CaresDnsResolverConfig,
            resolvers=[socket_address(*split_address(each)) for each in envoy.resolvers],
        )
    return fields


def _local(listen_address: str) -> Endpoint:
    host, port = split_address(listen_address)
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port
