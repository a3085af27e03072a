import posixpath
import re
from urllib.parse import unquote, urljoin, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from extauthz.policy.http.paths import Patterns, read_path, return_path
from extauthz.policy.reasons import Refusal

STATIC = Patterns(["/static/*", "/healthz", "/my docs/*"])
ADMIN = Patterns(["/admin/*", "/api/keys"])


@pytest.mark.parametrize(
    "target",
    [
        "/static",
        "/static/",
        "/static/a/b.js?v=../..",
        "/static/a%20b",
        "/healthz?x",
        "/my%20docs/%C5%BE",
        "/static/.x",
    ],
)
def test_plain_paths_are_covered(target):
    assert STATIC.covers(read_path(target))


@pytest.mark.parametrize(
    "target",
    [
        *("/staticfiles", "/healthz/", "/healthz/x", "/Static/a", "/secret?x=/static/a", "/secret#/static/a"),
        *("/static/../secret", "/static/%2e%2e/secret", "/static/%252e%252e/secret", "/static/..;/secret"),
        *("/static/..%2fsecret", "/static/..%5csecret", "/static/..\\secret", "/static/..%20/secret"),
        "/static/.%09./secret",
        *("//static/a", "/static%2fa", "/static;x/a", "/./static/a", "/secret/../static/a", "/healthz;x"),
    ],
)
def test_nothing_ambiguous_is_covered(target):
    assert not STATIC.covers(read_path(target))


@pytest.mark.parametrize(
    "target",
    [
        *("/admin", "/admin/", "/ADMIN/x", "/api/keys/", "/api//keys", "/api/keys;x", "/api/keys%00.png"),
        *("//host/admin/x", "/\\host/admin", "/ad%09min/x"),
        *("//admin/x", "/%61dmin/x", "/%2561dmin/x", "/admin%2fx", "/admin%5cx", "/admin;a=1/x", "/;/admin"),
        *(
            "/./admin",
            "/x/../admin",
            "/x/..;/admin",
            "/x%2f..%2fadmin",
            "/admin/../x",
            "/x/../admin/%2e%2e/y",
        ),
    ],
)
def test_no_spelling_dodges_a_closing_pattern(target):
    assert ADMIN.touches(read_path(target))


@pytest.mark.parametrize(
    "target", ["/", "/administrator", "/x/admin", "/api/keys/1", "/x?/admin", "/a%2fb/../c"]
)
def test_other_paths_are_not_touched(target):
    assert not ADMIN.touches(read_path(target))


SERVER_STEPS = [
    unquote,
    lambda path: path.replace("\\", "/"),
    lambda path: re.sub(";[^/]*", "", path),
    lambda path: re.sub("/+", "/", path),
    lambda path: posixpath.normpath("/" + path.lstrip("/")),
]
PIECES = ["/", "/", "/", "admin", "static", "x", "..", ".", "%2e", "%2f", "%252f", "%5c", "\\", ";", "%3b"]


@settings(max_examples=1500)
@given(
    st.sampled_from(["/", "/static/", "/x/"]),
    st.lists(st.sampled_from(PIECES), max_size=7),
    st.lists(st.sampled_from(SERVER_STEPS), max_size=5),
)
def test_no_server_reads_a_path_more_generously(start, pieces, steps):
    served = target = start + "".join(pieces)
    for step in steps:
        served = step(served)
    path = read_path(target)
    assert not STATIC.covers(path) or f"{served}/".startswith("/static/")
    assert ADMIN.touches(path) or not f"{served}/".startswith("/admin/")


@pytest.mark.parametrize("target", ["", "*", "admin", "http://other.test/", "/%" + "25" * 200])
def test_what_is_no_path_or_has_too_many_readings_is_refused(target):
    with pytest.raises(Refusal) as raised:
        read_path(target)
    assert raised.value.reason == "bad_request"


@pytest.mark.parametrize(
    "wanted",
    ["//evil.test", "/\\evil.test", "/\t/evil.test", "/%09/evil.test", "@evil.test", "/.extauthz/logout"],
)
def test_an_unsafe_return_path_becomes_the_root(wanted):
    assert return_path(wanted) == "/"


@given(st.text(alphabet="/\\@.:%09a \t\r\n#?é", max_size=12))
def test_a_return_path_never_leaves_the_host(wanted):
    path = return_path(wanted)
    assert re.fullmatch(r"[!-~]+", path)
    assert urlsplit(urljoin("https://app.test/", path.replace("\\", "/"))).netloc == "app.test"
