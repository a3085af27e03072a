"""Writes fixtures/ by running the release: `python -m tests.release.write_fixtures`.

The fixtures stand for what is in the field. Run this to add one, never to make a failing test pass.
"""

import copy
import json
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.release import records, spellings, surface
from tests.release.versions import AUTH_URL, FIXTURES, Service, unpack_release
from tests.release.world import (
    APP,
    BRIEF_APP,
    KEYSTONE_APP,
    KEYSTONE_PORT,
    KEYSTONE_TOKEN,
    TOKEN_APP,
    configuration,
    make_provider,
)
from tests.support.processes import wait_until
from tests.support.real.redis import Redis

# Long enough ago that every record has lapsed, so a test that depends on the date fails at once.
MOMENT = 1_700_000_000

_DOMAIN = {"id": "d", "name": "cloud"}
_KEYSTONE_REPLIES = {
    "domains": [_DOMAIN],
    "users": [{"id": "u", "name": "kim", "domain_id": "d"}],
    "projects": [{"id": "p", "name": "datalab", "domain_id": "d"}],
    "roles": [{"id": "r", "name": "reader"}, {"id": "a", "name": "admin"}],
    "role_assignments": [
        {"user": {"id": "u"}, "role": {"id": "r"}, "scope": {"project": {"id": "p"}}},
        {"user": {"id": "u"}, "role": {"id": "a"}, "scope": {"domain": {"id": "d"}}},
    ],
    "token": {
        "user": {"id": "m", "name": "robot", "domain": _DOMAIN},
        "project": {"id": "p", "name": "datalab", "domain": _DOMAIN},
        "roles": [{"name": "reader"}],
        "issued_at": "2023-11-14T22:00:00Z",
        "expires_at": "2023-11-15T22:00:00Z",
    },
}


class _Keystone(BaseHTTPRequestHandler):
    def answer(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        name = self.path.partition("?")[0].rpartition("/")[2].replace("tokens", "token")
        body = json.dumps({name: _KEYSTONE_REPLIES[name]}).encode()
        self.send_response(201 if self.command == "POST" else 200)
        self.send_header("x-subject-token", "service-token")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = answer


@contextmanager
def _keystone():
    with ThreadingHTTPServer(("127.0.0.1", KEYSTONE_PORT), _Keystone) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield
        server.shutdown()


def _signed_in(service):
    visits = {
        "member": ("alice", APP, "/"),
        "forwarded token": ("alice", TOKEN_APP, "/"),
        "name beyond ASCII": ("ziga", APP, "/"),
        "guest": ("bob", APP, "/.extauthz/login?tenant=globex&rd=/"),
        "Keystone roles": ("kim", KEYSTONE_APP, "/"),
    }
    for name, (user, origin, path) in visits.items():
        browser = service.browser(user)
        seen = browser.open(origin + path).seen
        sid = service.provider.logins[-1].sid
        yield name, {"url": origin + "/", "cookies": browser.cookies, "seen": seen, "sid": sid}


def _in_flight(service):
    stops = {
        "before the auth host": ("/report?page=2", "/oauth/start"),
        "at the provider": ("/report?page=3", "/authorize"),
        "at the provider, with a long URL": ("/report?q=" + "x" * 1100, "/authorize"),
        "with a ticket": ("/report?page=4", "/.extauthz/finish"),
    }
    for name, (path, until) in stops.items():
        browser = service.browser("alice")
        url = browser.open(APP + path, until=until).location
        yield name, {"next": url, "cookies": browser.cookies, "path": path}


def _posted(service):
    browser = service.browser("alice")
    url = browser.open(APP + "/posted", until="/authorize").location
    form = service.provider.approve(url, "alice")
    reply = browser.fetch(f"{AUTH_URL}/oauth/callback", "POST", form=form)
    return {"next": reply.location, "cookies": browser.cookies, "authorize": url, "code": form["code"]}


def _exchanged(service):
    browser = service.browser("ziga")
    url = browser.open(APP + "/", until="/oauth/callback").location
    cookies = copy.deepcopy(browser.cookies)
    assert browser.open(url).status == 200
    return {"next": url, "cookies": cookies}


def _store(service, redis):
    provider = service.provider
    found = {
        "signedIn": dict(_signed_in(service)),
        "inFlight": dict(_in_flight(service)),
        "posted": _posted(service),
        "exchanged": _exchanged(service),
        "keystoneToken": service.browser()
        .fetch(KEYSTONE_APP + "/", "GET", {"X-Auth-Token": KEYSTONE_TOKEN})
        .seen,
    }
    assert service.browser("stranger").open(APP + "/").reason == "wrong_tenant"
    form = {"logout_token": provider.mint_logout_token("acme", sub="gone-id", jti="used-once")}
    assert (
        service.browser().fetch(f"{AUTH_URL}/oauth/backchannel-logout/acme", "POST", form=form).status == 200
    )
    commands = [
        [noun, "list", "--tenant", name] for noun in ("sessions", "users") for name in ("acme", "globex")
    ]
    found["listings"] = dict(zip(map(" ".join, commands), service.cli(*commands), strict=True))

    # A lock exists only during a refresh, so Redis is read while the provider holds one up.
    bea = service.browser("bea")
    bea.open(BRIEF_APP + "/")
    provider.hang.add("refresh")
    with ThreadPoolExecutor() as pool:
        pool.submit(wait_until, lambda: bea.fetch(BRIEF_APP + "/") and provider.calls["refresh"], "a refresh")
        token = wait_until(lambda: provider.requests["refresh"], "a refresh")[0]["refresh_token"]
        found["refreshing"] = {"cookies": copy.deepcopy(bea.cookies), "refreshToken": token}
        found["redis"] = records.dump(redis)
        provider.hang.clear()
    return found | {"time": time.time() + service.version.clock_offset}


def _write_json(name, value):
    (FIXTURES / name).write_text(json.dumps(value, indent=1) + "\n")


def main(folder):
    release, offset = unpack_release(folder / "release"), MOMENT - time.time()
    with Redis(folder) as redis, make_provider(clock_offset=offset) as provider, _keystone():
        config = configuration(provider, redis, keystone=True)
        with Service(release.shifted(offset), folder / "store.json", config, provider) as service:
            _write_json("store.json", _store(service, redis))

    for name, content in spellings.files(release):
        (FIXTURES / name).parent.mkdir(parents=True, exist_ok=True)
        (FIXTURES / name).write_bytes(content)
    for kind in ("configuration", "tenants"):
        first, *others = spellings.as_read(release, kind, folder).values()
        assert all(other == first for other in others)
        _write_json(f"{kind}.json", first)

    with Redis(folder) as redis, make_provider() as provider:
        with Service(release, folder / "lists.json", configuration(provider, redis), provider) as service:
            lists = surface.declared(release) | surface.observed(service)
        with spellings.credential_service(release, folder, provider) as service:
            first, *others = (spellings.callers(service, name) for name in spellings.names("credentials"))
    assert all(other == first for other in others)
    _write_json("credentials.json", first)
    (FIXTURES / "lists").mkdir(exist_ok=True)
    for name, lines in lists.items():
        (FIXTURES / "lists" / f"{name}.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
