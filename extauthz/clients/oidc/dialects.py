"""Where a well-known provider departs from the standards, in a way that its discovery does not tell."""

import re

from yarl import URL

from extauthz.clients.http import is_public
from extauthz.providers.contract import GOOGLE, Client, Issuer

_COGNITO = re.compile(r"https://(issuer-)?cognito-idp\.[a-z0-9-]+\.amazonaws\.com/")
_KUBERNETES_KEYS = re.compile(r"https://\[?([0-9.]+|[0-9a-f:]+(?=\]))\]?(:[0-9]+)?(/openid/v1/jwks)")


def prompt(client: Client, wanted: str) -> str:
    """A configured `consent` stays, because some providers give no refresh token without it."""
    if wanted == "none":
        return wanted
    if wanted == "login" and client.issuer.url == GOOGLE:
        wanted = "select_account"  # Google has no prompt=login
    configured = dict(client.auth_params).get("prompt", "").split()
    return f"{wanted} consent" if "consent" in configured and "consent" not in wanted else wanted


def offline_access(client: Client, scope: str, supported: object) -> dict[str, str]:
    """The parameters that ask for it. OpenID Connect Core 11 wants `prompt=consent` beside the scope."""
    if client.issuer.url == GOOGLE:
        return {"access_type": "offline", "prompt": "consent"}
    is_offered = isinstance(supported, list) and "offline_access" in supported
    if not is_offered or "offline_access" in scope.split():
        return {}
    # Entra ID needs no prompt, and fails on this one where only an administrator may consent.
    is_entra = URL(client.issuer.url).host == "login.microsoftonline.com"
    return {"scope": f"{scope} offline_access"} | ({} if is_entra else {"prompt": "consent"})


def takes_logout_uri(issuer: Issuer) -> bool:
    """Cognito publishes an `end_session_endpoint`, but it reads `logout_uri` and no standard parameter."""
    return bool(_COGNITO.match(issuer.url))


def revokes_every_device(issuer: Issuer) -> bool:
    """Google revokes all the tokens that a user has given to a project, whichever one is named."""
    return issuer.url == GOOGLE


def jwks_uri(issuer: Issuer, published: object) -> object:
    """Kubernetes publishes one API server's private address. The issuer's address serves the same keys."""
    found = _KUBERNETES_KEYS.fullmatch(published) if isinstance(published, str) else None
    if found and not is_public(found[1]) and found[1] != URL(issuer.url).host:
        return issuer.url.rstrip("/") + found[3]
    return published
