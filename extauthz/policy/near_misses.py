"""Deny rules that miss a caller whom they were probably meant for.

`validate` cannot see what a provider sends, so these show only when somebody signs in.
"""

from collections.abc import Iterator

from extauthz.policy.callers import Caller
from extauthz.policy.claims import lookup
from extauthz.policy.rules import RuleSet, is_within
from extauthz.policy.sites import Site


def near_misses(
    site: Site, platform: RuleSet, caller: Caller, groups_claim: str | None
) -> Iterator[tuple[str, str]]:
    """The rule's label, and why it misses. The text comes from the configuration alone."""
    caller = caller.for_denies or caller
    if caller.kind or not caller.claims or not groups_claim or caller.unknown_groups is not None:
        return
    for rule in platform.deny + site.rules.deny:
        if not rule.groups or not rule.groups.isdisjoint(caller.groups):
            continue
        if not (rule.is_for(site.tenant, site.module.id) and rule.speaks_of(caller.tenant, site.tenant)):
            continue
        if lookup(caller.claims, groups_claim) is None:
            yield (
                rule.label,
                f"the provider of {caller.tenant} sent no “{groups_claim}” claim, which counts as no groups; "
                "if it sends none for anybody, this rule denies nobody",
            )
        elif not rule.subgroups:
            for group in sorted(rule.groups):
                if any(is_within(held, group) for held in caller.groups):
                    yield (
                        rule.label,
                        f"a user is in {group} by another path, or below it; add subgroups: true",
                    )
