"""Roles and tokens from a real Keystone, through Envoy and two replicas on one Redis."""

import asyncio
import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.browser import Browser
from tests.support.callers import EVERY_MEMBER, answer, bearer, signed_in, stop_time
from tests.support.fake_provider import FakeProvider
from tests.support.processes import wait_until
from tests.support.real.keystone import PASSWORD, SERVICE_USER
from tests.support.real.redis import Redis
from tests.support.stack import CLIENTS, DOMAIN, Stack, account, two_tenants

PEOPLE = {
    name: account(name, permissions=[], login=name) for name in ("alice", "bob", "carol", "dave", "erin")
}
PEOPLE |= {
    "alice of B": account("alice", "tenantB", [], login="alice"),
    "frank": account("frank", login="frank"),
    "nameless": account("nameless"),
}
RULES = {
    "allow": [
        {"name": "by role", "roles": ["reader", "operator", "viewer"]},
        {"roles": ["domain:auditor"], "paths": ["/audit/*"]},
        {"fromTenants": ["tenantB"], "roles": ["guest"]},
    ],
    "deny": [{"paths": ["/write/*"], "roles": ["viewer"]}],
}


def settings(keystone, **more):
    auth = {"username": SERVICE_USER, "password": PASSWORD}
    spec = {"url": keystone.url, "auth": auth, "userClaim": "login", "cacheTtl": "10m"}
    tenants = {"tenantA": RULES, "tenantB": {"modules": {"datalab": EVERY_MEMBER}}}
    return {"defaults": {"keystone": spec}, "tenants": tenants} | more


@pytest.fixture(scope="module")
def running(seeded_keystone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("roles")
    with FakeProvider(CLIENTS, users=PEOPLE) as provider, Redis(folder) as redis:
        config = two_tenants(provider.issuer, **settings(seeded_keystone, store={"url": redis.url}))
        with Stack(folder, config, replicas=2) as stack:
            stack.browser, stack.redis = Browser, redis
            yield stack


@pytest.fixture
def stack(running, keystone):
    return running


@pytest.fixture
def calls(keystone):
    before = len(keystone.calls())
    return lambda start: sum(call.startswith(start) for call in keystone.calls()[before:])


def roles(reply):
    return reply.reason or reply.seen.get("x-user-roles")


def with_token(app, site, token, path="/"):
    return app.browser().fetch(app.url(site, path), headers={"x-auth-token": token})


def served_by_each(stack, reason):
    return [replica.metric("extauthz_checks_total", reason=reason) for replica in stack.replicas]


@pytest.mark.parametrize(
    ("user", "site", "path", "expected"),
    [
        ("alice", "datalab.tenanta", "/", "member,reader"),
        ("alice", "dataflow.tenanta", "/", "missing_permission"),
        ("bob", "dataflow.tenanta", "/", "domain:auditor,operator"),
        ("bob", "datalab.tenanta", "/", "missing_permission"),
        ("bob", "datalab.tenanta", "/audit", "domain:auditor"),
        ("carol", "dataflow.tenanta", "/", "viewer"),
        ("carol", "dataflow.tenanta", "/write", "denied_by_rule"),
        ("dave", "datalab.tenanta", "/", "missing_permission"),
        ("alice of B", "datalab.tenantb", "/", "owner"),
        ("nameless", "datalab.tenanta", "/", None),
        ("nameless", "datalab.tenanta", "/write", "missing_claim"),
    ],
)
def test_a_signed_in_user_has_their_effective_roles(stack, user, site, path, expected):
    assert roles(Browser(user).open(stack.url(site, path), {"x-user-roles": "admin"})) == expected


def test_a_guest_has_their_own_roles_on_the_hosts_project_and_not_a_namesakes(stack):
    guest = signed_in(stack, "alice of B", "datalab.tenanta", "tenantB")
    reply = guest.fetch(stack.url("datalab.tenanta"))
    assert (answer(reply), roles(reply)) == ("tenantb:alice", "guest")


def test_replicas_share_one_lookup_and_one_miss(stack, calls):
    erin, before = signed_in(stack, "erin", "datalab.tenanta"), served_by_each(stack, "missing_permission")

    def both_have_answered():
        assert erin.fetch(stack.url("datalab.tenanta")).reason == "missing_permission"
        return all(
            now > then for now, then in zip(served_by_each(stack, "missing_permission"), before, strict=True)
        )

    wait_until(both_have_answered, "both replicas")
    assert calls("GET /v3/role_assignments") == 1


def test_a_token_has_the_roles_of_its_scope_in_either_header(stack, keystone, calls):
    token = keystone.token("alice", "tenantA", project="datalab")
    for headers in ({"x-auth-token": token}, bearer(token)) * 2:
        seen = Browser().fetch(stack.url("datalab.tenanta"), headers=headers).seen
        assert (seen["x-user-id"], seen["x-user-roles"]) == ("keystone/alice", "member,reader")
        assert token not in str(seen)
    assert with_token(stack, "dataflow.tenanta", token).reason == "missing_permission"
    assert calls("GET /v3/auth/tokens") == 1
    assert token not in str(stack.redis.command("KEYS", "*")) + str(stack.logs())

    of_domain = keystone.token("bob", "tenantA", domain="tenantA")
    assert roles(with_token(stack, "dataflow.tenanta", of_domain, "/audit")) == "domain:auditor"
    assert with_token(stack, "dataflow.tenanta", of_domain).reason == "missing_permission"


def test_another_domain_gives_no_caller_of_this_tenant_or_of_system(stack, keystone):
    of_b = keystone.token("alice", "tenantB", project="datalab")
    assert with_token(stack, "datalab.tenantb", of_b).seen["x-user-tenant"] == "tenantb"
    assert with_token(stack, "datalab.tenanta", of_b).reason == "wrong_tenant"
    for token in (
        keystone.token("alice", "tenantB", project="datalab", domain="tenantA"),
        keystone.token("alice", "tenantA"),
        keystone.token("admin", "Default", system=True),
    ):
        for site in ("datalab.tenanta", "datalab.tenantb"):
            assert with_token(stack, site, token).reason == "invalid_credentials"


def test_a_thousand_requests_with_one_bad_token_make_one_call(stack, calls):
    before = served_by_each(stack, "invalid_credentials")

    def send(_=None):
        return with_token(stack, "datalab.tenanta", "gAAAA-made-up").reason

    first = send()
    with ThreadPoolExecutor(8) as pool:
        assert Counter([first, *pool.map(send, range(999))]) == {"invalid_credentials": 1000}
    assert all(
        now > then for now, then in zip(served_by_each(stack, "invalid_credentials"), before, strict=True)
    )
    assert calls("GET /v3/auth/tokens") == 1


def test_explain_reads_a_users_claims_from_the_store_and_roles_from_keystone(stack):
    url = stack.url("datalab.tenanta")
    guest = signed_in(stack, "alice of B", "datalab.tenanta", "tenantB")
    done = stack.cli("explain", url, "--user", "tenantb:alice", "--json")
    told = {
        name: value
        for name, value in guest.fetch(url).seen.items()
        if name.startswith(("x-user", "x-tenant", "x-module"))
    }
    assert (done.returncode, done.stderr, json.loads(done.stdout)["headers"]) == (0, "", told)


def test_requests_that_arrive_together_share_one_call(start, keystone, calls):
    app = start(**settings(keystone))
    headers = {"host": f"datalab.tenanta.{DOMAIN}", "x-auth-token": "gAAAA-another"}

    async def together():
        url = app.url("datalab.tenanta")
        return await asyncio.gather(*(app.instances[0].answer("GET", url, headers) for _ in range(200)))

    assert {reply.reason for reply in app.run(together())} == {"invalid_credentials"}
    assert calls("GET /v3/auth/tokens") == 1


def test_a_revoked_token_and_a_withdrawn_role_end_with_the_cache(start, provider, keystone):
    app, provider.users = start(**settings(keystone)), PEOPLE
    token, alice = keystone.token("alice", "tenantA", project="datalab"), app.browser("alice")
    grant = keystone.grant(
        "operator", user=keystone.ids["alice@tenantA"], project=keystone.ids["tenantA/dataflow"]
    )
    try:
        assert roles(alice.open(app.url("dataflow.tenanta"))) == "operator"
        assert answer(with_token(app, "datalab.tenanta", token)) == "keystone/alice"
    finally:
        keystone.admin("DELETE", grant)
    keystone.revoke(token)
    app.clock.advance(601, provider)
    assert alice.fetch(app.url("dataflow.tenanta")).reason == "missing_permission"
    assert with_token(app, "datalab.tenanta", token).reason == "invalid_credentials"


def test_with_a_cache_ttl_of_zero_a_revoked_token_ends_at_once(start, keystone):
    app = start(**settings(keystone))
    app.reconfigure(defaults={"keystone": {"cacheTtl": "0s"}})
    token = keystone.token("alice", "tenantA", project="datalab")
    assert answer(with_token(app, "datalab.tenanta", token)) == "keystone/alice"
    keystone.revoke(token)
    assert with_token(app, "datalab.tenanta", token).reason == "invalid_credentials"


def test_junk_tokens_make_few_calls_and_do_not_lock_out_a_known_one(start, keystone, calls, monkeypatch):
    monkeypatch.setattr("extauthz.traffic.quotas._BAD_TOKEN_BURST", 5)
    app, token = start(**settings(keystone)), keystone.token("alice", "tenantA", project="datalab")
    stop_time(app, monkeypatch)
    assert answer(with_token(app, "datalab.tenanta", token)) == "keystone/alice"
    app.clock.advance(601)
    junk = Counter(with_token(app, "datalab.tenanta", f"junk-{n}").reason for n in range(50))
    assert junk == {"invalid_credentials": 5, "rate_limited": 45}
    assert answer(with_token(app, "datalab.tenanta", token)) == "keystone/alice"
    assert with_token(app, "datalab.tenantb", "junk").reason == "invalid_credentials"
    assert calls("GET /v3/auth/tokens") == 8


def test_a_token_is_never_shown_to_a_guests_own_keystone(start, provider, keystone, calls):
    own = settings(keystone)["defaults"]
    app = start(tenants={"tenantA": {"allow": [{"fromTenants": ["tenantB"]}]}, "tenantB": own})
    assert with_token(app, "datalab.tenanta", "meant-for-the-application").reason == "login_required"
    assert calls("") == 0


def test_with_keystone_stopped_only_decisions_that_need_roles_fail(stack, keystone):
    token = keystone.token("carol", "tenantA", project="datalab")
    keystone.stop()
    frank, url = signed_in(stack, "frank", "datalab.tenanta"), stack.url("datalab.tenanta")
    assert roles(frank.fetch(url)) is None
    # Its deny cannot be ruled out. And the outage must not turn into a rate limit.
    failed = [frank.fetch(f"{url}write"), *(with_token(stack, "datalab.tenanta", token) for _ in range(150))]
    assert {(r.status, r.reason, "retry-after" in r.headers) for r in failed} == {
        (503, "keystone_unavailable", True)
    }

    keystone.start()
    wait_until(lambda: frank.fetch(f"{url}write").status == 200, "roles")
    wait_until(lambda: with_token(stack, "datalab.tenanta", token).status == 200, "the token")
