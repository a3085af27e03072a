"""A session: what is kept of one login, and the cookies that lead to it."""

import hmac
import json
import math
from dataclasses import MISSING, dataclass, field, fields, replace
from functools import lru_cache
from operator import itemgetter
from typing import Any, TypedDict

from extauthz.common.sealing import Keys, as_text, digest, seal, unseal
from extauthz.config.schema.settings import SessionLimits
from extauthz.config.snapshot import Tenant
from extauthz.sessions.store import StoredSession

_COOKIE_FORMAT = "1"
_BYTES_PER_VALUE = 64
_TOKEN_ID = "t."  # no browser session's id has a dot


class TokenTerms(TypedDict):
    """What the owner of a personal token chose. The field names are stored."""

    version: int
    name: str
    modules: list[str]  # their ids


@dataclass(slots=True, repr=False)
class Session:
    """It holds claims, never decisions, and is replaced, never changed. The field names are stored."""

    id: str
    revision: int
    fingerprint: str  # a digest of the realm, issuer and client through which the user signed in
    secret: str  # its cookies derive from this
    user: str  # the user id that its subject was last shown to hold
    subject: str
    browsers: list[str]  # the digests of the binding cookies that the browser held at login
    created: float
    deadline: float
    # The provider gives the following, and a refresh renews them.
    claims: dict[str, Any]
    refreshed: float
    id_token: str
    id_expires: float
    access_token: str | None
    access_expires: float | None
    refresh_token: str | None
    token_serial: int = 0  # rises with each new refresh token. 0.1.0 drops it when it writes
    restated: list[str] = field(default_factory=list)  # names claims that both ID token and UserInfo gave
    omitted: dict[str, Any] = field(default_factory=dict)  # claims that a refresh left out; denies read them
    personal: TokenTerms | None = None  # set for a personal token, which is a session without a browser
    device: str = ""  # the browser and system that signed in, for the owner to recognise
    # From `Evidence.note`. It spares a check the read of the subject's record.
    subject_note: list[str | None] = field(default_factory=list)
    footprint: int = 0  # roughly the bytes that it takes in memory, worked out when it is sealed
    # A later release may add fields. They are written back as they came, so both can run during an upgrade.
    # This field stays the last, since `open_session` passes the others by position.
    unknown_fields: dict[str, Any] = field(default_factory=dict)

    def ends_at(self, limits: SessionLimits) -> float:
        end = min(self.deadline, self.created + limits.max_age)
        return end if self.refresh_token else min(end, self.id_expires)

    def refresh_at(self, limits: SessionLimits) -> float:
        if not self.refresh_token:
            return self.deadline
        due = self.refreshed + limits.refresh_interval
        for expiry in (self.id_expires, self.access_expires):
            # A token that the last refresh did not replace gives no reason for another.
            if expiry and self.refreshed < expiry < due:
                due = expiry
        return max(due, self.refreshed + 1)

    def token_order(self) -> int:
        """The higher of two has the newer refresh token. A revision alone starts again after a failover."""
        return self.token_serial or self.revision

    def with_refresh_token(self, token: str) -> "Session":
        return replace(self, refresh_token=token, token_serial=max(self.token_serial, self.revision) + 1)

    def token(self, kind: str) -> tuple[str | None, float]:
        if kind == "idToken":
            return self.id_token, self.id_expires
        return self.access_token, self.access_expires or self.deadline

    def cookie_for(self, host: str) -> str:
        """The value depends only on the session and the host, so tabs agree and no other host accepts it."""
        return f"{_COOKIE_FORMAT}.{as_text(hmac.digest(self.secret.encode(), host.encode(), 'sha256'))}"


_SEALED_FIELDS = [
    each.name for each in fields(Session) if each.name not in ("id", "revision", "unknown_fields")
]
_SEALED_NAMES = set(_SEALED_FIELDS)
_sealed_values = itemgetter(*_SEALED_FIELDS)
# A field that is not stored takes its default, so each new field needs one. Sessions share these values.
_DEFAULTS = {
    each.name: each.default if each.default_factory is MISSING else each.default_factory()
    for each in fields(Session)
    if (each.default, each.default_factory) != (MISSING, MISSING)
}
# Redis keeps every session in memory, so these are written only when set. 0.1.0 needs all the others.
_OPTIONAL = {"token_serial", "omitted", "personal", "device", "subject_note"}


def _place(realm: str, session_id: str) -> str:
    """Release 0.1.0 would drop a token's terms at its refresh. It cannot open what is sealed as a token."""
    return f"{'token' if is_token_id(session_id) else 'session'} {realm} {session_id}"


def seal_session(keys: Keys, realm: str, session: Session) -> bytes:
    known = {name: getattr(session, name) for name in _SEALED_FIELDS}
    record = session.unknown_fields | {n: value for n, value in known.items() if value or n not in _OPTIONAL}
    text = json.dumps(record)
    record["footprint"] = len(text) + _BYTES_PER_VALUE * sum(map(text.count, ",[{"))
    return seal(keys, _place(realm, session.id), record, compress=True)


def open_session(keys: Keys, realm: str, stored: StoredSession | None) -> Session | None:
    record = stored and unseal(keys, _place(realm, stored.id), stored.sealed)
    if not stored or not record:
        return None
    if is_token_id(stored.id) and record["personal"]["version"] != 1:
        return None  # a later format may limit the token in a way that this release would miss
    # Passing the fields by name would cost a thirtieth of a check that is not cached.
    session = Session(stored.id, stored.revision, *_sealed_values(_DEFAULTS | record))
    if not _SEALED_NAMES.issuperset(record):
        session.unknown_fields = {name: record[name] for name in record.keys() - _SEALED_NAMES}
    return session


def fingerprint(tenant: Tenant) -> str:
    oidc = tenant.spec.oidc
    return _fingerprint(tenant.realm, oidc.issuer or "", oidc.client_id or "") if oidc else ""


@lru_cache(maxsize=1024)
def _fingerprint(realm: str, issuer: str, client_id: str) -> str:
    return digest(realm, issuer, client_id, size=12)


def subject_label(subject: str) -> str:
    return "u" + digest(subject)


def browser_label(binding: str) -> str:
    return "b" + binding


def token_label(subject: str) -> str:
    """Tokens have labels of their own, so that no logout finds them and no login evicts them."""
    return "t" + digest(subject)


def token_id(token: str) -> str:
    """The id of the token's session. This hash is all that is stored of the token."""
    return _TOKEN_ID + digest("personal token", token, size=24)


def is_token_id(session_id: str) -> bool:
    return session_id.startswith(_TOKEN_ID)


def limits_of(tenant: Tenant, session: Session) -> SessionLimits:
    """A token has no idle time-out. While tokens are off it is refused, and is kept until its own end."""
    if not session.personal:
        return tenant.spec.session
    allowed = tenant.spec.personal_tokens
    seconds = allowed.max_age if allowed else math.ceil(session.deadline - session.created)
    return tenant.spec.session.model_copy(update={"max_age": seconds, "idle_timeout": seconds})


def provider_session_label(sid: str) -> str:
    return "s" + digest(sid)


def with_home(value: str, home: str, host_tenant: str) -> str:
    """A guest's cookie or ticket ends in the home tenant's id, because the session is stored there."""
    return value if home == host_tenant else f"{value}.{home}"


def split_home(value: str, host_tenant: str) -> tuple[str, str]:
    version, _, rest = value.partition(".")
    token, _, home = rest.partition(".")
    return f"{version}.{token}", home or host_tenant


def looks_like_cookie(value: str) -> bool:
    return len(value) == 45 and value.startswith(f"{_COOKIE_FORMAT}.") and value.isascii()
