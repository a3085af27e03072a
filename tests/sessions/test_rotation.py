"""The ways in which a rotated refresh token could be lost, or a spent one sent again."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from extauthz.common.sealing import seal, unseal
from extauthz.providers.claims import client_of
from extauthz.sessions import lock
from extauthz.sessions.lock import HOLDER_SECONDS, LOCK_SECONDS
from extauthz.sessions.record import seal_session
from extauthz.sessions.store import Written
from tests.sessions.faults import EVERYTHING
from tests.sessions.test_refresh import INTERVAL, assert_refreshes_again, refreshing, stored_session
from tests.sessions.users import ask, in_background, let_pass, sign_in
from tests.support.processes import wait_until

REALM = "tenanta"


@pytest.fixture
def due(app, provider):
    alice = sign_in(app, "alice")
    let_pass(app, provider, INTERVAL)
    return alice


def wait_for_calls(app, name, count, unless=lambda: False):
    goal = app.store.calls[name] + count
    wait_until(lambda: app.store.calls[name] >= goal or unless(), f"calls of {name}", 10)


def test_a_save_that_is_blocked_for_longer_than_the_lock_lasts(app, provider, due):
    first = refreshing(app, provider, due)
    app.store.failing.add("replace_session")
    provider.hang.clear()
    wait_for_calls(app, "replace_session", 1)
    app.clock.advance(3 * LOCK_SECONDS, provider)
    second = in_background(ask, app, 1, due)
    wait_for_calls(app, "lock", 3, unless=second.done)
    app.store.failing.clear()
    assert (first.result(), second.result(), provider.reuses) == ("allowed", "allowed", 0)
    assert_refreshes_again(app, provider, due)


def test_a_holder_at_work_keeps_its_lock(app, provider, due, monkeypatch):
    monkeypatch.setattr(lock, "_RENEW_SECONDS", 0.02)
    first = refreshing(app, provider, due)
    for _ in range(3):
        app.clock.advance(LOCK_SECONDS / 2, provider)
        wait_for_calls(app, "lock", 2)
    assert not app.run(app.store.real.lock(REALM, stored_session(app).id, "other", 1, take_over=True))
    provider.hang.clear()
    assert first.result() == "allowed"


def test_a_dead_holder_is_replaced(app, provider, due, monkeypatch):
    monkeypatch.setattr(lock, "GRACE_SECONDS", 0.2)
    app.run(app.store.lock(REALM, stored_session(app).id, "dead", LOCK_SECONDS, linger=HOLDER_SECONDS))
    app.clock.advance(LOCK_SECONDS, provider)
    assert ask(app, 0, due) == "allowed"


def test_a_holder_that_wakes_after_its_replacement_sends_nothing(app, provider, due, monkeypatch):
    monkeypatch.setattr(lock, "GRACE_SECONDS", 0)
    monkeypatch.setattr(lock, "time", SimpleNamespace(monotonic=app.clock.monotonic))
    with app.store.reply_held("session_by_id", lambda: in_background(ask, app, 0, due)) as stalled:
        app.clock.advance(LOCK_SECONDS, provider)
        assert ask(app, 1, due) == "allowed"
    assert (stalled.result(), provider.reuses) == ("provider_unavailable", 0)
    assert_refreshes_again(app, provider, due)


def test_a_replica_that_began_to_stop_while_it_waited_for_the_lock_sends_nothing(app, provider, due):
    held = REALM, stored_session(app).id, "other"
    app.run(app.store.lock(*held, LOCK_SECONDS))
    request = in_background(ask, app, 0, due)
    wait_for_calls(app, "lock", 1)
    stopping = in_background(app.run, app.instances[0].engine.refresher.finish())
    wait_for_calls(app, "lock", 2)
    app.run(app.store.unlock(*held))
    stopping.result()
    assert (request.result(), provider.calls["refresh"]) == ("provider_unavailable", 0)


@pytest.mark.parametrize("refreshers", [[0], [0, 1], [1, 1, 0]])
def test_unconfirmed_saves_that_a_failover_loses_are_made_again(app, provider, due, monkeypatch, refreshers):
    store, session_id = app.store.real, stored_session(app).id
    replicated, write = app.run(store.session_by_id(REALM, session_id)), store.replace_session

    async def unconfirmed(*arguments):
        return await write(*arguments) and Written.UNCONFIRMED

    app.store.failing.add("replicated")
    with monkeypatch.context() as patch:
        patch.setattr(store, "replace_session", unconfirmed)
        for instance in refreshers:
            let_pass(app, provider, INTERVAL)
            assert ask(app, instance, due) == "allowed"
    newest = stored_session(app).refresh_token
    store._realm(REALM).sessions.get(session_id).stored = replicated
    app.store.failing.clear()
    wait_until(lambda: stored_session(app).refresh_token == newest, "the newest token to be back", 10)
    assert_refreshes_again(app, provider, due)


def test_after_an_outage_that_lost_the_lock_its_holder_goes_first(app, provider, due, monkeypatch):
    monkeypatch.setattr("extauthz.sessions.saving._POLL_SECONDS", 0.3)
    request = refreshing(app, provider, due)
    app.store.failing.add(EVERYTHING)
    provider.hang.clear()
    wait_until(lambda: app.store.calls["replace_session"], "a failed write")
    app.store.real._realm(REALM).locks.pop(*app.run(app.store.real.find_sessions(REALM)))
    app.instances[1].engine.sessions.cache.feed_reset()
    app.store.failing.clear()
    assert (ask(app, 1, due), request.result(), provider.reuses) == ("allowed", "allowed", 0)


@pytest.fixture
def unconfirmed_saves(app, monkeypatch):
    write = app.store.real.replace_session

    async def unconfirmed(*arguments):
        return await write(*arguments) and Written.UNCONFIRMED

    monkeypatch.setattr(app.store.real, "replace_session", unconfirmed)
    app.store.failing.add("replicated")


def failover_back_to_now(app):
    """Returns a function that loses all later writes of the session."""
    store, session_id = app.store.real, stored_session(app).id
    replicated = app.run(store.session_by_id(REALM, session_id))
    return lambda: setattr(store._realm(REALM).sessions.get(session_id), "stored", replicated)


def rotate_and_fail(app, provider, browser, instance):
    provider.bad_signature = True
    assert ask(app, instance, browser) == "provider_unavailable"
    provider.bad_signature = False


def let_the_replicas_confirm(app):
    app.store.failing.clear()
    for instance in app.instances:
        app.run(instance.engine.refresher._saver.finish(10))


@pytest.mark.parametrize("refreshers", [[0, 0], [0, 1], [1, 0, 1, 0]])
def test_a_failover_loses_the_tokens_of_several_refreshes_that_failed_halfway(
    app, provider, due, unconfirmed_saves, refreshers
):
    fail_over = failover_back_to_now(app)
    for instance in refreshers:
        rotate_and_fail(app, provider, due, instance)
    newest = stored_session(app).refresh_token
    fail_over()
    let_the_replicas_confirm(app)
    assert stored_session(app).refresh_token == newest
    assert (ask(app, 0, due), provider.reuses) == ("allowed", 0)


def test_a_failover_during_a_refresh_loses_the_token_that_it_has_sent(app, provider, due, unconfirmed_saves):
    fail_over = failover_back_to_now(app)
    rotate_and_fail(app, provider, due, 1)
    provider.hang.add("refresh")
    request = in_background(ask, app, 0, due)
    wait_until(lambda: provider.calls["refresh"] == 2, "the second refresh")
    fail_over()
    provider.hang.clear()
    assert request.result() == "allowed"
    let_the_replicas_confirm(app)
    assert_refreshes_again(app, provider, due)


def test_a_token_is_kept_for_its_own_time_and_not_for_that_of_an_earlier_one(
    app, provider, due, unconfirmed_saves, monkeypatch
):
    """All of a tenant's unconfirmed tokens share one wait, which the first of them has begun."""
    saver = app.instances[0].engine.refresher._saver
    waits, until_replicated = [], saver._until_replicated

    async def first_wait_runs_out(realm):
        waits.append(realm)
        if len(waits) == 1:
            raise TimeoutError
        await until_replicated(realm)

    monkeypatch.setattr(saver, "_until_replicated", first_wait_runs_out)
    fail_over = failover_back_to_now(app)
    rotate_and_fail(app, provider, due, 0)
    fail_over()
    let_the_replicas_confirm(app)
    assert (ask(app, 0, due), provider.reuses) == ("allowed", 0)


@pytest.mark.parametrize("rotated_again", [False, True])
def test_a_kept_token_does_not_replace_a_newer_one_of_the_release(
    app, provider, due, unconfirmed_saves, rotated_again
):
    """0.1.0 writes a session back without the fields that it does not know."""
    for _ in range(3):
        rotate_and_fail(app, provider, due, 0)
    session, snapshot = stored_session(app), app.snapshot
    client = client_of(snapshot, snapshot.tenants["tenanta"])
    tokens = app.run(app.instances[1].engine.refresher._providers.refresh(client, session.refresh_token))
    sealed = seal_session(snapshot.secrets.keys, REALM, replace(session, refresh_token=tokens.refresh_token))
    record = unseal(snapshot.secrets.keys, place := f"session {REALM} {session.id}", sealed)
    record.pop("token_serial", None)
    sealed = seal(snapshot.secrets.keys, place, record)
    assert app.run(app.store.replace_session(REALM, session.id, sealed, session.revision))
    if rotated_again:
        rotate_and_fail(app, provider, due, 1)
    let_the_replicas_confirm(app)
    assert (ask(app, 0, due), provider.reuses) == ("allowed", 0)
