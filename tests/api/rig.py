"""The scripted service as a process, clients for it, and an Envoy in front of it."""

import contextlib
import http.client
import json
import sys
import threading
from collections import Counter

import grpc

from extauthz.api.grpc.wire import authorization_pb2 as wire
from tests.support.processes import Process, free_port
from tests.support.real.envoy import start_envoy
from tests.support.tools import ROOT

ENGINES = ["fast", "grpcio"]
CHECK = "/envoy.service.auth.v3.Authorization/Check"


class Server(Process):
    def __init__(self, folder, engine="fast", workers=1, ports=None, drain_seconds=0, shared=True, before=()):
        self.folder = folder
        self.ports = {name: free_port() for name in ("web", "grpc", "admin")} | (ports or {})
        self.config = {"listen": {name: f"127.0.0.1:{port}" for name, port in self.ports.items()}}
        self.temporary = folder / "t"
        self.temporary.mkdir(parents=True)
        self.configure(shared=shared, ready=True, label="first")
        self.workers = workers
        command = [sys.executable, "-m", "tests.api.scripted", folder / "config.json", workers, engine]
        env = {"EXTAUTHZ_DRAIN_SECONDS": str(drain_seconds), "TMPDIR": str(self.temporary)}
        super().__init__([*before, *command], folder / "log", env | {"PYTHONPATH": str(ROOT)})

    def configure(self, **changes):
        self.config |= changes
        (self.folder / "next.json").write_text(json.dumps(self.config))
        (self.folder / "next.json").replace(self.folder / "config.json")

    def events(self, name):
        lines = [line for line in self.output().split("\n")[:-1] if line.startswith("{")]
        return [event for event in map(json.loads, lines) if event["event"] == name]

    def started(self):
        self.wait_until(lambda: len(self.events("serving")) >= self.workers, "serving")
        return self

    def channel(self):
        return grpc.insecure_channel(
            f"127.0.0.1:{self.ports['grpc']}", [("grpc.use_local_subchannel_pool", 1)]
        )

    def admin(self, path):
        return fetch(self.ports["admin"], path)


def check_message(path):
    message = wire.CheckRequest()
    message.attributes.request.http.MergeFrom(wire.HttpRequest(method="GET", host="a.test", path=path))
    return message.SerializeToString()


def fetch(port, target, headers=(), method="GET", body=b""):
    """One HTTP/1.1 request, sent as written. The response has its body in `text`."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        own_host = any(name == "Host" for name, _ in headers)
        connection.putrequest(method, target, skip_host=own_host, skip_accept_encoding=True)
        for name, value in [*headers, *([("Content-Length", len(body))] if body else [])]:
            connection.putheader(name, value)
        connection.endheaders(body or None)
        response = connection.getresponse()
        response.text = response.read().decode()
        return response


@contextlib.contextmanager
def traffic(port, path, clients=8):
    """Steady requests for as long as the block lasts. Gives a function that counts (status, body)."""
    answers, done = [], threading.Event()

    def client():
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            while not done.is_set():
                try:
                    connection.request("GET", path)
                    response = connection.getresponse()
                    answers.append((response.status, response.read().decode()))
                except (OSError, http.client.HTTPException) as error:
                    answers.append((0, repr(error)))
                    return

    threads = [threading.Thread(target=client) for _ in range(clients)]
    for thread in threads:
        thread.start()
    try:
        yield lambda: Counter(answers[:])
    finally:
        done.set()
        for thread in threads:
            thread.join()


def _address(port):
    return {"socket_address": {"address": "127.0.0.1", "port_value": port}}


def _typed(name, type_name, **fields):
    return {
        "name": name,
        "typed_config": {"@type": f"type.googleapis.com/envoy.extensions.{type_name}", **fields},
    }


def _cluster(name, ports, **fields):
    endpoints = [{"lb_endpoints": [{"endpoint": {"address": _address(port)}} for port in ports]}]
    assignment = {"cluster_name": name, "endpoints": endpoints}
    return {"name": name, "connect_timeout": "30s", "load_assignment": assignment, **fields}


def _listener(port, route, connection_manager=None, timeout="30s", **ext_authz):
    service = {"envoy_grpc": {"cluster_name": "check"}, "timeout": timeout}
    metadata = "metadata %REQ(:path)% %DYNAMIC_METADATA(envoy.filters.http.ext_authz)%\n"
    log_format = {"text_format_source": {"inline_string": metadata}}
    routes = [{"match": {"prefix": "/"}, **route}]
    manager = _typed(
        "envoy.filters.network.http_connection_manager",
        "filters.network.http_connection_manager.v3.HttpConnectionManager",
        stat_prefix="test",
        route_config={"virtual_hosts": [{"name": "all", "domains": ["*"], "routes": routes}]},
        access_log=[_typed("log", "access_loggers.stream.v3.StdoutAccessLog", log_format=log_format)],
        http_filters=[
            _typed(
                "envoy.filters.http.ext_authz",
                "filters.http.ext_authz.v3.ExtAuthz",
                grpc_service=service,
                **ext_authz,
            ),
            _typed("envoy.filters.http.router", "filters.http.router.v3.Router"),
        ],
        **connection_manager or {},
    )
    return {"address": _address(port), "filter_chains": [{"filters": [manager]}]}


def envoy_before(
    folder, check_ports, app_port=None, variants=None, health_checks=False, checks_per_connection=None
):
    """Envoy with one listener for each variant of the filter's settings; their ports are in `ports`."""
    variants = variants or {"plain": {}}
    ports = {name: free_port() for name in variants}
    http2 = _typed(
        "",
        "upstreams.http.v3.HttpProtocolOptions",
        explicit_http_config={"http2_protocol_options": {}},
        # The rendered configurations renew connections too, which is what spreads checks over workers.
        common_http_protocol_options={"max_requests_per_connection": checks_per_connection},
    )
    options = {"envoy.extensions.upstreams.http.v3.HttpProtocolOptions": http2["typed_config"]}
    clusters = [_cluster("check", check_ports, typed_extension_protocol_options=options)]
    if health_checks:
        timing = {"timeout": "10s", "interval": "0.1s", "no_traffic_interval": "0.1s"}
        thresholds = {"healthy_threshold": 1, "unhealthy_threshold": 1}
        clusters[0]["health_checks"] = [{**timing, **thresholds, "grpc_health_check": {}}]
    route = {"direct_response": {"status": 204}}
    if app_port:
        route = {"route": {"cluster": "app"}}
        clusters.append(_cluster("app", [app_port]))
    listeners = [_listener(ports[name], route, **settings) for name, settings in variants.items()]
    envoy = start_envoy({"static_resources": {"listeners": listeners, "clusters": clusters}}, folder)
    envoy.ports = ports
    return envoy
