"""From a tenant's configuration to its provider, and from the provider's tokens to claims."""

from collections.abc import Iterator
from typing import Any

import jwt

from extauthz.config.snapshot import Snapshot, Tenant, inviting_tenants, per_snapshot
from extauthz.policy.claims import Claims, lookup
from extauthz.policy.reasons import Reason, Refusal
from extauthz.policy.rules import Rule
from extauthz.providers.contract import Client, InvalidToken, Issuer, Providers, canonical_issuer

# These claims describe the login itself, so they are taken from the ID token and never from UserInfo.
_LOGIN_CLAIMS = {"iss", "sub", "aud", "azp", "exp", "iat", "nbf", "nonce", "sid", "auth_time", "acr", "amr"}


def client_of(snapshot: Snapshot, tenant: Tenant) -> Client:
    oidc = tenant.spec.oidc
    if not oidc or not oidc.issuer or not oidc.client_id:
        raise Refusal(Reason.BAD_REQUEST, "This organisation has no sign-in.")
    return Client(
        issuer=Issuer(
            oidc.issuer, oidc.internal_url, None, tenant.pem(oidc.ca_file), oidc.clock_skew, oidc.proxy
        ),
        id=oidc.client_id,
        redirect_uri=snapshot.settings.auth_url + tenant.callback_path,
        scopes=oidc.scopes,
        auth_method=oidc.client_auth,
        secret=tenant.reveal(oidc.client_secret),
        private_key=tenant.reveal(oidc.private_key),
        private_key_id=oidc.private_key_id,
        auth_params=tuple(oidc.auth_params.items()),
        asserts_to_issuer=oidc.assertion_audience == "issuer",
        revokes_tokens=oidc.revoke_tokens,
        ends_session=oidc.end_session,
        signed_out_url=oidc.signed_out_url or f"{snapshot.settings.auth_url}/oauth/signed-out",
        tenant=tenant.id,
    )


def unverified_claims(token: str) -> dict[str, Any]:
    try:
        claims = jwt.decode(token, options={"verify_signature": False})
    except (jwt.PyJWTError, ValueError, RecursionError):
        return {}
    if "iss" in claims:
        claims["iss"] = canonical_issuer(claims["iss"])
    return claims


def id_token_expiry(claims: Claims, client: Client, now: float) -> float:
    """An expired token that was accepted within the allowed clock skew lasts until that allowance ends."""
    expiry = float(claims["exp"])
    return expiry if expiry > now else expiry + client.issuer.clock_skew


async def user_info(
    providers: Providers, snapshot: Snapshot, tenant: Tenant, access_token: str | None, id_claims: Claims
) -> dict[str, Any] | None:
    """Returns None if UserInfo is off or absent, or if it fails and no decision depends on it."""
    if not access_token or not (tenant.spec.oidc and tenant.spec.oidc.user_info):
        return None
    try:
        info = await providers.user_info(client_of(snapshot, tenant), access_token)
    except Refusal as refusal:
        # A claim that only UserInfo gives would look absent, and a deny rule on it would not match.
        needed = deciding_claims(snapshot, tenant)
        if missing := [name for name in needed if lookup(id_claims, name) is None]:
            cause = f"{refusal.cause or refusal.detail}; the ID token lacks {missing[0]}; see oidc.userInfo"
            raise Refusal(Reason.PROVIDER_UNAVAILABLE, refusal.detail, cause=cause) from None
        return None
    if info is None:
        return None
    if str(info.get("sub")) != str(id_claims["sub"]):  # OpenID Connect Core 5.3.2
        raise InvalidToken("UserInfo is for another subject than the ID token")
    return {name: value for name, value in info.items() if name not in _LOGIN_CLAIMS}


@per_snapshot
def _known_claims(snapshot: Snapshot) -> dict[str, tuple[str, ...]]:
    """By home tenant. They are kept so that refreshes do not scan all rules while UserInfo is down."""
    return {}


def deciding_claims(snapshot: Snapshot, tenant: Tenant) -> tuple[str, ...]:
    """The claims on which a decision about the tenant's users can depend."""
    if tenant.id not in (known := _known_claims(snapshot)):
        known[tenant.id] = tuple(dict.fromkeys(_deciding_claims(snapshot, tenant)))
    return known[tenant.id]


def _deciding_claims(snapshot: Snapshot, tenant: Tenant) -> Iterator[str]:
    spec, names = tenant.spec, tenant.spec.claims
    wanted = [names.user, names.subject, names.tenant, spec.keystone.user_claim if spec.keystone else None]
    if any(module.permission for module in spec.modules.values()):
        wanted.append(names.permissions)
    exemptions = (unless for site in tenant.sites for _, unless in site.module.owner_paths if unless)
    for rule in (*_rules_about(snapshot, tenant.id), *exemptions):
        wanted += [*rule.claims, names.groups if rule.groups else None]
        if rule.email_domains:
            wanted += [names.email, None if rule.denies else "email_verified"]
    return filter(None, wanted)


def _rules_about(snapshot: Snapshot, home: str) -> Iterator[Rule]:
    """The rules that can apply to a tenant's users, there or where they are guests."""
    platform, tenants = snapshot.platform, snapshot.tenants
    hosts = {home, *inviting_tenants(snapshot).get(home, ())}
    for invitation in (rule for rule in platform.allow if home in rule.from_tenants):
        hosts |= tenants.keys() & (invitation.tenants or tenants)
    for rules, where in ((platform, hosts), *((tenants[name].rules, {name}) for name in hosts)):
        for rule in rules.allow + rules.deny + rules.admins:
            if reached := where & rule.tenants if rule.tenants else where:
                host = home if home in reached else next(iter(reached))
                if rule.speaks_of(home, host) and not rule.dry_run:
                    yield rule
                    if rule.unless and rule.unless.speaks_of(home, host):
                        yield rule.unless
