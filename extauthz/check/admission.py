"""Turns an identity and its roles into what it may do on a site, and the headers that go with an allow."""

from functools import lru_cache
from itertools import filterfalse

from extauthz.authenticators.contract import BYTES_PER_RULE, Admission, Identity
from extauthz.config.snapshot import Snapshot
from extauthz.policy.access import Access, GrantRules
from extauthz.policy.decision import ALLOWED
from extauthz.policy.http.headers import identity_headers
from extauthz.policy.http.messages import Forwarding
from extauthz.policy.rules import Roles
from extauthz.policy.sites import Site, suspended
from extauthz.policy.truth import Unknown
from extauthz.sessions.renewal_times import forwarded_until


def admission_for(
    snapshot: Snapshot,
    site: Site,
    identity: Identity,
    roles: Roles,
    until: float,
    now: float,
    grants: GrantRules,
) -> Admission:
    caller, tenant = identity.caller, snapshot.tenants[site.tenant]
    spec = tenant.module_spec(site)
    if (home := snapshot.tenants.get(caller.tenant)) and home.spec.state == "suspended":
        raise suspended()
    access = Access(site, snapshot.platform, caller, roles, now, grants)
    known_roles = () if isinstance(roles, Unknown) else roles
    headers = identity_headers(caller, site.tenant, site.module.id, known_roles, spec.headers, access.slug)
    removed = list(site.module.scrubber.owned)

    forwards = spec.forward_token != "none" and caller.tenant == site.tenant
    if identity.session and spec.forward_token != "none":
        header = (spec.forward_token_header or "authorization").lower()
        token = identity.session.token(spec.forward_token)[0]
        expires = forwarded_until(identity.session, spec.forward_token)
        # The application trusts this header to come from us, so without a token it goes.
        removed.append(header)
        if forwards and token and now < expires:
            headers[header] = token if spec.forward_token_header else f"Bearer {token}"
            until = min(until, expires)
    elif not identity.session:
        if identity.credential_header and not forwards:
            removed.append(identity.credential_header)
        trusts_authorization = spec.forward_token != "none" and not spec.forward_token_header
        if trusts_authorization and identity.credential_header != "authorization":
            removed.append("authorization")  # nobody has checked it

    metadata = {
        "reason": ALLOWED,
        "tenant": site.tenant,
        "module": site.module.id,
        "user": headers["x-user-id"],
    }
    forwarding = Forwarding(
        tuple(headers.items()),
        tuple(filterfalse(headers.__contains__, dict.fromkeys(removed))),
        metadata,
    )
    needs_instance = bool(spec.per_user and spec.per_user.provision)
    if identity.weigh:
        identity.weigh(BYTES_PER_RULE * access.bound_rules + sum(map(len, headers.values())))
    needs_authorizer = bool(tenant.spec.authorizer or snapshot.settings.platform.authorizer)
    return Admission(access, forwarding, min(until, access.valid_until), needs_instance, needs_authorizer)


@lru_cache(maxsize=4096)
def anonymous_forwarding(tenant: str, module: str, owned_headers: tuple[str, ...]) -> Forwarding:
    """On a public path the application is told where it is, and nothing of the caller."""
    told = {"x-tenant-id": tenant, "x-module-id": module}
    removed = tuple(name for name in owned_headers if name not in told)
    return Forwarding(tuple(told.items()), removed, {"reason": ALLOWED, "tenant": tenant, "module": module})
