"""Chromium with no JavaScript, through Envoy and Redis, with two replicas."""

import csv
import json
import os
import re
import subprocess

import pytest

from tests.console.world import HOSTILE, USERS, configuration
from tests.home.helpers import make_token
from tests.support.browser import Browser
from tests.support.processes import wait_until
from tests.support.real.chromium import chromium
from tests.support.real.redis import Redis
from tests.support.stack import Stack
from tests.support.tools import ROOT


@pytest.fixture(scope="module")
def stack(tmp_path_factory, provider):
    folder = tmp_path_factory.mktemp("console")
    with Redis(folder) as redis:
        extra = {"store": {"url": redis.url}, "branding": {"name": "Acme Cloud", "color": "#7a1fa2"}}
        with Stack(folder, configuration(provider.issuer) | extra, replicas=2) as running:
            yield running


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def sign_in(browser, provider):
    def visit(name, url, scripts=False):
        page = browser.new_context(java_script_enabled=scripts).new_page()
        provider.claims = USERS[name]
        page.goto(url, wait_until="commit")
        page.locator("h1, pre").wait_for()
        return page

    return visit


@pytest.fixture(scope="module")
def alice(stack, sign_in):
    return sign_in("alice", f"{stack.auth_url}/console/tenanta")


def click(where, name, role="button"):
    with getattr(where, "page", where).expect_navigation():
        where.get_by_role(role, name=name).first.click()


def row(page, text):
    return page.locator("tr, article").filter(has_text=text).first


def becomes(page, url, status):
    """Envoy takes the replicas in turn, so several answers in a row are those of both."""
    wait_until(lambda: all(page.goto(url).status == status for _ in range(3)), f"{status} at {url}")


def test_a_refused_member_asks_and_is_approved_and_the_grant_is_removed(stack, alice, sign_in):
    url = stack.url("datalab.tenanta")
    carol = sign_in("carol", url)
    assert carol.inner_text("header") == "Acme Cloud"
    click(carol, "Request access", "link")
    carol.get_by_label("What do you need it for?").fill(HOSTILE)
    click(carol, "Send request")
    assert carol.inner_text("h1") == "Your request has been sent"

    click(alice, "Requests", "link")
    assert alice.inner_text("blockquote") == HOSTILE
    alice.get_by_label("Ends").select_option("8h")
    click(alice, "Approve")
    assert alice.get_by_role("status").inner_text() == "The request is approved."
    becomes(carol, url, 200)

    click(alice, "Users", "link")
    alice.get_by_role("searchbox").fill("carol@a.test")
    click(alice, "Search")
    assert alice.locator("tbody .badge").all_inner_texts() == ["Grant", "Permission"]
    with alice.expect_download() as download:
        alice.get_by_role("link", name="Export CSV").click()
    rows = csv.DictReader(download.value.path().read_text().splitlines())
    assert ("carol", "datalab", "grant") in [(each["user"], each["module"], each["source"]) for each in rows]

    click(alice, "Grants", "link")
    row(alice, "carol").get_by_text("Remove…").click()
    click(row(alice, "carol"), "Remove grant")
    becomes(carol, url, 403)
    click(carol, "Request access", "link")
    carol.get_by_label("What do you need it for?").fill("Once more")
    click(carol, "Send request")
    click(alice, "Requests", "link")
    click(alice, "Decline")
    assert "No requests are waiting" in alice.inner_text("main")

    click(alice, "Why refused?", "link")
    alice.get_by_label("User").fill("carol")
    click(alice, "Explain")
    assert "do not have the permission datalab" in alice.inner_text(".verdict")
    click(alice, "Audit trail", "link")
    assert {"Request declined", "Grant removed", "Request approved"} <= set(
        alice.locator("td strong").all_inner_texts()
    )
    click(alice, "Active users", "link")
    assert alice.locator("tbody td").first.inner_text() == "1"


def test_a_guest_is_invited_and_follows_a_plain_link(stack, alice, sign_in):
    erin = sign_in("erin", f"{stack.auth_url}/home/tenantb")
    click(alice, "Grants", "link")
    for name, value in {"user": "erin", "fromTenant": "tenantB", "reason": "Joint project"}.items():
        alice.locator(f".panel [name={name}]").fill(value)
    click(alice, "Grant access")

    def gets_in():
        erin.goto(stack.url("datalab.tenanta"), wait_until="commit")
        return "tenantb:erin" in erin.locator("h1, pre").inner_text()

    wait_until(gets_in, "the guest's visit")
    click(alice, "Guests", "link")
    assert "Grant" in row(alice, "erin").inner_text()
    assert erin.goto(f"{stack.auth_url}/console/tenanta").status == 403


def test_a_member_is_signed_out_blocked_and_unblocked(stack, provider, alice, sign_in):
    home = f"{stack.auth_url}/home/tenanta"
    dave = sign_in("dave", home)

    def outcome():
        """The fake provider signs him in again at once."""
        provider.claims = USERS["dave"]
        dave.goto(home, wait_until="commit")
        dave.locator("h1").wait_for()
        return dave.inner_text("main"), {each["value"] for each in dave.context.cookies(home)}

    _, before = outcome()
    click(alice, "Users", "link")
    click(alice, "dave", "link")
    click(alice, "Sign out everywhere")
    wait_until(lambda: outcome()[1] != before, "a new login")
    alice.locator("form[action$='/block']").get_by_label("Reason").fill("Lost laptop")
    click(alice, "Block")
    wait_until(lambda: "user_blocked" in outcome()[0], "the block")
    click(alice, "Blocked", "link")
    row(alice, "Lost laptop").get_by_text("Unblock…").click()
    click(alice, "Unblock")
    wait_until(lambda: "user_blocked" not in outcome()[0], "the end of the block")


def test_an_applications_page_can_neither_read_nor_write_nor_frame_the_console(stack, sign_in):
    console, api = f"{stack.auth_url}/console/tenanta", f"{stack.auth_url}/api/v1/tenants/tenanta"
    page = sign_in("alice", stack.url("datalab.tenanta"), scripts=True)
    before = len(stack.logs(reason="cross_origin"))
    script = """async ([console, api]) => {
        const grant = {user: 'alice', module: 'datalab', reason: 'planted'};
        const post = {method: 'POST', mode: 'no-cors', credentials: 'include'};
        const frame = Object.assign(document.createElement('iframe'), {src: console});
        const tried = await Promise.allSettled([
            fetch(api + '/users', {credentials: 'include'}),
            fetch(api + '/grants', {...post, body: JSON.stringify(grant)}),
            fetch(console + '/grants', {...post, body: new URLSearchParams(grant)}),
            new Promise(done => { frame.onload = done; document.body.append(frame) }),
        ]);
        return tried[0].status
    }"""
    assert page.evaluate(script, [console, api]) == "rejected"
    wait_until(lambda: len(stack.logs(reason="cross_origin")) == before + 4, "four refusals")
    assert page.frames[1].url.startswith("chrome-error:")
    page.goto(f"{console}/grants")
    assert "planted" not in page.inner_text("main")
    page.set_viewport_size({"width": 360, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.evaluate("getComputedStyle(document.querySelector('.primary')).backgroundColor") == (
        "rgb(122, 31, 162)"
    )
    stack.reconfigure(branding={"name": "Renamed"})
    page.reload()
    assert page.title() == "Grants · Renamed"


def test_the_manuals_script_makes_a_grant(stack):
    Browser("carol").open(stack.url("dataflow.tenanta"))
    token = make_token(stack, Browser("alice"), modules=[":admin"])
    script = re.search("```sh\n(.*?)```", (ROOT / "docs/people/console.md").read_text(), re.S)[1]
    env = {"PATH": os.environ["PATH"], "TOKEN": token, "AUTH_URL": stack.auth_url}
    ran = subprocess.run(
        ["sh", "-c", script.replace("acme", "tenanta")], env=env, capture_output=True, check=True
    )
    assert json.loads(ran.stdout).items() >= {"user": "carol", "module": "datalab", "actor": "alice"}.items()
