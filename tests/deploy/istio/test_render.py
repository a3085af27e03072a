import pytest
import yaml

from tests.deploy.manifests import example, parsed, rendered

TENANTS = {"tenantA": {"modules": {"DataLab": {}, "flow": {"hosts": ["flow.acme.test"]}}}}
SERVICE = "extauthz.extauthz.svc.cluster.local"
GATEWAY = [{"source": {"namespaces": ["istio-system"]}}]


def servers(objects):
    return [server for gateway in objects.of("Gateway") for server in gateway["spec"]["servers"]]


def destinations(objects):
    return {
        host: (each["destination"]["host"], each["destination"]["port"]["number"])
        for service in objects.of("VirtualService")
        for host in service["spec"]["hosts"]
        for route in service["spec"]["http"]
        for each in route.get("route", ())
    }


def test_the_check_covers_every_request_and_fails_closed(tmp_path):
    objects = rendered(tmp_path, "istio", TENANTS)
    policy = objects.one("AuthorizationPolicy", "extauthz", "istio-system")["spec"]
    assert (policy["action"], policy["rules"]) == ("CUSTOM", [{}])
    (mesh,) = rendered(tmp_path, "istio --mesh-config", TENANTS)
    check = {"service": SERVICE, "port": 9001, "timeout": "25s", "failOpen": False, "statusOnError": "503"}
    assert mesh == {"extensionProviders": [{"name": policy["provider"]["name"], "envoyExtAuthzGrpc": check}]}
    (copy,) = objects.of("ConfigMap")
    assert copy["metadata"]["name"] != "istio"
    assert yaml.safe_load(copy["data"]["mesh"]) == mesh


def test_the_plain_variant_needs_no_provider(tmp_path):
    objects = rendered(tmp_path, "istio --envoy-filter", TENANTS)
    assert not objects.of("ConfigMap") + objects.of("AuthorizationPolicy", "istio-system")
    patch = objects.of("EnvoyFilter")[0]["spec"]["configPatches"][0]["patch"]
    assert patch["value"]["typed_config"]["grpc_service"]["timeout"] == "25s"


def test_guards_are_applied_before_any_route():
    kinds = [each["kind"] for each in parsed(example("istio"))]
    assert set(kinds[kinds.index("Gateway") :]) == {"Gateway", "VirtualService"}


def test_hosts_go_to_their_modules_and_only_the_web_port_is_exposed(tmp_path):
    assert destinations(rendered(tmp_path, "istio", TENANTS)) == {
        "auth.example.com": (SERVICE, 9000),
        "datalab.tenanta.example.com": ("datalab.tenanta.svc.cluster.local", 80),
        "flow.tenanta.example.com": ("flow.tenanta.svc.cluster.local", 80),
        "flow.acme.test": ("flow.tenanta.svc.cluster.local", 80),
    }


@pytest.mark.parametrize(
    ("service", "host"),
    [("web", "web.apps.svc.k8s.test"), ("web.x.svc", "web.x.svc.k8s.test"), ("web.test", "web.test")],
)
def test_an_upstream_is_completed_with_the_namespace_and_the_clusters_domain(tmp_path, service, host):
    tenant = {"namespace": "apps", "modules": {"m": {"upstream": {"service": service, "port": 81}}}}
    objects = rendered(tmp_path, "istio", {"a": tenant}, gateway={"clusterDomain": "k8s.test"})
    assert destinations(objects)["m.a.example.com"] == (host, 81)


def test_each_tenant_has_its_certificate_and_only_the_gateways_namespace_can_claim_its_hosts():
    objects = parsed(example("istio"))
    assert {
        s["tls"]["credentialName"]: s["hosts"] for s in servers(objects) if s["port"]["number"] == 443
    } == {
        "extauthz-auth-tls": ["istio-system/auth.example.com"],
        "tenanta-tls": ["istio-system/*.tenanta.example.com", "istio-system/tenanta.example.com"],
        "acme-tls": ["istio-system/flow.acme.test"],
        "tenantb-tls": ["istio-system/*.tenantb.example.com", "istio-system/tenantb.example.com"],
    }
    for each in objects.of("VirtualService"):
        first = each["spec"]["http"][0]
        assert (first["match"], first["redirect"]) == ([{"port": 80}], {"scheme": "https"})
    gateways = {f"istio-system/{each['metadata']['name']}" for each in objects.of("Gateway")}
    assert {name for each in objects.of("VirtualService") for name in each["spec"]["gateways"]} == gateways
    assert objects.of("VirtualService") == objects.of("VirtualService", "istio-system")


def test_hosts_that_share_a_certificate_share_a_server(tmp_path):
    tenant = {"tls": {"credentialName": "all.example.com"}}
    objects = rendered(tmp_path, "istio", {"a": tenant, "b": tenant}, gateway=tenant["tls"])
    gateway, _redirect = objects.of("Gateway")
    assert "." not in gateway["metadata"]["name"]  # Istio splits the names of its route tables at dots
    assert len(gateway["spec"]["servers"][0]["hosts"]) == 5


def test_scheme_and_ports_come_from_the_configuration(tmp_path):
    objects = rendered(tmp_path, "istio", {"a": {}}, authUrl="http://auth.example.com:8080", appPort=8081)
    assert [(s["port"]["number"], s["port"]["protocol"], "tls" in s) for s in servers(objects)] == [
        (8080, "HTTP", False),
        (8081, "HTTP", False),
    ]


def test_client_certificates_are_asked_for_and_passed_to_the_check(tmp_path):
    objects = rendered(tmp_path, "istio", {"a": {"certificates": {"caFile": "absent.pem"}}, "b": {}})
    modes = [s["tls"]["mode"] for s in servers(objects) if "tls" in s]
    assert modes == ["SIMPLE", "OPTIONAL_MUTUAL", "SIMPLE"]
    patch = objects.of("EnvoyFilter")[0]["spec"]["configPatches"][0]["patch"]
    assert patch["value"]["typed_config"]["include_peer_certificate"]


def test_only_the_gateway_reaches_a_tenants_pods_and_only_for_that_tenants_hosts(tmp_path):
    objects = rendered(tmp_path, "istio", {"a": {"modules": {"m": {}}}, "empty": {}})
    assert objects.one("PeerAuthentication", "extauthz", "a")["spec"] == {"mtls": {"mode": "STRICT"}}
    (policy,) = objects.of("AuthorizationPolicy", "a")
    hosts = {"hosts": ["m.a.example.com", "m.a.example.com:*"]}
    assert policy["spec"] == {"action": "ALLOW", "rules": [{"from": GATEWAY, "to": [{"operation": hosts}]}]}
    assert objects.of("AuthorizationPolicy", "empty")[0]["spec"] == {
        "action": "ALLOW"
    }  # which allows nothing


def test_only_the_gateway_reaches_the_service(tmp_path):
    objects = rendered(
        tmp_path, "istio", {}, gateway={"serviceAccount": "gate", "service": {"namespace": "sso"}}
    )
    assert objects.one("PeerAuthentication", "extauthz", "sso")["spec"]["mtls"] == {"mode": "STRICT"}
    (rule,) = objects.one("AuthorizationPolicy", "extauthz-callers", "sso")["spec"]["rules"]
    assert rule["from"] == [{"source": {"principals": ["*/ns/istio-system/sa/gate"]}}]
    (ingress,) = objects.one("NetworkPolicy", "extauthz", "sso")["spec"]["ingress"]
    assert [each["port"] for each in ingress["ports"]] == [9000, 9001]
    assert [peer["podSelector"] for peer in ingress["from"]] == [{"matchLabels": {"istio": "ingressgateway"}}]


def test_a_notebook_reaches_the_hubs_api_and_only_without_an_identity():
    policies = parsed(example("istio")).of("AuthorizationPolicy", "tenanta")
    anyone = [{"source": {"namespaces": ["tenanta"]}}]
    (rule,) = [rule for each in policies for rule in each["spec"]["rules"] if rule["from"] == anyone]
    assert rule["to"] == [{"operation": {"ports": ["8081"], "paths": ["/hub/api", "/hub/api/*"]}}]
    assert rule["when"] == [{"key": "request.headers[x-user-id]", "notValues": ["*"]}]


@pytest.mark.parametrize(
    ("host", "inside"), [("hook.a", True), ("hook.a.svc.cluster.local:81", True), ("hook.b.svc", False)]
)
def test_the_service_reaches_a_webhook_in_the_tenants_namespace(tmp_path, host, inside):
    per_user = {"routing": "header", "provision": {"url": f"http://{host}/start", "secret": "s"}}
    tenants = {"a": {"modules": {"m": {"perUser": per_user}}}}
    rules = rendered(tmp_path, "istio", tenants).one("AuthorizationPolicy", "extauthz", "a")["spec"]["rules"]
    call = {"operation": {"methods": ["POST"], "paths": ["/start"]}}
    assert rules[1:] == [{"from": [{"source": {"namespaces": ["extauthz"]}}], "to": [call]}] * inside
    assert (
        len(rendered(tmp_path, "kubernetes", tenants).of("NetworkPolicy")[0]["spec"]["ingress"]) == 1 + inside
    )


def test_connections_to_the_check_are_renewed(tmp_path):
    (rule,) = rendered(tmp_path, "istio", {}).of("DestinationRule")
    http = rule["spec"]["trafficPolicy"]["connectionPool"]["http"]
    assert rule["spec"]["host"] == SERVICE
    assert http["maxRequestsPerConnection"] > 1
    assert http["http2MaxRequests"] > 1024


@pytest.mark.parametrize("api", ["istio", "gatewayApi"])
def test_no_object_replaces_another(tmp_path, api):
    module = {
        "perUser": {"routing": "path"},
        "upstream": {"internal": [{"to": {"a": "b"}, "ports": [1]}] * 2},
    }
    tenants = {"a-b": {"modules": {"c": module}}, "a": {"modules": {"b-c": module}}, "callers": {}}
    tenants["to-https"] = {"tls": {"credentialName": "a-tls"}}
    beside_the_gateway = {"api": api, "service": {"namespace": "istio-system"}}
    names = [
        (each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"])
        for command in ("istio", "kubernetes")
        for each in rendered(tmp_path, command, tenants, gateway=beside_the_gateway)
    ]
    assert len(set(names)) == len(names)
