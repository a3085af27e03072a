"""The chart and everything rendered, on a real API server. No pod runs there, and no Istio."""

import json
import os
import time
import warnings

import pytest

from tests.deploy.chart.helm import CHART, helm
from tests.deploy.crds import install_crds
from tests.deploy.istio.gateway import gateway, serving
from tests.deploy.manifests import EXAMPLE, example, output, parsed, write_config
from tests.support.browser import Browser
from tests.support.fake_provider import FakeProvider
from tests.support.processes import free_port, wait_until
from tests.support.real.kubernetes import Cluster
from tests.support.stack import CLIENTS, DOMAIN, USERS, EchoApp, two_tenants

ISTIO_CRDS = os.environ.get("EXTAUTHZ_ISTIO_CRDS")
TENANTS = "/apis/extauthz.dev/v1/namespaces/extauthz/tenants"
OWNERS_OF_A = [
    ["--as=alice@acme.test"],
    ["--as=carol", "--as-group=acme-admins"],
    ["--as=system:serviceaccount:tenanta:flux"],
]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with Cluster(folder) as cluster:
        install_crds(cluster)
        if not ISTIO_CRDS:
            warnings.warn("EXTAUTHZ_ISTIO_CRDS is not set, so Istio's fields are not checked", stacklevel=1)
        strictest = {"pod-security.kubernetes.io/warn": "restricted"}
        for name in ("istio-system", "extauthz"):
            cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": strictest}})
        options = ["--namespace=extauthz", f"--set-file=config={EXAMPLE / 'extauthz.yaml'}"]
        cluster.installation = helm(
            folder, "install", "extauthz", CHART, *options, kubeconfig=cluster.kubeconfig
        )
        assert cluster.installation.returncode == 0, cluster.installation.stderr
        cluster.apply(example("kubernetes"))
        yield cluster


def tenant(name, spec):
    metadata = {"name": name, "namespace": "extauthz"}
    return {"apiVersion": "extauthz.dev/v1", "kind": "Tenant", "metadata": metadata, "spec": spec}


def try_apply(cluster, document, *options):
    text = document if isinstance(document, str) else json.dumps(document)
    return cluster.kubectl("apply", *options, "-f", "-", input=text, check=False)


def assert_accepted(cluster, text):
    done = try_apply(cluster, text, "--server-side", "--dry-run=server", "--validate=strict")
    assert (done.returncode, done.stderr) == (0, "")
    assert len(done.stdout.splitlines()) == len(parsed(text))


def test_the_chart_installs_and_its_pods_meet_the_restricted_standard(cluster):
    assert "PodSecurity" not in cluster.installation.stderr
    assert (
        cluster.request("GET", "/apis/apps/v1/namespaces/extauthz/deployments/extauthz")["spec"]["replicas"]
        == 2
    )


@pytest.mark.parametrize("command", ["istio", "istio --envoy-filter"])
def test_the_example_is_accepted(cluster, command):
    assert_accepted(cluster, example(command))


def test_istios_crds_would_notice_a_misspelt_field_if_they_are_given(cluster):
    (rule,) = parsed(example("istio").replace("maxRequestsPer", "maxRequestPer")).of("DestinationRule")
    assert ("maxRequestPer" in try_apply(cluster, rule, "--dry-run=server").stderr) == bool(ISTIO_CRDS)


def test_awkward_names_and_every_option_are_accepted(cluster, tmp_path):
    hook = {"routing": "header", "provision": {"url": "http://hook.1e3/start", "secret": "s"}}
    internal = {"internal": {"to": {"y": "n"}, "ports": 1}}
    tenants = {
        "x" * 63: {"modules": {"m" * 63: {"upstream": internal}}, "certificates": {"caFile": "ca.pem"}},
        "1e3": {
            "modules": {"y": {"perUser": hook}},
            "labels": {"a.test/b": True, "empty": "", "n": "0o7"},
            "resources": {"cpu": "0.5", "limits.cpu": 2, "count/jobs.batch": 3, "requests.nvidia.com/gpu": 1},
            "owners": {"users": ["007"], "serviceAccounts": ["tools/ci"]},
        },
    }
    config = write_config(
        tmp_path, tenants, gateway={"serviceAccount": "gate", "monitoringNamespaces": "watch"}
    )
    cluster.apply(output("render", "kubernetes", "--config", config))
    assert_accepted(cluster, output("render", "istio", "--config", config))


def test_tenant_resources_are_accepted(cluster):
    files = [file.read_text() for file in sorted((EXAMPLE / "tenants").iterdir())]
    created = [output("tenant", "create", name) for name in ("tenantC", "1e3", "no")]
    assert_accepted(cluster, "---\n".join(files + created))


def test_a_spec_is_stored_as_written_with_its_nulls_its_misspellings_and_no_default(cluster):
    spec = {
        "oidc": None,
        "claims": {"tenant": None},
        "modules": {
            "datalab": None,
            "flow": {"permission": None, "publicPaths": ["/a", {"path": "/b", "mehtods": []}]},
        },
        "allow": [{"modules": "flow", "usres": ["bob"], "groups": None, "claims": {"verified": [True]}}],
        "deny": [{"paths": ["/a"], "unless": {"gruops": ["x"]}}],
        "bearer": [{"issuer": "https://a.test", "audience": "api", "reqiure": {}}],
        "keystone": {"auth": {"password": {"secretKeyRef": {"name": "a", "key": "b"}}}},
        "resources": {"cpu": 0.5, "pods": 3},
        "owners": {"users": ["alice"]},
        "uid": 2,
        "dney": [],
    }
    cluster.apply(tenant("as-written", spec))
    assert cluster.request("GET", f"{TENANTS}/as-written")["spec"] == spec
    cluster.request("DELETE", f"{TENANTS}/as-written")


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (tenant("a", {"state": "paused"}), "spec.state"),
        (tenant("a", {"session": {"maxAge": "a week"}}), "spec.session.maxAge"),
        (tenant("a.b", {}), "metadata.name"),
        (tenant("a", {}) | {"deny": [{"paths": ["/admin"]}]}, 'unknown field "deny"'),
    ],
)
def test_plain_mistakes_are_refused_at_once(cluster, document, message):
    done = try_apply(cluster, document, "--dry-run=server")
    assert done.returncode != 0
    assert message in done.stderr


@pytest.mark.parametrize(
    "spec",
    [
        {"allow": [{"modules": ["a]"], "name": 'x"]', "users": None}]},
        {"deny": [{"paths": ["/a"]}, {"paths": ["/b"], "unless": {"groups": None}}]},
        {"modules": {"m": {"publicPaths": [{"path": "/a", "methods": None}]}}},
        {"bearer": [{"require": {"a": ["}"], "b": None}}]},
    ],
)
def test_client_side_apply_cannot_widen_a_rule_by_dropping_a_null(cluster, spec):
    # The API server takes a moment to start enforcing a new policy.
    done = wait_until(
        lambda: (done := try_apply(cluster, tenant("a", spec), "--dry-run=server")).returncode and done,
        "a refusal",
        20,
    )
    assert "a key in a rule has no value" in done.stderr


def test_client_side_apply_warns_of_any_other_null(cluster):
    document = tenant("a", {"allow": [{"users": ["a"]}], "claims": {"groups": None}})
    done = wait_until(
        lambda: (done := try_apply(cluster, document, "--dry-run=server")).stderr and done, "a warning", 20
    )
    assert done.returncode == 0
    assert "use kubectl apply --server-side" in done.stderr


def rights(cluster, who, namespace):
    return set(
        cluster.kubectl("auth", "can-i", "--list", "--no-headers", "-n", namespace, *who).stdout.splitlines()
    )


@pytest.mark.parametrize("who", OWNERS_OF_A)
def test_an_owner_can_do_no_more_in_another_namespace_than_a_stranger(cluster, who):
    stranger = ["--as=system:serviceaccount:nowhere:x" if "serviceaccount" in who[0] else "--as=stranger"]
    nothing = rights(cluster, stranger, "tenantb")
    for namespace in ("tenantb", "extauthz", "istio-system"):
        assert rights(cluster, who, namespace) == nothing
    assert cluster.kubectl("auth", "can-i", "create", "deployments", "-n", "tenanta", *who).stdout == "yes\n"


def may(cluster, user, verb, resource, namespace):
    name, _, group = resource.partition(".")
    name, _, subresource = name.partition("/")
    attributes = {
        "verb": verb,
        "group": group,
        "resource": name,
        "subresource": subresource,
        "namespace": namespace,
    }
    review = {"spec": {"user": user, "resourceAttributes": attributes}}
    return cluster.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"][
        "allowed"
    ]


@pytest.mark.parametrize("user", ["alice@acme.test", "system:serviceaccount:tenanta:flux"])
def test_an_owner_can_lift_no_limit_and_claim_no_host(cluster, user):
    guarded = [
        "namespaces",
        "resourcequotas",
        "limitranges",
        "endpoints",
        "endpointslices.discovery.k8s.io",
        "networkpolicies.networking.k8s.io",
        "ingresses.networking.k8s.io",
        "httproutes.gateway.networking.k8s.io",
        "authorizationpolicies.security.istio.io",
        "peerauthentications.security.istio.io",
        "tenants.extauthz.dev",
        "virtualservices.networking.istio.io",
        "gateways.networking.istio.io",
        "serviceentries.networking.istio.io",
        "destinationrules.networking.istio.io",
        "envoyfilters.networking.istio.io",
    ]
    verbs = ("create", "update", "patch", "delete")
    assert not [(v, each) for each in guarded for v in verbs if may(cluster, user, v, each, "tenanta")]
    assert may(cluster, user, "get", "resourcequotas", "tenanta")


def test_an_owner_cannot_grant_itself_more_or_mount_the_node(cluster):
    alice = ["--as=alice@acme.test", "--namespace=tenanta"]
    binding = ["create", "rolebinding", "more", "--clusterrole=cluster-admin", "--user=alice@acme.test"]
    assert "not currently held" in cluster.kubectl(*binding, *alice, check=False).stderr
    spec = {"serviceAccountName": "flux", "volumes": [{"name": "node", "hostPath": {"path": "/"}}]}
    pod = ["run", "x", "--image=x", f"--overrides={json.dumps({'spec': spec})}"]
    assert "violates PodSecurity" in cluster.kubectl(*pod, *alice, check=False).stderr


def test_the_service_only_reads_its_own_namespace_and_writes_status(cluster):
    resources = ("tenants.extauthz.dev", "tenants/status.extauthz.dev", "secrets", "configmaps", "pods")
    assert {
        (namespace, verb, resource)
        for namespace in ("extauthz", "tenanta")
        for verb in ("list", "create", "patch", "delete")
        for resource in resources
        if may(cluster, "system:serviceaccount:extauthz:extauthz", verb, resource, namespace)
    } == {
        ("extauthz", "list", "tenants.extauthz.dev"),
        ("extauthz", "patch", "tenants/status.extauthz.dev"),
        ("extauthz", "list", "secrets"),
    }


def test_under_the_charts_rights_a_tenant_is_served_judged_and_dropped(cluster, tmp_path):
    port, file = free_port(), tmp_path / "tenant.yaml"
    file.write_text(output("tenant", "create", "tenantA", "--module", "datalab"))
    url = f"http://datalab.tenanta.{DOMAIN}:{port}/"
    source = {"namespace": "extauthz", "kubeconfig": str(cluster.kubeconfig_for("extauthz", "extauthz"))}
    secret = f"--from-literal=clientSecret={CLIENTS['tenantA']}"
    cluster.kubectl("create", "secret", "generic", "tenanta-oidc", secret, "--namespace=extauthz")

    def listed(*words):
        return all(word in cluster.kubectl("get", "tenants", "--namespace=extauthz").stdout for word in words)

    with FakeProvider(CLIENTS, users=USERS) as provider, EchoApp() as application:
        config = two_tenants(provider.issuer) | {"tenants": {}, "tenantSources": [{"kubernetes": source}]}
        with serving(tmp_path, config, port) as service:
            objects = parsed(output("render", "istio", "--config", service.path, "--tenants", file))
            with gateway(objects, port, service, {"datalab.tenanta": application.port}):
                alice = Browser("alice")
                assert alice.open(url).reason == "unknown_host"

                started = time.monotonic()
                cluster.kubectl("apply", "--server-side", "-f", file)
                wait_until(lambda: alice.open(url).status == 200, "a sign-in")
                print(f"from kubectl apply to a signed-in user: {time.monotonic() - started:.2f} s")
                assert alice.fetch(url).seen["x-user-id"] == "alice"
                wait_until(lambda: listed("True", f"datalab.tenanta.{DOMAIN}"), "Ready")

                cluster.apply(tenant("typo", {"oidc": None, "allow": [{"usres": ["bob"]}]}))
                wait_until(lambda: listed("False", "Invalid", "usres", "did you mean users?"), "the mistake")
                assert alice.fetch(url).status == 200

                cluster.kubectl("delete", "-f", file)
                wait_until(lambda: alice.fetch(url).reason == "unknown_host", "the tenant to go")
