"""The commands `explain` and `test`. No secret that the configuration names exists."""

import json

import pytest

from tests.support.browser import Browser
from tests.support.callers import run
from tests.support.real.redis import Redis
from tests.support.stack import Stack, account, two_tenants

CONFIG = """
version: 1
domain: example.com
authUrl: https://auth.example.com
keys: [{env: NO_SUCH_KEY}]
store: {url: {file: missing}}
tokenFile: missing.csv
unmanagedHosts: [sso.example.com]
log: {allows: true}
defaults: {oidc: {issuer: https://sso.example.com, clientSecret: {file: missing}}}
platform: {allow: [{name: support, fromTenants: [system], groups: [ops]}]}
tenants:
  tenantA:
    oidc: {clientId: a}
    keystone: {url: https://keystone.test, auth: {username: u, password: {file: missing}}, userClaim: login}
    bearer:
      - {issuer: https://k8s.test, audience: api, claims: {tenant: null, user: sub}, require: {ns: [a]},
         permissions: [lab]}
    modules:
      lab: {publicPaths: [/static/*], ownerPaths: ["/user/{user}/*"]}
      studio:
        permission: null
        perUser: {routing: path, provision: {url: "https://hook.test", secret: {file: missing}}}
    allow:
      - {name: readers, roles: [reader], methods: [GET]}
      - {name: partner, fromTenants: [tenantB], users: [bob]}
    deny: [{name: admins only, paths: [/admin/*, /static/private/*], unless: {groups: [admins]}}]
  tenantB: {state: cordoned, oidc: {clientId: b}, modules: {lab: {}}}
"""
LAB = "https://lab.tenanta.example.com"


def claims(name, tenant="tenantA", permissions=("lab",), **more):
    return ["--claims", json.dumps(account(name, tenant, permissions, **{"login": name} | more))]


ALICE, NEWCOMER = claims("alice"), claims("nina", permissions=[])


@pytest.fixture
def config(tmp_path):
    (tmp_path / "extauthz.yaml").write_text(CONFIG)
    return tmp_path / "extauthz.yaml"


@pytest.mark.parametrize(
    ("words", "decision", "reason", "rule"),
    [
        ([LAB, *ALICE], "allow", "allowed", "membership"),
        (["LAB.TenantA.example.com.:443?x=1#y", *ALICE], "allow", "allowed", "membership"),
        ([LAB], "login", "login_required", None),
        ([f"{LAB}/static/a.js"], "allow", "allowed", "publicPaths"),
        ([f"{LAB}/static/%2e%2e/x"], "login", "login_required", None),
        (
            [f"{LAB}/static/private/x", *claims("root", groups=["admins"])],
            "deny",
            "denied_by_rule",
            "admins only",
        ),
        ([f"{LAB}/admin%2Fx", *ALICE], "deny", "denied_by_rule", "admins only"),
        ([f"{LAB}/admin", *claims("x", hasgroups=True)], "deny", "missing_claim", "admins only"),
        ([f"{LAB}/user/bob/", *ALICE], "deny", "not_owner", "/user/{user}/*"),
        ([LAB, *NEWCOMER], "deny", "missing_permission", None),
        ([LAB, *NEWCOMER, "--roles", "x, reader"], "allow", "allowed", "readers"),
        ([LAB, *NEWCOMER, "--roles", "reader", "--method", "post"], "deny", "missing_permission", None),
        ([LAB, *claims("nina", permissions=[], login=None)], "deny", "missing_claim", "readers"),
        ([LAB, "--claims", "{}"], "deny", "missing_claim", None),
        ([LAB, *claims("bob", "tenantB")], "deny", "wrong_tenant", None),
        ([LAB, *claims("bob", "tenantB"), "--from-tenant", "tenantB"], "allow", "allowed", "partner"),
        ([LAB, *ALICE, "--method", "POST", "--origin", "https://x.test"], "deny", "cross_origin", None),
        (
            [LAB, "--machine", "token/x", "--groups", "ops", "--from-tenant", "system"],
            "allow",
            "allowed",
            "support",
        ),
        ([LAB, "--machine", "keystone/x", "--roles", "reader"], "allow", "allowed", "readers"),
        ([LAB, "--machine", "certificate/x"], "deny", "invalid_credentials", None),
        (
            [LAB, "--machine", "bearer", "--claims", '{"sub": "x", "ns": "a"}'],
            "allow",
            "allowed",
            "membership",
        ),
        (
            [LAB, "--machine", "bearer", "--claims", '{"sub": "x", "ns": "b"}'],
            "deny",
            "invalid_credentials",
            None,
        ),
        (["https://studio.tenanta.example.com/alice/x", *ALICE], "allow", "allowed", "membership"),
        (["https://studio.tenanta.example.com/", *ALICE], "allow", "allowed", "membership"),
        (["wss://lab.tenantb.example.com"], "deny", "tenant_cordoned", None),
        (["https://studio.tenantb.example.com"], "deny", "module_disabled", None),
        (["https://elsewhere.test"], "deny", "unknown_host", None),
        (["https://sso.example.com"], "allow", "allowed", None),
        ([f"{LAB}/{'x' * 9000}"], "deny", "bad_request", None),
    ],
)
def test_explain_decides_offline(config, caplog, words, decision, reason, rule):
    caplog.set_level("DEBUG", "extauthz")
    result, told = (
        run("explain", "--config", config, *words, "--json"),
        run("explain", "--config", config, *words),
    )
    found = json.loads(result.stdout)
    assert (found["decision"], found["reason"], found["rule"]) == (decision, reason, rule)
    assert result.exit_code == told.exit_code == (decision != "allow")
    assert f"decision    {decision}" in told.stdout
    assert (result.stderr, caplog.records) == ("", [])


def test_explain_tells_each_stage_and_what_would_change_the_answer(config):
    text = run("explain", "--config", config, LAB, *NEWCOMER, "--roles", "reader", "--method", "PUT").stdout
    names = [line[:12].strip() for line in text.splitlines() if line[0] != " "]
    assert " ".join(names) == "host state path public identity roles deny allow permission decision to change"
    assert "readers does not match (methods wants GET, got PUT)" in text
    assert "put lab in the claim permissions" in text

    suggested = text.rpartition("add to the allow rules of tenantA: ")[2]
    config.write_text(CONFIG.replace("    allow:\n", f"    allow:\n      - {suggested}"))
    assert run("explain", "--config", config, LAB, *NEWCOMER, "--method", "PUT").exit_code == 0


def test_claims_come_from_a_file_or_a_pipe_and_cannot_steer_the_terminal(config, tmp_path):
    text = claims("Žiga\x1b[2J\ud800")[1]
    (tmp_path / "claims.json").write_text(text, encoding="utf-16")
    for given in (f"@{tmp_path}/claims.json", "@-"):
        result = run("explain", "--config", config, LAB, "--claims", given, input=text, color=True)
        assert (result.exit_code, "Žiga\\x1b" in result.stdout, "\x1b" in result.stdout) == (0, True, False)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["/path"], "is not a URL"),
        (["ftp://lab.tenanta.example.com/"], "is not a URL"),
        ([LAB, "--claims", "claims.json"], "write @FILE"),
        ([LAB, "--claims", "@missing.json"], "missing.json cannot be read"),
        ([LAB, "--claims", "[]"], "must be a JSON object"),
        ([LAB, *ALICE, "--user", "alice"], "--user goes with neither"),
        ([LAB, *ALICE, "--from-tenant", "tenantC"], "there is no tenant tenantC; did you mean"),
        ([LAB, *ALICE, "--from-tenant", "a b"], "--from-tenant: 'a b' is not a DNS label"),
        ([LAB, "--roles", "reader"], "belong to a caller"),
        ([LAB, "--machine", "ci"], "write token/NAME"),
        ([f"{LAB}/.extauthz/logout"], "answers /.extauthz/ itself"),
    ],
)
def test_wrong_usage_names_its_cause(config, words, cause):
    result = run("explain", "--config", config, *words)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


def test_explain_takes_a_users_latest_session_or_refused_login(provider, tmp_path):
    provider.users |= {"stray": account("stray", "tenantB"), "second": account("Carol", sub="other-id")}
    with (
        Redis(tmp_path) as redis,
        Stack(tmp_path, two_tenants(provider.issuer, store={"url": redis.url})) as stack,
    ):
        url = stack.url("datalab.tenanta")
        for login, user in (("carol", "carol"), ("stray", "stray"), ("second", "Carol")):
            served = Browser(login).open(url).reason
            done = stack.cli("explain", url, "--user", user, "--json")
            assert (done.returncode, done.stderr, json.loads(done.stdout)["reason"]) == (1, "", served)
        assert served == "user_id_conflict"
        done = stack.cli("explain", url, "--user", "nobody")
        assert (done.returncode, "nobody has no session" in done.stderr) == (1, True)


def run_cases(config, text, *words, encoding="utf-8"):
    (path := config.with_name("cases.yaml")).write_text(text, encoding=encoding)
    return run("test", "--config", config, path, *words)


CASES = f"""\
- {{url: {LAB}/static/a, expect: allow}}
- url: {LAB}
  claims: &nina {{name: 007, current_tenant: tenantA}}
  roles: reader
  expect: allow
---
- name: nina writes
  url: {LAB}
  method: POST
  claims: {{name: nina, current_tenant: tenantA}}
  roles: []
  expect: EXPECTED
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_cases_that_hold_pass(config, encoding):
    result = run_cases(config, CASES.replace("EXPECTED", "missing_permission"), encoding=encoding)
    assert (result.exit_code, result.stdout) == (0, "3 passed, 0 failed\n")


def test_a_failed_case_is_placed_and_explained(config):
    result = run_cases(config, CASES.replace("EXPECTED", "allow"))
    assert result.exit_code == 1
    assert (
        f"cases.yaml:7: [0]: nina writes: POST {LAB}: expected allow, got missing_permission" in result.stdout
    )
    assert "lab is not held" in result.stdout and result.stdout.endswith("2 passed, 1 failed\n")
    report = json.loads(run_cases(config, CASES.replace("EXPECTED", "allow"), "--json").stdout)
    assert (report["passed"], report["failed"]) == (2, 1)
    assert [case["got"] for case in report["cases"]] == ["allow", "allow", "missing_permission"]


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("", "cases.yaml: is empty"),
        ("[]", "cases.yaml: must be a list of one case or more"),
        (f"url: {LAB}\nexpect: allow", "cases.yaml: must be a list"),
        (
            f"- url: {LAB}\n  from_tenant: b\n  expect: allow",
            ":2: [0].from_tenant: unknown key; did you mean fromTenant?",
        ),
        (
            f"- url: {LAB}\n  expect: wrong-tenant",
            ":2: [0].expect: 'wrong-tenant' is neither allow nor a reason; did",
        ),
        (f"- url: {LAB}\n  expect: deny", "known: allow, bad_request"),
        (f"- url: {LAB}", ":1: [0].expect: is required"),
        (f"- url: {LAB}\n  expect: allow\n  expect: not_owner", ":3: [0].expect: duplicate key"),
        (f"- url: {LAB}\n  claims: alice\n  expect: allow", ":2: [0].claims: must be a map"),
        (
            f"\n- {{url: {LAB}, claims: {{}}, fromTenant: c, expect: wrong_tenant}}",
            ":2: [0]: there is no tenant c",
        ),
    ],
)
def test_a_mistake_in_the_cases_has_its_place_and_nothing_passes(config, text, error):
    result = run_cases(config, text)
    assert (result.exit_code, result.stdout) == (1, "")
    assert error in result.stderr
