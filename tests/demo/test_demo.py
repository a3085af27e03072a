"""The demo, as someone who has just started it would use it."""

import re

import pytest

from tests.demo.running import Demo, client
from tests.support.real.chromium import chromium


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Demo(tmp_path_factory.mktemp("demo")) as running:
        yield running.ready()


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        yield context.new_page()


def click(page, name, role="link"):
    """Returns once the page at the end of all redirects is there."""
    page.evaluate("document.querySelector('h1').remove()")
    page.get_by_role(role, name=name, exact=True).click()
    page.locator("h1").wait_for()
    page.wait_for_load_state()


def sign_in(page, url, user):
    page.goto(url)
    page.get_by_role("heading", name="Choose a user").wait_for()
    click(page, user, "button")


def received(page):
    return dict(row.split("\t") for row in page.locator("main > table tr").all_inner_texts())


def reason(page):
    return page.locator("dd code").first.inner_text()


def test_alice_signs_in_once_for_all_her_modules_and_out_of_all(demo, page):
    wanted = demo.url("datalab.tenanta", "/x?a=1&b=%26#cell")
    sign_in(page, wanted, "alice")
    assert page.url == wanted
    assert received(page) == {
        "X-User-Id": "alice",
        "X-User-Slug": "alice",
        "X-User-Email": "alice@tenanta.example",
        "X-User-Tenant": "tenanta",
        "X-Tenant-Id": "tenanta",
        "X-Module-Id": "datalab",
    }
    click(page, "tenantA dataflow")
    assert received(page)["X-Module-Id"] == "dataflow"
    click(page, "tenantA studio (one per user)")
    assert page.url == demo.url("studio.tenanta", "/alice/")
    assert "studio-alice" in page.inner_text("main")

    visited = []
    page.on("request", lambda request: visited.append(request.url))
    click(page, "Sign out", "button")
    assert page.inner_text("h1") == "You are signed out"
    assert any(url.startswith(demo.url("sso", "/logout")) for url in visited)
    page.goto(demo.url("datalab.tenanta"))
    page.get_by_role("heading", name="Choose a user").wait_for()


def test_maksym_has_his_own_studio_and_no_more(demo, page):
    sign_in(page, demo.url("studio.tenanta"), "maksym")
    page.set_extra_http_headers({"X-User-Slug": "alice"})
    page.reload()
    assert "studio-maksym" in page.inner_text("main")
    page.goto(demo.url("studio.tenanta", "/alice/"))
    assert reason(page) == "not_owner"
    page.goto(demo.url("dataflow.tenanta"))
    assert reason(page) == "missing_permission"


def test_refused_users_can_try_another_account(demo, page):
    sign_in(page, demo.url("datalab.tenanta"), "dana")
    assert reason(page) == "wrong_tenant"
    for user, outcome in [("carol", "missing_permission"), ("alice", "Hello, alice")]:
        click(page, "Use another account")
        click(page, user, "button")
        assert outcome in page.inner_text("main")


def test_bob_may_read_the_other_tenants_dataflow(demo, page):
    sign_in(page, demo.url("reports.tenantb"), "bob")
    click(page, "tenantA dataflow, as a guest")
    assert (received(page)["X-User-Id"], received(page)["X-Tenant-Id"]) == ("tenantb:bob", "tenanta")
    page.evaluate("document.body.innerHTML += '<form method=post><button>Write</button></form>'")
    click(page, "Write", "button")
    assert reason(page) == "wrong_tenant"


def test_carol_asks_alice_approves_and_a_script_gets_in(demo, browser, page):
    sign_in(page, demo.url("dataflow.tenanta"), "carol")
    click(page, "Request access")
    page.get_by_label("What do you need it for?").fill("To try it")
    click(page, "Send request", "button")
    with browser.new_context() as context:
        admin = context.new_page()
        sign_in(admin, demo.url("auth", "/home/tenanta"), "alice")
        click(admin, "Console")
        assert admin.locator("tbody th a").all_inner_texts() == ["alice", "carol", "maksym"]
        click(admin, "Requests 1")
        click(admin, "Approve", "button")
    click(page, "Your applications")
    click(page, "New token")
    page.get_by_label("Name").fill("notebook")
    page.get_by_label("Dataflow").check()
    click(page, "Create token", "button")
    click(page, "carol", "button")
    with client() as script:
        sent = {"authorization": f"Bearer {page.inner_text('#token')}"}
        assert "Hello, <strong>carol" in script.get(demo.url("dataflow.tenanta"), headers=sent).text


def test_a_browser_with_no_scripts_signs_in_too(demo, browser):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(demo.url("datalab.tenantb"), wait_until="commit")
        page.get_by_role("button", name="dana").click()
        page.wait_for_url(demo.url("datalab.tenantb"))
        assert received(page)["X-User-Id"] == "dana"


def test_the_welcome_names_every_address_and_user(demo):
    assert len(set(re.findall(rf"http://\S+\.example\.localhost:{demo.port}/", demo.output()))) == 6
    assert re.findall(r"^  ([a-z]+) +tenant[AB] ", demo.output(), re.M) == [
        "alice",
        "maksym",
        "carol",
        "bob",
        "dana",
    ]
