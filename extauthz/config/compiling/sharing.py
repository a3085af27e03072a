"""A tenant that is compiled again keeps the parts that came out the same.

A change to `defaults` compiles every tenant while the old ones still serve. Python keeps the memory that it
took for both, so the less of each tenant exists twice, the smaller the process stays.
"""

from typing import Any

from extauthz.config.compiling.rules import compile_rules
from extauthz.config.schema.rules import Rules
from extauthz.config.schema.settings import TenantSpec
from extauthz.config.snapshot import Tenant
from extauthz.policy.rules import RuleSet
from extauthz.policy.sites import Site

_OWN_PARTS = ("oidc", *Rules.model_fields)  # the other large parts are shared among tenants


def share_parts(spec: TenantSpec, earlier: Tenant) -> None:
    """For a spec that has just been made, and that nobody else has yet."""
    new, old = vars(spec), vars(earlier.spec)
    new.update({name: old[name] for name in _OWN_PARTS if new[name] == old[name]})


def rules_of(spec: TenantSpec, name: str, earlier: Tenant | None) -> RuleSet:
    if earlier and all(getattr(spec, key) is getattr(earlier.spec, key) for key in Rules.model_fields):
        return earlier.rules
    return compile_rules(spec, name)


def sites_of(spec: TenantSpec, rules: RuleSet, earlier: Tenant | None) -> tuple[Site, ...] | None:
    """The earlier tenant's sites, if all that goes into them from the tenant is the same."""
    if not earlier or rules is not earlier.rules or spec.state != earlier.spec.state:
        return None
    # The order of the modules counts too, which equal dicts do not show.
    return earlier.sites if list(spec.modules.items()) == list(earlier.spec.modules.items()) else None


def share_among_tenants(spec: TenantSpec, pool: dict[Any, Any]) -> None:
    """Most tenants have the same modules, and exempt the same people from their deny rules."""
    key = tuple((name, id(module)) for name, module in spec.modules.items())
    vars(spec)["modules"] = pool.setdefault(key, spec.modules)
    for rule in spec.deny:
        if unless := rule.unless:
            vars(rule)["unless"] = pool.setdefault((repr(vars(unless)), *unless.model_fields_set), unless)
