"""The outcome of judging one request, and the trace that says how it came about."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from extauthz.policy.callers import Caller
from extauthz.policy.http.messages import Request
from extauthz.policy.http.paths import Path
from extauthz.policy.reasons import Refusal
from extauthz.policy.rules import KeyMatch, Roles, Rule, RuleSet
from extauthz.policy.sites import Site
from extauthz.policy.truth import Truth, Unknown, all_of

ALLOWED = "allowed"
_SHOWN = 12


@dataclass(slots=True)
class Decision:
    rule: str | None = None  # the label of the rule that allowed or refused
    refusal: Refusal | None = None
    location: str | None = None  # of the caller's own instance, where an allow leads there
    trace: "Trace | None" = None
    dry_runs: tuple[Refusal, ...] = ()  # what rules with `dryRun` would have answered in place of an allow

    @property
    def reason(self) -> str:
        return self.refusal.reason.value if self.refusal else ALLOWED


def listed(names: Iterable[str]) -> str:
    ordered = sorted(set(names))
    more = f" and {len(ordered) - _SHOWN} more" if len(ordered) > _SHOWN else ""
    return ", ".join(ordered[:_SHOWN]) + more or "none"


@dataclass(frozen=True)
class RuleMatch:
    rule: Rule
    keys: tuple[KeyMatch, ...]
    exemption: "RuleMatch | None" = None  # of a deny's `unless`

    @property
    def truth(self) -> Truth:
        return all_of(key.truth for key in self.keys)

    @property
    def deciding(self) -> list[str]:
        """The keys that failed, else those that are unknown, else all of them."""
        whole = self.truth
        return [
            f"{key} wants {listed(wanted)}, got {'unknown' if isinstance(truth, Unknown) else listed(got)}"
            for key, wanted, got, truth in self.keys
            if truth is whole or (isinstance(truth, Unknown) and whole is not False)
        ]

    def __str__(self) -> str:
        truth = self.truth
        verb = "matches" if truth is True else "does not match" if truth is False else "cannot be judged"
        return f"{verb} ({'; '.join(self.deciding) or 'it has no condition'})"


@dataclass
class Trace:
    """Each stage notes what it sees before it judges, so a trace ends at the stage that refused.

    A check keeps one only when it is asked to explain itself.
    """

    steps: list[tuple[str, str]] = field(default_factory=list)  # a stage, and one thing that it saw
    denies: list[RuleMatch] = field(default_factory=list)
    allows: list[RuleMatch] = field(default_factory=list)
    needs_caller: bool = False

    def note(self, stage: str, saw: str) -> None:
        self.steps.append((stage, saw))

    def note_site(self, site: Site, request: Request) -> None:
        self.note("host", f"{site.host} is the module {site.module.id} of the tenant {site.tenant}")
        kind = "a WebSocket" if request.is_websocket else request.method
        self.note(
            "state",
            f"{site.tenant} is {site.state}; {kind} {'can write' if site.is_write(request) else 'reads'}",
        )

    def note_path(self, site: Site, path: Path, *, is_public: bool) -> None:
        readings = " or ".join(reading.replace("\ud800", "%2F") for reading in path.readings[:8])
        self.note("path", f"reads as {readings}" + ("; with .. it may lead anywhere" if path.climbs else ""))
        public = listed(each for entry in site.module.public if entry.paths for each in entry.paths.written)
        self.note(
            "public", f"{'yes, so no identity is looked at' if is_public else 'no'} (publicPaths: {public})"
        )
        self.needs_caller = not is_public

    def note_caller(self, site: Site, caller: Caller) -> None:
        standing = "a member" if caller.tenant == site.tenant else "a guest"
        self.note("identity", f"{caller.id_in(site.tenant)}, {standing} from {caller.tenant}")
        groups = _partly_known(caller.groups, caller.unknown_groups)
        self.note("identity", f"groups: {groups}")

    def note_origin(self, site: Site, request: Request) -> None:
        if origin := request.headers.get("origin"):
            allowed = listed(site.module.allowed_origins)
            self.note("origin", f"{origin} (the site's own: {site.origin}; allowed: {allowed})")

    def note_rules(
        self,
        site: Site,
        platform: RuleSet,
        caller: Caller | None,
        roles: Roles,
        request: Request,
        path: Path,
        now: float,
    ) -> None:
        def match(rule: Rule) -> RuleMatch:
            keys = tuple(rule.keys(site.tenant, site.module.id, caller, roles, request, path, now))
            return RuleMatch(rule, keys, match(rule.unless) if rule.unless else None)

        self.denies = [match(rule) for rule in platform.deny + site.rules.deny]
        self._note_matches("deny", self.denies)
        if caller:
            self.allows = [match(rule) for rule in site.rules.allow + platform.allow]
            self._note_matches("allow", self.allows)
            self.note("permission", _permission(site, caller))

    def _note_matches(self, stage: str, matches: list[RuleMatch]) -> None:
        if not matches:
            self.note(stage, "no rules")
        for found in matches:
            self.note(stage, f"{found.rule.label} {found}" + "; it is a dry run" * found.rule.dry_run)
            if found.exemption and found.truth is not False:
                self.note(stage, f"  its unless {found.exemption}")

    def note_owner(self, site: Site, path: Path, slug: str) -> None:
        if site.module.routes_by_path:
            self.note("owner", f"the caller's instance is at /{slug}/")
        for pattern, unless in site.module.owner_paths:
            self.note("owner", f"{pattern.written} finds as owner: {listed(pattern.owners(path))}")
            if unless:
                self.note("owner", "  it does not bind the members whom its unless names")


def _partly_known(known: frozenset[str], unknown: Unknown | None) -> str:
    if unknown is None:
        return listed(known)
    return f"{listed(known)}, and more that are unknown" if known else "unknown"


def _permission(site: Site, caller: Caller) -> str:
    needed = site.module.permission
    if caller.tenant != site.tenant:
        return "does not count for a guest"
    if needed is None:
        return "none is needed: every member may"
    held = _partly_known(caller.permissions, caller.unknown_permissions)
    return f"{needed} is {'held' if needed in caller.permissions else 'not held'} (has: {held})"
