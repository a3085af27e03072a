"""Bearer JWTs: from a certified provider, from a real API server, and wrong in each way."""

import pytest

from tests.support.callers import EVERY_MEMBER, SYSTEM, answer, bearer
from tests.support.fake_provider import OMIT, FakeProvider
from tests.support.real.kubernetes import Cluster
from tests.support.real.oidc_provider import OidcProvider
from tests.support.stack import account

API = "https://api.example.test"


def call(app, site, token):
    return app.browser().fetch(app.url(site), headers=bearer(token))


def test_a_client_credentials_token_of_a_certified_provider(start, tmp_path):
    accounts = {"etl": account("etl", permissions=["dataflow"]), "spy": account("spy", "tenantB")}
    clients = [{"client_id": name, "client_secret": "s", "redirect_uris": [API]} for name in accounts]
    with OidcProvider(tmp_path, clients, accounts) as real:
        app = start(tenants={"tenantA": {"bearer": [{"issuer": real.issuer, "audience": API}]}})
        token = real.access_token("etl", "s", API)
        seen = call(app, "dataflow.tenanta", token).seen
        assert (seen["x-user-id"], "authorization" in seen) == ("bearer/etl", False)
        assert call(app, "datalab.tenanta", token).reason == "missing_permission"
        elsewhere = real.access_token("etl", "s", "https://other.test")
        assert call(app, "dataflow.tenanta", elsewhere).reason == "invalid_credentials"
        assert call(app, "dataflow.tenanta", real.access_token("spy", "s", API)).reason == "wrong_tenant"
        assert real.calls["jwks"] == 1


def test_a_service_account_token_of_a_real_api_server(start, tmp_path):
    # As in any cluster, the API server's own address is private, and is not its issuer's host.
    with Cluster(tmp_path / "cluster", ["--advertise-address=127.0.0.2"]) as cluster:
        assert "//127.0.0.2:" in cluster.api.get("/.well-known/openid-configuration").json()["jwks_uri"]
        for name in ("tenanta", "tenantb"):
            cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
            cluster.request(
                "POST", f"/api/v1/namespaces/{name}/serviceaccounts", {"metadata": {"name": "etl"}}
            )

        def verifier(namespace, **more):
            claims = {"tenant": None, "user": "kubernetes.io.serviceaccount.name"}
            entry = {"issuer": cluster.issuer, "audience": "extauthz", "caFile": str(cluster.ca_file)}
            require = {"kubernetes.io.namespace": [namespace]}
            return {
                "bearer": [entry | {"claims": claims, "require": require, "permissions": ["datalab"]} | more]
            }

        app = start(
            tenants={"tenantA": verifier("tenanta"), "tenantB": verifier("tenantb", jwksUrl=cluster.jwks_url)}
        )
        of_a, of_b = (cluster.token(name, "etl", ["extauthz"]) for name in ("tenanta", "tenantb"))
        assert answer(call(app, "datalab.tenanta", of_a)) == "bearer/etl"
        assert answer(call(app, "datalab.tenantb", of_b)) == "bearer/etl"
        assert call(app, "dataflow.tenanta", of_a).reason == "missing_permission"
        assert call(app, "datalab.tenanta", of_b).reason == "invalid_credentials"
        assert call(app, "datalab.tenanta", cluster.token("tenanta", "etl")).reason == "invalid_credentials"

        app.reconfigure(
            tenants={"tenantA": {"allow": [{"fromTenants": ["tenantB"], "users": ["bearer/etl"]}]}}
        )
        assert answer(call(app, "dataflow.tenanta", of_b)) == "tenantb:bearer/etl"


@pytest.fixture(scope="module")
def issuer_of_b():
    with FakeProvider() as provider:
        provider.rotate_key()  # or it would sign with the same key as the other
        yield provider


@pytest.fixture
def app(start, provider, issuer_of_b):
    shared, own = ({"bearer": [{"issuer": each.issuer, "audience": API}]} for each in (provider, issuer_of_b))
    provider.claims = account("etl")
    return start(
        modules={"console": EVERY_MEMBER},
        platform={"allow": [{"fromTenants": ["system"]}, {"fromTenants": ["tenantB"], "paths": ["/shared"]}]},
        tenants={"system": SYSTEM | shared, "tenantA": shared, "tenantB": own},
    )


@pytest.mark.parametrize("claimed", ["tenantA", "system", ["system", "tenantA", "tenantB"]])
def test_tenant_bs_issuer_gives_no_caller_of_a_or_of_system(app, provider, issuer_of_b, claimed):
    claims = account("etl", claimed)
    honest = issuer_of_b.mint_bearer(API, **claims)
    disguised = issuer_of_b.mint_bearer(API, {"kid": "key-1"}, **claims, iss=provider.issuer)
    for site in ("datalab.tenanta", "console.system"):
        assert call(app, site, honest).reason == "wrong_tenant"
        assert call(app, site, disguised).reason == "invalid_credentials"
    assert (
        answer(call(app, "datalab.tenanta", provider.mint_bearer(API, current_tenant="system")))
        == "system:bearer/etl"
    )


def test_what_is_no_access_token_for_us_is_refused(app, provider):
    assert answer(call(app, "datalab.tenanta", provider.mint_bearer(API))) == "bearer/etl"
    for token in (
        provider.mint_id_token("tenantA"),
        provider.mint_bearer(API, {"alg": "none"}),
        provider.mint_bearer(API, exp=1),
        provider.mint_bearer(API, exp=OMIT),
        provider.mint_bearer(API, iss="https://unknown.test"),
        provider.mint_bearer(API, iss=[provider.issuer]),
        "a.b.c",
    ):
        assert call(app, "datalab.tenanta", token).reason == "invalid_credentials"


def test_a_remembered_token_ends_when_it_expires_and_never_speaks_for_a_forgery(app, provider):
    provider.access_token_lifetime = 30
    app.reconfigure(defaults={"oidc": {"clockSkew": "0s"}})
    token = provider.mint_bearer(API)
    assert answer(call(app, "datalab.tenanta", token)) == "bearer/etl"
    assert call(app, "datalab.tenanta", token[:-8] + "A" * 8).reason == "invalid_credentials"
    app.clock.advance(31)
    assert call(app, "datalab.tenanta", token).reason == "invalid_credentials"


def test_an_issuer_that_is_down_is_an_outage(app, provider):
    provider.replies["jwks"] = (503, {})
    assert call(app, "datalab.tenanta", provider.mint_bearer(API)).reason == "provider_unavailable"


def test_with_same_users_a_token_cannot_take_a_name_that_another_subject_holds(app, provider):
    app.reconfigure(
        tenants={"tenantA": {"bearer": [{"issuer": provider.issuer, "audience": API, "sameUsers": True}]}}
    )
    assert answer(app.browser("alice").open(app.url("datalab.tenanta"))) == "alice"
    assert answer(call(app, "datalab.tenanta", provider.mint_bearer(API, **account("alice")))) == "alice"
    assert call(app, "datalab.tenanta", provider.mint_bearer(API, name="Alice")).reason == "user_id_conflict"
