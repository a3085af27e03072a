"""The middle of a login, on the auth host: to the provider and back."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from urllib.parse import urlencode

from extauthz.common.limits import URL_BYTES
from extauthz.common.sealing import random_name
from extauthz.config.snapshot import Tenant
from extauthz.login.app_host import Intent, consent_to_leave, expired_link, issue_ticket, with_fragment
from extauthz.login.bindings import LOGIN_SECONDS, bind, held_bindings, restart, restart_once
from extauthz.login.landing import SIGNED_OUT_PATH, remember_application, tenants_with_a_cookie
from extauthz.login.logout import end_in_browser
from extauthz.login.provider_reply import ProviderReply
from extauthz.login.state import State
from extauthz.pages import notices
from extauthz.people.people import People
from extauthz.policy.http.messages import Request, Respond, redirect
from extauthz.policy.http.origins import is_deliberate
from extauthz.policy.http.paths import return_path
from extauthz.policy.reasons import Reason, Refusal
from extauthz.providers.claims import client_of
from extauthz.providers.contract import Providers
from extauthz.sessions.record import Session, fingerprint
from extauthz.sessions.repository import Sessions
from extauthz.telemetry.metrics import LOGINS
from extauthz.traffic.quotas import Quotas, Traffic
from extauthz.traffic.refusals import log_visit
from extauthz.traffic.visit import Visit

AfterTokenLogin = Callable[[Visit, Tenant, str, Session], Awaitable[Respond]]
FindGuest = Callable[[Visit], Awaitable[Tenant | None]]

_KEYCLOAK_PATH = "/realms/"  # every Keycloak issuer has it


class ProviderLogin:
    # Both need the check, which lies above this package, so the wiring sets them.
    after_token_login: AfterTokenLogin
    find_guest: FindGuest

    def __init__(self, sessions: Sessions, providers: Providers, quotas: Quotas, people: People) -> None:
        self._sessions = sessions
        self._store = sessions.store
        self._providers = providers
        self._quotas = quotas
        self._people = people

    async def start_here(self, visit: Visit, query: dict[str, str]) -> Respond:
        """A login for a page of the auth host."""
        snapshot, home = visit.snapshot, visit.enter_auth_host(query.get("tenant", ""))
        path = return_path(query.get("rd", f"/home/{home.id}"))
        if len(path) > URL_BYTES:
            raise Refusal(Reason.BAD_REQUEST, "The address to return to is longer than the limit of 8 KiB.")
        intent = Intent(
            home.id, snapshot.auth_host, "", "retry" in query, query.get("prompt") == "login", path
        )
        passed = {"fragment": ""}
        held = visit.cookie_values(snapshot.cookies.sign_on(home.id))
        if held and is_deliberate(visit.request, snapshot.settings.auth_url):
            passed["leave"] = consent_to_leave(held[0])
        return await self._start(visit, intent, passed)

    async def start(self, visit: Visit, query: dict[str, str]) -> Respond:
        intent = Intent.open(visit, query.get("intent", ""))
        if "plain" in query and not intent.switch_account:
            intent = await self._through_own_tenant(visit, intent)
        return await self._start(visit, intent, query)

    async def _through_own_tenant(self, visit: Visit, intent: Intent) -> Intent:
        """A plain link names no tenant. A guest who is signed in elsewhere, and would get in, needs none."""
        signed_in = [tenant.id for tenant in tenants_with_a_cookie(visit)]
        site = visit.snapshot.sites.get(intent.host)
        if not site or signed_in in ([], [site.tenant]):
            return intent
        if await self._sessions.of_browser(visit, visit.snapshot.tenants[site.tenant]):
            return intent
        visit.enter(site)
        visit.return_to = intent.return_to
        guest = await self.find_guest(visit)
        return replace(intent, home=guest.id) if guest else intent

    async def start_for_token(self, visit: Visit, home: Tenant, order: str) -> Respond:
        """A token gets a login of its own, so that it shares no refresh token with the browser."""
        self._quotas.spend(home, Traffic.LOGIN_STARTS)
        binding, cookies = bind(visit)
        intent = Intent(home.id, visit.snapshot.auth_host, "", False, False, "/")
        expires = int(self._sessions.clock()) + LOGIN_SECONDS
        state = State(intent, fingerprint(home), binding, random_name(), expires, order)
        return redirect(await self._authorization_url(visit, home, state, None), *cookies, status=303)

    async def _start(self, visit: Visit, intent: Intent, query: dict[str, str]) -> Respond:
        home = await self._enter(visit, intent)
        if not intent.switch_account and (session := await self._sessions.of_browser(visit, home)):
            self._quotas.spend(home, Traffic.SIGNED_IN)
            return redirect(await issue_ticket(self._sessions, visit, home, session, intent))
        if "fragment" not in query and _runs_scripts(visit.request):
            # A fragment follows redirects, but not the provider's login form. Only a script can read it.
            return notices.keep_fragment(f"/oauth/start?{urlencode(query)}")
        self._quotas.spend(home, Traffic.LOGIN_STARTS)
        await asyncio.sleep(self._quotas.login_wait(home))

        binding, cookies = bind(visit)
        expires = int(self._sessions.clock()) + LOGIN_SECONDS
        state = State(intent, fingerprint(home), binding, random_name(), expires)
        with _counting_failure(home):
            url = await self._logout_first(visit, home, state, query.get("leave"))
            url = url or await self._authorization_url(visit, home, state, query.get("login_hint"))
        return_to = with_fragment(intent.return_to, query.get("fragment", ""))
        await state.keep_return_url(self._store, visit, home, return_to)
        return redirect(url, *cookies)

    async def _enter(self, visit: Visit, intent: Intent) -> Tenant:
        site = visit.snapshot.sites.get(intent.host)
        if site and site.tenant != intent.home:
            await self._people.standings.note_guests(visit, site.host)
        return intent.enter(visit)

    async def _authorization_url(self, visit: Visit, home: Tenant, state: State, hint: str | None) -> str:
        return await self._providers.authorization_url(
            client_of(visit.snapshot, home),
            state=state.seal(visit),
            nonce=state.derive("nonce"),
            verifier=state.derive("verifier"),
            prompt="login" if state.intent.switch_account else None,
            login_hint=hint,
            offline=bool(state.token_order),
        )

    async def _logout_first(
        self, visit: Visit, home: Tenant, state: State, consent: str | None
    ) -> str | None:
        """Under prompt=login Keycloak only asks the same user again, so that user must leave first."""
        client = client_of(visit.snapshot, home)
        if not state.intent.switch_account or _KEYCLOAK_PATH not in client.issuer.url:
            return None
        session = await self._sessions.of_browser(visit, home)
        # Any site can link here. With no ID token, Keycloak asks the user before it signs them out.
        if session and consent != consent_to_leave(session.cookie_for(state.intent.host)):
            session = None
        back = visit.snapshot.settings.auth_url + SIGNED_OUT_PATH
        id_token = session.id_token if session else ""
        url = await self._providers.logout_url(client, id_token, back, state=state.seal(visit))
        if url and session:
            await end_in_browser(self._sessions, visit, home, session, "replaced")
        return url

    async def resume(self, visit: Visit, sealed: str) -> Respond | None:
        """Goes on with a login after `_logout_first`. None if this is the end of an ordinary logout."""
        try:
            state = State.open(visit, sealed)
        except Refusal:
            return None
        if state.binding not in held_bindings(visit):
            return None
        home = await self._enter(visit, state.intent)
        self._quotas.spend(home, Traffic.LOGIN_RETURNS)
        return redirect(await self._authorization_url(visit, home, state, None))

    async def callback(self, visit: Visit, path: str, fields: dict[str, str]) -> Respond:
        state = State.open(visit, fields.get("state", ""))
        home = await self._enter(visit, state.intent)
        self._quotas.spend(home, Traffic.LOGIN_RETURNS)
        reply = ProviderReply(self._providers, visit, home, state, fields)
        if state.token_order:
            return await self._complete_for_token(reply, path)
        visit.return_to = await state.return_url(self._store, visit, home)
        with _counting_failure(home):
            return await self._complete(reply, path)

    async def _complete_for_token(self, reply: ProviderReply, path: str) -> Respond:
        visit, home, state = reply.visit, reply.home, reply.state
        visit.return_to = f"/home/{home.id}"
        reply.check_source(path)
        await reply.check_success()
        if state.binding not in held_bindings(visit):
            raise Refusal(Reason.LOGIN_FAILED, "Finish making a token in the browser in which you started.")
        if not await state.claim_code(self._store, home, reply.fields["code"]):
            return redirect(visit.return_url())  # the page that showed the token was loaded again
        return await self.after_token_login(visit, home, state.token_order, await reply.sign_in(self._people))

    async def _complete(self, reply: ProviderReply, path: str) -> Respond:
        visit, home, state = reply.visit, reply.home, reply.state
        reply.check_source(path)
        switch, restarted = state.intent.switch_account, state.intent.restarted
        # Keycloak answers so when its login page was left open for too long.
        if reply.fields.get("error_description") == "authentication_expired" and not restarted:
            return restart(visit, switch_account=switch)
        await reply.check_success()
        session = await self._sessions.of_browser(visit, home)
        application = visit.return_url()
        is_late = self._sessions.clock() > state.expires
        if is_late or state.binding not in held_bindings(visit):
            if session:
                return notices.kept_account(session.user, application, visit.login_url(prompt="login"))
            return restart_once(visit, restarted and not is_late, switch_account=switch)
        if not await state.claim_code(self._store, home, reply.fields["code"]):
            if session:
                return redirect(application)
            raise expired_link()

        fresh = await reply.sign_in(self._people)
        # A second tab joins the session that the first has made.
        if not session or session.subject != fresh.subject or switch:
            if session:
                await end_in_browser(self._sessions, visit, home, session, "replaced")
            session = fresh
            await self._sessions.create(visit.snapshot.secrets.keys, home, session)
        cookie = await self._sessions.issue_cookie(home, session, visit.snapshot.auth_host)
        intent = replace(state.intent, return_to=visit.return_to)
        url = await issue_ticket(self._sessions, visit, home, session, intent)
        LOGINS.labels(home.id, "ok").inc()
        log_visit("login", visit, "signed_in")
        jar = visit.snapshot.cookies
        seconds = session.deadline - self._sessions.clock() + 1
        sign_on = jar.set(jar.sign_on(home.id), cookie or "", seconds)
        return redirect(url, sign_on, remember_application(visit, home, seconds))


@contextmanager
def _counting_failure(home: Tenant) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        LOGINS.labels(home.id, refusal.reason).inc()
        raise


def _runs_scripts(request: Request) -> bool:
    """Whether this is a browser's top-level navigation. Other clients would not run a page's script."""
    headers = request.headers
    return (
        headers.get("sec-fetch-dest") == "document"
        and "upgrade-insecure-requests" in headers
        and headers.get("user-agent", "").startswith("Mozilla/")
    )
