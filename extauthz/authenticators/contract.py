"""What every kind of credential provides."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import ClassVar, Protocol

from extauthz.common.limits import TOKEN_BYTES
from extauthz.config.snapshot import Snapshot, Tenant
from extauthz.keystone.contract import KeystoneToken
from extauthz.keystone.lookups import KeystoneLookups
from extauthz.people.people import People
from extauthz.people.standing import Standing
from extauthz.policy.access import Access
from extauthz.policy.callers import Caller
from extauthz.policy.claims import Claims
from extauthz.policy.http.messages import Forwarding, Request
from extauthz.policy.reasons import Reason, Refusal
from extauthz.policy.sites import Site
from extauthz.providers.contract import Providers
from extauthz.providers.introspection import Introspector
from extauthz.sessions.record import Session
from extauthz.sessions.refresh import Refresher
from extauthz.sessions.repository import Sessions
from extauthz.traffic.quotas import Quotas
from extauthz.traffic.visit import Visit

NAMES_NO_TENANT = ""
BYTES_PER_RULE = 80  # what an admission keeps for each rule that applies to its caller


@dataclass(slots=True)
class Admission:
    """What one identity may do on one site, and what the application is then told."""

    access: Access
    forwarding: Forwarding
    valid_until: float
    needs_instance: bool
    needs_authorizer: bool
    rests_on: tuple[Standing, ...] = ()  # the copies of grants and blocks from which it was worked out
    note_at: float = 0  # when its next use goes to the user record


@dataclass(slots=True)
class Identity:
    """A caller with the evidence for it. It holds for one host, under one snapshot."""

    caller: Caller
    user: str  # for log lines and pages
    sent_by_browser: bool = False  # a browser attaches the credential by itself, on any site's behalf
    credential_header: str | None = None
    expires: float = math.inf
    session: Session | None = None
    keystone_token: KeystoneToken | None = None
    # It names a person of the caller's tenant for good, through renames and a provider's move. Sessions and
    # bearer JWTs of the tenant's own provider have one.
    subject_key: str | None = None
    # It tells the cache that holds the identity how many bytes `admission` takes.
    weigh: Callable[[int], None] | None = None
    admission: Admission | None = None  # the check keeps it here, so that it is cached with the identity


@dataclass(frozen=True)
class Description:
    """A caller as `explain` is told of one. The credential is taken to be right."""

    tenant: str
    name: str
    groups: Collection[str]
    claims: Claims

    def caller(self, kind: str, same_users: bool) -> Caller:
        return Caller(self.tenant, self.name, "" if same_users else kind, frozenset(self.groups))


@dataclass(frozen=True)
class Backends:
    sessions: Sessions
    refresher: Refresher
    providers: Providers
    keystone: KeystoneLookups
    introspector: Introspector
    quotas: Quotas
    people: People


class Authenticator(Protocol):
    kind: ClassVar[str]  # what its callers' user ids start with; empty for a tenant's users
    headers: ClassVar[tuple[str, ...]]  # every header that it reads

    backends: Backends

    def __init__(self, backends: Backends) -> None:
        self.backends = backends

    async def identify(self, visit: Visit, site: Site, now: float) -> Identity | None:
        """None if the request has no credential of this kind. A wrong one raises a `Refusal`."""

    async def tenant_of(self, visit: Visit, now: float) -> str | None:
        """The tenant's id, from the credential alone, or NAMES_NO_TENANT. None if it is not of this kind.

        It looks the tenant up without trying each, and asks no verifier that a tenant runs. A credential
        that fits two tenants raises a `Refusal`.
        """
        return None

    @classmethod
    def described(cls, snapshot: Snapshot, site: Site, who: Description) -> Identity | None:
        """What `identify` gives for such a credential. None if the site checks none for that tenant."""


def as_platform(tenant: Tenant) -> Tenant:
    """Borrows a tenant's way to reach a verifier of the platform's, but not its budgets or its key space."""
    return replace(tenant, id="_platform", realm="_platform")


def authorization(request: Request, scheme: str) -> str | None:
    """What follows the scheme in `Authorization`. None if the header is absent or has another scheme."""
    sent, _, value = request.headers.get("authorization", "").strip().partition(" ")
    return bounded(value.strip()) if sent.lower() == scheme else None


def bounded(token: str) -> str:
    if len(token) > TOKEN_BYTES:
        raise Refusal(Reason.INVALID_CREDENTIALS, "The token is longer than the limit of 64 KiB.")
    return token
