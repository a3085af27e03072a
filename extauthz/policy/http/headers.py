"""What an application is told about its caller, and what it must never hear from the caller."""

import base64
import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from operator import itemgetter
from urllib.parse import quote

from extauthz.policy.callers import Caller, fold, is_unverified_email
from extauthz.policy.claims import lookup, texts
from extauthz.policy.http.personal_tokens import HEADER

IDENTITY_HEADERS = (
    "x-user-id",
    "x-user-slug",
    "x-user-email",
    "x-user-roles",
    "x-user-tenant",
    "x-tenant-id",
    "x-module-id",
)
DOMAIN_ROLE = "domain:"
_SLUG_CHARACTERS = 32
_PLAIN_SLUG = re.compile(r"[a-z0-9]+(?:-[a-z0-9]+)*")
_NEEDS_NO_ENCODING = re.compile(r"[A-Za-z0-9._@+-]*")
_NOT_ALPHANUMERIC = re.compile(r"[^a-z0-9]")


def encode(part: str) -> str:
    if _NEEDS_NO_ENCODING.fullmatch(part):
        return part
    return quote(part, safe="@+", errors="surrogatepass").replace("~", "%7E")


def _joined(caller: Caller, tenant: str, name: str) -> str:
    home = "" if caller.tenant == tenant else f"{caller.tenant}:"
    return home + (f"{caller.kind}/" if caller.kind else "") + encode(name)


def user_id(caller: Caller, tenant: str) -> str:
    return _joined(caller, tenant, caller.name)


def user_slug(caller: Caller, tenant: str) -> str:
    """Names instances and their volumes, so the formula can never change."""
    identifier = user_id(caller, tenant)
    if len(identifier) <= _SLUG_CHARACTERS and _PLAIN_SLUG.fullmatch(identifier):
        return identifier
    unique = _joined(caller, tenant, caller.name if caller.kind else fold(caller.name))
    digest = base64.b32encode(hashlib.sha256(unique.encode()).digest())[:16].decode().lower()
    readable = "-".join(re.findall(r"[a-z0-9]+", fold(caller.name)))[:14].rstrip("-")
    return f"{readable or 'u'}--{digest}"


def _encode_role(role: str) -> str:
    name = role.removeprefix(DOMAIN_ROLE)
    return encode(role) if name == role else DOMAIN_ROLE + encode(name)


def identity_headers(
    caller: Caller, tenant: str, module: str, roles: Iterable[str], extra: Mapping[str, str], slug: str = ""
) -> dict[str, str]:
    """`slug` spares the work of `user_slug`, if that is done already."""
    headers = {
        "x-user-id": user_id(caller, tenant),
        "x-user-slug": slug or user_slug(caller, tenant),
        "x-user-email": encode(caller.email or ""),
        "x-user-roles": ",".join(map(_encode_role, sorted(roles))),
        "x-user-tenant": caller.tenant,
        "x-tenant-id": tenant,
        "x-module-id": module,
    }
    # The application would take a guest's claims for statements of its own tenant's provider.
    for name, claim in extra.items() if caller.tenant == tenant else ():
        if is_unverified_email(caller, claim):
            continue
        found = lookup(caller.claims, claim)
        parts = (
            [json.dumps(found, sort_keys=True)] if isinstance(found, dict) else texts(caller.claims, claim)
        )
        headers[name.lower()] = ",".join(map(encode, parts))
    return dict(filter(itemgetter(1), headers.items()))  # those that have a value


def canonical(name: str) -> str:
    """CGI and WSGI servers give `X_User_Id` and `x.user.id` the same name as `X-User-Id`."""
    return _NOT_ALPHANUMERIC.sub("-", name.lower())


class Scrubber:
    """Finds the headers that a client may not send, in any spelling."""

    __slots__ = ("_exact", "_harmless", "_prefixes", "owned")

    def __init__(self, owned: tuple[str, ...], removed: tuple[str, ...], rare: tuple[str, ...] = ()) -> None:
        """Every allow removes the `owned` names. It removes a `rare` one only if the request has it."""
        named = owned + tuple(name.lower() for name in removed if not name.endswith("*"))
        self.owned = tuple(dict.fromkeys(named))
        self._exact = frozenset(map(canonical, named + rare))
        self._prefixes = tuple(canonical(name[:-1]) for name in removed if name.endswith("*"))
        self._harmless: set[str] = set()  # a memo: nearly every request has only names seen before

    def find(self, names: Iterable[str]) -> tuple[str, ...]:
        if self._harmless.issuperset(names):
            return ()
        if len(self._harmless) > 256:
            self._harmless.clear()
        found = []
        for name in names:
            spelling = canonical(name)
            if spelling in self._exact or spelling.startswith(self._prefixes):
                found.append(name)
            elif len(name) <= 64 and len(self._harmless) <= 256:
                self._harmless.add(name)
        return tuple(found)


@lru_cache(maxsize=1024)
def scrubber(extra: tuple[str, ...], removed: tuple[str, ...]) -> Scrubber:
    return Scrubber(IDENTITY_HEADERS + tuple(name.lower() for name in extra), removed, (HEADER,))
