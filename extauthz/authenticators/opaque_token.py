"""Opaque bearer tokens, which only their provider can read. It is asked by introspection (RFC 7662)."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from itertools import starmap
from urllib.parse import urlsplit

from cachetools import LRUCache

from extauthz.authenticators.bearer_index import BearerIndex, fits_several
from extauthz.authenticators.bearer_jwt import bearer_identity, first_accepted, gravest
from extauthz.authenticators.contract import (
    Authenticator,
    Backends,
    Description,
    Identity,
    as_platform,
    authorization,
)
from extauthz.common.sealing import digest
from extauthz.common.single_flight import SingleFlight
from extauthz.config.schema.settings import Introspection
from extauthz.config.snapshot import Snapshot, Tenant, per_snapshot
from extauthz.keystone.lookups import token_verifiers
from extauthz.policy.claims import Claims, values
from extauthz.policy.reasons import Reason, Refusal
from extauthz.policy.sites import Site
from extauthz.providers.introspection import IntrospectionClient
from extauthz.telemetry.metrics import lookup_counter
from extauthz.traffic.quotas import Traffic
from extauthz.traffic.visit import Visit

_ENTRIES = 20_000
_CLIENTS_ASKED = 8  # about one token that has no tenant yet
_KEYSTONE_TOKEN = "gAAAAA"  # how every Fernet token starts
_ACCESS_TOKEN_TYPES = {"bearer", "access_token"}


@dataclass(frozen=True, slots=True)
class _Answer:
    claims: Claims | None
    until: float


class _PlatformEndpoints:
    """The entries that may be shown a token with no tenant yet, and the clients that most of them share."""

    def __init__(self, snapshot: Snapshot) -> None:
        entries = [
            (entry.url, tenant, entry)
            for _, tenant in sorted(snapshot.tenants.items())
            for entry in tenant.spec.introspection
            if is_run_by_platform(snapshot, entry)
        ]
        self.index = BearerIndex(snapshot, entries)
        clients: dict[tuple[str | None, ...], tuple[Tenant, Introspection]] = {}
        users: defaultdict[tuple[str | None, ...], set[str]] = defaultdict(set)
        for url, tenant, entry in entries:
            key = url, entry.client_id, tenant.reveal(entry.client_secret)
            clients.setdefault(key, (tenant, entry))
            users[key].add(tenant.id)

        def rank(key: tuple[str | None, ...]) -> tuple[int, int]:
            """One tenant's long list must not take the places of the other tenants' clients."""
            tenant, entry = clients[key]
            return -len(users[key]), tenant.spec.introspection.index(entry)

        chosen = (clients[key] for key in sorted(clients, key=rank)[:_CLIENTS_ASKED])
        self.clients = [(as_platform(tenant), entry) for tenant, entry in chosen]


_platform_endpoints = per_snapshot(_PlatformEndpoints)


class OpaqueTokens(Authenticator):
    kind = "bearer"
    headers = ("authorization",)

    def __init__(self, backends: Backends) -> None:
        self.backends = backends
        # The two are kept apart, so that junk tokens cannot push the good ones out.
        self._active: LRUCache[str, _Answer] = LRUCache(_ENTRIES)
        self._inactive: LRUCache[str, _Answer] = LRUCache(_ENTRIES)
        self._flights: SingleFlight[_Answer] = SingleFlight()

    async def identify(self, visit: Visit, site: Site, now: float) -> Identity | None:
        snapshot, token = visit.snapshot, authorization(visit.request, "bearer")
        if not token or (token.startswith(_KEYSTONE_TOKEN) and token_verifiers(snapshot, site)):
            return None

        async def attempt(tenant: Tenant, entry: Introspection) -> Identity | None:
            if visit.authenticator and not is_run_by_platform(snapshot, entry):
                return None
            answer = await self._introspect(tenant, entry, token, now)
            if (claims := answer.claims) is None:
                return None
            until = min(answer.until, _check(entry, claims, now))
            verifier = _with_issuer(tenant, entry, claims)
            return await bearer_identity(self.backends, snapshot, site, tenant, verifier, claims, until)

        return await first_accepted(starmap(attempt, introspection_entries(snapshot, site)))

    async def tenant_of(self, visit: Visit, now: float) -> str | None:
        snapshot, token = visit.snapshot, authorization(visit.request, "bearer")
        if not token or token.startswith(_KEYSTONE_TOKEN):
            return None
        shared = _platform_endpoints(snapshot)
        fits, refusals = set(), []
        for asker, entry in shared.clients:
            try:
                claims = (await self._introspect(asker, entry, token, now)).claims
            except Refusal as refusal:  # one tenant's wrong secret must not stop the others' tokens
                refusals.append(refusal)
                continue
            if claims is not None:
                fits |= {each.tenant.id for each in shared.index.candidates(entry.url, claims)}
        if len(fits) > 1:
            raise fits_several(fits)
        if refusals and not fits:
            raise gravest(refusals)
        return fits.pop() if fits else None

    @classmethod
    def described(cls, snapshot: Snapshot, site: Site, who: Description) -> Identity | None:
        return None  # a described bearer token has only its claims, so `BearerJwts` answers for both

    async def _introspect(self, tenant: Tenant, entry: Introspection, token: str, now: float) -> _Answer:
        secret, ca_pem = tenant.reveal(entry.client_secret) or "", tenant.pem(entry.ca_file)
        client = IntrospectionClient(
            entry.url, entry.client_id, entry.client_auth, secret, ca_pem, entry.proxy, tenant.id
        )
        key = digest(tenant.realm, entry.url, entry.client_id, str(entry.cache_ttl), token, size=32)
        known = self._active.get(key) or self._inactive.get(key)
        lookup_counter("introspection", "hit" if known and now < known.until else "miss").inc()
        if known and now < known.until:
            return known

        async def ask() -> _Answer:
            # A flood of junk does not lock out a token that the provider has accepted before.
            call = partial(self.backends.introspector.introspect, client, token)
            if key in self._active:
                claims = await call()
            else:
                claims = await self.backends.quotas.try_unknown_token(tenant, Traffic.OPAQUE_TOKENS, call)
            self._active.pop(key, None)
            answer = _Answer(claims, now + entry.cache_ttl)
            (self._inactive if claims is None else self._active)[key] = answer
            return answer

        return await self._flights.run(key, ask)


def introspection_entries(snapshot: Snapshot, site: Site) -> list[tuple[Tenant, Introspection]]:
    """Of the host's tenant and its guests. A token is never shown to an endpoint that a guest runs."""
    own, *guests = snapshot.admitted(site)
    entries = [(own, entry) for entry in own.spec.introspection]
    trusted = {entry.url for _, entry in entries}
    for guest in guests:
        entries += [
            (guest, entry)
            for entry in guest.spec.introspection
            if entry.url in trusted or is_run_by_platform(snapshot, entry)
        ]
    return entries


def is_run_by_platform(snapshot: Snapshot, entry: Introspection) -> bool:
    """Whether the endpoint is at the origin of `defaults.oidc`, and is reached as the platform would."""
    shared = snapshot.settings.defaults.oidc
    if not shared or entry.proxy not in (None, shared.proxy) or entry.ca_file not in (None, shared.ca_file):
        return False
    origins = (urlsplit(each)[:2] for each in (shared.issuer, shared.internal_url) if each)
    return urlsplit(entry.url)[:2] in origins


def _with_issuer(tenant: Tenant, entry: Introspection, claims: Claims) -> Introspection:
    """An answer may leave `iss` out. From the tenant's own provider, its subject can still be blocked."""
    oidc = tenant.spec.oidc
    if oidc is None or "iss" in claims or not values(claims, entry.claims.subject):
        return entry
    addresses = tuple(f"{each.rstrip('/')}/" for each in (oidc.issuer, oidc.internal_url) if each)
    return entry.model_copy(update={"issuer": oidc.issuer}) if entry.url.startswith(addresses) else entry


def _check(entry: Introspection, claims: Claims, now: float) -> float:
    """A provider calls every live token active, whoever it is for. Returns when this one expires."""
    expires = claims.get("exp", math.inf)
    kinds = {kind.lower() for name in ("token_type", "typ") for kind in values(claims, name)}
    if set(entry.audience).isdisjoint(values(claims, entry.audience_claim)):
        mistake = f"its {entry.audience_claim} is not this service's"
    elif entry.issuer and claims.get("iss") != entry.issuer:
        mistake = "it is from another issuer"
    elif not kinds <= _ACCESS_TOKEN_TYPES or "cnf" in claims:
        mistake = "it is not an access token that anyone who holds it may use"
    elif type(expires) not in (int, float) or expires <= now:
        mistake = "it has expired"
    else:
        return float(expires)
    raise Refusal(Reason.INVALID_CREDENTIALS, f"The bearer token is not accepted: {mistake}.")
