"""One host for all tenants: the credential picks the tenant, and nothing else does."""

import json
import re
from collections import Counter
from urllib.parse import quote, urlencode

import pytest

from extauthz.authenticators.bearer_index import BearerIndex
from extauthz.clients.introspection import IntrospectionEndpoints
from extauthz.config.compiling.inheritance import merge
from extauthz.config.problems import InvalidConfig
from tests.home.helpers import TOKENS_ON, as_header, make_token
from tests.people.support import Admin
from tests.support.authority import Pair
from tests.support.browser import Browser
from tests.support.callers import EVERY_MEMBER, basic, bearer, run, signed_in, stop_time
from tests.support.fake_provider import OMIT, FakeProvider
from tests.support.real.keystone import PASSWORD, SERVICE_USER
from tests.support.stack import DOMAIN, EchoApp, Stack, account, two_tenants

SHORT = f"api.{DOMAIN}"
TOKENS = "t-a,ci,1,,,tenantA\nt-b,ci,2,,,tenantB\nt-none,root,3\nt-system,root,3,,,system\n"
SETTINGS = {"modules": {"datalab": {"shortHost": SHORT, **EVERY_MEMBER}}, "tokenFile": "tokens.csv"}


@pytest.fixture
def short(start, tmp_path):
    (tmp_path / "tokens.csv").write_text(TOKENS)
    return lambda **more: start(**merge(SETTINGS, more))


def call(app, token, path="/", method="GET", headers=None):
    """The tenant that the application was told, or the reason."""
    reply = app.browser().fetch(
        app.url(SHORT, path), method, (bearer(token) if token else {}) | (headers or {})
    )
    return reply.reason or reply.seen["x-tenant-id"]


def test_through_envoy_two_tokens_reach_two_applications(tmp_path, provider):
    (tmp_path / "tokens.csv").write_text(TOKENS)
    with EchoApp("of b") as other:
        tenants = {"tenantB": {"modules": {"datalab": {"upstream": {"port": other.port}}}}}
        with Stack(tmp_path, two_tenants(provider.issuer, tenants=tenants, **SETTINGS)) as stack:
            for token, app, victim in (("t-a", "echo", "tenantb"), ("t-b", "of b", "tenanta")):
                forged = {"x-tenant-id": victim, "x-module-id": "datalab", "x-user-tenant": victim}
                forged["x-forwarded-host"] = f"datalab.{victim}.{DOMAIN}"
                for headers in ({}, forged):
                    reply = Browser().fetch(stack.url(SHORT), headers=bearer(token) | headers)
                    assert (reply.json()["app"], "authorization" in reply.seen) == (app, False)
                assert Browser().fetch(stack.url(SHORT), headers=forged).reason == "login_required"
            # The routes are older than this change, and must not take the client's word for the tenant.
            stack.reconfigure(modules={"datalab": {"shortHost": None}}, unmanagedHosts=[SHORT])
            assert Browser().fetch(stack.url(SHORT), headers=forged).status == 503


def test_the_tenants_own_rules_states_and_budget_hold(short, monkeypatch):
    own = {
        "deny": [{"paths": ["/admin/*"]}],
        "quota": {"requestsPerSecond": 2, "anonymousRequestsPerSecond": 99},
    }
    app = short(tenants={"tenantA": own, "tenantB": {"state": "cordoned"}})
    stop_time(app, monkeypatch)
    assert [call(app, token, "/admin/x") for token in ("t-a", "t-b")] == ["denied_by_rule", "tenantb"]
    assert call(app, "t-b", method="POST") == "tenant_cordoned"
    assert app.browser().fetch(app.url("datalab.tenanta"), headers=bearer("t-a")).status == 200
    assert [call(app, "t-a"), call(app, "t-a"), call(app, "t-b")] == ["tenanta", "rate_limited", "tenantb"]
    assert call(app, "t-b", "/.extauthz/login") == "bad_request"
    assert call(app, "junk") == "invalid_credentials"
    app.reconfigure(modules={"dataflow": {"shortHost": f"flow.{DOMAIN}"}})
    assert app.browser().fetch(app.url(f"flow.{DOMAIN}"), headers=bearer("t-b")).reason == "module_disabled"
    app.reconfigure(tenants={"tenantB": {"state": "suspended"}})
    assert call(app, "t-b") == "tenant_suspended"


def test_a_row_with_no_tenant_is_of_the_default_tenant_on_a_short_host_only(short):
    app = short()
    assert call(app, "t-none") == "invalid_credentials"
    app.reconfigure(defaultTenant="tenantB")
    token = bearer("t-none")
    assert app.browser().fetch(app.url(SHORT), headers=token).seen["x-user-tenant"] == "tenantb"
    assert app.browser().fetch(app.url("datalab.tenantb"), headers=token).reason == "wrong_tenant"
    answers = [call(app, token) for token in ("t-none", "t-a", "t-system", None)]
    assert answers == ["tenantb", "tenanta", "invalid_credentials", "login_required"]


def test_a_password_names_its_tenant_and_a_program_is_asked_for_one(short, tmp_path):
    (tmp_path / "passwords.csv").write_text("secret,git,1,,,tenantB\n")
    app = short(basicAuthFile="passwords.csv")
    assert "Basic" in app.browser().fetch(app.url(SHORT)).headers["www-authenticate"]
    assert call(app, None, headers=basic("git:secret")) == "tenantb"
    assert call(app, None, headers=basic("git:wrong")) == "invalid_credentials"


def test_a_browser_is_sent_to_its_tenants_host(short):
    app = short()
    bob = signed_in(app, "bob", "datalab.tenantb")
    reply = bob.open(app.url(SHORT, "/a?b=1"))
    assert (reply.url, reply.seen["x-user-id"]) == (app.url("datalab.tenantb", "/a?b=1"), "bob")
    assert bob.step(app.url(SHORT, "/x"), bearer("t-a")).location == app.url("datalab.tenanta", "/x")
    cookie = {"cookie": bob.cookie_header(app.url("datalab.tenantb"))}
    assert call(app, None, headers=cookie) == "login_required"
    assert app.browser().fetch(app.url(SHORT), headers=cookie | bearer("t-b")).seen["x-user-id"] == "token/ci"

    alice = app.browser("alice")
    form = alice.open(app.url(SHORT, "/a")).text
    fields = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', form))
    submit = f"{app.config['authUrl']}/open?{urlencode(fields)}&organisation="
    assert alice.open(f"{submit}nobody").status == 404
    assert alice.open(f"{submit}TenantA").url == app.url("datalab.tenanta", "/a")
    elsewhere = f"{app.config['authUrl']}/open?module=datalab&rd=@evil.test"
    assert alice.step(elsewhere).location == app.url("datalab.tenanta")


def jwts_of(provider, **more):
    return {"bearer": [{"issuer": provider.issuer, "audience": "api"} | more]}


def test_a_jwt_counts_for_the_one_tenant_that_it_fits(short, provider):
    app = short(tenants={"tenantA": jwts_of(provider), "tenantB": jwts_of(provider)}, defaultTenant="tenantA")

    def token_for(tenant, audience="api"):
        return provider.mint_bearer(audience, **account("etl", tenant))

    assert [call(app, token_for(name)) for name in ("tenantA", "tenantB")] == ["tenanta", "tenantb"]
    for wrong in (token_for(["tenantA", "tenantB"]), token_for("tenantC"), token_for("tenantA", "other")):
        assert call(app, wrong) == "invalid_credentials"
    assert app.logs(got="tenanta, tenantb")
    assert call(app, token_for(OMIT)) == "missing_claim"


def test_a_tenant_that_claims_anothers_issuer_neither_speaks_for_it_nor_locks_it_out(
    short, provider, tmp_path
):
    (tmp_path / "tenants").mkdir()

    def write(name, spec):
        spec = {"oidc": None, "modules": {"datalab": {}}} | spec
        resource = {
            "apiVersion": "extauthz.dev/v1",
            "kind": "Tenant",
            "metadata": {"name": name},
            "spec": spec,
        }
        (tmp_path / "tenants" / f"{name}.yaml").write_text(json.dumps(resource))

    write("acme", jwts_of(provider))
    app, claims = short(tenantSources=[{"directory": "tenants"}]), account("etl", "acme")
    with FakeProvider() as own:
        own.rotate_key()
        keys = Browser().fetch(f"{own.issuer}/.well-known/openid-configuration").json()["jwks_uri"]
        for spec in (
            jwts_of(provider) | {"claimValue": "acme"},
            jwts_of(provider, claims={"tenant": None}, require={"name": ["etl"]}),
            jwts_of(provider, jwksUrl=keys) | {"claimValue": "acme"},
        ):
            write("evil", spec)
            app.reconfigure()
            assert call(app, provider.mint_bearer("api", **claims)) == "acme"
        assert call(app, own.mint_bearer("api", iss=provider.issuer, **claims)) == "invalid_credentials"
        assert own.calls["jwks"] == 0


def test_the_lookup_does_not_try_each_tenant(short, provider, monkeypatch):
    def tenant(name):
        entry = jwts_of(provider, claims={"tenant": None}, require={"typ": ["Bearer"], "org": [name]})
        return entry | {"oidc": None}

    snapshot = short(tenants={f"t{n}": tenant(f"t{n}") for n in range(50)}).snapshot
    index = BearerIndex(snapshot, (("i", t, b) for t in snapshot.tenants.values() for b in t.spec.bearer))
    tried = []
    monkeypatch.setattr("extauthz.authenticators.bearer_index.holds", lambda *given: not tried.append(given))
    (found,) = index.candidates("i", {"typ": "Bearer", "org": "t7", "aud": "api"})
    assert (found.tenant.id, len(tried)) == ("t7", 3)


def test_only_the_platforms_verifiers_are_shown_a_token(short, provider, keystone, monkeypatch):
    shown = Counter()

    async def introspect(_, client, token):
        shown[client.url] += 1
        return account("etl", "tenantB", aud="api") if token == "opaque" else None

    monkeypatch.setattr(IntrospectionEndpoints, "introspect", introspect)
    auth, shared = {"username": SERVICE_USER, "password": PASSWORD}, f"{provider.issuer}/introspect"
    with FakeProvider() as spy:
        client = {"clientId": "api", "clientSecret": "s", "audience": "api"}
        entries = {"introspection": [client | {"url": url} for url in (f"{spy.issuer}/introspect", shared)]}
        own_keystone = {
            "oidc": None,
            "keystone": {"url": spy.issuer, "auth": auth},
            "modules": {"datalab": {}},
        }
        app = short(
            defaults={"keystone": {"url": keystone.url, "auth": auth, "userClaim": "name"}},
            tenants={"aaa": own_keystone | entries, "tenantA": entries, "tenantB": entries},
            defaultTenant="aaa",
        )
        asked = []
        validate = (api := app.instances[0].ports.keystone).validate
        monkeypatch.setattr(
            api, "validate", lambda account, token: asked.append(account.url) or validate(account, token)
        )
        for tenant in ("tenantA", "tenantB"):
            assert call(app, keystone.token("alice", tenant, project="datalab")) == tenant.lower()
        assert call(app, "opaque") == "tenantb"
        across = keystone.token("alice", "tenantB", project="datalab", domain="tenantA")
        for token in (across, keystone.token("admin", "Default"), "junk"):
            assert call(app, token) == "invalid_credentials"
    assert (set(shown), set(asked)) == ({shared}, {keystone.url})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"modules": {"dataflow": {"shortHost": SHORT}}}, "is the short host of datalab"),
        ({"modules": {"datalab": {"shortHost": f"auth.{DOMAIN}"}}}, "is the auth host"),
        ({"modules": {"datalab": {"shortHost": f"api.tenanta.{DOMAIN}"}}}, "is under the name of a tenant"),
        ({"tenants": {"tenantA": {"modules": {"datalab": {"hosts": [SHORT]}}}}}, "is a short host"),
        (
            {"tenants": {"tenantA": {"modules": {"datalab": {"shortHost": "a.test"}}}}},
            "shortHost: unknown key",
        ),
    ],
)
def test_a_short_host_is_nobody_elses(short, change, message):
    with pytest.raises(InvalidConfig, match=message):
        short(**change)


def test_explain_follows_the_credential(short, tmp_path):
    command = (
        "explain",
        "--config",
        tmp_path / "in-process.yaml",
        short().url(SHORT),
        "--machine",
        "token/ci",
    )
    assert "x-tenant-id: tenantb" in run(*command, "--from-tenant", "tenantB").output
    assert "give it with --from-tenant" in run(*command).output


def test_a_certificate_counts_only_under_its_own_tenants_ca(short, tmp_path):
    cas = {name: Pair.root(tmp_path, name) for name in ("tenantA", "tenantB")}
    tenants = {name: {"certificates": {"caFile": ca.certificate.name}} for name, ca in cas.items()}
    app = short(tenants=tenants, trustForwardedClientCert=True)
    for signer, expected in (("tenantA", "tenanta"), ("tenantB", "invalid_credentials")):
        pem = cas[signer].issue("/O=tenant:tenantA/CN=ci").pem
        assert call(app, None, headers={"x-forwarded-client-cert": f'Cert="{quote(pem)}"'}) == expected


def test_a_personal_token_names_its_tenant_and_opens_only_its_modules(short):
    app = short(defaults=TOKENS_ON, modules={"dataflow": {"shortHost": f"flow.{DOMAIN}"}})
    token = make_token(app, app.browser("alice"))
    for headers in (bearer(token), basic(f"git:{token}"), as_header(token) | bearer("t-b")):
        assert call(app, None, headers=headers) == "tenanta"
    assert call(app, token.replace("tenanta", "tenantb")) == "invalid_credentials"
    assert (
        app.browser().fetch(app.url(f"flow.{DOMAIN}"), headers=bearer(token)).reason == "missing_permission"
    )


def introspected_by(provider, *clients):
    entry = {"url": f"{provider.issuer}/introspect", "clientSecret": "s", "audience": "api"}
    return {"introspection": [entry | {"clientId": each} for each in clients]}


def test_other_tenants_entries_lock_out_no_introspected_token(short, provider, monkeypatch):
    async def introspect(_, client, token):
        return account("etl", "tenantB", aud="api") if client.id == "b" else None

    monkeypatch.setattr(IntrospectionEndpoints, "introspect", introspect)
    app = short(tenants={"tenantA": jwts_of(provider), "tenantB": introspected_by(provider, "b")})
    assert call(app, provider.mint_bearer("api", **account("etl", "tenantB"))) == "tenantb"
    app.reconfigure(tenants={"tenantA": introspected_by(provider, *"12345678" * 2)})
    assert call(app, "opaque") == "tenantb"


def test_a_block_ends_an_opaque_token_whose_answer_has_no_issuer(short, provider, monkeypatch):
    async def introspect(_, client, token):
        return account("alice", aud="api")

    monkeypatch.setattr(IntrospectionEndpoints, "introspect", introspect)
    app = short(tenants={"tenantA": introspected_by(provider, "a")})
    signed_in(app, "alice", "datalab.tenanta")
    assert call(app, "opaque") == "tenanta"
    Admin(app).block("alice")
    assert call(app, "opaque") == "user_blocked"
