"""Compiled rules.

Matching has two halves. Who is calling is settled once for a session and a module, and what is asked for is
settled on each request. A rule's keys are judged here and nowhere else, for the check and its trace alike.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from extauthz.common.text import rfc3339
from extauthz.policy.callers import Caller, is_unverified_email, user_key
from extauthz.policy.claims import email_is_verified, holds, lookup, texts, unknown_part, unreadable, values
from extauthz.policy.http.messages import Request
from extauthz.policy.http.paths import Path, Patterns
from extauthz.policy.truth import Truth, Unknown, all_of

OWN_MEMBERS = "*"

Roles = frozenset[str] | Unknown

_NOBODY = Caller("", "")
_truth_of = attrgetter("truth")


class KeyMatch(NamedTuple):
    key: str
    wanted: Iterable[str]
    got: Collection[str]
    truth: Truth


@dataclass(frozen=True, slots=True)
class Rule:
    """A key that is empty matches anything."""

    label: str
    tenants: frozenset[str] = frozenset()
    modules: frozenset[str] = frozenset()
    from_tenants: frozenset[str] = frozenset()
    users: frozenset[tuple[str, str]] = frozenset()
    groups: frozenset[str] = frozenset()
    subgroups: bool = False
    roles: frozenset[str] = frozenset()
    claims: Mapping[str, frozenset[str]] = field(default_factory=dict)
    email_domains: frozenset[str] = frozenset()
    methods: frozenset[str] = frozenset()
    paths: Patterns | None = None
    websocket: bool | None = None
    until: float = math.inf
    unless: "Rule | None" = None
    denies: bool = False  # a deny reads the caller widely, and an allow or an unless narrowly
    dry_run: bool = False

    def is_for(self, tenant: str, module: str) -> bool:
        return (not self.tenants or tenant in self.tenants) and (not self.modules or module in self.modules)

    def speaks_of(self, home: str, tenant: str) -> bool:
        named = self.from_tenants
        return not named or home in named or (home == tenant and OWN_MEMBERS in named)

    def applies(self, tenant: str, module: str, caller: Caller | None, roles: Roles, now: float) -> Truth:
        if now >= self.until or not self.is_for(tenant, module):
            return False
        return all_of(map(_truth_of, self._caller_keys(tenant, caller, roles)))

    def opens(self, request: Request, path: Path) -> bool:
        """For an `allow` or an `unless`, which must hold however the request is read."""
        if self.methods and request.method not in self.methods:
            return False
        if self.websocket is not None and not _surely(request, websocket=self.websocket):
            return False
        return not self.paths or self.paths.covers(path)

    def closes(self, request: Request, path: Path) -> bool:
        """For a `deny`, where one reading of the request is enough."""
        # HTTP/2 carries `delete` as it is, and Django and Flask read it as DELETE.
        if self.methods and request.method.upper() not in self.methods:
            return False
        if self.websocket is not None and _surely(request, websocket=not self.websocket):
            return False
        return not self.paths or self.paths.touches(path)

    def keys(
        self,
        tenant: str,
        module: str,
        caller: Caller | None,
        roles: Roles,
        request: Request,
        path: Path,
        now: float,
    ) -> Iterator[KeyMatch]:
        """How each key fares by itself, for the trace."""
        fits = Rule.closes if self.denies else Rule.opens
        if self.until < math.inf:
            yield KeyMatch(
                "until", [f"a time before {rfc3339(self.until)}"], [rfc3339(now)], now < self.until
            )
        if self.tenants:
            yield KeyMatch("tenants", self.tenants, [tenant], tenant in self.tenants)
        if self.modules:
            yield KeyMatch("modules", self.modules, [module], module in self.modules)
        if self.methods:
            truth = fits(Rule("", methods=self.methods), request, path)
            yield KeyMatch("methods", self.methods, [request.method], truth)
        if self.websocket is not None:
            truth = fits(Rule("", websocket=self.websocket), request, path)
            yield KeyMatch(
                "websocket", [str(self.websocket).lower()], [str(request.is_websocket).lower()], truth
            )
        if self.paths:
            truth = fits(Rule("", paths=self.paths), request, path)
            yield KeyMatch("paths", self.paths.written, [path.written], truth)
        for key in self._caller_keys(tenant, caller, roles):
            yield key._replace(wanted=list(key.wanted), got=key.got if caller else ["no caller"])

    def _caller_keys(self, tenant: str, caller: Caller | None, roles: Roles) -> Iterator[KeyMatch]:
        known, caller = caller is not None, caller or _NOBODY
        via = caller.via
        if self.denies:
            caller = caller.for_denies or caller
        if self.from_tenants:
            homes = {tenant if home == OWN_MEMBERS else home for home in self.from_tenants}
            yield KeyMatch("fromTenants", homes, [caller.tenant], caller.tenant in homes)
        if self.users:
            yield self._users(caller, via, known=known)
        if self.groups:
            yield self._groups(caller)
        if self.roles:
            if isinstance(roles, Unknown):
                yield KeyMatch("roles", self.roles, (), roles)
            else:
                yield KeyMatch("roles", self.roles, roles, not self.roles.isdisjoint(roles))
        if self.email_domains:
            yield self._email_domains(caller)
        for claim, wanted in self.claims.items():
            yield self._claim(caller, claim, wanted)

    def _users(self, caller: Caller, via: str, *, known: bool) -> KeyMatch:
        ids = [(caller.kind, caller.name)]
        if self.denies:
            ids += [(via, caller.name)] * bool(via) + [("", name) for name in sorted(caller.other_names)]
        named = known and any(
            (kind, name) in self.users or (f"{caller.tenant}:{kind}", name) in self.users
            for kind, name in (user_key(*each) for each in ids)
        )
        truth = named if named or not self.denies or caller.unknown_names is None else caller.unknown_names
        return KeyMatch("users", _user_names(self.users), list(_user_names(ids)), truth)

    def _groups(self, caller: Caller) -> KeyMatch:
        if self.subgroups:
            found = any(is_within(held, group) for held in caller.groups for group in self.groups)
        else:
            found = not self.groups.isdisjoint(caller.groups)
        truth = found if found or caller.unknown_groups is None else caller.unknown_groups
        return KeyMatch(
            "groups with subgroups" if self.subgroups else "groups", self.groups, caller.groups, truth
        )

    def _claim(self, caller: Caller, claim: str, wanted: frozenset[str]) -> KeyMatch:
        key, got = f"claims.{claim}", values(caller.claims, claim)
        if not self.denies and is_unverified_email(caller, claim):
            return KeyMatch(key, wanted, _not_verified(got), False)
        # kubectl turns an unquoted True into true, so a deny cannot rely on how these two words are spelled.
        if self.denies and {each.lower() for each in wanted} & {each.lower() for each in got} & {
            "true",
            "false",
        }:
            return KeyMatch(key, wanted, got, True)
        return KeyMatch(key, wanted, got, holds(caller.claims, claim, wanted, denies=self.denies))

    def _email_domains(self, caller: Caller) -> KeyMatch:
        claims, claim = caller.claims, caller.email_claim
        addresses = [each.strip() for each in texts(claims, claim) if each.strip()]
        domains = [each.rpartition("@")[2].lower().removesuffix(".") for each in addresses if "@" in each]
        truth: Truth = not self.email_domains.isdisjoint(domains)
        if not self.denies and not email_is_verified(claims):
            truth, domains = False, _not_verified(domains)
        elif claim and truth is False:
            if (unknown := unknown_part(claims, claim)) is not None:
                truth = unknown
            elif len(domains) < len(addresses) or isinstance(lookup(claims, claim), dict):
                truth = unreadable(claim, "it is not an email address")
        return KeyMatch("emailDomains", self.email_domains, domains, truth)


def is_within(held: str, group: str) -> bool:
    """The group itself or one below it. Keycloak can send a top group with or without its first slash."""
    return f"{held.removeprefix('/')}/".startswith(f"{group.strip('/')}/")


def _surely(request: Request, *, websocket: bool) -> bool:
    """A request with only some of a handshake's headers is surely neither a WebSocket nor a plain request."""
    return request.is_surely_websocket if websocket else not request.is_websocket


def _not_verified(got: list[str]) -> list[str]:
    return [f"{each} (not verified)" for each in got]


def _user_names(users: Iterable[tuple[str, str]]) -> Iterator[str]:
    return (kind + name if kind[-1:] in ":" else f"{kind}/{name}" for kind, name in users)


@dataclass(frozen=True, slots=True)
class RuleSet:
    allow: tuple[Rule, ...] = ()
    deny: tuple[Rule, ...] = ()
    admins: tuple[Rule, ...] = ()
