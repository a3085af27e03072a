"""Finds what two tenants cannot both have, such as a host, and decides who keeps it.

The decision looks only at what the tenants say, so every process reaches the same one in any order.
The tenant with the strongest title keeps the thing. If the strongest are equal, none of them does.
"""

import itertools
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from extauthz.config.problems import KeyPath, Problem
from extauthz.config.schema.settings import Settings, TenantSpec
from extauthz.config.snapshot import Tenant

_ALONE = "alone"
_HARMLESS_MODES = ("shared", "login")

_SHARED_ISSUER = (
    "shares its issuer with tenant {other}, so claims.tenant cannot be null for either; name the claim, or "
    "set oidc.trustClientAssignment: true if the provider limits who may use the tenant's own client"
)
_ID_TOKENS = "here and in tenant {other}, one id is both a login client and a bearer audience; use two"
_SHARED_INSTANCE = (
    "tenant {other} has the same namespace, and a user's instance in one tenant could get the name of a "
    "service of the other; give each tenant a namespace of its own"
)


class _Need(NamedTuple):
    """A host, issuer, client or other thing that a tenant uses."""

    key: tuple[str | None, ...]
    mode: str  # tenants can share a key in the same mode, unless that is _ALONE
    path: KeyPath
    clash: str  # the message, if another tenant needs it too
    owned: bool = False  # no other tenant can take it, wherever that tenant is written
    host: str = ""  # the custom host that needs it
    naming: str = ""  # a tenant whose name is in this text has the better title


class Loss(NamedTuple):
    """Something that a tenant asked for and does not get."""

    problem: Problem
    host: str = ""  # set if only this custom host is lost


def _needs(tenant: Tenant, settings: Settings) -> Iterator[_Need]:
    spec, suffix = tenant.spec, f".{settings.domain}"
    yield _Need(("zone", tenant.id), _ALONE, (), "tenant {other} has a custom host under this name", True)
    for name, module in spec.modules.items():
        for host in module.hosts:
            path: KeyPath = ("modules", name, "hosts")
            zone = host.removesuffix(suffix).rpartition(".")[2] if host.endswith(suffix) else None
            clash = f"{host} is already claimed by tenant {{other}}"
            yield _Need(("host", host), _ALONE, path, clash, zone == tenant.id, host)
            if zone and zone != tenant.id:
                clash = f"{host} is under the name of tenant {{other}}"
                yield _Need(("zone", zone), "under", path, clash, host=host)
    yield from _instance_needs(tenant)
    yield from _identity_needs(tenant, settings)


def claims_of(tenant: Tenant, settings: Settings) -> Iterator[tuple[Hashable, str | None]]:
    """Two tenants can collide only over a key that both claim, in different modes or in the mode None."""
    return ((need.key, None if need.mode == _ALONE else need.mode) for need in _needs(tenant, settings))


def _instance_needs(tenant: Tenant) -> Iterator[_Need]:
    """A per-user module `lab` needs every service name in its namespace that starts with `lab-`."""
    namespace = tenant.namespace
    owned = namespace == tenant.id
    for name, module in tenant.spec.modules.items():
        if not (module.per_user or module.upstream.service or "-" in name):
            continue
        services = [module.upstream.service or name.lower(), *[name.lower()] * bool(module.per_user)]
        prefixes = {
            each[: found.start()] for each in services if "." not in each for found in re.finditer("-", each)
        }
        if module.per_user:
            key = ("instances", namespace, name.lower())
            yield _Need(key, _ALONE, ("modules", name, "perUser"), _SHARED_INSTANCE, owned)
        for prefix in sorted(prefixes):
            yield _Need(("instances", namespace, prefix), "under", ("modules", name), _SHARED_INSTANCE, owned)


def _identity_needs(tenant: Tenant, settings: Settings) -> Iterator[_Need]:
    spec = tenant.spec
    if (oidc := spec.oidc) and oidc.issuer:
        issuer, client = oidc.issuer.rstrip("/"), oidc.client_id or ""
        unchecked = spec.claims.tenant is None
        if unchecked and not oidc.trust_client_assignment:
            yield _Need(("issuer", issuer), _ALONE, ("claims", "tenant"), _SHARED_ISSUER, naming=issuer)
        else:
            default = settings.defaults.oidc
            is_default = default is not None and issuer == (default.issuer or "").rstrip("/")
            yield _Need(("issuer", issuer), "shared", ("oidc",), _SHARED_ISSUER, is_default, naming=issuer)
        yield _Need(("audience", issuer, client), "login", ("oidc", "clientId"), _ID_TOKENS)
        clash = "tenant {other} uses this client too, and claims.tenant is null; each needs its own client"
        yield _Need(
            ("client", issuer, client),
            _ALONE if unchecked else "shared",
            ("oidc",),
            clash,
            naming=f"{client} {issuer}",
        )
        if not unchecked:
            clash = "tenant {other} is known by the same claim value at this issuer"
            key = ("claim", issuer, spec.claims.tenant, tenant.claim_value)
            yield _Need(key, _ALONE, ("claimValue",), clash, naming=tenant.claim_value)
    for index, bearer in enumerate(spec.bearer):
        for audience in bearer.audience:
            path = ("bearer", index, "audience")
            yield _Need(("audience", bearer.issuer.rstrip("/"), audience), "bearer", path, _ID_TOKENS)
    if keystone := spec.keystone:
        clash = "tenant {other} has this Keystone domain; a domain is one tenant"
        domain = keystone.domain or tenant.name
        yield _Need(
            ("keystone", keystone.api_url, domain), _ALONE, ("keystone", "domain"), clash, naming=domain
        )


def find_losses(
    tenants: Sequence[Tenant], settings: Settings, *, inline: int = 0
) -> dict[Tenant, list[Loss]]:
    """The first `inline` tenants are those of the main file. Tenants of one name do not collide here."""
    losses: dict[Tenant, list[Loss]] = {}
    for claimants in _contests(tenants, settings):
        titles = [_title(tenants[index], need, index < inline) for index, need in claimants]
        best = max(titles)
        strongest = [each for each, title in zip(claimants, titles, strict=True) if title == best]
        for index, need in claimants:
            tenant = tenants[index]
            rivals = (
                tenants[at] for at, other in strongest if need.mode == _ALONE or other.mode != need.mode
            )
            if rival := next((each for each in rivals if each.id != tenant.id), None):
                problem = Problem(need.path, need.clash.format(other=rival.name))
                losses.setdefault(tenant, []).append(Loss(problem, need.host))
    return losses


def _contests(tenants: Sequence[Tenant], settings: Settings) -> list[list[tuple[int, _Need]]]:
    """Collisions are rare, so the first pass only finds out whether there are any."""
    modes: dict[tuple[str | None, ...], str] = {}
    contests: dict[tuple[str | None, ...], list[tuple[int, _Need]]] = {}
    for tenant in tenants:
        for need in _needs(tenant, settings):
            if need.key in modes and (need.mode == _ALONE or need.mode != modes[need.key]):
                contests[need.key] = []
            modes[need.key] = need.mode
    for index, tenant in enumerate(tenants if contests else ()):
        for need in _needs(tenant, settings):
            if need.key in contests:
                contests[need.key].append((index, need))
    return list(contests.values())


def _title(tenant: Tenant, need: _Need, inline: bool) -> tuple[bool, bool, int, bool]:
    """Titles compare as tuples. Of `acme` and `acme-labs`, the longer name is the one that a text means."""
    text = need.naming.lower()
    named = text and re.search(rf"(?<![a-z0-9]){re.escape(tenant.id)}(?![a-z0-9])", text)
    return need.owned, inline, len(tenant.id) if named else 0, need.mode in _HARMLESS_MODES


def without(tenant: Tenant, losses: Sequence[Loss]) -> Tenant | None:
    """What can be served of a tenant. It can do without a custom host or a bearer verifier. It cannot do
    without the rest, which says who its users are and where their requests go."""
    hosts = {loss.host for loss in losses if loss.host}
    paths = [loss.problem.path for loss in losses if not loss.host]
    if any(path[:1] != ("bearer",) for path in paths):
        return None
    spec, verifiers = tenant.spec, {path[1] for path in paths}
    modules = {
        name: module.model_copy(update={"hosts": tuple(each for each in module.hosts if each not in hosts)})
        for name, module in spec.modules.items()
    }
    bearer = tuple(each for index, each in enumerate(spec.bearer) if index not in verifiers)
    return replace(
        tenant,
        spec=spec.model_copy(update={"modules": modules, "bearer": bearer}),
        sites=tuple(site for site in tenant.sites if site.host not in hosts),
        revision=hash((tenant.revision, frozenset(hosts), frozenset(verifiers))),
    )


def check_own_hosts(tenant: Tenant, auth_host: str) -> Iterator[Problem]:
    taken = {auth_host: "is the auth host; choose another"}
    for site in tenant.sites:
        if site.host in taken:
            path = ("modules", site.module.name, *["hosts"] * (site.host in tenant.module_spec(site).hosts))
            yield Problem(path, f"{site.host} {taken[site.host]}")
        taken.setdefault(site.host, "is claimed twice in this tenant")


def check_names(name: str, spec: TenantSpec) -> Iterator[Problem]:
    per_user = [each for each, module in spec.modules.items() if module.per_user]
    for short, long in itertools.permutations(per_user, 2):
        prefix, service = f"{short.lower()}-", spec.modules[long].upstream.service or long.lower()
        # `check_tenant` reports the modules whose own service has such a name.
        if long.lower().startswith(prefix) and not service.startswith(prefix):
            message = f"a user's instance {short}-SLUG could get the name of one of {long}; rename a module"
            yield Problem(("modules", short, "perUser"), message)
    if spec.uid and spec.uid != name and spec.uid.lower() == name.lower():
        message = (
            "differs from the name in case, so it starts a key space of its own; to keep the sessions "
            f"and user ids of a tenant that was called {spec.uid}, leave uid out"
        )
        yield Problem(("uid",), message, warning=True)
