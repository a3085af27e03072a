"""A stored grant acts as an allow rule for one subject and one module, on every replica."""

import pytest

from extauthz.admin.values import AdminError, NotFound
from tests.people.support import Admin, as_guest
from tests.sessions.users import ALLOWED, FLOW, LAB, NEW_KEY, ask_both, let_pass, sign_in
from tests.support.stack import KEY, account

REFUSED = ["missing_permission"] * 2


@pytest.fixture
def carol(app):
    browser = sign_in(app, "carol", FLOW)
    assert browser.open(app.url(LAB)).reason == "missing_permission"
    assert ask_both(app, browser) == REFUSED
    return browser


def test_a_grant_opens_one_module_until_it_is_removed(app, carol):
    grant = Admin(app).add_grant("CAROL", "DataLab", "audit")
    assert ask_both(app, carol) == ALLOWED
    assert Admin(app).grants("carol") == [grant]
    Admin(app).remove_grant(grant.id)
    assert ask_both(app, carol) == REFUSED
    Admin(app).add_grant("carol", "dataflow", "another module")
    assert ask_both(app, carol) == REFUSED


def test_a_grant_ends_by_itself(app, provider, carol):
    Admin(app).add_grant("carol", "datalab", "briefly", seconds=20)
    assert ask_both(app, carol) == ALLOWED
    app.clock.advance(21, provider)
    assert (ask_both(app, carol), Admin(app).grants()) == (REFUSED, [])


def test_a_deny_binds_a_grant(app, carol):
    Admin(app).add_grant("carol", "datalab", "audit")
    app.reconfigure(platform={"deny": [{"users": ["carol"], "modules": ["datalab"]}]})
    assert ask_both(app, carol) == ["denied_by_rule"] * 2


def test_a_grant_follows_its_subject_and_not_the_name(app, provider, carol):
    Admin(app).add_grant("carol", "datalab", "audit")
    provider.users["carol"]["name"] = "caroline"
    let_pass(app, provider, 400)
    assert ask_both(app, carol) == ALLOWED
    Admin(app).release("carol")
    provider.users["heir"] = account("heir", permissions=[]) | {"name": "carol"}
    assert app.browser("heir").open(app.url(LAB)).reason == "missing_permission"
    assert (Admin(app).grants("carol"), len(Admin(app).grants("caroline"))) == ([], 1)


def test_a_guest_signs_in_by_a_grant_alone(app, provider):
    sign_in(app, "bob", "datalab.tenantb")
    assert as_guest(app)[1].reason == "wrong_tenant"
    grant = Admin(app).add_grant("bob", "datalab", "joint project", from_tenant="tenantB")
    bob, reply = as_guest(app)
    assert reply.seen["x-user-id"] == "tenantb:bob"
    assert bob.fetch(app.url(LAB, "/.extauthz/userinfo")).json()["modules"] == ["datalab"]
    provider.users["eve"] = account("eve", "tenantB")
    assert as_guest(app, "eve")[1].reason == as_guest(app, site=FLOW)[1].reason == "wrong_tenant"
    Admin(app, "tenantb").sign_out("bob")
    assert bob.open(app.url(LAB)).seen["x-user-id"] == "tenantb:bob"  # again through his own tenant
    Admin(app).remove_grant(grant.id)
    assert ask_both(app, bob) == ["wrong_tenant"] * 2


def test_a_grant_to_a_guest_who_is_not_known_yet_binds_to_the_first_holder(app, provider):
    Admin(app).add_grant("bob", "datalab", "joint project", from_tenant="tenantb")
    assert as_guest(app)[1].status == 200
    Admin(app, "tenantb").release("bob")
    provider.users["heir"] = account("heir", "tenantB") | {"name": "bob"}
    assert as_guest(app, "heir")[1].reason == "wrong_tenant"


def test_an_admin_cannot_tell_which_guests_and_tenants_exist(app):
    sign_in(app, "bob", "datalab.tenantb")
    admin, seen = Admin(app), []
    for user, home in (("bob", "tenantb"), ("nobody", "tenantb"), ("bob", "nowhere")):
        grant = admin.add_grant(user, "datalab", "test", from_tenant=home)
        guest = admin.user(user, home)
        rights = [(each.allowed, each.source) for each in guest.rights]
        seen.append(
            (
                len(grant.id),
                admin.awaits_holder(grant.id),
                guest.email,
                rights,
                admin.why(user, "datalab", from_tenant=home),
            )
        )
    assert seen[0] == seen[1] == seen[2]
    with pytest.raises(NotFound, match="no tenant nowhere"):
        Admin(app, is_operator=True).add_grant("bob", "datalab", "test", from_tenant="nowhere")


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("nobody", "datalab", "why"), {}, "Nobody has signed in"),
        (("carol", "datalap", "why"), {}, "no module datalap"),
        (("carol", "datalab", " "), {}, "Give a reason"),
        (("carol", "datalab", "x" * 501), {}, "limit of 500"),
        (("carol", "datalab", "why"), {"seconds": float("nan")}, "ten years"),
        (("carol", "datalab", "why"), {"from_tenant": "a}b"}, "letters, digits"),
    ],
)
def test_bad_input_is_named_and_stores_nothing(app, carol, arguments, options, message):
    with pytest.raises(AdminError, match=message):
        Admin(app).add_grant(*arguments, **options)
    assert Admin(app).grants() == []


def test_a_request_is_approved_or_declined_once(app, carol):
    people, admin = app.instances[0].engine.people, Admin(app)
    identity = people.sessions.cache.get(
        (f"{LAB}.{app.snapshot.settings.domain}", _cookie(app, carol))
    ).identity

    def asked():
        return Admin(app, name="carol").request_access(
            identity.caller, identity.subject_key, "datalab", "please"
        )

    assert asked().id == asked().id
    (request,) = admin.requests()
    admin.decline(request.id, "no")
    assert (admin.requests(), ask_both(app, carol)) == ([], REFUSED)
    assert admin.approve(asked().id).reason == "please"
    assert ask_both(app, carol) == ALLOWED
    with pytest.raises(NotFound):
        admin.decline(request.id)
    found = app.run(people.applications(app.snapshot, identity.caller, identity.subject_key))
    assert [(each.site.module.id, each.source) for each in found] == [
        ("datalab", "grant"),
        ("dataflow", "permission"),
    ]


def _cookie(app, browser):
    pairs = dict(each.split("=", 1) for each in browser.cookie_header(app.url(LAB)).split("; "))
    return pairs[app.snapshot.cookies.session]


def test_resealing_keeps_everything_when_the_old_key_goes(app, carol):
    Admin(app).add_grant("carol", "datalab", "audit")
    sign_in(app, "alice")
    Admin(app).block("alice", "left")
    before = Admin(app).audit().items, Admin(app).users(), Admin(app).blocks()
    app.reconfigure(keys=[NEW_KEY, KEY])
    people, tenant = app.instances[0].engine.people, app.snapshot.tenants["tenanta"]
    assert [app.run(people.reseal(app.snapshot.secrets.keys, tenant)) for _ in range(2)] == [8, 0]
    app.reconfigure(keys=[NEW_KEY])
    assert (Admin(app).audit().items, Admin(app).users(), Admin(app).blocks()) == before


def test_resealing_reaches_every_page_and_keeps_addresses_findable(app, provider, monkeypatch):
    monkeypatch.setattr("extauthz.people.sealed.PAGE_ROWS", 2)
    names = [f"user{number}" for number in range(5)]
    for name in names:
        provider.users[name] = account(name, email=f"{name}@a.test")
        sign_in(app, name)
    assert Admin(app).users().total == 5
    app.reconfigure(keys=[NEW_KEY, KEY])
    app.run(app.instances[0].engine.people.reseal(app.snapshot.secrets.keys, app.snapshot.tenants["tenanta"]))
    app.reconfigure(keys=[NEW_KEY])
    assert [Admin(app).user(f"{name}@a.test").name for name in names] == names


def test_a_grant_or_block_for_an_address_does_not_go_to_somebody_who_took_it_as_a_name(app, provider):
    provider.users["odd"] = account("odd", permissions=[]) | {"name": "alice@a.test"}
    sign_in(app, "alice")
    assert app.browser("odd").open(app.url(LAB)).reason == "missing_permission"
    with pytest.raises(AdminError, match=r"write alice%40a\.test, or alice"):
        Admin(app).add_grant("alice@a.test", "datalab", "audit")
    with pytest.raises(AdminError, match="another's email address"):
        Admin(app).block("alice@a.test")
    assert Admin(app).grants() == Admin(app).blocks() == []
    assert Admin(app).add_grant("alice%40a.test", "datalab", "audit").user == "alice@a.test"
