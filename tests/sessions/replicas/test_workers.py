"""`serve --workers 2` with the real service."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

from prometheus_client.mmap_dict import MmapedDict

from tests.sessions.users import LAB, ask, copy_of, sign_in
from tests.support.processes import wait_until
from tests.support.real.redis import Redis
from tests.support.stack import Stack, two_tenants

BATCH = 280


def allows_by_worker(temporary):
    """From the files that /metrics adds up."""
    return [
        sum(
            value
            for key, value, *_ in MmapedDict.read_all_values_from_file(str(file))
            if json.loads(key)[2].items() >= {"module": "datalab", "reason": "allowed"}.items()
        )
        for file in temporary.glob("*/counter_*.db")
    ]


def test_two_workers_share_the_load_the_metrics_and_every_change(tmp_path, tmp_path_factory, provider):
    temporary = tmp_path_factory.mktemp("t")
    env = {"TMPDIR": str(temporary), "EXTAUTHZ_DRAIN_SECONDS": "0"}
    with Redis(tmp_path) as redis, ThreadPoolExecutor(4) as pool:
        config = two_tenants(provider.issuer, store={"url": redis.url})
        with Stack(tmp_path, config, workers=2, env=env) as stack:
            wait_until(lambda: len(stack.logs(event="serving")) == 2, "both workers")
            alice, sent = sign_in(stack, "alice"), [1]

            def both_have_a_share():
                statuses = pool.map(lambda _: alice.fetch(stack.url(LAB)).status, range(BATCH))
                assert set(statuses) == {200}
                sent.append(BATCH)
                return sum(count > BATCH / 2 for count in allows_by_worker(temporary)) == 2

            wait_until(both_have_a_share, "load on both workers", seconds=120)
            wait_until(lambda: sum(allows_by_worker(temporary)) >= sum(sent), "the workers' latest counts")
            total = stack.service.metric("extauthz_checks_total", module="datalab", reason="allowed")
            assert total == sum(sent) > max(allows_by_worker(temporary))

            def on_new_connections(browser):
                return set(pool.map(lambda _: ask(stack, 0, browser), range(24)))

            stack.reconfigure(tenants={"tenantA": {"deny": [{"users": ["alice"]}]}})
            wait_until(lambda: len(stack.logs(event="reload")) >= 2, "both workers to reload")
            assert on_new_connections(alice) == {"denied_by_rule"}
            kept = copy_of(alice)
            alice.fetch(stack.url(LAB, "/.extauthz/logout"))
            wait_until(lambda: on_new_connections(kept) == {"login_required"}, "the logout", seconds=10)

            stack.service.process.signal(signal.SIGTERM)
            assert stack.service.process.popen.wait(60) == 0


def test_several_workers_are_refused_with_the_memory_store(tmp_path, provider):
    stack = Stack(tmp_path, two_tenants(provider.issuer))
    stack.app.server_close()
    stack.write_config()
    result = stack.cli("serve", "--workers", "2")
    assert result.returncode == 1
    assert "memory://" in result.stderr
    assert "Traceback" not in result.stderr
