import pytest

from extauthz.clients.store import open_store
from extauthz.clients.store.memory.store import MemoryStore
from tests.clients.store.support import location
from tests.support.real.redis import Redis, Valkey
from tests.support.real.redis_cluster import RedisCluster


@pytest.fixture(scope="package")
def shared_redis(tmp_path_factory):
    with Redis(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def redis(shared_redis):
    shared_redis.command("FLUSHALL")
    return shared_redis


@pytest.fixture(scope="module")
def shared_valkey(tmp_path_factory):
    with Valkey(tmp_path_factory.mktemp("valkey")) as server:
        yield server


@pytest.fixture
def valkey(shared_valkey):
    shared_valkey.command("FLUSHALL")
    return shared_valkey


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    with RedisCluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    for node in shared_cluster.nodes:
        node.command("FLUSHALL")
    return shared_cluster


@pytest.fixture
def own_redis(tmp_path):
    with Redis(tmp_path) as server:
        yield server


@pytest.fixture
async def connect():
    stores = []

    def opened(*addresses, **changes):
        stores.append(open_store(location(*addresses, **changes)))
        return stores[-1]

    yield opened
    for store in stores:
        await store.close()


@pytest.fixture(params=["memory", "redis", "valkey", "cluster"])
def store(request, connect):
    if request.param == "memory":
        return MemoryStore()
    server = request.getfixturevalue(request.param)
    return (
        connect(*server.addresses, kind="cluster") if request.param == "cluster" else connect(server.address)
    )
