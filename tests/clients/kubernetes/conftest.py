"""A real API server, used by an account with the least rights that the tenant source needs."""

import asyncio
import contextlib
from types import SimpleNamespace

import pytest

from extauthz.clients.kubernetes import api, errors
from tests.clients.kubernetes.support import (
    CRD,
    READ,
    WRITE,
    Link,
    Namespace,
    Replica,
    until,
)
from tests.support.real.kubernetes import Cluster


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.apply(CRD)
        yield cluster


@pytest.fixture(autouse=True)
def surroundings(monkeypatch):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setattr(errors, "LONGEST_RETRY_SECONDS", 0.3)


@pytest.fixture
async def ns(cluster):
    namespace = Namespace(cluster)
    await namespace.allow(READ)
    await namespace.allow(WRITE)
    return namespace


@pytest.fixture
async def start(cluster):
    tasks = []

    async def start(namespace, kubeconfig=None, synced=True):
        replica = Replica(namespace, str(namespace.kubeconfig if kubeconfig is None else kubeconfig))
        tasks.append(asyncio.create_task(replica.watcher.run()))
        await until(lambda: replica.watcher.synced or not synced)
        return replica

    yield start
    for task in tasks:
        assert task.cancel(), "run() had ended"
        with contextlib.suppress(asyncio.CancelledError):
            await task


@pytest.fixture
def logged(caplog):
    def logged(words):
        return [each for each in caplog.records if words in str(getattr(each, "fields", ""))]

    return logged


@pytest.fixture
def watches(monkeypatch):
    """Every watch that is asked for, with whether the server has accepted it and whether it has ended."""
    watches, watch = [], api.Api.watch

    @contextlib.asynccontextmanager
    async def noted(self, kind, version):
        watches.append(note := SimpleNamespace(kind=kind, accepted=False, ended=False))
        try:
            async with watch(self, kind, version) as events:
                note.accepted = True
                yield events
        finally:
            note.ended = True

    monkeypatch.setattr(api.Api, "watch", noted)
    return watches


@pytest.fixture
async def link(cluster, ns):
    link = Link(cluster.port)
    server = await asyncio.start_server(link.accept, "127.0.0.1", 0)
    url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    link.kubeconfig = cluster.write_kubeconfig("link", {"token": cluster.token(ns.name, "service")}, url)
    yield link
    server.close()
    link.cut()
    await until(lambda: all(relay.done() for relay in link.relays))
