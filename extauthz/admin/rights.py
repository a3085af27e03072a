"""Users by modules, with where each right comes from."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from extauthz.admin.directory import Directory, Person
from extauthz.admin.grants import view_of
from extauthz.admin.values import Actor, Right, User
from extauthz.authenticators.stored_sessions import with_history
from extauthz.config.snapshot import Snapshot, Tenant
from extauthz.people.openings import Opening, own_sites
from extauthz.people.people import People
from extauthz.people.standing import Standing
from extauthz.people.tables import Grant, UserRecord
from extauthz.policy.callers import Caller, caller_from_claims, fold
from extauthz.policy.reasons import Reason, Refusal
from extauthz.sessions.subjects import Subject

UNKNOWN = "unknown"


@dataclass(slots=True)
class Guest:
    home: str
    name: str
    subject: str | None
    visits: UserRecord | None
    grants: list[Grant] = field(default_factory=list)


class Rights:
    """On one tenant's modules."""

    def __init__(self, people: People, snapshot: Snapshot, tenant: Tenant) -> None:
        self._people = people
        self._snapshot = snapshot
        self._keys = snapshot.secrets.keys
        self._tenant = tenant
        self._sites = own_sites(tenant.sites)
        self._standings: dict[str, Standing] = {}

    async def _standing(self, tenant: Tenant) -> Standing:
        """A command follows no feed, and would otherwise ask the store again for each user."""
        if tenant.realm not in self._standings:
            self._standings[tenant.realm] = await self._people.standings.of(self._keys, tenant)
        return self._standings[tenant.realm]

    async def of(self, person: Person, last_use: dict[str, float] | None = None) -> User:
        """A guest's row has nothing of their own tenant's record but the name."""
        now, home = self._people.clock(), person.home
        grants = (await self._standing(self._tenant)).grants_of(home, person.subject, person.name, now)
        blocked = (await self._standing(home)).is_blocked(person.subject, person.name)
        record = person.record or UserRecord(person.name, home.id)
        caller, same_everywhere = None, Opening(None, UNKNOWN)
        try:
            caller = _caller(person)
        except Refusal as refusal:
            same_everywhere = Opening(False, refusal.reason.value)
        ways = [Opening(False, Reason.USER_BLOCKED.value) if blocked else same_everywhere] * len(self._sites)
        if caller and not blocked:
            judge = partial(self._people.openings.to, self._snapshot)
            ways = [await judge(site, caller, grants, now) for site in self._sites]
        await asyncio.sleep(0)
        if home.id != self._tenant.id:
            return User(person.name, home.id, self._row(ways, grants, last_use), blocked)
        return User(
            person.name,
            None,
            self._row(ways, grants, record.last_use),
            blocked,
            record.email,
            tuple(name for name in person.names if fold(name) != fold(person.name)),
            tuple(sorted(caller.groups)) if caller else (),
            record.first_login,
            record.last_login,
        )

    def _row(
        self, ways: Sequence[Opening], grants: list[Grant], last_use: dict[str, float] | None
    ) -> tuple[Right, ...]:
        views, used = {each.module: view_of(each, self._tenant) for each in grants}, last_use or {}
        modules = (site.module.id for site in self._sites)
        return tuple(
            Right(
                module, way.allowed, way.source, way.detail, way.partial, views.get(module), used.get(module)
            )
            for module, way in zip(modules, ways, strict=True)
        )

    async def guest_list(self) -> dict[tuple[str, str], Guest]:
        """Those who have visited or have a grant, by their tenant and folded name."""
        guests: dict[tuple[str, str], Guest] = {}
        by_key: dict[str, Guest] = {}
        async for key, record in self._people.records.guests.all(self._keys, self._tenant.realm):
            if record:
                guest = by_key[key] = Guest(record.home, record.name, key.partition(":")[2], record)
                guests[record.home, fold(record.name)] = guest
        standing, now = await self._standing(self._tenant), self._people.clock()
        for grant in standing.grants.values():
            if grant.home != self._tenant.id and now < grant.ends:
                guest = by_key.get(f"{grant.home}:{grant.subject}") or guests.setdefault(
                    (grant.home, fold(grant.user)), Guest(grant.home, grant.user, grant.subject, None)
                )
                guest.grants.append(grant)
        return guests

    async def person_behind(self, guest: Guest, actor: Actor) -> Person | None:
        """Until a guest has visited, a tenant's admin must not learn whether they exist."""
        home = self._snapshot.tenants.get(guest.home)
        if not (home and guest.subject and (guest.visits or actor.is_operator)):
            return None
        records = await self._people.records.members.many(self._keys, home.realm, [guest.subject])
        return next(iter(await Directory(self._people, self._snapshot, home).by_records(records)), None)

    async def of_guest(self, guest: Guest, actor: Actor) -> User:
        last_use = guest.visits.last_use if guest.visits else None
        if person := await self.person_behind(guest, actor):
            return await self.of(person, last_use)
        row = self._row([Opening(None, UNKNOWN)] * len(self._sites), guest.grants, last_use)
        return User(guest.name, guest.home, row)


def _caller(person: Person) -> Caller | None:
    record, home = person.record, person.home
    if not record or record.claims is None:
        return None
    caller = caller_from_claims(record.claims, home.spec.claims, home.id, home.claim_value)
    return with_history(caller, home, Subject(person.subject, frozenset(person.names)), record.omitted)
