"""Many refreshes at once, at a provider that is slow or that hangs for one tenant."""

import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from extauthz.clients import shares
from extauthz.clients.oidc import providers
from tests.support.callers import answer, signed_in
from tests.support.processes import wait_until
from tests.support.stack import account


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    monkeypatch.setattr("extauthz.sessions.refresh.REQUEST_SECONDS", 100)


def due_sessions(app, provider, count):
    provider.users |= {f"user{n}": account(f"user{n}") for n in range(count)}
    browsers = [signed_in(app, f"user{n}", "datalab.tenanta") for n in range(count)]
    app.clock.advance(400, provider)
    return browsers


async def reasons(app, browsers):
    url, host = app.url("datalab.tenanta"), app.url("datalab.tenanta").split("/")[2]
    headers = ({"host": host, "cookie": each.cookie_header(url)} for each in browsers)
    replies = await asyncio.gather(*(app.instances[0].answer("GET", url, each) for each in headers))
    return Counter(reply.reason or "allowed" for reply in replies)


def test_600_sessions_fall_due_at_a_slow_provider_that_rotates_tokens(start, provider):
    provider.rotate_refresh_tokens, app = True, start()
    browsers = due_sessions(app, provider, 600)
    provider.delay["refresh"] = 3
    assert app.run(reasons(app, browsers)) == {"allowed": 600}
    provider.delay.clear()
    app.clock.advance(400, provider)
    assert app.run(reasons(app, browsers)) == {"allowed": 600}
    assert (provider.calls["refresh"], provider.reuses) == (1200, 0)


def test_a_refresh_that_gets_no_connection_is_not_sent_and_stops_no_other_call(start, provider, monkeypatch):
    monkeypatch.setattr(shares, "POOLED_CONNECTIONS", 2)
    monkeypatch.setattr(providers, "REFRESH_QUEUE_SECONDS", 0.05)
    provider.rotate_refresh_tokens, app, limit = True, start(), shares.OWN_CONNECTIONS + 2
    bob = signed_in(app, "bob", "datalab.tenantb")
    browsers = due_sessions(app, provider, limit + 5)
    provider.hang.add("refresh")
    stuck = asyncio.run_coroutine_threadsafe(reasons(app, browsers), app._loop)
    wait_until(lambda: len(app.logs(event="refusal")) == 5, "the calls that found no connection")
    assert answer(app.browser("alice").open(app.url("datalab.tenanta"))) == "alice"

    other = asyncio.run_coroutine_threadsafe(
        asyncio.to_thread(bob.fetch, app.url("datalab.tenantb")), app._loop
    )
    wait_until(lambda: provider.calls["refresh"] == limit + 1, "the other tenant's refresh")
    provider.hang.clear()
    assert answer(other.result(60)) == "bob"
    assert stuck.result(60) == {"allowed": limit, "provider_unavailable": 5}
    assert all(app.run(reasons(app, [each])) == {"allowed": 1} for each in browsers)
    assert provider.reuses == 0


def test_logins_that_hang_leave_another_tenant_a_connection(start, provider, monkeypatch):
    monkeypatch.setattr(shares, "OWN_CONNECTIONS", 1)
    monkeypatch.setattr(shares, "POOLED_CONNECTIONS", 1)
    app = start()

    def login(user, site):
        return answer(app.browser(user).open(app.url(site)))

    with ThreadPoolExecutor(4) as pool:
        provider.hang.add("token")
        stuck = [pool.submit(login, "alice", "datalab.tenanta") for _ in range(2)]
        wait_until(lambda: provider.calls["token"] == 2, "the first tenant to hold all that it can")
        other = pool.submit(login, "bob", "datalab.tenantb")
        wait_until(lambda: provider.calls["token"] == 3, "the other tenant's call")
        assert not any(each.done() for each in stuck)
        provider.hang.clear()
        assert [each.result() for each in (*stuck, other)] == ["alice", "alice", "bob"]


def test_requests_do_not_each_call_a_provider_that_is_down(start, provider):
    app = start()
    browsers = due_sessions(app, provider, 5)
    provider.replies["refresh"] = (429, {}, {"Retry-After": "30"})
    assert all(app.run(reasons(app, [each])) == {"provider_unavailable": 1} for each in browsers * 4)
    assert provider.calls["refresh"] == 1
    provider.replies.clear()
    app.clock.advance(31, provider)
    assert app.run(reasons(app, browsers)) == {"allowed": 5}
