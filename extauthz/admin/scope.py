"""One actor at work in one tenant: what all of the admin layer's operations share."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from extauthz.admin.directory import Directory
from extauthz.admin.values import Actor, NotFound
from extauthz.config.problems import did_you_mean
from extauthz.config.snapshot import Snapshot, Tenant
from extauthz.people.people import People
from extauthz.people.standing import Standing
from extauthz.policy.reasons import Refusal
from extauthz.policy.sites import Site


class Scope:
    def __init__(self, people: People, snapshot: Snapshot, tenant: Tenant, actor: Actor) -> None:
        self._people = people
        self._snapshot = snapshot
        self._keys = snapshot.secrets.keys
        self._tenant = tenant
        self._actor = actor
        self._directory = Directory(people, snapshot, tenant)
        self.accounts = self._directory.accounts

    def now(self) -> float:
        return self._people.clock()

    def _site(self, module: str) -> Site:
        for site in self._tenant.sites:
            if site.module.id == module.lower():
                return site
        hint = did_you_mean(module[:100], self._tenant.spec.modules)
        raise NotFound(f"{self._tenant.name} has no module {module[:100]}{hint}")

    def _id_of(self, home: str, user: str) -> str:
        return user if home == self._tenant.id else f"{home}:{user}"

    async def _standing(self) -> Standing:
        return await self._people.standings.of(self._keys, self._tenant)

    async def _audit(self, action: str, subject: str | None, reason: str, **about: str) -> None:
        """`about` can have a `module` and a `detail`."""
        trail, actor = self._people.audit, self._actor.name
        trail.record(self._keys, self._tenant, action, actor=actor, subject=subject, reason=reason, **about)
        await trail.backlog.flush(self._tenant.realm)

    @asynccontextmanager
    async def _changing(
        self, action: str, subject: str | None, reason: str, detail: str = "", **about: str
    ) -> AsyncIterator[None]:
        """Audits a change, also one that the store did not confirm, since it may have been made."""
        try:
            yield
        except Refusal:
            doubt = f"not confirmed by the store {detail}".strip()
            await self._audit(action, subject, reason, detail=doubt, **about)
            raise
        finally:
            # The feed may report the change only after this admin's next page.
            self._people.standings.changed(self._tenant.realm)
        await self._audit(action, subject, reason, detail=detail, **about)
