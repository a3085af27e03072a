"""User records: a subject's name, last claims, logins and last use of each module.

A check only notes what it saw. The notes are merged into the records in the background, and a record is
written only if no other replica has changed it since it was read. The counters of active users move in the
same step, so each user counts once a month.
"""

from collections import OrderedDict
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from extauthz.common.sealing import Keys, digest
from extauthz.config.snapshot import Snapshot, Tenant
from extauthz.people.backlog import Backlog
from extauthz.people.sealed import SealedTable
from extauthz.people.store import ABSENT, TableStore, Write, Written, tag_of
from extauthz.people.tables import GUESTS, KEPT_SECONDS, MEMBERS, UserRecord
from extauthz.policy.callers import Caller, fold
from extauthz.policy.claims import Claims
from extauthz.policy.reasons import Reason, Refusal
from extauthz.providers.claims import deciding_claims
from extauthz.sessions.record import Session

ANY_MODULE = "*"
USE_SECONDS = 300  # a module's last use is known to this precision

_REMEMBERED = 50_000
_ATTEMPTS = 5
_SHARERS = 20  # of one email address
# These say nothing about the person, and most are random text, which does not compress.
_ABOUT_ONE_TOKEN = {"at_hash", "c_hash", "exp", "iat", "jti", "nbf", "nonce", "session_state", "sid"}

_Note = tuple[Keys, SealedTable[UserRecord], str, UserRecord]


class UserRecords:
    def __init__(self, store: TableStore) -> None:
        self._store = store
        self.members = SealedTable(store, MEMBERS, UserRecord)
        self.guests = SealedTable(store, GUESTS, UserRecord)
        self.backlog: Backlog[_Note] = Backlog("user records", self._write)
        self._noted_at: OrderedDict[int, float] = OrderedDict()

    def note_claims(
        self, snapshot: Snapshot, home: Tenant, subject: str, caller: Caller, session: Session
    ) -> None:
        if self._is_news((home.realm, subject, session.id), session.refreshed, 1e-6):
            seen = UserRecord(
                caller.name, home.id, caller.email, _lasting(snapshot, home, session.claims), session.omitted
            )
            seen.subject_at_login, seen.claims_at = session.subject, session.refreshed
            seen.first_login = seen.last_login = session.created
            self.backlog.add(home.realm, (snapshot.secrets.keys, self.members, subject, seen))

    def note_use(
        self, keys: Keys, host: Tenant, home: Tenant, subject: str, name: str, module: str, now: float
    ) -> None:
        table, key = (self.members, subject) if host is home else (self.guests, f"{home.id}:{subject}")
        if self._is_news((host.realm, key, module), now, USE_SECONDS):
            self.backlog.add(
                host.realm, (keys, table, key, UserRecord(name, home.id, last_use={module: int(now)}))
            )

    def _is_news(self, what: tuple[str, ...], time: float, interval: float) -> bool:
        # The hash takes a fraction of the memory, and a collision only delays a note.
        if time < self._noted_at.get(hash(what), -interval) + interval:
            return False
        self._noted_at[hash(what)] = time
        if len(self._noted_at) > _REMEMBERED:
            self._noted_at.popitem(last=False)
        return True

    async def subjects_with_email(self, keys: Keys, tenant: Tenant, email: str) -> dict[str, UserRecord]:
        realm, tag = tenant.realm, _email_tag(tenant.realm, email)
        rows = await self._store.page_rows(realm, MEMBERS, tag, _SHARERS)
        records = ((key, self.members.open(keys, realm, key, row)) for key, row in rows if tag_of(row) == tag)
        return {key: each for key, each in records if each and each.email and fold(each.email) == fold(email)}

    async def _write(self, realm: str, batch: list[_Note]) -> None:
        for table in (self.members, self.guests):
            notes: dict[str, list[UserRecord]] = {}
            for _, each, key, seen in batch:
                if each is table:
                    notes.setdefault(key, []).append(seen)
            for _attempt in range(_ATTEMPTS):
                if notes:
                    notes = await self._merge(batch[-1][0], realm, table, notes)
            if notes:
                raise Refusal(Reason.STORE_UNAVAILABLE, cause="a user's record kept changing")

    async def _merge(
        self, keys: Keys, realm: str, table: SealedTable[UserRecord], notes: dict[str, list[UserRecord]]
    ) -> dict[str, list[UserRecord]]:
        """Returns the notes whose record another replica changed meanwhile."""
        rows, writes = await self._store.read_rows(realm, table.table, list(notes)), []
        for key, seen in notes.items():
            record = table.open(keys, realm, key, rows.get(key)) or UserRecord(seen[0].name, seen[0].home)
            months = []
            for each in seen:
                months += _new_months(record, each)
                record = _merged(record, each)
            sealed = table.seal(keys, realm, key, record, _email_tag(realm, record.email))
            writes.append(Write(key, sealed, KEPT_SECONDS, rows.get(key, ABSENT), tuple(months)))
        results = await self._store.write_rows(realm, table.table, writes)
        return {
            w.key: notes[w.key] for w, result in zip(writes, results, strict=True) if result != Written.DONE
        }


def _lasting(snapshot: Snapshot, home: Tenant, claims: Claims) -> dict[str, Any]:
    dropped = _ABOUT_ONE_TOKEN.difference(deciding_claims(snapshot, home))
    return {name: value for name, value in claims.items() if name not in dropped}


def _email_tag(realm: str, email: str | None) -> str:
    """It is short, so two addresses can share it."""
    return f"#{digest('email', realm, fold(email), size=6)}#" if email else ""


def _merged(record: UserRecord, seen: UserRecord) -> UserRecord:
    """Notes can arrive in any order, and twice."""
    logins = list(filter(None, (record.first_login, record.last_login, seen.last_login)))
    uses = {module: max(time, record.last_use.get(module, 0)) for module, time in seen.last_use.items()}
    newer = seen if seen.claims_at > record.claims_at or record.claims is None else record
    return replace(
        newer,
        first_login=min(logins, default=None),
        last_login=max(logins, default=None),
        last_use=record.last_use | uses,
        unknown_fields=record.unknown_fields,
    )


def _new_months(record: UserRecord, seen: UserRecord) -> list[str]:
    """The counters that this user is not yet part of."""
    earlier = record.last_use | {ANY_MODULE: max(record.last_use.values(), default=0)}
    return [
        f"{_month(time)} {counted}"
        for module, time in seen.last_use.items()
        for counted in (module, ANY_MODULE)
        if _month(time) > _month(earlier.get(counted, 0))
    ]


def _month(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m}"
