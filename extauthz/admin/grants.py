"""Making, finding and removing grants, and the requests for access that lead to them."""

import re
from contextlib import suppress

from extauthz.admin.directory import Directory, Person, checked_user
from extauthz.admin.scope import Scope
from extauthz.admin.values import AccessRequest, AdminError, GrantView, NotFound, checked_reason
from extauthz.common.sealing import digest
from extauthz.common.text import rfc3339
from extauthz.config.snapshot import Tenant
from extauthz.people.tables import GRANTS, REQUEST_SECONDS, Grant, StoredRequest
from extauthz.policy.callers import Caller, fold
from extauthz.policy.http.hosts import LABEL
from extauthz.policy.reasons import Refusal

LONGEST_SECONDS = 3650 * 86400
_REQUESTS_FROM_GUESTS = 200  # so that guests cannot use up the members' room


def view_of(grant: Grant, tenant: Tenant) -> GrantView:
    home = None if grant.home == tenant.id else grant.home
    return GrantView(
        grant.id, grant.user, home, grant.module, grant.reason, grant.actor, grant.created, grant.until
    )


def _id(*parts: str) -> str:
    """It starts with a letter, so that a command line never takes it for an option."""
    return "g" + digest(*parts, size=12)


def _check_duration(seconds: float | None) -> None:
    if seconds is not None and not 0 < seconds <= LONGEST_SECONDS:
        raise AdminError("A grant lasts from a second to ten years, or has no end.")


class Grants(Scope):
    async def grants(self, user: str | None = None, from_tenant: str | None = None) -> list[GrantView]:
        """Those in force, newest first."""
        standing, now = await self._standing(), self._people.clock()
        found = [grant for grant in standing.grants.values() if now < grant.ends]
        home = (from_tenant or self._tenant.id).lower()
        if user is not None:
            is_own = home == self._tenant.id
            person = await self._find(home, user) if is_own or self._actor.is_operator else None
            found = [
                grant
                for grant in found
                if grant.home == home
                # A member's name may have passed to another subject, whose grants these are not.
                and (
                    (person and grant.subject == person.subject)
                    or (fold(grant.user) == fold(user) and not (is_own and person))
                )
            ]
        elif from_tenant:
            found = [grant for grant in found if grant.home == home]
        return [view_of(grant, self._tenant) for grant in sorted(found, key=lambda grant: -grant.created)]

    async def add_grant(
        self,
        user: str,
        module: str,
        reason: str,
        *,
        from_tenant: str | None = None,
        seconds: float | None = None,
    ) -> GrantView:
        """It replaces that user's earlier grant for the module."""
        module, reason = self._site(module).module.id, checked_reason(reason, required=True)
        _check_duration(seconds)
        home = (from_tenant or self._tenant.id).lower()
        if home == self._tenant.id:
            member = await self._directory.only(user)
            return await self._grant(home, member.name, member.subject, module, reason, seconds)
        if not re.fullmatch(LABEL, home):
            raise AdminError("An organisation's name has letters, digits and hyphens only.")
        if self._actor.is_operator and home not in self._snapshot.tenants:
            raise NotFound(f"There is no tenant {home}.")
        guest = await self._find(home, checked_user(user))
        return await self._grant(home, user, guest.subject if guest else None, module, reason, seconds)

    async def awaits_holder(self, grant_id: str) -> bool:
        """Whether a grant is to a guest who has never signed in. Only an operator is told."""
        grant = (await self._standing()).grants.get(grant_id)
        return self._actor.is_operator and grant is not None and grant.subject is None

    async def _find(self, home: str, user: str) -> Person | None:
        if (tenant := self._snapshot.tenants.get(home)) is None:
            return None
        try:
            return await Directory(self._people, self._snapshot, tenant).find(user)
        except AdminError:
            if tenant is self._tenant or self._actor.is_operator:
                raise
            return None  # that the text fits two of another tenant's users is not for this admin to know

    async def _grant(
        self, home: str, user: str, subject: str | None, module: str, reason: str, seconds: float | None
    ) -> GrantView:
        tenant, standings, now = self._tenant, self._people.standings, self._people.clock()
        home_tenant, until = self._snapshot.tenants.get(home), None if seconds is None else now + seconds
        # A guest's id is made of what the admin wrote, so that it tells them nothing.
        key = _id(tenant.realm, home, subject if subject and home == tenant.id else fold(user), module)
        realm = home_tenant.realm if home_tenant and subject else None
        grant = Grant(key, home, user, realm, subject, module, reason, self._actor.name, now, until)
        if home_tenant and home_tenant is not tenant:
            await standings.note_host(home_tenant, tenant)
        detail = "" if until is None else f"until {rfc3339(until)}"
        async with self._changing("grant_added", self._id_of(home, user), reason, detail, module=module):
            if not await standings.grants.put(self._keys, tenant.realm, key, grant, grant.ends - now):
                raise AdminError(f"{tenant.name} has reached the limit of {GRANTS.cap} grants.")
        return view_of(grant, tenant)

    async def remove_grant(self, grant_id: str, reason: str = "") -> GrantView:
        reason, grant = checked_reason(reason), (await self._standing()).grants.get(grant_id)
        if grant is None:
            raise NotFound("There is no such grant.")
        holder = self._id_of(grant.home, grant.user)
        async with self._changing("grant_removed", holder, reason, module=grant.module):
            await self._people.standings.grants.delete(self._tenant.realm, grant_id)
        return view_of(grant, self._tenant)

    async def request_access(self, caller: Caller, subject: str, module: str, reason: str) -> AccessRequest:
        """It replaces that subject's earlier request for the module."""
        module, reason = self._site(module).module.id, checked_reason(reason)
        tenant, home, now = self._tenant, self._snapshot.tenants[caller.tenant], self._people.clock()
        await self._people.standings.refuse_blocked(self._keys, home, subject, caller.name)
        key = _id("request", tenant.realm, home.realm, subject, module)
        request = StoredRequest(key, home.id, home.realm, subject, caller.name, module, reason, now)
        waiting = await self.requests() if home is not tenant else []
        others = [each for each in waiting if each.from_tenant and each.id != key]
        if len(others) >= _REQUESTS_FROM_GUESTS or not await self._keep(request):
            raise AdminError("Too many requests are waiting for an answer. Ask an administrator directly.")
        await self._audit("access_requested", caller.id_in(tenant.id), reason, module=module)
        return self._view(request)

    async def requests(self) -> list[AccessRequest]:
        """Those that wait for an answer, oldest first."""
        found = [each async for _, each in self._people.requests.all(self._keys, self._tenant.realm) if each]
        return [self._view(each) for each in sorted(found, key=lambda each: each.created)]

    async def approve(self, request_id: str, reason: str = "", *, seconds: float | None = None) -> GrantView:
        reason = checked_reason(reason)
        _check_duration(seconds)
        request = await self._take(request_id)
        try:
            home = self._snapshot.tenants.get(request.home)
            if not home or home.realm != request.home_realm:
                raise AdminError("This request can no longer be approved. Decline it.")
            module, why = self._site(request.module).module.id, reason or request.reason or "requested"
            grant = await self._grant(request.home, request.user, request.subject, module, why, seconds)
        except (AdminError, Refusal):
            with suppress(Refusal):
                await self._keep(request)
            raise
        await self._audit("request_approved", self._id_of(request.home, request.user), reason, module=module)
        return grant

    async def decline(self, request_id: str, reason: str = "") -> None:
        reason = checked_reason(reason)
        request = await self._take(request_id)
        asker = self._id_of(request.home, request.user)
        await self._audit("request_declined", asker, reason, module=request.module)

    async def _keep(self, request: StoredRequest) -> bool:
        realm = self._tenant.realm
        return await self._people.requests.put(self._keys, realm, request.id, request, REQUEST_SECONDS)

    async def _take(self, request_id: str) -> StoredRequest:
        """Of two admins who answer at once, one gets the request."""
        request = await self._people.requests.get(self._keys, self._tenant.realm, request_id)
        if not request or not await self._people.requests.delete(self._tenant.realm, request_id):
            raise NotFound("There is no such request. It may have been answered already.")
        return request

    def _view(self, request: StoredRequest) -> AccessRequest:
        home = None if request.home == self._tenant.id else request.home
        return AccessRequest(request.id, request.user, home, request.module, request.reason, request.created)
