"""Sealed values, and the random and hashed names that go with them."""

import base64
import binascii
import hashlib
import json
import secrets
import zlib
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC

Keys = Sequence[bytes]

_FORMAT = b"\x01"
_SALT_BYTES = 16
_HEAD_BYTES = len(_FORMAT) + _SALT_BYTES
_NONCE = bytes(12)
_URL_SAFE = bytes.maketrans(b"+/", b"-_")
_JSON = json.JSONDecoder()


@lru_cache(maxsize=16)
def _keyed(key: bytes) -> HMAC:
    """Copying this takes a third of the time that setting up another would."""
    return HMAC(key, SHA256())


def _cipher(key: bytes, head: bytes) -> AESGCM:
    # A key for each message, so that anonymous traffic cannot wear out GCM's random nonces.
    derived = _keyed(key).copy()
    derived.update(head)
    return AESGCM(derived.finalize())


def seal(keys: Keys, place: str, value: Any, *, compress: bool = False, preset: bytes = b"") -> bytes:
    """`place` names what the value is and where it is kept. `preset` is a dictionary for zlib. Unsealing
    needs the same of both."""
    plain = json.dumps(value, separators=(",", ":")).encode()
    head = _FORMAT + secrets.token_bytes(_SALT_BYTES)
    if compress:
        packer = zlib.compressobj(zdict=preset)
        body = b"z" + packer.compress(plain) + packer.flush()
    else:
        body = b"j" + plain
    return head + _cipher(keys[0], head).encrypt(_NONCE, body, place.encode())


def unseal(keys: Keys, place: str, sealed: bytes | None, preset: bytes = b"") -> Any:
    """None if no key opens it."""
    if not sealed or not sealed.startswith(_FORMAT):
        return None
    for key in keys:
        try:
            body = _cipher(key, sealed[:_HEAD_BYTES]).decrypt(_NONCE, sealed[_HEAD_BYTES:], place.encode())
        except InvalidTag:
            continue
        plain = zlib.decompressobj(zdict=preset).decompress(body[1:]) if body[:1] == b"z" else body[1:]
        return _JSON.raw_decode(plain.decode())[0]
    return None


def seal_text(keys: Keys, place: str, value: Any) -> str:
    return as_text(seal(keys, place, value))


def unseal_text(keys: Keys, place: str, text: str) -> Any:
    try:
        return unseal(keys, place, base64.urlsafe_b64decode(text + "=="))
    except ValueError:
        return None


def as_text(data: bytes) -> str:
    return binascii.b2a_base64(data).translate(_URL_SAFE, b"=\n").decode()


def digest(*parts: str, size: int = 18) -> str:
    joined = "".join([f"{len(part)}:{part}" for part in parts])
    return as_text(hashlib.sha256(joined.encode(errors="surrogatepass")).digest()[:size])


def random_name() -> str:
    return secrets.token_urlsafe(18)
