"""Finds people: by user id, by email address, or page by page."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass
from urllib.parse import quote

from extauthz.admin.accounts import Accounts, LatestClaims
from extauthz.admin.values import AdminError, NotFound
from extauthz.config.snapshot import Snapshot, Tenant
from extauthz.people.people import People
from extauthz.people.tables import UserRecord
from extauthz.policy.callers import NAME_CHARACTERS, fold
from extauthz.policy.claims import single
from extauthz.sessions.evidence import login_issuers
from extauthz.sessions.record import open_session, subject_label
from extauthz.sessions.user_ids import Account, Owner, SubjectRecord, owner_key

_BATCH = 100


@dataclass(frozen=True, slots=True)
class Person:
    home: Tenant
    subject: str
    held_name: str  # the user id under which they were found
    names: tuple[str, ...]
    record: UserRecord | None

    @property
    def name(self) -> str:
        return self.record.name if self.record else self.held_name

    @property
    def latest_claims(self) -> LatestClaims | None:
        if not (record := self.record) or record.claims is None:
            return None
        return LatestClaims(record.claims_at, record.claims, record.omitted, record.subject_at_login)


def checked_user(user: str) -> str:
    if not user.strip() or len(user) > 3 * NAME_CHARACTERS:
        raise AdminError(f"Give a user id or an email address, of at most {NAME_CHARACTERS} characters.")
    return user


class Directory:
    """Of one tenant's own users."""

    def __init__(self, people: People, snapshot: Snapshot, tenant: Tenant) -> None:
        self._people = people
        self._store = people.sessions.store
        self._keys = snapshot.secrets.keys
        self._tenant = tenant
        self.accounts = Accounts(people.sessions, snapshot, tenant)

    async def find(self, user: str) -> Person | None:
        """A user id wins over somebody else's email address."""
        if owners := await self.accounts.owners(checked_user(user)):
            return (await self.persons(owners))[0]
        found = await self._by_email(user)
        if len(found) > 1:
            raise AdminError(
                f"Several users have the address {user}: {', '.join(each.name for each in found)}."
            )
        return next(iter(found), None)

    async def get(self, user: str) -> Person:
        if person := await self.find(user):
            return person
        raise NotFound(f"Nobody has signed in to {self._tenant.name} as “{user}”.")

    async def only(self, user: str) -> Person:
        """For a grant or a block, which must not go to somebody who took a colleague's address as a name."""
        person = await self.get(user)
        for other in await self._by_email(user) if "@" in user else ():
            if other.subject != person.subject:
                ways = f"write {quote(user, safe='')}, or {other.name}"
                raise AdminError(f"“{user}” is one user's id and another's email address: {ways}.")
        return person

    async def latest_claims(self, user: str) -> LatestClaims | None:
        """From the user's record, a session or a refused login, whichever is the latest."""
        person = await self.find(user)
        recorded = person.latest_claims if person else None
        name = user if not person or await self.accounts.owners(user) else person.held_name
        return await self.accounts.latest_claims(name, recorded)

    async def _by_email(self, email: str) -> list[Person]:
        records = await self._people.records.subjects_with_email(self._keys, self._tenant, email)
        return await self.by_records(records)

    async def by_records(self, records: dict[str, UserRecord]) -> list[Person]:
        """Leaves out a subject whose user id was released."""
        found = await self.persons(await self.accounts.holders(each.name for each in records.values()))
        return [person for person in found if person.subject in records]

    async def names_held(self, person: Person) -> list[str]:
        """A subject's record can still list an id that was released since."""
        holders = await self.persons(await self.accounts.holders([person.held_name, *person.names]))
        return [each.held_name for each in holders if each.subject == person.subject]

    async def page(self, search: str, after: str, limit: int) -> tuple[list[Person], str | None, int]:
        """Also the cursor of the next page, and the number of user ids."""
        realm, text = self._tenant.realm, owner_key(search.strip())
        rows, total = await self._people.store.page_users(realm, text, after, limit + 1)
        found = await self.persons([Owner.parse(record) for _, record in rows[:limit]])
        # Somebody who was renamed is listed under today's id, unless only an earlier one matches the search.
        found = [
            each for each in found if fold(each.name) == fold(each.held_name) or text not in fold(each.name)
        ]
        if "@" in text and not after:
            found += [each for each in await self._by_email(text) if text not in fold(each.name)]
        unique = {each.subject: each for each in found}
        return list(unique.values()), rows[limit - 1][0] if len(rows) > limit else None, total

    async def everybody(self) -> AsyncIterator[Person]:
        after: str | None = ""
        while after is not None:
            found, after, _ = await self.page("", after, _BATCH)
            for person in found:
                yield person

    async def persons(self, owners: list[Owner]) -> list[Person]:
        realm, candidates = self._tenant.realm, [self._keys_of(owner) for owner in owners]
        stored = await self._subject_records([key for keys in candidates for key in keys])
        subjects = [
            next((stored[key].link or key for key in keys if key in stored), keys[-1]) for keys in candidates
        ]
        stored |= await self._subject_records([key for key in subjects if key not in stored])
        records = await self._people.records.members.many(self._keys, realm, subjects)
        unrecorded = {key: owner for key, owner in zip(subjects, owners, strict=True) if key not in records}
        seen = await asyncio.gather(*map(self._from_session, unrecorded.values()))
        records |= {key: record for key, record in zip(unrecorded, seen, strict=True) if record}
        names = {key: tuple(record.names) for key, record in stored.items()}
        return [
            Person(self._tenant, key, owner.user, names.get(key, ()), records.get(key))
            for key, owner in zip(subjects, owners, strict=True)
        ]

    def _keys_of(self, owner: Owner) -> list[str]:
        """A user whom only 0.1.0 has seen has no subject record yet. It will get the last of these keys."""
        issuers = login_issuers(self._tenant)
        if not owner.is_unindexed or owner.issuer not in issuers:
            return [owner.account_key]
        return [owner.account_key, Account(issuers[0], self._tenant.spec.claims.subject, owner.subject).key]

    async def _subject_records(self, keys: list[str]) -> dict[str, SubjectRecord]:
        held = (await self._store.holdings(self._tenant.realm, [], keys)).subjects if keys else {}
        return {key: SubjectRecord.parse(text) for key, text in held.items()}

    async def _from_session(self, owner: Owner) -> UserRecord | None:
        """What the newest session says of a user who has no record."""
        tenant = self._tenant
        for session_id in (await self._store.find_sessions(tenant.realm, subject_label(owner.subject)))[-1:]:
            stored = await self._store.session_by_id(tenant.realm, session_id)
            if session := open_session(self._keys, tenant.realm, stored):
                email = single(session.claims, tenant.spec.claims.email)
                seen = session.claims, session.omitted, session.subject, session.refreshed
                return UserRecord(session.user, tenant.id, email, *seen, session.created, session.created)
        return None
