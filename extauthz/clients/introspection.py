"""OAuth 2.0 Token Introspection (RFC 7662)."""

from urllib.parse import urlencode

from authlib.oauth2.auth import ClientAuth

from extauthz.clients.http import HttpClient, HttpFailure
from extauthz.clients.oidc.claims import tidied
from extauthz.clients.oidc.errors import unavailable
from extauthz.policy.claims import Claims
from extauthz.providers.introspection import IntrospectionClient

_SECONDS = 5


class IntrospectionEndpoints:
    def __init__(self, http: HttpClient) -> None:
        self._http = http

    async def introspect(self, client: IntrospectionClient, token: str) -> Claims | None:
        headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
        form = urlencode({"token": token, "token_type_hint": "access_token"}, errors="replace")
        credentials = ClientAuth(client.id, client.secret, client.auth_method)
        _, _, form = credentials.prepare("POST", "", headers, form)
        try:
            reply = await self._http.request(
                "POST",
                client.url,
                dependency="provider",
                operation="introspect",
                headers=headers,
                body=form.encode(),
                ca_pem=client.ca_pem,
                proxy=client.proxy,
                timeout=_SECONDS,
                owner=client.tenant,
            )
            if reply.status != 200:
                hint = "; check its clientId and clientSecret" if reply.status in (400, 401, 403) else ""
                raise unavailable(f"the introspection endpoint answered {reply.status}{hint}")
            answer = reply.json()
        except HttpFailure as failure:
            raise unavailable(f"introspect: {failure}") from None
        if not isinstance(answer, dict) or not isinstance(answer.get("active"), bool):
            raise unavailable("the introspection endpoint's reply does not say whether the token is active")
        return tidied(answer) if answer["active"] else None
