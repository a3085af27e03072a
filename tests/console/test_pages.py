"""The console's pages and the form that asks for access, without a browser."""

import html
import re
from urllib.parse import urlencode

import pytest

from extauthz.console.screens import SCREENS
from tests.console.world import HOSTILE, Person, text_of

CONSOLE = "/console/tenanta"


@pytest.fixture
def alice(app):
    return Person(app, "alice")


def test_users_text_stays_text_on_every_page(app, alice):
    hostile = Person(app, "hostile")
    pages = [hostile.open("/access/tenanta/datalab")]
    pages.append(hostile.post("/access/tenanta/datalab", reason=HOSTILE * 20))
    hostile.post("/access/tenanta/datalab", reason=HOSTILE)
    for home in ("", "tenantb"):
        alice.post(f"{CONSOLE}/grants", user=HOSTILE, fromTenant=home, module="dataflow", reason=HOSTILE)
    alice.post(f"{CONSOLE}/block", user=HOSTILE, reason=HOSTILE)
    pages.append(
        alice.post(f"{CONSOLE}/grants", back="grants", user=HOSTILE + "?", module="datalab", reason="r")
    )
    values = {"user": HOSTILE, "module": "datalab", "search": HOSTILE, "subject": HOSTILE}
    for name, screen in SCREENS.items():
        query = {key: value for key, value in values.items() if key in screen.takes.model_fields}
        reply = alice.open(f"{CONSOLE}/{name}?{urlencode(query)}")
        assert reply.status == 200, text_of(reply)
        pages += [reply] if query or name == "guests" else []
        pages.append(alice.open(f"{CONSOLE}/{name}?{urlencode(query | {HOSTILE: 1})}"))
    for page in pages:
        assert HOSTILE in text_of(page), page.url
        assert "<img src=x" not in page.text
        assert ">\"'" not in page.text


def test_a_mistake_keeps_what_was_typed(alice):
    form = {"user": "alicia", "module": "dataflow", "reason": "a long story", "for": "8h"}
    reply = alice.post(f"{CONSOLE}/grants", back="grants", **form)
    assert "Nobody has signed in to tenantA as “alicia”" in text_of(reply)
    for kept in ('value="alicia"', 'value="a long story"', '"8h" selected', '"dataflow" selected'):
        assert kept in reply.text


@pytest.mark.parametrize("back", ["//other.test", "https://other.test/", "../../home/tenanta", "x\r\ny: z"])
def test_a_form_leads_back_only_into_the_console(alice, back):
    reply = alice.post(f"{CONSOLE}/grants", back=back, user="alice", module="datalab", reason="r")
    assert reply.headers["location"] == f"{CONSOLE}?done=add_grant"


def test_the_next_page_keeps_the_search(app, alice):
    for name in ("carol", "dave", "hostile"):
        Person(app, name)
    url, names = f"{CONSOLE}?search=e&limit=1", []
    while url:
        page = alice.open(html.unescape(url)).text
        names += re.findall(r'<th scope="row"><a [^>]*><bdi>(.*?)</bdi>', page)
        url = next(iter(re.findall(r'rel="next" href="(.*?)"', page)), None)
    assert list(map(html.unescape, names)) == [HOSTILE, "alice", "dave"]


def test_only_a_refused_member_is_offered_a_request_and_only_if_somebody_can_answer(app):
    def is_offered(name, site, path="/"):
        reply = app.browser(name).open(app.url(site, path))
        assert reply.status == 403
        return "Request access" in reply.text

    assert is_offered("carol", "datalab.tenanta")
    assert not is_offered("alice", "datalab.tenanta", "/admin")
    assert not is_offered("bob", "datalab.tenanta")
    app.reconfigure(tenants={"tenantA": {"admins": []}}, platform={"admins": []})
    assert not is_offered("carol", "datalab.tenanta")
    assert Person(app, "carol").post("/access/tenanta/datalab", reason="r").status == 404


def test_nobody_else_can_send_a_members_request(app, alice):
    path, carol = "/access/tenanta/datalab", Person(app, "carol")
    assert carol.post(path, {"origin": app.url("datalab.tenanta", "")}, reason="r").reason == "cross_origin"
    assert carol.post(path, {}, reason="r").reason == "cross_origin"
    assert [Person(app, name).post(path, reason="r").status for name in (None, "bob")] == [401, 401]
    assert alice.items("requests") == []


def test_a_flood_of_requests_leaves_one_and_is_cut_short(app, alice):
    carol = Person(app, "carol")
    statuses = [carol.post("/access/tenanta/datalab", reason=f"try {n}").status for n in range(12)]
    assert statuses == [303] * 10 + [400] * 2
    assert [each["reason"] for each in alice.items("requests")] == ["try 9"]
    assert Person(app, "dave").post("/access/tenanta/datalab", reason="r").status == 303


@pytest.mark.parametrize(
    ("page", "advice"),
    [("user", "Give a user id or an email address."), ("why?user=carol", "Give a value for module.")],
)
def test_a_page_that_lacks_a_value_says_what_to_give(alice, page, advice):
    reply = alice.open(f"/console/tenanta/{page}")
    assert reply.status == 400
    assert advice in text_of(reply)
