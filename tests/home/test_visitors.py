"""Routes that are added to the auth host: who is there, and the guard around them."""

import pytest

from extauthz.policy.http.messages import Respond


@pytest.fixture
def page(app):
    engine = app.instances[0].engine

    async def handler(visit, body):
        tenant, identity = await engine.visitors.require(visit, visit.request.target.split("/")[2])
        return Respond(200, (), f"{identity.user} of {tenant.id}, {sorted(identity.caller.permissions)}")

    engine.auth_host.add_routes("added", handler)
    return app.url("auth", "/added/tenanta/page?a=1")


def test_a_login_returns_to_the_page_and_serves_the_applications_too(app, page):
    alice = app.browser("alice")
    reply = alice.open(page)
    assert (reply.url, reply.text) == (page, "alice of tenanta, ['dataflow', 'datalab']")
    assert not any("/authorize" in each.url for each in alice.open(app.url("datalab.tenanta")).history)
    assert reply.headers["x-frame-options"] == "DENY"
    assert reply.headers["content-security-policy"] == "frame-ancestors 'none'"


def test_a_script_gets_401_and_a_cookie_counts_for_its_own_tenant_only(app, page):
    bob = app.browser("bob")
    bob.open(page.replace("tenanta", "tenantb"))
    jar = bob.cookies["auth.example.localhost"]
    jar["extauthz-sso-tenanta"] = jar["extauthz-sso-tenantb"]
    assert bob.fetch(page).reason == "login_required"


def test_the_session_is_refreshed_here_as_anywhere(app, page, provider):
    alice = app.browser("alice")
    alice.open(page)
    provider.users["alice"]["permissions"] = ["dataflow"]
    app.clock.advance(301, provider)
    assert alice.fetch(page).text == "alice of tenanta, ['dataflow']"


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "http://datalab.tenanta.example.localhost"},
        {"origin": "null", "sec-fetch-site": "same-site"},
        {"referer": "http://auth.example.localhost/"},
        {},
    ],
)
def test_a_write_must_come_from_the_auth_host(app, page, headers):
    alice = app.browser("alice")
    alice.open(page)
    reply = alice.fetch(page, "POST", headers)
    assert reply.reason == "cross_origin"
    assert not any(name.startswith("access-control") for name in reply.headers)
    assert alice.fetch(page, "POST", {"origin": "http://auth.example.localhost"}).status == 200
