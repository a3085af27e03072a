"""Chromium, Envoy, Redis and npm's oidc-provider. One engine runs under HTTPS and the other without."""

import json
from types import SimpleNamespace

import pytest

from tests.deploy.envoy.test_tls import self_signed
from tests.login.helpers import own_provider
from tests.support.processes import free_port
from tests.support.real.chromium import chromium
from tests.support.real.oidc_provider import OidcProvider
from tests.support.real.redis import Redis
from tests.support.stack import CLIENTS, DOMAIN, USERS, Stack, account, two_tenants

CUSTOM = "flow.acme.localhost"


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    folder, ports = tmp_path_factory.mktemp("providers"), {"https": free_port(), "http": free_port()}

    def client(name, secret, path=""):
        uris = [f"{scheme}://auth.{DOMAIN}:{port}/oauth/callback{path}" for scheme, port in ports.items()]
        return {"client_id": name, "client_secret": secret, "redirect_uris": uris}

    shared = [client(name, secret) for name, secret in CLIENTS.items()]
    own = [client(name, "secret", f"/{name}") for name in ("lean", "posting")]
    dave = {"dave": account("dave", ["lean", "posting"])}
    with (
        OidcProvider(folder, shared, USERS) as full,
        OidcProvider(folder, own, dave, conform_id_token_claims=True) as lean,
        chromium() as browser,
    ):
        yield SimpleNamespace(full=full, lean=lean, browser=browser, ports=ports)


@pytest.fixture(scope="module", params=["fast-https", "grpcio-http"])
def system(request, real, tmp_path_factory):
    folder, (engine, scheme) = tmp_path_factory.mktemp("chromium"), request.param.split("-")
    port, (certificate, key) = real.ports[scheme], self_signed(folder, "gateway")
    tls = {"certificates": [{"certFile": str(certificate), "keyFile": str(key)}]}
    tenants = {
        "tenantA": {"modules": {"dataflow": {"hosts": [CUSTOM]}}},
        "lean": own_provider(real.lean.issuer, clientId="lean"),
        "posting": own_provider(
            real.lean.issuer, clientId="posting", authParams={"response_mode": "form_post"}
        ),
    }
    with Redis(folder) as redis:
        config = two_tenants(
            real.full.issuer,
            authUrl=f"{scheme}://auth.{DOMAIN}:{port}",
            store={"url": redis.url},
            log={"allows": True},
            envoy={"tls": tls} if scheme == "https" else {},
            tenants=tenants,
        )
        with Stack(folder, config, engine=engine, port=port) as stack:
            yield stack


@pytest.fixture
def open_page(real):
    contexts = []

    def opened(**options):
        contexts.append(real.browser.new_context(ignore_https_errors=True, **options))
        contexts[-1].set_default_timeout(60_000)
        return contexts[-1].new_page()

    yield opened
    for context in contexts:
        context.close()


def sign_in(page, url, user, lands_on=None):
    page.goto(url, wait_until="commit")
    page.fill("input[name=login]", user)
    page.click("text='Sign in' >> nth=-1")
    page.wait_for_url(lambda now: now == (lands_on or url))
    return seen(page)


def seen(page):
    return json.loads(page.text_content("pre"))["headers"]


def test_one_login_opens_the_tenants_modules_and_no_other_tenants(system, real, open_page):
    page = open_page()
    headers = sign_in(page, system.url("datalab.tenanta", "/x?a=1&b=%26"), "alice")
    told = [headers[name] for name in ("x-user-id", "x-tenant-id", "x-module-id")]
    assert told == ["alice", "tenanta", "datalab"]
    assert "cookie" not in headers

    calls = real.full.calls
    for url in (system.url("dataflow.tenanta", "/jobs#7"), system.url(CUSTOM)):
        page.goto(url)
        assert (page.url, seen(page)["x-user-id"], seen(page)["x-module-id"]) == (url, "alice", "dataflow")
    assert real.full.calls == calls

    secure = system.url(CUSTOM).startswith("https:")
    ours = [cookie for cookie in page.context.cookies() if cookie["domain"].endswith("localhost")]
    sessions = {cookie["value"] for cookie in ours if cookie["name"].endswith("extauthz")}
    assert len(sessions) == 3
    for cookie in ours:
        assert cookie["name"].startswith("__Host-extauthz" if secure else "extauthz")
        assert (cookie["secure"], cookie["httpOnly"], cookie["sameSite"]) == (secure, True, "Lax")
        assert not cookie["domain"].startswith(".")

    page.goto(system.url("datalab.tenantb"), wait_until="commit")
    page.wait_for_selector("text=wrong_tenant")
    page.click("text=Use another account")
    page.fill("input[name=login]", "bob")
    page.click("text='Sign in' >> nth=-1")
    page.wait_for_url(system.url("datalab.tenantb"))
    assert (seen(page)["x-user-id"], seen(page)["x-tenant-id"]) == ("bob", "tenantb")


def test_claims_in_user_info_alone_and_a_fragment_through_the_login_form(system, open_page):
    url = system.url("datalab.lean", "/lab?x=1#cell=a%20b&c/d+e")
    assert sign_in(open_page(), url, "dave")["x-user-id"] == "dave"


def test_form_post_from_another_site(system, open_page):
    page, posts = open_page(), []
    page.on("request", lambda request: posts.append(request) if "/callback" in request.url else None)
    assert sign_in(page, system.url("datalab.posting", "/lab#cell"), "dave")["x-user-id"] == "dave"
    assert [request.method for request in posts] == ["POST", "GET"]
    assert posts[0].all_headers()["sec-fetch-site"] == "cross-site"


@pytest.mark.parametrize("system", ["fast-https"], indirect=True)
def test_without_scripts_and_with_a_huge_fragment_only_the_fragment_is_lost(system, open_page):
    url = system.url("datalab.tenanta", "/lab")
    assert sign_in(open_page(java_script_enabled=False), url + "#cell", "alice", url)["x-user-id"] == "alice"
    assert sign_in(open_page(), url + "#" + "/" * 100_000, "alice", url)["x-user-id"] == "alice"


def test_a_sibling_hosts_page_can_neither_post_nor_open_a_websocket(system, open_page):
    page, target = open_page(), system.url("datalab.tenanta")
    sign_in(page, target, "alice")

    def verdicts():
        """Of a POST and a handshake from the present page. The echo application upgrades nothing."""
        before = len(system.logs())
        page.evaluate(
            """async url => {
                await fetch(url, {method: "POST", mode: "no-cors", credentials: "include"}).catch(() => {});
                await new Promise(done => new WebSocket(url.replace("http", "ws")).onclose = done);
            }""",
            target,
        )
        lines = [line for line in system.logs()[before:] if line.get("module") == "datalab"]
        return [(line["user"], line["reason"]) for line in lines]

    assert set(verdicts()) == {("alice", "allowed")}
    page.goto(system.url("dataflow.tenanta"))
    assert verdicts().count(("alice", "cross_origin")) == 2
