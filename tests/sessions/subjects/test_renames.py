"""A deny on a name follows the subject that holds the name."""

import pytest

from extauthz.admin.accounts import AmbiguousUser
from tests.people.support import Admin
from tests.sessions.faults import EVERYTHING
from tests.sessions.subjects.helpers import (
    DENIED,
    INTERVAL,
    add_gus,
    held_under_the_release,
    login_gives,
    tenant_a,
    token_gives,
)
from tests.sessions.users import ALLOWED, SIGNED_OUT, accounts_of, ask, ask_both, let_pass, sign_in
from tests.support.processes import wait_until
from tests.support.stack import account


def deny(app, name="gus"):
    tenant_a(app, deny=[{"users": [name]}])


def test_a_rename_at_refresh_or_at_login_does_not_lift_it(app, provider):
    gus = add_gus(provider)
    browser = sign_in(app, "gus")
    deny(app)
    gus["name"] = "gustav"
    let_pass(app, provider, INTERVAL)
    assert ask_both(app, browser) == DENIED
    gus["name"] = "third"
    assert login_gives(app, "gus", instance=1) == "denied_by_rule"
    assert login_gives(app, "alice") == "alice"


def test_a_deny_on_the_new_name_reaches_a_cached_session_under_the_old_one(app, provider):
    gus = add_gus(provider)
    old = sign_in(app, "gus")
    assert ask_both(app, old) == ALLOWED
    gus["name"] = "gustav"
    sign_in(app, "gus", name="gustav")
    deny(app, "GUSTAV")
    assert ask_both(app, old) == DENIED


def test_a_rename_reaches_a_session_that_was_cached_with_its_earlier_names(app, provider):
    gus = add_gus(provider)
    deny(app, "gustav")
    old = sign_in(app, "gus")
    assert ask_both(app, old) == ALLOWED
    gus["name"] = "gustav"
    assert login_gives(app, "gus") == "denied_by_rule"
    wait_until(lambda: ask_both(app, old) == DENIED, "the rename to reach both", 5)


@pytest.mark.parametrize("seen_before", [False, True], ids=["before the upgrade", "during it"])
def test_it_follows_a_name_that_was_taken_under_the_release(app, provider, seen_before):
    add_gus(provider)["name"] = "gustav"
    assert login_gives(app, "gus" if seen_before else "alice") in ("gustav", "alice")
    held_under_the_release(app, "gus", provider.issuer, "gus-id")
    deny(app)
    assert login_gives(app, "gus") == "denied_by_rule"


def test_an_allow_does_not_follow_a_former_name(app, provider):
    gus = add_gus(provider, permissions=[])
    tenant_a(app, allow=[{"users": ["gus"]}])
    assert login_gives(app, "gus") == "gus"
    gus["name"] = "gustav"
    assert login_gives(app, "gus") == "missing_permission"


def test_a_released_name_takes_its_deny_to_the_next_holder(app, provider):
    gus = add_gus(provider)
    deny(app)
    assert login_gives(app, "gus") == "denied_by_rule"
    gus["name"] = "gustav"
    provider.users["other"] = account("other") | {"name": "gus"}
    assert [login_gives(app, each) for each in ("gus", "other")] == ["denied_by_rule", "user_id_conflict"]
    assert app.run(accounts_of(app).release("gus")) == 1
    assert [login_gives(app, each) for each in ("other", "gus")] == ["denied_by_rule", "gustav"]


@pytest.mark.parametrize("same_users", [False, True])
@pytest.mark.parametrize("name", ["gus", "gustav"])
def test_his_own_access_token_does_not_escape_it(app, provider, same_users, name):
    gus = add_gus(provider)
    sign_in(app, "gus")
    tenant_a(app, bearer=[{"issuer": provider.issuer, "audience": "api", "sameUsers": same_users}])
    assert token_gives(app, provider, gus | {"name": name}).endswith(name)
    deny(app)
    assert token_gives(app, provider, gus | {"name": name}) == "denied_by_rule"
    assert token_gives(app, provider, account("alice")).endswith("alice")


def test_a_token_is_denied_before_the_first_login_and_a_namesakes_is_not_after_it(app, provider):
    gus = add_gus(provider)
    tenant_a(app, bearer=[{"issuer": provider.issuer, "audience": "api"}], deny=[{"users": ["gus"]}])
    assert token_gives(app, provider, gus) == login_gives(app, "gus") == "denied_by_rule"
    assert token_gives(app, provider, gus | {"sub": "a-robot"}) == "bearer/gus"


def test_an_unreadable_store_does_not_mean_no_other_names(app, provider):
    gus = add_gus(provider)
    browser = sign_in(app, "gus")
    tenant_a(app, bearer=[{"issuer": provider.issuer, "audience": "api"}])
    app.store.failing.add("holdings")
    assert token_gives(app, provider, gus) == "store_unavailable"  # gus may be blocked
    deny(app, "somebody")
    app.store.failing.clear()
    assert ask(app, 0, browser) == "allowed"
    app.store.failing.add("holdings")
    assert token_gives(app, provider, gus) == ask(app, 1, browser) == "store_unavailable"
    app.store.failing.add(EVERYTHING)
    assert ask(app, 0, browser) == "allowed"  # it is cached with its names


def test_a_full_store_still_serves_a_session_and_its_denies(app, provider):
    add_gus(provider)
    browser = sign_in(app, "gus")
    held_under_the_release(app, "former", provider.issuer, "gus-id")
    app.store.failing |= {"swap_subjects", "claim_user"}
    deny(app, "former")
    assert ask(app, 1, browser) == "denied_by_rule"


def test_first_logins_do_not_each_read_all_user_ids(app, provider):
    held_under_the_release(app, "gus", provider.issuer, "gus-id")
    for name in ("one", "two", "three"):
        provider.users[name] = account(name)
        sign_in(app, name)
    assert app.store.calls["users"] == 1


def test_a_name_that_can_mean_two_users_ends_neither(app, provider):
    provider.users |= {"a": account("Ann Lee"), "b": account("Ann%20Lee")}
    browsers = [sign_in(app, "a", name="Ann%20Lee"), sign_in(app, "b", name="Ann%2520Lee")]
    for work in (Admin(app).sign_out, Admin(app).release):
        with pytest.raises(AmbiguousUser, match=r"(?s)write Ann%2520Lee.*write 'Ann Lee'"):
            work("Ann%20Lee")
    assert [ask_both(app, each) for each in browsers] == [ALLOWED, ALLOWED]
    assert Admin(app).sign_out("Ann%2520Lee") == 1
    assert [ask_both(app, each) for each in browsers] == [ALLOWED, SIGNED_OUT]
    assert [line["userId"] for line in app.logs(event="revocation")] == ["Ann%2520Lee"]


def test_a_namesakes_refused_login_is_not_taken_for_the_users(app, provider):
    sign_in(app, "alice")
    provider.users["other"] = account("other") | {"name": "alice"}
    assert login_gives(app, "other") == "user_id_conflict"
    assert app.run(accounts_of(app).latest_claims("alice")).claims["sub"] == "alice-id"
    provider.users["alice"]["current_tenant"] = "elsewhere"
    assert login_gives(app, "alice") == "wrong_tenant"
    assert app.run(accounts_of(app).latest_claims("alice")).claims["current_tenant"] == "elsewhere"
