"""How the source finds its credentials, and what it says when it lacks something."""

import subprocess
import sys

import pytest

from extauthz.clients.kubernetes import api, errors
from extauthz.clients.kubernetes.errors import KubernetesError
from extauthz.clients.kubernetes.watcher import TenantWatcher
from tests.clients.kubernetes.support import READ, SERVING, WRITE, Namespace, catch_up, until


async def test_missing_rights_are_logged_once_and_recovered_from(cluster, start, logged, monkeypatch):
    retried, wait = [], errors.Retries.wait
    monkeypatch.setattr(errors.Retries, "wait", lambda self: retried.append(self._task) or wait(self))
    ns = Namespace(cluster)
    ns.add("a")
    replica = await start(ns, synced=False)
    with pytest.raises(KubernetesError, match="a Role that allows list on tenants"):
        await replica.watcher.list_once()
    await ns.allow({**READ, "resources": ["tenants"]})
    await until(lambda: logged("allows list on secrets") and replica.watcher.resources())
    retried.clear()
    await until(lambda: retried.count("secrets") >= 3)
    assert (replica.watcher.synced, replica.changes, len(logged("allows list on secrets"))) == (False, 0, 1)

    await ns.allow(READ)
    await until(lambda: replica.seen)
    replica.report(a=SERVING)
    await until(lambda: logged("allows patch on tenants/status"))
    await ns.allow(WRITE)
    await until(lambda: ns.ready("a"))


async def test_a_missing_crd_is_named(ns, start, logged, monkeypatch):
    absent = api.Kind("/apis/extauthz.dev/v9", "tenants")
    monkeypatch.setattr("extauthz.clients.kubernetes.mirror.TENANTS", absent)
    replica = await start(ns, synced=False)
    await until(lambda: logged("the CRD tenants.extauthz.dev is not installed"))
    assert not replica.watcher.synced


async def test_in_a_pod_a_rotated_token_is_followed(ns, start, watches, tmp_path, monkeypatch):
    monkeypatch.setattr(api, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setattr(api, "WATCH_SECONDS", 1)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(ns.cluster.port))
    old = ns.cluster.token(ns.name, "service")
    for name, text in (("token", old), ("namespace", ns.name), ("ca.crt", ns.cluster.ca_pem)):
        (tmp_path / name).write_text(text)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent.kubeconfig"))
    replica = await start(ns, "")

    ns.create(f"{ns.core}/serviceaccounts", "next")
    await ns.allow(READ, "next")
    (tmp_path / "token").write_text(ns.cluster.token(ns.name, "next"))
    ns.cluster.request("DELETE", f"{ns.core}/serviceaccounts/service")
    # The server remembers a good token for 10 s, so its rights are taken away as well.
    for binding in ns.cluster.request("GET", f"{ns.rbac}/rolebindings")["items"]:
        if binding["subjects"][0]["name"] == "service":
            ns.cluster.request("DELETE", f"{ns.rbac}/rolebindings/{binding['metadata']['name']}")
    headers = {"Authorization": f"Bearer {old}"}
    await until(lambda: ns.cluster.api.get(ns.tenants, headers=headers).is_client_error)
    opened_with_old_token = list(watches)
    await until(lambda: all(each.ended for each in opened_with_old_token))
    await catch_up(replica)


async def test_credentials_from_the_environment_and_bad_ones(ns, tmp_path, monkeypatch):
    (tmp_path / "garbled").write_text("token: [hunter2")
    for kubeconfig, problem in (
        (None, "set KUBECONFIG"),
        (tmp_path / "absent", "absent not found"),
        (tmp_path / "garbled", "malformed"),
        (ns.cluster.write_kubeconfig("wrong", {"token": "hunter2"}), "does not accept the credentials"),
        (ns.cluster.write_kubeconfig("unfit", {"token": "hunter2\n"}), "unfit for a header"),
    ):
        with pytest.raises(KubernetesError, match=problem) as raised:
            await TenantWatcher(ns.name, kubeconfig and str(kubeconfig), None).list_once()
        assert "hunter2" not in str(raised.value)
    ns.add("a")
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path / 'absent'}:{ns.kubeconfig}")
    assert [each.name for each in await TenantWatcher(ns.name, None, None).list_once()] == ["a"]


def test_the_client_library_is_imported_only_when_needed():
    code = "import sys, extauthz.clients.kubernetes; assert not {'lightkube', 'httpx2'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
