"""The adapter against npm's certified oidc-provider."""

import asyncio
import json
import time

import pytest
from aiohttp import web

from extauthz.policy.reasons import Reason
from extauthz.providers.contract import GrantRejected, InvalidToken, Issuer
from tests.clients.oidc.helpers import CALLBACK, VERIFIER, client_of, refused, start
from tests.support.fake_provider import jwk, pem, private_key
from tests.support.processes import free_port
from tests.support.real.oidc_provider import OidcProvider, Visitor

SECRET = "a+b c:d%2F&e=/~"
SIGNED_OUT = "https://auth.example.test/oauth/signed-out"
ALICE = {"name": "Žiga 李", "permissions": ["datalab"], "https://x.test/roles": ["admin"]}
KEYS = {name: private_key(name) for name in ("RS256", "ES256", "EdDSA")}


def registered(client_id, **metadata):
    return {"client_id": client_id, "redirect_uris": [CALLBACK], **metadata}


@pytest.fixture
def clock():
    return time.time


@pytest.fixture(scope="module")
def logout_port():
    return free_port()


@pytest.fixture(scope="module")
def real(tmp_path_factory, logout_port):
    clients = [
        registered("client", client_secret="secret"),
        registered("basic: one", client_secret=SECRET),
        registered("post", client_secret=SECRET, token_endpoint_auth_method="client_secret_post"),
        registered("public", token_endpoint_auth_method="none"),
        registered("signed", client_secret="secret", userinfo_signed_response_alg="RS256"),
        registered(
            "leaving",
            client_secret="secret",
            post_logout_redirect_uris=[SIGNED_OUT],
            backchannel_logout_uri=f"http://127.0.0.1:{logout_port}/logout",
            backchannel_logout_session_required=True,
        ),
    ]
    for name in KEYS:
        keys = {"keys": [jwk(KEYS[name].public_key(), name, kid="ours")]}
        clients.append(registered(name, token_endpoint_auth_method="private_key_jwt", jwks=keys))
    accounts = {"alice": ALICE, "bob": {"name": "bob"}, "client": {"groups": ["robots"]}}
    with OidcProvider(tmp_path_factory.mktemp("real"), clients, accounts) as provider:
        yield provider


async def sign_in(providers, visitor, client, account="alice"):
    _, answer = visitor.sign_in(await start(providers, client), account)
    assert (answer["state"], answer["iss"]) == ("state", client.issuer.url)
    tokens = await providers.exchange_code(client, answer["code"], VERIFIER)
    return tokens, await providers.verify_id_token(client, tokens.id_token, nonce="nonce")


CREDENTIALS = {
    "basic": {"id": "basic: one", "secret": SECRET, "auth_method": "client_secret_basic"},
    "post": {"id": "post", "secret": SECRET, "auth_method": "client_secret_post"},
    "none": {"id": "public", "secret": None, "auth_method": "none"},
    "chosen-secret": {},
    "chosen-none": {"id": "public", "secret": None},
    "chosen-key": {"id": "ES256", "private_key": pem(KEYS["ES256"]), "private_key_id": "ours"},
    "form-post": {"auth_params": (("response_mode", "form_post"), ("prompt", "consent"))},
    "signed-user-info": {"id": "signed"},
    **{
        f"{name}-{form}": {"id": name, "secret": None, "auth_method": "private_key_jwt", "private_key": text}
        for name in KEYS
        for form, text in [("pem", pem(KEYS[name])), ("jwk", json.dumps(jwk(KEYS[name], name, kid="ours")))]
    },
}


@pytest.mark.parametrize("kind", CREDENTIALS)
async def test_login_user_info_and_refresh(providers, real, kind):
    client = client_of(real, **CREDENTIALS[kind])
    tokens, claims = await sign_in(providers, Visitor(real), client)
    assert claims.items() >= ALICE.items()
    assert await providers.sends_iss_parameter(client)
    assert (await providers.user_info(client, tokens.access_token)).items() >= ALICE.items()
    renewed = await providers.refresh(client, tokens.refresh_token)
    assert (await providers.verify_id_token(client, renewed.id_token, nonce=None))["sub"] == "alice"


async def test_refresh_renews_claims_and_reuse_kills_the_successor(providers, real):
    client, before = client_of(real), real.calls["refresh"]
    first, _ = await sign_in(providers, Visitor(real), client, "bob")
    real.set_claims("bob", {"name": "bob", "groups": ["new"]})
    second = await providers.refresh(client, first.refresh_token)
    assert (await providers.verify_id_token(client, second.id_token, nonce=None))["groups"] == ["new"]
    for tokens in (first, second):
        with pytest.raises(GrantRejected):
            await providers.refresh(client, tokens.refresh_token)
    assert real.calls["refresh"] == before + 3


async def test_wrong_secret_is_an_outage_and_wrong_verifier_a_failed_login(providers, real):
    tokens, _ = await sign_in(providers, Visitor(real), client_of(real))
    refusal = await refused(providers.refresh(client_of(real, secret="stale"), tokens.refresh_token))
    assert "invalid_client" in refusal.cause
    _, answer = Visitor(real).sign_in(await start(providers, client_of(real)), "alice")
    await refused(providers.exchange_code(client_of(real), answer["code"], "w" * 43), Reason.LOGIN_FAILED)


async def test_logout_at_the_provider_comes_back_by_the_back_channel(providers, real, logout_port):
    client, visitor, received = client_of(real, id="leaving"), Visitor(real), []
    tokens, claims = await sign_in(providers, visitor, client)

    async def receive(request):
        received.append((await request.post())["logout_token"])
        return web.Response()

    runner = web.ServerRunner(web.Server(receive))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", logout_port).start()
    try:
        url = await providers.logout_url(client, tokens.id_token, SIGNED_OUT)
        assert (await asyncio.to_thread(visitor.sign_out, url))[0] == SIGNED_OUT
    finally:
        await runner.cleanup()
    assert (await providers.verify_logout_token(client, received[0]))["sid"] == claims["sid"]
    with pytest.raises(InvalidToken, match="logout token"):
        await providers.verify_id_token(client, received[0], nonce=None)
    with pytest.raises(InvalidToken, match="events"):
        await providers.verify_logout_token(client, tokens.id_token)


async def test_client_credentials_token_as_bearer(providers, real):
    token, issuer = real.access_token("client", "secret", "https://api.test"), Issuer(real.issuer)
    assert (await providers.verify_bearer(issuer, ["https://api.test"], token))["groups"] == ["robots"]
    with pytest.raises(InvalidToken, match="aud"):
        await providers.verify_bearer(issuer, ["https://other.test"], token)


async def test_internal_url_and_claims_in_user_info_alone(providers, tmp_path):
    # This provider builds its endpoints from the request's Host, so it answers with internal ones.
    clients = [registered("client", client_secret="secret")]
    with OidcProvider(
        tmp_path, clients, {"alice": ALICE}, host="sso.example.localhost", conform_id_token_claims=True
    ) as real:
        client = client_of(real, issuer=Issuer(real.issuer, internal_url=f"http://127.0.0.1:{real.port}"))
        assert (await start(providers, client)).startswith(real.issuer + "/")
        tokens, claims = await sign_in(providers, Visitor(real), client)
        assert "permissions" not in claims
        assert (await providers.user_info(client, tokens.access_token))["permissions"] == ["datalab"]
