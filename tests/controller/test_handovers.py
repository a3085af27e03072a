"""A cluster passes from `render` to a controller, and from one controller to the next. No option is on."""

import asyncio
import re
import signal
import subprocess
from contextlib import suppress

import httpx
import pytest

from extauthz.clients.kubernetes import lease
from extauthz.controller import loop
from extauthz.controller.kinds import Part, key_of
from extauthz.controller.process import Replica
from tests.controller.rig import ACCOUNT, NAMESPACE, ROUTES, is_kept, logs, start_controller
from tests.deploy.manifests import EXAMPLE, output, parsed
from tests.release.versions import RELEASE
from tests.support.processes import free_port, wait_until
from tests.support.tools import ROOT

LEASE = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/{ACCOUNT}"
ISTIO = "/apis/networking.istio.io/{}/namespaces/istio-system/{}"
USER = f"system:serviceaccount:{NAMESPACE}:{ACCOUNT}"


def released(name):
    command = ["git", "-C", ROOT, "show", f"{RELEASE}:istio/example/rendered/{name}.yaml"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_the_releases_objects_are_adopted_in_place(site, cluster, front):
    texts = [released("kubernetes"), released("istio")]
    cluster.kubectl("apply", "-f", "-", input=texts[0])  # client-side, which has another field manager
    cluster.apply(texts[1], *(file.read_text() for file in (EXAMPLE / "tenants").iterdir()))
    before = {key_of(each): site.live(each) for each in parsed("---\n".join(texts))}

    with start_controller(site.path) as controller:
        for name in ("tenanta", "tenantb"):
            site.wait_for(name, Provisioned="Provisioned", Routed="Routed")
        now = site.printed()
        assert site.differing(now) == []
        # Nothing was deleted and made anew, so no route was ever missing.
        assert [
            key
            for key, each in before.items()
            if (site.live(each) or {}).get("metadata", {}).get("uid") != each["metadata"]["uid"]
        ] == [key for key in before if str(key) == "EnvoyFilter istio-system/extauthz.tenantb"]
        writes = [(each.verb, each.path.rpartition("/")[2]) for each in front.calls if each.is_write]
        assert writes.index(("patch", "extauthz.tenantb.studio")) < writes.index(
            ("delete", "extauthz.tenantb")
        )

        # What `kubectl` had applied too is the controller's alone now, so it can go.
        site.change("tenanta", labels=None)
        site.wait_for("tenanta", Provisioned="Provisioned")
        assert "cost-center" not in site.live(now.one("Namespace", "tenanta"))["metadata"]["labels"]
    assert controller.popen.returncode == 0
    assert logs(controller, "reconcile_failed") == []


@pytest.mark.parametrize("chosen", [True, False])
def test_a_check_that_a_flag_has_added_stays_until_the_configuration_chooses(site, cluster, chosen):
    """The mesh may have no provider, and the CUSTOM policy would then refuse every request."""
    name = f"flagged-{chosen}".lower()
    policy = site.printed().one("AuthorizationPolicy", "extauthz", "istio-system")
    flagged = parsed(output("render", "istio", "--config", site.path, "--cluster", "--envoy-filter"))
    check = flagged.one("EnvoyFilter", "extauthz")
    for each in site.present([policy, check]):
        cluster.request("DELETE", key_of(each).path)
    cluster.apply(check)
    site.add(name)
    try:
        with start_controller(site.path):
            assert "gateway.envoyFilter" in site.wait_for(name, Routed="NotOurs")
            assert (site.differing([check]), site.present([policy])) == ([], [])
            site.configure(envoyFilter=chosen)
            site.wait_for(name, Routed="Routed")
            assert site.present([policy]) == ([] if chosen else [policy])
    finally:
        site.configure()


def test_the_gateway_api_replaces_istios_routes_with_no_restart(site):
    with start_controller(site.path):
        site.onboard("either")
        for api in ("gatewayApi", "istio"):
            old = [each for each in site.rendered() if each["kind"] in (*ROUTES, "ReferenceGrant")]
            site.configure(api=api)
            new = site.rendered()
            assert ("HTTPRoute" in {each["kind"] for each in new}) == (api == "gatewayApi")
            wait_until(lambda old=old, new=new: not site.present(old) and not site.differing(new), api)


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.02)


async def run_until(site, condition):
    running = asyncio.create_task(Replica(site.path).run())
    try:
        await until(lambda: running.done() or condition())
    finally:
        running.cancel()
        with suppress(asyncio.CancelledError):
            await running


class OneMoreWrite:
    """Lets each controller repeat what earlier ones wrote, and make one new write. Then it is cut off."""

    def __init__(self):
        self.made, self.new, self.is_cut_off = set(), None, False

    def __call__(self, call):
        write = call.verb, call.path
        if not call.is_write or "mortal" not in call.path or write in self.made:
            return None
        if self.new is None:
            self.new = write
        if self.new != write:
            self.is_cut_off = True
            return 503, {}
        return None

    def next_controller(self):
        self.made.add(self.new)
        self.new, self.is_cut_off = None, False


async def test_a_controller_that_ends_after_any_write_leaves_no_route_unguarded(site, front):
    site.add("mortal", modules={"dataflow": {"upstream": {"internal": [{"to": {"a": "b"}, "ports": [1]}]}}})
    objects = site.rendered("mortal")
    routes = [each for each in objects if each["kind"] in ROUTES]
    guards = [each for each in objects if key_of(each).kind.part is Part.GUARD]
    pruned = [each for each in objects if not is_kept(each)]
    front.refuse = gate = OneMoreWrite()

    async def controllers_until(is_finished):
        count = 0
        while not is_finished():
            await run_until(site, lambda: gate.is_cut_off or (gate.new and is_finished()))
            assert not site.present(routes) or site.differing(guards) == []
            gate.next_controller()
            count += 1
        return count

    try:
        assert await controllers_until(lambda: "Routed" in site.conditions("mortal")) >= len(objects)
        assert site.differing(objects) == []
        site.remove("mortal")
        assert await controllers_until(lambda: not site.present(pruned)) >= len(pruned) - 1
    finally:
        front.refuse = lambda call: None


async def test_a_new_controller_prunes_a_deleted_tenant_but_not_an_invalid_one(site):
    names = ("broken", "deleted")
    for name in names:
        site.add(name, modules={"datalab": {}})
    await run_until(site, lambda: all("Routed" in site.conditions(name) for name in names))
    broken, deleted = map(site.rendered, names)
    site.change("broken", modules=None, dney=[])
    site.remove("deleted")
    pruned = [each for each in deleted if not is_kept(each)]
    await run_until(site, lambda: "Routed" in site.conditions("broken") and not site.present(pruned))
    assert site.differing(broken) == []
    site.remove("broken")


async def test_a_new_controller_keeps_an_invalid_tenants_part_of_what_tenants_share(site):
    def has(name, reason):
        return site.conditions(name).get("Routed", {}).get("reason") == reason

    def shared():
        objects = site.cluster.request("GET", ISTIO.format("v1", "gateways"))["items"]
        objects += site.cluster.request("GET", ISTIO.format("v1alpha3", "envoyfilters"))["items"]
        return {each["metadata"]["name"]: each["spec"] for each in objects}

    module = {"hosts": ["flow.held.test"], "perUser": {"routing": "header"}, "maxStreamDuration": "77s"}
    tls = {"credentialName": "both-tls", "hosts": {"flow.held.test": "alone-tls"}}
    site.add("held", modules={"dataflow": module}, tls=tls)
    site.add("beside", tls={"credentialName": "both-tls"})
    await run_until(site, lambda: has("held", "Routed") and has("beside", "Routed"))
    before = shared()
    assert "extauthz-alone-tls" in before and "77s" in str(before["extauthz"])

    site.change("held", modules=None, tls=None, dney=[])
    site.add("rival", modules={"dataflow": {"hosts": ["flow.held.test"]}})

    def under_a_new_controller():
        site.wait_for("held", 30, Routed="Invalid")
        assert "tenant held still lists flow.held.test" in site.wait_for("rival", 30, Routed="GatewayClash")
        after = shared()
        assert "flow.held.test" not in str(after["extauthz-rival-tls"])
        for name in ("extauthz-alone-tls", "extauthz-both-tls"):
            assert after.get(name) == before[name]
        patches = [sorted(map(str, each["extauthz"]["configPatches"])) for each in (before, after)]
        assert patches[0] == patches[1]

        site.remove("held")
        wait_until(lambda: not re.search("held.example|alone-tls|77s", str(shared())), "its parts to go", 30)
        site.wait_for("rival", 30, Routed="Routed")
        site.remove("beside")
        site.remove("rival")

    steps = asyncio.create_task(asyncio.to_thread(under_a_new_controller))
    await run_until(site, steps.done)
    await steps


async def test_a_selector_that_matches_no_pod_names_the_labels_found(site, cluster, monkeypatch):
    def start_gateway(namespace, labels):
        cluster.request(
            "POST", f"/api/v1/namespaces/{namespace}/serviceaccounts", {"metadata": {"name": "default"}}
        )
        pod = {
            "metadata": {"name": "gateway", "labels": labels},
            "spec": {"containers": [{"name": "a", "image": "a"}]},
        }
        cluster.request("POST", f"/api/v1/namespaces/{namespace}/pods", pod)

    def as_an_operator():
        site.onboard("lost")
        start_gateway("shared", {"istio": "ingress"})
        assert "found {istio: ingress} in shared" in site.wait_for("lost", Routed="NoGateway")
        start_gateway("istio-system", {"istio": "ingressgateway"})
        site.wait_for("lost", Routed="Routed")

    monkeypatch.setattr(loop, "POD_CHECK_SECONDS", 0.1)
    operator = asyncio.create_task(asyncio.to_thread(as_an_operator))
    await run_until(site, operator.done)
    await operator


def test_of_two_replicas_one_writes_and_the_other_takes_over(site, cluster):
    def leads(replica):
        return [each["leader"] for each in logs(replica, "leadership")][-1:] == [True]

    def probe(path):
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}{path}", trust_env=False).text

    port = free_port()
    with start_controller(site.path, name="first") as first:
        first.wait_until(lambda: leads(first), "a leader")
        with start_controller(site.path, f"--admin=127.0.0.1:{port}", name="second") as second:
            second.wait_until(lambda: probe("/readyz") == "ready\n", "the second to be ready")
            site.onboard("one")
            assert logs(first, "applied") and not logs(second, "applied")
            assert "extauthz_controller_leader 0.0" in probe("/metrics")

            # A frozen leader is worse than a dead one: it wakes with work that is out of date.
            first.signal(signal.SIGSTOP)
            written = len(logs(first, "applied"))
            site.onboard("two")
            assert leads(second)
            first.signal(signal.SIGCONT)
            first.wait_until(lambda: not leads(first), "the first to notice")
            assert len(logs(first, "applied")) == written
        # The second has handed the Lease back, so the first need not wait for it to run out.
        assert (
            cluster.request("GET", LEASE)["spec"].get("holderIdentity")
            != logs(second, "leadership")[0]["identity"]
        )
        site.onboard("three")
        assert site.differing(site.rendered()) == []
    assert cluster.request("GET", LEASE)["spec"]["leaseDurationSeconds"] == lease.DURATION_SECONDS


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("GET", "/api/v1/secrets", None),
        ("GET", f"/api/v1/namespaces/{NAMESPACE}/secrets", None),
        ("DELETE", "/api/v1/namespaces/tenanta", None),
        ("PATCH", "/api/v1/namespaces/kube-system", {"metadata": {"labels": {"extauthz.dev/tenant": "a"}}}),
        ("PATCH", f"/apis/extauthz.dev/v1/namespaces/{NAMESPACE}/tenants/tenanta", {"spec": {"uid": "x"}}),
        ("PATCH", "/apis/rbac.authorization.k8s.io/v1/clusterroles/view", {"rules": []}),
        (
            "POST",
            "/apis/cert-manager.io/v1/namespaces/istio-system/certificates",
            {"metadata": {"name": "a"}},
        ),
        ("POST", "/api/v1/namespaces/tenanta/pods", {"metadata": {"name": "a"}}),
        ("POST", "/api/v1/namespaces/kube-system/serviceaccounts", {"metadata": {"name": "a"}}),
        *(
            (
                "POST",
                f"/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/rolebindings",
                {"metadata": {"name": "a"}, "roleRef": {"kind": "ClusterRole", "name": role}},
            )
            for namespace, role in (
                ("kube-system", "extauthz-tenant-owner"),
                (NAMESPACE, "extauthz-tenant-owner"),
                ("istio-system", "extauthz-tenant-owner"),
                ("tenanta", "cluster-admin"),
            )
        ),
    ],
)
def test_the_charts_account_can_do_nothing_else(cluster, method, path, body):
    headers = {"Impersonate-User": USER} | (
        {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {}
    )
    reply = cluster.api.request(method, path, params={"dryRun": "All"}, json=body, headers=headers)
    assert reply.status_code == 403, reply.text
