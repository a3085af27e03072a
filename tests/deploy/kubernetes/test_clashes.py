import pytest

from extauthz.deploy.kubernetes.clashes import find_clashes

SELECTOR = {"istio": "ingressgateway"}
SERVICE = "gate.istio-system.svc.cluster.local"


def istio(host, protocol="HTTPS", port=443, selector=SELECTOR, namespace="legacy", labels=None):
    return {
        "apiVersion": "networking.istio.io/v1",
        "kind": "Gateway",
        "metadata": {"name": "g", "namespace": namespace, "labels": labels or {}},
        "spec": {
            "selector": selector,
            "servers": [{"port": {"number": port, "protocol": protocol}, "hosts": [host]}],
        },
    }


def gateway_api(host, address=SERVICE, namespace="legacy"):
    listener = {"port": 443, "protocol": "HTTPS"} | ({"hostname": host} if host else {})
    return {
        "apiVersion": "gateway.networking.k8s.io/v1",
        "kind": "Gateway",
        "metadata": {"name": "g", "namespace": namespace},
        "spec": {"listeners": [listener], "addresses": [{"type": "Hostname", "value": address}]},
    }


@pytest.mark.parametrize(
    "ours",
    [
        istio("istio-system/*.a.test", namespace="istio-system"),
        gateway_api("*.a.test", namespace="istio-system"),
    ],
)
@pytest.mark.parametrize(
    ("theirs", "blocking"),
    [
        (istio("*.a.test"), [True]),
        (istio("*/*.A.test"), [True]),
        (istio("./*.a.test", "TLS"), [True]),
        (istio("*.a.test", selector={}), [True]),
        (istio("other.test", "TCP"), [True]),
        (gateway_api("*.a.test"), [True]),
        (istio("*"), [False]),
        (gateway_api(None), [False]),
        (istio("lab.a.test"), [False]),
        (istio("*.b.test"), []),
        (istio("*.a.test", port=8443), []),
        (istio("*.a.test", selector={"istio": "internal"}), []),
        (istio("*.a.test", labels={"app.kubernetes.io/managed-by": "extauthz"}), []),
        (gateway_api("*.a.test", address="another"), []),
    ],
)
def test_what_clashes_and_what_of_it_blocks(ours, theirs, blocking):
    found = find_clashes([ours], [theirs], SELECTOR, service_hosts=[SERVICE])
    assert [each.blocking for each in found] == blocking
    assert all("legacy/g" in each.message for each in found)


def test_a_plain_server_for_a_host_under_the_shared_redirect_is_reported():
    ours, theirs = istio("istio-system/*.test", "HTTP", 80), istio("*.a.test", "HTTP", 80)
    (clash,) = find_clashes([ours], [theirs], SELECTOR)
    assert (clash.host, clash.blocking) == ("*.a.test", False)


def test_a_plain_server_takes_nothing_from_the_gateway_apis_listener_for_all_hosts():
    ours = gateway_api(None, namespace="istio-system")
    ours["spec"]["listeners"] = [{"port": 80, "protocol": "HTTP"}]
    assert find_clashes([ours], [istio("wiki.elsewhere.test", "HTTP", 80)], SELECTOR) == []


def test_the_pods_labels_reveal_a_gateway_that_selects_them_in_other_words():
    ours, theirs = [istio("istio-system/a.test")], [istio("a.test", selector={"app": "gate"})]
    assert not find_clashes(ours, theirs, SELECTOR)
    assert find_clashes(ours, theirs, SELECTOR, pod_labels=[SELECTOR | {"app": "gate"}])
