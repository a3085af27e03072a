"""The home page and the console judge every module, which is long work for a tenant with many rules."""

import asyncio

import pytest

from extauthz.people import openings
from tests.people.support import Admin
from tests.support.callers import signed_in
from tests.support.stack import account

MODULES = {f"m{n}": {"permission": "datalab"} for n in range(20)}


@pytest.mark.parametrize("page", ["home", "console"])
def test_other_work_runs_between_the_modules_of_a_page(start, monkeypatch, page):
    app, access = start(tenants={"tenantA": {"modules": MODULES}}), openings.Access
    alice = signed_in(app, "alice", "datalab.tenanta")
    # Every step counts as a long one, so the turns do not depend on the machine's speed.
    monkeypatch.setattr("extauthz.common.turns._TURN_SECONDS", 0)
    unbroken, runs = [], []  # the modules that were judged since other work last ran, and their numbers

    def counted(site, *rest):
        if not unbroken:
            asyncio.get_running_loop().call_soon(lambda: (runs.append(len(unbroken)), unbroken.clear()))
        unbroken.append(site)
        return access(site, *rest)

    monkeypatch.setattr(openings, "Access", counted)
    if page == "home":
        assert "m19.tenanta" in alice.open(app.url("auth", "/home/tenanta")).text
    else:
        assert set(MODULES) <= {each.module for each in Admin(app).user("alice").rights if each.allowed}
    assert (max(runs), sum(runs) >= len(MODULES)) == (1, True)


@pytest.mark.parametrize("listing", ["users", "guests"])
def test_a_page_of_the_matrix_has_fewer_rows_if_there_are_many_modules(start, provider, listing):
    app = start(tenants={"tenantA": {"modules": {f"m{n}": {} for n in range(498)}}})
    admin, names = Admin(app), [f"user{n}" for n in range(5)]
    provider.users |= {name: account(name) for name in names}
    for name in names:
        signed_in(app, name, "datalab.tenanta")
        admin.add_grant(name, "datalab", "test", from_tenant="tenantb")
    first = getattr(admin, listing)(limit=500)
    second = getattr(admin, listing)(after=first.next, limit=500)
    assert [[each.name for each in page.items] for page in (first, second)] == [names[:3], names[3:]]
    assert second.next is None
