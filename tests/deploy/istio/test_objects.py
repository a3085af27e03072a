"""Which objects are shared and which are one tenant's, and what each depends on."""

import pytest

from extauthz.config.sources.loading import Loader
from extauthz.deploy.istio.render import certificate_lenders, shared_objects, tenant_objects
from extauthz.deploy.kubernetes.clashes import servers_of
from extauthz.deploy.layout import Layout
from extauthz.deploy.manifests import TENANT_LABEL
from tests.deploy.manifests import Objects, extauthz, rendered, write_config

CATALOGUE = {"studio": {"perUser": {"routing": "path"}}, "lab": {"maxStreamDuration": "8h"}}
ORDINARY = {"modules": {"studio": {}, "lab": {}, "flow": {}}}


def laid_out(folder, tenants, *, api="istio", **options):
    path = write_config(folder, tenants, modules=CATALOGUE, gateway={"api": api})
    return Layout(Loader(path, with_secrets=False).load([]), **options)


def patches(objects):
    (only,) = objects.of("EnvoyFilter")
    return only["spec"]["configPatches"]


@pytest.mark.parametrize("api", ["istio", "gatewayApi"])
def test_an_ordinary_tenant_changes_nobody_elses_objects(tmp_path, api):
    none, one, two = (
        laid_out(tmp_path, dict.fromkeys(names, ORDINARY), api=api) for names in ("", "a", "ab")
    )
    assert shared_objects(none) == shared_objects(one) == shared_objects(two)
    own = tenant_objects(one, one.tenants[0])
    assert own == tenant_objects(two, two.tenants[0])
    assert {each["metadata"]["labels"][TENANT_LABEL] for each in own} == {"a"}


def test_one_patch_routes_the_instances_of_all_tenants_whose_namespaces_are_named_alike(tmp_path):
    tenants = dict.fromkeys("ab", ORDINARY) | {name: ORDINARY | {"namespace": f"org-{name}"} for name in "cd"}
    scripts = [str(each) for each in patches(rendered(tmp_path, "istio", tenants, modules=CATALOGUE))]
    usual, prefixed = [each for each in scripts if "envoy_on_route" in each]
    assert "outbound|80||%s.%s.svc.cluster.local" in usual
    assert "outbound|80||%s.org-%s.svc.cluster.local" in prefixed


@pytest.mark.parametrize("api", ["istio", "gatewayApi"])
@pytest.mark.parametrize(
    ("unmanaged", "redirected"),
    [
        ("wiki.test", ["*.example.com"]),
        ("wiki.example.com", ["*.a.example.com", "a.example.com"]),
        ("*.legacy.example.com", ["*.a.example.com", "a.example.com"]),
    ],
)
def test_tenants_share_one_redirect_to_https_unless_their_domain_has_unmanaged_hosts(
    tmp_path, api, unmanaged, redirected
):
    custom = ["shop.example.com", "shop.test"]
    tenant = {"modules": {"m": {"hosts": custom}}, "tls": {"hosts": {custom[0]: "shop-tls"}}}
    objects = rendered(tmp_path, "istio", {"a": tenant}, unmanagedHosts=[unmanaged], gateway={"api": api})
    on_port_80 = {
        each.host for gateway in objects.of("Gateway") for each in servers_of(gateway) if each.port == 80
    }
    for route in objects.of("HTTPRoute"):
        on_port_80.update(route["spec"]["hostnames"] if "to-https" in route["metadata"]["name"] else ())
    assert on_port_80 - {"*"} == {"auth.example.com", *custom, *redirected}


def test_a_tenants_certificate_that_serves_another_has_one_gateway_for_both(tmp_path):
    layout = laid_out(tmp_path, {"a": {}, "b": {"tls": {"credentialName": "a-tls"}}, "c": {}})
    (lender,) = certificate_lenders(layout)
    (gateway,) = Objects(tenant_objects(layout, lender)).of("Gateway")
    assert gateway["spec"]["servers"][0]["hosts"] == [
        f"istio-system/{name}.example.com" for name in ("*.a", "*.b", "a", "b")
    ]


def test_a_lenient_layout_leaves_out_the_newcomer_that_wants_a_taken_namespace(tmp_path):
    tenants = {"a": {"namespace": "b"}, "b": {}}
    layout = laid_out(tmp_path, tenants, lenient=True, established={"b"})
    assert ([tenant.id for tenant in layout.tenants], list(layout.problems)) == (["b"], ["a"])


def test_every_route_to_an_application_matches_its_tenant_and_module(tmp_path):
    objects = rendered(tmp_path, "istio", {"Acme": ORDINARY}, modules=CATALOGUE)
    for module in ORDINARY["modules"]:
        _, *forwards, last = objects.one("VirtualService", f"extauthz.acme.{module}")["spec"]["http"]
        named = {"x-tenant-id": {"exact": "acme"}, "x-module-id": {"exact": module}}
        assert forwards and all(each["match"][0]["headers"].items() >= named.items() for each in forwards)
        assert ("match" in last, last["directResponse"]["status"]) == (False, 503)


def test_a_tenants_sidecars_know_no_other_tenant(tmp_path):
    objects = rendered(tmp_path, "istio", {"a": {}, "b": {}}, gateway={"sharedServices": ["databases/*"]})
    hosts = ["./*", "istio-system/*", "default/kubernetes.default.svc.cluster.local", "databases/*"]
    assert objects.one("Sidecar", "extauthz", "a")["spec"] == {"egress": [{"hosts": hosts}]}


@pytest.mark.parametrize("options", ["", "--envoy-filter"])
def test_a_check_is_retried_as_behind_a_standalone_envoy(tmp_path, options):
    (bootstrap,) = rendered(tmp_path, "envoy", {})
    manager = bootstrap["static_resources"]["listeners"][0]["filter_chains"][0]["filters"][0]["typed_config"]
    patched = patches(rendered(tmp_path, f"istio {options}", {}))[0]["patch"]["value"]
    first, second = (each["typed_config"]["grpc_service"] for each in (manager["http_filters"][0], patched))
    assert first["retry_policy"] == second["retry_policy"]
    assert first["retry_policy"]["retry_back_off"]["max_interval"] == first["timeout"]  # it ends each try


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        ({"authUrl": "https://auth.example.com:8443"}, "applications are served on 443"),
        ({"authUrl": "https://auth.example.com:8443", "appPort": 443}, None),
        ({"authUrl": "https://auth.example.com:443"}, None),
        ({"unmanagedHosts": ["wiki.a.example.com"]}, "wiki.a.example.com lies under *.a.example.com"),
        ({"unmanagedHosts": ["wiki.example.com"]}, None),
    ],
)
def test_what_renders_but_will_surprise_gets_a_warning(tmp_path, settings, warning):
    result = extauthz("render", "istio", "--config", write_config(tmp_path, {"a": {}}, **settings))
    assert result.exit_code == 0
    assert warning in result.stderr if warning else not result.stderr


def test_a_standalone_envoy_gets_the_warning_about_ports_too(tmp_path):
    path = write_config(tmp_path, {}, authUrl="https://auth.example.com:8443")
    assert "Set appPort to 8443" in extauthz("render", "envoy", "--config", path).stderr


@pytest.mark.parametrize("api", ["istio", "gatewayApi"])
def test_a_tenants_own_name_reaches_the_check_unless_it_has_another_use(tmp_path, api):
    tenants = {"a": {}, "b": {}, "c": {"modules": {"shop": {"hosts": ["c.example.com"]}}}}
    path = write_config(tmp_path, tenants, unmanagedHosts=["b.example.com"], gateway={"api": api})
    layout = Layout(Loader(path, with_secrets=False).load([]))
    routed = {
        host
        for tenant in layout.tenants
        for each in tenant_objects(layout, tenant)
        if each["kind"] in ("VirtualService", "HTTPRoute") and "extauthz-no-module" in str(each)
        for host in each["spec"].get("hosts") or each["spec"]["hostnames"]
    }
    assert routed == {"a.example.com", "*.a.example.com", "*.b.example.com", "*.c.example.com"}
