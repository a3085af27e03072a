"""The listeners: TLS, the filter that asks the check, and the access log."""

from urllib.parse import urlsplit

from envoy_data_plane.envoy.extensions.access_loggers.stream.v3 import StdoutAccessLog
from envoy_data_plane.envoy.extensions.filters.http.dynamic_forward_proxy.v3 import FilterConfig
from envoy_data_plane.envoy.extensions.filters.http.ext_authz.v3 import ExtAuthz
from envoy_data_plane.envoy.extensions.filters.http.router.v3 import Router
from envoy_data_plane.envoy.extensions.filters.http.set_filter_state.v3 import Config as SetFilterState
from envoy_data_plane.envoy.extensions.filters.network.http_connection_manager.v3 import HttpConnectionManager
from envoy_data_plane.envoy.extensions.transport_sockets.tls.v3 import DownstreamTlsContext

from extauthz.config.schema.envoy import EnvoyTls
from extauthz.config.schema.settings import Settings
from extauthz.deploy.envoy import clusters
from extauthz.deploy.envoy.api import Fields, extension, socket_address
from extauthz.deploy.envoy.routes import CHECK_FILTER, INSTANCE_NAME_FILTER, INSTANCE_ROUTE, Routing
from extauthz.deploy.gateway_parts import REQUEST_HEADERS_KIB, check_retries, no_instance_reply
from extauthz.deploy.layout import public_ports
from extauthz.policy.http import hosts

_LOG_FORMAT = {
    "time": "%START_TIME%",
    "requestId": "%REQ(x-request-id)%",
    "client": "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%",
    "method": "%REQ(:method)%",
    "host": "%REQ(:authority)%",
    "path": "%PATH(NQ:PATH)%",  # with no query, where codes and tickets travel
    "status": "%RESPONSE_CODE%",
    "details": "%RESPONSE_CODE_DETAILS%",
    "milliseconds": "%DURATION%",
    "upstream": "%UPSTREAM_HOST%",
    **{key: f"%DYNAMIC_METADATA({CHECK_FILTER}:{key})%" for key in ("reason", "tenant", "module", "user")},
}


def listener(settings: Settings, routing: Routing) -> Fields:
    envoy = settings.envoy
    address = envoy.address or ("127.0.0.1" if hosts.is_loopback(settings.domain) else "0.0.0.0")
    ports = [envoy.port] if envoy.port else dict.fromkeys(public_ports(settings))
    first, *others = (socket_address(address, port) for port in ports)
    chain: Fields = {"filters": [_connection_manager(settings, routing)]}
    if envoy.tls:
        chain["transport_socket"] = _tls(envoy.tls)
    more = {"additional_addresses": [{"address": other} for other in others]} if others else {}
    return {"name": "gateway", "address": first, **more, "filter_chains": [chain]}


def _connection_manager(settings: Settings, routing: Routing) -> Fields:
    # Behind a load balancer that ends TLS, Envoy itself would tell applications "http".
    scheme = {"key": "x-forwarded-proto", "value": urlsplit(settings.auth_url).scheme}
    log = extension("envoy.access_loggers.stdout", StdoutAccessLog, log_format={"json_format": _LOG_FORMAT})
    return extension(
        "envoy.filters.network.http_connection_manager",
        HttpConnectionManager,
        stat_prefix="gateway",
        use_remote_address=True,  # an edge proxy: clients' x-envoy-* headers and request ids are dropped
        normalize_path=True,
        strip_trailing_host_dot=True,
        max_request_headers_kb=REQUEST_HEADERS_KIB,
        request_headers_timeout="60s",
        upgrade_configs=[{"upgrade_type": "websocket"}],
        access_log=[log] if settings.envoy.access_log else [],
        http_filters=_filters(settings, routing),
        local_reply_config={"mappers": [no_instance_reply(INSTANCE_ROUTE, settings.auth_url)]},
        route_config={
            "name": "gateway",
            "ignore_port_in_host_matching": True,
            "request_headers_to_add": [{"header": scheme, "append_action": "OVERWRITE_IF_EXISTS_OR_ADD"}],
            "virtual_hosts": routing.virtual_hosts,
        },
        **_client_certificate_header(settings),
    )


def _client_certificate_header(settings: Settings) -> Fields:
    """Either way, a client's own x-forwarded-client-cert is dropped."""
    if not settings.trust_forwarded_client_cert:
        return {"forward_client_cert_details": "SANITIZE"}
    return {
        "forward_client_cert_details": "SANITIZE_SET",
        "set_current_client_cert_details": {"cert": True, "chain": True},
    }


def _filters(settings: Settings, routing: Routing) -> list[Fields]:
    envoy = settings.envoy
    asks_for_certificates = bool(envoy.tls and envoy.tls.client_ca_file)
    check = extension(
        CHECK_FILTER,
        ExtAuthz,
        transport_api_version="V3",
        grpc_service={
            "envoy_grpc": {"cluster_name": clusters.CHECK},
            "timeout": f"{settings.gateway.check_timeout}s",
            "retry_policy": check_retries(settings.gateway.check_timeout),
        },
        status_on_error={"code": "ServiceUnavailable"},
        clear_route_cache=True,  # or the client's own X-User-Slug would pick the route
        validate_mutations=True,
        include_peer_certificate=asks_for_certificates and not settings.trust_forwarded_client_cert,
    )
    lookup = [
        extension(INSTANCE_NAME_FILTER, SetFilterState),
        extension(
            "envoy.filters.http.dynamic_forward_proxy",
            FilterConfig,
            dns_cache_config=clusters.instance_dns_cache(envoy),
            allow_dynamic_host_from_filter_state=True,
        ),
    ]
    router = extension("envoy.filters.http.router", Router, suppress_envoy_headers=True)
    return [check, *(lookup if routing.looks_up_instances else ()), router]


def _tls(tls: EnvoyTls) -> Fields:
    context: Fields = {
        "alpn_protocols": ["h2", "http/1.1"],
        "tls_certificates": [
            {"certificate_chain": {"filename": each.cert_file}, "private_key": {"filename": each.key_file}}
            for each in tls.certificates
        ],
    }
    if tls.client_ca_file:
        context["validation_context"] = {"trusted_ca": {"filename": tls.client_ca_file}}
    return extension("envoy.transport_sockets.tls", DownstreamTlsContext, common_tls_context=context)
