import asyncio
import dataclasses
import time

import pytest

from extauthz.clients.keystone import link
from extauthz.config.schema.settings import KeystoneSpec
from extauthz.keystone.contract import Assignments
from extauthz.policy.reasons import Reason, Refusal
from tests.support.real.keystone import PASSWORD

SIGN_IN = "POST /v3/auth/tokens"
MEMBER = {"member", "reader"}
NOTHING = Assignments()


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    monkeypatch.setattr(link, "CALL_SECONDS", 60)
    monkeypatch.setattr(link, "QUEUE_SECONDS", 60)
    monkeypatch.setattr("extauthz.clients.keystone.api.OPERATION_SECONDS", 120)


@pytest.fixture
def roles(api, keystone):
    def roles(user, user_domain="tenantA", domain=None, **changes):
        account = dataclasses.replace(keystone.account, **changes)
        return api.assignments(account, user=user, user_domain=user_domain, domain=domain or user_domain)

    return roles


@pytest.fixture
def calls(keystone):
    """The calls that began with these words, since the test began."""
    before = len(keystone.calls())
    return lambda start="": [call for call in keystone.calls()[before:] if call.startswith(start)]


async def cause_of(call):
    with pytest.raises(Refusal) as raised:
        await call
    assert raised.value.reason is Reason.KEYSTONE_UNAVAILABLE
    assert raised.value.detail == ""
    return raised.value.cause


def new_tenant(keystone, name):
    """A domain whose user zoe is a member of the domain and of its project lab."""
    domain = keystone.domain(name)
    ids = {"domain": domain, "project": keystone.project("lab", domain), "user": keystone.user("zoe", domain)}
    keystone.grant("member", user=ids["user"], project=ids["project"])
    keystone.grant("member", user=ids["user"], domain=domain)
    return ids


async def test_implied_group_domain_and_inherited_roles(roles):
    assert await roles("alice") == Assignments(set(), {"datalab": MEMBER})
    assert await roles("bob") == Assignments({"auditor"}, {"dataflow": {"operator"}})
    assert await roles("carol") == Assignments(set(), {"datalab": {"viewer"}, "dataflow": {"viewer"}})
    assert await roles("erin") == NOTHING


async def test_same_names_in_another_domain_stay_apart(roles):
    assert await roles("alice", "tenantB") == Assignments(set(), {"datalab": {"owner"}})
    assert await roles("alice", "tenantB", "tenantA") == Assignments(set(), {"datalab": {"guest"}})
    assert await roles("bob", "tenantA", "tenantB") == NOTHING
    assert await roles("bob", "tenantB", "tenantA") == NOTHING


async def test_unknown_names_have_no_roles_and_ask_for_nobodys(roles, calls):
    for user in ("nobody", "Alice", "alice ", "", " ", "a" * 256, "x&name=alice", "李\n", "\0", "\ud800"):
        assert await roles(user) == NOTHING
    for domain in ("nowhere", "tenanta", "", "d" * 65):
        assert await roles("alice", domain, "tenantA") == NOTHING
        assert await roles("alice", domain) == NOTHING
    assert calls("GET /v3/role_assignments") == []


async def test_a_name_that_needs_escaping(keystone, roles):
    name = "Žiga 李+a&b=%41#?/@x.test"
    keystone.grant("guest", user=keystone.user(name, keystone.ids["tenantB"]), domain=keystone.ids["tenantB"])
    assert await roles(name, "tenantB") == Assignments({"guest"})


async def test_nested_projects_and_a_project_that_acts_as_a_domain(keystone, roles):
    ids = new_tenant(keystone, "nested")
    keystone.project("child", ids["domain"], parent=ids["project"])
    keystone.grant("heir", user=ids["user"], project=ids["project"], inherited=True)
    keystone.grant("stray", user=ids["user"], project=ids["domain"])
    assert await roles("zoe", "nested") == Assignments(MEMBER, {"lab": MEMBER, "child": {"heir"}})


@pytest.mark.parametrize(
    ("kind", "left"), [("user", NOTHING), ("project", Assignments(MEMBER)), ("domain", NOTHING)]
)
async def test_what_is_disabled_gives_nothing(api, keystone, roles, kind, left):
    name = f"disabled-{kind}"
    ids = new_tenant(keystone, name)
    token = keystone.token("zoe", name, project="lab")
    assert await roles("zoe", name) == Assignments(MEMBER, {"lab": MEMBER})
    assert await api.validate(keystone.account, token)
    keystone.disable(kind, ids[kind])
    assert await roles("zoe", name) == left
    assert await api.validate(keystone.account, token) is None


async def test_either_of_two_domains_disabled_gives_nothing(keystone, roles):
    ids = new_tenant(keystone, "closing")
    keystone.grant("guest", user=ids["user"], domain=keystone.ids["tenantB"])
    keystone.grant("guest", user=keystone.ids["erin@tenantA"], domain=ids["domain"])
    visits = [("zoe", "closing", "tenantB"), ("erin", "tenantA", "closing")]
    assert [await roles(*visit) for visit in visits] == [Assignments({"guest"})] * 2
    keystone.disable("domain", ids["domain"])
    assert [await roles(*visit) for visit in visits] == [NOTHING] * 2


@pytest.mark.parametrize(
    ("who", "scope", "expected"),
    [
        (("alice", "tenantA"), {"project": "datalab"}, ("tenantA", "datalab", MEMBER)),
        (
            ("alice", "tenantB"),
            {"project": "datalab", "domain": "tenantA"},
            ("tenantA", "datalab", {"guest"}),
        ),
        (("bob", "tenantA"), {"domain": "tenantA"}, ("tenantA", None, {"auditor"})),
        (("alice", "tenantA"), {}, (None, None, set())),
        (("admin", "Default"), {"system": True}, (None, None, set())),
    ],
)
async def test_a_token_has_the_roles_of_its_scope(api, keystone, who, scope, expected):
    token = await api.validate(keystone.account, keystone.token(*who, **scope))
    assert (token.user, token.user_domain) == who
    assert (token.scope_domain, token.project, token.roles) == expected
    assert token.expires_at == pytest.approx(time.time() + 3600, abs=200)


async def test_revoked_and_made_up_tokens_are_misses(api, keystone, calls):
    token = keystone.token("alice", "tenantA", project="datalab")
    assert await api.validate(keystone.account, token)
    keystone.revoke(token)
    for bad in (token, token[:-9], "x", "%%%", "a" * 8000):
        assert await api.validate(keystone.account, bad) is None
    assert len(calls("GET /v3/auth/tokens 404")) == 5


async def test_a_token_unfit_for_a_header_costs_no_call(api, keystone, calls):
    for junk in ("", "a b", "a\n", "a\r\nX-Auth-Token: b", "é", "\0", "\x7f", "a" * 8001):
        assert await api.validate(keystone.account, junk) is None
    assert calls() == []


async def test_one_sign_in_serves_every_spelling_of_the_url(keystone, roles, calls):
    root = keystone.url.removesuffix("/v3")
    urls = [KeystoneSpec(url=root + end).api_url for end in ("", "/", "/v3", "/v3/")]
    found = await asyncio.gather(*(roles("bob", url=url) for url in urls))
    assert [each.on_domain for each in found] == [{"auditor"}] * 4
    assert len(calls(SIGN_IN)) == 1


async def test_the_service_token_is_renewed_before_it_expires(api, keystone, clock, calls):
    for seconds, sign_ins in ((0, 1), (2000, 1), (1000, 2), (1000, 2)):
        clock.now += seconds
        assert await api.validate(keystone.account, "bad") is None
        await api.validate(keystone.account, "bad")  # by now a renewal in the background has been served
        assert len(calls(SIGN_IN)) == sign_ins
    assert calls("GET /v3/auth/tokens 401") == []


async def test_a_wrong_password_is_tried_rarely_and_a_corrected_one_at_once(roles, clock, calls):
    for seconds, attempts in ((0, 1), (29, 1), (2, 2), (59, 2), (2, 3)):
        clock.now += seconds
        causes = await asyncio.gather(*(cause_of(roles("alice", password="hunter2")) for _ in range(20)))
        assert all("password is wrong" in cause and "hunter2" not in cause for cause in causes)
        assert len(calls(SIGN_IN)) == attempts
    assert (await roles("alice")).on_projects == {"datalab": MEMBER}


async def test_too_few_rights_are_an_outage(api, keystone, roles):
    keystone.user("no-role", "default")
    keystone.grant("guest", user=keystone.user("wrong-role", "default"), system=True)
    token = keystone.token("alice", "tenantA")
    for username in ("no-role", "wrong-role"):
        account = dataclasses.replace(keystone.account, username=username)
        assert "reader with system scope" in await cause_of(roles("alice", username=username))
        assert "reader with system scope" in await cause_of(api.validate(account, token))
        assert "reader with system scope" in await cause_of(api.probe(account, "tenantA"))


async def test_probe(api, keystone):
    await api.probe(keystone.account, "tenantA")
    assert "no enabled domain named 'tenanta'" in await cause_of(api.probe(keystone.account, "tenanta"))
    elsewhere = dataclasses.replace(keystone.account, url=keystone.url.replace("/v3", "/identity"))
    assert "404" in await cause_of(api.validate(elsewhere, "token"))


async def test_keystone_stopped_then_back_with_short_lists_and_short_tokens(
    api, keystone, roles, clock, calls
):
    ids = new_tenant(keystone, "long")
    for name in ("b", "c", "off"):
        project = keystone.project(name, ids["domain"])
        keystone.grant("guest", user=ids["user"], project=project)
    keystone.disable("project", project)
    keystone.grant("stray", user=ids["user"], project=keystone.ids["tenantB/datalab"])
    expected = Assignments(MEMBER, {"lab": MEMBER, "b": {"guest"}, "c": {"guest"}})
    token = keystone.token("zoe", "long")
    assert await roles("zoe", "long") == expected

    keystone.stop()
    try:
        assert "cannot connect" in await cause_of(roles("zoe", "long"))
        assert "cannot connect" in await cause_of(api.validate(keystone.account, token))
        keystone.start(list_limit=1, token_seconds=6)
        clock.now += 3
        assert await roles("zoe", "long") == expected
        assert calls("GET /v3/projects/")

        # Our clock now stands still, so it is Keystone that finds the service token expired.
        clock.now += 3600
        while not calls("GET /v3/auth/tokens 401"):
            assert (await api.validate(keystone.account, token)).user == "zoe"
            await asyncio.sleep(0.5)
    finally:
        keystone.stop()


async def test_a_dead_trusts_token_is_invalid_and_no_outage(api, keystone):
    ids = new_tenant(keystone, "trusting")
    trustee = keystone.user("robot", ids["domain"])
    group = keystone.group("operators", ids["domain"], [ids["user"]])
    keystone.grant("operator", group=group, project=ids["project"])
    trust = {
        "trustor_user_id": ids["user"],
        "trustee_user_id": trustee,
        "project_id": ids["project"],
        "roles": [{"name": "operator"}],
        "impersonation": False,
    }
    trustor = {"X-Auth-Token": keystone.token("zoe", "trusting", project="lab")}
    trust_id = keystone.admin("POST", "/OS-TRUST/trusts", {"trust": trust}, trustor)["trust"]["id"]
    token = keystone.token("robot", "trusting", trust=trust_id)
    assert "operator" in (await api.validate(keystone.account, token)).roles
    keystone.admin("DELETE", f"/groups/{group}/users/{ids['user']}")
    assert await api.validate(keystone.account, token) is None
    assert keystone.calls()[-1] == "GET /v3/auth/tokens 403"


async def test_an_account_that_may_not_validate_tokens_is_an_outage(api, keystone):
    keystone.grant("guest", user=keystone.user("weak", "default"), system=True)
    account = dataclasses.replace(keystone.account, username="weak", password=PASSWORD)
    assert "role reader" in await cause_of(api.validate(account, keystone.token("alice", "tenantA")))
