"""Every client trusts a private authority from plain `openssl req -x509`, on Python 3.13 too."""

import asyncio
import json
import ssl
import subprocess
from dataclasses import replace

import pytest
from aiohttp import web

from extauthz.clients.http import HttpClient
from extauthz.clients.kubernetes import api
from extauthz.clients.store import open_store
from extauthz.config.schema.store_location import parse_store_url
from tests.support.processes import free_port
from tests.support.real.redis import Certificate, Redis
from tests.support.tools import program


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("authority")
    new = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    for words in (
        f"{new} -subj /CN=authority -keyout ca.key -out ca.pem",
        f"{new} -subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key"
        " -addext subjectAltName=IP:127.0.0.1,DNS:localhost -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run([program("openssl"), *words.split()], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(autouse=True)
def as_in_python_3_13(monkeypatch):
    usual = ssl.create_default_context

    def strict(*arguments, **options):
        context = usual(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)


@pytest.fixture
async def port(folder):
    async def empty_list(_):
        return web.json_response({"items": [], "metadata": {"resourceVersion": "7"}})

    context, port = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), free_port()
    context.load_cert_chain(folder / "server.pem", folder / "server.key")
    runner = web.ServerRunner(web.Server(empty_list), shutdown_timeout=0.05)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port, ssl_context=context).start()
    yield port
    await runner.cleanup()


async def test_pythons_own_default_refuses_this_authority(folder, port):
    context = ssl.create_default_context(cafile=folder / "ca.pem")
    with pytest.raises(ssl.SSLCertVerificationError, match="key usage"):
        await asyncio.open_connection("127.0.0.1", port, ssl=context)


async def test_providers_and_keystone(folder, port):
    client, options = HttpClient(), {"dependency": "test", "operation": "get", "timeout": 60}
    ca_pem = (folder / "ca.pem").read_text()
    assert (await client.request("GET", f"https://127.0.0.1:{port}", ca_pem=ca_pem, **options)).status == 200
    await client.close()


async def test_kubernetes(folder, port):
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(folder / "ca.pem")}
    kubeconfig = {
        "current-context": "it",
        "clusters": [{"name": "it", "cluster": cluster}],
        "users": [{"name": "it", "user": {"token": "token"}}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
    }
    (folder / "kubeconfig").write_text(json.dumps(kubeconfig))
    async with api.connect("default", str(folder / "kubeconfig")) as server:
        assert await server.scan(api.TENANTS, print) == "7"


async def test_redis(folder, tmp_path):
    with Redis(tmp_path, tls=Certificate.create(tmp_path)) as redis:
        files = ("tls-cert-file", str(folder / "server.pem"), "tls-key-file", str(folder / "server.key"))
        redis.command("CONFIG", "SET", *files)
        store = open_store(replace(parse_store_url(redis.url), ca_file=str(folder / "ca.pem")))
        assert await store.diagnose() == []
        await store.close()
