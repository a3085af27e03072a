"""The source follows Tenants, and the Secrets that they name."""

from extauthz.clients.kubernetes import api
from extauthz.clients.kubernetes.watcher import TenantWatcher
from tests.clients.kubernetes.support import Namespace, catch_up, until, using


async def test_tenants_come_change_and_go(ns, start):
    Namespace(ns.cluster).add("elsewhere")
    replica = await start(ns)
    assert (replica.changes, replica.seen) == (1, {})

    spec = {"claimValue": "李\x85\u2028\n" * 20_000}
    made = ns.add("a", spec)
    resource = await until(lambda: replica.seen.get("a"))
    assert resource.origin == f"kubernetes:{ns.name}/a"
    assert resource.created == made["metadata"]["creationTimestamp"]
    assert {**resource.document, "metadata": None} == {**made, "metadata": None}
    assert resource.document["metadata"]["name"] == "a"

    for value in (1, True):
        ns.tenant("PATCH", "a", {"spec": {"claimValue": value}})
        await until(lambda value=value: replica.seen["a"].document["spec"]["claimValue"] is value)
    ns.tenant("DELETE", "a")
    await until(lambda: not replica.seen)
    assert replica.changes == 5


async def test_a_finalizer_does_not_keep_a_deleted_tenant_served(ns, start):
    ns.add("a")
    ns.tenant("PATCH", "a", {"metadata": {"finalizers": ["example.com/hold"]}})
    replica = await start(ns)
    assert "a" in replica.seen
    ns.tenant("DELETE", "a")
    await until(lambda: not replica.seen)


async def test_only_spec_and_secret_values_count_as_changes(ns, start):
    ns.add_secret("s", b"one")
    ns.add("a", using("s"))
    replica = await start(ns)
    before = replica.seen["a"]
    ns.tenant("PATCH", "a/status", {"status": {"note": "x"}})
    ns.tenant("PATCH", "a", {"metadata": {"annotations": {"note": "x"}}})
    ns.secret("PATCH", "s", {"stringData": {"other": "x"}})
    ns.add_secret("unrelated", b"x")
    await catch_up(replica)
    assert replica.changes == 2
    assert replica.seen["a"] is before


async def test_secrets_are_followed(ns, start):
    ns.add_secret("early", b"there before")
    replica = await start(ns)
    ns.add("a", using("early"))
    assert (await until(lambda: replica.seen.get("a"))).secrets == {("early", "key"): "there before"}

    ns.add("b", {"bearer": [using("late")]})
    ns.add("c", using("late"))
    assert (await until(lambda: replica.seen.get("c"))).secrets == {}
    ns.add_secret("late", b"one")
    await until(lambda: replica.seen["b"].secrets == replica.seen["c"].secrets == {("late", "key"): "one"})
    ns.tenant("DELETE", "c")
    await until(lambda: "c" not in replica.seen)
    ns.secret("PATCH", "late", {"stringData": {"key": "two"}})
    await until(lambda: replica.seen["b"].secrets == {("late", "key"): "two"})
    ns.secret("DELETE", "late")
    await until(lambda: replica.seen["b"].secrets == {})

    # A Secret that nobody names is forgotten, so its old value cannot come back.
    ns.tenant("DELETE", "a")
    await until(lambda: "a" not in replica.seen)
    assert set(replica.watcher._mirror._secrets) == {"late"}
    ns.secret("PATCH", "early", {"stringData": {"key": "changed"}})
    ns.add("a", using("early"))
    assert (await until(lambda: replica.seen.get("a"))).secrets == {("early", "key"): "changed"}


async def test_unusable_references_give_no_value_and_harm_no_other_tenant(ns, start, logged):
    ns.add_secret("s", b"fine")
    ns.add_secret("binary", b"\xff")
    ns.add_secret("release", b"x", type="helm.sh/release.v1")
    specs = [using(name) for name in ("binary", "release", "../secrets/s", "s?x", "", "S", 7, ["s"])]
    specs += [using("s", "absent"), {"secretKeyRef": "s"}]
    for number, spec in enumerate(specs):
        ns.add(f"odd{number}", spec)
    ns.add("good", using("s"))
    replica = await start(ns)
    assert len(replica.seen) == len(specs) + 1
    assert [name for name, resource in replica.seen.items() if resource.secrets] == ["good"]
    assert await replica.watcher.list_once() == replica.watcher.resources()
    assert logged("binary")


async def test_lists_come_in_pages(ns, monkeypatch):
    monkeypatch.setattr(api, "PAGE_SIZE", 4)
    names = [f"t{number:02}" for number in range(25)]
    for name in names:
        ns.add_secret(name, name.encode())
        ns.add(name, using(name))
    listed = await TenantWatcher(ns.name, ns.kubeconfig, None).list_once()
    assert [each.secrets for each in listed] == [{(name, "key"): name} for name in names]
