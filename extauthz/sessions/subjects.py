"""Finds the subject behind a token, with its key and every user id that it holds.

A subject is known by accounts: the values of `claims.subject` and of `sub`, at the tenant's issuer or a
former one. Any one of them leads to the subject's record, which then learns the others. So the record, and
the key under which it is stored, stay the same through renames and a change of issuer or claim.

A new user id and its subject's record are written in one step. 0.1.0 writes user ids alone, and an operator
can release one. The store counts both, and a record that was checked at another count is checked again.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace

from cachetools import TTLCache

from extauthz.common.sealing import digest
from extauthz.common.single_flight import SingleFlight
from extauthz.config.snapshot import Tenant
from extauthz.policy.callers import Caller, fold
from extauthz.policy.reasons import Reason, Refusal
from extauthz.policy.truth import Unknown
from extauthz.sessions.evidence import Evidence
from extauthz.sessions.record import subject_label
from extauthz.sessions.store import SignInStore, Swap
from extauthz.sessions.user_ids import UNNAMED_CLAIM, Account, Owner, SubjectRecord, owner_key

_ATTEMPTS = 5
_SCANNED_IDS = 100_000  # kept in memory, of all tenants together
_SCAN_SECONDS = 600
_IDS_BETWEEN_PAUSES = 1000

_NO_NAMES: frozenset[str] = frozenset()  # most cached callers share it

_NamesByAccount = dict[str, list[str]]


@dataclass(frozen=True, slots=True)
class Subject:
    key: str  # within its tenant, it names this person for good
    names: frozenset[str] = _NO_NAMES
    is_user: bool = True  # false for one that has never held a user id, such as a service account
    unknown_names: Unknown | None = None  # why there may be more than `names`

    def names_besides(self, caller: Caller) -> frozenset[str]:
        """A machine's id, such as bearer/gus, is none of the subject's names."""
        own = None if caller.kind else fold(caller.name)
        return frozenset(name for name in self.names if fold(name) != own) or _NO_NAMES


@dataclass(slots=True)
class _Lookup:
    """A subject's record as it should now be, and the stored records that it was worked out from."""

    key: str
    record: SubjectRecord
    stored: dict[str, str]
    owner: Owner | None  # of the name that was asked about
    user_count: int

    def subject(self, *more_names: str) -> Subject:
        # A subject whose user ids were all released keeps its record, and may still be blocked.
        is_user = bool(self.record.names) or self.key in self.stored
        return Subject(self.key, frozenset((*self.record.names, *more_names)), is_user)

    def swaps(self) -> list[Swap]:
        written = self.record.record()
        if self.stored.get(self.key) == written:
            return []
        before = SubjectRecord.parse(self.stored.get(self.key, "{}")).account_keys
        new_accounts = self.record.account_keys - before - self.stored.keys() - {self.key}
        link = SubjectRecord(link=self.key).record()
        return [
            Swap(self.key, self.stored.get(self.key), written),
            *(Swap(k, None, link) for k in new_accounts),
        ]


class Subjects:
    def __init__(self, store: SignInStore) -> None:
        self._store = store
        self._scanning: SingleFlight[_NamesByAccount] = SingleFlight()
        self._scans: TTLCache[str, tuple[int, _NamesByAccount]] = TTLCache(
            _SCANNED_IDS, _SCAN_SECONDS, getsizeof=lambda scan: min(1 + len(scan[1]), _SCANNED_IDS)
        )

    async def claim(self, tenant: Tenant, evidence: Evidence, name: str) -> Subject:
        """Gives the user id `name` to the subject, unless another holds it."""
        for _ in range(_ATTEMPTS):
            found = await self._look_up(tenant, evidence, name)
            _require_available(tenant, evidence, name, found)
            if found.owner:
                await self._update(tenant, found)
                return found.subject()
            subject = evidence.subject or evidence.at_login or ""
            record = Owner(name, evidence.issuers[0], subject, found.key).record()
            found.record.names = sorted({*found.record.names, name})
            swaps = found.swaps() or [Swap(found.key, found.stored[found.key], found.stored[found.key])]
            limit = tenant.spec.quota.users
            if await self._store.claim_user(tenant.realm, owner_key(name), record, limit, swaps) == record:
                if len(found.record.names) > 1:
                    await self._announce(tenant, found.record)
                return found.subject()
        raise Refusal(Reason.STORE_UNAVAILABLE, cause="the subject's record kept changing")

    async def check(self, tenant: Tenant, evidence: Evidence, name: str) -> Subject:
        """Answers as `claim` would, and changes nothing."""
        found = await self._look_up(tenant, evidence, name)
        _require_available(tenant, evidence, name, found)
        return found.subject(name)

    async def find(self, tenant: Tenant, evidence: Evidence, name: str | None) -> Subject:
        """Claims nothing. `name` counts as the subject's while it is free, since a login would take it."""
        found = await self._look_up(tenant, evidence, name)
        if found.record.names:
            await self._update(tenant, found)
        return found.subject(*([name] if name and not found.owner else []))

    async def settled_key(self, tenant: Tenant, evidence: Evidence) -> str | None:
        """The key that `find` gives for this evidence from now on. None if that could still change.

        The evidence's first account decides once it is stored, and a stored account never leads elsewhere.
        """
        first = [account.key for issuer in evidence.issuers for account in evidence.accounts(issuer)][:1]
        return next(iter(_homes(first, await self._read(tenant, first, {}))), None)

    async def accounts_of(self, tenant: Tenant, owner: Owner) -> list[Account]:
        stored = await self._read(tenant, [owner.account_key], {})
        stored = await self._read(tenant, _homes([owner.account_key], stored), stored)
        known = [each for record in stored.values() for each in SubjectRecord.parse(record).accounts]
        return [Account(owner.issuer, UNNAMED_CLAIM, owner.subject), *known]

    async def _read(self, tenant: Tenant, keys: list[str], stored: dict[str, str]) -> dict[str, str]:
        if missing := [key for key in keys if key not in stored]:
            return stored | (await self._store.holdings(tenant.realm, [], missing)).subjects
        return stored

    async def _look_up(self, tenant: Tenant, evidence: Evidence, name: str | None) -> _Lookup:
        keys = [account.key for issuer in evidence.issuers for account in evidence.accounts(issuer)]
        values = dict.fromkeys(filter(None, (evidence.subject, evidence.at_login, evidence.sub)))
        unnamed = [Account(issuer, UNNAMED_CLAIM, value) for issuer in evidence.issuers for value in values]
        user_keys = [owner_key(name)] if name else []
        held = await self._store.holdings(tenant.realm, user_keys, keys + [each.key for each in unnamed])
        owner = next(map(Owner.parse, held.users.values()), None)
        homes = _homes(keys, held.subjects)
        stored = await self._read(tenant, homes, held.subjects)

        # There are several records if somebody signed in at the new address before the old one was listed.
        records = [SubjectRecord.parse(stored[home]) for home in homes if home in stored] or [SubjectRecord()]
        accounts = [account for each in records for account in each.accounts]
        accounts += evidence.accounts_to_keep()
        record = replace(records[0], accounts=list(dict.fromkeys(accounts)))
        checked = f"{held.unindexed} {digest(evidence.claim, *evidence.issuers, size=6)}"
        if record.checked != checked or (owner and owner.account_key not in record.account_keys):
            scan = await self._scan(tenant, held.unindexed)
            free = [each for each in unnamed if set(_homes([each.key], stored)) <= set(homes)]
            likely = _adopt(record, evidence, owner, free, scan)
            names = {name for each in records for name in each.names}
            names.update(name for key in likely for name in scan.get(key, ()))
            record.names = await self._still_held(tenant, names | ({name} if name else set()), likely)
            record.checked = checked
        return _Lookup(next(iter(homes or keys), ""), record, stored, owner, held.user_count)

    async def _still_held(self, tenant: Tenant, names: set[str], account_keys: set[str]) -> list[str]:
        held = await self._store.holdings(tenant.realm, list(map(owner_key, names)), [])
        owners = map(Owner.parse, held.users.values())
        return sorted(owner.user for owner in owners if owner.account_key in account_keys)

    async def _scan(self, tenant: Tenant, unindexed: int) -> _NamesByAccount:
        """The user ids that 0.1.0 wrote. They lead only from name to subject, so all must be read."""

        async def scan() -> _NamesByAccount:
            found: _NamesByAccount = {}
            for number, record in enumerate((await self._store.users(tenant.realm)).values(), 1):
                if (owner := Owner.parse(record)).is_unindexed:
                    found.setdefault(owner.account_key, []).append(owner.user)
                if number % _IDS_BETWEEN_PAUSES == 0:
                    await asyncio.sleep(0)
            self._scans[tenant.realm] = unindexed, found
            return found

        count, known = self._scans.get(tenant.realm, (None, {}))
        return known if count == unindexed else await self._scanning.run((tenant.realm, unindexed), scan)

    async def _update(self, tenant: Tenant, found: _Lookup) -> None:
        """The answer is right without this write, so a full store refuses nobody."""
        if swaps := found.swaps():
            with suppress(Refusal):
                await self._store.swap_subjects(tenant.realm, swaps)

    async def _announce(self, tenant: Tenant, record: SubjectRecord) -> None:
        """Makes every replica read the subject's names again. A label is no session's id, so
        nothing ends. If this fails, the caches catch up within a minute."""
        with suppress(Refusal):
            labels = {subject_label(account.value) for account in record.accounts}
            await self._store.end_sessions(tenant.realm, list(labels))


def _homes(keys: list[str], stored: dict[str, str]) -> list[str]:
    """The keys of the subject records that these accounts lead to."""
    return list(dict.fromkeys(SubjectRecord.parse(stored[key]).link or key for key in keys if key in stored))


def _adopt(
    record: SubjectRecord, evidence: Evidence, owner: Owner | None, free: list[Account], scan: _NamesByAccount
) -> set[str]:
    """Adds the accounts under which 0.1.0 knew the subject. Returns the keys whose names a deny follows.

    One claim's value can equal somebody else's `sub`. So a match by `sub` alone is enough for a deny,
    but gives ownership only if the name matches too.
    """
    for account in free:
        has_name = owner is not None and owner.account_key == account.key
        has_subject = account.value in (evidence.subject, evidence.at_login) and account.key in scan
        if (has_name or has_subject) and account not in record.accounts:
            record.accounts.append(account)
    return record.account_keys | {account.key for account in free}


def _is_owner(evidence: Evidence, owner: Owner, record: SubjectRecord) -> bool:
    """`sub` carries a user id over a change of `claims.subject`, but never overrules that claim: a tenant
    may have chosen it because its provider gives a former user's `sub` to somebody else."""
    if owner.account_key not in record.account_keys:
        return False
    if evidence.claim == "sub" or evidence.subject in (None, evidence.sub, owner.subject):
        return True
    known = [each.value for each in record.accounts if each.claim == evidence.claim]
    known = [value for value in known if value != evidence.sub]
    return owner.subject not in known and evidence.subject == known[0]


def _require_available(tenant: Tenant, evidence: Evidence, name: str, found: _Lookup) -> None:
    if found.owner is None and found.user_count >= tenant.spec.quota.users:
        detail = "This organisation has reached its number of users."
        raise Refusal(Reason.QUOTA_EXCEEDED, detail, expected=f"quota.users: {tenant.spec.quota.users}")
    if found.owner and not _is_owner(evidence, found.owner, found.record):
        raise Refusal(
            Reason.USER_ID_CONFLICT,
            f"The user name “{name}” already belongs to another account.",
            expected=f"{found.owner.subject} at {found.owner.issuer}",
            got=f"{evidence.subject or evidence.at_login} at {evidence.issuers[0]}",
        )
