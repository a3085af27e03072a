"""One system for each engine, with a tenant for each need. `app` is for what Envoy cannot affect."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.login.helpers import own_provider
from tests.support.fake_provider import FakeProvider
from tests.support.in_process import InProcess
from tests.support.real.redis import Redis
from tests.support.stack import CLIENTS, DOMAIN, USERS, Stack, two_tenants

MODULES = {
    "datalab": {"publicPaths": ["/static/*", {"path": "/hook", "methods": ["POST"]}]},
    "dataflow": {"hosts": ["flow.acme.test"], "allowedOrigins": ["https://portal.acme.test"]},
    "reports": {"permission": None, "headers": {"X-Department": "org.unit", "X-Teams": "teams"}},
    "withid": {"permission": None, "forwardToken": "idToken"},
    "withaccess": {"permission": None, "forwardToken": "accessToken", "forwardTokenHeader": "X-Token"},
    "hub": {"permission": None, "ownerPaths": ["/user/{user}/*"]},
}
GUESTS = [{"modules": ["withid", "reports"], "fromTenants": ["tenantB"], "users": ["bob"]}]


def configuration(providers, **overrides):
    tenants = {
        "tenantA": {
            "modules": MODULES,
            "allow": GUESTS,
            "deny": [{"name": "no-admin", "paths": ["/admin/*"]}],
        },
        "own": own_provider(providers.own.issuer),
    }
    return two_tenants(providers.shared.issuer, tenants=tenants | overrides.pop("tenants", {}), **overrides)


@pytest.fixture(scope="package")
def running_providers():
    with FakeProvider(CLIENTS, users=USERS) as shared, FakeProvider() as own:
        yield SimpleNamespace(shared=shared, own=own)


@pytest.fixture
def providers(running_providers):
    running_providers.shared.reset()
    running_providers.own.reset()
    return running_providers


@pytest.fixture
def provider(providers):
    return providers.shared


@pytest.fixture(scope="package", params=["fast", "grpcio"])
def running_stack(request, running_providers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("login")
    with ExitStack() as exits:
        redis = exits.enter_context(Redis(folder))
        late = FakeProvider()
        exits.callback(late.stop)
        config = configuration(
            running_providers,
            store={"url": redis.url},
            unmanagedHosts=["*.legacy.test", "flow.acme.test"],
            removeHeaders=["X-Auth-Request-*", "Remote-User"],
            tenants={"late": own_provider(late.issuer)},
        )
        stack = Stack(folder, config, engine=request.param)
        stack.config["envoy"] = {"unmanagedUpstreams": {"*.legacy.test": f"127.0.0.1:{stack.app.port}"}}
        stack.redis, stack.late_provider = redis, late
        yield exits.enter_context(stack)


@pytest.fixture
def stack(running_stack, providers):
    return running_stack


@pytest.fixture
def app(tmp_path, providers):
    config = configuration(providers, authUrl=f"https://auth.{DOMAIN}")
    with InProcess(tmp_path, config, instances=2) as running:
        yield running
