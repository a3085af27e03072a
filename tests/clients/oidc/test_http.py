import asyncio
import gzip
import socket
import threading
import time

import pytest

from extauthz.clients.http import HttpClient, HttpFailure, Reply, is_public
from extauthz.clients.shares import OWN_CONNECTIONS, POOLED_CONNECTIONS
from extauthz.common.limits import MIB
from tests.clients.oidc.helpers import until
from tests.support.fake_provider import FakeProvider, self_signed


@pytest.fixture
async def get():
    client = HttpClient()
    yield lambda url, **options: client.request("GET", url, dependency="test", operation="get", **options)
    await client.close()


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "10.0.0.1", "172.16.0.1", "192.168.0.1", "169.254.0.1", "100.64.0.1", "0.0.0.0"),
        *("224.0.0.1", "255.255.255.255", "::", "::1", "fe80::1%eth0", "fd00::1", "fec0::1", "ff0e::1"),
        *("::ffff:127.0.0.1", "::ffff:100.64.0.1", "::10.0.0.1", "64:ff9b::10.0.0.1", "2002:a00:1::", "name"),
    ],
)
def test_addresses_that_are_not_public(address):
    assert not is_public(address)


@pytest.mark.parametrize("address", ["8.8.8.8", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::8.8.8.8"])
def test_public_addresses(address):
    assert is_public(address)


@pytest.mark.parametrize("host", ["127.0.0.1", "a.stub.test", "a.b.localhost"])
async def test_public_only_refuses_loopback_even_with_a_connection_at_hand(get, fake, host):
    url = f"http://{host}:{fake.port}/jwks"
    assert (await get(url)).status == 200
    with pytest.raises(HttpFailure, match="not a public address"):
        await get(url, public_only=True)
    assert fake.calls["jwks"] == 1


@pytest.mark.parametrize(("pack", "headers"), [(bytes, {}), (gzip.compress, {"Content-Encoding": "gzip"})])
async def test_replies_are_capped_after_decompression(get, fake, pack, headers):
    fake.replies["jwks"] = (200, pack(b"x" * MIB), headers)
    assert len((await get(fake.origin + "/jwks")).body) == MIB
    fake.replies["jwks"] = (200, pack(b"x" * (MIB + 1)), headers)
    with pytest.raises(HttpFailure, match="1 MiB"):
        await get(fake.origin + "/jwks")


async def test_redirects_are_not_followed(get, fake):
    fake.replies["jwks"] = (302, b"", {"Location": fake.origin + "/userinfo"})
    reply = await get(fake.origin + "/jwks")
    assert (reply.status, reply.headers["location"]) == (302, fake.origin + "/userinfo")
    assert not fake.calls["userinfo"]


async def test_failures_quote_no_query_credential_or_body(get, fake):
    url = f"http://user:hidden@127.0.0.1:{fake.port}/jwks?code=hidden"
    fake.replies["jwks"] = (200, b"hidden", {"Content-Encoding": "gzip"})
    fake.hang.add("userinfo")
    for call, expected in [
        (get(url), "exchange failed"),
        (get(url.replace("jwks", "userinfo"), timeout=0.05), "within 0.05 s"),
        (get(fake.origin, headers={"Authorization": "hidden\r\nX: y"}), "exchange failed"),
        (get("hidden"), "invalid URL"),
        (get("http://unknown.test/?hidden"), "cannot connect"),
    ]:
        with pytest.raises(HttpFailure, match=expected) as caught:
            await call
        assert "hidden" not in str(caught.value)


async def test_a_tenant_whose_calls_hang_starves_no_other_host_or_tenant(get, fake):
    fake.hang.add("userinfo")
    limit = OWN_CONNECTIONS + POOLED_CONNECTIONS
    calls = (get(fake.origin + "/userinfo", timeout=120, owner="a") for _ in range(limit + 50))
    stuck = list(map(asyncio.ensure_future, calls))
    await until(lambda: fake.calls["userinfo"] >= limit)
    assert (await get(f"http://other.localhost:{fake.port}/jwks", timeout=60, owner="a")).status == 200
    assert (await get(fake.origin + "/jwks", timeout=60, owner="b")).status == 200
    with pytest.raises(HttpFailure, match="no connection came free"):
        await get(fake.origin + "/jwks", timeout=0.01, owner="a")
    assert (fake.calls["userinfo"], fake.calls["jwks"]) == (limit, 2)
    fake.hang.clear()
    assert {reply.status for reply in await asyncio.gather(*stuck)} == {401}


async def test_hanging_look_ups_starve_no_other(get, fake, monkeypatch):
    release, waiting, stub = threading.Event(), [], socket.getaddrinfo

    def look_up(host, *rest):
        if host.startswith("slow"):
            waiting.append(host)
            release.wait(120)
        return stub(host, *rest)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    urls = [f"http://slow{number % 40}.stub.test:{fake.port}/" for number in range(80)]
    stuck = asyncio.gather(*(get(url, timeout=120) for url in urls))
    try:
        await until(lambda: len(waiting) >= 40)
        assert (await get(f"http://quick.stub.test:{fake.port}/jwks", timeout=60)).status == 200
        assert len(waiting) == 40
    finally:
        release.set()
        await stuck


async def test_tls_needs_the_right_authority_and_name(get):
    with FakeProvider(tls=True) as fake:
        url = fake.origin + "/jwks"
        assert (await get(url, ca_pem="# Zürich\n" + fake.ca_pem)).status == 200
        for target, ca_pem, expected in [
            (url, None, "not trusted"),
            (url, self_signed("127.0.0.1")[0], "not trusted"),
            (url.replace("127.0.0.1", "a.localhost"), fake.ca_pem, "mismatch"),
            (url, "junk", "CA file"),
        ]:
            with pytest.raises(HttpFailure, match=expected):
                await get(target, ca_pem=ca_pem)


@pytest.mark.parametrize("body", [b"", b"<html>", b"\xff{", b"[" * 500_000, b"[" * 99 + b"]" * 99], ids=len)
def test_bad_json_is_a_failure(body):
    with pytest.raises(HttpFailure):
        Reply(200, {}, body).json()


def test_json_holds_only_what_can_be_encoded_again():
    body = b'\xef\xbb\xbf[NaN, 1e999, "\\ud800", {"\\ud800": 1, "a": 1.5}]'
    assert Reply(200, {}, body).json() == [None, None, None, {"a": 1.5}]


async def test_a_reply_that_came_while_the_process_was_frozen_is_not_thrown_away(get, fake):
    fake.hang.add("jwks")
    call = asyncio.create_task(get(fake.origin + "/jwks", timeout=0.5))
    await until(lambda: fake.calls["jwks"])
    time.sleep(0.8)  # noqa: ASYNC251 (this is the freeze)
    fake.hang.clear()
    assert (await call).status == 200
