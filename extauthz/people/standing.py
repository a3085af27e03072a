"""One tenant's grants and blocks, indexed so that their number does not matter to a check."""

from collections.abc import Iterable, Mapping

from extauthz.common.sealing import Keys
from extauthz.config.snapshot import Tenant
from extauthz.people.tables import Block, Grant
from extauthz.policy.callers import fold
from extauthz.policy.reasons import Reason, Refusal


class Standing:
    __slots__ = (
        "_blocked_names",
        "_by_holder",
        "_homes",
        "blocks",
        "grants",
        "is_current",
        "keys",
        "read_at",
        "shard",
        "version",
    )

    def __init__(
        self, version: bytes | None, keys: Keys, grants: Iterable[Grant], blocks: Mapping[str, Block | None]
    ) -> None:
        self.version, self.keys = version, keys
        self.is_current, self.read_at, self.shard = False, 0.0, ""
        self.grants = {grant.id: grant for grant in grants}
        self.blocks = blocks  # by subject. A block that no key opens is None, and still blocks
        self._blocked_names = {fold(name): each for each in blocks.values() if each for name in each.names}
        self._by_holder: dict[tuple[str, str | None, str], list[Grant]] = {}
        self._homes: dict[str, dict[str, float]] = {}  # by module: when each tenant's last grant ends
        for grant in self.grants.values():
            holder = grant.home, grant.home_realm, grant.subject or fold(grant.user)
            self._by_holder.setdefault(holder, []).append(grant)
            homes = self._homes.setdefault(grant.module, {})
            homes[grant.home] = max(homes.get(grant.home, 0), grant.ends)

    def grants_of(self, home: Tenant, subject: str, name: str, now: float) -> list[Grant]:
        if not self.grants:
            return []
        holders = (home.id, home.realm, subject), (home.id, None, fold(name))
        return [grant for each in holders for grant in self._by_holder.get(each, ()) if now < grant.ends]

    def homes(self, module: str, now: float) -> frozenset[str]:
        """The tenants of which some user has a grant for the module."""
        return frozenset(home for home, ends in self._homes.get(module, {}).items() if now < ends)

    def is_blocked(self, subject: str | None, name: str | None) -> bool:
        """A block also covers its subject's user ids, since `sameUsers` gives a name and no subject."""
        return subject in self.blocks or (name is not None and fold(name) in self._blocked_names)

    def refuse_blocked(self, subject: str | None, name: str | None) -> None:
        if self.blocks and self.is_blocked(subject, name):
            block = self.blocks.get(subject or "") or self._blocked_names.get(fold(name or ""))
            cause = f"Blocked by {block.actor}: {block.reason or 'no reason given'}" if block else None
            raise Refusal(Reason.USER_BLOCKED, "This account is blocked.", cause=cause)
