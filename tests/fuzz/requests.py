"""Hosts, paths and cookies: what any client can write."""

import posixpath
import random
import re
import zlib
from urllib.parse import unquote, urljoin, urlsplit

from extauthz.common.limits import KIB, URL_BYTES
from extauthz.policy.http.cookies import split_cookies
from extauthz.policy.http.hosts import normalize
from extauthz.policy.http.paths import OwnerPattern, Patterns, read_path, return_path
from extauthz.policy.reasons import Refusal
from tests.fuzz.target import Target, text

HEADER_BYTES = 160 * KIB  # what `render envoy` lets in


def check_host(data):
    raw = text(data)
    if (host := normalize(raw)) is None:
        assert not re.fullmatch(r"([a-z0-9]{1,20}\.){0,9}[a-z]{1,20}(:[1-9][0-9]{0,3})?", raw)
        return
    assert raw.isascii() and raw.isprintable() and not {*raw} & {*" /\\@,?#%"}
    assert normalize(host) == normalize(raw.swapcase()) == host
    assert host.startswith("[") or urlsplit(f"//{raw}").hostname.removesuffix(".") == host


STATIC, ADMIN = Patterns(["/static/*"]), Patterns(["/admin/*"])
OWNED = OwnerPattern.compile("/user/{user}/*")
# What servers and frameworks do to a path before they route it.
SERVER_STEPS = [
    unquote,
    lambda path: path.replace("\\", "/"),
    lambda path: re.sub(";[^/]*", "", path),
    lambda path: re.sub("/+", "/", path),
    lambda path: posixpath.normpath("/" + path.lstrip("/")),
    lambda path: re.split("[\0?#]", path)[0],
]


def judge_path(data):
    path = read_path(text(data))
    return STATIC.covers(path), ADMIN.touches(path), OWNED.owners(path), path.climbs


def check_path(data):
    target = text(data)
    back = return_path(target)
    assert re.fullmatch("/[!-~]*", back)
    assert urlsplit(urljoin("https://app.test/", back.replace("\\", "/"))).netloc == "app.test"
    try:
        public, closed, owners, climbs = judge_path(data)
    except Refusal:
        return
    choose = random.Random(zlib.crc32(data))
    for _ in range(4):
        served = target.partition("?")[0]
        for step in choose.choices(SERVER_STEPS, k=5):
            served = step(served)
            _, first, second, *_ = f"{served}//".split("/")
            assert not public or first == "static", served
            assert closed or first.lower() != "admin", served
            if first == "user" and re.fullmatch("[a-z]+", second):
                assert climbs or second in owners, served


def is_ours(pair):
    return re.match(r"(__Host-)?extauthz(-[a-z0-9-]+)?=", pair.lstrip(" \t"))


def check_cookies(data):
    header = text(data)
    pairs = [pair.strip(" \t") for pair in header.split(";")]
    for from_browser in (False, True):
        own, rest = split_cookies(header, from_browser=from_browser)
        forwarded = header if rest is None else rest
        assert not any(map(is_ours, re.split("[;,]", forwarded))), "the application gets our cookie"
        kept = iter(pair.strip(" \t") for pair in forwarded.split(";"))
        assert all(pair in kept for pair in pairs if pair and "extauthz" not in pair), "a cookie is lost"
        whole = [tuple(pair.partition(",")[0].split("=", 1)) for pair in pairs if is_ours(pair)]
        whole = [(name, value.strip(" \t")) for name, value in whole]
        # A sibling host can write anything into the value of a cookie of its own.
        assert list(own) == whole if from_browser else {*whole} <= {*own}


TARGETS = {
    "host": Target(
        lambda data: normalize(text(data)),
        check_host,
        [b"datalab.tenanta.example.com", b"A.b.:8443", b"[::1]:80", b"a.test,b.test", b"u@a.test"],
        [".", ":", "[", "]", "\n", "K"],
        HEADER_BYTES,
    ),
    "path": Target(
        judge_path,
        check_path,
        [
            *(b"/static/a.js?v=1", b"/admin/x", b"/user/bob/tree", b"/static/..;/admin", b"//user/bob%2fx"),
            *(b"/x/%252e%252e/admin", b"/static\\..\\user/al%69ce", b"/a;b/ c%5c//./%2541%2f%3f"),
        ],
        ["/static", "/admin", "/user/bob", "/..", "/.", "%2e", "%2f", "%25", "%5c", "%3b", "%00", "%20", ";"],
        URL_BYTES,
    ),
    "cookies": Target(
        lambda data: split_cookies(text(data)),
        check_cookies,
        [b"a=1; __Host-extauthz=abc; b=2", b"x=1,extauthz=abc, y=2", b"extauthz-bind-a1=x,extauthz=y; z"],
        ["extauthz", "extauthz=", "__Host-", "; ", ",", "-sso-"],
        HEADER_BYTES,
    ),
}
