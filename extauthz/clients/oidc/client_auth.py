"""How a client proves itself at the token endpoint (OpenID Connect Core 1.0, 9)."""

import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from authlib.common.urls import add_params_to_qs
from authlib.oauth2.auth import ClientAuth
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from extauthz.clients.oidc import signatures
from extauthz.clients.oidc.errors import set_up_wrongly
from extauthz.common.sealing import as_text
from extauthz.providers.contract import Client

_ASSERTION_TYPE = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
_ASSERTION_SECONDS = 120


@dataclass(frozen=True, slots=True)
class PrivateKey:
    id: str | None
    algorithms: tuple[str, ...]
    key: Any = field(repr=False)
    thumbprints: Mapping[str, str]  # by header name


@lru_cache(maxsize=1024)
def read_private_key(text: str) -> PrivateKey:
    """From PEM or a JWK. Raises `ValueError`, which never quotes the key."""
    text = text.lstrip("\ufeff \t\r\n")
    try:
        jwk = json.loads(text) if text.startswith("{") else {}
        key = signatures.read_jwk(jwk) if jwk else load_pem_private_key(text.encode(), None)
        algorithms = signatures.algorithms_for(key.public_key(), jwk.get("alg"))
    except (ValueError, TypeError, AttributeError, RecursionError, UnsupportedAlgorithm):
        algorithms = ()
    if not algorithms:
        raise ValueError(
            "privateKey must be an unencrypted private key, as PEM or JWK: RSA of 2048 bits or more, "
            "EC or Ed25519"
        )
    return PrivateKey(str(jwk["kid"]) if jwk.get("kid") else None, algorithms, key, _thumbprints(text, key))


def _thumbprints(text: str, key: Any) -> dict[str, str]:
    """Entra ID finds a key by the hash of its certificate (RFC 7515, 4.1.7 and 4.1.8)."""
    try:
        certificates = x509.load_pem_x509_certificates(text.encode())
    except ValueError:
        return {}
    return {
        name: as_text(certificate.fingerprint(algorithm))
        for certificate in certificates
        if certificate.public_key() == key.public_key()
        for name, algorithm in (("x5t", hashes.SHA1()), ("x5t#S256", hashes.SHA256()))
    }


def authenticated(
    client: Client, metadata: Mapping[str, Any], body: str, now: float
) -> tuple[dict[str, str], bytes]:
    """The headers and the body of a token request, with the client's credentials added."""
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    method = client.auth_method or _choose(client, metadata.get("token_endpoint_auth_methods_supported"))
    if method == "private_key_jwt":
        assertion = _assertion(client, metadata, now)
        proof = {"client_assertion_type": _ASSERTION_TYPE, "client_assertion": assertion}
        body = add_params_to_qs(body, {"client_id": client.id, **proof})
    elif method != "none" and not client.secret:
        raise set_up_wrongly(f"{method} needs a clientSecret")
    else:
        _, _, body = ClientAuth(client.id, client.secret, method).prepare("POST", "", headers, body)
    return headers, body.encode()


def _choose(client: Client, offered: object) -> str:
    possible = ["private_key_jwt"] if client.private_key else []
    if client.secret:
        possible += ["client_secret_basic", "client_secret_post"]
    offered = offered if isinstance(offered, list) else ["client_secret_basic"]  # Discovery 1.0, 3
    return next((method for method in possible if method in offered), possible[0] if possible else "none")


def _assertion(client: Client, metadata: Mapping[str, Any], now: float) -> str:
    """RFC 7523, 3. Signed by PyJWT, because Authlib warns about EdDSA, which providers still expect."""
    try:
        private = read_private_key(client.private_key or "")
    except ValueError as error:
        raise set_up_wrongly(str(error)) from None
    offered = metadata.get("token_endpoint_auth_signing_alg_values_supported")
    shared = [name for name in private.algorithms if isinstance(offered, list) and name in offered]
    claims = {
        "iss": client.id,
        "sub": client.id,
        "aud": client.issuer.url if client.asserts_to_issuer else metadata["token_endpoint"],
        "jti": secrets.token_urlsafe(24),
        "iat": int(now),
        "exp": int(now) + _ASSERTION_SECONDS,
    }
    headers = dict(private.thumbprints)
    if headers:
        claims["nbf"] = int(now)  # Entra ID asks for it
    if key_id := client.private_key_id or private.id:
        headers["kid"] = key_id
    algorithm = (shared or private.algorithms)[0]
    return signatures.JWS.encode(json.dumps(claims).encode(), private.key, algorithm, headers)
