"""Today's code takes over the Redis and the browsers that the release left behind.

Its clock is set to a minute after they were written, so the date of the run does not matter.
"""

import copy
import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.release import records
from tests.release.versions import AUTH_URL, FIXTURES, TODAY, Service
from tests.release.world import (
    APP,
    BRIEF_APP,
    KEYSTONE_APP,
    KEYSTONE_PORT,
    KEYSTONE_TOKEN,
    TOKEN_APP,
    USERS,
    configuration,
)
from tests.support.processes import wait_until
from tests.support.real.redis import Redis

STORE = json.loads((FIXTURES / "store.json").read_text())


@pytest.fixture(scope="module")
def running(folder, provider, redis):
    version = TODAY.shifted(STORE["time"] + 60 - time.time())
    config = configuration(provider, redis, keystone=True)
    # Keystone's port is held and refuses connections, so roles can come from the stored answers alone.
    with socket.socket() as keystone:
        keystone.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        keystone.bind(("127.0.0.1", KEYSTONE_PORT))
        with Service(version, folder / "today.json", config, provider) as service:
            yield service


@pytest.fixture
def service(running, provider, redis):
    provider.reset()
    provider.clock_offset = running.version.clock_offset
    records.restore(redis, STORE["redis"])
    return running


def browser_of(service, saved, user=None):
    return service.browser(user, copy.deepcopy(saved["cookies"]))


def answer_with_tokens(provider, endpoint, client, claims, **more):
    """This provider did not issue the stored codes and tokens, so it is told what to answer."""
    id_token = provider.mint_id_token(client, **claims, **more)
    tokens = {"token_type": "Bearer", "access_token": "new", "expires_in": 3600, "id_token": id_token}
    provider.replies |= {endpoint: (200, tokens), "userinfo": (200, claims)}


def back_channel(service, **claims):
    form = {"logout_token": service.provider.mint_logout_token("acme", **claims)}
    return service.browser().fetch(f"{AUTH_URL}/oauth/backchannel-logout/acme", "POST", form=form)


def test_the_fixture_has_every_kind_of_record():
    values = ["ticket", "pending", "pending-long", "exchanged", "refused", "logout"]
    values += ["keystone-roles", "keystone-token"]
    expected = {"s", "c", "l", "all", "users", "lock", *(f"{key}:{kind}" for key in "vx" for kind in values)}
    assert set(map(records.kind_of, STORE["redis"]["records"])) == expected


@pytest.mark.parametrize("name", STORE["signedIn"])
def test_a_cookie_gives_the_same_headers(service, name):
    saved = STORE["signedIn"][name]
    assert browser_of(service, saved).fetch(saved["url"]).seen.items() >= saved["seen"].items()


def test_single_sign_on_opens_another_host_without_the_provider(service, provider):
    seen = browser_of(service, STORE["signedIn"]["member"]).open(TOKEN_APP + "/").seen
    assert seen["x-user-id"] == "alice"
    assert seen["authorization"].startswith("Bearer fake-access-")
    assert provider.calls["authorize"] == 0


@pytest.mark.parametrize("name", STORE["inFlight"])
def test_a_login_in_flight_ends_where_it_was_going(service, name):
    saved = STORE["inFlight"][name]
    reply = browser_of(service, saved, "alice").open(saved["next"])
    assert (reply.seen["x-user-id"], reply.json()["path"]) == ("alice", saved["path"])
    # A login that starts over ends on the same page, and would hide a record that was not read.
    assert [step.url for step in reply.history if "/.extauthz/login" in step.url] == []
    assert sum("/oauth/start" in step.url for step in reply.history) == ("/oauth/start" in saved["next"])


def test_a_posted_answer_of_the_provider_completes(service, provider):
    saved = STORE["posted"]
    nonce = dict(parse_qsl(urlsplit(saved["authorize"]).query))["nonce"]
    answer_with_tokens(provider, "token", "acme", USERS["alice"], nonce=nonce)
    reply = browser_of(service, saved).open(saved["next"])
    assert (reply.seen["x-user-id"], reply.json()["path"]) == ("alice", "/posted")
    assert [request["code"] for request in provider.requests["token"]] == [saved["code"]]


def test_an_exchanged_code_is_not_sent_again(service, provider):
    saved = STORE["exchanged"]
    assert browser_of(service, saved).step(saved["next"]).reason == "login_failed"
    assert provider.calls["token"] == 0


def test_a_refresh_waits_for_the_lock_and_sends_the_stored_token(service, provider, redis):
    saved = STORE["refreshing"]
    answer_with_tokens(provider, "refresh", "brief", USERS["bea"] | {"email": "new@brief.test"})
    (lock,) = redis.client.keys("*:lock:*")
    with ThreadPoolExecutor() as pool, redis.client.monitor() as monitor:
        reply = pool.submit(browser_of(service, saved).fetch, BRIEF_APP + "/")

        def tried_the_lock():
            return monitor.next_command()["command"].startswith(f"GET {lock.decode()}")

        for attempt in ("first", "second"):
            wait_until(tried_the_lock, f"the {attempt} attempt at the lock", 10)
        assert provider.calls["refresh"] == 0
        redis.client.delete(lock)
        assert reply.result().seen["x-user-email"] == "new@brief.test"
    assert [request["refresh_token"] for request in provider.requests["refresh"]] == [saved["refreshToken"]]


def test_a_cached_keystone_token_needs_no_keystone(service):
    seen = service.browser().fetch(KEYSTONE_APP + "/", headers={"X-Auth-Token": KEYSTONE_TOKEN}).seen
    assert seen.items() >= STORE["keystoneToken"].items()


def test_a_user_id_stays_with_its_holder(service, provider):
    provider.users["namesake"] = USERS["ziga"] | {"sub": "another-id", "name": "žIGA"}
    assert service.browser("namesake").open(APP + "/").reason == "user_id_conflict"


def test_a_logout_token_stays_used(service):
    assert back_channel(service, sub="gone-id", jti="used-once").status == 400
    assert back_channel(service, sub="gone-id", jti="never-used").status == 200


@pytest.mark.parametrize("claim", ["sub", "sid"])
def test_the_provider_finds_a_session_by_its_label(service, claim):
    saved = STORE["signedIn"]["member"]
    assert back_channel(service, **{claim: {"sub": "alice-id", "sid": saved["sid"]}[claim]}).status == 200
    assert browser_of(service, saved).fetch(APP + "/").reason == "login_required"
    assert browser_of(service, STORE["signedIn"]["name beyond ASCII"]).fetch(APP + "/").status == 200


def test_the_commands_list_the_same_sessions_and_users(running, provider, tmp_path):
    # The running service writes an earlier test's last use in the background, so this Redis is another.
    with Redis(tmp_path, persistent=False) as redis:
        records.restore(redis, STORE["redis"])
        config = configuration(provider, redis, keystone=True)
        unstarted = Service(running.version, tmp_path / "today.json", config, provider)
        listings = unstarted.cli(*map(str.split, STORE["listings"]))
    for rows, released in zip(listings, STORE["listings"].values(), strict=True):
        assert len(rows) == len(released) > 0
        for row, then in zip(rows, released, strict=True):
            assert row.items() >= then.items()


def test_explain_finds_a_refused_login(service):
    words = ["explain", APP + "/", "--user", "stranger", "--json", "--config", str(service.path)]
    ((status, printed, _),) = service.version.ask("batch", json.dumps([words]))
    assert (status, json.loads(printed)["reason"]) == (1, "wrong_tenant")
    assert "elsewhere" in printed
