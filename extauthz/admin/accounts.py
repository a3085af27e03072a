"""What an operator can see and do about a tenant's users and sessions."""

import asyncio
import shlex
from collections.abc import AsyncIterator, Iterable
from typing import NamedTuple
from urllib.parse import quote, unquote

from extauthz.admin.values import AdminError
from extauthz.config.snapshot import Snapshot, Tenant
from extauthz.login.refused import refused_login
from extauthz.policy.claims import Claims, single
from extauthz.policy.reasons import Reason, Refusal
from extauthz.sessions.evidence import Evidence
from extauthz.sessions.lock import session_lock
from extauthz.sessions.record import (
    Session,
    limits_of,
    open_session,
    seal_session,
    subject_label,
    token_label,
)
from extauthz.sessions.repository import Sessions
from extauthz.sessions.user_ids import Owner, owner_key


class AmbiguousUser(AdminError):
    """The text is one user's name, and another's as X-User-Id has it."""

    def __init__(self, written: str, owners: list[Owner]) -> None:
        choices = (
            f"for “{each.user}” (subject {each.subject}) write {_spelling(each.user)}" for each in owners
        )
        super().__init__(f"“{written}” can mean two users: {'; '.join(choices)}")


def _spelling(name: str) -> str:
    """A spelling that only this user has."""
    return shlex.quote(quote(name, safe="") if "%" in name else name)


class LatestClaims(NamedTuple):
    time: float
    claims: Claims
    omitted: Claims
    subject_at_login: str | None


class Accounts:
    """Where a method takes a user, None means all of the tenant's."""

    def __init__(self, sessions: Sessions, snapshot: Snapshot, tenant: Tenant) -> None:
        self._sessions = sessions
        self._store = sessions.store
        self.snapshot = snapshot
        self._keys = snapshot.secrets.keys
        self._tenant = tenant
        self._realm = tenant.realm

    async def owners(self, user: str | None) -> list[Owner]:
        if user is None:
            records = (await self._store.users(self._realm)).values()
            return sorted(map(Owner.parse, records), key=lambda owner: owner.user)
        # The operator may give the name as plain text, or percent-encoded as in X-User-Id.
        if len(owners := await self.holders([user, unquote(user)])) > 1:
            raise AmbiguousUser(user, owners)
        return owners

    async def holders(self, names: Iterable[str]) -> list[Owner]:
        """Takes names as they are stored. `owners` would also decode one, and might find a second user."""
        reads = (self._store.user(self._realm, key) for key in dict.fromkeys(map(owner_key, names)))
        return [Owner.parse(record) for record in await asyncio.gather(*reads) if record]

    async def _session_ids(self, owners: list[Owner] | None) -> list[str]:
        """Sessions from before and after a change of `claims.subject` have different labels."""
        if owners is None:
            return await self._store.find_sessions(self._realm)
        subjects = self._sessions.subjects
        accounts = [each for owner in owners for each in await subjects.accounts_of(self._tenant, owner)]
        values = dict.fromkeys(account.value for account in accounts)
        labels = (label(value) for value in values for label in (subject_label, token_label))
        found = [await self._store.find_sessions(self._realm, label) for label in labels]
        return list(dict.fromkeys(session_id for ids in found for session_id in ids))

    async def sessions(self, user: str | None) -> AsyncIterator[tuple[Session, float, float]]:
        """Each live session, when it was last used, and when it ends if it is not used again."""
        for session_id in await self._session_ids(None if user is None else await self.owners(user)):
            stored = await self._store.session_by_id(self._realm, session_id)
            session = open_session(self._keys, self._realm, stored)
            if stored and session:
                limits = limits_of(self._tenant, session)
                end = min(session.ends_at(limits), stored.last_seen + limits.idle_timeout)
                if self._sessions.clock() < end:
                    yield session, stored.last_seen, end

    async def revoke(self, name: str | None, cause: str = "revoked") -> int:
        """Takes `name` as it is stored."""
        return await self._end(None if name is None else await self.holders([name]), cause, name)

    async def _end(self, owners: list[Owner] | None, cause: str, name: str | None) -> int:
        return await self._sessions.end(self._tenant, await self._session_ids(owners), cause, name)

    async def release(self, user: str | None) -> int:
        """Ends the holder's sessions too, or two subjects would share the id."""
        owners = await self.owners(user)
        whose, name = None if user is None else owners, owners[0].user if user and owners else user
        await self._end(whose, "user_released", name)
        released = await self._store.release_users(self._realm, [owner_key(owner.user) for owner in owners])
        # A login may have finished between the revocation and the release, so sessions are ended again.
        await self._end(whose, "user_released", name)
        return released

    async def latest_claims(self, user: str, recorded: LatestClaims | None = None) -> LatestClaims | None:
        """From the user's latest session or refused login, unless `recorded` is later.

        A namesake's refused login counts only if there is nothing else, or if `user` is spelt as only the
        namesake spells it.
        """
        seen = [
            LatestClaims(session.refreshed, session.claims, session.omitted, session.subject)
            async for session, *_ in self.sessions(user)
        ]
        seen += filter(None, [recorded])
        name = next((owner.user for owner in await self.owners(user)), user)  # as its holder spells it
        refused = await refused_login(self._sessions, self.snapshot, self._tenant, name)
        spelling = refused and single(refused[1], self._tenant.spec.claims.user)
        if refused and (not seen or user == spelling != name or await self._holds(name, refused[1])):
            seen.append(LatestClaims(*refused, {}, None))
        return max(seen, key=lambda each: each.time, default=None)

    async def _holds(self, name: str, claims: Claims) -> bool:
        try:
            await self._sessions.subjects.check(self._tenant, Evidence.of(self._tenant, claims), name)
        except Refusal as refusal:
            if refusal.reason is not Reason.USER_ID_CONFLICT:
                raise
            return False
        return True

    async def reseal(self) -> int:
        """Moves every session to the first key, so that the others can be retired."""
        moved = 0
        for session_id in await self._session_ids(None):
            if not await self._under_older_key(session_id):
                continue
            # A refresh in flight may write with the key that was first when it began.
            async with session_lock(self._store, self._realm, session_id):
                while session := await self._under_older_key(session_id):
                    sealed = seal_session(self._keys, self._realm, session)
                    if await self._store.replace_session(self._realm, session_id, sealed, session.revision):
                        moved += 1
        return moved

    async def _under_older_key(self, session_id: str) -> Session | None:
        stored = await self._store.session_by_id(self._realm, session_id)
        if open_session(self._keys[:1], self._realm, stored):
            return None
        return open_session(self._keys[1:], self._realm, stored)
