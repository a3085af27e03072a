"""Finds mistakes in a client's registration, for `validate --online`. It signs nobody in.

Providers differ in how they report a mistake, so only a clear refusal is an error. An answer that
proves nothing is a warning, or is passed over.
"""

from collections.abc import Awaitable, Callable, Mapping
from secrets import token_urlsafe
from urllib.parse import parse_qsl, urljoin, urlsplit

from extauthz.clients.http import Reply
from extauthz.clients.oidc import endpoints
from extauthz.clients.oidc.provider import Provider
from extauthz.clients.oidc.token_replies import fields_of, quoted
from extauthz.policy.reasons import SET_UP_FAULT, Refusal
from extauthz.providers.contract import Client, Finding, Providers

_REDIRECTS = 3
# These answers to prompt=none mean that the request is fine, and only lacks a user.
_NEEDS_A_USER = ("login_required", "interaction_required", "consent_required", "account_selection_required")


class Registration:
    def __init__(self, providers: Providers, provider: Provider, client: Client) -> None:
        self._providers = providers
        self._provider = provider
        self._client = client
        self._refusal: str | None = None  # why the token endpoint refuses the client

    async def findings(self) -> list[Finding]:
        found = [await self._attempt(self._credentials), await self._attempt(self._authorization)]
        if not any(each and each.key == "clientId" for each in found):
            if self._refusal:
                found.append(self._wrong_credentials())
            found.append(await self._attempt(self._logout))
        return [each for each in found if each]

    async def _attempt(self, step: Callable[[], Awaitable[Finding | None]]) -> Finding | None:
        try:
            return await step()
        except Refusal as refusal:
            return Finding("", f"the client could not be tried: {refusal.cause or refusal}", warning=True)

    async def _credentials(self) -> None:
        """A provider that accepts the client refuses the made-up code instead."""
        try:
            await self._providers.exchange_code(self._client, token_urlsafe(), token_urlsafe())
        except Refusal as refusal:
            if refusal.detail == SET_UP_FAULT:
                self._refusal = refusal.cause
            elif refusal.reason.status >= 500:
                raise

    def _wrong_credentials(self) -> Finding:
        client = self._client
        signs = client.private_key and (client.auth_method == "private_key_jwt" or not client.secret)
        key = "privateKey" if signs else "clientSecret"
        return Finding(key, f"the provider refuses the client {client.id} with this {key}: {self._refusal}")

    async def _authorization(self) -> Finding | None:
        client = self._client
        url = await self._providers.authorization_url(
            client, state=token_urlsafe(), nonce=token_urlsafe(), verifier=token_urlsafe(), prompt="none"
        )
        reply = await self._open(url)
        if reply.status in (400, 401, 404):
            # The provider does not send an error to a redirect URI that it cannot trust (RFC 6749, 4.1.2.1).
            said = _said(reply)
            if self._refusal and "redirect" not in said.lower():
                return Finding("clientId", f"the provider has no enabled client {client.id}: {said}")
            return Finding(
                "", f"register the redirect URI {client.redirect_uri} for the client {client.id}: {said}"
            )
        answer = _returned_to(client.redirect_uri, reply)
        if answer.get("error") == "invalid_scope":
            return Finding("scopes", f"the provider refuses one of these scopes: {quoted(answer)}")
        if self._refusal and answer.get("error") in ("invalid_client", "unauthorized_client"):
            return Finding("clientId", f"the provider has no enabled client {client.id}: {quoted(answer)}")
        if answer.get("error") not in (None, *_NEEDS_A_USER):
            return Finding("", f"the provider answered a trial login with {quoted(answer)}", warning=True)
        return None

    async def _logout(self) -> Finding | None:
        client = self._client
        url = await self._providers.logout_url(client, "", client.signed_out_url)
        if not url or (reply := await self._open(url)).status != 400:
            return None
        # Some providers refuse every logout that has no ID token. Those have not judged the address.
        if (await self._open(url.partition("?")[0])).status >= 400:
            return None
        message = f"register {client.signed_out_url} as a post-logout redirect URI: {_said(reply)}"
        return Finding("signedOutUrl", message, warning=True)

    async def _open(self, url: str) -> Reply:
        """Follows redirects within the provider's origin, as a browser with no cookies would."""
        for _ in range(_REDIRECTS):
            endpoint = endpoints.for_service(self._client.issuer, "the sign-in page", url)
            reply = await self._provider.call("probe", endpoint)
            try:
                onward = urljoin(url, reply.headers["Location"])
            except (KeyError, ValueError):
                break
            if urlsplit(onward)[:2] != urlsplit(url)[:2] or onward.startswith(self._client.redirect_uri):
                break
            url = onward
        return reply


def _returned_to(redirect_uri: str, reply: Reply) -> Mapping[str, str]:
    address, _, query = reply.headers.get("Location", "").partition("?")
    return dict(parse_qsl(query)) if address == redirect_uri else {}


def _said(reply: Reply) -> str:
    words = quoted(fields_of(reply))
    return f"it answered {reply.status}" + (f" with {words}" if words else "")
