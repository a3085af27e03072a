"""Rules that are wrong, or that cannot match what they seem to.

Whatever an earlier release accepted is a warning here, never an error.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from datetime import UTC, datetime

from extauthz.config.compiling.rule_values import check_values, wildcards
from extauthz.config.problems import KeyPath, Problem, did_you_mean
from extauthz.config.schema.modules import ModuleSpec
from extauthz.config.schema.rules import AdminRule, Condition, Rules
from extauthz.config.schema.settings import Settings, TenantSpec
from extauthz.config.snapshot import Tenant
from extauthz.policy.callers import MACHINE_KINDS
from extauthz.policy.rules import OWN_MEMBERS


def conditions(rules: Rules) -> Iterator[tuple[KeyPath, Condition]]:
    for index, allow in enumerate(rules.allow):
        yield ("allow", index), allow
    for index, deny in enumerate(rules.deny):
        yield ("deny", index), deny
        if deny.unless:
            yield ("deny", index, "unless"), deny.unless
    for index, admin in enumerate(rules.admins):
        yield ("admins", index), admin


def check_platform_rules(settings: Settings) -> Iterator[Problem]:
    for path, rule in conditions(settings.platform):
        if not rule.from_tenants and not _denies(path):
            message = 'needs fromTenants: name whose users it means, or write ["*"] for each tenant\'s own'
            yield Problem(("platform", *path), message)
        for key, message in check_values(rule, denies=_denies(path)):
            yield Problem(("platform", *path, *key), message, warning=True)
    yield from _check_open_websockets(settings.platform, ("platform",))


def check_tenant_rules(spec: TenantSpec, settings: Settings) -> Iterator[Problem]:
    for path, rule in conditions(spec):
        if rule.tenants:
            yield Problem((*path, "tenants"), "is for platform rules only; did you mean fromTenants?")
        denies = _denies(path)
        found = [*check_values(rule, denies=denies), *_check_sites(rule, [spec], "this tenant has no")]
        if not rule.from_tenants or rule.from_tenants == (OWN_MEMBERS,):
            found += _check_members(rule, [spec], settings, denies=denies)
        yield from (Problem((*path, *key), message, warning=True) for key, message in found)
    yield from _check_open_websockets(spec, ())
    for place, bearer in spec.token_verifiers():
        for name, wanted in bearer.require.items():
            for message in wildcards(wanted):
                yield Problem((*place, "require", name), message, warning=True)
    own_issuer = spec.oidc and spec.oidc.issuer != (settings.defaults.oidc and settings.defaults.oidc.issuer)
    if own_issuer and "user" not in spec.claims.model_fields_set:
        message = (
            "claims.user is not set for this issuer, so users are known by name, which most providers "
            "let them edit; name a claim that they cannot edit, or write claims: {user: name}"
        )
        yield Problem(("oidc", "issuer"), message, warning=True)


def check_platform_reach(settings: Settings, tenants: Mapping[str, Tenant]) -> Iterator[Problem]:
    """A platform rule against the tenants that it covers, and those whose users it speaks of."""

    def named(names: Sequence[str]) -> list[TenantSpec]:
        return [tenants[name.lower()].spec for name in names if name.lower() in tenants]

    for path, rule in conditions(settings.platform):
        covers_all = not rule.tenants or "*" in rule.tenants
        hosts = [each.spec for each in tenants.values()] if covers_all else named(rule.tenants)
        homes = named(rule.from_tenants)
        if not rule.from_tenants or OWN_MEMBERS in rule.from_tenants:
            homes += hosts
        found = [
            *(_check_sites(rule, hosts, "no tenant that it covers has a") if hosts else ()),
            *(_check_members(rule, homes, settings, denies=_denies(path)) if homes else ()),
        ]
        yield from (Problem((*path, *key), message, warning=True) for key, message in found)


def _check_open_websockets(rules: Rules, place: KeyPath) -> Iterator[Problem]:
    """A deny on every way to write, at every path, is meant to leave its callers only reading."""
    if any(rule.websocket for rule in rules.deny):
        return
    for index, rule in enumerate(rules.deny):
        closes_writes = {"POST", "PUT", "DELETE"} <= set(rule.methods) and "GET" not in rule.methods
        if closes_writes and rule.websocket is None and (not rule.paths or "/*" in rule.paths):
            message = (
                "leaves WebSockets open, which start with GET and can write; add a second deny with "
                "websocket: true, or websocket: false here if that is meant"
            )
            yield Problem((*place, "deny", index, "methods"), message, warning=True)


def _denies(path: KeyPath) -> bool:
    return path[0] == "deny" and path[-1] != "unless"


def _check_sites(rule: Condition, hosts: Sequence[TenantSpec], lacks: str) -> Iterator[tuple[KeyPath, str]]:
    if isinstance(rule, AdminRule) and not all(role.startswith("domain:") for role in rule.roles):
        yield ("roles",), "only a role on the tenant's domain makes an admin; write it as domain:ROLE"
    if rule.roles and not any(spec.keystone for spec in hosts):
        yield ("roles",), f"never matches: {lacks} keystone"
    wanted = set(map(str.lower, rule.modules))
    names = {name.lower() for spec in hosts for name in spec.modules} if wanted else set()
    for name in rule.modules:
        if name.lower() not in names:
            yield ("modules",), f"{lacks} module {name}{did_you_mean(name, names)}"
    if rule.users or rule.groups or rule.roles or rule.claims or rule.email_domains:
        modules = (each for spec in hosts for each in spec.modules.items())
        covered = [
            module for name, module in modules if rule.paths and (not wanted or name.lower() in wanted)
        ]
        for pattern in rule.paths:
            if covered and all(_is_public(pattern, module) for module in covered):
                message = f"never matches on {pattern}: it is in publicPaths, where nobody is identified"
                yield ("paths",), message


def _is_public(pattern: str, module: ModuleSpec) -> bool:
    public = [each.path for each in module.public_paths if not each.methods]
    return any(
        each == pattern or (each.endswith("/*") and f"{pattern}/".startswith(each[:-1])) for each in public
    )


def _check_members(
    rule: Condition, homes: Sequence[TenantSpec], settings: Settings, *, denies: bool
) -> Iterator[tuple[KeyPath, str]]:
    """Keys that the callers of these tenants cannot have."""
    names = [spec.claims for spec in homes]
    names += [bearer.claims for spec in homes for _, bearer in spec.token_verifiers()]
    if rule.groups and not any(spec.claims.groups for spec in homes):
        files = settings.token_file or settings.basic_auth_file
        for_machines = files or any(spec.certificates for spec in homes) or any(each.groups for each in names)
        if denies or not for_machines:
            yield ("groups",), "never matches a signed-in user: claims.groups is null"
    elif denies and rule.groups and rule.subgroups is None:
        on_keycloak = any(spec.oidc and "/realms/" in (spec.oidc.issuer or "") for spec in homes)
        # A group with a first slash has its warning already, whichever provider sends it.
        if on_keycloak and not any(group.startswith("/") for group in rule.groups):
            group = rule.groups[0]
            message = (
                f"Keycloak sends {group} as /{group}, its subgroups as /{group}/NAME, and no groups at "
                "all until the client has a Group Membership mapper; add it, and subgroups: true here"
            )
            yield ("groups",), message
    if rule.email_domains and not any(each.email for each in names):
        yield ("emailDomains",), "never matches: claims.email is null"
    for user in rule.users:
        kind, slash, name = user.partition("/")
        if slash and kind in MACHINE_KINDS and not denies:
            same_users = [each for spec in homes for each in _same_users(kind, spec, settings)]
            if same_users and all(same_users):
                yield ("users",), f"{user} never matches: with sameUsers, that caller is the user {name}"


def _same_users(kind: str, spec: TenantSpec, settings: Settings) -> list[bool]:
    if kind == "bearer":
        return [each.same_users for _, each in spec.token_verifiers()]
    verifier = {
        "basic": settings.basic_auth_file,
        "certificate": spec.certificates,
        "keystone": spec.keystone,
        "token": settings.token_file,
    }.get(kind)
    return [verifier.same_users] if verifier else []


def check_named_tenants(rules: Rules, known: Container[str]) -> Iterator[Problem]:
    """Only a warning, so that a rule left behind never blocks the removal of a tenant."""
    for path, rule in conditions(rules):
        for key, names in (("fromTenants", rule.from_tenants), ("tenants", rule.tenants)):
            for name in names:
                if name != OWN_MEMBERS and name.lower() not in known:
                    yield Problem((*path, key), f"there is no tenant {name}", warning=True)
        # This check runs at every load, while a tenant's other warnings are kept until it changes.
        if rule.until and rule.until <= datetime.now(UTC):
            yield Problem((*path, "until"), "has passed, so the rule is gone; delete it", warning=True)
        closes = _denies(path)
        if closes and OWN_MEMBERS in rule.from_tenants:
            message = "* means the tenant's own members, not its guests; leave fromTenants out for everyone"
            yield Problem((*path, "fromTenants"), message, warning=True)
        for home, _, user in (each.partition(":") for each in rule.users if not closes):
            is_guest_id = user and ":" not in user and home.lower() in known
            if is_guest_id and home.lower() not in map(str.lower, rule.from_tenants):
                message = f"a guest is written as fromTenants: [{home}], users: [{user}]"
                yield Problem((*path, "users"), message, warning=True)
