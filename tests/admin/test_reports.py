"""User records, the matrix, usage and the audit trail."""

import csv

import pytest

from extauthz.admin.reports import csv_line
from extauthz.admin.values import AdminError, NotFound
from tests.people.support import Admin, as_guest
from tests.sessions.users import FLOW, LAB, ask_both, let_pass, sign_in
from tests.support.stack import account


def sources(user):
    return {each.module: (each.allowed, each.source) for each in user.rights}


def test_the_matrix_says_where_each_right_comes_from(app, provider):
    provider.users |= {
        "dave": account("dave", permissions=[], groups=["ml"]),
        "erin": account("erin", permissions=[]),
    }
    allow = [
        {"name": "ml", "groups": ["ml"], "modules": ["datalab"]},
        {"users": ["erin"], "paths": ["/docs/*"]},
    ]
    app.reconfigure(
        tenants={"tenantA": {"allow": allow, "deny": [{"users": ["alice"], "modules": ["dataflow"]}]}}
    )
    for user in ("alice", "carol", "dave", "erin"):
        app.browser(user).open(app.url(LAB))
    Admin(app).add_grant("carol", "datalab", "audit")
    Admin(app).sign_out(None)
    rows = {(row["user"], row["module"]): row for row in Admin(app).access_rows()}
    assert {key: (row["access"], row["source"]) for key, row in rows.items()} == {
        ("alice", "datalab"): ("yes", "permission"),
        ("alice", "dataflow"): ("no", "denied_by_rule"),
        ("carol", "datalab"): ("yes", "grant"),
        ("carol", "dataflow"): ("yes", "permission"),
        ("dave", "datalab"): ("yes", "rule"),
        ("dave", "dataflow"): ("no", "missing_permission"),
        ("erin", "datalab"): ("partial", "rule"),
        ("erin", "dataflow"): ("partial", "rule"),
    }
    assert [key for key, row in rows.items() if row["lastUse"]] == [("alice", "datalab"), ("dave", "datalab")]


def test_the_record_follows_a_refresh(app, provider):
    alice = sign_in(app, "alice")
    provider.users["alice"] |= {"name": "alicia", "email": "new@a.test", "permissions": []}
    let_pass(app, provider, 400)
    assert ask_both(app, alice) == ["missing_permission"] * 2
    Admin(app).sign_out("alice")
    (user,) = Admin(app).users().items
    assert (user.name, user.other_names, sources(user)["datalab"]) == (
        "alicia",
        ("alice",),
        (False, "missing_permission"),
    )
    assert Admin(app).user("NEW@a.test") == user
    with pytest.raises(NotFound):
        Admin(app).user("alice@a.test")
    verdict = Admin(app).why("new@a.test", "datalab")
    assert (verdict.allowed, verdict.reason, "permission datalab" in verdict.detail) == (
        False,
        "missing_permission",
        True,
    )


@pytest.mark.parametrize(
    ("tenant", "kept"),
    [
        ({}, set()),
        ({"claims": {"subject": "jti"}}, {"jti"}),
        ({"deny": [{"claims": {"jti": ["x"]}}]}, {"jti"}),
    ],
)
def test_the_record_keeps_a_claim_about_one_token_only_if_it_can_decide(app, provider, tenant, kept):
    provider.users["alice"] |= {"jti": "the-same-each-time"}
    app.reconfigure(tenants={"tenantA": tenant})
    sign_in(app, "alice")
    assert Admin(app).users().total == 1
    members = app.instances[0].engine.people.records.members

    async def stored_claims():
        return [record.claims async for _, record in members.all(app.snapshot.secrets.keys, "tenanta")]

    (claims,) = app.run(stored_claims())
    assert claims.keys() & {"nonce", "exp", "jti", "sub", "name"} == {"sub", "name", *kept}


def test_search_and_paging(app, provider):
    for number in range(7):
        provider.users[f"u{number}"] = account(f"user{number}", email=f"{number // 2}@a.test")
        sign_in(app, f"u{number}", name=f"user{number}")
    names, after = [], ""
    while after is not None:
        page = Admin(app).users(after=after, limit=3)
        names, after = [*names, *(each.name for each in page.items)], page.next
    assert (names, page.total) == ([f"user{number}" for number in range(7)], 7)
    assert [each.name for each in Admin(app).users("ER4").items] == ["user4"]
    assert {each.name for each in Admin(app).users("1@a.test").items} == {"user2", "user3"}
    with pytest.raises(AdminError, match="Several users"):
        Admin(app).block("1@a.test")


def test_each_user_counts_once_a_month_across_replicas(app, provider):
    for _month in range(2):
        alice = sign_in(app, "alice", LAB, FLOW)
        ask_both(app, alice)
        sign_in(app, "carol", FLOW)
        usage = Admin(app).usage()
        let_pass(app, provider, 32 * 86400)
    assert [(each.module, each.users) for each in usage] == [("*", 2), ("dataflow", 2), ("datalab", 1)] * 2
    assert usage[0].month > usage[-1].month


def test_records_and_entries_go_after_400_days(app, provider):
    sign_in(app, "alice")
    assert Admin(app).audit().items
    let_pass(app, provider, 401 * 86400)
    user = Admin(app).user("alice")
    assert (user.email, sources(user)["datalab"], Admin(app).audit().items) == (None, (None, "unknown"), [])


def test_the_audit_trail_has_who_did_what_to_whom_and_why(app):
    app.reconfigure(platform={"allow": [{"name": "support", "fromTenants": ["tenantB"]}]})
    sign_in(app, "alice")
    bob, _ = as_guest(app)
    bob.fetch(app.url(LAB, "/again"))
    admin = Admin(app)
    admin.remove_grant(admin.add_grant("alice", "datalab", "audit").id, "done")
    admin.block("alice", "left")
    admin.unblock("alice", "back")
    admin.sign_out("alice", "lost laptop")
    expected = [
        ("login", "alice", "alice", ""),
        ("visit", "tenantb:bob", "tenantb:bob", "support"),
        ("grant_added", "root", "alice", "audit"),
        ("grant_removed", "root", "alice", "done"),
        ("user_blocked", "root", "alice", "left"),
        ("user_unblocked", "root", "alice", "back"),
        ("sessions_revoked", "root", "alice", "lost laptop"),
    ]
    first = admin.audit(limit=4)
    entries = first.items + admin.audit(after=first.next).items
    assert [(each.action, each.actor, each.subject, each.reason) for each in entries[::-1]] == expected
    logged = app.logs(event="audit", tenant="tenanta")
    assert [(each["action"], each["actor"], each["subject"], each["reason"]) for each in logged] == expected[
        1:
    ]
    assert [each.action for each in admin.audit(subject="TenantB:bob").items] == ["visit"]
    assert admin.audit(since=entries[1].time - 1e-5).items == entries[:2]
    assert [each.action for each in Admin(app, "tenantb").audit().items] == ["login"]
    (guest,) = admin.guests().items
    assert (guest.id, sources(guest)["datalab"]) == ("tenantb:bob", (True, "rule"))


def test_a_providers_revocation_is_audited(app, provider):
    alice = sign_in(app, "alice")
    provider.revoke("alice")
    let_pass(app, provider, 400)
    ask_both(app, alice)
    entry = Admin(app).audit().items[0]
    assert (entry.action, entry.actor, entry.subject, entry.reason) == (
        "sessions_ended",
        "provider",
        "alice",
        "invalid_grant",
    )


def test_what_the_store_missed_is_written_when_it_is_back(app):
    app.store.failing = {"write_rows"}
    sign_in(app, "alice")
    app.store.failing = set()
    assert [each.action for each in Admin(app).audit().items] == ["login"]
    assert Admin(app).user("alice@a.test").last_login


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("\t-2", "\\t-2"),
        ("a\r\n=1\x1b[2J", "a\\r\\n=1\\x1b[2J"),
        ('Ž, "x"', 'Ž, "x"'),
        ("\ud800", "\\ud800"),
    ],
)
def test_users_text_stays_text_in_csv(text, cell):
    assert list(csv.reader(csv_line([text, None, 3]).splitlines())) == [[cell, "", "3"]]
