import os
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from extauthz.config.schema.fields import NO_ENTRIES
from tests.support.fake_provider import FakeProvider
from tests.support.in_process import InProcess
from tests.support.stack import CLIENTS, USERS, two_tenants

settings.register_profile(
    "repeatable", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")

# Started last, one of these would run on alone while the other workers are idle.
SLOW_FOLDERS = {"chart", "demo", "jupyterhub", "keycloak", "bench", "sessions"}


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: SLOW_FOLDERS.isdisjoint(item.nodeid.split("/")))


@pytest.fixture(autouse=True)
def _the_shared_empty_map_stays_empty():
    """An entry in it would reach every tenant's headers, rules and secrets."""
    yield
    written = dict(NO_ENTRIES)
    NO_ENTRIES.clear()
    assert not written


@pytest.fixture(scope="session")
def seeded_keystone(tmp_path_factory):
    from tests.support.real.keystone import Keystone, seed

    with Keystone(tmp_path_factory.mktemp("keystone")) as keystone:
        keystone.ids = seed(keystone)
        yield keystone


@pytest.fixture
def keystone(seeded_keystone):
    """One for each pytest worker: leave the seeded data alone. A test may leave it stopped."""
    if seeded_keystone.process is None:
        seeded_keystone.start()
    return seeded_keystone


@pytest.fixture(scope="module")
def running_provider():
    with FakeProvider(CLIENTS | {"system": "secret-of-system"}, users=USERS) as provider:
        yield provider


@pytest.fixture
def provider(running_provider):
    running_provider.reset()
    return running_provider


@pytest.fixture
def start(tmp_path, provider):
    """Starts the flows on two tenants, with the arguments merged into the configuration."""
    with ExitStack() as exits:
        yield lambda **more: exits.enter_context(InProcess(tmp_path, two_tenants(provider.issuer, **more)))


def fail_skips_in_ci(report):
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"CI runs every test. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_skips_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_skips_in_ci((yield))
