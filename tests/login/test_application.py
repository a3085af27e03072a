"""What reaches an application, and on which paths."""

import jwt
import pytest

from extauthz.policy.http.headers import IDENTITY_HEADERS
from tests.login.helpers import new_user, outcome, signed_in
from tests.support.browser import Browser

SPELLINGS = [name.replace("-", mark) for name in IDENTITY_HEADERS for mark in "-_."]
FORGED = dict.fromkeys([*SPELLINGS, "x-auth-request-user", "x_auth_request_email", "remote_user"], "forged")


def told(seen):
    return {name: value for name, value in seen.items() if name in FORGED}


def test_identity_headers_replace_the_clients_in_any_spelling(stack):
    url = stack.url("datalab.tenanta")
    assert told(signed_in(Browser("alice"), url).fetch(url, headers=FORGED).seen) == {
        "x-user-id": "alice",
        "x-user-slug": "alice",
        "x-user-email": "alice@a.test",
        "x-user-tenant": "tenanta",
        "x-tenant-id": "tenanta",
        "x-module-id": "datalab",
    }


def test_connection_cannot_drop_an_identity_header(stack):
    url, hop = stack.url("datalab.tenanta"), {"connection": "close, x-user-id, x-tenant-id"}
    seen = signed_in(Browser("alice"), url).fetch(url, headers=hop).seen
    assert (seen["x-user-id"], seen["x-tenant-id"]) == ("alice", "tenanta")


def test_a_public_path_gets_no_identity_even_from_a_user(stack):
    alice = signed_in(Browser("alice"), stack.url("datalab.tenanta"))
    for browser in (Browser(), alice):
        seen = browser.fetch(stack.url("datalab.tenanta", "/static/a.js"), headers=FORGED).seen
        assert told(seen) == {"x-tenant-id": "tenanta", "x-module-id": "datalab"}


def test_public_paths_match_whole_segments_and_their_methods(stack):
    def status(method, path):
        return Browser().fetch(stack.url("datalab.tenanta", path), method).status

    assert [status("GET", "/static"), status("GET", "/static/a/b?c"), status("POST", "/hook")] == [200] * 3
    assert [status("GET", "/statics"), status("GET", "/hook"), status("POST", "/hook/x")] == [401] * 3


def test_an_ambiguous_path_is_never_public(stack):
    climbs = ["%2e%2e/", "../", "..%2f", "%252e%252e/", "..;/", "..%5c", "..\\", ".%2e/", "a/../../"]
    for path in ["/secret?x=/static/a", "/secret;/static/a", *(f"/static/{each}secret" for each in climbs)]:
        assert outcome(Browser().fetch(stack.url("datalab.tenanta", path))) == (401, "login_required"), path


def test_an_ambiguous_path_dodges_no_deny_and_reaches_no_other_user(stack):
    alice = signed_in(Browser("alice"), stack.url("hub.tenanta", "/user/alice/lab"))
    for path in (
        "//admin/x",
        "/%61dmin",
        "/%2561dmin/x",
        "/admin;a/x",
        "/x/../admin",
        "/admin%2fx",
        "/Admin/",
    ):
        assert outcome(alice.fetch(stack.url("hub.tenanta", path))) == (403, "denied_by_rule"), path
    for path in ("/user/carol/", "/user/alice/../carol/", "/user/alice%2f..%2fcarol/", "//user/carol"):
        assert outcome(alice.fetch(stack.url("hub.tenanta", path))) == (403, "not_owner"), path


def test_extra_headers_come_from_claims_or_not_at_all(stack, provider):
    url, forged = stack.url("reports.tenanta"), {"x-department": "forged", "x_teams": "forged"}
    seen = Browser(new_user(provider, org={"unit": "R&D"}, teams=["a,b", "c"])).open(url, forged).seen
    assert (seen["x-department"], seen["x-teams"]) == ("R%26D", "a%2Cb,c")
    assert "forged" not in str(seen) + str(Browser("alice").open(url, forged).seen)


def test_tokens_are_forwarded_only_where_asked_for(stack):
    alice, own = Browser("alice"), {"authorization": "token of-the-app", "x-token": "own"}
    plain, with_id, with_access = (
        alice.open(stack.url(f"{module}.tenanta"), own).seen for module in ("datalab", "withid", "withaccess")
    )
    assert own.items() <= plain.items()
    claims = jwt.decode(with_id["authorization"].removeprefix("Bearer "), options={"verify_signature": False})
    assert (claims["sub"], claims["aud"]) == ("alice-id", "tenantA")
    assert with_access["x-token"].startswith("fake-access-")
    assert with_access["authorization"] == own["authorization"]


def test_a_guest_is_named_with_their_tenant_and_their_token_stays_home(stack):
    login = "/.extauthz/login?tenant=tenantB"
    seen = Browser("bob").open(stack.url("withid.tenanta", login), {"authorization": "Bearer x"}).seen
    assert (seen["x-user-id"], seen["x-user-tenant"], seen["x-tenant-id"]) == (
        "tenantb:bob",
        "tenantb",
        "tenanta",
    )
    assert "authorization" not in seen
    assert outcome(Browser("bob").open(stack.url("datalab.tenanta", login))) == (403, "wrong_tenant")


def test_an_unmanaged_host_is_untouched_and_a_configured_one_wins(stack):
    sent = {"x-user-id": "theirs", "x-auth-request-user": "theirs", "cookie": "a=b"}
    assert sent.items() <= Browser().fetch(stack.url("wiki.legacy.test"), headers=sent).seen.items()
    assert Browser().fetch(stack.url("flow.acme.test")).status == 401
    assert Browser().fetch(stack.url("notlegacy.test")).status == 404


def test_userinfo(stack):
    url = stack.url("datalab.tenanta", "/.extauthz/userinfo")
    assert outcome(Browser().fetch(url)) == (401, "login_required")
    reply = Browser("carol").open(url)
    assert reply.headers["cache-control"] == "no-store"
    assert reply.json() == {
        "user": "carol",
        "tenant": "tenanta",
        "permissions": ["dataflow"],
        "modules": ["dataflow", "hub", "reports", "withaccess", "withid"],
    }


@pytest.mark.parametrize("user", ["alice", "carol"])
def test_logins_and_refusals_are_one_log_line_each(stack, user):
    before, url = len(stack.logs()), stack.url("datalab.tenanta")
    browser = Browser(user)
    browser.open(url)
    counted = {"tenant": "tenanta", "module": "datalab", "reason": "denied_by_rule"}
    count = stack.service.metric("extauthz_checks_total", **counted)
    problem = browser.fetch(url + "admin/x")
    assert problem.headers["content-type"] == "application/problem+json"
    assert stack.service.metric("extauthz_checks_total", **counted) == count + 1

    lines = [line for line in stack.logs()[before:] if line["event"] != "revocation"]
    assert [(line["event"], line["reason"], line["user"]) for line in lines] == [
        ("refusal", "login_required", None),
        ("login", "signed_in", user),
        *[("refusal", "missing_permission", user)] * (user == "carol"),
        ("refusal", "denied_by_rule", user),
    ]
    assert all(
        line["requestId"] and (line["tenant"], line["module"]) == ("tenanta", "datalab") for line in lines
    )
    assert lines[-1]["requestId"] == problem.json()["requestId"] and "no-admin" in lines[-1]["rule"]
