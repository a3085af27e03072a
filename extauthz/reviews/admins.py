"""Whether `platform.admins` covers a caller for a tenant. A tenant's own `admins` do not count here."""

from dataclasses import replace

from extauthz.config.schema.kubernetes_auth import ANY
from extauthz.config.snapshot import Snapshot, Tenant
from extauthz.policy.admins import may_administer
from extauthz.policy.callers import Caller
from extauthz.policy.http.headers import DOMAIN_ROLE
from extauthz.policy.rules import Rule, RuleSet
from extauthz.reviews.users import EXCEPT, User

_REVIEWED = (Rule("the token review"),)


def administered(snapshot: Snapshot, caller: Caller, roles: frozenset[str], now: float) -> list[str] | None:
    """For a token review. * stands for every tenant. None if the platform names no admins."""
    if not (rules := snapshot.platform.admins):
        return None
    names = {name for rule in rules for name in rule.tenants or (ANY,)}
    covered = sorted(name for name in names if _covers(snapshot, name, (), caller, roles, now))
    if ANY not in covered:
        return covered
    # An access review has no claims, so the tenants where a deny needs them to match are named here.
    by_name = Caller(caller.tenant, caller.name, caller.kind, caller.groups)
    singled_out = {name for rule in snapshot.platform.deny for name in rule.tenants}
    return covered + [
        EXCEPT + name
        for name, tenant in snapshot.tenants.items()
        if (tenant.rules.deny or name in singled_out)
        and not _covers(snapshot, name, _REVIEWED, caller, roles, now)
        and _covers(snapshot, name, _REVIEWED, by_name, roles, now)
    ]


def administers(snapshot: Snapshot, user: User, tenant: Tenant, now: float) -> bool:
    """For an access review. With no word from a token review, only the user's name and groups are known."""
    caller = user.as_caller()
    if user.admin_of is None:
        return _covers(snapshot, tenant.id, (), caller, frozenset(), now)
    if not snapshot.platform.admins or {ANY, tenant.id}.isdisjoint(user.admin_of):
        return False
    if EXCEPT + tenant.id in user.admin_of:
        return False
    # The denies that need no claims are tried here. Roles are among the groups by now.
    return _covers(snapshot, tenant.id, _REVIEWED, caller, user.groups, now)


def _covers(
    snapshot: Snapshot, name: str, more: tuple[Rule, ...], caller: Caller, roles: frozenset[str], now: float
) -> bool:
    rules = tenant.rules if (tenant := snapshot.tenants.get(name)) else RuleSet()
    on_domain = frozenset(role for role in roles if role.startswith(DOMAIN_ROLE))  # as for the console
    return may_administer(name, replace(rules, admins=more), snapshot.platform, caller, on_domain, now)
