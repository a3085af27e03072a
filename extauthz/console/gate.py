"""Who gets into a tenant's console and API."""

from extauthz.admin.administration import Administration
from extauthz.admin.values import Actor
from extauthz.authenticators.contract import Identity
from extauthz.authenticators.personal_token import PersonalTokens
from extauthz.config.snapshot import Tenant
from extauthz.home.visitors import Visitors
from extauthz.login.landing import tenants_with_a_cookie
from extauthz.people.people import People
from extauthz.policy.callers import Caller
from extauthz.policy.http.origins import foreign_origin
from extauthz.policy.http.paths import return_path
from extauthz.policy.http.personal_tokens import CONSOLE_API, tenant_of
from extauthz.policy.reasons import Reason, Refusal
from extauthz.traffic.quotas import Quotas, Traffic
from extauthz.traffic.visit import Visit

Admitted = tuple[Tenant, Administration]


class Gate:
    def __init__(self, visitors: Visitors, tokens: PersonalTokens, people: People, quotas: Quotas) -> None:
        self._visitors = visitors
        self._tokens = tokens
        self._people = people
        self._quotas = quotas

    async def to_console(self, visit: Visit, name: str) -> Admitted:
        refuse_other_sites(visit, except_links=True)
        return await self._by_cookie(visit, name.lower())

    async def to_api(self, visit: Visit, name: str) -> Admitted:
        """Applications are sent JWTs, passwords and Keystone tokens, so none of those counts here."""
        refuse_other_sites(visit, except_links=False)
        headers = visit.request.headers
        if "authorization" not in headers:
            return await self._by_cookie(visit, name.lower())
        scheme, _, bearer = headers["authorization"].partition(" ")
        # A browser would resend a Basic password.
        token = bearer.strip() if scheme.lower() == "bearer" else ""
        if home := visit.snapshot.tenants.get(tenant_of(token) or ""):
            try:
                identity = await self._tokens.identify_token(visit, token, CONSOLE_API)
            except Refusal:
                self._quotas.spend(home, Traffic.ANONYMOUS)
                raise
            self._quotas.spend(home, Traffic.SIGNED_IN)
            return await self._admit(visit, name.lower(), identity)
        raise Refusal(Reason.INVALID_CREDENTIALS, "The API takes only a personal token that was made for it.")

    async def _by_cookie(self, visit: Visit, name: str) -> Admitted:
        """An admin can belong to another tenant, so each account of this browser is tried, its own first."""
        refused: list[tuple[Refusal, str, Caller | None]] = []
        for home in sorted(tenants_with_a_cookie(visit), key=lambda each: each.id != name):
            visit.caller = None
            try:
                _, identity = await self._visitors.require(visit, home.id)
                return await self._admit(visit, name, identity)
            except Refusal as refusal:
                if refusal.reason is not Reason.LOGIN_REQUIRED:
                    refused.append((refusal, home.id, visit.caller))
        # The page is about the visitor's own tenant, and so it shows nothing of the one that was asked for.
        anonymous = Refusal(Reason.LOGIN_REQUIRED, "Sign in as an admin of this organisation.")
        first, visit.tenant, visit.caller = refused[0] if refused else (anonymous, "", None)
        visit.user = visit.caller.name if visit.caller else None
        visit.home, visit.sign_in_through = visit.tenant or name, name
        if visit.request.method in ("GET", "HEAD"):
            visit.return_to = return_path(visit.request.target)
        elif visit.return_to == "/":
            visit.return_to = f"/console/{name}"
        raise first

    async def _admit(self, visit: Visit, name: str, identity: Identity) -> Admitted:
        snapshot, caller = visit.snapshot, identity.caller
        tenant = snapshot.tenants.get(name)
        if not tenant or not await self._people.administers(snapshot, tenant, caller, identity.subject_key):
            detail = "Your account is not an admin of an organisation with that name."
            raise Refusal(Reason.MISSING_PERMISSION, detail, expected=f"admins of {name}")
        actor = Actor.of(caller, tenant)
        if caller.tenant != tenant.id:  # the tenant can see who from outside has looked at its users
            self._people.audit.visit(snapshot.secrets.keys, tenant, actor.name, "(console)", "admins")
        return tenant, Administration(self._people, snapshot, tenant, actor)


def refuse_other_sites(visit: Visit, *, except_links: bool) -> None:
    """The auth host refuses another site's writes. Reads here are costly, so they are refused too."""
    request, own = visit.request, visit.snapshot.settings.auth_url
    is_link = request.is_navigation and request.headers.get("sec-fetch-dest", "document") == "document"
    if (origin := foreign_origin(request, own)) and not (except_links and is_link):
        raise Refusal(Reason.CROSS_ORIGIN, "Another site made this request.", expected=own, got=origin)
