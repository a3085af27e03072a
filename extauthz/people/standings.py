"""This process's copies of the tenants' grants and blocks.

A tenant's copy is read when a check first needs it. It is used without I/O for as long as the revocation
feed is trusted and has reported no change, exactly as a cached session is. After that, one read of a version
shows whether the copy is still right. A read that a report has overtaken serves those who already wait for
it, and nobody after them.

If the store cannot be read, a subject is refused with 503, since it may be blocked. A grant is then unknown,
which matters only to somebody whom nothing else admits. A machine is no subject, and goes on as before.
So does a service account of the tenant's own provider, if this process has seen that it holds no user id.
"""

import logging
import math
from collections import Counter
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from cachetools import LRUCache

from extauthz.common.clock import Clock
from extauthz.common.sealing import Keys
from extauthz.common.single_flight import SingleFlight
from extauthz.config.snapshot import Tenant
from extauthz.people.sealed import SealedTable
from extauthz.people.standing import Standing
from extauthz.people.store import STANDING_CHANGED, TableStore, Write
from extauthz.people.tables import BLOCKS, GRANTS, HOSTS, Block, Grant
from extauthz.policy.access import GrantRules
from extauthz.policy.callers import Caller
from extauthz.policy.reasons import Refusal
from extauthz.policy.rules import Rule
from extauthz.policy.truth import Unknown
from extauthz.sessions.cache import REREAD_SECONDS, SessionCache
from extauthz.sessions.subjects import Subject
from extauthz.telemetry.logs import log
from extauthz.traffic.visit import Visit

_NON_USERS = 20_000


def as_rules(grants: list[Grant], module: str) -> tuple[Rule, ...]:
    return tuple(Rule(grant.label, until=grant.ends) for grant in grants if grant.module == module)


class Standings:
    def __init__(self, store: TableStore, cache: SessionCache, clock: Clock) -> None:
        self._store = store
        self._cache = cache
        self._clock = clock
        self.grants = SealedTable(store, GRANTS, Grant)
        self.blocks = SealedTable(store, BLOCKS, Block)
        self._copies: dict[str, Standing] = {}  # by realm
        self._reports: Counter[str] = Counter()
        self._resets = 0
        self._failures: dict[str, Refusal] = {}  # of the realms whose latest read failed
        self._reading: SingleFlight[Standing] = SingleFlight()
        # For each subject that held no user id: how many reports its realm had had by then.
        self._non_users: LRUCache[tuple[str, str], int] = LRUCache(_NON_USERS)
        cache.followers.append(self)

    def session_ended(self, realm: str, session_id: str) -> None:
        if session_id == STANDING_CHANGED:
            self.changed(realm)

    def changed(self, realm: str) -> None:
        self._reports[realm] += 1
        if copy := self._copies.get(realm):
            copy.is_current = False

    def feed_reset(self, shard: str = "") -> None:
        self._resets += 1
        for copy in self._copies.values():
            copy.is_current &= copy.shard != shard

    def hold(self, copies: tuple[Standing, ...]) -> bool:
        """Whether what was worked out from these copies is still right."""
        for copy in copies:  # noqa: SIM110 (a generator costs more than the test)
            if not (copy.is_current and self._cache.trusts(copy.shard)):
                return False
        return True

    async def of(self, keys: Keys, tenant: Tenant, *, patient: bool = True) -> Standing:
        """Unless `patient`, a store that has just failed is tried again only in the background."""
        realm = tenant.realm
        copy = self._copies.get(realm)
        if (
            copy
            and self.hold((copy,))
            and copy.keys == keys
            and self._clock() < copy.read_at + REREAD_SECONDS
        ):
            return copy
        heard = self._resets, self._reports[realm]
        read = partial(self._read, keys, tenant, heard)
        if not patient and realm in self._failures:
            self._reading.start((realm, heard, tuple(keys)), read)
            raise self._failures[realm].again()
        try:
            return await self._reading.run((realm, heard, tuple(keys)), read)
        except Refusal as refusal:
            raise refusal.again() from None  # all who waited share the one that was raised

    async def _read(self, keys: Keys, tenant: Tenant, heard: tuple[int, int]) -> Standing:
        realm = tenant.realm
        try:
            version, copy = await self._store.standing_version(realm), self._copies.get(realm)
            if not copy or (copy.version, copy.keys) != (version, keys):
                copy = await self._load(keys, tenant, version)
        except Refusal as refusal:
            self._failures[realm] = refusal.again()
            raise
        self._failures.pop(realm, None)
        if heard == (self._resets, self._reports[realm]):
            self._copies.get(realm, copy).is_current = False
            copy.is_current, copy.read_at, copy.shard = True, self._clock(), self._cache.shard_of(realm)
            self._copies[realm] = copy
        return copy

    async def _load(self, keys: Keys, tenant: Tenant, version: bytes | None) -> Standing:
        if version is None:
            return Standing(None, keys, (), {})
        grants = [grant async for _, grant in self.grants.all(keys, tenant.realm)]
        blocks = {subject: block async for subject, block in self.blocks.all(keys, tenant.realm)}
        if unreadable := grants.count(None):
            problem = f"keys: no key opens {unreadable} grant(s) of {tenant.name}, so they admit nobody"
            log("configuration", logging.WARNING, problem=problem)
        return Standing(version, keys, filter(None, grants), blocks)

    async def refuse_blocked(self, keys: Keys, home: Tenant, subject: str, name: str | None = None) -> None:
        (await self.of(keys, home)).refuse_blocked(subject, name)

    async def refuse_blocked_login(self, keys: Keys, home: Tenant, subject: str, name: str) -> None:
        """A login can afford to ask the store, which also finds a change that nothing announced."""
        if copy := self._copies.get(home.realm):
            copy.read_at = -math.inf
        await self.refuse_blocked(keys, home, subject, name)

    async def subject_of_token(
        self, home: Tenant, claimed: str, look_up: Awaitable[Subject]
    ) -> Subject | None:
        """`claimed` is the token's name for its subject. None if the store is down and no block applies."""
        reports = self._reports[home.realm]
        try:
            subject = await look_up
        except Refusal:
            if self._is_non_user(home, claimed):
                return None
            raise
        for name in (claimed, subject.key):
            if subject.is_user:
                self._non_users.pop((home.realm, name), None)
            else:
                self._non_users[home.realm, name] = reports
        return subject

    def _is_non_user(self, home: Tenant, name: str) -> bool:
        """Only a user can be blocked. A report since then may be of a block that followed a first login."""
        return self._non_users.get((home.realm, name)) == self._reports[home.realm]

    async def judge(
        self, visit: Visit, caller: Caller, subject: str | None
    ) -> tuple[GrantRules, tuple[Standing, ...]]:
        """Refuses a blocked caller. Returns the caller's grants on the site, and the copies that say so."""
        keys, tenants = visit.snapshot.secrets.keys, visit.snapshot.tenants
        if (home := tenants.get(caller.tenant)) is None or (subject is None and caller.kind):
            return (), ()
        if subject is None or (caller.kind and self._is_non_user(home, subject)):
            last_known = await self._last_known(keys, home)
            last_known.refuse_blocked(subject, None if caller.kind else caller.name)
            return (), (last_known,)
        at_home = await self.of(keys, home)
        at_home.refuse_blocked(subject, None if caller.kind else caller.name)
        if caller.kind:  # bearer/alice is not the user alice, to whom the grant was made
            return (), (at_home,)
        host = tenants[visit.tenant]
        try:
            at_host = at_home if host is home else await self.of(keys, host, patient=False)
        except Refusal as refusal:
            return Unknown(refusal.again()), (Standing(None, keys, (), {}),)
        grants = at_host.grants_of(home, subject, caller.name, visit.now)
        for grant in grants:
            if visit.trace and grant.module == visit.module:
                visit.trace.note("grant", f"{grant.label}, by {grant.actor}: {grant.reason}")
            if grant.subject is None and not visit.trace:
                with suppress(Refusal):  # the next visit tries again
                    await self._bind(keys, host, home, grant, subject)
        rules = as_rules(grants, visit.module) if grants else ()
        return rules, (at_home,) if host is home else (at_home, at_host)

    async def _last_known(self, keys: Keys, tenant: Tenant) -> Standing:
        try:
            return await self.of(keys, tenant, patient=False)
        except Refusal:
            return self._copies.get(tenant.realm) or Standing(None, keys, (), {})

    async def _bind(self, keys: Keys, host: Tenant, home: Tenant, grant: Grant, subject: str) -> None:
        await self.note_host(home, host)
        row = (await self._store.read_rows(host.realm, GRANTS, [grant.id])).get(grant.id)
        if self.grants.open(keys, host.realm, grant.id, row) == grant:
            bound = replace(grant, home_realm=home.realm, subject=subject)
            sealed = self.grants.seal(keys, host.realm, grant.id, bound)
            await self._store.write_rows(host.realm, GRANTS, [Write(grant.id, sealed, None, row)])

    async def note_host(self, home: Tenant, host: Tenant) -> None:
        """Lets the home page find a guest's grants without asking every tenant."""
        await self._store.write_rows(home.realm, HOSTS, [Write(host.id, b"1")])

    async def note_guests(self, visit: Visit, host: str | None = None) -> None:
        """Tells the visit whose users have grants on its site, or on the site of that host."""
        snapshot = visit.snapshot
        if site := snapshot.sites.get(host) if host else visit.site:
            try:
                standing = await self.of(snapshot.secrets.keys, snapshot.tenants[site.tenant], patient=False)
                visit.granted_homes = standing.homes(site.module.id, self._clock())
            except Refusal as refusal:
                visit.granted_homes = Unknown(refusal.again())
