"""A process that runs short of descriptors, loses a part, or meets clients that hang up."""

import resource
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from extauthz.runtime.descriptors import raise_limit
from tests.api.rig import CHECK, Server, check_message, fetch
from tests.support.browser import Browser
from tests.support.fake_provider import FakeProvider
from tests.support.processes import accepts, wait_until
from tests.support.stack import CLIENTS, USERS, Stack, two_tenants

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it sets another process's limits")


def connections(exits, port, count):
    raise_limit()
    return [exits.enter_context(socket.create_connection(("127.0.0.1", port), 60)) for _ in range(count)]


def test_the_soft_limit_of_descriptors_is_raised(tmp_path):
    with Server(tmp_path, before=["prlimit", "--nofile=256:4096"]).started() as server:
        assert resource.prlimit(server.pid, resource.RLIMIT_NOFILE) == (4096, 4096)


def test_more_connections_than_descriptors_close_no_port(tmp_path):
    with Server(tmp_path, before=["prlimit", "--nofile=1024:1024"]).started() as server:
        with ExitStack() as exits:
            connections(exits, server.ports["web"], 1500)
            with server.channel() as channel:
                assert channel.unary_unary(CHECK)(check_message("/allow"), timeout=60)
            assert server.admin("/healthz").status == 200

        def page():
            with suppress(OSError):
                return fetch(server.ports["web"], "/page").status == 200

        server.wait_until(page, "the web listener to answer")
        assert not server.events("part_died")


@pytest.mark.parametrize("name", ["web", "grpc", "admin"])
def test_a_dead_listener_ends_the_process(tmp_path, name):
    with Server(tmp_path).started() as server:
        resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (64, 64))
        with ExitStack() as exits, suppress(ConnectionError):
            connections(exits, server.ports[name], 100)
            wait_until(lambda: not accepts(server.ports[name]), "the port to close")
        assert server.popen.wait(60) == 1
    assert [each["part"] for each in server.events("part_died")] == [f"listen.{name}"]
    assert "Traceback" not in server.output()


def test_a_dead_background_task_fails_both_probes(tmp_path):
    with Server(tmp_path, drain_seconds=600).started() as server, server.channel() as channel:
        channel.unary_unary(CHECK)(check_message("/end-background"))
        [line] = server.wait_until(lambda: server.events("part_died"), "the log line")
        assert line["part"] == "waiting"
        assert (server.admin("/healthz").status, server.admin("/readyz").status) == (503, 503)
        server.kill()


def test_a_worker_with_a_dead_background_task_is_replaced(tmp_path):
    with Server(tmp_path, workers=2).started() as server:
        fetch(server.ports["web"], "/end-background")
        server.wait_until(lambda: len(server.events("serving")) == 3, "a replacement")
        assert [each["status"] for each in server.events("worker_died")] == [1]


def test_clients_that_hang_up_fail_no_other_tenants_check(tmp_path):
    """Both tenants' checks wait for a refresh, and then one tenant's clients leave, a batch at a time."""
    with (
        FakeProvider(CLIENTS, users=USERS) as provider,
        Stack(
            tmp_path, two_tenants(provider.issuer, defaults={"session": {"refreshInterval": "1s"}})
        ) as stack,
        ThreadPoolExecutor() as pool,
        ExitStack() as exits,
    ):
        alice, bob = Browser("alice"), Browser("bob")
        hers, his = stack.url("datalab.tenanta"), stack.url("datalab.tenantb")
        assert alice.open(hers).seen and bob.open(his).seen
        request = (
            f"GET / HTTP/1.1\r\nhost: {hers.split('/')[2]}\r\ncookie: {alice.cookie_header(hers)}\r\n\r\n"
        )
        clients = connections(exits, stack.port, 900)

        def reads():
            return stack.service.metric("extauthz_cache_lookups_total", cache="session", result="miss")

        provider.hang.add("refresh")
        waiting = pool.submit(
            wait_until, lambda: (reply := bob.fetch(his)) and provider.calls["refresh"] and reply, ""
        )
        wait_until(lambda: provider.calls["refresh"], "bob's refresh")
        before = reads()
        for client in clients:
            client.sendall(request.encode())
        wait_until(lambda: reads() >= before + len(clients), "all the checks to be pending")
        for client in clients:
            client.close()
        wait_until(lambda: stack.envoy.output().count('"status":0') >= len(clients), "Envoy to cancel them")
        provider.hang.clear()
        assert waiting.result().status == 200
        # Envoy repeats the checks of a connection that was closed, which would show as further reads.
        assert reads() == before + len(clients)
