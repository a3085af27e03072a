"""What Chromium does by itself, through Envoy: prefetches, service workers, forms, CORS and Back."""

import os
import subprocess
from http.server import BaseHTTPRequestHandler

import pytest

from tests.support.fake_provider import FakeProvider
from tests.support.processes import free_port
from tests.support.real.chromium import chromium
from tests.support.stack import CLIENTS, DOMAIN, USERS, Stack, two_tenants

WORKERS = {
    "/static/signal.js": "onfetch = e => e.respondWith(fetch(e.request, {signal: AbortSignal.any([])}))",
    "/static/preload.js": "onactivate = e => e.waitUntil(registration.navigationPreload.enable());"
    # Waiting for the preload, and then not using it, fixes the order of the two requests.
    "onfetch = e => e.respondWith(e.preloadResponse.then(() => fetch(e.request)))",
}


class Application(BaseHTTPRequestHandler):
    def do_GET(self):
        kind, user = "text/html", self.headers["x-user-id"]
        body = f"<h1>{user}</h1><form method=post action=/save><button>Save</button></form>"
        if self.path in WORKERS:
            kind, body = "text/javascript", WORKERS[self.path]
        elif "/info/refs" in self.path:
            kind, body = "text/plain", f"{'1' * 40}\trefs/heads/{user}\n"
        elif self.path.endswith("/HEAD"):
            kind, body = "text/plain", "ref: refs/heads/main\n"
        self.send_response(200)
        self.send_header("content-type", kind)
        self.send_header("service-worker-allowed", "/")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def issuer():
    with FakeProvider(CLIENTS, users=USERS) as running:
        yield running


@pytest.fixture(scope="module")
def system(issuer, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("habits"), free_port()
    (folder / "basic.csv").write_text("a-long-password,ci,1,datalab,,tenantA\n")
    datalab = {"allowedOrigins": [f"http://dataflow.tenanta.{DOMAIN}:{port}"], "publicPaths": ["/static/*"]}
    modules = {"datalab": datalab | {"permission": None}, "dataflow": {"publicPaths": ["/static/*"]}}
    guests = [{"fromTenants": ["tenantB"], "modules": ["dataflow"], "paths": ["/shared"]}]
    tenants = {"tenantA": {"modules": modules, "allow": guests}}
    stack = Stack(folder, two_tenants(issuer.issuer, basicAuthFile="basic.csv", tenants=tenants), port=port)
    stack.app.RequestHandlerClass = Application
    with stack:
        yield stack


@pytest.fixture(scope="module")
def browser():
    with chromium(ignore_default_args=["--disable-back-forward-cache"]) as running:
        yield running


@pytest.fixture
def page(browser, issuer):
    issuer.reset()
    issuer.claims = USERS["alice"]
    with browser.new_context() as context:
        context.set_default_timeout(30_000)
        yield context.new_page()


def arrives(page, heading, url=None):
    page.wait_for_selector(f"h1:text-is('{heading}')")
    assert url in (None, page.url)


def visit(page, url, heading="alice"):
    page.goto(url, wait_until="commit")
    arrives(page, heading)


@pytest.mark.parametrize("tag", ["link", "img"])
def test_a_prefetch_or_an_image_signs_nobody_out(system, page, tag):
    url = system.url("datalab.tenanta")
    visit(page, url)
    page.evaluate(
        """tag => new Promise(done => document.head.append(Object.assign(document.createElement(tag),
            {rel: "prefetch", href: "/.extauthz/logout", src: "/.extauthz/logout",
             onload: done, onerror: done})))""",
        tag,
    )
    assert page.evaluate("fetch('/x').then(reply => reply.status)") == 200
    visit(page, url + ".extauthz/logout", "You are signed out")
    page.click("text=Sign in again")
    arrives(page, "alice", url)


@pytest.mark.parametrize("worker", WORKERS)
def test_a_login_passes_through_a_service_worker(system, page, worker):
    url = system.url("datalab.tenanta", "/deep?a=1")
    visit(page, url)
    page.evaluate(
        """async script => {
            await navigator.serviceWorker.register(script, {scope: "/"});
            const {active} = await navigator.serviceWorker.ready;
            if (active.state != "activated") await new Promise(done => active.onstatechange = done);
        }""",
        worker,
    )
    page.context.clear_cookies()
    visit(page, url)
    assert page.url == url and page.evaluate("!!navigator.serviceWorker.controller")


def test_a_form_posted_after_the_session_ended_leads_back_to_its_page(system, page):
    url = system.url("datalab.tenanta", "/edit?id=7")
    visit(page, url)
    page.context.clear_cookies()
    page.click("text=Save")
    page.get_by_role("link", name="Sign in", exact=True).click()
    arrives(page, "alice", url)


def test_only_a_listed_origin_can_read_a_401(system, page):
    ask = """url => fetch(url, {credentials: "include"}).then(
        reply => [reply.status, reply.headers.get("x-extauthz-reason")], () => "network error")"""
    page.goto(system.url("dataflow.tenanta", "/static/page"))
    assert page.evaluate(ask, system.url("datalab.tenanta")) == [401, "login_required"]
    page.goto(system.url("datalab.tenanta", "/static/page"))
    assert page.evaluate(ask, system.url("dataflow.tenanta")) == "network error"


def test_git_is_challenged_for_its_password(system):
    url = system.url("datalab.tenanta", "/repo.git").replace("//", "//ci:a-long-password@")
    env = {"PATH": os.environ["PATH"], "GIT_TERMINAL_PROMPT": "0"}
    done = subprocess.run(["git", "ls-remote", url], capture_output=True, text=True, env=env, timeout=60)
    assert "refs/heads/basic/ci" in done.stdout, done.stderr


def test_an_applications_own_basic_password_does_not_bar_the_login(system, page):
    url = system.url("datalab.tenanta", "/own")
    page.set_extra_http_headers({"authorization": "Basic YXBwOm93bg=="})
    assert "Basic" not in page.goto(url).all_headers()["www-authenticate"]
    page.get_by_role("link", name="Sign in", exact=True).click()
    arrives(page, "alice", url)


def test_back_after_signing_out_shows_no_signed_in_page(system, page, issuer):
    visit(page, system.url("datalab.tenanta", "/first"))
    page.evaluate("location = '/second'")
    page.wait_for_url("**/second")
    page.evaluate("location = '/.extauthz/logout'")
    arrives(page, "You are signed out")
    issuer.authorize_error = "login_required"
    page.evaluate("history.go(-2)")
    arrives(page, "Signing in did not work")


def test_a_guest_can_choose_any_admitted_tenant_and_keeps_the_whole_url(system, page, issuer):
    url = system.url("dataflow.tenanta", "/private?a=1#cell-2")
    issuer.claims = USERS["bob"]
    visit(page, system.url("dataflow.tenanta", "/.extauthz/login?tenant=tenantb&rd=/shared"), "tenantb:bob")
    visit(page, url, "Your guest access does not cover this")

    issuer.claims = USERS["bob"] | {"sub": "ben-id", "name": "ben"}
    page.click("summary")
    page.fill("#tenant", "TenantB")
    page.click("text=Continue")
    page.wait_for_selector("text=tenantb:ben")
    assert page.url == url

    issuer.claims = USERS["alice"]
    page.click("text=Use another account")
    arrives(page, "alice", url)


def test_the_signed_out_page_tells_of_a_session_and_can_end_it(system, page):
    visit(page, system.url("datalab.tenanta"))
    visit(page, system.auth_url + "/oauth/signed-out", "You are still signed in")
    page.click("text=Sign out of tenantA")
    arrives(page, "You are signed out")


def test_a_wrong_address_leads_to_the_applications(system, page):
    page.goto(system.url("datalab.nobody"))
    page.click("text=Find your applications")
    for name in ("nobody", " TenantA"):
        page.fill("#organisation", name)
        page.click("text=Continue")
        page.wait_for_url(lambda now: "organisation=nobody" in now or "tenanta" in now)
    page.click("text=datalab")
    arrives(page, "alice", system.url("datalab.tenanta"))
