"""Keystone's answers, cached in the process and in the store, misses too."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from cachetools import LRUCache

from extauthz.common.clock import Clock
from extauthz.common.sealing import digest, seal, unseal
from extauthz.common.short_lived import ShortLivedStore
from extauthz.common.single_flight import SingleFlight
from extauthz.config.schema.settings import KeystoneSpec
from extauthz.config.snapshot import Snapshot, Tenant
from extauthz.keystone.contract import Keystone, KeystoneAccount, KeystoneToken
from extauthz.policy.access import entitled
from extauthz.policy.callers import Caller, is_unverified_email
from extauthz.policy.claims import single
from extauthz.policy.http.headers import DOMAIN_ROLE
from extauthz.policy.reasons import Reason, Refusal
from extauthz.policy.rules import Roles
from extauthz.policy.sites import Site
from extauthz.policy.truth import Unknown
from extauthz.telemetry.metrics import lookup_counter
from extauthz.traffic.quotas import Quotas, Traffic

_ENTRIES = 20_000
_RETRY_SECONDS = 1
_OUTAGE_WAIT_SECONDS = 0.25
_NO_ROLES: frozenset[str] = frozenset()

_Answer = tuple[Any, float]  # and when it expires


def account_of(tenant: Tenant) -> KeystoneAccount | None:
    spec = tenant.spec.keystone
    if not spec or not spec.url or not spec.auth:
        return None
    password = tenant.reveal(spec.auth.password) or ""
    return KeystoneAccount(
        spec.api_url, spec.auth.username, spec.auth.user_domain, password, tenant.pem(spec.ca_file)
    )


def domain_of(tenant: Tenant) -> str:
    return (tenant.spec.keystone and tenant.spec.keystone.domain) or tenant.name


def shares_keystone(snapshot: Snapshot, site: Site, caller: Caller) -> bool:
    """Whether the Keystone of the site's tenant can know the caller."""
    spec, home = snapshot.tenants[site.tenant].spec.keystone, snapshot.tenants.get(caller.tenant)
    return bool(spec and home and _is_same(spec, home.spec.keystone))


def keystone_user(home: Tenant, caller: Caller) -> str | Unknown | None:
    """The name to look roles up by. None for a machine, which has none."""
    assert home.spec.keystone
    if caller.kind or not caller.claims:
        return None
    claim = home.spec.keystone.user_claim
    if is_unverified_email(caller, claim):
        detail = "Your email address is not verified, so your roles are unknown."
        return Unknown(Refusal(Reason.MISSING_CLAIM, detail, expected="email_verified: true"))
    detail = f"The identity provider sent no “{claim}” claim, so your roles are unknown."
    return single(caller.claims, claim) or Unknown(Refusal(Reason.MISSING_CLAIM, detail, expected=claim))


def token_verifiers(snapshot: Snapshot, site: Site) -> list[Tenant]:
    """Of the host's tenant and its guests. A token is never shown to a Keystone that a guest runs."""
    tenants = snapshot.admitted(site)
    trusted = tenants[0].spec.keystone or snapshot.settings.defaults.keystone
    return [each for each in tenants if trusted and _is_same(trusted, each.spec.keystone)]


def _roles_can_decide(snapshot: Snapshot, site: Site, caller: Caller, now: float) -> bool:
    allow = () if entitled(caller, site) is True else snapshot.platform.allow + site.rules.allow
    deny = snapshot.platform.deny + site.rules.deny
    rules = (*allow, *deny, *filter(None, (rule.unless for rule in deny)))
    return any(
        rule.roles and rule.applies(site.tenant, site.module.id, caller, rule.roles, now) is not False
        for rule in rules
    )


def _is_same(one: KeystoneSpec, other: KeystoneSpec | None) -> bool:
    return other is not None and one.api_url == other.api_url


class KeystoneLookups:
    def __init__(self, keystone: Keystone, store: ShortLivedStore, quotas: Quotas, clock: Clock) -> None:
        self._keystone = keystone
        self._store = store
        self._quotas = quotas
        self._clock = clock
        # Apart, so that junk tokens cannot push roles out.
        self._caches: dict[str, LRUCache[str, _Answer]] = {
            kind: LRUCache(_ENTRIES) for kind in ("roles", "token")
        }
        self._accepted: LRUCache[tuple[str, str], bool] = LRUCache(_ENTRIES)
        self._down: set[str] = set()  # tenants whose latest lookup of roles failed
        self._flights: SingleFlight[_Answer] = SingleFlight()

    async def roles(
        self, snapshot: Snapshot, site: Site, caller: Caller, token: KeystoneToken | None
    ) -> tuple[Roles, float]:
        """The caller's roles on this site, and until when they hold."""
        if not shares_keystone(snapshot, site, caller):
            return _NO_ROLES, math.inf
        tenant, home = snapshot.tenants[site.tenant], snapshot.tenants[caller.tenant]
        project = tenant.module_spec(site).keystone_project or site.module.name
        if token:
            in_domain = token.scope_domain == domain_of(tenant)
            on_project = token.roles if in_domain and token.project == project else ()
            return _named(on_project, token.roles if in_domain and token.project is None else ()), math.inf
        user = keystone_user(home, caller)
        if not isinstance(user, str):
            return _NO_ROLES if user is None else user, math.inf

        async def ask(account: KeystoneAccount) -> Any:
            found = await self._keystone.assignments(
                account, user=user, user_domain=domain_of(home), domain=domain_of(tenant)
            )
            self._down.discard(tenant.id)
            by_project = {name: sorted(roles) for name, roles in found.on_projects.items()}
            return [sorted(found.on_domain), by_project]

        # In an outage, roles that only a header wants are not waited for. The call goes on, as a probe.
        impatient = tenant.id in self._down and not _roles_can_decide(snapshot, site, caller, self._clock())
        key = digest(domain_of(tenant), domain_of(home), user)
        try:
            async with asyncio.timeout(_OUTAGE_WAIT_SECONDS if impatient else None):
                (on_domain, on_projects), expires = await self._cached(snapshot, tenant, "roles", key, ask)
        except (Refusal, TimeoutError) as error:
            self._down.add(tenant.id)
            refusal = error.again() if isinstance(error, Refusal) else Refusal(Reason.KEYSTONE_UNAVAILABLE)
            return Unknown(refusal), self._clock() + _RETRY_SECONDS
        return _named(on_projects.get(project, ()), on_domain), expires

    async def token(
        self, snapshot: Snapshot, tenant: Tenant, token: str
    ) -> tuple[KeystoneToken | None, float]:
        name = digest(token, size=32)

        async def ask(account: KeystoneAccount) -> Any:
            # Junk does not lock out a token that Keystone has accepted before.
            validate = partial(self._keystone.validate, account, token)
            if (tenant.realm, name) in self._accepted:
                found = await validate()
            else:
                found = await self._quotas.try_unknown_token(tenant, Traffic.KEYSTONE_TOKENS, validate)
            if found is None:
                return None
            scope = [found.scope_domain, found.project, sorted(found.roles)]
            return [found.user, found.user_domain, *scope, found.expires_at]

        fields, expires = await self._cached(snapshot, tenant, "token", name, ask)
        if fields is None or fields[5] <= self._clock():
            self._accepted.pop((tenant.realm, name), None)
            return None, expires
        self._accepted[tenant.realm, name] = True
        user, user_domain, scope_domain, project, roles, ends = fields
        found = KeystoneToken(user, user_domain, scope_domain, project, frozenset(roles), ends)
        return found, min(expires, ends)

    async def _cached(
        self,
        snapshot: Snapshot,
        tenant: Tenant,
        kind: str,
        name: str,
        ask: Callable[[KeystoneAccount], Awaitable[Any]],
    ) -> _Answer:
        account, spec = account_of(tenant), tenant.spec.keystone
        assert account and spec
        key = digest(tenant.realm, account.url, str(spec.cache_ttl), name, size=24)
        answer = self._caches[kind].get(key)
        hit = answer is not None and answer[1] > self._clock()
        lookup_counter(f"keystone_{kind}", "hit" if hit else "miss").inc()
        if answer and hit:
            return answer

        async def fetch() -> _Answer:
            # The store only saves calls here, so its outage is not Keystone's.
            keys, place, stored = snapshot.secrets.keys, f"keystone {kind} {key}", None
            with suppress(Refusal):
                stored = unseal(keys, place, await self._store.get(tenant.realm, f"keystone-{kind}", key))
            if not stored or stored[1] <= self._clock():
                stored = [await ask(account), self._clock() + spec.cache_ttl]
                with suppress(Refusal):
                    sealed = seal(keys, place, stored)
                    await self._store.put(
                        tenant.realm, f"keystone-{kind}", key, sealed, ttl=spec.cache_ttl or 1, cap=_ENTRIES
                    )
            self._caches[kind][key] = stored[0], stored[1]
            return stored[0], stored[1]

        return await self._flights.run(key, fetch)


def _named(on_project: Iterable[str], on_domain: Iterable[str]) -> frozenset[str]:
    # A project's role that is called domain:admin must not pass for the domain's.
    own = {role for role in on_project if not role.startswith(DOMAIN_ROLE)}
    return frozenset(own | {DOMAIN_ROLE + role for role in on_domain})
