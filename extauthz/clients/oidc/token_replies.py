"""What a token endpoint's reply means (RFC 6749, 5.1 and 5.2). No I/O.

An error blames the user's grant, our client, or the provider. Only the first ends a session.
`sent` holds the secrets of the request, which a provider's description may quote and the log must not.
"""

import re
from collections.abc import Iterable, Mapping
from enum import Enum, auto
from typing import Any

from extauthz.clients.http import HttpFailure, Reply
from extauthz.clients.oidc.errors import set_up_wrongly, unavailable
from extauthz.common import limits
from extauthz.policy.reasons import Reason, Refusal
from extauthz.providers.contract import GrantRejected, Tokens

_CLIENT_ERRORS = ("invalid_client", "unauthorized_client", "unsupported_grant_type", "invalid_resource")
_PROVIDER_ERRORS = ("server_error", "temporarily_unavailable", "slow_down", "too_many_requests")
# With another status than 400, an unknown error may well come from a firewall or a gateway.
_GRANT_ERRORS = (
    "access_denied",
    "consent_required",
    "interaction_required",
    "invalid_code",
    "login_required",
    "mfa_required",
)
_DESCRIPTION_CHARACTERS = 300
_LOOKS_LIKE_A_TOKEN = re.compile(r"(?=[\w.~+=-]*[0-9A-Z])[\w.~+=-]{20,}", re.ASCII)


class _Fault(Enum):
    GRANT = auto()
    CLIENT = auto()
    PROVIDER = auto()


def after_code(reply: Reply, sent: Iterable[str | None]) -> Tokens:
    fields = fields_of(reply)
    tokens = _tokens(fields)
    if not _succeeded(reply) or fields.get("error") or not (tokens.id_token or tokens.access_token):
        cause = _describe(reply, fields, sent)
        if _fault(reply, fields) is not _Fault.GRANT:
            raise _failure(reply, fields, cause)
        detail = "The sign-in provider did not accept this login. It may have expired or been used already."
        raise Refusal(Reason.LOGIN_FAILED, detail, cause=cause)
    if not tokens.id_token:
        raise Refusal(Reason.LOGIN_FAILED, "The sign-in provider sent no ID token.")
    if len(_text(fields, "access_token") or "") > limits.TOKEN_BYTES:
        limit = limits.TOKEN_BYTES // limits.KIB
        raise Refusal(Reason.LOGIN_FAILED, f"The access token is over the limit of {limit} KiB.")
    return tokens


def after_refresh(reply: Reply, sent: Iterable[str | None]) -> Tokens:
    fields = fields_of(reply)
    if _fault(reply, fields) is _Fault.GRANT:
        raise GrantRejected(_describe(reply, fields, sent))
    tokens = _tokens(fields)
    # A rotated token is the only one that still works, so it is handed on whatever else is amiss.
    usable = tokens.refresh_token or (not fields.get("error") and (tokens.access_token or tokens.id_token))
    if not _succeeded(reply) or not usable:
        raise _failure(reply, fields, _describe(reply, fields, sent))
    return tokens


def after_revocation(reply: Reply, sent: Iterable[str | None]) -> None:
    """A token that is dead already gets 200 too (RFC 7009, 2.2)."""
    if not _succeeded(reply):
        raise unavailable(_describe(reply, fields_of(reply), sent, "revocation"))


def _succeeded(reply: Reply) -> bool:
    return 200 <= reply.status < 300


def _fault(reply: Reply, fields: dict[str, Any]) -> _Fault:
    """Providers send errors with 200, 401 and 403 too. One that is overloaded has judged nothing."""
    error, description = _text(fields, "error") or "", _text(fields, "error_description") or ""
    if reply.status >= 500 or reply.status in (408, 429) or error in _PROVIDER_ERRORS:
        return _Fault.PROVIDER
    if error == "invalid_grant":
        return _Fault.GRANT
    if error in _CLIENT_ERRORS or (error and reply.status == 401):  # Auth0 says access_denied with 401
        return _Fault.CLIENT
    # Keycloak says this of a disabled realm, with access_denied.
    if description == "Realm not enabled":
        return _Fault.PROVIDER
    # Entra ID keeps invalid_request for a wrong directory or request, and says invalid_grant of a user.
    if error == "invalid_request" and description.startswith("AADSTS"):
        return _Fault.CLIENT
    if error in _GRANT_ERRORS or (reply.status == 400 and re.fullmatch(r"[a-z]+(_[a-z]+)+", error)):
        return _Fault.GRANT
    return _Fault.PROVIDER


def _failure(reply: Reply, fields: dict[str, Any], cause: str) -> Refusal:
    return set_up_wrongly(cause) if _fault(reply, fields) is _Fault.CLIENT else unavailable(cause)


def fields_of(reply: Reply) -> dict[str, Any]:
    try:
        fields = reply.json()
    except HttpFailure:
        return {}
    return fields if isinstance(fields, dict) else {}


def _tokens(fields: dict[str, Any]) -> Tokens:
    # `token_type` is not read: we ask for nothing but bearer tokens, and providers spell it freely.
    access = _text(fields, "access_token")
    fits_a_header = access and len(access) <= limits.TOKEN_BYTES and access.isascii() and access.isprintable()
    return Tokens(
        access_token=access if fits_a_header else None,
        id_token=_text(fields, "id_token"),
        refresh_token=_text(fields, "refresh_token"),
        expires_in=_seconds(fields.get("expires_in")),
    )


def _text(fields: Mapping[str, Any], name: str) -> str | None:
    value = fields.get(name)
    return value if isinstance(value, str) and value else None


def _seconds(value: Any) -> float | None:
    """None where the lifetime is unknown. Providers send 0 for a token that does not expire."""
    try:
        seconds = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return seconds if 0 < seconds < 2**32 and value is not True else None


def _describe(reply: Reply, fields: dict[str, Any], sent: Iterable[str | None], which: str = "token") -> str:
    return f"the {which} endpoint answered {reply.status} with {quoted(fields, sent) or 'nothing usable'}"


def quoted(fields: Mapping[str, Any], sent: Iterable[str | None] = ()) -> str:
    """The provider's error and its description, on one line and with no secret in them."""
    said = ": ".join(filter(None, (_text(fields, "error"), _text(fields, "error_description"))))
    for secret in filter(None, sent):
        said = said.replace(secret, "…")
    said = " ".join(said[: 4 * _DESCRIPTION_CHARACTERS].split())
    return _LOOKS_LIKE_A_TOKEN.sub("…", said)[:_DESCRIPTION_CHARACTERS]
