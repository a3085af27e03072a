"""The routes `/` and `/home/…`, and the home page itself."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import parse_qs

from extauthz.authenticators.contract import Identity
from extauthz.config.snapshot import Tenant
from extauthz.home.token_pages import Form, TokenPages, field
from extauthz.home.views import module_titles, render
from extauthz.home.visitors import Visitors
from extauthz.login.logout import Logout
from extauthz.pages import notices
from extauthz.people.people import Application, People
from extauthz.policy.http.messages import Respond, redirect
from extauthz.policy.reasons import Reason, Refusal
from extauthz.sessions.record import is_token_id
from extauthz.traffic.visit import Visit, parameters, require_method

Page = Callable[[Visit, Tenant, Identity, Form], Awaitable[Respond]]

_FORM_BYTES = 32 * 1024


@dataclass(frozen=True, slots=True)
class Account:
    tenant: Tenant
    user: str
    applications: list[Application]
    is_admin: bool


class Home:
    def __init__(self, visitors: Visitors, people: People, tokens: TokenPages, logout: Logout) -> None:
        self._visitors = visitors
        self._people = people
        self._sessions = people.sessions
        self._logout = logout
        self._pages: dict[tuple[str, str], Page] = {
            ("GET", ""): self._home,
            ("POST", "end"): self._end,
            ("GET", "tokens/new"): tokens.new,
            ("POST", "tokens/new"): tokens.order,
            ("GET", "terminal"): tokens.ask_for_code,
            ("POST", "terminal"): tokens.take_code,
        }

    async def handle(self, visit: Visit, body: bytes) -> Respond:
        request = visit.request
        path, _, query = request.target.partition("?")
        name, _, rest = path.removeprefix("/home").strip("/").partition("/")
        if not name:
            require_method(request, "GET", "HEAD")
            wanted = parameters(query).get("organisation", "")
            return (path == "/" and not wanted and await self._all_tenants(visit)) or _ask(visit, wanted)
        page = self._pages.get(("GET" if request.method == "HEAD" else request.method, rest))
        if page is None:
            return notices.not_found()
        if not _signs_in_here(visit, name):
            return _ask(visit, name)
        tenant, identity = await self._visitors.require(visit, name)
        if len(body) > _FORM_BYTES:
            raise Refusal(Reason.BAD_REQUEST, "The form is larger than the limit of 32 KiB.")
        form = parse_qs(body.decode(errors="replace"), keep_blank_values=True)
        return await page(visit, tenant, identity, form)

    async def _account(self, visit: Visit, tenant: Tenant, identity: Identity) -> Account:
        snapshot, caller, subject = visit.snapshot, identity.caller, identity.subject_key
        applications = await self._people.applications(snapshot, caller, subject or "")
        is_admin = await self._people.administers(snapshot, tenant, caller, subject)
        return Account(tenant, identity.user, applications, is_admin)

    async def _all_tenants(self, visit: Visit) -> Respond | None:
        visitors = [each async for each in self._visitors.all(visit)]
        if len(visitors) == 1:
            return await self._home(visit, *await self._visitors.require(visit, visitors[0][0].id), {})
        accounts = []
        for tenant, identity in visitors:
            with suppress(Refusal):  # that tenant's own home page says why
                accounts.append(await self._account(visit, tenant, identity))
        return render("accounts", "Your applications", accounts=accounts) if accounts else None

    async def _home(self, visit: Visit, tenant: Tenant, identity: Identity, _: Form) -> Respond:
        keys, own = visit.snapshot.secrets.keys, identity.session
        assert own
        return render(
            "home",
            tenant.title,
            account=await self._account(visit, tenant, identity),
            tenant=tenant,
            own_id=own.id,
            sessions=await self._sessions.of_account(keys, tenant, own, tokens=False),
            tokens=await self._sessions.of_account(keys, tenant, own, tokens=True),
            titles=module_titles(tenant),
            home_url=visit.home_url(tenant.id),
            now=self._people.clock(),
        )

    async def _end(self, visit: Visit, tenant: Tenant, identity: Identity, form: Form) -> Respond:
        """The provider is not told: Keycloak would sign the browser out along with a token."""
        keys, wanted, user = visit.snapshot.secrets.keys, field(form, "id"), identity.user
        assert identity.session
        if wanted == identity.session.id:
            return await self._logout.at_auth_host(visit, tenant.id)
        is_token = is_token_id(wanted)
        for session, _ in await self._sessions.of_account(keys, tenant, identity.session, tokens=is_token):
            if session.id == wanted:
                await self._sessions.end(tenant, [wanted], "ended_by_owner", user, visit.request.id)
                action = "token_revoked" if is_token else "sessions_ended"
                detail = session.personal["name"] if session.personal else session.device
                self._people.audit.record(
                    keys, tenant, action, actor=user, subject=user, reason="ended_by_owner", detail=detail
                )
        return redirect(f"/home/{tenant.id}#{'tokens' if is_token else 'sessions'}", status=303)


def _signs_in_here(visit: Visit, name: str) -> bool:
    tenant = visit.snapshot.tenants.get(name.lower())
    return bool(tenant and tenant.spec.oidc)


def _ask(visit: Visit, name: str) -> Respond:
    if _signs_in_here(visit, name.strip()):
        return redirect(visit.home_url(name.strip().lower()))
    return notices.start(visit.snapshot.settings.domain, name)
