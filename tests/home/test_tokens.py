"""Personal tokens: making them, sending them, and what ends them."""

from collections import Counter
from dataclasses import replace

import pytest

from extauthz.policy.http.messages import Request
from extauthz.policy.reasons import Refusal
from extauthz.sessions.record import open_session, seal_session, token_id
from extauthz.traffic.visit import Visit
from tests.home.helpers import (
    as_bearer,
    as_header,
    as_password,
    endable,
    make_token,
    order_token,
    outcome,
    post,
)

CARRIERS = [as_bearer, as_password, as_header]
DAY = 86400


def holds_a_token(seen):
    return bool({"authorization", "x-extauthz-token", "x_extauthz_token"} & seen.keys())


@pytest.mark.parametrize("carry", CARRIERS)
def test_a_token_is_its_owner_and_never_reaches_the_application(app, alice, carry):
    token, script = make_token(app, alice), app.browser(instance=1)
    as_cookie = alice.open(app.url("datalab.tenanta")).seen
    seen = script.fetch(app.url("datalab.tenanta"), "POST", carry(token)).seen
    assert all(seen[name] == value for name, value in as_cookie.items() if name.startswith("x-"))
    assert not holds_a_token(seen)
    assert not holds_a_token(script.fetch(app.url("datalab.tenanta", "/static/a"), headers=carry(token)).seen)
    assert not holds_a_token(alice.fetch(app.url("datalab.tenanta"), headers=carry(token)).seen)
    bob = app.browser("bob")  # his tenant has no tokens
    bob.open(app.url("datalab.tenantb"))
    assert not holds_a_token(bob.fetch(app.url("datalab.tenantb"), headers=carry(token)).seen)


def test_a_token_in_a_place_where_none_is_taken_is_removed_too(app, alice):
    token = make_token(app, alice)
    for headers in (
        {"authorization": f"token {token}"},
        {"authorization": f"Bearer other,Bearer {token}"},
        as_password("", user=token),
        {"x_extauthz_token": token},
    ):
        assert not holds_a_token(
            app.browser().fetch(app.url("datalab.tenanta", "/static/a"), headers=headers).seen
        )


def test_its_own_header_leaves_authorization_to_the_application(app, alice):
    headers = as_header(make_token(app, alice)) | {"authorization": "token of-the-hub"}
    assert (
        app.browser().fetch(app.url("datalab.tenanta"), headers=headers).seen["authorization"]
        == "token of-the-hub"
    )


def test_a_password_that_a_browser_remembers_does_not_serve_another_site(app, alice):
    token, foreign = make_token(app, alice), {"origin": app.url("datalab.tenantb", "")}
    assert app.browser().fetch(app.url("datalab.tenanta"), "POST", as_bearer(token) | foreign).status == 200
    reply = app.browser().fetch(app.url("datalab.tenanta"), "POST", as_password(token) | foreign)
    assert reply.reason == "cross_origin"


def test_it_opens_only_its_modules_in_its_own_tenant_and_only_whole(app, alice):
    token = make_token(app, alice)
    app.reconfigure(tenants={"tenantB": {"allow": [{"fromTenants": ["tenantA"]}], "personalTokens": {}}})
    for _ in ("cold", "warm"):
        assert outcome(app, token, "dataflow.tenanta") == "missing_permission"
        assert outcome(app, token, "datalab.tenantb") == "wrong_tenant"
    for wrong in (token[:-1], token[:-1] + "01"[token[-1] == "0"], token.replace("tenanta", "tenantb")):
        assert outcome(app, wrong) == "invalid_credentials"


def test_with_no_site_it_names_its_tenant_and_keeps_its_limits(app, alice):
    token, tokens = make_token(app, alice), app.instances[0].engine.tokens
    visit = Visit(Request("1", "POST", "", "/", {}), app.snapshot)
    assert app.run(tokens.identify_token(visit, token, "datalab")).caller.tenant == "tenanta"
    with pytest.raises(Refusal, match="not made for this application"):
        app.run(tokens.identify_token(visit, token, "kubernetes"))


def test_a_token_is_no_cookie_and_cannot_make_another(app, alice):
    token, script = make_token(app, alice), app.browser()
    assert outcome(app, token) == "alice"
    assert script.fetch(app.url("datalab.tenanta"), headers={"cookie": f"extauthz={token}"}).status == 401
    for headers in (*(carry(token) for carry in CARRIERS), {"cookie": f"extauthz-sso-tenanta={token}"}):
        headers |= {"origin": app.url("auth", "")}
        assert script.fetch(app.url("auth", "/home/tenanta/tokens/new"), "POST", headers, {}).status == 401


def test_it_is_shown_once_and_only_its_hash_is_kept(app, alice):
    page = order_token(app, alice)
    token = page.text.split('id="token">')[1].partition("<")[0]
    again = alice.open(page.url)
    assert endable(again)[0] == token_id(token)
    stored = app.run(app.store.session_by_id("tenanta", token_id(token)))
    session = open_session(app.snapshot.secrets.keys, "tenanta", stored)
    kept = [again.text, app.logs(), [getattr(session, name) for name in session.__slots__]]
    assert token[-64:] not in str(kept)


def test_tokens_are_off_until_turned_on_and_come_back_after_being_off(app, alice):
    assert order_token(app, app.browser("bob"), tenant="tenantb").status == 403
    token = make_token(app, alice)
    assert outcome(app, token) == "alice"
    app.reconfigure(tenants={"tenantA": {"personalTokens": None}})
    assert outcome(app, token) == "invalid_credentials"
    assert token_id(token) in endable(alice.open(app.url("tenanta")))
    app.reconfigure(tenants={"tenantA": {"personalTokens": {}}})
    assert outcome(app, token) == "alice"


@pytest.mark.parametrize(
    ("form", "said"),
    [
        ({"name": " "}, "Give the token a name"),
        ({"name": "a\x1b[2J"}, "Give the token a name"),
        ({"name": "n" * 81}, "80 characters"),
        ({"module": []}, "at least one"),
        ({"module": ["nothing"]}, "no application called"),
        ({"module": [":admin"]}, "Only an administrator"),
        ({"seconds": 31 * DAY}, "30d at most"),
        ({"seconds": "-1"}, "30d at most"),
    ],
)
def test_a_mistake_in_the_form_is_named(app, alice, form, said):
    page = order_token(app, alice, **form)
    assert (page.status, said in page.text) == (400, True)


def test_it_outlasts_a_sessions_limits_and_ends_at_its_own(app, alice, provider):
    month, week = make_token(app, alice), make_token(app, alice, seconds=7 * DAY)
    app.clock.advance(8 * DAY, provider)
    assert [outcome(app, month), outcome(app, week)] == ["alice", "invalid_credentials"]
    app.reconfigure(tenants={"tenantA": {"personalTokens": {"maxAge": "7d"}}})
    assert outcome(app, month) == "invalid_credentials"


def test_a_refresh_follows_the_provider_and_keeps_the_limits(app, alice, provider):
    provider.rotate_refresh_tokens = True
    token = make_token(app, alice)
    for permissions, expected in ((["datalab", "dataflow"], "alice"), (["dataflow"], "missing_permission")):
        provider.users["alice"]["permissions"] = permissions
        app.clock.advance(301, provider)
        assert [outcome(app, token), outcome(app, token, "dataflow.tenanta", 1)] == [
            expected,
            "missing_permission",
        ]
    provider.revoke("alice")
    app.clock.advance(301, provider)
    assert outcome(app, token) == "invalid_credentials"


def test_a_warm_check_calls_nobody(app, alice, provider, monkeypatch):
    token, calls = make_token(app, alice), Counter(provider.calls)
    assert outcome(app, token) == "alice"
    for name in ("session_by_id", "session_by_cookie", "holdings", "get"):
        monkeypatch.setattr(app.store, name, None)
    assert (outcome(app, token), provider.calls) == ("alice", calls)


@pytest.mark.parametrize("user", ["alice", None])
def test_a_revocation_ends_it_on_every_replica(app, alice, accounts, user):
    token = make_token(app, alice)
    assert outcome(app, token) == "alice"
    assert app.run(accounts.revoke(user)) == 2
    assert outcome(app, token) == "invalid_credentials"


def test_a_revocation_ends_a_token_that_is_being_made(app, alice, accounts):
    alice.open(app.url("tenanta"))
    form = {"name": "late", "module": "datalab", "seconds": DAY}
    to_provider = alice.fetch(
        app.url("auth", "/home/tenanta/tokens/new"), "POST", {"origin": app.url("auth", "")}, form
    )
    assert app.browser("alice").open(to_provider.location).reason == "login_failed"  # another browser
    app.run(accounts.revoke("alice"))
    assert "No token was made" in alice.open(to_provider.location).text


def test_the_second_login_must_be_the_same_persons(app, alice):
    alice.open(app.url("tenanta"))
    alice.user = "carol"
    assert "signed in carol, and alice asked" in order_token(app, alice).text


def test_ending_one_token_ends_nothing_else(app, alice, provider):
    first, second = make_token(app, alice), make_token(app, alice)
    assert outcome(app, first, instance=1) == "alice"
    page = post(app, alice, "/home/tenanta/end", {"id": token_id(first)})
    assert len(endable(page)) == 2
    assert [outcome(app, each, instance=1) for each in (first, second)] == ["invalid_credentials", "alice"]
    assert not provider.calls["revoke"]
    assert [len(app.logs(action=each)) for each in ("token_created", "token_revoked")] == [2, 1]


@pytest.mark.parametrize("named", [(), ("sub",), ("sid",), ("sub", "sid")], ids=str)
def test_no_logout_ends_a_token(app, alice, provider, named):
    provider.id_token = {"sid": "shared"}
    token = make_token(app, alice)
    alice.open(app.url("datalab.tenanta"))
    if claims := {name: {"sub": "alice-id", "sid": "shared"}[name] for name in named}:
        form = {"logout_token": provider.mint_logout_token("tenantA", **claims)}
        app.browser().fetch(app.url("auth", "/oauth/backchannel-logout/tenanta"), "POST", form=form)
    else:
        alice.open(app.url("datalab.tenanta", "/.extauthz/logout"))
    assert alice.fetch(app.url("datalab.tenanta")).reason == "login_required"
    assert (outcome(app, token), provider.calls["revoke"]) == ("alice", 0)


def test_neither_logins_nor_further_tokens_push_one_out(app, alice):
    app.reconfigure(tenants={"tenantA": {"quota": {"sessionsPerUser": 1}}})
    token, later = make_token(app, alice), app.browser("alice")
    assert order_token(app, later).reason == "quota_exceeded"
    assert outcome(app, token) == "alice"


@pytest.mark.parametrize("supported", [True, False])
def test_offline_access_is_asked_for_a_token_only_and_where_it_is_offered(app, alice, provider, supported):
    provider.discovery = {"scopes_supported": ["openid", *["offline_access"] * supported]}
    make_token(app, alice)
    asked = [("offline_access" in each.query["scope"], each.query.get("prompt")) for each in provider.logins]
    assert asked == [(False, None), (True, "consent") if supported else (False, None)]


def test_with_no_refresh_token_it_ends_with_the_id_token_and_the_page_says_so(app, alice, provider):
    provider.refresh_tokens = False
    assert "expires sooner than you asked" in order_token(app, alice).text
    token = make_token(app, alice)
    assert outcome(app, token) == "alice"
    app.clock.advance(3601, provider)
    assert outcome(app, token) == "invalid_credentials"


def test_a_token_of_a_later_format_is_refused_and_kept(app, alice):
    token, keys = make_token(app, alice), app.snapshot.secrets.keys
    session = open_session(keys, "tenanta", app.run(app.store.session_by_id("tenanta", token_id(token))))
    later = seal_session(keys, "tenanta", replace(session, personal=session.personal | {"version": 2}))
    app.run(app.store.replace_session("tenanta", session.id, later, session.revision))
    assert outcome(app, token) == "invalid_credentials"
    assert app.run(app.store.session_by_id("tenanta", session.id))
