"""Where a tenant's user may go, and what the ABAC file opens."""

import json

import pytest

from extauthz.config.sources.abac import parse_abac
from extauthz.config.sources.loading import load
from tests.reviews.conftest import abac, documented
from tests.support.stack import account, two_tenants

ALICE = "extauthz:tenanta:alice"
OWN, OTHER = {"namespace": "tenanta", "resource": "pods"}, {"namespace": "org-b", "resource": "pods"}
OWN_NAMESPACE = {"namespace": "tenanta", "resource": "namespaces", "name": "tenanta"}


def test_a_tenants_user_is_confined(reviewed):
    left_to_rbac = [
        ("delete", OWN),
        ("get", OWN_NAMESPACE),
        ("create", {"group": "authorization.k8s.io", "resource": "selfsubjectaccessreviews"}),
        *(("get", {"path": path}) for path in ("/api", "/apis/apps/v1", "/openapi/v3/api/v1", "/version")),
    ]
    denied = [
        ("list", OTHER),
        ("list", {"namespace": "tenantb", "resource": "pods"}),
        ("list", {"resource": "pods"}),
        ("list", {"resource": "namespaces"}),
        ("get", {"resource": "nodes", "name": "tenanta"}),
        ("patch", OWN_NAMESPACE),
        ("delete", OWN_NAMESPACE),
        ("update", OWN_NAMESPACE | {"subresource": "finalize"}),
        ("impersonate", {"resource": "users", "name": "admin"}),
        ("impersonate", {"namespace": "tenanta", "resource": "serviceaccounts", "name": "flux"}),
        ("create", {"group": "authorization.k8s.io", "resource": "subjectaccessreviews"}),
        ("create", {"group": "other.test", "resource": "selfsubjectaccessreviews"}),
        ("post", {"path": "/api"}),
        *(("get", {"path": path}) for path in ("/metrics", "/logs/", "/openapi/../metrics", "/apiary", "")),
    ]
    assert [each for each in left_to_rbac if reviewed.access(ALICE, each[0], **each[1]) != "rbac"] == []
    assert [each for each in denied if reviewed.access(ALICE, each[0], **each[1]) != "denied"] == []


def test_whose_request_it_is(reviewed):
    def tenant(name, *tenants):
        return {"username": name, "extra": {"extauthz.dev/tenant": list(tenants)}}

    assert reviewed.access("system:kube-scheduler", **OTHER) == "rbac"
    assert reviewed.access("extauthz:tenanta:tenantb:bob", **OTHER) == "denied"
    assert reviewed.access("extauthz:tenanta:tenantb:bob", **OWN) == "rbac"
    assert reviewed.access(tenant("alice", "tenanta"), **OTHER) == "denied"
    for user in ("extauthz:gone:bob", "extauthz:", tenant(ALICE, "tenantb"), tenant("alice")):
        assert {reviewed.access(user, **OWN), reviewed.access(user, **OTHER)} == {"denied"}


def test_the_states_of_both_tenants_count(reviewed):
    reviewed.write_abac(abac({"tenant": "tenantA", "user": "*", **OTHER}))
    reviewed.app.reconfigure(defaults={"state": "cordoned"})
    for place, reading in ((OWN, "rbac"), (OTHER, "allowed")):
        assert reviewed.access(ALICE, "watch", **place) == reading
        assert reviewed.access(ALICE, "create", **place) == "denied"
        assert reviewed.access(ALICE, "get", subresource="exec", **place) == "denied"
    reviewed.app.reconfigure(tenants={"tenantB": {"state": "suspended"}})
    assert reviewed.access(ALICE, **OTHER) == "denied"
    reviewed.app.reconfigure(tenants={"tenantA": {"state": "suspended"}})
    assert {reviewed.access(ALICE, **OWN), reviewed.access(ALICE, path="/api")} == {"denied"}


def test_the_documented_lines_open_what_they_name_and_no_more(reviewed):
    reviewed.write_abac(documented("json")[0].replace("acme", "tenantA").replace("globex", "org-b"))
    assert reviewed.access(ALICE, "list", **OTHER) == "allowed"
    assert reviewed.access(ALICE, subresource="log", **OTHER) == "allowed"
    assert reviewed.access(reviewed.token("t-a")["user"], "list", resource="nodes") == "allowed"
    foreign_group = {"username": "extauthz:tenanta:eve", "groups": ["ops", "extauthz:tenantb:ops"]}
    assert {
        reviewed.access(ALICE, "delete", **OTHER),
        reviewed.access(ALICE, subresource="exec", **OTHER),
        reviewed.access(ALICE, group="metrics.k8s.io", **OTHER),
        reviewed.access(ALICE, namespace="org-b", resource="secrets"),
        reviewed.access(ALICE, "list", resource="pods"),
        reviewed.access(ALICE, path=""),
        reviewed.access("extauthz:tenanta:token/alice", **OTHER),
        reviewed.access("extauthz:system:alice", **OTHER),
        reviewed.access(foreign_group, "list", resource="nodes"),
    } == {"denied"}


def test_a_line_with_no_tenant_is_for_system(reviewed):
    reviewed.write_abac(abac({"user": "extauthz:system:alice", "nonResourcePath": "/logs/*"}))
    assert reviewed.access("extauthz:system:alice", path="/logs/node") == "allowed"
    assert reviewed.access("extauthz:system:alice", path="/metrics") == "denied"
    assert reviewed.access(ALICE, path="/logs/node") == "denied"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (abac({"user": "a", "resource": "pods", "readOnly": True}), "did you mean readonly?"),
        (abac({"user": "a", "resource": "pods", "readonly": "no"}), "must be true or false"),
        (abac({"resource": "pods"}), "needs a user or a group"),
        (abac({"user": "a", "namespace": "b"}), "needs a resource"),
        (abac({"user": "extauthz:acme:a", "resource": "*"}), 'add "tenant": "acme"'),
        ('{"spec": {"readonly": true, "readonly": false}}\n', "a key is written twice"),
        ('{"user": "a",\n', "is not one JSON object on one line"),
        ("[" * 100_000 + "\n", "is not one JSON object on one line"),
    ],
    ids=range(8),
)
def test_a_mistaken_line_is_named_and_the_others_count(line, message):
    lines, problems = parse_abac(f"# a comment\n{line}\n{abac({'user': 'b', 'resource': 'pods'})}")
    assert [each.user for each in lines["system"]] == ["b"]
    assert [(each.line, message in each.message) for each in problems] == [(2, True)]


def test_a_platform_admin_is_left_to_rbac_in_the_tenants_that_the_rule_names(reviewed, provider):
    rule = {"fromTenants": ["tenantA"], "claims": {"team": ["sre"]}, "tenants": ["tenantB"]}
    entry = {"bearer": [{"issuer": provider.issuer, "audience": "api"}]}
    reviewed.app.reconfigure(platform={"admins": [rule]}, tenants={"tenantA": entry, "tenantC": {}})

    def user(**claims):
        return reviewed.token(provider.mint_bearer("api", **account("alice", **claims)))["user"]

    assert reviewed.access(user(team="sre"), "delete", **OTHER) == "rbac"
    assert reviewed.access(user(team="sales"), **OTHER) == "denied"
    assert reviewed.access(user(team="sre"), namespace="tenantc", resource="pods") == "denied"

    reviewed.app.reconfigure(platform={"admins": [{"fromTenants": ["tenantA"], "users": ["bearer/alice"]}]})
    for alice in (user(), user()["username"]):
        assert reviewed.access(alice, namespace="tenantc", resource="pods") == "rbac"
        assert reviewed.access(alice, namespace="kube-system", resource="pods") == "denied"
        assert reviewed.access(alice, resource="nodes") == "denied"
    reviewed.app.reconfigure(tenants={"tenantC": {"deny": [{"fromTenants": ["tenantA"]}]}})
    assert reviewed.access(user(), namespace="tenantc", resource="pods") == "denied"


def test_what_is_not_understood_is_never_left_to_rbac(reviewed):
    for body in (
        "",
        "{}",
        '{"spec": {"user": 1}}',
        '{"apiVersion": "authorization.k8s.io/v1beta1", "spec": {}}',
    ):
        assert reviewed.post("/subjectaccessreview", body).status == 400
    assert (
        '"denied": true' in reviewed.post("/subjectaccessreview", f'{{"spec": {{"user": "{ALICE}"}}}}').body
    )
    assert (reviewed.post("/", "{}").status, reviewed.post("/tokenreview", "", "GET").status) == (404, 405)


def test_a_deny_on_claims_keeps_a_platform_admin_out_of_a_namespace(reviewed, provider):
    temps = {"claims": {"contract": ["temp"]}}
    entry = {"bearer": [{"issuer": provider.issuer, "audience": "api"}]}
    reviewed.app.reconfigure(
        platform={"admins": [{"fromTenants": ["tenantA"]}], "deny": [temps | {"tenants": ["tenantC"]}]},
        tenants={"tenantA": entry, "tenantB": {"deny": [temps]}, "tenantC": {}, "tenantD": {}},
    )
    for contract, expected in (("temp", ["denied", "denied", "rbac"]), ("staff", ["rbac"] * 3)):
        user = reviewed.token(provider.mint_bearer("api", **account("alice", contract=contract)))["user"]
        places = ("org-b", "tenantc", "tenantd")
        assert [reviewed.access(user, namespace=each, resource="pods") for each in places] == expected


def test_a_file_that_is_not_text_is_reported_with_its_line(tmp_path):
    (tmp_path / "abac").write_bytes(b"# one\n# caf\xe9\n")
    config = two_tenants("https://sso.example.com", kubernetesAuth={"abacFile": "abac"})
    (path := tmp_path / "extauthz.json").write_text(json.dumps(config))
    assert any(each.message.endswith("save the file as UTF-8 (line 2)") for each in load(path).problems)
