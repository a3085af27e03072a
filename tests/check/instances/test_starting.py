"""The webhook as users meet it, through real Envoy."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.check.instances.conftest import USERS
from tests.check.instances.manual import blocks
from tests.support.browser import Browser
from tests.support.processes import wait_until
from tests.support.real.chromium import chromium


@pytest.fixture
def receiver(shared_receiver):
    shared_receiver.calls.clear()
    shared_receiver.ready = True
    return shared_receiver


def signed_in(stack, user):
    browser = Browser(user)
    browser.open(stack.url("lab.tenanta", "/.extauthz/login?rd=/.extauthz/userinfo"))
    return browser


def test_parallel_first_requests_make_one_signed_call(stack, receiver):
    alice, url = signed_in(stack, "alice"), stack.url("lab.tenanta", "/alice/")
    receiver.may_answer.clear()
    with ThreadPoolExecutor(20) as pool:
        replies = [pool.submit(alice.fetch, url) for _ in range(20)]
        wait_until(lambda: receiver.calls, "the call")
        assert not any(reply.done() for reply in replies)
        receiver.may_answer.set()
    assert {reply.result().json()["app"] for reply in replies} == {"alice"}
    documented = json.loads(blocks("json")[0].replace("studio", "lab"))
    assert receiver.calls == [documented]


def test_a_refused_request_starts_nothing(stack, receiver):
    carol, bob = signed_in(stack, "carol"), signed_in(stack, "bob")
    assert Browser().fetch(stack.url("lab.tenanta", "/bob/")).reason == "login_required"
    assert carol.fetch(stack.url("lab.tenanta", "/carol/")).reason == "missing_permission"
    assert bob.fetch(stack.url("lab.tenanta", "/alice/")).reason == "not_owner"
    assert receiver.calls == []


def test_the_starting_page_reloads_into_the_instance(stack, provider, receiver, monkeypatch):
    monkeypatch.setattr(provider, "claims", USERS["dave"])
    receiver.ready = False
    with chromium() as browser:
        page = browser.new_page()
        page.set_default_timeout(60_000)
        page.goto(stack.url("lab.tenanta", "/dave/notes?a=1#cell"))
        page.get_by_role("heading", name="Your workspace is starting").wait_for()
        receiver.ready = True
        page.get_by_text('"app": "dave"').wait_for()
        assert page.url == stack.url("lab.tenanta", "/dave/notes?a=1#cell")
    assert all(call == receiver.calls[0] for call in receiver.calls[1:])


def test_a_webhook_that_is_down_gives_503_until_it_is_back(stack, receiver):
    erin, url = signed_in(stack, "erin"), stack.url("lab.tenanta", "/erin/")
    receiver.stop()
    try:
        reply = erin.fetch(url)
    finally:
        receiver.start()
    assert (reply.status, reply.reason, reply.headers["retry-after"]) == (503, "instance_starting", "3")
    assert str(receiver.port) not in reply.json()["detail"]
    (line,) = wait_until(lambda: stack.logs(event="provision_failed", user="erin"), "the log line")
    assert line["level"] == "error"
    assert "cannot connect" in line["cause"]
    wait_until(lambda: erin.fetch(url).status == 200, "the instance")
