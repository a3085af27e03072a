import pytest

from tests.release.world import make_provider
from tests.support.real.redis import Redis


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("release")


@pytest.fixture(scope="module")
def redis(folder):
    with Redis(folder, persistent=False) as server:
        yield server


@pytest.fixture(scope="module")
def provider():
    with make_provider(rotate_refresh_tokens=True) as server:
        yield server
