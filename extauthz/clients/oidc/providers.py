"""The `Providers` port."""

import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from urllib.parse import parse_qsl, urlencode, urlsplit

from authlib.oauth2.rfc6749.parameters import prepare_token_request
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from cachetools import LRUCache

from extauthz.clients.http import HttpClient, HttpFailure, Reply
from extauthz.clients.oidc import claims, client_auth, dialects, endpoints, token_replies
from extauthz.clients.oidc.backoff import Backoff
from extauthz.clients.oidc.errors import unavailable
from extauthz.clients.oidc.provider import CALL_TIMEOUT, REFRESH_TIMEOUT, Provider, require_keys
from extauthz.clients.oidc.registration import Registration
from extauthz.clients.shares import NoConnection, Shares
from extauthz.common import limits
from extauthz.common.clock import Clock
from extauthz.policy.claims import Claims
from extauthz.policy.reasons import Reason, Refusal
from extauthz.providers.contract import Client, Finding, InvalidToken, Issuer, Tokens

# A request object would replace our parameters at the provider.
_NEVER_SENT = ("request", "request_uri")
REFRESH_QUEUE_SECONDS = 60


class OidcProviders:
    def __init__(self, clock: Clock = time.time) -> None:
        self._clock = clock
        self._http = HttpClient()
        self._providers: LRUCache[tuple[str | None, ...], Provider] = LRUCache(2 * limits.TENANTS)
        self._backoffs: LRUCache[tuple[Issuer, str], Backoff] = LRUCache(limits.TENANTS)
        # It has the same limits as the HTTP client's shares, so a refresh that has its turn waits no more.
        self._refreshes = Shares()

    async def authorization_url(
        self,
        client: Client,
        *,
        state: str,
        nonce: str,
        verifier: str,
        prompt: str | None = None,
        login_hint: str | None = None,
        offline: bool = False,
    ) -> str:
        metadata = await self._provider(client.issuer).discovery.get()
        name = "authorization_endpoint"
        parameters = {key: value for key, value in client.auth_params if key not in _NEVER_SENT}
        parameters.update(
            response_type="code",
            client_id=client.id,
            redirect_uri=client.redirect_uri,
            scope=" ".join(dict.fromkeys(("openid", *client.scopes))),
            state=state,
            nonce=nonce,
            code_challenge=create_s256_code_challenge(verifier),
            code_challenge_method="S256",
        )
        if prompt:
            parameters["prompt"] = dialects.prompt(client, prompt)
        if offline:
            supported = metadata.get("scopes_supported")
            parameters |= dialects.offline_access(client, parameters["scope"], supported)
        if login_hint:
            parameters["login_hint"] = login_hint
        return _with_parameters(endpoints.for_browser(client.issuer, name, metadata.get(name)), parameters)

    async def sends_iss_parameter(self, client: Client) -> bool:
        metadata = await self._provider(client.issuer).discovery.get()
        return metadata.get("authorization_response_iss_parameter_supported") in (True, "true")

    async def exchange_code(self, client: Client, code: str, verifier: str) -> Tokens:
        if not code:
            raise Refusal(Reason.LOGIN_FAILED, "The sign-in provider sent no code.")
        body = prepare_token_request(
            "authorization_code", redirect_uri=client.redirect_uri, code=code, code_verifier=verifier
        )
        reply = await self._ask_for_tokens("token", client, body, CALL_TIMEOUT)
        return token_replies.after_code(reply, (code, verifier, client.secret))

    @asynccontextmanager
    async def refresh_turn(self, client: Client) -> AsyncIterator[None]:
        address = client.issuer.url
        with suppress(Refusal):  # the refresh itself reports that discovery fails
            published = (await self._provider(client.issuer).discovery.get()).get("token_endpoint")
            address = endpoints.for_service(client.issuer, "token_endpoint", published).url
        try:
            async with self._refreshes.turn(urlsplit(address)[:2], client.tenant, REFRESH_QUEUE_SECONDS):
                yield
        except NoConnection as error:
            raise unavailable(f"refresh: {error}") from None

    async def refresh(self, client: Client, refresh_token: str) -> Tokens:
        body = prepare_token_request("refresh_token", refresh_token=refresh_token)
        reply = await self._ask_for_tokens("refresh", client, body, REFRESH_TIMEOUT)
        return token_replies.after_refresh(reply, (refresh_token, client.secret))

    async def revoke(self, client: Client, refresh_token: str) -> None:
        if not client.revokes_tokens or dialects.revokes_every_device(client.issuer):
            return
        if (await self._provider(client.issuer).discovery.get()).get("revocation_endpoint"):
            body = urlencode({"token": refresh_token, "token_type_hint": "refresh_token"})
            reply = await self._post("revoke", "revocation_endpoint", client, body, CALL_TIMEOUT)
            token_replies.after_revocation(reply, (refresh_token, client.secret))

    async def verify_id_token(self, client: Client, token: str, *, nonce: str | None) -> Claims:
        signed = await self._provider(client.issuer).verified(token, from_provider=True)
        return claims.of_id_token(signed, client, nonce, self._clock())

    async def verify_logout_token(self, client: Client, token: str) -> Claims:
        signed = await self._provider(client.issuer).verified(token, from_provider=False)
        return claims.of_logout_token(signed, client, self._clock())

    async def verify_bearer(
        self, issuer: Issuer, audiences: Sequence[str], token: str, audience_claim: str = "aud"
    ) -> Claims:
        signed = await self._provider(issuer).verified(token, from_provider=False)
        return claims.of_bearer_token(signed, issuer, audiences, audience_claim, self._clock())

    async def user_info(self, client: Client, access_token: str) -> Claims | None:
        provider = self._provider(client.issuer)
        if not (published := (await provider.discovery.get()).get("userinfo_endpoint")):
            return None
        endpoint = endpoints.for_service(client.issuer, "userinfo_endpoint", published)
        headers = {"Authorization": f"Bearer {access_token}"}
        reply = await provider.call("userinfo", endpoint, headers, tenant=client.tenant)
        if reply.status != 200:
            hint = "; if it never takes this client's tokens, set oidc.userInfo: false"
            raise unavailable(f"UserInfo answered {reply.status}{hint if reply.status in (401, 403) else ''}")
        try:
            # Content types are unreliable; a JWT is known by its start, which is `{"` in base64.
            if (body := reply.body.strip()).startswith(b"ey"):
                signed = await provider.verified(body.decode("latin-1"), from_provider=True)
                return claims.of_signed_user_info(signed, client)
            found = reply.json()
        except (InvalidToken, HttpFailure) as error:
            raise unavailable(f"UserInfo: {error}") from None
        if not isinstance(found, dict) or (found.get("error") and "sub" not in found):
            raise unavailable("UserInfo answered with no claims")
        return claims.tidied(found)

    async def logout_url(
        self, client: Client, id_token: str, return_to: str, *, state: str | None = None
    ) -> str | None:
        if not client.ends_session:
            return None
        metadata = await self._provider(client.issuer).discovery.get()
        if not (published := metadata.get("end_session_endpoint")):
            return None
        endpoint = endpoints.for_browser(client.issuer, "end_session_endpoint", published)
        if dialects.takes_logout_uri(client.issuer):
            return _with_parameters(endpoint, {"client_id": client.id, "logout_uri": return_to})
        parameters = {"client_id": client.id, "post_logout_redirect_uri": return_to}
        if state:
            parameters["state"] = state
        hinted = _with_parameters(endpoint, {**parameters, "id_token_hint": id_token})
        # Servers refuse long URLs. With no hint the provider asks the user (RP-Initiated Logout 1.0, 2).
        if id_token and len(hinted) <= limits.URL_BYTES - limits.KIB:
            return hinted
        return _with_parameters(endpoint, parameters)

    async def probe(self, issuer: Issuer) -> None:
        provider = self._provider(issuer)
        if not issuer.jwks_url:
            metadata = await provider.discovery.fetch()
            for name in ("authorization_endpoint", "token_endpoint"):
                if metadata.get(name):  # an issuer of bearer tokens may have neither
                    endpoints.for_service(issuer, name, metadata[name])
        require_keys(await provider.keys.fetch())

    async def probe_client(self, client: Client) -> list[Finding]:
        return await Registration(self, self._provider(client.issuer), client).findings()

    async def close(self) -> None:
        while self._providers:
            _, provider = self._providers.popitem()
            await provider.keys.close()
            await provider.discovery.close()
        await self._http.close()

    def _provider(self, issuer: Issuer) -> Provider:
        # Everything that decides whom we believe: one tenant's CA must not vouch for another's keys.
        key = (issuer.url, issuer.internal_url, issuer.jwks_url, issuer.ca_pem, issuer.proxy)
        if (provider := self._providers.get(key)) is None:
            provider = self._providers[key] = Provider(issuer, self._http, self._clock)
        return provider

    async def _ask_for_tokens(self, operation: str, client: Client, body: str, timeout: float) -> Reply:
        backoff = self._backoffs.setdefault((client.issuer, client.id), Backoff(self._clock))
        backoff.refuse_while_paused()
        reply = await self._post(operation, "token_endpoint", client, body, timeout)
        backoff.note(reply)
        return reply

    async def _post(self, operation: str, name: str, client: Client, body: str, timeout: float) -> Reply:
        provider = self._provider(client.issuer)
        metadata = await provider.discovery.get()
        endpoint = endpoints.for_service(client.issuer, name, metadata.get(name))
        headers, content = client_auth.authenticated(client, metadata, body, self._clock())
        return await provider.call(operation, endpoint, headers, content, timeout, client.tenant)


def _with_parameters(endpoint: str, parameters: Mapping[str, str]) -> str:
    """The endpoint keeps its own query (RFC 6749, 3.1), less the names that we set."""
    url = urlsplit(endpoint)
    kept = [pair for pair in parse_qsl(url.query, keep_blank_values=True) if pair[0] not in parameters]
    return url._replace(query=urlencode([*kept, *parameters.items()])).geturl()
