"""Opaque tokens: a certified provider answers introspection, and a script says what it will not."""

import re
import time
from collections import Counter

import pytest
import yaml

from extauthz.clients.introspection import IntrospectionEndpoints
from extauthz.config.problems import InvalidConfig
from tests.support.callers import answer, bearer, stop_time
from tests.support.real.oidc_provider import OidcProvider
from tests.support.stack import account
from tests.support.tools import ROOT

SECTION = (ROOT / "docs/access.md").read_text().partition("### Opaque tokens")[2]
DOCUMENTED = yaml.safe_load(re.search(r"```yaml\n(.*?)```", SECTION, re.DOTALL)[1])["tenants"]["acme"][
    "introspection"
][0]
API = DOCUMENTED["audience"]


def entry(url="https://sso.a.test/introspect", **more):
    return {"introspection": [DOCUMENTED | {"url": url, "clientSecret": "s"} | more]}


def call(app, token, site="dataflow.tenanta"):
    return answer(app.browser().fetch(app.url(site), headers=bearer(token)))


def test_a_certified_provider_answers_for_its_opaque_tokens(start, tmp_path):
    accounts = {"etl": account("etl", permissions=["dataflow"]), "spy": account("spy", "tenantB")}
    names = [*accounts, DOCUMENTED["clientId"]]
    clients = [{"client_id": name, "client_secret": "s", "redirect_uris": [API]} for name in names]
    with OidcProvider(tmp_path, clients, accounts, access_token_format="opaque") as real:
        url = f"{real.issuer}/token/introspection"
        app = start(tenants={"tenantA": entry(url, issuer=real.issuer)})
        token = real.access_token("etl", "s", API)
        assert "." not in token
        seen = app.browser().fetch(app.url("dataflow.tenanta"), headers=bearer(token)).seen
        assert (seen["x-user-id"], "authorization" in seen) == ("bearer/etl", False)
        assert call(app, token, "datalab.tenanta") == "missing_permission"
        assert [call(app, "junk"), call(app, "junk", "datalab.tenanta")] == ["invalid_credentials"] * 2
        assert real.calls["introspection"] == 2
        assert call(app, real.access_token("etl", "s", "https://other.test")) == "invalid_credentials"
        assert call(app, real.access_token("spy", "s", API)) == "wrong_tenant"

        real.revoke("etl", "s", token)
        assert call(app, token) == "bearer/etl"
        app.clock.advance(61)
        assert call(app, token) == "invalid_credentials"

        app.reconfigure(tenants={"tenantA": entry(url, clientSecret="wrong")})
        assert call(app, real.access_token("etl", "s", API)) == "provider_unavailable"
        assert "clientSecret" in app.logs(reason="provider_unavailable")[0]["cause"]


@pytest.fixture
def endpoint(monkeypatch):
    """Its `active` maps tokens to their claims, and `shown` lists each URL and token that it was asked."""

    async def introspect(_, client, token):
        introspect.shown.append((client.url, token))
        return introspect.active.get(token)

    introspect.shown, introspect.active = [], {"good": account("etl", aud=API)}
    monkeypatch.setattr(IntrospectionEndpoints, "introspect", introspect)
    return introspect


@pytest.mark.parametrize(
    "change",
    [
        {"aud": None},
        {"aud": "other"},
        {"iss": "https://other.test"},
        {"token_type": "refresh_token"},
        {"typ": "Refresh"},
        {"typ": "ID"},
        {"token_type": "DPoP"},
        {"cnf": {"x5t#S256": "x"}},
        {"exp": 1},
        {"exp": "tomorrow"},
    ],
    ids=str,
)
def test_an_active_token_that_is_not_for_this_use_is_refused(start, endpoint, change):
    endpoint.active["good"] |= {"iss": "https://sso.a.test", "token_type": "Bearer"}
    endpoint.active["odd"] = endpoint.active["good"] | change
    app = start(tenants={"tenantA": entry(issuer="https://sso.a.test")})
    assert (call(app, "good"), call(app, "odd")) == ("bearer/etl", "invalid_credentials")


def test_a_cached_token_ends_when_it_expires(start, endpoint):
    endpoint.active["good"]["exp"] = time.time() + 30
    app = start(tenants={"tenantA": entry(cacheTtl="1h")})
    assert call(app, "good") == "bearer/etl"
    app.clock.advance(31)
    assert call(app, "good") == "invalid_credentials"


def test_junk_has_a_budget_and_locks_out_no_known_token(start, endpoint, monkeypatch):
    app = start(tenants={"tenantA": entry(cacheTtl="0s")})
    stop_time(app, monkeypatch)
    assert call(app, "good") == "bearer/etl"
    assert Counter(call(app, f"junk{n}") for n in range(60)) == {
        "invalid_credentials": 50,
        "rate_limited": 10,
    }
    assert (len(endpoint.shown), call(app, "good")) == (51, "bearer/etl")


def test_a_token_is_never_shown_to_an_endpoint_that_a_guest_runs(start, endpoint, provider):
    endpoint.active["guest"] = account("etl", "tenantB", aud=API)
    tenants = {"tenantA": {"allow": [{"fromTenants": ["tenantB"]}]}, "tenantB": entry("https://sso.b.test/i")}
    app = start(tenants=tenants)
    assert (call(app, "guest"), endpoint.shown) == ("invalid_credentials", [])
    app.reconfigure(tenants={"tenantB": entry(f"{provider.origin}/introspect")})
    assert call(app, "guest") == "tenantb:bearer/etl"


def test_an_entry_with_no_tenant_claim_needs_require(start):
    with pytest.raises(InvalidConfig, match=r"introspection\[0\]: needs require"):
        start(tenants={"tenantA": entry(claims={"tenant": None})})
