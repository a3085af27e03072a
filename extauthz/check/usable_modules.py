"""Which of a tenant's modules a caller can open."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

from extauthz.authenticators.contract import Identity
from extauthz.check.stages import Stages
from extauthz.common.turns import Turns
from extauthz.people.openings import FRONT_PAGE, FRONT_PATH
from extauthz.policy.access import Access
from extauthz.policy.callers import Caller
from extauthz.policy.reasons import Reason, Refusal
from extauthz.policy.rules import Rule, RuleSet
from extauthz.policy.truth import Unknown
from extauthz.traffic.visit import Visit

_ANY_ROLES = Unknown(Refusal(Reason.INTERNAL_ERROR))


class UsableModules:
    """The work grows with rules times modules, so each tenant does it in short turns."""

    def __init__(self, stages: Stages) -> None:
        self._stages = stages
        self._turns: defaultdict[str, Turns] = defaultdict(Turns)

    async def of(self, visit: Visit, identity: Identity) -> list[str]:
        snapshot, caller, now = visit.snapshot, identity.caller, visit.now
        tenant, turns, usable = snapshot.tenants[visit.tenant], self._turns[visit.tenant], []
        async with turns.step():
            platform = _relevant(snapshot.platform, tenant.id, caller, now)
            rules = _relevant(tenant.rules, tenant.id, caller, now)
        for name, site in {each.module.id: each for each in tenant.sites}.items():
            roles, _until = await self._stages.find_roles(snapshot, site, caller, identity.keystone_token)
            grants = await self._stages.grants_on(visit, site, identity)
            async with turns.step():
                with suppress(Refusal):
                    Access(replace(site, rules=rules), platform, caller, roles, now, grants).decide(
                        FRONT_PAGE, FRONT_PATH
                    )
                    usable.append(name)
        return sorted(usable)


def _relevant(rules: RuleSet, tenant: str, caller: Caller, now: float) -> RuleSet:
    """Leaves out the rules that decide nothing about this caller at the front page of any module."""

    def can_apply(rule: Rule) -> bool:
        return rule.applies(tenant, next(iter(rule.modules), ""), caller, _ANY_ROLES, now) is not False

    return RuleSet(
        allow=tuple(rule for rule in rules.allow if rule.opens(FRONT_PAGE, FRONT_PATH) and can_apply(rule)),
        deny=tuple(rule for rule in rules.deny if rule.closes(FRONT_PAGE, FRONT_PATH) and can_apply(rule)),
    )
