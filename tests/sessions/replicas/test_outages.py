"""Redis and replicas fail while requests flow through Envoy. Run with -s to see the counts."""

import signal

import grpc
import pytest

from extauthz.sessions.lock import LOCK_SECONDS
from tests.sessions.replicas.traffic import Traffic
from tests.sessions.users import ALLOWED, LAB, ask, ask_both, in_background, new_user, sign_in_until_due
from tests.support.browser import Browser
from tests.support.processes import wait_until


@pytest.mark.parametrize(("fail", "recover"), [("kill", "start"), ("freeze", "thaw")])
def test_redis_fails_and_returns(pair, provider, fail, recover):
    processes = [replica.process for replica in pair.replicas]
    # So short that the outage also meets refreshes, with tokens that rotate.
    provider.access_token_lifetime = 1
    with Traffic(pair, provider) as traffic:
        wait_until(lambda: provider.calls["refresh"] >= 3, "refreshes")
        getattr(pair.redis, fail)()
        try:
            traffic.wait_for("store_unavailable")
            assert all(replica.is_ready() for replica in pair.replicas)
            newcomer = Browser(new_user(provider)).open(pair.url(LAB))
            assert (newcomer.status, newcomer.reason) == (503, "store_unavailable")
        finally:
            getattr(pair.redis, recover)()
        print(f"steady again after {traffic.wait_until_steady():.1f} s")
        refreshes = provider.calls["refresh"]
        wait_until(lambda: provider.calls["refresh"] >= refreshes + 3, "refreshes after the outage")
        assert [ask_both(pair, member) for member in traffic.members] == [ALLOWED] * 3
    traffic.assert_only("store_unavailable")
    assert provider.reuses == 0
    assert all(process.popen.poll() is None for process in processes)


def test_a_replica_dies_in_the_middle_of_refreshes(pair, provider):
    victim = pair.replicas[0]
    rotated, unanswered = sign_in_until_due(pair, provider, *((new_user(provider), LAB) for _ in range(2)))
    with Traffic(pair, provider) as traffic:
        requests = []
        for browser, step in ((rotated, "userinfo"), (unanswered, "refresh")):
            provider.hang.add(step)
            before = provider.calls[step]
            requests.append(in_background(ask, pair, 0, browser))
            wait_until(lambda s=step, n=before: provider.calls[s] > n, step)
        victim.process.kill()
        try:
            assert all(isinstance(request.exception(), grpc.RpcError) for request in requests)
            provider.rotate_refresh_tokens = False  # a rotation whose reply nobody hears is lost for good
            provider.hang.clear()

            requests = [in_background(each.step, pair.url(LAB)) for each in (rotated, unanswered)]
            traffic.wait_until_steady()
            locks = pair.redis.client.keys("*:lock:*")
            assert (len(locks), provider.calls["refresh"]) == (2, 2)
            for lock in locks:
                assert 0 < pair.redis.client.ttl(lock) <= LOCK_SECONDS
                pair.redis.client.delete(lock, lock.replace(b":lock:", b":held:"))  # spares the test the wait
            users = [request.result().seen["x-user-id"] for request in requests]
            assert (users, provider.reuses) == ([rotated.user, unanswered.user], 0)
        finally:
            victim.start()
        traffic.wait_until_steady()
    traffic.assert_only()


def test_a_rolling_restart_fails_no_request(pair, provider):
    provider.access_token_lifetime, provider.delay["refresh"] = 1, 0.2  # so that stops meet refreshes
    with Traffic(pair, provider) as traffic:
        for replica in pair.replicas:
            replica.process.signal(signal.SIGTERM)
            assert replica.process.popen.wait(60) == 0
            replica.start()
            wait_until(lambda r=replica: r.metric("extauthz_checks_total"), "Envoy to use it again")
        traffic.wait_until_steady()
    traffic.assert_only()
    assert provider.reuses == 0
