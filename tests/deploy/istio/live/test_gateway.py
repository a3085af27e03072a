"""What `render istio` prints, in each variant, as a real istiod turns it into Envoy's configuration."""

import base64
import hashlib
import socket
import ssl
import threading
from contextlib import suppress

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from playwright.sync_api import sync_playwright

from tests.deploy.istio.live.platform import CUSTOM, UNMANAGED, USERS, url
from tests.support.istiod import LABELS, ROOT_NAMESPACE, resource, service_objects
from tests.support.stack import DOMAIN, EchoApp
from tests.support.tools import program

NETWORKING = "networking.istio.io/v1"
FORGED = {"X-User-Id": "admin", "X-User-Slug": "alice", "X-Tenant-Id": "tenanta", "X-Module-Id": "dataflow"}
CHALLENGE = "/.well-known/acme-challenge/LoqXcYV8q5ONbJQxbmR7SCTNo3tiAXDfowyjxAjEuX0"


def fingerprint(pair):
    key = x509.load_pem_x509_certificate(pair.pem.encode()).public_key()
    return base64.b64encode(
        hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).digest()
    )


@pytest.fixture(scope="module")
def chromium(running):
    """It trusts the two certificates, since it would never reuse a connection whose certificate it doubts."""
    ports = ", ".join(f"MAP *.localhost:{port} 127.0.0.1:{at}" for port, at in running.gateway.ports.items())
    trusted = b",".join(map(fingerprint, (running.common, running.custom))).decode()
    arguments = [
        f"--host-resolver-rules={ports}, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        f"--ignore-certificate-errors-spki-list={trusted}",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=arguments)


@pytest.fixture
def page(chromium):
    with chromium.new_context() as context:
        context.set_default_timeout(90_000)
        yield context.new_page()


def seen(page, address):
    """What the application received, once the browser has been through any login."""
    page.goto(address)
    page.get_by_text('"headers"').wait_for()
    return page.evaluate("JSON.parse(document.querySelector('pre').innerText)")


def test_a_browser_signs_in_once_uses_each_application_and_signs_out(platform, page):
    platform.provider.claims, logins = USERS["alice"], platform.provider.calls["token"]
    first = seen(page, url("datalab.tenanta", "/tree?a=1#cell", scheme="http"))
    assert (first["app"], first["headers"]["x-user-id"]) == ("datalab.tenanta", "alice")
    assert page.url == url("datalab.tenanta", "/tree?a=1#cell")
    assert seen(page, url(CUSTOM))["app"] == "dataflow.tenanta"
    assert seen(page, url("studio.tenanta"))["app"] == "studio-alice.tenanta"
    assert platform.provider.calls["token"] == logins + 1

    page.goto(url("datalab.tenanta", "/.extauthz/logout"))
    page.get_by_role("heading", name="signed out").wait_for()
    cookies = "; ".join(f"{each['name']}={each['value']}" for each in page.context.cookies(url(CUSTOM)))
    assert platform.browser().fetch(url(CUSTOM), headers={"cookie": cookies}).status == 401


def test_a_browser_is_refused_by_another_tenant(platform, page):
    platform.provider.claims = USERS["bob"]
    assert seen(page, url("studio.tenantb"))["app"] == "studio-bob.org-tenantb"
    page.goto(url("datalab.tenanta"))
    page.get_by_text("wrong_tenant").wait_for()


def test_a_user_with_no_instance_is_told_so_and_led_on(platform, page):
    platform.provider.claims = USERS["newcomer"]
    assert platform.browser("newcomer").open(url("studio.tenanta")).status == 503
    page.goto(url("studio.tenanta"))
    page.get_by_role("heading", name="You have no instance here").wait_for()
    with (
        EchoApp("new") as new,
        platform.beside(*service_objects("tenanta", "studio-newcomer", {"http": (80, new.port)})),
    ):
        page.get_by_role("link", name="Try again").click()
        page.get_by_text('"app": "new"').wait_for()


def test_a_client_can_choose_neither_its_identity_nor_its_instance(platform):
    assert platform.browser().fetch(url(CUSTOM), headers=FORGED).reason == "login_required"
    with_port = FORGED | {"host": f"{CUSTOM}:443"}
    assert platform.browser().fetch(url(CUSTOM), headers=with_port).reason == "login_required"
    reply = platform.browser("carol").open(url("studio.tenanta"), FORGED)
    assert (reply.json()["app"], reply.seen["x-user-id"]) == ("studio-carol.tenanta", "carol")
    public = platform.browser().fetch(url("studio.tenanta", "/static/a.css"), headers=FORGED)
    assert public.json()["app"] == "studio.tenanta"
    assert platform.browser().open(url("absent.tenanta")).reason == "module_disabled"


def test_a_host_that_has_moved_to_another_tenant_leads_nowhere(platform):
    moved = {
        "tenantA": {"modules": {"dataflow": {"hosts": []}}},
        "tenantB": {"modules": {"datalab": {"hosts": [CUSTOM]}}},
    }
    with platform.service_with({"tenants": moved}):
        bob = platform.browser("bob")
        for headers in ({}, FORGED):
            reply = bob.open(url(CUSTOM), headers)
            assert (reply.status, "out of date" in reply.text) == (503, True)


def test_a_host_that_has_become_unmanaged_leads_nowhere(platform):
    gone = {"tenantA": {"modules": {"dataflow": {"hosts": []}}}}
    with platform.service_with({"tenants": gone, "unmanagedHosts": [CUSTOM]}):
        reply = platform.browser().fetch(url(CUSTOM), headers=FORGED)
        assert (reply.status, "out of date" in reply.text) == (503, True)


@pytest.mark.parametrize("site", ["datalab.tenanta", "absent.tenanta", "auth", CUSTOM])
def test_plain_http_leads_to_https_before_anything_else(platform, site):
    reply = platform.browser().step(url(site, "/a?b=c", scheme="http"), FORGED)
    assert (reply.status, reply.location, reply.set_cookies) == (301, url(site, "/a?b=c"), [])


def solver_route(variant, host=CUSTOM):
    """As cert-manager writes it, with `ingress` or with `gatewayHTTPRoute`."""
    if variant == "gateway-api":
        rule = {
            "matches": [{"path": {"type": "Exact", "value": CHALLENGE}}],
            "backendRefs": [{"name": "solver", "port": 8089}],
        }
        spec = {
            "parentRefs": [{"name": "extauthz", "sectionName": "http"}],
            "hostnames": [host],
            "rules": [rule],
        }
        return resource("gateway.networking.k8s.io/v1", "HTTPRoute", "solver", ROOT_NAMESPACE, spec=spec)
    backend = {"service": {"name": "solver", "port": {"number": 8089}}}
    rule = {"host": host, "http": {"paths": [{"path": CHALLENGE, "pathType": "Exact", "backend": backend}]}}
    ingress = resource("networking.k8s.io/v1", "Ingress", "solver", ROOT_NAMESPACE, spec={"rules": [rule]})
    ingress["metadata"]["annotations"] = {"kubernetes.io/ingress.class": "istio"}
    return ingress


def test_an_acme_challenge_reaches_its_solver_and_never_the_application(platform, variant):
    with EchoApp("solver") as solver, platform.service_with({"gateway": {"http01": True}}):
        service = service_objects(ROOT_NAMESPACE, "solver", {"http": (8089, solver.port)})
        with platform.beside(*service, solver_route(variant)):
            reply = platform.browser().fetch(url(CUSTOM, CHALLENGE, scheme="http"), headers=FORGED)
            assert "x-user-id" not in reply.seen
            assert reply.json()["app"] == "solver"
            assert platform.browser().fetch(url(CUSTOM, CHALLENGE), headers=FORGED).status == 503


def test_a_request_on_another_hosts_connection_is_told_to_open_its_own(platform):
    def status(site, connection):
        address = url(site)
        return platform.gateway.send("GET", address, {"host": address.split("/")[2]}, None, connection).status

    assert status("datalab.tenantb", f"datalab.tenanta.{DOMAIN}") == 421
    assert status(UNMANAGED, f"datalab.tenanta.{DOMAIN}") == 421
    assert status(UNMANAGED, UNMANAGED) == 404
    assert status("dataflow.tenanta", f"datalab.tenanta.{DOMAIN}") == 401
    assert status("absent.tenanta", f"datalab.tenanta.{DOMAIN}") == 404


def own_gateway(listed, host, namespace, labels, secret=None):
    """Somebody else's Gateway for `listed`, which sends `host` to an application."""
    server = {"port": {"number": 80, "name": "http", "protocol": "HTTP"}}
    if secret:
        server = {
            "port": {"number": 443, "name": "https", "protocol": "HTTPS"},
            "tls": {"mode": "SIMPLE", "credentialName": secret},
        }
    route = {"route": [{"destination": {"host": "datalab.tenanta.svc.cluster.local"}}]}
    return [
        resource(
            NETWORKING,
            "Gateway",
            "other",
            namespace,
            spec={"selector": labels, "servers": [server | {"hosts": [listed]}]},
        ),
        resource(
            NETWORKING,
            "VirtualService",
            "other",
            namespace,
            spec={"hosts": [host], "gateways": ["other"], "http": [route]},
        ),
    ]


@pytest.mark.parametrize(("listed", "status"), [("*", 404), (UNMANAGED, 200)])
def test_an_unmanaged_host_under_a_tenants_wildcard_needs_a_server_that_names_it(platform, listed, status):
    with platform.beside(*own_gateway(listed, UNMANAGED, ROOT_NAMESPACE, LABELS, "tenantb-tls")):
        assert platform.browser().fetch(url(UNMANAGED)).status == status


def test_an_unmanaged_host_keeps_its_plain_http(platform):
    with platform.beside(*own_gateway("*", UNMANAGED, ROOT_NAMESPACE, LABELS)):
        seen = platform.browser().fetch(url(UNMANAGED, scheme="http"), headers=FORGED).seen
        assert ("x-tenant-id" in seen, seen["x-user-id"]) == (False, "admin")


def test_a_like_labelled_gateway_elsewhere_has_none_of_our_routes_and_only_the_custom_policy(
    platform, variant
):
    platform.add_certificates("elsewhere")  # Istio gives it our servers, whose Secrets it would wait for
    other = platform.mesh.start_gateway("elsewhere")
    try:
        with platform.beside(*own_gateway("shop.localhost", "shop.localhost", "elsewhere", LABELS)):
            other.settle()
            assert "extauthz-streams" not in other.admin("/config_dump").text
            # `extauthz doctor` reports such a gateway, since no AuthorizationPolicy can leave it out.
            assert other.status("http://shop.localhost/") == (200 if variant == "envoy-filter" else 404)
    finally:
        other.envoy.kill()


def test_a_check_is_tried_again_when_its_replica_goes_away(platform):
    dropped = []

    def drop(listener):
        with suppress(OSError):
            while True:
                with listener.accept()[0] as connection:
                    dropped.append(connection.recv(65536))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=drop, args=[listener], daemon=True).start()
        _, replica = service_objects("extauthz", "extauthz", {"grpc": (0, listener.getsockname()[1])})
        replica["metadata"]["name"] = "leaving"
        with platform.beside(replica):
            statuses = {platform.gateway.status(url(CUSTOM, "/static/a.css")) for _ in range(30)}
        listener.shutdown(socket.SHUT_RDWR)
    assert dropped
    assert statuses == {200}


def test_a_websocket_ends_at_the_stream_limit(platform):
    alice, origin = platform.browser("alice"), url("socket.tenanta", "")
    alice.open(f"{origin}/.extauthz/login?rd=/.extauthz/userinfo")
    host = origin.removeprefix("https://")
    handshake = (
        f"GET / HTTP/1.1\r\nhost: {host}\r\norigin: {origin}\r\ncookie: {alice.cookie_header(origin)}\r\n"
        "connection: upgrade\r\nupgrade: websocket\r\n\r\n"
    )
    for _ in range(5):  # on a loaded machine the limit can strike before the handshake is over
        plain = socket.create_connection(("127.0.0.1", platform.gateway.ports[443]), timeout=60)
        with platform.gateway.tls.wrap_socket(plain, server_hostname=host) as connection:
            connection.sendall(handshake.encode())
            if connection.recv(65536).startswith(b"HTTP/1.1 101"):
                assert connection.recv(1) == b""
                return
    pytest.fail("no handshake succeeded")


def test_the_gateway_has_room_for_the_largest_token(platform):
    assert platform.gateway.status(url(CUSTOM), {"authorization": f"Bearer {'a' * 63_000}"}) == 401


def test_a_client_certificate_reaches_the_check(platform, monkeypatch):
    robot = platform.mesh.authority.issue("/CN=tenantA:robot")
    context = ssl.create_default_context(cafile=platform.mesh.authority.certificate)
    context.load_cert_chain(robot.certificate, robot.key)
    monkeypatch.setattr(platform.gateway, "tls", context)
    reply = platform.browser().fetch(url("socket.tenanta", "/.extauthz/userinfo"))
    assert reply.json()["user"] == "certificate/robot"
