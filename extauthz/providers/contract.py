"""What the service asks of an OpenID provider.

Every method ends in bounded time. A failure is a `Refusal` with the reason `provider_unavailable`,
never an empty answer.
"""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Protocol

from extauthz.policy.claims import Claims

GOOGLE = "https://accounts.google.com"


def canonical_issuer(iss: object) -> object:
    """Google also writes its issuer without the scheme."""
    return GOOGLE if iss == "accounts.google.com" else iss


@dataclass(frozen=True, slots=True)
class Issuer:
    """Where a provider is, and how to reach it."""

    url: str
    internal_url: str | None = None
    jwks_url: str | None = None  # if it is set, discovery is skipped
    ca_pem: str | None = field(default=None, repr=False)
    clock_skew: float = 60
    proxy: str | None = None


@dataclass(frozen=True, slots=True)
class Client:
    issuer: Issuer
    id: str
    redirect_uri: str
    scopes: tuple[str, ...]
    auth_method: str | None  # if None, it is chosen from what the client has and the provider offers
    secret: str | None = field(default=None, repr=False)
    private_key: str | None = field(default=None, repr=False)  # PEM or JWK
    private_key_id: str | None = None
    auth_params: tuple[tuple[str, str], ...] = ()
    asserts_to_issuer: bool = False  # a client assertion's audience is the issuer, not the token endpoint
    revokes_tokens: bool = True
    ends_session: bool = True
    signed_out_url: str = ""  # where a user's logout ends
    tenant: str = field(default="", compare=False)  # whose share of connections its calls use


@dataclass(frozen=True, slots=True)
class Finding:
    """What is wrong with a client's registration at its provider."""

    key: str  # the key of `oidc` that is at fault, or empty
    message: str
    warning: bool = False


@dataclass(frozen=True, slots=True, repr=False)
class Tokens:
    """A token endpoint's reply, not yet verified."""

    access_token: str | None
    id_token: str | None
    refresh_token: str | None
    expires_in: float | None


class GrantRejected(Exception):
    """The provider refused this user's refresh for good, which ends a session. The message may be logged."""


class InvalidToken(Exception):
    """A JWT that is definitely unacceptable. The message names the check that failed, never the token."""


class Providers(Protocol):
    """OpenID providers. Each is first contacted when it is needed, and cannot slow another down."""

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
        """`prompt="login"` asks for another account, and `offline` for a refresh token that outlives the
        user's session at the provider. Each is put in the way that this provider understands."""

    async def sends_iss_parameter(self, client: Client) -> bool:
        """Whether discovery promises RFC 9207's `iss` in every authorization response."""

    async def exchange_code(self, client: Client, code: str, verifier: str) -> Tokens:
        """A rejected code is `login_failed`."""

    def refresh_turn(self, client: Client) -> AbstractAsyncContextManager[None]:
        """Waits until a refresh can be sent at once. Enter it before anything that has a time limit."""

    async def refresh(self, client: Client, refresh_token: str) -> Tokens:
        """Raises `GrantRejected`; any other failure is `provider_unavailable`."""

    async def revoke(self, client: Client, refresh_token: str) -> None:
        """RFC 7009. Does nothing if the provider has no such endpoint, or the tenant has turned it off.

        It can end more than this token: Keycloak also ends the client's session in the same browser.
        """

    async def verify_id_token(self, client: Client, token: str, *, nonce: str | None) -> Claims:
        """`nonce` is None at refresh, where it is not checked. Raises `InvalidToken`."""

    async def verify_logout_token(self, client: Client, token: str) -> Claims:
        """Everything in Back-Channel Logout 2.6 but the replay check. Raises `InvalidToken`."""

    async def verify_bearer(
        self, issuer: Issuer, audiences: Sequence[str], token: str, audience_claim: str = "aud"
    ) -> Claims:
        """Raises `InvalidToken`."""

    async def user_info(self, client: Client, access_token: str) -> Claims | None:
        """None if the provider has no such endpoint. The caller compares `sub`."""

    async def logout_url(
        self, client: Client, id_token: str, return_to: str, *, state: str | None = None
    ) -> str | None:
        """None if the provider has no logout, or the tenant does not use it. Cognito drops `state`."""

    async def probe(self, issuer: Issuer) -> None:
        """Fetch discovery and keys now."""

    async def probe_client(self, client: Client) -> list[Finding]:
        """Tries the client's credentials, addresses and scopes, without a user."""

    async def close(self) -> None: ...
