"""Only a complete decision allows."""

import signal

import pytest

from tests.login.helpers import last_refusal, outcome, signed_in
from tests.support.browser import Browser
from tests.support.processes import wait_until
from tests.support.stack import Stack, two_tenants


@pytest.mark.parametrize(
    "stage",
    [
        "extauthz.policy.sites.Site.check_state",
        "extauthz.check.stages.Stages.admit",
        "extauthz.policy.access.Access.decide",
        "extauthz.traffic.quotas.Quotas.try_to_spend",
        "extauthz.policy.http.headers.Scrubber.find",
    ],
)
def test_an_exception_in_any_stage_refuses_and_its_message_stays_unseen(app, monkeypatch, stage):
    def broken(*_, **__):
        raise RuntimeError("a-token")

    url = app.url("datalab.tenanta")
    signed_in(alice := app.browser("alice"), url)
    monkeypatch.setattr(stage, broken)
    reply = app.browser(instance=1, cookies=alice.cookies).fetch(url)
    assert outcome(reply) == (503, "internal_error")
    assert "RuntimeError" in last_refusal(app)["cause"] and "a-token" not in reply.text + str(app.logs())


def test_envoy_refuses_when_the_service_is_silent_or_gone(tmp_path, provider):
    config = two_tenants(
        provider.issuer, gateway={"checkTimeout": "1s"}, modules={"datalab": {"publicPaths": ["/*"]}}
    )
    with Stack(tmp_path, config) as stack:
        url = stack.url("datalab.tenanta")
        wait_until(lambda: Browser().fetch(url).status == 200, "an allow")
        stack.service.process.signal(signal.SIGSTOP)
        assert Browser().fetch(url).status == 503
        stack.service.close()
        assert Browser().fetch(url).status == 503
