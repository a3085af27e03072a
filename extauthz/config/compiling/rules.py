"""Rules as written, to rules that can be matched."""

import math
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from extauthz.config.schema.fields import NO_ENTRIES
from extauthz.config.schema.modules import OwnerPath
from extauthz.config.schema.rules import Condition, DenyRule, Rules
from extauthz.policy.callers import MACHINE_KINDS, user_key
from extauthz.policy.http.headers import encode
from extauthz.policy.http.paths import OwnerPattern, Patterns
from extauthz.policy.rules import OWN_MEMBERS, Rule, RuleSet

_NO_RULES = RuleSet()
_NOTHING: frozenset[Any] = frozenset()


def compile_rules(rules: Rules, owner: str) -> RuleSet:
    if not (rules.allow or rules.deny or rules.admins):
        return _NO_RULES
    return RuleSet(
        tuple(compile_rule(rule, f"{owner}.allow[{n}]", opens=True) for n, rule in enumerate(rules.allow)),
        tuple(compile_rule(rule, f"{owner}.deny[{n}]", opens=False) for n, rule in enumerate(rules.deny)),
        tuple(compile_rule(rule, f"{owner}.admins[{n}]", opens=True) for n, rule in enumerate(rules.admins)),
    )


def compile_rule(written: Condition, place: str, *, opens: bool) -> Rule:
    """`opens` is for a rule that admits or exempts. `place` labels a rule that has no name."""

    def lowered(names: tuple[str, ...]) -> frozenset[str]:
        return _set_of(*map(str.lower, names))

    unless = written.unless if isinstance(written, DenyRule) else None
    homes = lowered(written.from_tenants) if opens else None
    return Rule(
        label=written.name or place,
        tenants=_NOTHING if "*" in written.tenants else lowered(written.tenants),
        modules=lowered(written.modules),
        from_tenants=lowered(written.from_tenants or ((OWN_MEMBERS,) if opens else ())),
        users=frozenset(key for user in written.users for key in _user_keys(user, homes)) or _NOTHING,
        groups=_set_of(*written.groups),
        subgroups=bool(written.subgroups),
        roles=_set_of(*written.roles),
        claims={name: frozenset(values) for name, values in written.claims.items()} or NO_ENTRIES,
        email_domains=_set_of(*written.email_domains),
        methods=_set_of(*written.methods),
        paths=Patterns(written.paths) if written.paths else None,
        websocket=written.websocket,
        until=written.until.timestamp() if written.until else math.inf,
        unless=compile_rule(unless, f"{place}.unless", opens=True) if unless else None,
        denies=not opens,
        dry_run=isinstance(written, DenyRule) and written.dry_run,
    )


def compile_owner_path(written: OwnerPath) -> tuple[OwnerPattern, Rule | None]:
    pattern, named = OwnerPattern.compile(written.path), written.unless
    if named is None:
        return pattern, None
    condition = Condition.model_construct(users=named.users, groups=named.groups)
    return pattern, compile_rule(condition, written.path, opens=True)


@lru_cache(maxsize=256)
def _set_of(*names: str) -> frozenset[str]:
    """Many tenants' rules name the same few groups and methods."""
    return frozenset(names)


def _user_keys(written: str, homes: frozenset[str] | None) -> list[tuple[str, str]]:
    """A name, or an id as X-User-Id spells it. A rule that opens, and so has `homes`, gets one reading."""
    home, colon, rest = written.partition(":")
    # An id has one colon at most, so `system:serviceaccount:ns:name` is a name.
    if not colon or (homes is not None and (":" in rest or home.lower() not in homes)):
        return [_local_key(written)]
    kind, name = _local_key(rest)
    return [(f"{home.lower()}:{kind}", name), *([_local_key(written)] if homes is None else [])]


def _local_key(written: str) -> tuple[str, str]:
    kind, slash, name = written.partition("/")
    if not slash or kind not in MACHINE_KINDS:
        kind, name = "", written
    return user_key(kind, unquote(name) if encode(unquote(name)).lower() == name.lower() else name)
