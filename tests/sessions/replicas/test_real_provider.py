"""Refresh and both logouts against oidc-provider, with two real replicas."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.sessions.users import ALLOWED, FLOW, LAB, LAB_OF_B, SIGNED_OUT, ask, ask_both, copy_of
from tests.support.browser import Browser
from tests.support.processes import free_port, wait_until
from tests.support.real.oidc_provider import OidcProvider, Visitor
from tests.support.real.redis import Redis
from tests.support.stack import CLIENTS, DOMAIN, Stack, account, two_tenants

ACCOUNTS = {name: account(name) for name in ("ann", "ben", "cy", "di")} | {"bob": account("bob", "tenantB")}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("real"), free_port()
    auth = f"http://auth.{DOMAIN}:{port}/oauth"
    clients = [
        {
            "client_id": name,
            "client_secret": secret,
            "redirect_uris": [f"{auth}/callback"],
            "post_logout_redirect_uris": [f"{auth}/signed-out"],
            "backchannel_logout_uri": f"{auth}/backchannel-logout/{name.lower()}",
            "backchannel_logout_session_required": name == "tenantA",  # tenantB's tokens have only `sub`
        }
        for name, secret in CLIENTS.items()
    ]
    with OidcProvider(folder, clients, ACCOUNTS) as provider, Redis(folder) as redis:
        config = two_tenants(provider.issuer, store={"url": redis.url})
        with Stack(folder, config, replicas=2, port=port) as stack:
            stack.provider = provider
            yield stack


def sign_in(stack, user, site=LAB):
    """The browser, and its cookies at the provider."""
    browser, at_provider = Browser(), Visitor(stack.provider)
    start = browser.open(stack.url(site), until=stack.provider.issuer).location
    assert browser.open(at_provider.sign_in(start, user)[0]).seen["x-user-id"] == user
    return browser, at_provider


def test_refresh_rotates_renews_claims_and_ends_with_the_account(stack):
    provider = stack.provider
    (ann, _), (ben, _) = sign_in(stack, "ann"), sign_in(stack, "ben")
    stack.reconfigure(defaults={"session": {"refreshInterval": "1s"}})
    try:
        for email in ("first@a.test", "second@a.test"):  # the second needs the rotated token
            provider.set_claims("ann", account("ann", email=email))
            time.sleep(1)
            before, began = provider.calls["refresh"], time.monotonic()
            with ThreadPoolExecutor(20) as pool:
                assert set(pool.map(lambda number: ask(stack, number % 2, ann), range(20))) == {"allowed"}
            assert 1 <= provider.calls["refresh"] - before <= 1 + (time.monotonic() - began)
            assert ann.fetch(stack.url(LAB)).seen["x-user-email"] == email
        provider.set_claims("ann", account("ann", permissions=[]))
        provider.set_claims("ben", None)
        time.sleep(1)
        assert (ask_both(stack, ann), ask_both(stack, ben)) == (["missing_permission"] * 2, SIGNED_OUT)
        assert stack.logs(event="revocation", reason="invalid_grant", user="ben")
    finally:
        stack.reconfigure(defaults={"session": {"refreshInterval": "5m"}})


def test_logout_ends_the_providers_session_too(stack):
    browser, at_provider = sign_in(stack, "cy")
    assert browser.open(stack.url(FLOW)).status == 200
    kept = copy_of(browser)
    onward = browser.fetch(stack.url(LAB, "/.extauthz/logout")).location
    wait_until(lambda: ask_both(stack, kept, FLOW) == SIGNED_OUT, "the other host", seconds=5)
    last, _ = at_provider.sign_out(onward)
    assert (last, browser.open(last).status) == (f"{stack.auth_url}/oauth/signed-out", 200)

    forms = stack.provider.calls["login_form"]
    at_provider.sign_in(browser.open(stack.url(LAB), until=stack.provider.issuer).location, "cy")
    assert stack.provider.calls["login_form"] == forms + 1


@pytest.mark.parametrize(
    ("user", "site", "elsewhere"), [("di", LAB, ALLOWED), ("bob", LAB_OF_B, SIGNED_OUT)], ids=["sid", "sub"]
)
def test_signing_out_at_the_provider_arrives_by_the_back_channel(stack, user, site, elsewhere):
    (browser, at_provider), (other_device, _) = sign_in(stack, user, site), sign_in(stack, user, site)
    assert ask_both(stack, browser, site) == ALLOWED
    at_provider.sign_out(f"{stack.provider.issuer}/session/end?{leave_to(stack, site)}")
    wait_until(lambda: ask_both(stack, browser, site) == SIGNED_OUT, "the logout", seconds=10)
    assert ask_both(stack, other_device, site) == elsewhere
    assert stack.logs(event="revocation", reason="backchannel_logout", user=user)


def leave_to(stack, site):
    client = "tenantA" if site == LAB else "tenantB"
    return f"client_id={client}&post_logout_redirect_uri={stack.auth_url}/oauth/signed-out"
