"""npm's certified oidc-provider, on loopback.

    clients = [{"client_id": "tenantA", "client_secret": "s", "redirect_uris": [callback]}]
    with OidcProvider(folder, clients, {"alice": {"name": "alice"}}) as provider:
        provider.issuer, provider.calls["refresh"], provider.set_claims("alice", {...})

A client is its registration metadata, so `token_endpoint_auth_method`, `jwks`, `post_logout_redirect_uris`
and `backchannel_logout_uri` (with `backchannel_logout_session_required` for `sid`) all work. An account's
name is its `sub`, and the `profile` scope releases all its claims.

In Chromium: fill `input[name=login]` and click "Sign in" (any password) or "Cancel"; "Sign out" confirms a
logout. Without it: `Visitor`, or post `login=NAME` to the URL of the form.
"""

import html
import json
import re
from collections import Counter
from pathlib import Path

import httpx

from tests.support.fake_provider import jwk, private_key
from tests.support.processes import Process, free_port
from tests.support.tools import node_modules, program

_SCRIPT = Path(__file__).parent / "node" / "provider.mjs"
_USUAL_CLAIMS = ["name", "preferred_username", "email", "current_tenant", "permissions", "groups"]


class OidcProvider:
    def __init__(
        self,
        folder,
        clients,
        accounts,
        *,
        host="127.0.0.1",
        port=None,
        conform_id_token_claims=False,
        refresh_tokens=True,
        rotate_refresh_tokens=True,
        id_token_lifetime=3600,
        access_token_lifetime=3600,
        claim_names=(),
        access_token_format="jwt",
    ):
        """`host` is the name in the issuer's URL. `conform_id_token_claims` leaves claims to UserInfo alone.

        `claim_names`: unusual claims that no account has yet, and `set_claims` will add.
        """
        self.port = port or free_port()
        self.issuer = f"http://{host}:{self.port}"
        self._direct = f"http://127.0.0.1:{self.port}"
        self._folder = Path(folder)
        grants = ["authorization_code", "refresh_token", "client_credentials"]
        self._settings = {
            "nodeModules": str(node_modules()),
            "issuer": self.issuer,
            "port": self.port,
            "key": jwk(private_key("RS256"), "RS256", kid="real"),
            "clients": [
                {"grant_types": grants if "client_secret" in client else grants[:2], **client}
                for client in clients
            ],
            "accounts": accounts,
            "claimNames": sorted(set(_USUAL_CLAIMS).union(claim_names, *accounts.values()) - {"sub"}),
            "conformIdTokenClaims": conform_id_token_claims,
            "accessTokenFormat": access_token_format,
            "refreshTokens": refresh_tokens,
            "rotateRefreshTokens": rotate_refresh_tokens,
            "ttl": {
                "IdToken": id_token_lifetime,
                "AccessToken": access_token_lifetime,
                "ClientCredentials": access_token_lifetime,
            },
        }

    def start(self):
        """Also after `stop`: on the same port with the same key, but sessions and tokens are forgotten."""
        path = self._folder / f"oidc-provider-{self.port}.json"
        path.write_text(json.dumps(self._settings))
        self.process = Process([program("node"), _SCRIPT, path], path.with_suffix(".log"))
        self.process.wait_for_port(self.port)
        return self

    def stop(self):
        self.process.stop()

    __enter__ = start

    def __exit__(self, *_):
        self.stop()

    @property
    def calls(self):
        """Counts of discovery, jwks, authorize, login_form, token, refresh, userinfo, end_session,
        backchannel_ok and backchannel_failed."""
        return Counter(self._post("/control", json={}).json())

    def set_claims(self, account, claims):
        """Replace an account's claims. None deletes it, so that a refresh gives invalid_grant."""
        self._post("/control", json={account: claims})

    def access_token(self, client_id, secret, audience):
        """A client-credentials JWT for a URI. It carries the claims of the account named as the client."""
        form = {"grant_type": "client_credentials", "resource": audience}
        return self._post("/token", data=form, auth=(client_id, secret)).json()["access_token"]

    def revoke(self, client_id, secret, token):
        self._post("/token/revocation", data={"token": token}, auth=(client_id, secret))

    def _post(self, path, **options):
        reply = httpx.post(self._direct + path, timeout=60, trust_env=False, verify=False, **options)
        return reply.raise_for_status()


class Visitor:
    """Goes through the provider's pages as one browser would, and stops where they lead away."""

    def __init__(self, provider):
        self._provider = provider
        self._cookies = httpx.Cookies()

    def sign_in(self, authorization_url, account):
        """The callback's URL, and its parameters, whether they come in a query or a form."""
        return self._walk(authorization_url, {"login": account})

    def sign_out(self, logout_url):
        return self._walk(logout_url, {"logout": "yes"})

    def _walk(self, start, answers):
        home, url, form = httpx.URL(self._provider.issuer), httpx.URL(start), None
        with httpx.Client(cookies=self._cookies.jar, timeout=60, trust_env=False, verify=False) as client:
            for _ in range(10):
                if url.netloc != home.netloc:
                    return str(url), form or dict(url.params)
                direct, headers = url.copy_with(host="127.0.0.1"), {"Host": home.netloc.decode()}
                reply = client.request("POST" if form else "GET", direct, data=form, headers=headers)
                if reply.is_redirect:
                    url, form = url.join(reply.headers["location"]), None
                    continue
                action = re.search(r'<form[^>]* action="([^"]*)"', reply.text)
                assert action, f"the provider answered {reply.status_code}: {reply.text}"
                hidden = re.findall(r'type="hidden" name="([^"]*)" value="([^"]*)"', reply.text)
                url = url.join(html.unescape(action[1]))
                form = {name: html.unescape(value) for name, value in hidden}
                form.update(answers if url.netloc == home.netloc else {})
        raise AssertionError(f"the provider keeps us at {url}")
