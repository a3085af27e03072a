"""What the admin layer takes and returns. Times are seconds since 1970."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from extauthz.config.snapshot import Tenant
from extauthz.policy.callers import Caller

T = TypeVar("T")

REASON_CHARACTERS = 500
PAGE_ITEMS = 500


class AdminError(ValueError):
    """The request cannot be carried out. The message is for whoever made it."""


class NotFound(AdminError):
    pass


@dataclass(frozen=True, slots=True)
class Actor:
    name: str  # as the audit trail shows it
    # An operator holds the configuration, and so may be told what other tenants exist.
    is_operator: bool = False

    @classmethod
    def of(cls, caller: Caller, tenant: Tenant) -> "Actor":
        return cls(caller.id_in(tenant.id))


@dataclass(frozen=True, slots=True)
class Page(Generic[T]):
    items: list[T]
    next: str | None  # pass it as `after` for the following page
    total: int | None = None  # None where it would take reading everything


@dataclass(frozen=True, slots=True)
class GrantView:
    """A grant as the host tenant sees it. It does not show whether a guest or their tenant exists."""

    id: str
    user: str
    from_tenant: str | None  # None for a member
    module: str
    reason: str
    actor: str
    created: float
    until: float | None


@dataclass(frozen=True, slots=True)
class Right:
    """Whether a user may open a module's front page, by the claims that were last seen."""

    module: str
    allowed: bool | None  # None if it cannot be known
    source: str  # if allowed: permission, membership, rule or grant. Otherwise the refusal's reason
    detail: str = ""  # the permission, the rule's label, or the grant's reason
    partial: bool = False  # a rule opens some paths or methods, and not the front page
    # It is here even if the right comes from elsewhere, or a deny overrides it.
    grant: GrantView | None = None
    last_use: float | None = None


@dataclass(frozen=True, slots=True)
class User:
    name: str
    from_tenant: str | None  # None for a member
    rights: tuple[Right, ...]  # one for each module, in the configuration's order
    blocked: bool = False
    email: str | None = None
    other_names: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    first_login: float | None = None
    last_login: float | None = None

    @property
    def id(self) -> str:
        return f"{self.from_tenant}:{self.name}" if self.from_tenant else self.name


@dataclass(frozen=True, slots=True)
class AccessRequest:
    id: str
    user: str
    from_tenant: str | None
    module: str
    reason: str
    created: float


@dataclass(frozen=True, slots=True)
class Verdict:
    """Why a user is let in or refused, in words that a tenant's admin may read."""

    allowed: bool | None  # None if nothing is known of the user's claims
    reason: str  # "allowed", "unknown", or a refusal's reason
    rule: str | None
    detail: str
    advice: str
    as_of: float | None  # when the claims were seen


@dataclass(frozen=True, slots=True)
class Usage:
    month: str  # such as 2030-01, in UTC
    module: str  # * counts each user of any module once
    users: int


def checked_reason(reason: str, *, required: bool = False) -> str:
    if len(reason) > REASON_CHARACTERS:
        raise AdminError(f"The reason is longer than the limit of {REASON_CHARACTERS} characters.")
    if required and not reason.strip():
        raise AdminError("Give a reason.")
    return reason.strip()


def checked_limit(limit: int) -> int:
    if not 1 <= limit <= PAGE_ITEMS:
        raise AdminError(f"A page has from 1 to {PAGE_ITEMS} items.")
    return limit
