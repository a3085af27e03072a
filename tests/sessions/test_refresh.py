"""Refresh, where time must jump or the store must fail at a chosen moment."""

import asyncio
from dataclasses import replace

import jwt
import pytest

from extauthz.sessions import refresh
from extauthz.sessions.record import seal_session
from tests.sessions.users import (
    ALLOWED,
    LAB,
    SIGNED_OUT,
    accounts_of,
    ask,
    ask_both,
    in_background,
    let_pass,
    sign_in,
)
from tests.support.fake_provider import OMIT
from tests.support.processes import wait_until

INTERVAL = 300


@pytest.fixture
def due(app, provider):
    """Alice, whose next request refreshes."""
    alice = sign_in(app, "alice")
    let_pass(app, provider, INTERVAL)
    return alice


def refreshing(app, provider, browser, instance=0):
    """A request whose refresh the provider has received and not yet answered."""
    provider.hang.add("refresh")
    request = in_background(ask, app, instance, browser)
    wait_until(lambda: provider.calls["refresh"], "the refresh")
    return request


def stored_session(app):
    async def only():
        (found,) = [session async for session, *_ in accounts_of(app).sessions(None)]
        return found

    return app.run(only())


def assert_refreshes_again(app, provider, browser):
    let_pass(app, provider, INTERVAL)
    before = provider.calls["refresh"]
    assert ask_both(app, browser) == ALLOWED
    assert (provider.calls["refresh"] - before, provider.reuses) == (1, 0)


def test_the_first_request_after_the_interval_refreshes(app, provider):
    alice = sign_in(app, "alice")
    let_pass(app, provider, INTERVAL - 60)
    assert (ask_both(app, alice), provider.calls["refresh"]) == (ALLOWED, 0)
    provider.users["alice"]["email"] = "new@a.test"
    let_pass(app, provider, 60)
    assert provider.calls["refresh"] == 0
    assert alice.fetch(app.url(LAB)).seen["x-user-email"] == "new@a.test"
    assert (ask_both(app, alice), provider.calls["refresh"]) == (ALLOWED, 1)


@pytest.mark.parametrize("lifetime", ["id_token_lifetime", "access_token_lifetime"])
def test_a_token_that_expires_sooner_brings_it_forward(app, provider, lifetime):
    setattr(provider, lifetime, 100)
    alice = sign_in(app, "alice")
    let_pass(app, provider, 100)
    assert (ask_both(app, alice), provider.calls["refresh"]) == (ALLOWED, 1)


def test_an_expired_token_is_never_forwarded(app, provider):
    app.reconfigure(tenants={"tenantA": {"modules": {"datalab": {"forwardToken": "idToken"}}}})
    provider.id_token_lifetime = 100
    alice = sign_in(app, "alice")
    let_pass(app, provider, 100)
    token = alice.fetch(app.url(LAB)).seen["authorization"].removeprefix("Bearer ")
    assert jwt.decode(token, options={"verify_signature": False})["exp"] > app.clock()
    provider.id_token_at_refresh = False
    let_pass(app, provider, 100)
    for _ in range(3):
        assert "authorization" not in alice.fetch(app.url(LAB), headers={"authorization": "Bearer own"}).seen
    assert provider.calls["refresh"] == 2


@pytest.mark.parametrize("change", [{"iss": "https://other.test"}, {"sub": "someone-else"}])
def test_a_changed_issuer_or_subject_ends_the_session(app, provider, due, change):
    provider.refreshed_id_token = change
    assert ask_both(app, due) == SIGNED_OUT
    provider.refreshed_id_token = {}
    assert ask_both(app, due) == SIGNED_OUT
    assert [line["reason"] for line in app.logs(event="revocation", user="alice")] == ["subject_changed"]


@pytest.mark.parametrize(
    ("switch", "value"),
    [
        ("replies", {"refresh": (401, {"error": "invalid_client"})}),
        ("replies", {"refresh": (400, {"error": "unauthorized_client"})}),
        ("replies", {"refresh": (500, {"error": "invalid_grant"})}),
        ("replies", {"refresh": (429, {})}),
        ("replies", {"refresh": (502, b"<html>Bad Gateway")}),
        ("replies", {"refresh": (200, {})}),
        # In these the provider has rotated the token before the refresh fails.
        ("bad_signature", True),
        ("refreshed_id_token", {"aud": "other"}),
        ("user_info", {"sub": "someone-else"}),
    ],
)
def test_any_other_failure_gives_503_and_keeps_the_session(app, provider, due, switch, value):
    usual = getattr(provider, switch)
    setattr(provider, switch, value)
    reply = due.step(app.url(LAB))
    assert (reply.status, reply.reason, reply.set_cookies) == (503, "provider_unavailable", [])
    assert "retry-after" in reply.headers
    setattr(provider, switch, usual)
    assert (ask_both(app, due), provider.reuses) == (ALLOWED, 0)


def test_a_provider_that_never_answers_keeps_the_session(app, provider, due, monkeypatch):
    provider.rotate_refresh_tokens = False
    provider.hang.add("refresh")
    with monkeypatch.context() as patch:
        patch.setattr("extauthz.clients.oidc.providers.REFRESH_TIMEOUT", 0.1)
        assert ask_both(app, due) == ["provider_unavailable"] * 2
    provider.hang.clear()
    assert ask_both(app, due) == ALLOWED


def test_a_refresh_outlives_a_request_that_stops_waiting(app, provider, due, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(refresh, "REQUEST_SECONDS", 0.1)
        assert refreshing(app, provider, due).result() == "provider_unavailable"
    provider.hang.clear()
    assert (ask_both(app, due), provider.calls["refresh"]) == (ALLOWED, 1)


def test_a_provider_outage_is_not_idleness(app, provider, due):
    app.reconfigure(defaults={"session": {"idleTimeout": "1h"}})
    provider.replies["refresh"] = (503, {})
    for _ in range(4):
        assert ask(app, 0, due) == "provider_unavailable"
        let_pass(app, provider, 1800)
    provider.replies.clear()
    assert ask_both(app, due) == ALLOWED


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"current_tenant": "tenantB"}, "wrong_tenant"),
        ({"permissions": OMIT}, "missing_permission"),
        ({"name": "carol"}, "user_id_conflict"),
        ({"name": OMIT, "email": OMIT}, "allowed"),
    ],
)
def test_renewed_claims_are_judged_as_at_login(app, provider, due, change, reason):
    sign_in(app, "carol", "dataflow.tenanta")
    provider.users["alice"] |= change
    assert ask_both(app, due) == [reason] * 2


def test_a_renamed_user_can_be_revoked_by_the_new_name(app, provider, due):
    provider.users["alice"]["name"] = "alicia"
    assert due.fetch(app.url(LAB)).seen["x-user-id"] == "alicia"
    assert app.run(accounts_of(app).revoke("alicia")) == 1
    assert ask_both(app, due) == SIGNED_OUT


def test_a_revocation_beats_a_refresh_in_flight(app, provider, due):
    request = refreshing(app, provider, due)
    assert app.run(accounts_of(app, instance=1).revoke("alice")) == 1
    provider.hang.clear()
    assert request.result() == "login_required"
    assert ask_both(app, due) == SIGNED_OUT


@pytest.mark.parametrize("fault", ["failing", "unanswered"])
def test_a_rotated_token_outlasts_a_store_outage(app, provider, due, fault):
    request = refreshing(app, provider, due)
    getattr(app.store, fault).add("replace_session")
    provider.hang.clear()
    wait_until(lambda: app.store.calls["replace_session"] >= 3, "repeated writes")
    getattr(app.store, fault).clear()
    assert request.result() == "allowed"
    assert_refreshes_again(app, provider, due)


def test_a_request_that_waits_for_that_write_blames_the_store(app, provider, due, monkeypatch):
    app.store.failing.add("replace_session")
    first = in_background(ask, app, 0, due)
    wait_until(lambda: app.store.calls["replace_session"], "a failed write")
    monkeypatch.setattr(refresh, "REQUEST_SECONDS", 0.1)
    assert ask(app, 0, due) == "store_unavailable"
    app.store.failing.clear()
    assert first.result() == "allowed"


def test_a_late_write_does_not_undo_a_newer_rotation(app, provider, due):
    request = refreshing(app, provider, due)
    app.store.failing.add("replace_session")
    provider.hang.clear()
    wait_until(lambda: app.store.calls["replace_session"], "a failed write")
    newer, realm = replace(stored_session(app), refresh_token="newer"), app.snapshot.tenants["tenanta"].realm
    sealed = seal_session(app.snapshot.secrets.keys, realm, newer)
    assert app.run(app.store.real.replace_session(realm, newer.id, sealed, newer.revision))
    app.store.failing.clear()
    assert request.result() == "allowed"
    assert stored_session(app).refresh_token == "newer"


@pytest.mark.parametrize(("fault", "method"), [("unanswered", "lock"), ("failing", "unlock")])
def test_an_outage_leaves_no_lock_behind(app, provider, due, fault, method):
    provider.replies["refresh"] = (503, {})
    getattr(app.store, fault).add(method)
    assert ask(app, 0, due).endswith("_unavailable")
    getattr(app.store, fault).clear()
    provider.replies.clear()
    assert ask(app, 1, due) == "allowed"  # a request gives up before a lock expires


def test_stopping_waits_for_a_refresh(app, provider, due):
    refreshing(app, provider, due)

    async def stop():
        finishing = asyncio.create_task(app.instances[0].engine.refresher.finish())
        await asyncio.sleep(0.05)
        assert not finishing.done()
        provider.hang.clear()
        await finishing

    app.run(stop())
    session = stored_session(app)
    assert session.refreshed >= session.created + INTERVAL
