"""IMITATIONS of providers that cannot run in the tests, written from their documentation or source.

Each has the claims of one member, and the departures from the standards that its provider documents.
They show that a recipe agrees with those documents, and nothing about the real product.
"""

import base64
import hashlib
import ssl
from urllib.parse import urlsplit

import jwt

from tests.support.browser import send_over_loopback
from tests.support.fake_provider import OMIT, FakeProvider, certificate_of, pem, private_key

KEY = private_key("RS256", 7)
CERTIFICATE = certificate_of(KEY)
SECRET = "the client's secret"


class Imitation(FakeProvider):
    """Calls itself by the recipe's issuer, and listens on loopback, where `internalUrl` finds it."""

    member: dict
    user_id: str
    refresh_needs = ("scope", "offline_access")  # a parameter of the login, and a word in it
    refusal = (400, {"error": "invalid_grant"})  # of a refresh token that is no longer valid

    def __init__(self, oidc):
        signs = "privateKey" in oidc
        self.credential = pem(KEY) if signs else SECRET
        clients = {oidc["clientId"]: KEY.public_key() if signs else SECRET}
        super().__init__(clients, path=urlsplit(oidc["issuer"]).path, claims=self.member, iss_parameter=False)
        self.issuer = oidc["issuer"]
        self.public_origin = "/".join(self.issuer.split("/")[:3])
        self.imitate()

    def imitate(self):
        pass

    def in_front_of(self, send):
        """For a `Browser`: the provider's public address leads here, and the rest to `send`."""

        def routed(method, url, headers, body):
            if url.startswith(self.public_origin + "/"):
                return send_over_loopback(
                    method, url.replace(self.public_origin, self.origin, 1), headers, body
                )
            return send(method, url, headers, body)

        return routed

    def _tokens(self, login, refreshing, rotating=False):
        reply = super()._tokens(login, refreshing, rotating)
        name, word = self.refresh_needs
        if word not in login.query.get(name, "").split():
            reply.pop("refresh_token", None)
        return reply

    def _answer_refresh(self, given):
        answer = super()._answer_refresh(given)
        return self.refusal if answer[0] == 400 else answer


class EntraId(Imitation):
    user_id = "ann@contoso.test"
    member = {
        "sub": "for-this-application-only",
        "oid": "00000000-0000-0000-0000-00000000000a",
        "tid": "11111111-2222-3333-4444-555555555555",
        "preferred_username": user_id,
        "roles": ["datalab"],
    }
    refusal = (400, {"error": "interaction_required", "error_description": "AADSTS50076: Sign in again."})

    def imitate(self):
        self.credential += CERTIFICATE
        self.discovery, self.rotate_refresh_tokens = {"revocation_endpoint": OMIT}, True

    def _authenticate(self, given):
        header, der = (
            jwt.get_unverified_header(given["client_assertion"]),
            ssl.PEM_cert_to_DER_cert(CERTIFICATE),
        )
        for name, digest in (("x5t", hashlib.sha1), ("x5t#S256", hashlib.sha256)):
            if header.get(name) != base64.urlsafe_b64encode(digest(der).digest()).decode().rstrip("="):
                return None
        return super()._authenticate(given)


class Okta(Imitation):
    user_id = "ann@initech.test"
    member = {"sub": "00u1example", "preferred_username": user_id, "groups": ["Everyone", "datalab-users"]}

    def _answer_end_session(self, given):
        return super()._answer_end_session(given) if "id_token_hint" in given else (400, {})


class Auth0(Imitation):
    user_id = "ann@globex.test"
    member = {
        "sub": "auth0|1",
        "org_id": "org_example",
        "email": user_id,
        "email_verified": True,
        "https://example.com/roles": ["datalab"],
    }
    refusal = (403, {"error": "invalid_grant"})

    def imitate(self):
        self.assertion_audience, self.rotate_refresh_tokens = self.issuer, True


class Google(Imitation):
    user_id = "ann@hooli.example"
    member = {"sub": "1100000001", "hd": "hooli.example", "email": user_id, "email_verified": True}
    refresh_needs = ("prompt", "consent")

    def imitate(self):
        self.end_session, self.id_token = False, {"iss": "accounts.google.com"}

    def _answer_authorize(self, given):
        if not set(given.get("prompt", "").split()) <= {"none", "consent", "select_account"}:
            return 400, b"Invalid prompt"
        return super()._answer_authorize(given)

    def _answer_revoke(self, _):
        self.revoke()
        return 200, {}


class Cognito(Imitation):
    user_id = "ann"
    member = {"sub": "a-uuid", "cognito:username": "ann", "cognito:groups": ["datalab"], "token_use": "id"}
    refresh_needs = ("scope", "openid")

    def imitate(self):
        self.user_info = {"cognito:username": OMIT, "cognito:groups": OMIT, "username": "ann"}

    def _answer_end_session(self, given):
        if "client_id" not in given or "logout_uri" not in given:
            return 400, b"Required parameters missing"
        return 302, b"", {"Location": given["logout_uri"]}


class Dex(Imitation):
    user_id = "ann@stark.test"
    member = {"sub": "CgExEgRsZGFw", "email": user_id, "email_verified": True, "groups": ["datalab"]}
    refusal = (400, {"error": "invalid_request", "error_description": "Refresh token is invalid."})

    def imitate(self):
        self.discovery, self.end_session = {"revocation_endpoint": OMIT}, False
        self.rotate_refresh_tokens = True

    def _answer_token(self, given):
        self.revoke()  # a new login replaces the user's one refresh token
        return super()._answer_token(given)


class Zitadel(Imitation):
    user_id = "ann@wayne.test"
    member = {
        "sub": "100000000000000001",
        "preferred_username": user_id,
        "urn:zitadel:iam:user:resourceowner:id": "200000000000000001",
        "urn:zitadel:iam:org:project:roles": {"datalab": {"200000000000000001": "wayne.test"}},
    }

    def imitate(self):
        [client_id] = self.clients
        self.assertion_audience, self.claims_in_id_token = self.issuer, False
        self.id_token = {"aud": [client_id, "the-projects-id"], "azp": client_id}

    def _authenticate(self, given):
        named = jwt.get_unverified_header(given["client_assertion"]).get("kid") == "300000000000000002"
        return super()._authenticate(given) if named else None


BY_HEADING = {
    "Entra ID": EntraId,
    "Okta": Okta,
    "Auth0": Auth0,
    "Google": Google,
    "Cognito": Cognito,
    "Dex": Dex,
    "Zitadel": Zitadel,
}
