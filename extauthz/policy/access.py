"""May this caller make this request to this site: deny rules, the permission, allow rules and the owner."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from extauthz.policy.callers import Caller, fold
from extauthz.policy.http.headers import user_id, user_slug
from extauthz.policy.http.messages import Request
from extauthz.policy.http.paths import Path, Patterns
from extauthz.policy.reasons import Reason, Refusal
from extauthz.policy.rules import Roles, Rule, RuleSet
from extauthz.policy.sites import Site
from extauthz.policy.truth import Truth, Unknown

MEMBERSHIP = "membership"

GrantRules = tuple[Rule, ...] | Unknown  # the caller's stored grants on the site, each as an allow rule

_ANY_GRANT = Rule("grants")


@dataclass(slots=True)
class _Deny:
    rule: Rule
    applies: Truth
    exempt: Truth

    def refusal(self, request: Request, path: Path, spare_exemptions: bool) -> Refusal | None:
        """For a request that the rule closes: `denied_by_rule` if it denies, another reason if it might."""
        rule = self.rule
        if spare_exemptions and rule.unless:
            return None
        exempt = self.exempt if rule.unless and rule.unless.opens(request, path) else False
        if exempt is True:
            return None
        unknown = self.applies if isinstance(self.applies, Unknown) else exempt
        if isinstance(unknown, Unknown):
            return unknown.refusal.again(rule=rule.label)
        return Refusal(Reason.DENIED_BY_RULE, "A rule does not allow this request.", rule=rule.label)


class Denials:
    """The deny rules that can apply to one caller on one site, from `now` to `valid_until`."""

    __slots__ = ("_any_path", "_other", "_with_paths", "dry_runs", "valid_until")

    def __init__(
        self, site: Site, platform: RuleSet, caller: Caller | None, roles: Roles, now: float
    ) -> None:
        self.valid_until = math.inf
        dry_runs: list[_Deny] = []
        with_paths: list[_Deny] = []
        other: list[_Deny] = []
        paths = []
        tenant, module = site.tenant, site.module.id
        for rule in platform.deny + site.rules.deny:
            if (applies := rule.applies(tenant, module, caller, roles, now)) is False:
                continue
            self.valid_until = min(self.valid_until, rule.until)
            exempt: Truth = False
            if (
                rule.unless
                and (exempt := rule.unless.applies(tenant, module, caller, roles, now)) is not False
            ):
                self.valid_until = min(self.valid_until, rule.unless.until)
            kind = dry_runs if rule.dry_run else with_paths if rule.paths else other
            kind.append(_Deny(rule, applies, exempt))
            if rule.paths and not rule.dry_run:
                paths.append(rule.paths)
        self.dry_runs, self._with_paths, self._other = tuple(dry_runs), tuple(with_paths), tuple(other)
        # One test of all their paths lets most requests skip these rules.
        self._any_path = Patterns.union(tuple(paths))

    @property
    def bound_rules(self) -> int:
        return len(self._other) + len(self._with_paths) + len(self.dry_runs)

    def check(self, request: Request, path: Path, *, spare_exemptions: bool = False) -> Refusal | None:
        """Raises if a rule denies. Returns a refusal if one might."""
        candidates = self._other
        if self._with_paths and self._any_path.touches(path):
            candidates += self._with_paths
        doubt = None
        for deny in candidates:
            if deny.rule.closes(request, path) and (refusal := deny.refusal(request, path, spare_exemptions)):
                if refusal.reason is Reason.DENIED_BY_RULE:
                    raise refusal
                doubt = _graver(doubt, refusal)
        return doubt

    def would_refuse(
        self, request: Request, path: Path, *, spare_exemptions: bool = False
    ) -> tuple[Refusal, ...]:
        """What each rule with `dryRun` would answer without it."""
        closing = (deny for deny in self.dry_runs if deny.rule.closes(request, path))
        return tuple(filter(None, (deny.refusal(request, path, spare_exemptions) for deny in closing)))


class Access:
    """All that can be settled about one caller on one site before the request is known."""

    __slots__ = (
        "_allows",
        "_caller",
        "_entitled",
        "_own_names",
        "_owner_paths",
        "_site",
        "denials",
        "roles",
        "slug",
        "valid_until",
    )

    def __init__(
        self, site: Site, platform: RuleSet, caller: Caller, roles: Roles, now: float, grants: GrantRules = ()
    ) -> None:
        self._site = site
        self.roles = roles
        self.denials = Denials(site, platform, caller, roles, now)
        self._caller = caller
        self._entitled = entitled(caller, site)
        self._allows: tuple[tuple[Rule, Truth], ...] = ()
        # When the first of the rules that it has bound ends, it must be built again.
        self.valid_until = self.denials.valid_until
        if self._entitled is not True:
            self._allows = (
                *_bound(site.rules.allow + platform.allow, site, caller, roles, now),
                *_granted(grants),
            )
            self.valid_until = min([self.valid_until, *(rule.until for rule, _ in self._allows)])
        self.slug = user_slug(caller, site.tenant)
        self._own_names = _own_names(caller, site.tenant) if site.module.owner_paths else ()
        self._owner_paths = tuple(
            (pattern, unless.applies(site.tenant, site.module.id, caller, roles, now) if unless else False)
            for pattern, unless in site.module.owner_paths
        )

    @property
    def bound_rules(self) -> int:
        """How many rules this keeps an entry for, which is what makes it large."""
        return self.denials.bound_rules + len(self._allows)

    @property
    def allowing_rules(self) -> list[str]:
        """The labels of the allow rules that match the caller, whichever requests they open."""
        return [rule.label for rule, applies in self._allows if applies is True]

    def decide(self, request: Request, path: Path) -> str:
        """The label of the rule that allows the request. Anything else is raised."""
        doubt = self.denials.check(request, path)
        label = MEMBERSHIP if self._entitled is True else self._find_allow(request, path)
        if doubt:
            raise doubt
        return label

    def _find_allow(self, request: Request, path: Path) -> str:
        doubt = self._entitled.refusal.again() if isinstance(self._entitled, Unknown) else None
        for rule, applies in self._allows:
            if rule.opens(request, path):
                if not isinstance(applies, Unknown):
                    return rule.label
                doubt = _graver(doubt, applies.refusal.again(rule=rule.label))
        if doubt:
            raise doubt
        caller, site = self._caller, self._site
        if caller.tenant == site.tenant:
            detail = "Your account has no permission for this application."
            held = ", ".join(sorted(caller.permissions))[:200]
            raise Refusal(Reason.MISSING_PERMISSION, detail, expected=site.module.permission, got=held)
        detail = "Your account belongs to another organisation."
        raise Refusal(Reason.WRONG_TENANT, detail, expected=site.tenant, got=caller.tenant)

    def check_owner(self, path: Path) -> None:
        module = self._site.module
        if module.routes_by_path:
            home = f"/{self.slug}/"
            if path.climbs or not all(f"{reading}/".startswith(home) for reading in path.readings):
                raise _not_owner("perUser", home)
        for pattern, exempt in self._owner_paths:
            own = (self.slug,) if pattern.placeholder == "{slug}" else self._own_names
            if exempt is not True and (
                path.climbs or any(fold(each) not in own for each in pattern.owners(path))
            ):
                if isinstance(exempt, Unknown):
                    raise exempt.refusal.again(rule=pattern.written)
                raise _not_owner(pattern.written, own[0])


def _bound(
    rules: tuple[Rule, ...], site: Site, caller: Caller, roles: Roles, now: float
) -> Iterator[tuple[Rule, Truth]]:
    for rule in rules:
        if (applies := rule.applies(site.tenant, site.module.id, caller, roles, now)) is not False:
            yield rule, applies


def _granted(grants: GrantRules) -> list[tuple[Rule, Truth]]:
    return [(_ANY_GRANT, grants)] if isinstance(grants, Unknown) else [(rule, True) for rule in grants]


def _graver(first: Refusal | None, second: Refusal) -> Refusal:
    """The order of the rules must not choose the reason. An outage wins, since a retry may succeed."""
    return first if first and first.reason.status >= second.reason.status else second


def entitled(caller: Caller, site: Site) -> Truth:
    """Whether membership and the module's permission let the caller in, with no allow rule."""
    if caller.tenant != site.tenant:
        return False
    permission = site.module.permission
    if permission is None or permission in caller.permissions:
        return True
    return False if caller.unknown_permissions is None else caller.unknown_permissions


def _own_names(caller: Caller, tenant: str) -> tuple[str, ...]:
    """An application puts the header's value in its paths, as it came or decoded."""
    encoded, decoded = fold(user_id(caller, tenant)), fold(caller.id_in(tenant))
    # With one of these characters, the decoded name could be someone else's encoded one.
    return (encoded,) if set(fold(caller.name)) & set("%:/") else (encoded, decoded)


def _not_owner(rule: str, expected: str) -> Refusal:
    return Refusal(Reason.NOT_OWNER, "This address belongs to another user.", rule=rule, expected=expected)
