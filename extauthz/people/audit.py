"""The audit trail: who did what to whom, and why. Each entry goes to the log first, and then to the store."""

import logging
import secrets

from cachetools import LRUCache

from extauthz.common.clock import Clock
from extauthz.common.sealing import Keys
from extauthz.config.snapshot import Tenant
from extauthz.people.backlog import Backlog
from extauthz.people.sealed import SealedTable
from extauthz.people.store import Table, TableStore, Write
from extauthz.people.tables import CHANGES, KEPT_SECONDS, VISITS, AuditEntry
from extauthz.telemetry.logs import log

LOGIN = "login"
VISIT = "visit"

# Users cause these at will, so they share a table that holds none of the admins' entries.
_FREQUENT = frozenset({LOGIN, VISIT, "access_requested", "token_created", "token_revoked", "sessions_ended"})
_VISIT_SECONDS = 3600
_VISITS_REMEMBERED = 10_000
_TEXT_CHARACTERS = 1000


class AuditTrail:
    def __init__(self, store: TableStore, clock: Clock) -> None:
        self._store = store
        self._clock = clock
        self.changes = SealedTable(store, CHANGES, AuditEntry)
        self.visits = SealedTable(store, VISITS, AuditEntry)
        self.backlog: Backlog[tuple[Table, Write]] = Backlog("audit entries", self._write)
        self._visited_at: LRUCache[tuple[str, ...], float] = LRUCache(_VISITS_REMEMBERED)
        self._latest_microsecond = 0

    def record(
        self,
        keys: Keys,
        tenant: Tenant,
        action: str,
        *,
        actor: str,
        subject: str | None,
        reason: str = "",
        module: str | None = None,
        detail: str = "",
    ) -> None:
        now, reason, detail = self._clock(), reason[:_TEXT_CHARACTERS], detail[:_TEXT_CHARACTERS]
        self._latest_microsecond = max(int(now * 1e6), self._latest_microsecond + 1)
        key = f"{self._latest_microsecond:017d}{secrets.token_hex(3)}"
        said = {"actor": actor, "subject": subject, "module": module, "reason": reason, "detail": detail}
        if action != LOGIN:  # a login has a log line of its own
            log("audit", level=logging.INFO, tenant=tenant.id, action=action, **said)
        table = self.visits if action in _FREQUENT else self.changes
        entry = AuditEntry(key, now, action, actor, subject, module, reason, detail)
        write = Write(key, table.seal(keys, tenant.realm, key, entry), KEPT_SECONDS)
        self.backlog.add(tenant.realm, (table.table, write))

    def visit(
        self, keys: Keys, tenant: Tenant, guest: str, module: str, rule: str, session: str = ""
    ) -> None:
        """A process records one visit an hour for each guest, session and module."""
        seen, now = (tenant.realm, guest, module, session), self._clock()
        if seen not in self._visited_at or now >= self._visited_at[seen] + _VISIT_SECONDS:
            self._visited_at[seen] = now
            self.record(keys, tenant, VISIT, actor=guest, subject=guest, module=module, reason=rule)

    async def _write(self, realm: str, batch: list[tuple[Table, Write]]) -> None:
        for table in {table for table, _ in batch}:
            await self._store.write_rows(realm, table, [write for each, write in batch if each is table])

    async def page(
        self, keys: Keys, tenant: Tenant, after: str, limit: int, since: float
    ) -> tuple[list[AuditEntry], str | None]:
        """Newest first, with the key at which the next page starts."""
        rows = [
            (key, sealed, each)
            for each in (self.changes, self.visits)
            for key, sealed in await self._store.page_rows(
                tenant.realm, each.table, after, limit + 1, descending=True
            )
            if int(key[:17]) >= since * 1e6
        ]
        rows.sort(key=lambda row: row[0], reverse=True)
        opened = (each.open(keys, tenant.realm, key, sealed) for key, sealed, each in rows[:limit])
        return list(filter(None, opened)), rows[limit - 1][0] if len(rows) > limit else None
