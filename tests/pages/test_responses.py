import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from extauthz.pages import notices, responses
from extauthz.pages.layout import Action
from extauthz.policy.http.messages import Request
from extauthz.policy.reasons import Reason, Refusal

PAGE = {"sec-fetch-mode": "navigate"}


def request(headers, request_id="request-1"):
    return Request(request_id, "GET", "app.example.localhost", "/", headers)


@pytest.mark.parametrize("reason", Reason)
@pytest.mark.parametrize(("asked", "kind"), [(PAGE, "text/html"), ({}, "application/problem+json")])
def test_a_refusal_explains_itself_and_keeps_the_logs_fields_back(reason, asked, kind):
    private = dict.fromkeys(("cause", "rule", "expected", "got"), "for-the-log")
    answer = responses.refusal(Refusal(reason, "The detail.", **private), request(asked))
    headers = dict(answer.headers)
    assert answer.status == reason.status
    assert (headers["x-extauthz-reason"], headers["cache-control"]) == (reason.value, "no-store")
    assert headers["content-type"].startswith(kind)
    assert ("retry-after" in headers) == (reason.status in (429, 503))
    assert headers.get("www-authenticate", "").startswith("Bearer ") == (reason.status == 401)
    assert all(text in answer.body for text in ("The detail.", "request-1", reason.value))
    assert "for-the-log" not in repr(answer)


def test_a_problem_document():
    answer = responses.refusal(Refusal(Reason.RATE_LIMITED), request({}), user="alice")
    assert json.loads(answer.body) == {
        "title": "Too many requests",
        "status": 429,
        "detail": "Wait a moment, then try again.",
        "reason": "rate_limited",
        "requestId": "request-1",
    }


@pytest.mark.parametrize("asked", [PAGE, {}])
def test_outside_values_are_bounded(asked):
    long = "x" * 100_000
    assert (
        len(responses.refusal(Refusal(Reason.BAD_REQUEST, long), request(asked, long), user=long).body) < 8000
    )


@given(st.text(st.characters() | st.sampled_from("\ud800\udfff\0\r\n<>\"'&"), min_size=1))
def test_no_outside_text_adds_markup_or_fails_to_encode(text):
    def bodies(value):
        links = {"user": value, "application": value, "actions": [Action(value, value)]}
        links["guest_login"] = responses.GuestLogin(value, {"rd": value})
        refused = responses.refusal(Refusal(Reason.LOGIN_FAILED, value), request(PAGE, value), **links)
        pages = [refused, notices.confirm_logout(value), notices.keep_fragment(value)]
        account = notices.Account(value, value, value, value)
        pages += [notices.start(value, value), notices.still_signed_in([account], value)]
        pages += [notices.kept_account(value, value, value), notices.signed_out(value, f"/{value}")]
        return [[page.body.encode().count(mark) for mark in b'<>"'] for page in pages]

    assert bodies(text) == bodies("plain")
    problem = responses.refusal(Refusal(Reason.LOGIN_FAILED, text), request({}, text))
    assert json.loads(problem.body)["detail"].encode()


def test_the_auth_hosts_own_pages():
    assert (notices.signed_out().status, notices.not_found().status) == (200, 404)
    assert "<h1>You are signed out</h1>" in notices.signed_out().body
