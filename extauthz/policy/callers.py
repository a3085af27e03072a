"""Who is calling, whichever credential showed it."""

import unicodedata
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Protocol

from extauthz.policy.claims import Claims, email_is_unverified, single, unknown_part, values
from extauthz.policy.reasons import Reason, Refusal
from extauthz.policy.truth import Unknown

SYSTEM = "system"
MACHINE_KINDS = ("basic", "bearer", "certificate", "keystone", "token")
NAME_CHARACTERS = 256


class ClaimNames(Protocol):
    @property
    def user(self) -> str: ...
    @property
    def tenant(self) -> str | None: ...
    @property
    def permissions(self) -> str | None: ...
    @property
    def groups(self) -> str | None: ...
    @property
    def email(self) -> str | None: ...


def fold(name: str) -> str:
    """Names that an application could take for one another fold to the same text."""
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())


def user_key(kind: str, name: str) -> tuple[str, str]:
    # Only one subject can hold a folded user id. A machine's name has no such guard, so it is exact.
    return kind, name if kind else fold(name)


@dataclass(slots=True)
class Caller:
    """It is replaced, never changed. A frozen class would take four times as long to build."""

    tenant: str  # the tenant whose verifier vouched for this caller, in lower case
    name: str
    kind: str = ""  # one of MACHINE_KINDS; empty for the tenant's users
    groups: frozenset[str] = frozenset()
    permissions: frozenset[str] = frozenset()
    email: str | None = None  # None too if the provider says that it is not verified
    claims: Claims = field(default_factory=dict)
    email_claim: str | None = None
    unknown_groups: Unknown | None = None  # why there may be more than `groups`
    unknown_permissions: Unknown | None = None
    via: str = ""  # the kind of its credential, where `sameUsers` has taken that out of `kind`
    # The other names that this caller's subject holds or has held in its tenant. Only a deny reads them.
    other_names: frozenset[str] = frozenset()
    unknown_names: Unknown | None = None  # why there may be more than `other_names`
    # This caller with the claims that a refresh left out put back. A deny judges it in the caller's place.
    for_denies: "Caller | None" = None

    def id_in(self, tenant: str) -> str:
        """The user id as people write it. Headers have the encoded, unambiguous form."""
        home = "" if self.tenant == tenant else f"{self.tenant}:"
        return f"{home}{self.kind}/{self.name}" if self.kind else home + self.name


def required_claim(claims: Claims, name: str) -> str:
    value = single(claims, name)
    if value is None or value in (".", "..") or len(value) > NAME_CHARACTERS:
        raise Refusal(
            Reason.MISSING_CLAIM,
            f"The identity provider sent no usable “{name}” claim.",
            expected=f"{name}: one value of at most {NAME_CHARACTERS} characters",
            got=f"the claims {', '.join(sorted(claims))}",
        )
    if name == "email":
        _check_verified(claims, name)
    return value


def _check_verified(claims: Claims, name: str) -> None:
    """Anybody can type a colleague's address into their own profile, and would take that colleague's id."""
    if email_is_unverified(claims):
        detail = (
            f"Your email address is not verified, and the “{name}” claim names you here. "
            "Verify the address at your identity provider, and sign in again."
        )
        raise Refusal(
            Reason.MISSING_CLAIM, detail, expected="email_verified: true", got="email_verified: false"
        )


def caller_from_claims(claims: Claims, names: ClaimNames, tenant: str, claim_value: str) -> Caller:
    """Claims that `tenant`'s own verifier accepted. They can confirm that tenant, never choose another."""
    if names.tenant is not None:
        claimed = values(claims, names.tenant)
        if claim_value not in claimed and (unknown := unknown_part(claims, names.tenant)) is not None:
            raise unknown.refusal
        if not claimed:
            detail = f"The identity provider sent no “{names.tenant}” claim."
            raise Refusal(Reason.MISSING_CLAIM, detail, expected=claim_value)
        if claim_value not in claimed:
            detail = "This account belongs to another organisation."
            raise Refusal(Reason.WRONG_TENANT, detail, expected=claim_value, got=", ".join(claimed))
    name = required_claim(claims, names.user)
    if names.user == names.email:
        _check_verified(claims, names.user)
    email = None if email_is_unverified(claims) else single(claims, names.email)
    return Caller(
        tenant,
        name,
        groups=_shared_set(*values(claims, names.groups)),
        permissions=_shared_set(*values(claims, names.permissions)),
        email=email if email and len(email) <= NAME_CHARACTERS else None,
        claims=claims,
        email_claim=names.email,
        unknown_groups=unknown_part(claims, names.groups),
        unknown_permissions=unknown_part(claims, names.permissions),
    )


@lru_cache(maxsize=256)
def _shared_set(*names: str) -> frozenset[str]:
    """Many users have the same groups and permissions, and each cached session would hold a copy."""
    return frozenset(names)


def is_unverified_email(caller: Caller, claim: str | None) -> bool:
    return claim in ("email", caller.email_claim) and email_is_unverified(caller.claims)


def presented_as(caller: Caller, kind: str) -> Caller:
    """Notes which credential acts as a user, so that a deny on `{kind}/{name}` still binds it."""
    return caller if caller.kind == kind else replace(caller, via=kind)
