"""A session notes its subject's key, so that its first check on a replica reads the store once."""

import pytest

from extauthz.sessions.evidence import Evidence
from tests.people.support import Admin
from tests.sessions.subjects.helpers import add_gus, held_under_the_release, tenant_a
from tests.sessions.users import ask, sign_in
from tests.support.processes import wait_until


def reads_of_the_subject(app, browser):
    before = app.store.calls["holdings"]
    reason = ask(app, 1, browser)
    return app.store.calls["holdings"] - before, reason


def test_a_first_check_does_not_read_the_subjects_record(app):
    tenant_a(app, deny=[{"groups": ["former"]}, {"paths": ["/admin/*"], "unless": {"users": ["root"]}}])
    assert reads_of_the_subject(app, sign_in(app, "alice")) == (0, "allowed")


@pytest.mark.parametrize("owner", ["tenant", "platform"])
def test_a_deny_on_a_name_makes_it_read_the_record(app, provider, owner):
    gus = add_gus(provider)
    old = sign_in(app, "gus")
    gus["name"] = "gustav"
    sign_in(app, "gus", name="gustav")
    assert reads_of_the_subject(app, old) == (0, "allowed")
    rules = {"deny": [{"users": ["gustav" if owner == "tenant" else "tenantA:gustav"]}]}
    app.reconfigure(**({"tenants": {"tenantA": rules}} if owner == "tenant" else {"platform": rules}))
    assert reads_of_the_subject(app, old) == (1, "denied_by_rule")


@pytest.mark.parametrize(
    "change", [{"claims": {"subject": "email"}}, {"oidc": {"formerIssuers": ["https://former.test"]}}]
)
def test_the_note_does_not_outlive_the_settings_that_it_was_made_under(app, change):
    browser = sign_in(app, "alice")
    tenant_a(app, **change)
    reads, reason = reads_of_the_subject(app, browser)
    assert (reads > 0, reason) == (True, "allowed")


def test_the_noted_key_is_the_one_that_a_lookup_gives(app, provider):
    gus, subjects = add_gus(provider, email="gus@a.test"), app.instances[0].engine.sessions.subjects
    first = Evidence.of(app.snapshot.tenants["tenanta"], gus)
    assert app.run(subjects.settled_key(app.snapshot.tenants["tenanta"], first)) is None
    sign_in(app, "gus")
    tenant_a(app, claims={"subject": "email"})
    sign_in(app, "gus")
    tenant = app.snapshot.tenants["tenanta"]
    second = Evidence.of(tenant, gus)
    key = app.run(subjects.settled_key(tenant, second))
    assert key == app.run(subjects.find(tenant, second, "gus")).key == first.accounts(provider.issuer)[0].key


@pytest.mark.parametrize("key", ["its own", "another account's"])
def test_a_note_holds_only_while_the_claims_name_the_subject_that_signed_in(key):
    evidence = Evidence(("https://idp.test",), "email", "gus@a.test", "gus-id", "gus@a.test")
    key = evidence.accounts("https://idp.test")[0].key if key == "its own" else key
    assert evidence.key_in(note := evidence.note(key)) == key
    assert evidence._replace(subject="gustav@a.test").key_in(note) is None


def test_names_that_cannot_be_read_are_unknown_until_they_can(app):
    browser = sign_in(app, "alice")
    tenant_a(app, deny=[{"users": ["somebody"]}])
    app.store.failing.add("holdings")
    assert ask(app, 0, browser) == "store_unavailable"
    app.store.failing.clear()
    assert ask(app, 0, browser) == "allowed"


@pytest.mark.parametrize("since_the_release", [False, True])
def test_a_grant_and_a_block_on_a_new_name_reach_a_session_by_its_note(
    app, provider, monkeypatch, since_the_release
):
    gus = add_gus(provider)
    if since_the_release:
        held_under_the_release(app, "gus", provider.issuer, gus["sub"])
    tenant_a(app, modules={"vault": {}})
    old = sign_in(app, "gus")
    assert old.open(app.url("vault.tenanta")).reason == "missing_permission"
    gus["name"] = "gustav"
    sign_in(app, "gus", name="gustav")
    Admin(app).add_grant("gustav", "vault", "test")
    wait_until(lambda: ask(app, 1, old, "vault.tenanta") == "allowed", "the grant")

    async def end_nothing(*_):
        return 0

    monkeypatch.setattr(app.store.real, "end_sessions", end_nothing)
    Admin(app).block("gustav", "test")
    assert reads_of_the_subject(app, old) == (0, "user_blocked")
