"""The package's parts together, and the questions that need several of them."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from extauthz.common.sealing import Keys
from extauthz.config.snapshot import Snapshot, Tenant, inviting_tenants
from extauthz.keystone.lookups import KeystoneLookups
from extauthz.people.audit import LOGIN, AuditTrail
from extauthz.people.openings import Openings, own_sites
from extauthz.people.records import UserRecords
from extauthz.people.sealed import SealedTable
from extauthz.people.standings import Standings
from extauthz.people.store import TableStore
from extauthz.people.tables import HOSTS, REQUESTS, Grant, StoredRequest
from extauthz.policy.admins import may_administer
from extauthz.policy.callers import Caller
from extauthz.policy.http.headers import DOMAIN_ROLE
from extauthz.policy.reasons import Refusal
from extauthz.policy.rules import Roles
from extauthz.policy.sites import Site, suspended
from extauthz.policy.truth import Unknown
from extauthz.sessions.record import Session
from extauthz.sessions.repository import Sessions
from extauthz.traffic.visit import Visit

OTHER_TENANTS_SHOWN = 50
_HOSTS_TRIED = 500


@dataclass(frozen=True, slots=True)
class Application:
    tenant: Tenant
    site: Site
    source: str  # permission, membership, rule or grant
    is_guest: bool


class People:
    def __init__(self, store: TableStore, sessions: Sessions, keystone: KeystoneLookups) -> None:
        self.store = store
        self.sessions = sessions
        self.keystone = keystone
        self.clock = sessions.clock
        self.standings = Standings(store, sessions.cache, self.clock)
        self.openings = Openings(keystone)
        self.records = UserRecords(store)
        self.audit = AuditTrail(store, self.clock)
        self.requests = SealedTable(store, REQUESTS, StoredRequest)
        sessions.revoked_by_provider = self._note_revocation

    def _note_revocation(self, keys: Keys, tenant: Tenant, user: str | None, cause: str) -> None:
        self.audit.record(keys, tenant, "sessions_ended", actor="provider", subject=user, reason=cause)

    def note_login(
        self, snapshot: Snapshot, home: Tenant, caller: Caller, subject: str, session: Session
    ) -> None:
        self.records.note_claims(snapshot, home, subject, caller, session)
        self.audit.record(snapshot.secrets.keys, home, LOGIN, actor=caller.name, subject=caller.name)

    def note_allowed(
        self, visit: Visit, caller: Caller, subject: str | None, session: Session | None, rule: str
    ) -> None:
        keys, tenants = visit.snapshot.secrets.keys, visit.snapshot.tenants
        host = tenants[visit.tenant]
        if subject and not caller.kind:
            self.records.note_use(
                keys, host, tenants[caller.tenant], subject, caller.name, visit.module, visit.now
            )
        if caller.tenant != host.id:
            session_id = session.id if session else ""
            self.audit.visit(keys, host, caller.id_in(host.id), visit.module, rule, session_id)

    async def administers(
        self, snapshot: Snapshot, tenant: Tenant, caller: Caller, subject: str | None
    ) -> bool:
        """Refuses a caller who is blocked, or whose own tenant is suspended."""
        if home := snapshot.tenants.get(caller.tenant):
            if home.spec.state == "suspended":
                raise suspended()
            standing = await self.standings.of(snapshot.secrets.keys, home)
            standing.refuse_blocked(subject, None if caller.kind else caller.name)
        roles: Roles = frozenset()
        if tenant.sites and (tenant.rules.admins or snapshot.platform.admins):
            roles, _ = await self.keystone.roles(snapshot, tenant.sites[0], caller, None)
        if not isinstance(roles, Unknown):  # a project belongs to one module, and the domain to the tenant
            roles = frozenset(role for role in roles if role.startswith(DOMAIN_ROLE))
        return may_administer(tenant.id, tenant.rules, snapshot.platform, caller, roles, self.clock())

    async def applications(self, snapshot: Snapshot, caller: Caller, subject: str) -> list[Application]:
        """Those of the caller's own tenant first. Refuses a caller who is blocked."""
        home = snapshot.tenants[caller.tenant]
        await self.standings.refuse_blocked(snapshot.secrets.keys, home, subject, caller.name)
        granting = [host for host, _ in await self.store.page_rows(home.realm, HOSTS, "", _HOSTS_TRIED)]
        found, shown = await self._open_to(snapshot, home, caller, subject, has_grants=True), 0
        hosts = dict.fromkeys((*granting, *self._hosts_by_rule(snapshot, caller)))
        for name in islice((each for each in hosts if each != home.id), _HOSTS_TRIED):
            if (host := snapshot.tenants.get(name)) and shown < OTHER_TENANTS_SHOWN:
                more = await self._open_to(snapshot, host, caller, subject, has_grants=name in granting)
                found, shown = found + more, shown + bool(more)
                await asyncio.sleep(0)
        return found

    async def _open_to(
        self, snapshot: Snapshot, host: Tenant, caller: Caller, subject: str, *, has_grants: bool
    ) -> list[Application]:
        now, home, found = self.clock(), snapshot.tenants[caller.tenant], []
        grants: list[Grant] = []
        if has_grants:
            with suppress(Refusal):  # one host's shard that is down does not take the whole page with it
                standing = await self.standings.of(snapshot.secrets.keys, host, patient=False)
                grants = standing.grants_of(home, subject, caller.name, now)
        for site in own_sites(host.sites):
            if (way := await self.openings.to(snapshot, site, caller, grants, now)).allowed:
                found.append(Application(host, site, way.source, host is not home))
        return found

    def _hosts_by_rule(self, snapshot: Snapshot, caller: Caller) -> list[str]:
        hosts = inviting_tenants(snapshot).get(caller.tenant, [])[:_HOSTS_TRIED]
        for rule in snapshot.platform.allow:
            if caller.tenant in rule.from_tenants:
                hosts += islice(sorted(rule.tenants) or snapshot.tenants, _HOSTS_TRIED)
        return hosts

    async def reseal(self, keys: Keys, tenant: Tenant) -> int:
        tables: list[SealedTable[Any]] = [self.standings.grants, self.standings.blocks, self.requests]
        tables += [self.records.members, self.records.guests, self.audit.changes, self.audit.visits]
        return sum([await table.reseal(keys, tenant.realm) for table in tables])

    async def flush(self) -> None:
        """Waits for what this process has noted to reach the store."""
        await asyncio.gather(self.records.backlog.flush(), self.audit.backlog.flush())

    async def close(self) -> None:
        await asyncio.gather(self.records.backlog.close(), self.audit.backlog.close())
