"""Signed JWTs and the keys that verify them. No I/O."""

import base64
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, ed448, ed25519, rsa
from jwt.algorithms import ECAlgorithm, OKPAlgorithm, RSAAlgorithm

from extauthz.clients.http import parse_json
from extauthz.clients.oidc.errors import shown
from extauthz.common import limits
from extauthz.providers.contract import InvalidToken

KEYS_READ = 1000
KEYS_TRIED = 10

_RSA = ("RS256", "PS256", "RS384", "PS384", "RS512", "PS512")
_CURVES = {"secp256r1": "ES256", "secp384r1": "ES384", "secp521r1": "ES512", "secp256k1": "ES256K"}
_EDWARDS = ("EdDSA", "Ed25519", "Ed448")  # RFC 9864 renames the first to the others
_ALGORITHMS = (*_RSA, *_CURVES.values(), *_EDWARDS)
_READERS: dict[str, Any] = {"RSA": RSAAlgorithm, "EC": ECAlgorithm, "OKP": OKPAlgorithm}
_COMPACT = re.compile(r"([\w-]+)={0,2}\.([\w-]+)={0,2}\.[\w-]*={0,2}", re.ASCII)

JWS = jwt.PyJWS()
JWS.register_algorithm("Ed25519", OKPAlgorithm())
JWS.register_algorithm("Ed448", OKPAlgorithm())


@dataclass(frozen=True, slots=True)
class Key:
    id: str | None
    algorithms: tuple[str, ...]
    public: Any


@dataclass(frozen=True, slots=True)
class Jwt:
    """Well formed, and not yet believed."""

    text: str = field(repr=False)
    algorithm: str
    key_id: str | None
    type: str
    claims: dict[str, Any] = field(repr=False)


def parse(token: str) -> Jwt:
    # 1. Size, before any decoding.
    if len(token) > limits.TOKEN_BYTES:
        raise InvalidToken(f"the token is over the limit of {limits.TOKEN_BYTES // limits.KIB} KiB")
    # 2. Three parts, of which two are JSON objects (RFC 7519, 7.2).
    if not (parts := _COMPACT.fullmatch(token)):
        raise InvalidToken("the token is encrypted" if token.count(".") == 4 else "the token is not a JWT")
    header, claims = _decode("header", parts[1]), _decode("payload", parts[2])
    # 3. An asymmetric algorithm: never `none`, never a shared secret (RFC 8725, 3.1 and 3.2).
    if header.get("alg") not in _ALGORITHMS:
        raise InvalidToken(f"alg {shown(header.get('alg'))} is not an accepted asymmetric algorithm")
    # 4. No extension that we would have to understand (RFC 7515, 4.1.11).
    if "crit" in header or "b64" in header:
        raise InvalidToken("the header has a crit extension")
    # 5. Only `kid` chooses the key; `jku`, `x5u` and `jwk` are the sender's word (RFC 8725, 3.10).
    if not isinstance(header.get("kid", ""), str):
        raise InvalidToken("kid is not a string")
    kind = str(header.get("typ", "")).lower().removeprefix("application/")
    return Jwt(token, header["alg"], header.get("kid") or None, kind, claims)


def _decode(name: str, part: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(value := parse_json(base64.urlsafe_b64decode(part + "==")), dict):
            return value
    raise InvalidToken(f"the token's {name} is not a JSON object of reasonable depth")


def is_signed_by(token: Jwt, keys: Sequence[Key]) -> bool:
    suitable = [key for key in keys if token.algorithm in key.algorithms]
    if token.key_id:
        named = [key for key in suitable if key.id == token.key_id]
        suitable = named or [key for key in suitable if key.id is None]
    for key in suitable[:KEYS_TRIED]:
        with suppress(jwt.PyJWTError):
            JWS.decode(token.text, key.public, algorithms=[token.algorithm])
            return True
    return False


def algorithms_for(public: object, declared: object = None) -> tuple[str, ...]:
    """What a key may sign with, most widely supported first, narrowed to its JWK's `alg`."""
    if isinstance(public, ed25519.Ed25519PublicKey | ed448.Ed448PublicKey):
        names = ("EdDSA", "Ed25519" if isinstance(public, ed25519.Ed25519PublicKey) else "Ed448")
        return names if not declared or declared in names else ()
    possible: tuple[str, ...] = ()
    if isinstance(public, rsa.RSAPublicKey):
        # Small keys can be factored (RFC 7518, 3.3); huge ones and huge exponents would hold up the loop.
        possible = _RSA if 2047 <= public.key_size <= 8192 and public.public_numbers().e < 2**64 else ()
    elif isinstance(public, ec.EllipticCurvePublicKey) and public.curve.name in _CURVES:
        possible = (_CURVES[public.curve.name],)
    return tuple(name for name in possible if not declared or declared == name)


def read_jwk(jwk: dict[str, Any]) -> Any:
    """Raises `ValueError`."""
    try:
        return _READERS[jwk["kty"]].from_jwk(jwk)
    except (jwt.PyJWTError, KeyError, TypeError, AttributeError, OverflowError):
        raise ValueError("not an RSA, EC or OKP key") from None


def read_keys(entries: list[Any]) -> tuple[Key, ...]:
    """The keys of a JWK Set that can verify a signature. The rest are skipped (RFC 7517, 5)."""
    keys = []
    for jwk in entries[:KEYS_READ]:
        if not isinstance(jwk, dict) or (jwk.get("use") or "sig") != "sig":
            continue
        operations = jwk.get("key_ops")
        if isinstance(operations, list) and operations and "verify" not in operations:
            continue
        try:
            public = read_jwk({name: jwk[name] for name in ("kty", "crv", "n", "e", "x", "y") if name in jwk})
        except ValueError:
            continue
        if algorithms := algorithms_for(public, jwk.get("alg")):
            keys.append(Key(str(jwk["kid"]) if jwk.get("kid") else None, algorithms, public))
    return tuple(keys)
