import socket

import pytest

from extauthz.clients.oidc.providers import OidcProviders
from tests.clients.oidc.helpers import Clock, client_of
from tests.support.fake_provider import FakeProvider


@pytest.fixture
def fake():
    with FakeProvider() as provider:
        yield provider


@pytest.fixture
def client(fake):
    return client_of(fake)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
async def providers(clock):
    adapter = OidcProviders(clock)
    yield adapter
    await adapter.close()


@pytest.fixture(autouse=True)
def no_outside_names(monkeypatch):
    """Whatever breaks, no name leads off this machine: `*.stub.test` is loopback and the rest is unknown."""
    real = socket.getaddrinfo

    def look_up(host, *rest, **options):
        if host != "127.0.0.1" and not host.endswith(".stub.test"):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return real("127.0.0.1", *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
