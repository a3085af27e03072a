"""Blocking, unblocking and signing out."""

from dataclasses import replace

from extauthz.admin.scope import Scope
from extauthz.admin.values import AdminError, NotFound, checked_reason
from extauthz.people.tables import BLOCKS, Block
from extauthz.policy.callers import fold


class Blocks(Scope):
    async def blocks(self) -> list[Block]:
        """Newest first."""
        return sorted(filter(None, (await self._standing()).blocks.values()), key=lambda each: -each.created)

    async def block(self, user: str, reason: str = "") -> int:
        """Returns how many sessions and personal tokens ended."""
        reason, person, tenant = checked_reason(reason), await self._directory.only(user), self._tenant
        names = await self._directory.names_held(person)
        if not self._actor.is_operator and fold(self._actor.name) in map(fold, names):
            raise AdminError("You cannot block yourself.")
        block = Block(person.subject, person.name, names, reason, self._actor.name, self._people.clock())
        # The block comes first, so that no login slips in between.
        async with self._changing("user_blocked", person.name, reason):
            if not await self._people.standings.blocks.put(self._keys, tenant.realm, person.subject, block):
                raise AdminError(f"{tenant.name} has reached the limit of {BLOCKS.cap} blocks.")
            return await self.accounts.revoke(person.held_name, "user_blocked")

    async def unblock(self, user: str, reason: str = "") -> bool:
        """False if the user was not blocked."""
        reason, person = checked_reason(reason), await self._directory.find(user)
        name = person.name if person else user
        subjects = [
            subject
            for subject, block in (await self._standing()).blocks.items()
            if (person and subject == person.subject)
            or (block and fold(name) in map(fold, block.names if person else [block.user]))
        ]
        if not subjects and not person:
            raise NotFound(f"Nobody has signed in to {self._tenant.name} as “{user}”.")
        if subjects:
            async with self._changing("user_unblocked", name, reason):
                for subject in subjects:
                    await self._people.standings.blocks.delete(self._tenant.realm, subject)
        return bool(subjects)

    async def sign_out(self, user: str | None, reason: str = "") -> int:
        """Ends sessions and personal tokens, of everybody if `user` is None. Returns how many."""
        reason, person = checked_reason(reason), None if user is None else await self._directory.get(user)
        async with self._changing("sessions_revoked", person.name if person else "*", reason):
            return await self.accounts.revoke(person.held_name if person else None)

    def guest_advice(self, user: str) -> str | None:
        """For an operator who names a guest as the host's log does."""
        home, _, name = user.partition(":")
        is_guest = self._actor.is_operator and name and home.lower() in self._snapshot.tenants
        return f"for a guest, use --tenant {home} --user {name}" if is_guest else None

    async def release(self, user: str | None, reason: str = "") -> int:
        """Frees a user id, or all of them. Grants and blocks stay with the subject that held it."""
        reason, accounts, realm = checked_reason(reason), self.accounts, self._tenant.realm
        if not (owners := await accounts.owners(user)):
            return await accounts.release(user)
        names = {fold(owner.user) for owner in owners}
        holders = await self._directory.persons(owners) if user else []
        async with self._changing("user_released", owners[0].user if user else "*", reason):
            released = await accounts.release(user)
            for block in await self.blocks():
                if (kept := [name for name in block.names if fold(name) not in names]) != block.names:
                    trimmed = replace(block, names=kept)
                    await self._people.standings.blocks.put(self._keys, realm, block.subject, trimmed)
            for person in holders:
                if fold(person.name) in names:
                    await self._people.records.members.delete(realm, person.subject)
            return released
