"""Chromium, Envoy, the service, a certified provider and JupyterHub, with each authenticator."""

import json
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote

import pytest

from tests.end_to_end.jupyterhub.rig import KINDS, Tab, hubs
from tests.support.browser import Browser
from tests.support.real.chromium import chromium

SOURCE = "import os; print(os.environ['JUPYTERHUB_USER'], 6 * 7)"
NOTEBOOK = {
    "nbformat": 4,
    "nbformat_minor": 4,
    "metadata": {"kernelspec": {"name": "python3", "display_name": "Python"}},
    "cells": [
        {"cell_type": "code", "source": SOURCE, "metadata": {}, "outputs": [], "execution_count": None}
    ],
}
# Servers start slowly on a busy machine.
pytestmark = pytest.mark.timeout(400)


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    with hubs(tmp_path_factory.mktemp("hubs")) as started:
        yield started


@pytest.fixture(scope="module")
def page():
    with chromium() as browser:
        opened = browser.new_page(viewport={"width": 800, "height": 400}, reduced_motion="reduce")
        opened.set_default_timeout(120_000)
        yield opened


@pytest.fixture(scope="module", params=KINDS)
def site(request, sites):
    return sites[request.param]


def only(kind):
    return pytest.mark.parametrize("site", [kind], indirect=True)


@pytest.fixture
def tab(page, site):
    return Tab(page, site)


@pytest.fixture(scope="module")
def inherited(page, site):
    """Alice used her server and signed out, but not through the Hub. Then Bob signed in to her browser.

    Gives that browser's cookies, from before Bob has met the Hub.
    """
    tab = Tab(page, site)
    tab.sign_in("alice")
    tab.start_server()
    assert tab.server_user() == "alice"
    tab.open("/.extauthz/logout")
    tab.confirm_sign_out()
    assert tab.sign_in("bob", "/.extauthz/userinfo").json()["user"] == "bob"
    assert {"jupyterhub-hub-login", "jupyterhub-user-alice"} <= tab.cookies().keys()
    return tab.context.cookies()


@pytest.fixture
def bob(tab, inherited):
    tab.context.add_cookies(inherited)
    return tab


def test_alice_runs_a_cell_over_a_websocket(tab):
    sockets = []
    tab.page.on("websocket", lambda socket: sockets.append(socket.url))
    home = tab.site.hub.folder / "home/alice"
    home.mkdir(parents=True, exist_ok=True)
    (home / "answer.ipynb").write_text(json.dumps(NOTEBOOK))
    tab.sign_in("alice", "/user-redirect/doc/tree/answer.ipynb")
    assert tab.run_first_cell() == "alice 42"
    kernels = f"{tab.site.origin.replace('http', 'ws', 1)}/user/alice/api/kernels/"
    assert any(url.startswith(kernels) for url in sockets)


def test_bob_cannot_open_her_server_from_his_own_browser(tab, inherited):
    assert tab.sign_in("bob", "/user/alice/lab").headers["x-extauthz-reason"] == "not_owner"


def test_bob_cannot_open_her_server_with_the_cookies_she_left(bob):
    assert bob.open("/user/alice/lab").headers["x-extauthz-reason"] == "not_owner"
    script = bob.as_script()
    for path in (
        "/user/alice",
        "/user/alice/api/contents",
        "/user/ALICE/api/contents",
        "/user/%61lice/api/contents",
        "/user/%2561lice/api/contents",
        "//user/alice/api/contents",
        "/user//alice/api/contents",
        "/user%2Falice/api/contents",
        "/user/alice;x/api/contents",
        "/user/bob/../alice/api/contents",
        "/user/bob/..%2Falice/api/contents",
        "/hub/..%2Fuser/alice/api/contents",
    ):
        assert script.fetch(bob.site.origin + path).reason == "not_owner", path
    handshake = {"connection": "upgrade", "upgrade": "websocket", "origin": bob.site.origin}
    events = f"{bob.site.origin}/user/alice/api/events/subscribe"
    assert script.fetch(events, headers=handshake).reason == "not_owner"


def test_bob_cannot_manage_her_server_or_make_her_a_token(bob):
    def assert_refused(status, reason):
        assert (status, reason) in ([(403, "not_owner")] if stock else [(403, None), (404, None)])

    stock = bob.site.kind == "stock"
    bob.open("/hub/home")
    for method, path in (
        ("POST", "/hub/api/users/alice/tokens"),
        ("GET", "/hub/api/users/alice/tokens"),
        ("GET", "/hub/api/users/alice"),
        ("DELETE", "/hub/api/users/alice/server"),
        ("POST", "/hub/api/shares/alice/"),
        ("POST", "/hub/api/share-codes/alice/"),
    ):
        answer = bob.api(path, method)
        assert_refused(answer.status, answer.reason)
    for path in ("/hub/spawn/alice", "/hub/spawn-pending/alice", "/hub/user/alice/"):
        response = bob.open(path)
        assert_refused(response.status, response.headers.get("x-extauthz-reason"))


@only("recommended")
def test_the_hub_takes_none_of_her_cookies_from_bob(bob):
    origin = bob.site.origin
    for path in ("/hub/", "/hub/home", "/hub/token", "/hub/spawn", "/hub/admin", "/hub/user-redirect/lab"):
        assert bob.as_script().step(origin + path).location.startswith(f"{origin}/hub/login"), path
    assert bob.as_script().step(f"{origin}/hub/api/user").status == 403
    # As his notebook would send them, past the gateway.
    copied = {"cookie": bob.as_script().cookie_header(origin)}
    assert Browser().step(bob.site.hub.direct_url("/hub/api/user"), copied).status == 403


@only("recommended")
def test_a_token_of_his_own_does_not_revive_her_cookie(bob):
    script = bob.as_script()
    assert bob.hub_user() == "bob"
    token = bob.api("/hub/api/users/bob/tokens", "POST").json()["token"]
    reply = script.step(f"{bob.site.origin}/hub/token", {"authorization": f"token {token}"})
    assert "/hub/login" in reply.location


@only("stock")
def test_what_the_stock_authenticator_leaves_open(bob):
    assert bob.hub_user() == "alice"
    assert bob.api("/hub/api/user").json()["name"] == "alice"
    assert bob.open("/hub/token").status == 200
    assert bob.open("/user-redirect/lab").headers["x-extauthz-reason"] == "not_owner"
    copied = {"cookie": bob.as_script().cookie_header(bob.site.origin)}
    assert Browser().step(bob.site.hub.direct_url("/hub/api/user"), copied).json()["name"] == "alice"


@only("stock")
def test_the_stock_hub_follows_bob_after_ten_minutes(bob):
    cookie = bob.cookies()["jupyterhub-hub-login"]
    for age, user in ((1, "alice"), (600, "bob")):
        bob.context.add_cookies([cookie | {"value": bob.site.hub.aged(cookie["value"], age)}])
        assert bob.hub_user() == user


@only("stock")
def test_the_sign_in_to_a_server_outlasts_the_hubs_short_cookie(tab, inherited):
    tab.sign_in("alice")
    tokens = tab.api("/hub/api/users/alice/tokens").json()["api_tokens"]
    ends = [datetime.fromisoformat(token["expires_at"]) for token in tokens if token["session_id"]]
    assert min(ends) > datetime.now(UTC) + timedelta(days=13)


def test_logging_out_of_the_hub_ends_every_session(tab):
    tab.sign_in("alice")
    script = tab.as_script()
    tab.page.locator("#logout").click()
    tab.confirm_sign_out()
    assert "jupyterhub-hub-login" not in tab.cookies()
    assert script.fetch(f"{tab.site.origin}/hub/home").reason == "login_required"
    tab.sign_in("bob")
    assert tab.hub_user() == "bob"


def test_a_hub_token_works_beside_the_cookie(tab, inherited):
    tab.sign_in("alice")
    token = {"authorization": f"token {tab.api('/hub/api/users/alice/tokens', 'POST').json()['token']}"}
    tab.context.clear_cookies(name="jupyterhub-hub-login")
    origin = tab.site.origin
    assert tab.as_script().fetch(f"{origin}/hub/api/user").status == 403
    assert tab.as_script().fetch(f"{origin}/hub/api/user", headers=token).json()["name"] == "alice"
    assert tab.as_script().fetch(f"{origin}/user/alice/api/contents", headers=token).status == 200
    assert Browser().fetch(f"{origin}/hub/api/user", headers=token).reason == "login_required"
    assert Browser().fetch(tab.site.hub.direct_url("/hub/api/user"), headers=token).json()["name"] == "alice"


@pytest.mark.parametrize(
    ("account", "start", "names"),
    [
        ("ziga", "/hub/home", {"recommended": "žiga 李", "stock": "%C5%BDiga%20%E6%9D%8E"}),
        ("guest", "/.extauthz/login?tenant=tenantb&rd=/hub/home", dict.fromkeys(KINDS, "tenantb:bob")),
    ],
    ids=["capitals and non-ASCII", "guest"],
)
def test_unusual_names_reach_their_own_server(tab, account, start, names):
    name = names[tab.site.kind]
    tab.sign_in(account, start)
    server = tab.start_server()
    assert unquote(server) == f"/user/{name}/"
    assert tab.server_user() == name
    assert tab.open("/user/bob/").headers["x-extauthz-reason"] == "not_owner"


@only("recommended")
@pytest.mark.parametrize("account", ["mallory", "lookalike"])
def test_the_hub_refuses_a_blocked_user_and_a_name_that_poses_as_a_guest(tab, account):
    response = tab.sign_in(account)
    assert (response.status, response.headers.get("x-extauthz-reason")) == (403, None)
    assert "jupyterhub-hub-login" not in tab.cookies()


@only("recommended")
def test_an_administrator_manages_servers_but_cannot_open_them(tab, inherited):
    tab.sign_in("root")
    assert tab.api("/hub/api/users/alice").json()["server"] == "/user/alice/"
    assert tab.open("/user/alice/lab").headers["x-extauthz-reason"] == "not_owner"


@only("recommended")
@pytest.mark.parametrize(("account", "is_admin"), [("helen", True), ("hugo", False)])
def test_an_exempt_caller_opens_a_users_server_if_the_hub_agrees(tab, inherited, account, is_admin):
    tab.sign_in(account)
    response = tab.open("/user/alice/files/missing")
    assert "x-extauthz-reason" not in response.headers
    if is_admin:
        tab.page.get_by_role("button", name="Authorize").click()
        tab.page.wait_for_url(lambda url: "/user/alice/files/" in url)
    # Each caller has an address of their own, or Chromium would show one's answer to the next from its cache.
    assert tab.open(f"/user/alice/api/contents?{account}").status == (200 if is_admin else 403)


@only("recommended")
def test_a_script_sends_a_personal_token_beside_the_hubs_own(tab, inherited):
    tab.sign_in("alice")
    hub = {"authorization": f"token {tab.api('/hub/api/users/alice/tokens', 'POST').json()['token']}"}
    origin = tab.site.origin
    tab.page.goto(origin.replace("recommended.tenanta", "auth") + "/home/tenanta/tokens/new")
    tab.page.get_by_label("Name").fill("hub")
    tab.page.get_by_label("recommended").check()
    tab.page.get_by_role("button", name="Create token").click()
    own = {"x-extauthz-token": tab.page.inner_text("#token")}
    assert Browser().fetch(f"{origin}/hub/api/user", headers=own | hub).json()["name"] == "alice"
    assert Browser().fetch(f"{origin}/user/alice/api/contents", headers=own | hub).status == 200
    assert Browser().fetch(f"{origin}/user/bob/api/contents", headers=own | hub).reason == "not_owner"
    assert Browser().fetch(f"{origin}/hub/api/user", headers=own).status == 403
