"""Bearer JWTs: access tokens and Kubernetes service accounts."""

from collections.abc import Awaitable, Iterable
from dataclasses import replace

from extauthz.authenticators.bearer_index import BearerIndex, Candidate, fits_several
from extauthz.authenticators.contract import (
    NAMES_NO_TENANT,
    Authenticator,
    Backends,
    Description,
    Identity,
    authorization,
)
from extauthz.config.schema.settings import Bearer, Introspection
from extauthz.config.snapshot import Snapshot, Tenant, per_snapshot
from extauthz.policy.callers import Caller, caller_from_claims, required_claim
from extauthz.policy.claims import Claims, holds, single, values
from extauthz.policy.reasons import Reason, Refusal
from extauthz.policy.sites import Site
from extauthz.providers.claims import unverified_claims
from extauthz.providers.contract import InvalidToken, Issuer, canonical_issuer
from extauthz.sessions.evidence import Evidence, login_issuers
from extauthz.traffic.visit import Visit


def issuer_of(tenant: Tenant, bearer: Bearer) -> Issuer:
    oidc = tenant.spec.oidc
    if oidc and oidc.issuer == bearer.issuer:  # the same provider is reached the same way
        ca_pem, proxy = tenant.pem(bearer.ca_file or oidc.ca_file), bearer.proxy or oidc.proxy
        return Issuer(bearer.issuer, oidc.internal_url, bearer.jwks_url, ca_pem, oidc.clock_skew, proxy)
    issuer = Issuer(bearer.issuer, None, bearer.jwks_url, tenant.pem(bearer.ca_file), proxy=bearer.proxy)
    return replace(issuer, clock_skew=oidc.clock_skew) if oidc else issuer


def bearer_caller(tenant: Tenant, bearer: Bearer | Introspection, claims: Claims) -> Caller:
    """From the claims of a token whose signature, issuer, audience and lifetime are right."""
    # Keycloak marks its ID tokens so. A tenant that wants them anyway says that in `require`.
    if claims.get("typ") == "ID" and "ID" not in bearer.require.get("typ", ()):
        detail = "The bearer token is not accepted: it is an ID token. Send the access token."
        raise Refusal(Reason.INVALID_CREDENTIALS, detail)
    for name, wanted in bearer.require.items():
        if holds(claims, name, wanted) is not True:
            detail = f"The bearer token is not accepted: its “{name}” claim has none of the required values."
            got = ", ".join(values(claims, name))
            raise Refusal(Reason.INVALID_CREDENTIALS, detail, expected=", ".join(wanted), got=got)
    caller = caller_from_claims(claims, bearer.claims, tenant.id, tenant.claim_value)
    permissions = caller.permissions.union(bearer.permissions)
    return replace(caller, kind="" if bearer.same_users else "bearer", permissions=permissions)


@per_snapshot
def _index(snapshot: Snapshot) -> BearerIndex[Bearer]:
    tenants = snapshot.tenants.values()
    return BearerIndex(snapshot, ((b.issuer, t, b) for t in tenants for b in t.spec.bearer))


_some_introspect = per_snapshot(lambda snapshot: any(t.spec.introspection for t in snapshot.tenants.values()))


class BearerJwts(Authenticator):
    kind = "bearer"
    headers = ("authorization",)

    async def identify(self, visit: Visit, site: Site, now: float) -> Identity | None:
        snapshot, token = visit.snapshot, authorization(visit.request, "bearer") or ""
        entries = [(tenant, bearer) for tenant in snapshot.admitted(site) for bearer in tenant.spec.bearer]
        issuer = unverified_claims(token).get("iss") if token and entries else None

        async def attempt(tenant: Tenant, bearer: Bearer) -> Identity:
            claims = await self._verified_claims(tenant, bearer, token)
            expires = float(claims["exp"])
            return await bearer_identity(self.backends, snapshot, site, tenant, bearer, claims, expires)

        return await first_accepted(
            attempt(tenant, each) for tenant, each in entries if each.issuer == issuer
        )

    async def tenant_of(self, visit: Visit, now: float) -> str | None:
        """A JWT that fits an entry is shown to nobody: its issuer is asked only for keys."""
        snapshot, token = visit.snapshot, authorization(visit.request, "bearer") or ""
        claims = unverified_claims(token) if token else {}
        if not isinstance(issuer := claims.get("iss"), str) or not _index(snapshot).knows(issuer):
            return None
        if candidates := _index(snapshot).candidates(issuer, claims):
            return await self._only_fit(candidates, token)
        if _some_introspect(snapshot):  # its tenant may have it introspected, as Keycloak's JWTs can be
            return None
        if values(claims, snapshot.settings.defaults.claims.tenant):
            raise Refusal(Reason.INVALID_CREDENTIALS, "The bearer token fits no organisation.")
        return NAMES_NO_TENANT

    async def _only_fit(self, candidates: list[Candidate[Bearer]], token: str) -> str:
        fits, refusals = [], []
        for each in candidates:
            try:
                claims = await self._verified_claims(each.tenant, each.entry, token)
                bearer_caller(each.tenant, each.entry, claims)
                fits.append(each)
            except Refusal as refusal:
                refusals.append(refusal)
        if len(tenants := {each.tenant.id for each in fits}) > 1:
            raise fits_several(tenants)
        # A tenant whose keys are out of reach might be the token's own, unless the token names another.
        is_unsure = any(each.reason.status >= 500 for each in refusals)
        if not fits or (is_unsure and not any(each.is_named for each in fits)):
            raise gravest(refusals)
        return tenants.pop()

    async def _verified_claims(self, tenant: Tenant, bearer: Bearer, token: str) -> Claims:
        try:
            return await self.backends.providers.verify_bearer(
                issuer_of(tenant, bearer), bearer.audience, token, bearer.audience_claim
            )
        except InvalidToken as error:
            raise Refusal(Reason.INVALID_CREDENTIALS, f"The bearer token is not accepted: {error}.") from None

    @classmethod
    def described(cls, snapshot: Snapshot, site: Site, who: Description) -> Identity | None:
        """`iss` and `aud` choose among the tenant's entries, if they are given."""
        if (tenant := snapshot.tenants.get(who.tenant)) is None or tenant not in snapshot.admitted(site):
            return None
        refusals = []
        for _, bearer in tenant.spec.token_verifiers():
            audiences = set(values(who.claims, bearer.audience_claim) or bearer.audience)
            issuer = canonical_issuer(who.claims.get("iss", bearer.issuer))
            if bearer.issuer in (None, issuer) and audiences & set(bearer.audience):
                try:
                    caller = bearer_caller(tenant, bearer, who.claims)
                    return Identity(caller, caller.id_in(site.tenant), False, "authorization")
                except Refusal as refusal:
                    refusals.append(refusal)
        detail = f"No bearer entry of {tenant.name} has this iss and aud."
        raise gravest([*refusals, Refusal(Reason.INVALID_CREDENTIALS, detail)])


async def bearer_identity(
    backends: Backends,
    snapshot: Snapshot,
    site: Site,
    tenant: Tenant,
    bearer: Bearer | Introspection,
    claims: Claims,
    expires: float,
) -> Identity:
    caller = bearer_caller(tenant, bearer, claims)
    identity = Identity(caller, caller.id_in(site.tenant), False, "authorization", expires)
    if (bearer.issuer or claims.get("iss")) not in login_issuers(tenant):
        return identity
    # A token of the tenant's own provider can belong to somebody who also signs in.
    subjects, subject = backends.sessions.subjects, None
    claimed = (required_claim if bearer.same_users else single)(caller.claims, bearer.claims.subject)
    evidence = Evidence.of(tenant, caller.claims)._replace(subject=claimed, from_access_token=True)
    if bearer.same_users:
        subject = await subjects.claim(tenant, evidence, caller.name)
    elif evidence.subject or evidence.sub:
        look_up = subjects.find(tenant, evidence, single(caller.claims, tenant.spec.claims.user))
        subject = await backends.people.standings.subject_of_token(
            tenant, f"{evidence.subject} {evidence.sub}", look_up
        )
        if subject is None and any(rule.users for rule in snapshot.platform.deny + site.rules.deny):
            raise Refusal(
                Reason.STORE_UNAVAILABLE, cause="a deny names users, and the subject's names cannot be read"
            )
    if subject:
        identity.caller = replace(caller, other_names=subject.names_besides(caller))
        identity.subject_key = subject.key
    return identity


async def first_accepted(attempts: Iterable[Awaitable[Identity | None]]) -> Identity | None:
    """One verifier's refusal counts only if no later one accepts the token."""
    refusals = []
    for attempt in attempts:
        try:
            if identity := await attempt:
                return identity
        except Refusal as refusal:
            refusals.append(refusal)
    if refusals:
        raise gravest(refusals)
    return None


def gravest(refusals: list[Refusal]) -> Refusal:
    """An outage outranks a mismatch, since the verifier that is down might have accepted the token."""
    return max(refusals, key=lambda refusal: refusal.reason.status)
