"""What an operator sees, with real Envoy and Redis."""

import json

import pytest

from tests.sessions.subjects.helpers import add_gus
from tests.sessions.users import LAB, sign_in
from tests.support.browser import Browser
from tests.support.fake_provider import FakeProvider
from tests.support.processes import wait_until
from tests.support.real.redis import Redis
from tests.support.stack import CLIENTS, Stack, account, two_tenants


@pytest.fixture(scope="module")
def running(tmp_path_factory, running_provider):
    folder = tmp_path_factory.mktemp("subjects")
    tenant = {"deny": [{"users": ["gus"]}]}
    with Redis(folder) as redis:
        config = two_tenants(running_provider.issuer, store={"url": redis.url}, tenants={"tenantA": tenant})
        with Stack(folder, config) as stack:
            yield stack


@pytest.fixture
def stack(running, provider):
    return running


def test_explain_gives_the_services_answer_for_a_renamed_user_and_beside_a_namesake(stack, provider, command):
    gus, url = add_gus(provider), stack.url(LAB)
    provider.users["namesake"] = account("other") | {"name": "alice"}
    served = [Browser(user).open(url).reason for user in ("alice", "namesake", "gus")]
    gus["name"] = "gustav"
    assert [*served, Browser("gus").open(url).reason] == [None, "user_id_conflict", *["denied_by_rule"] * 2]
    for user, reason in (("alice", "allowed"), ("gustav", "denied_by_rule")):
        done = command(stack.replicas[0].path, "explain", url, "--user", user, "--json")
        assert json.loads(done.stdout)["reason"] == reason


def test_revoke_shows_both_users_that_a_name_can_mean(stack, provider, command):
    provider.users |= {"a": account("Ann Lee"), "b": account("Ann%20Lee")}
    sign_in(stack, "a", name="Ann%20Lee")
    sign_in(stack, "b", name="Ann%2520Lee")
    done = command(stack.replicas[0].path, "sessions", "revoke", "--tenant", "tenantA", "--user", "Ann%20Lee")
    assert done.exit_code == 1
    assert "(subject Ann%20Lee-id) write Ann%2520Lee; for “Ann Lee” (subject Ann Lee-id)" in done.stderr


def test_a_move_is_warned_of_and_then_followed(stack, provider, command):
    sign_in(stack, "alice")
    with FakeProvider(CLIENTS, users=provider.users) as moved:
        stack.reconfigure(defaults={"oidc": {"issuer": moved.issuer}})
        wait_until(lambda: "would be stranded" in str(stack.logs(event="configuration")), "the warning")
        assert (
            "list it in oidc.formerIssuers" in command(stack.replicas[0].path, "validate", "--online").stderr
        )
        stack.reconfigure(defaults={"oidc": {"formerIssuers": [provider.issuer]}})
        assert "stranded" not in command(stack.replicas[0].path, "validate", "--online").stderr
        sign_in(stack, "alice")
        stack.reconfigure(defaults={"oidc": {"issuer": provider.issuer, "formerIssuers": []}})
