"""Whether a caller may open a module's front page, and on what ground."""

from collections import defaultdict
from dataclasses import dataclass

from extauthz.common.turns import Turns
from extauthz.config.snapshot import Snapshot
from extauthz.keystone.lookups import KeystoneLookups
from extauthz.people.standings import as_rules
from extauthz.people.tables import Grant
from extauthz.policy.access import MEMBERSHIP, Access, entitled
from extauthz.policy.callers import Caller
from extauthz.policy.http.messages import Request
from extauthz.policy.http.paths import read_path
from extauthz.policy.reasons import Reason, Refusal
from extauthz.policy.rules import Roles, RuleSet
from extauthz.policy.sites import Site

FRONT_PAGE = Request("", "GET", "", "/", {})
FRONT_PATH = read_path("/")
_NOT_ADMITTED = (Reason.MISSING_PERMISSION, Reason.WRONG_TENANT)


@dataclass(frozen=True, slots=True)
class Opening:
    allowed: bool | None  # None if it cannot be known
    source: str  # if allowed: permission, membership, rule or grant. Otherwise the refusal's reason
    detail: str = ""
    partial: bool = False  # a rule opens some paths or methods, and not the front page


class Openings:
    """The work for all modules grows with rules times modules, so each tenant does it in short turns."""

    def __init__(self, keystone: KeystoneLookups) -> None:
        self._keystone = keystone
        self._turns: defaultdict[str, Turns] = defaultdict(Turns)

    async def to(
        self, snapshot: Snapshot, site: Site, caller: Caller, grants: list[Grant], now: float
    ) -> Opening:
        """An outside authorizer is not asked."""
        if "suspended" in (site.state, snapshot.tenants[caller.tenant].spec.state):
            return Opening(False, Reason.TENANT_SUSPENDED.value)
        roles: Roles = frozenset()
        if rules_name_roles(snapshot.platform, site.rules):
            roles, _ = await self._keystone.roles(snapshot, site, caller, None)
        async with self._turns[site.tenant].step():
            return _opening(snapshot, site, caller, roles, grants, now)


def _opening(
    snapshot: Snapshot, site: Site, caller: Caller, roles: Roles, grants: list[Grant], now: float
) -> Opening:
    access = Access(site, snapshot.platform, caller, roles, now, as_rules(grants, site.module.id))
    try:
        label = access.decide(FRONT_PAGE, FRONT_PATH)
    except Refusal as refusal:
        if refusal.reason in _NOT_ADMITTED:
            narrow = access.allowing_rules
            return Opening(False, refusal.reason.value, ", ".join(narrow), partial=bool(narrow))
        if refusal.reason is not Reason.DENIED_BY_RULE:
            return Opening(None, refusal.reason.value, refusal.rule or "")
        return Opening(False, refusal.reason.value, refusal.rule or "")
    if entitled(caller, site) is True:
        permission = site.module.permission
        return Opening(True, "permission", permission) if permission else Opening(True, MEMBERSHIP)
    grant = next((each for each in grants if each.label == label), None)
    return Opening(True, "grant", grant.reason) if grant else Opening(True, "rule", label)


def rules_name_roles(platform: RuleSet, own: RuleSet) -> bool:
    rules = own.allow + own.deny + platform.allow + platform.deny
    return any(rule.roles or (rule.unless and rule.unless.roles) for rule in rules)


def own_sites(sites: tuple[Site, ...]) -> list[Site]:
    """One for each module: its own host, and none of its custom ones."""
    first: dict[str, Site] = {}
    for site in sites:
        first.setdefault(site.module.id, site)
    return list(first.values())
