"""All that an actor can see and do in one tenant. The commands, the console and the API call this."""

from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import asdict

from extauthz.admin.blocks import Blocks
from extauthz.admin.directory import Person, checked_user
from extauthz.admin.grants import Grants
from extauthz.admin.reports import Row, access_rows, audit_row
from extauthz.admin.rights import UNKNOWN, Guest, Rights
from extauthz.admin.values import PAGE_ITEMS, AdminError, NotFound, Page, Usage, User, Verdict, checked_limit
from extauthz.admin.verdicts import NEVER_SEEN, verdict
from extauthz.common.limits import URL_BYTES
from extauthz.people.tables import AuditEntry
from extauthz.policy.callers import fold

_AUDIT_PAGE = 200
_AUDIT_PAGES_SEARCHED = 25
_RIGHTS_PER_PAGE = 1500  # every check waits while a page is drawn


class Administration(Grants, Blocks):
    """Whoever makes one has checked that the actor may administer the tenant.

    A `user` is a user id or an email address. Bad input raises `AdminError`, and an outage `Refusal`.
    """

    def _rights(self) -> Rights:
        return Rights(self._people, self._snapshot, self._tenant)

    def _rows(self, limit: int) -> int:
        return min(checked_limit(limit), max(1, _RIGHTS_PER_PAGE // (len(self._tenant.spec.modules) or 1)))

    async def users(self, search: str = "", after: str = "", limit: int = 50) -> Page[User]:
        """The members whose id contains `search`, or whose email address it is, in the order of their ids."""
        if search.strip():
            checked_user(search)
        found, following, total = await self._directory.page(search, after, self._rows(limit))
        rights = self._rights()
        return Page([await rights.of(each) for each in found], following, None if search.strip() else total)

    async def guests(self, after: str = "", limit: int = 50) -> Page[User]:
        """Other tenants' users who have visited, or have a grant."""
        guests = {":".join(key): guest for key, guest in (await self._rights().guest_list()).items()}
        keys = sorted(key for key in guests if key > after)
        limit = self._rows(limit)
        found = [await self._rights().of_guest(guests[key], self._actor) for key in keys[:limit]]
        return Page(found, keys[limit - 1] if len(keys) > limit else None, len(guests))

    async def user(self, user: str, from_tenant: str | None = None) -> User:
        if self._is_own(from_tenant):
            return await self._rights().of(await self._directory.get(user))
        return await self._rights().of_guest(await self._guest(user, from_tenant), self._actor)

    def _is_own(self, from_tenant: str | None) -> bool:
        return not from_tenant or from_tenant.lower() == self._tenant.id

    async def _guest(self, user: str, from_tenant: str | None) -> Guest:
        if guest := (await self._rights().guest_list()).get(((from_tenant or "").lower(), fold(user))):
            return guest
        raise NotFound("No such guest has visited or has a grant.")

    async def access_rows(self) -> AsyncIterator[Row]:
        """One for each user and module: the members, and then the guests."""
        rights = self._rights()
        async for person in self._directory.everybody():
            for row in access_rows(await rights.of(person)):
                yield row
        for _, guest in sorted((await rights.guest_list()).items()):
            for row in access_rows(await rights.of_guest(guest, self._actor)):
                yield row

    async def why(
        self, user: str, module: str, *, path: str = "/", method: str = "GET", from_tenant: str | None = None
    ) -> Verdict:
        site = self._site(module)
        if not path.startswith("/") or len(path) > URL_BYTES:
            raise AdminError("A path starts with /, and has at most 8 KiB.")
        person: Person | None = None
        if self._is_own(from_tenant):
            latest, home = await self._directory.latest_claims(user), self._tenant
            if not latest:
                await self._directory.get(user)  # tells a wrong name from a user of whom nothing is known
        else:
            with suppress(NotFound):
                person = await self._rights().person_behind(await self._guest(user, from_tenant), self._actor)
            if not person:
                return Verdict(None, UNKNOWN, None, "This guest has not visited yet.", "", None)
            latest, home = person.latest_claims, person.home
        if not latest:
            return NEVER_SEEN
        return await verdict(self._people, self._snapshot, home, latest, site, method, path)

    async def audit(
        self, *, since: float = 0, after: str = "", limit: int = 100, subject: str | None = None
    ) -> Page[AuditEntry]:
        """Newest first. With `subject`, what that user did or had done to them. Such a page looks at
        a bounded part of the trail, so it can be short or empty and still have a next one."""
        trail, limit = self._people.audit, checked_limit(limit)
        await trail.backlog.flush(self._tenant.realm)
        if not subject:
            return Page(*await trail.page(self._keys, self._tenant, after, limit, since))
        found: list[AuditEntry] = []
        for _ in range(_AUDIT_PAGES_SEARCHED):
            entries, following = await trail.page(self._keys, self._tenant, after, _AUDIT_PAGE, since)
            found += (
                each for each in entries if fold(subject) in (fold(each.actor), fold(each.subject or ""))
            )
            if len(found) > limit:
                return Page(found[:limit], found[limit - 1].id)
            if following is None:
                break
            after = following
        return Page(found, following)

    async def audit_rows(self, seconds: float | None, subject: str | None) -> AsyncIterator[Row]:
        """The whole trail, or that of the last `seconds`. Newest first."""
        since = self.now() - seconds if seconds else 0
        after: str | None = ""
        while after is not None:
            page = await self.audit(since=since, after=after, limit=PAGE_ITEMS, subject=subject)
            for entry in page.items:
                yield audit_row(entry)
            after = page.next

    async def usage(self) -> list[Usage]:
        """The latest month first."""
        counters = await self._people.store.counters(self._tenant.realm)
        found = [Usage(name[:7], name[8:], users) for name, users in sorted(counters.items())]
        return sorted(found, key=lambda each: each.month, reverse=True)

    async def usage_rows(self) -> AsyncIterator[Row]:
        for usage in await self.usage():
            yield asdict(usage)
