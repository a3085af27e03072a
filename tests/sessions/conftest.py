import pytest
from click.testing import CliRunner

from extauthz.cli.main import main
from tests.sessions.faults import FaultyStore, Relay
from tests.support.fake_provider import FakeProvider
from tests.support.in_process import InProcess
from tests.support.real.redis import Redis
from tests.support.stack import CLIENTS, USERS, Stack, two_tenants


@pytest.fixture(scope="package")
def running_provider():
    with FakeProvider(CLIENTS, users=USERS, rotate_refresh_tokens=True) as provider:
        yield provider


@pytest.fixture
def provider(running_provider):
    running_provider.reset()
    yield running_provider
    running_provider.hang.clear()


@pytest.fixture
def app(tmp_path, provider):
    """Two instances in this process, with a clock that can jump and a store that can fail."""
    with InProcess(tmp_path, two_tenants(provider.issuer), instances=2, store=FaultyStore) as app:
        yield app


@pytest.fixture(scope="package")
def running_pair(tmp_path_factory, running_provider):
    folder = tmp_path_factory.mktemp("pair")
    with Redis(folder) as redis, Relay(redis.port) as relay:
        config = two_tenants(running_provider.issuer, store={"url": {"env": "STORE_URL"}})
        stack = Stack(folder, config, replicas=2, env={"STORE_URL": redis.url})
        stack.replicas[1].env = {"STORE_URL": f"redis://127.0.0.1:{relay.port}"}
        stack.redis, stack.relay = redis, relay
        with stack:
            yield stack


@pytest.fixture
def pair(running_pair, provider):
    """Two real replicas behind Envoy. The second reaches `pair.redis` through `pair.relay`."""
    return running_pair


@pytest.fixture
def command(monkeypatch):
    """Runs `extauthz WORDS` in this process, which saves a second of imports each time."""
    monkeypatch.setattr("extauthz.cli.online.configure_logging", lambda: None)

    def run(config_path, *words, env=None):
        return CliRunner().invoke(
            main, [*words, "--config", str(config_path)], env=env, catch_exceptions=False
        )

    return run
