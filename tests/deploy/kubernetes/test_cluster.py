"""What a real API server refuses once `render kubernetes` and `render crd` are applied."""

import json

import pytest

from tests.deploy.crds import stand_in
from tests.deploy.kubernetes.rig import SIDECAR, attempt, controller_manager, pod
from tests.deploy.manifests import output, write_config
from tests.support.processes import wait_until
from tests.support.real.kubernetes import Cluster

TENANTS = "/apis/extauthz.dev/v1/namespaces/extauthz/tenants"
EXTERNAL_NAME = {"type": "ExternalName", "externalName": "datalab.b.svc.cluster.local"}
PLAIN = {"selector": {"app": "a"}, "ports": [{"port": 80}]}


def named(name, spec):
    return {"metadata": {"name": name}, "spec": spec}


def tenant(name, spec):
    metadata = {"name": name, "namespace": "extauthz"}
    return {"apiVersion": "extauthz.dev/v1", "kind": "Tenant", "metadata": metadata, "spec": spec}


def refusal(*call):
    """The API server takes a moment to start enforcing a new policy."""
    (reply,) = wait_until(lambda: [r for r in [attempt(*call)] if not r.is_success], "a refusal", 20)
    assert reply.status_code == 403, reply.text
    return reply.json()["message"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    tenants = {"a": {"owners": ["alice"]}, "full": {}, "small": {"resources": {"limits.cpu": 2}}}
    with Cluster(folder) as cluster, controller_manager(cluster):
        for name in ("extauthz", "a"):
            cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        cluster.request("POST", "/api/v1/namespaces/a/services", named("older", EXTERNAL_NAME))
        cluster.apply(output("render", "crd"))
        cluster.apply(output("render", "kubernetes", "--config", write_config(folder, tenants)))
        # An add-on such as Capsule gives owners more than our role does.
        resources = ["namespaces", "endpoints", "endpointslices.discovery.k8s.io"]
        more = ["--verb=create,patch", f"--resource={','.join(resources)}"]
        cluster.kubectl("create", "role", "more", "-n", "a", *more)
        cluster.kubectl("create", "rolebinding", "more", "-n", "a", "--role=more", "--user=alice")
        for name in tenants:
            wait_until(lambda name=name: is_set_up(cluster, name), "the quota and the default account", 90)
        yield cluster


def is_set_up(cluster, namespace):
    quota = cluster.request("GET", f"/api/v1/namespaces/{namespace}/resourcequotas/extauthz")["status"]
    account = cluster.api.get(f"/api/v1/namespaces/{namespace}/serviceaccounts/default")
    return quota.get("used") and account.is_success


def test_a_protected_tenant_cannot_be_deleted_until_the_key_is_turned_off(cluster):
    cluster.apply(tenant("kept", {"preventDeletion": True}))
    assert "preventDeletion" in refusal(cluster, "admin", "DELETE", f"{TENANTS}/kept")
    assert cluster.api.delete(TENANTS).status_code == 403
    cluster.apply(tenant("kept", {"preventDeletion": False}))
    cluster.request("DELETE", f"{TENANTS}/kept")
    for spec in ({}, {"preventDeletion": None}):
        cluster.apply(tenant("plain", spec))
        cluster.request("DELETE", f"{TENANTS}/plain")


@pytest.mark.parametrize("user", ["alice", "admin"])
@pytest.mark.parametrize(
    ("spec", "word"),
    [(EXTERNAL_NAME, "ExternalName"), (PLAIN | {"externalIPs": ["192.0.2.1"]}, "externalIPs")],
)
def test_a_service_cannot_lead_out_of_the_namespace(cluster, user, spec, word):
    assert word in refusal(cluster, user, "POST", "/api/v1/namespaces/a/services", named("s", spec))
    assert attempt(
        cluster, "admin", "POST", "/api/v1/namespaces/extauthz/services", named("s", spec)
    ).is_success


def test_a_service_cannot_be_changed_into_one_but_an_older_one_can_be_tidied_up(cluster):
    services = "/api/v1/namespaces/a/services"
    cluster.request("POST", services, named("changed", PLAIN))
    assert "ExternalName" in refusal(
        cluster, "alice", "PATCH", f"{services}/changed", {"spec": EXTERNAL_NAME}
    )
    assert "ExternalName" in refusal(
        cluster, "alice", "PATCH", f"{services}/older", {"spec": {"externalName": "x"}}
    )
    assert attempt(
        cluster, "alice", "PATCH", f"{services}/older", {"metadata": {"labels": {"a": "b"}}}
    ).is_success


@pytest.mark.parametrize("kind", ["NodePort", "LoadBalancer"])
def test_the_quota_refuses_a_service_that_is_open_to_the_outside(cluster, kind):
    service = named("open", PLAIN | {"type": kind})
    assert "exceeded quota" in refusal(cluster, "alice", "POST", "/api/v1/namespaces/a/services", service)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/api/v1/namespaces/a/endpoints", {"subsets": [{"addresses": [{"ip": "192.0.2.1"}]}]}),
        (
            "/apis/discovery.k8s.io/v1/namespaces/a/endpointslices",
            {"addressType": "IPv4", "endpoints": [{"addresses": ["192.0.2.1"]}]},
        ),
    ],
)
def test_only_kubernetes_itself_lists_the_addresses_of_a_service(cluster, path, body):
    assert "by hand" in refusal(cluster, "alice", "POST", path, {"metadata": {"name": "mine"}, **body})
    name = f"for-{path.rpartition('/')[2]}"
    cluster.request("POST", "/api/v1/namespaces/a/services", named(name, PLAIN))
    wait_until(lambda: f'"{name}' in cluster.api.get(path).text, "Kubernetes to list the addresses", 30)


@pytest.mark.parametrize(
    ("kind", "plural"), [("ServiceEntry", "serviceentries"), ("WorkloadEntry", "workloadentries")]
)
def test_an_owner_cannot_list_addresses_in_istios_words_either(cluster, kind, plural):
    group = "networking.istio.io"
    cluster.apply(stand_in(f"{group}/v1", kind, plural))
    cluster.kubectl("create", "role", plural, "-n", "a", "--verb=create", f"--resource={plural}.{group}")
    cluster.kubectl("create", "rolebinding", plural, "-n", "a", f"--role={plural}", "--user=alice")
    entry = {"apiVersion": f"{group}/v1", "kind": kind, "metadata": {"name": "mine"}}
    call = ("POST", f"/apis/{group}/v1/namespaces/a/{plural}", entry)
    wait_until(lambda: "by hand" in attempt(cluster, "alice", *call).text, "the policy's refusal", 20)
    assert attempt(cluster, "admin", *call).is_success


@pytest.mark.parametrize(
    "labels",
    [{"pod-security.kubernetes.io/enforce": "privileged"}, {"extauthz.dev/tenant": None}, {"team": "x"}],
)
def test_an_owner_who_may_patch_the_namespace_still_cannot_change_its_labels(cluster, labels):
    patch = ("PATCH", "/api/v1/namespaces/a", {"metadata": {"labels": labels}})
    assert "cannot change its Namespace's labels" in refusal(cluster, "alice", *patch)
    assert attempt(cluster, "admin", *patch).is_success


def test_the_default_quota_holds_its_hundred_pods_with_their_sidecars(cluster):
    # One pod asks for as much as 16 CPUs and 64Gi of applications do, with 100 sidecars.
    whole = pod("whole")
    whole["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "16", "memory": "64Gi"}}
    whole["spec"]["containers"] += [SIDECAR | {"name": f"sidecar-{n}"} for n in range(100)]
    cluster.request("POST", "/api/v1/namespaces/full/pods", whole)
    assert "exceeded quota" in refusal(cluster, "admin", "POST", "/api/v1/namespaces/full/pods", pod("more"))


def test_a_sidecars_limits_count_against_a_quota_on_limits(cluster):
    pods = "/api/v1/namespaces/small/pods"
    assert attempt(cluster, "admin", "POST", pods, pod("bare")).is_success
    assert "requested: limits.cpu=3" in refusal(cluster, "admin", "POST", pods, pod("meshed", sidecar=True))


def test_two_writers_keep_their_own_conditions_and_kubectl_shows_them(cluster):
    cluster.apply(tenant("shown", {}))
    for writer, conditions in (
        ("service", {"Ready": "True"}),
        ("controller", {"Provisioned": "True", "Routed": "False"}),
        ("service", {"Ready": "Unknown"}),
    ):
        listed = [
            {"type": name, "status": value, "reason": f"Why{name}"} for name, value in conditions.items()
        ]
        document = tenant("shown", {}) | {"status": {"conditions": listed}}
        options = ["--server-side", "--subresource=status", f"--field-manager={writer}"]
        cluster.kubectl("apply", *options, "-f", "-", input=json.dumps(document))
    heads, row = cluster.kubectl("get", "exzt", "shown", "-n", "extauthz").stdout.splitlines()
    assert list(zip(heads.split(), row.split(), strict=False))[1:6] == [
        ("READY", "Unknown"),
        ("REASON", "WhyReady"),
        ("PROVISIONED", "True"),
        ("ROUTED", "False"),
        ("ROUTE-REASON", "WhyRouted"),
    ]
    cluster.request("DELETE", f"{TENANTS}/shown")
