"""The compiled configuration. A request reads one snapshot from start to end."""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar
from weakref import WeakKeyDictionary

from extauthz.config.problems import Problem
from extauthz.config.reading.credential_files import CredentialTable
from extauthz.config.reading.files import Signature
from extauthz.config.schema.modules import ModuleSpec
from extauthz.config.schema.secrets import SecretRef
from extauthz.config.schema.settings import Settings, TenantSpec
from extauthz.config.schema.store_location import StoreLocation
from extauthz.config.sources.abac import AbacLines
from extauthz.config.sources.resources import ResourceStatus
from extauthz.policy.http import hosts
from extauthz.policy.http.cookies import CookieJar
from extauthz.policy.reasons import Reason, Refusal
from extauthz.policy.rules import RuleSet
from extauthz.policy.sites import Site

T = TypeVar("T")


@dataclass(frozen=True, slots=True, eq=False)
class Tenant:
    name: str  # as written
    id: str  # in lower case
    realm: str  # its key space in the store
    spec: TenantSpec  # with all that it inherits
    rules: RuleSet
    sites: tuple[Site, ...]  # each module's own host, then its custom ones
    callback_path: str
    secrets: Mapping[SecretRef, str] = field(repr=False)  # empty when loaded offline
    files: tuple[tuple[str, Signature], ...]
    warnings: tuple[Problem, ...]
    revision: int  # within one process, it changes with the tenant's entry and with what it inherits

    @property
    def title(self) -> str:
        return self.spec.title or self.name

    def title_of(self, site: Site) -> str:
        return self.module_spec(site).title or site.module.name

    @property
    def claim_value(self) -> str:
        return self.spec.claim_value or self.name

    @property
    def namespace(self) -> str:
        return (self.spec.namespace or self.name).lower()

    def has_uid(self, uid: str) -> bool:
        """Without a uid of its own, a tenant has its name for one, in any case."""
        return uid.lower() == self.id if self.spec.uid in (None, self.name) else uid == self.spec.uid

    def module_spec(self, site: Site) -> ModuleSpec:
        return self.spec.modules[site.module.name]

    def reveal(self, secret: str | SecretRef | None) -> str | None:
        return self.secrets[secret] if isinstance(secret, SecretRef) else secret

    def pem(self, ca_file: str | None) -> str | None:
        return self.secrets[SecretRef(file=ca_file)] if ca_file else None


@dataclass(frozen=True, slots=True)
class PlatformSecrets:
    keys: tuple[bytes, ...] = field(default=(), repr=False)
    store: StoreLocation = field(default_factory=lambda: StoreLocation("memory"))
    tokens: CredentialTable | None = None
    passwords: CredentialTable | None = None
    authorizer_ca: str | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True, weakref_slot=True, eq=False)
class Snapshot:
    settings: Settings
    auth_host: str
    cookies: CookieJar
    platform: RuleSet
    secrets: PlatformSecrets  # empty when loaded offline
    tenants: Mapping[str, Tenant]  # by id
    sites: Mapping[str, Site]  # by host
    unserved: frozenset[str]  # the names and hosts that are claimed, but not served
    problems: tuple[Problem, ...]  # warnings, and mistakes in Tenant resources
    statuses: Mapping[str, ResourceStatus]  # of the resources in a cluster, by origin
    origins: Mapping[str, tuple[str, int]]  # by id: a resource's file, and which document of it
    awaits_cluster: bool  # its tenants have not been listed yet
    abac: AbacLines
    # A cache remembers this number and not the snapshot, so that it keeps no old snapshot in memory.
    serial: int = field(default_factory=itertools.count().__next__)

    @property
    def mistakes(self) -> list[Problem]:
        return [problem for problem in self.problems if not problem.warning]

    def admitted(self, site: Site) -> list[Tenant]:
        """The tenants whose callers can get in there: the site's own, then those that a rule names."""
        names = (site.tenant, *site.guests(self.platform))
        return [self.tenants[name] for name in names if name in self.tenants]

    def site_of(self, tenant: Tenant, module: str) -> Site:
        """The site at the module's own host."""
        host = f"{module.lower()}.{tenant.id}.{self.settings.domain}"
        if site := self.sites.get(host):
            return site
        raise self.missing_site(host)[1]

    def tenant_at(self, host: str) -> Tenant | None:
        """The tenant to whose home page this host leads: TENANT.domain, unless it has another use."""
        name, _, domain = host.partition(".")
        tenant = self.tenants.get(name) if domain == self.settings.domain else None
        if not tenant or not tenant.spec.oidc or host in self.sites or host in self.unserved:
            return None
        is_taken = host == self.auth_host or host in self.settings.short_hosts or self.is_unmanaged(host)
        return None if is_taken else tenant

    def zone_of(self, host: str) -> str:
        """The tenant's name, if the host has the form MODULE.TENANT.domain."""
        labels = host.removesuffix(f".{self.settings.domain}").split(".")
        return labels[1] if host.endswith(f".{self.settings.domain}") and len(labels) == 2 else ""

    def missing_site(self, host: str) -> tuple[str, Refusal]:
        """Why a host is not served, and the tenant under whose name it is, if any."""
        if (zone := self.zone_of(host)) in self.tenants:
            detail = "This application is not enabled for this organisation."
            return zone, Refusal(Reason.MODULE_DISABLED, detail, got=host)
        return "", Refusal(Reason.UNKNOWN_HOST, "No application lives at this address.", got=host)

    def is_unmanaged(self, host: str) -> bool:
        """For a host that is not served. No wildcard opens a tenant that failed to load, and only one that
        names the tenant opens a module that it has not enabled."""
        patterns, zone = self.settings.unmanaged_hosts, self.zone_of(host)
        if zone in self.tenants:
            patterns = tuple(each for each in patterns if each.endswith(f".{zone}.{self.settings.domain}"))
        elif (zone and zone in self.unserved) or host in self.unserved or self.awaits_cluster:
            return host in patterns
        return hosts.matches_any(host, patterns)


def per_snapshot(build: Callable[[Snapshot], T]) -> Callable[[Snapshot], T]:
    """Keeps the result for as long as the snapshot lives, so the result must not refer to the snapshot."""
    results: WeakKeyDictionary[Snapshot, T] = WeakKeyDictionary()

    def find(snapshot: Snapshot) -> T:
        if snapshot not in results:
            results[snapshot] = build(snapshot)
        return results[snapshot]

    return find


@per_snapshot
def inviting_tenants(snapshot: Snapshot) -> dict[str, list[str]]:
    """For each home tenant, the tenants whose own rules invite its users."""
    inviting: dict[str, list[str]] = {}
    for name, tenant in snapshot.tenants.items():
        for home in {home for rule in tenant.rules.allow for home in rule.from_tenants}:
            inviting.setdefault(home, []).append(name)
    return inviting
