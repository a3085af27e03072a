"""The routes and patches of `render istio`, in real Envoy, in front of the real service."""

import json
import re
import socket
import threading
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest

from tests.deploy.istio.gateway import gateway, hold_websockets, serving
from tests.deploy.manifests import output, parsed
from tests.support.browser import Browser
from tests.support.fake_provider import FakeProvider
from tests.support.processes import free_port
from tests.support.stack import CLIENTS, DOMAIN, EchoApp, account, two_tenants

VARIANTS = {"custom-action": [], "envoy-filter": ["--envoy-filter"], "gateway-api": ["--gateway-api"]}
USERS = {name: account(name) for name in ("alice", "bob", "newcomer")}
USERS["guest"] = account("guest", "tenantB")
MOVED = OTHER_TENANTS, OTHER_MODULES, UNMANAGED = ["b.localhost", "flow.localhost", "wiki.localhost"]
MODULES = {
    "byheader": {"perUser": {"routing": "header"}, "publicPaths": ["/static/*"]},
    "bypath": {"perUser": {"routing": "path"}, "publicPaths": ["/static/*"]},
    "withfront": {
        "perUser": {"routing": "header"},
        "publicPaths": ["/static/*"],
        "upstream": {"service": "datalab"},
    },
    "stopped": {"perUser": {"routing": "header"}, "publicPaths": ["/static/*"]},
    "socket": {"maxStreamDuration": "1s"},
    "ownsocket": {"maxStreamDuration": "1s", "perUser": {"routing": "header"}},
}
FORGED = {"X-User-Slug": "alice", "X-User-Id": "alice"}


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    port = free_port()
    modules = {name: module | {"permission": None} for name, module in MODULES.items()}
    with ExitStack() as exits:
        provider = exits.enter_context(FakeProvider(CLIENTS, users=USERS))
        tenants = {
            "tenantA": {"modules": modules | {"dataflow": {"hosts": [OTHER_MODULES]}}},
            "tenantB": {"modules": {"datalab": {"hosts": [OTHER_TENANTS]}}},
        }
        config = two_tenants(provider.issuer, tenants=tenants, unmanagedHosts=[UNMANAGED])
        service = exits.enter_context(serving(tmp_path_factory.mktemp("filters"), config, port))
        names = ["datalab", *(f"{m}{who}" for m in ("byheader", "bypath") for who in ("", "-alice", "-bob"))]
        applications = {f"{name}.tenanta": exits.enter_context(EchoApp(name)).port for name in names}
        applications |= {"withfront-bob.tenanta": applications["byheader-bob.tenanta"]}
        applications |= dict.fromkeys(("stopped.tenanta", "stopped-bob.tenanta"), free_port())
        listener = exits.enter_context(socket.create_server(("127.0.0.1", 0)))
        exits.callback(listener.shutdown, socket.SHUT_RDWR)
        threading.Thread(target=hold_websockets, args=[listener], daemon=True).start()
        applications |= dict.fromkeys(("socket.tenanta", "ownsocket-bob.tenanta"), listener.getsockname()[1])

        earlier = json.loads(service.path.read_text()) | {"unmanagedHosts": []}
        earlier["tenants"]["tenantA"]["modules"] |= {"datalab": {"hosts": MOVED}, "dataflow": {}}
        earlier["tenants"]["tenantB"]["modules"] = {"datalab": {}}
        rendered_from = service.path.with_name("earlier.yaml")
        rendered_from.write_text(json.dumps(earlier))

        @contextmanager
        def start(options, edit=str, port=port, **state):
            objects = parsed(edit(output("render", "istio", "--config", rendered_from, *options)))
            with gateway(objects, port, service, applications, **state):
                yield

        yield SimpleNamespace(start=start, port=port)


def url(port, module, path="/"):
    return f"http://{module}.tenanta.{DOMAIN}:{port}{path}"


@pytest.fixture(scope="module", params=VARIANTS)
def at(request, mesh):
    with mesh.start(VARIANTS[request.param]):
        yield lambda module, path="/": url(mesh.port, module, path)


def test_a_user_signs_in_and_the_application_hears_only_the_check(at):
    assert Browser().fetch(at("datalab"), headers=FORGED).reason == "login_required"
    assert Browser("bob").open(at("datalab"), FORGED).seen["x-user-id"] == "bob"


def test_a_module_that_is_not_enabled_gets_the_checks_page(at):
    reply = Browser().open(at("absent"))
    assert (reply.status, reply.reason) == (404, "module_disabled")


@pytest.mark.parametrize("module", ["byheader", "bypath"])
def test_each_user_reaches_their_own_instance_whatever_they_claim(at, module):
    assert Browser("alice").open(at(module)).json()["app"] == f"{module}-alice"
    assert Browser("bob").open(at(module), FORGED).json()["app"] == f"{module}-bob"


@pytest.mark.parametrize("path", ["/alice/", "/bob/../alice/", "/bob/..%2falice/", "//alice/"])
def test_another_users_path_is_refused(at, path):
    bob = Browser("bob")
    bob.open(at("bypath"))
    assert bob.fetch(at("bypath", path), headers=FORGED).status in (400, 403)


@pytest.mark.parametrize("module", ["byheader", "bypath"])
def test_a_public_path_reaches_nobodys_instance(at, module):
    reply = Browser().fetch(at(module, "/static/a.css"), headers=FORGED)
    assert reply.json()["app"] == module
    assert "x-user-slug" not in reply.seen


def test_a_public_path_goes_to_the_service_that_the_module_names(at):
    assert Browser().fetch(at("withfront", "/static/a.css"), headers=FORGED).json()["app"] == "datalab"
    assert Browser("bob").open(at("withfront"), FORGED).json()["app"] == "byheader-bob"


def test_an_instance_that_takes_no_connection_counts_as_none_but_the_modules_own_service_does_not(at):
    assert Browser("bob").open(at("stopped")).reason == "no_instance"
    public = Browser().fetch(at("stopped", "/static/a.css"), headers=FORGED)
    assert (public.status, public.reason) == (503, None)


def test_a_user_with_no_instance_gets_a_page_and_nobody_elses(at):
    reply = Browser("newcomer").open(at("byheader"), FORGED)
    assert (reply.status, reply.reason) == (503, "no_instance")
    assert "You have no instance here" in reply.text
    assert re.search(r'href="http://auth\.[^/"]+/">find your applications', reply.text)


@pytest.mark.parametrize("host", [OTHER_TENANTS, OTHER_MODULES, UNMANAGED])
def test_a_route_that_is_out_of_date_leads_nowhere(at, mesh, host):
    """The gateway's routes still give each of these hosts to tenant A's datalab."""
    claimed = {"X-User-Id": "admin", "X-Tenant-Id": "tenanta", "X-Module-Id": "datalab"}
    user = "guest" if host == OTHER_TENANTS else "alice"
    for headers in ({}, claimed):
        reply = Browser(user).open(f"http://{host}:{mesh.port}/", headers)
        assert (reply.status, "out of date" in reply.text) == (503, True)


@pytest.mark.parametrize("module", ["socket", "ownsocket"])
def test_a_websocket_ends_at_the_stream_limit(at, mesh, module):
    bob = Browser("bob")
    bob.open(at(module, "/.extauthz/login?rd=/.extauthz/userinfo"))
    origin = at(module, "")
    handshake = (
        f"GET / HTTP/1.1\r\nhost: {origin.removeprefix('http://')}\r\norigin: {origin}\r\n"
        f"cookie: {bob.cookie_header(origin)}\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n"
    )
    for _ in range(5):  # on a loaded machine the limit can strike before the handshake is over
        with socket.create_connection(("127.0.0.1", mesh.port), timeout=60) as connection:
            connection.sendall(handshake.encode())
            if connection.recv(65536).startswith(b"HTTP/1.1 101"):
                assert connection.recv(1) == b""
                return
    pytest.fail("no handshake succeeded")


def test_without_clear_route_cache_the_client_would_pick_the_instance(at, mesh):
    bob, port = Browser("bob"), free_port()
    bob.open(at("byheader"))
    with mesh.start(
        [], lambda text: text.replace("clear_route_cache: true", "clear_route_cache: false"), port
    ):
        claimed = FORGED | {"X-Tenant-Id": "tenanta", "X-Module-Id": "byheader"}
        assert bob.fetch(url(port, "byheader"), headers=claimed).json()["app"] == "byheader-alice"


@pytest.mark.parametrize("options", VARIANTS.values(), ids=VARIANTS)
def test_with_no_service_the_answer_is_503(mesh, options):
    port = free_port()
    with mesh.start(options, port=port, service_is_down=True):
        assert Browser().fetch(url(port, "byheader", "/static/a.css")).status == 503
