"""Whose instance a request reaches, through real Envoy. Each instance answers with its owner's slug."""

import functools
import re

import pytest

from extauthz.policy.callers import Caller
from extauthz.policy.http.headers import user_id, user_slug
from tests.check.instances.manual import PAGE
from tests.support.browser import Browser

OWNERS = {"alice": "alice", "bob": "bob", "ziga": "iga--wij3vspv2pbguy3l", "guest": "bob--j6hurpc2x6bqqn36"}


@pytest.fixture(scope="module")
def get(stack):
    @functools.cache
    def signed_in(user, module):
        browser, home = Browser(user), "tenantb" if user == "guest" else "tenanta"
        login = stack.url(f"{module}.tenanta", f"/.extauthz/login?tenant={home}&rd=/.extauthz/userinfo")
        assert browser.open(login).json()["tenant"] == home
        return browser

    def get(user, module, path="/", headers=None):
        browser = signed_in(user, module) if user else Browser()
        return browser.fetch(stack.url(f"{module}.tenanta", path), headers=headers)

    return get


def reached(reply):
    return reply.json()["app"] if reply.status == 200 else reply.reason


@pytest.mark.parametrize(("user", "slug"), OWNERS.items())
def test_each_user_reaches_their_own_instance(get, user, slug):
    assert reached(get(user, "desktop")) == slug
    reply = get(user, "studio", f"/{slug}/a%20b?c=d")
    assert (reached(reply), reply.json()["path"]) == (slug, f"/{slug}/a%20b?c=d")


@pytest.mark.parametrize(("user", "slug"), OWNERS.items())
def test_the_root_redirects_to_the_users_path(get, stack, user, slug):
    reply = get(user, "studio", "/?a=1&b=%26", {"x-user-slug": "dave"})
    assert (reply.status, reply.location) == (302, stack.url("studio.tenanta", f"/{slug}/?a=1&b=%26"))
    assert reply.headers["cache-control"] == "no-store"


def test_a_login_at_the_root_ends_in_the_instance(stack):
    assert reached(Browser("bob").open(stack.url("studio.tenanta"))) == "bob"


@pytest.mark.parametrize(
    "forged",
    [
        {"X-User-Slug": "alice"},
        {"X-User-Slug": "alice,bob"},
        {"X-User-Slug": ""},
        {"X_User_Slug": "alice"},
        {"x.user.slug": "alice"},
        {"X-User-Id": "alice"},
        {"X-User-Slug": "alice", "Connection": "x-user-slug"},
        {"X-Envoy-Original-Path": "/alice/"},
    ],
    ids=str,
)
@pytest.mark.parametrize(("module", "path"), [("desktop", "/"), ("studio", "/bob/")])
def test_a_forged_header_changes_nothing(get, module, path, forged):
    reply = get("bob", module, path, forged)
    assert reached(reply) == "bob"
    assert [name for name, value in reply.seen.items() if "user" in name and "alice" in value] == []


@pytest.mark.parametrize("user", [None, "bob"])
@pytest.mark.parametrize("module", ["desktop", "studio"])
def test_a_public_path_leads_to_nobodys_instance(get, user, module):
    reply = get(user, module, "/static/app.js", {"x-user-slug": "alice"})
    assert reached(reply) == "echo"
    assert "x-user-slug" not in reply.seen


FORGED_PATHS = [
    "/alice",
    "/alice/",
    "/ALICE/",
    "/%61lice/",
    "//alice/",
    "/./alice/",
    "/alice;bob/",
    "/;/alice/",
    "/bobby/",
    "/bob--j6hurpc2x6bqqn36/",
    "/bob/../alice/",
    "/bob/%2e%2e/alice/",
    "/bob/%252e%252e/alice/",
    "/bob/..;/alice/",
    "/bob/..%2falice/",
    "/bob%2f..%2falice/",
    "/bob%252f..%252falice/",
    "/bob/..%5calice/",
    "/bob\\..\\alice/",
    "/bob//..%2falice/",
    "/alice/?/bob/",
]


@pytest.mark.parametrize("path", [*FORGED_PATHS, "/static/../alice/", "/static/..%2falice/", "/bob%2fx"])
def test_a_forged_path_is_refused(get, path):
    assert reached(get("bob", "studio", path, {"x-user-slug": "alice"})) == "not_owner"


@pytest.mark.parametrize("path", ["/bob", "/bob/a;b", "/bob/a//b", "/bob/a%2Fb", "/bob/..a/", "/bob/?x=/../"])
def test_odd_paths_inside_ones_own_instance_work(get, path):
    assert reached(get("bob", "studio", path)) == "bob"


@pytest.mark.parametrize("prefix", ["/home", "/volumes"])
def test_owner_paths_refuse_everyone_else(get, prefix):
    assert reached(get("alice", "files", f"{prefix}/alice/notes")) == "echo"
    for path in FORGED_PATHS:
        assert reached(get("bob", "files", prefix + path)) == "not_owner", path
    for path in (f"{prefix.upper()}/alice/", f"{prefix}%2falice/", f"/{prefix}/alice/", f"{prefix};x/alice/"):
        assert reached(get("bob", "files", path)) == "not_owner", path


@pytest.mark.parametrize(
    ("user", "path", "expected"),
    [
        ("bob", "/home/", "echo"),
        ("bob", "/homes/alice/", "echo"),
        ("bob", "/home/BOB/", "echo"),
        ("bob", "/home/tenantb:bob/", "not_owner"),
        ("guest", "/home/tenantb%3Abob/", "echo"),
        ("guest", "/home/bob/", "not_owner"),
        ("guest", "/volumes/bob/", "not_owner"),
        ("lookalike", "/home/tenantb:bob/", "not_owner"),
        ("lookalike", "/home/tenantb%3Abob/", "not_owner"),
        ("ziga", "/home/%C5%BEiga%20%E6%9D%8E/", "echo"),
        ("ziga", "/home/%25C5%25BDiga%2520%25E6%259D%258E/", "echo"),
        ("corp", "/home/CORP%5Cann/", "not_owner"),
        ("corp", "/volumes/" + user_slug(Caller("tenanta", "CORP\\ann"), "tenanta"), "echo"),
    ],
)
def test_which_names_are_ones_own(get, user, path, expected):
    assert reached(get(user, "files", path)) == expected


def test_the_documented_slugs():
    rows = re.findall(r"^\| `(.+?)`(, a guest.*?)? \| `(.+?)` \| `([a-z0-9-]+)` \|$", PAGE, re.MULTILINE)
    assert len(rows) == 5
    for name, guest, identifier, slug in rows:
        caller = Caller("tenantb" if guest else "tenanta", name)
        assert (user_id(caller, "tenanta"), user_slug(caller, "tenanta")) == (identifier, slug)
