"""Two replicas on a real Redis Cluster, behind Envoy."""

from tests.sessions.users import LAB, LAB_OF_B, ask, sign_in
from tests.support.processes import wait_until
from tests.support.real.redis_cluster import RedisCluster
from tests.support.stack import Stack, two_tenants


def test_a_moved_tenant_keeps_its_sessions_and_a_lost_shard_costs_only_its_own(tmp_path, provider, command):
    with RedisCluster(tmp_path) as cluster:
        config = two_tenants(provider.issuer, store={"url": cluster.url, "timeout": "3s"})
        with Stack(tmp_path, config, replicas=2) as stack:
            alice, carol = sign_in(stack, "alice"), sign_in(stack, "carol", "dataflow.tenanta")
            bob = sign_in(stack, "bob", LAB_OF_B)

            def answers(browser, site=LAB):
                return {ask(stack, replica, browser, site) for replica in (0, 1)}

            def misses():
                return stack.service.metric("extauthz_cache_lookups_total", cache="session", result="miss")

            def is_cached(browser, site):
                before = misses()
                return answers(browser, site) == {"allowed"} and misses() == before

            assert answers(alice) == answers(carol, "dataflow.tenanta") == {"allowed"}
            taken = (cluster.owner("tenanta"), cluster.owner("tenantb"))
            target = next(node for node in cluster.nodes if node not in taken)
            with cluster.moving("tenanta", target):
                assert answers(alice) <= {"allowed", "store_unavailable"}
            assert answers(alice) == {"allowed"}
            revoke = ["sessions", "revoke", "--tenant", "tenantA", "--user", "carol"]
            assert command(stack.service.path, *revoke).exit_code == 0
            wait_until(lambda: answers(carol, "dataflow.tenanta") == {"login_required"}, "the revocation")

            wait_until(lambda: is_cached(alice, LAB), "the new shard's feed")
            target.kill()
            wait_until(lambda: answers(alice) == {"store_unavailable"}, "the lost shard to be noticed")
            wait_until(lambda: is_cached(bob, LAB_OF_B), "the other shard's cache")
            target.start()
            wait_until(lambda: answers(alice) == {"allowed"}, "the shard's return")
