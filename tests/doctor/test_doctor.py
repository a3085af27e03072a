"""Breaks one thing at a time in a sound cluster, and reads what `extauthz doctor` says."""

import copy
import json
import re

import pytest

from extauthz.doctor.examine import CHECKS
from tests.doctor.rig import GATEWAY, Platform, certificate, secret, service, thing, workload
from tests.support.processes import free_port, wait_until
from tests.support.real.kubernetes import Cluster
from tests.support.tools import ROOT

NETWORKING, SECURITY = "networking.istio.io/v1", "security.istio.io/v1"
WILDCARD = "*.tenanta.example.com"
PAGE = (ROOT / "docs/operating/doctor.md").read_text()


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield Platform(cluster)


@pytest.fixture
def platform(sound):
    yield sound
    sound.undo()


def assert_only(findings, *patterns):
    assert len(findings) == len(patterns), findings
    for finding, pattern in zip(findings, patterns, strict=True):
        assert re.search(pattern, finding), finding


def mesh(providers):
    return thing(
        "v1", "ConfigMap", "istio-system/istio", data={"mesh": json.dumps({"extensionProviders": providers})}
    )


def provider(**changes):
    check = {"service": "extauthz.extauthz.svc.cluster.local", "port": 9001} | changes
    return {"name": "extauthz", "envoyExtAuthzGrpc": check}


def older_gateway(host, selector=GATEWAY):
    server = {
        "port": {"number": 443, "name": "https", "protocol": "HTTPS"},
        "hosts": [host],
        "tls": {"mode": "SIMPLE", "credentialName": "old"},
    }
    return thing(NETWORKING, "Gateway", "legacy/old", spec={"selector": selector, "servers": [server]})


def tls(data, **annotations):
    made = secret("istio-system/tenanta-tls", data)
    made["metadata"]["annotations"] = annotations
    return made


def policy(place, **spec):
    return thing(SECURITY, "AuthorizationPolicy", place, spec={"rules": [{}], **spec})


def test_a_sound_cluster_passes_every_check(platform):
    result = platform.doctor()
    assert result.stdout.split("\n\n")[0].split() == [word for name in CHECKS for word in ("ok", name)]
    assert result.exit_code == 0
    assert all(f"| `{name}` |" in PAGE for name in CHECKS)


@pytest.mark.parametrize(
    ("added", "pattern"),
    [
        (mesh([]), "^error provider: .*no gRPC extension provider extauthz.*--mesh-config"),
        (mesh([provider(failOpen=True)]), "^error provider: .*failOpen"),
        (mesh([provider(port=9000)]), "^error provider: .*:9000, not to .*:9001"),
        (
            thing("v1", "ConfigMap", "istio-system/istio-canary", data={"mesh": "{"}),
            "^error provider: .*istio-canary",
        ),
        (
            thing("v1", "ConfigMap", "istio-system/istio-sidecar-injector", data={"values": '{"pilot": {}}'}),
            "^error cni: .*pilot.cni.enabled",
        ),
        (workload("Deployment", "legacy/gate", GATEWAY), "^error gateway: pods in legacy have"),
        (older_gateway(WILDCARD), "^error clashes: Gateway legacy/old also lists .*whole listener"),
        (older_gateway(WILDCARD, {"app": "gate"}), "^error clashes: Gateway legacy/old also lists"),
        (older_gateway("datalab.tenanta.example.com"), "^error clashes: .*takes that name away"),
        (tls(certificate([WILDCARD], days=-1, age=9)), "^error certificates: .*tenanta-tls expired on"),
        (tls(certificate([WILDCARD], days=3)), "^error certificates: .*tenanta-tls expires on"),
        (tls(certificate([WILDCARD], days=15)), "^warning certificates: .*expires on"),
        (tls(certificate([WILDCARD], age=-1)), "^error certificates: .*not valid before"),
        (tls(certificate(["tenanta.example.com"])), "^error certificates: .*not cover dataflow.tenanta"),
        (tls({"tls.crt": b"\xff"}), "^error certificates: .*does not hold a PEM"),
        (tls(certificate([WILDCARD]) | {"tls.key": certificate(["a"])["tls.key"]}), "does not hold a PEM"),
        (secret("extauthz/tenanta-oidc", {"other": b"x"}), "^error secrets: .*key clientSecret"),
        (service("tenanta/dataflow", 8080), r"^error services: module dataflow .*port 80.*\[8080\]"),
        (
            service("tenanta/open", 80, type="NodePort"),
            "^warning bypasses: Service tenanta/open is a NodePort",
        ),
        (policy("tenanta/all"), "^error bypasses: AuthorizationPolicy tenanta/all lets"),
        (policy("istio-system/all"), "^error bypasses: AuthorizationPolicy istio-system/all lets"),
        (
            policy("istio-system/sso", action="CUSTOM", provider={"name": "sso"}),
            "^error bypasses: .*second CUSTOM",
        ),
        (
            thing(SECURITY, "PeerAuthentication", "tenanta/lax", spec={"mtls": {"mode": "PERMISSIVE"}}),
            "^warning bypasses: PeerAuthentication tenanta/lax",
        ),
        (
            thing("networking.k8s.io/v1", "NetworkPolicy", "tenanta/all", spec={"ingress": [{}]}),
            "^warning bypasses: NetworkPolicy tenanta/all",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_object_is_named(platform, added, pattern):
    platform.put(added)
    assert_only(platform.findings(), pattern)


@pytest.mark.parametrize(
    ("removed", "pattern"),
    [
        (("v1", "ConfigMap", "istio-system/istio"), "^error provider: .*--istio-namespace"),
        (("apps/v1", "DaemonSet", "istio-system/istio-cni-node"), "^error cni: .*istio/cni"),
        (("apps/v1", "Deployment", "istio-system/gate"), "^error gateway: .*no gateway at all"),
        (
            ("v1", "Secret", "istio-system/acme-tls"),
            "^error certificates: .*acme-tls is missing.*flow.acme.test",
        ),
        (
            ("v1", "Service", "tenanta/dataflow"),
            "^error services: module dataflow of tenant tenanta has no Service",
        ),
        (
            (SECURITY, "AuthorizationPolicy", "istio-system/extauthz"),
            "^error objects: shared objects are missing",
        ),
        (
            (NETWORKING, "VirtualService", "istio-system/extauthz.tenantb"),
            "^error objects: .* tenantb are missing",
        ),
        (
            ("v1", "LimitRange", "tenanta/extauthz"),
            "^warning objects: .*missing: LimitRange tenanta/extauthz",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_missing_object_is_named(platform, removed, pattern):
    platform.remove(thing(*removed))
    assert_only(platform.findings(), pattern)


def test_what_does_no_harm_is_not_reported(platform):
    platform.put(
        older_gateway("shop.example.org"),
        policy("tenanta/closed", action="DENY"),
        policy("legacy/all"),
        tls(certificate([WILDCARD], days=3), **{"cert-manager.io/certificate-name": "short-lived"}),
    )
    assert platform.findings() == []


def test_an_older_gateway_for_every_host_is_only_a_warning(platform):
    platform.put(older_gateway("*"))
    assert_only(platform.findings(), *[r"^warning clashes: Gateway legacy/old lists \*"] * 2)


def test_the_gateway_that_helm_installs_is_named_as_the_docs_show(platform):
    platform.remove(thing("apps/v1", "Deployment", "istio-system/gate"))
    platform.cluster.apply(thing("v1", "Namespace", "istio-ingress"))
    platform.put(workload("Deployment", "istio-ingress/gate", {"istio": "ingress", "app": "istio-ingress"}))
    result = platform.doctor()
    assert "found {istio: ingress} in istio-ingress" in result.stdout
    assert f"```text\n{result.stdout}```" in PAGE


def test_the_gateways_account_must_be_the_configured_one(platform):
    found = platform.findings(serviceAccount="other")
    assert "error gateway: the gateway runs as gate, but the guards admit only other" in found[0]


def test_one_certificate_under_two_names_is_one_finding(platform):
    both = certificate([WILDCARD, "*.tenantb.example.com"])
    platform.put(tls(both), secret("istio-system/tenantb-tls", both))
    assert_only(
        platform.findings(), "^warning certificates: the Secrets tenanta-tls, tenantb-tls hold the same"
    )


@pytest.mark.parametrize(
    ("change", "path"),
    [
        ({"selector": {"matchLabels": {"a": "b"}}}, "spec.selector"),
        ({"rules": [{}]}, r"spec.rules\[0\].from"),
    ],
)
def test_a_guard_that_was_edited_is_named_with_the_key(platform, change, path):
    guard = copy.deepcopy(platform.objects.one("AuthorizationPolicy", "extauthz", "tenanta"))
    guard["spec"] |= change
    platform.put(guard)
    assert_only(
        platform.findings(), f"^error objects: AuthorizationPolicy tenanta/extauthz differs .* in {path}"
    )


def test_a_quantity_in_other_words_is_no_drift(platform):
    tenant = platform.cluster.request("GET", "/apis/extauthz.dev/v1/namespaces/extauthz/tenants/tenanta")
    tenant["spec"]["resources"]["requests.memory"] = "131072Mi"
    platform.put(thing("extauthz.dev/v1", "Tenant", "extauthz/tenanta", spec=tenant["spec"]))
    assert platform.findings() == []


def test_a_deleted_tenants_routes_are_stale_and_the_commands_given_remove_them(platform):
    platform.remove(thing("extauthz.dev/v1", "Tenant", "extauthz/tenantb"))
    found = platform.findings()
    assert any(
        re.match("error objects: VirtualService istio-system/extauthz.tenantb is stale", f) for f in found
    )
    assert any(each.startswith("warning objects: Namespace tenantb is no longer used") for each in found)
    assert not any("PeerAuthentication" in each or "tenanta" in each for each in found)
    for command in re.findall(r"Run `kubectl (.*?)`", "\n".join(found)):
        platform.cluster.kubectl(*command.split(), "--dry-run=server")


def test_a_namespace_that_another_tenant_now_uses_is_never_offered_for_deletion(platform):
    tenant = thing("extauthz.dev/v1", "Tenant", "extauthz/tenantb")
    platform.remove(tenant)
    platform.put(thing("extauthz.dev/v1", "Tenant", "extauthz/renamed", spec={"namespace": "tenantb"}))
    found = "\n".join(platform.findings())
    assert "Namespace tenantb differs from what is rendered, in label extauthz.dev/tenant" in found
    assert "delete namespace" not in found


def test_an_invalid_tenants_objects_are_not_called_stale(platform):
    platform.put(thing("extauthz.dev/v1", "Tenant", "extauthz/tenanta", spec={"dney": []}))
    assert_only(
        platform.findings(),
        "^error tenants: .*spec.dney: .*did you mean deny",
        "^unchecked objects: .*tenanta",
    )


def test_the_envoy_filter_needs_no_provider_but_a_policy_left_behind_is_stale(platform):
    platform.put(mesh([]), *platform.render("istio", "--envoy-filter").of("EnvoyFilter"))
    assert_only(platform.findings(), "^error objects: AuthorizationPolicy istio-system/extauthz is stale")


def test_with_the_envoy_filter_a_like_labelled_gateway_is_only_a_warning(platform):
    platform.remove(thing(SECURITY, "AuthorizationPolicy", "istio-system/extauthz"))
    platform.put(*platform.render("istio", "--envoy-filter").of("EnvoyFilter"))
    platform.put(workload("Deployment", "legacy/gate", GATEWAY))
    assert_only(platform.findings(), "^warning gateway: pods in legacy have")


def test_with_the_gateway_api_the_routes_must_attach_to_the_checked_pods(platform):
    platform.remove(*platform.objects.of("Gateway"), *platform.objects.of("VirtualService"))
    platform.put(*platform.render("istio", api="gatewayApi"))
    assert platform.findings(api="gatewayApi") == platform.findings() == []
    platform.put(service("istio-system/istio-ingressgateway", 443, selector={"istio": "other"}))
    assert_only(
        platform.findings(), "^error gateway: .*istio-ingressgateway does not select the gateway's pods"
    )


def account(platform, name, role=None):
    platform.put(thing("v1", "ServiceAccount", f"extauthz/{name}"))
    if role:
        platform.cluster.apply(role)
        options = ["--clusterrole=extauthz-doctor", f"--serviceaccount=extauthz:{name}"]
        platform.cluster.kubectl("create", "clusterrolebinding", name, *options)
    return platform.cluster.kubeconfig_for("extauthz", name)


def test_the_documented_role_which_only_lists_is_enough(platform):
    kubeconfig = account(platform, "reader", re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1])
    wait_until(lambda: not platform.findings(kubeconfig=kubeconfig), "the role to take effect", 20)
    findings = platform.findings(kubeconfig=kubeconfig, certManager={"issuer": "a"})
    assert findings and all("are missing: Certificate" in each for each in findings)


def test_what_it_may_not_read_is_unchecked_and_never_fine(platform):
    result = platform.doctor("--json", kubeconfig=account(platform, "nobody"))
    report = json.loads(result.stdout)
    assert (result.exit_code, report["ok"], report["passed"]) == (1, False, [])
    assert {each["severity"] for each in report["findings"]} == {"unchecked"}
    assert "cannot list tenants in namespace extauthz (403)" in report["findings"][0]["message"]


@pytest.mark.parametrize(
    ("listens", "message"), [(True, "does not accept the credentials"), (False, "no link")]
)
def test_a_cluster_that_cannot_be_reached_is_one_clear_error(platform, listens, message):
    server = None if listens else f"https://127.0.0.1:{free_port()}"
    result = platform.doctor(kubeconfig=platform.cluster.write_kubeconfig("bad", {"token": "wrong"}, server))
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr
