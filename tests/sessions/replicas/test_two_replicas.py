"""Refresh, revocation and key rotation on two real replicas that share a Redis."""

import base64
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from tests.sessions.users import (
    ALLOWED,
    FLOW,
    LAB,
    LAB_OF_B,
    NEW_KEY,
    SIGNED_OUT,
    ask,
    ask_both,
    copy_of,
    new_user,
    sign_in,
    sign_in_until_due,
)
from tests.support.processes import wait_until
from tests.support.stack import KEY
from tests.support.tools import ROOT


@pytest.fixture(scope="module")
def due_browsers(running_pair, running_provider):
    """Signed in together, so that their tokens expire during one wait."""
    running_provider.reset()
    tenants = [("tenantA", LAB)] * 7 + [("tenantB", LAB_OF_B)]
    people = [(new_user(running_provider, tenant), site) for tenant, site in tenants]
    browsers = sign_in_until_due(running_pair, running_provider, *people)
    return [(browser, running_provider.users[browser.user]) for browser in browsers]


@pytest.fixture
def due(due_browsers, provider, request):
    """A browser whose next request refreshes: of tenantA, or with the parameter -1, of tenantB."""
    browser, claims = due_browsers.pop(getattr(request, "param", 0))
    provider.users[browser.user] = claims
    return browser


@pytest.fixture
def sessions(pair, command):
    def run(*words, status=0):
        result = command(pair.service.path, "sessions", *words, env=pair.env)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in words else result

    return run


def wait_until_refused(pair, browser, site=LAB):
    wait_until(lambda: ask_both(pair, browser, site) == SIGNED_OUT, "both to refuse", seconds=5)


def test_twenty_requests_and_a_slow_provider_make_one_refresh(pair, provider, due):
    provider.delay["refresh"] = 5
    with ThreadPoolExecutor(20) as pool:
        reasons = list(pool.map(lambda number: ask(pair, number % 2, due), range(20)))
    assert reasons == ["allowed"] * 20
    assert (provider.calls["refresh"], provider.reuses) == (1, 0)
    assert due.step(pair.url(LAB)).seen["x-user-id"] == due.user


def test_a_reply_with_no_id_token_keeps_the_identity(pair, provider, due):
    provider.id_token_at_refresh = False
    assert (ask_both(pair, due), provider.calls["refresh"]) == (ALLOWED, 1)
    assert due.step(pair.url(LAB)).seen["x-user-id"] == due.user


def test_access_ends_with_the_permission(pair, provider, due):
    provider.users[due.user]["permissions"] = ["dataflow"]
    assert (ask_both(pair, due), provider.calls["refresh"]) == (["missing_permission"] * 2, 1)
    assert due.open(pair.url(FLOW)).seen["x-user-id"] == due.user
    assert provider.calls["authorize"] == 0


def test_invalid_grant_ends_the_session(pair, provider, due, sessions):
    provider.revoke(due.user)
    assert (ask_both(pair, due), provider.calls["refresh"]) == (SIGNED_OUT, 1)
    assert sessions("list", "--tenant", "tenantA", "--user", due.user, "--json") == []
    assert len(pair.logs(event="revocation", reason="invalid_grant", user=due.user)) == 1


def test_a_503_keeps_the_session(pair, provider, due):
    provider.replies["refresh"] = (503, {})
    assert ask_both(pair, due) == ["provider_unavailable"] * 2
    reply = due.step(pair.url(LAB))
    assert (reply.status, reply.set_cookies) == (503, [])
    provider.replies.clear()
    assert ask_both(pair, due) == ALLOWED


def test_a_stopped_provider_keeps_the_session_and_spares_those_not_due(pair, provider, due):
    other = sign_in(pair, new_user(provider))
    provider.stop()
    try:
        assert (ask_both(pair, due), ask_both(pair, other)) == (["provider_unavailable"] * 2, ALLOWED)
    finally:
        provider.start()
    wait_until(lambda: ask_both(pair, due) == ALLOWED, "the provider's return")


@pytest.mark.parametrize("due", [-1], indirect=True)
def test_a_tenant_refreshes_with_its_own_client(pair, provider, due):
    assert ask_both(pair, due, LAB_OF_B) == ALLOWED
    (request,) = provider.requests["refresh"]
    assert base64.b64decode(request["authorization"].removeprefix("Basic ")) == b"tenantB:secret-of-b"


def test_the_refresh_of_a_cancelled_request_completes(pair, provider, due):
    before = pair.replicas[0].metric("extauthz_refreshes_total", result="ok")
    provider.hang.add("refresh")
    with pytest.raises(grpc.RpcError, match="DEADLINE_EXCEEDED"):
        ask(pair, 0, due, timeout=1)
    wait_until(lambda: provider.calls["refresh"], "the refresh")
    provider.hang.clear()
    wait_until(lambda: pair.replicas[0].metric("extauthz_refreshes_total", result="ok") > before, "its end")
    assert (ask_both(pair, due), provider.calls["refresh"], provider.reuses) == (ALLOWED, 1, 0)


def test_logout_reaches_every_host_and_replica(pair, provider):
    browser = sign_in(pair, new_user(provider), LAB, FLOW)
    kept = copy_of(browser)
    assert ask_both(pair, kept, LAB) == ask_both(pair, kept, FLOW) == ALLOWED
    assert browser.open(pair.url(LAB, "/.extauthz/logout")).url == f"{pair.auth_url}/oauth/signed-out"
    for site in (LAB, FLOW):
        wait_until_refused(pair, kept, site)


def test_sessions_per_user_counts_over_all_replicas(pair, provider):
    pair.reconfigure(defaults={"quota": {"sessionsPerUser": 2}})
    try:
        user = new_user(provider)
        first, second = sign_in(pair, user), sign_in(pair, user)
        assert ask_both(pair, first) == ALLOWED
        third = sign_in(pair, user)
        wait_until_refused(pair, first)
        assert ask_both(pair, second) == ask_both(pair, third) == ALLOWED
    finally:
        pair.reconfigure(defaults={"quota": {"sessionsPerUser": 50}})


def test_list_and_revoke_one_user(pair, provider, sessions):
    user, colleague = new_user(provider), sign_in(pair, new_user(provider))
    namesake = sign_in(pair, new_user(provider, "tenantB", name=user), LAB_OF_B, name=user)
    devices = [sign_in(pair, user), sign_in(pair, user)]
    assert [ask_both(pair, each) for each in devices] == [ALLOWED] * 2

    listed = sessions("list", "--tenant", "tenanta", "--user", user.upper(), "--json")
    assert [(row["user"], row["subject"]) for row in listed] == [(user, f"{user}-id")] * 2
    assert all(row["created"] <= row["lastSeen"] < row["expires"] for row in listed)
    table = sessions("list", "--tenant", "tenantA").stdout
    assert table.split()[:2] == ["ID", "USER"]
    assert colleague.user in table
    assert not any(value in table for jar in colleague.cookies.values() for value in jar.values())

    result = pair.cli("sessions", "revoke", "--tenant", "tenantA", "--user", user)
    assert (result.returncode, result.stdout) == (0, "revoked: 2\n")
    revocation, audit = map(json.loads, result.stderr.splitlines())
    assert revocation.items() >= {"event": "revocation", "user": user, "sessions": 2}.items()
    assert audit.items() >= {"event": "audit", "action": "sessions_revoked", "subject": user}.items()
    for each in devices:
        wait_until_refused(pair, each)
    assert ask_both(pair, colleague) == ask_both(pair, namesake, LAB_OF_B) == ALLOWED


def test_revoke_everyone_of_a_tenant(pair, provider, sessions):
    pair.reconfigure(tenants={"tenantB": {"uid": "emptied"}})
    try:
        members = [sign_in(pair, new_user(provider, "tenantB"), LAB_OF_B) for _ in range(2)]
        neighbour = sign_in(pair, new_user(provider))
        assert sessions("revoke", "--tenant", "tenantB", "--all", "--json") == {"revoked": 2}
        for each in members:
            wait_until_refused(pair, each, LAB_OF_B)
        assert sessions("list", "--tenant", "tenantB").stdout == "no sessions\n"
        assert ask_both(pair, neighbour) == ALLOWED
    finally:
        pair.reconfigure(tenants={"tenantB": {"uid": "tenantB"}})


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ("revoke --tenant tenantA", 2, "either --user or --all"),
        ("revoke --tenant tenantA --user x --all", 2, "either --user or --all"),
        ("revoke --tenant tenantA --user=", 2, "either --user or --all"),
        ("revoke --tenant tenantA --user alcie", 0, "has no user alcie"),
        ("list --tenant tenantAA", 1, "did you mean"),
    ],
)
def test_a_mistaken_command_says_so(sessions, words, status, said):
    assert said in sessions(*words.split(), status=status).stderr


def test_a_replica_that_is_cut_off_from_redis_stops_allowing(pair, provider, sessions):
    revoked, valid = sign_in(pair, new_user(provider)), sign_in(pair, new_user(provider))
    assert ask_both(pair, revoked) == ask_both(pair, valid) == ALLOWED
    with pair.relay.cut():
        cut_at = time.monotonic()
        assert sessions("revoke", "--tenant", "tenantA", "--user", revoked.user, "--json") == {"revoked": 1}
        time.sleep(max(0, cut_at + 3 - time.monotonic()))
        assert ask_both(pair, revoked) == ["login_required", "store_unavailable"]
        assert ask(pair, 0, valid) == "allowed"
    wait_until(lambda: ask(pair, 1, valid) == "allowed", "the link's return")
    assert ask_both(pair, revoked) == SIGNED_OUT


def test_keys_rotate_and_retire_with_nobody_signed_out(pair, provider, sessions):
    resealed = sign_in(pair, new_user(provider))
    half_way = copy_of(resealed)
    half_way.cookies = {}
    callback = half_way.open(pair.url(LAB), until="/oauth/callback").location
    try:
        pair.reconfigure(keys=[NEW_KEY, KEY])
        assert ask_both(pair, resealed) == ALLOWED
        assert half_way.open(callback).seen["x-user-id"] == half_way.user

        pair.reconfigure(keys=[NEW_KEY])  # too early
        assert (ask_both(pair, resealed), ask_both(pair, half_way)) == (SIGNED_OUT, ALLOWED)

        pair.reconfigure(keys=[NEW_KEY, KEY])
        assert sessions("reseal", "--json")["resealed"] >= 1
        assert sessions("reseal", "--json") == {"resealed": 0}
        pair.reconfigure(keys=[NEW_KEY])
        assert ask_both(pair, resealed) == ask_both(pair, half_way) == ALLOWED
    finally:
        pair.reconfigure(keys=[KEY, NEW_KEY])


def test_the_commands_in_the_manual_work(pair, provider, command):
    alice = sign_in(pair, "alice")
    lines = re.findall(r"^extauthz ([^#\n]*)", (ROOT / "docs/operations.md").read_text(), re.MULTILINE)
    assert len(lines) >= 5
    for line in lines:
        result = command(pair.service.path, *line.split(), env=pair.env)
        assert result.exit_code == 0, (line, result.output)
    wait_until_refused(pair, alice)


def test_neither_redis_nor_the_logs_hold_a_token_or_a_cookie(pair, provider):
    browser = sign_in(pair, new_user(provider, email="private@a.test"))
    stored = b"".join(path.read_bytes() for path in pair.redis.directory.rglob("*.aof")).decode("latin-1")
    assert browser.user in stored
    logged = "".join(replica.process.output() for replica in pair.replicas)
    cookies = [value for jar in browser.cookies.values() for value in jar.values()]
    for secret in ("fake-refresh", "fake-access", "eyJhbGci", "private@a.test", *cookies):
        assert secret not in stored + logged
