"""`render istio --gateway-api`."""

from tests.deploy.manifests import example, parsed, rendered


def test_the_flag_and_the_key_mean_the_same(tmp_path):
    objects = rendered(tmp_path, "istio --gateway-api", {"a": {}})
    assert objects == rendered(tmp_path, "istio", {"a": {}}, gateway={"api": "gatewayApi"})
    assert not objects.of("VirtualService")
    assert {each["apiVersion"] for each in objects.of("Gateway")} == {"gateway.networking.k8s.io/v1"}


def test_the_guards_are_those_of_istios_own_api_and_come_first():
    ours, istios = parsed(example("istio --gateway-api")), parsed(example("istio"))
    for kind in ("AuthorizationPolicy", "PeerAuthentication", "NetworkPolicy", "Sidecar"):
        assert ours.of(kind) == istios.of(kind)
    kinds = [each["kind"] for each in ours]
    assert set(kinds[kinds.index("HTTPRoute") :]) == {"Gateway", "HTTPRoute"}


def test_no_number_of_tenants_or_hosts_reaches_a_limit_of_the_api(tmp_path):
    hosts = [f"host-{number}.acme.test" for number in range(70)]
    tenants = {f"t{number}": {} for number in range(70)} | {"acme": {"modules": {"m": {"hosts": hosts}}}}
    objects = rendered(tmp_path, "istio --gateway-api", tenants, gateway={"ingressService": "front"})
    listeners = {
        (gateway["metadata"]["name"], listener["name"]): listener
        for gateway in objects.of("Gateway")
        for listener in gateway["spec"]["listeners"]
    }
    assert max(len(each["spec"]["listeners"]) for each in objects.of("Gateway")) == 2
    addresses = {each["spec"]["addresses"][0]["value"] for each in objects.of("Gateway")}
    assert addresses == {"front.istio-system.svc.cluster.local"}
    served = {80: set(), 443: set()}
    for route in (each["spec"] for each in objects.of("HTTPRoute")):
        (parent,) = route["parentRefs"]
        assert len(route["hostnames"]) <= 16
        served[listeners[parent["name"], parent["sectionName"]]["port"]].update(route["hostnames"])
    assert served[80] & served[443] >= {*hosts, "auth.example.com"}
    assert "*.t69.example.com" in served[443] and "*.example.com" in served[80]


def test_a_service_in_the_tenants_namespace_is_granted_and_any_other_host_needs_no_grant(tmp_path):
    modules = {"near": {}, "far": {"upstream": {"service": "web.shared.svc"}}}
    objects = rendered(tmp_path, "istio --gateway-api", {"a": {"modules": modules}})
    near, far = (objects.one("HTTPRoute", f"extauthz.a.{name}")["spec"]["rules"][0] for name in modules)
    assert near["backendRefs"] == [{"name": "near", "namespace": "a", "port": 80}]
    assert (far["backendRefs"][0]["kind"], far["backendRefs"][0]["name"]) == (
        "Hostname",
        "web.shared.svc.cluster.local",
    )
    (source,) = objects.one("ReferenceGrant", "extauthz", "a")["spec"]["from"]
    assert (source["kind"], source["namespace"]) == ("HTTPRoute", "istio-system")
