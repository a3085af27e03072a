"""A login begins and finishes on the application's host. `round_trip` has the steps between."""

import string
from dataclasses import astuple, dataclass
from urllib.parse import quote, urlencode

from extauthz.common.limits import URL_BYTES
from extauthz.common.sealing import digest, random_name, seal, seal_text, unseal, unseal_text
from extauthz.config.snapshot import Tenant
from extauthz.login.bindings import bind, held_bindings, restart_once
from extauthz.policy.http.messages import Respond, redirect
from extauthz.policy.http.origins import is_deliberate
from extauthz.policy.http.paths import return_path
from extauthz.policy.reasons import Reason, Refusal
from extauthz.policy.sites import Site
from extauthz.sessions.record import Session, split_home, with_home
from extauthz.sessions.repository import Sessions
from extauthz.traffic.visit import ROUTES, Visit

_TICKET_SECONDS = 30
_TICKETS = 10_000
_FRAGMENT_CHARACTERS = 4096
_HINT_CHARACTERS = 320  # the longest email address


@dataclass(frozen=True, slots=True)
class Intent:
    """Who wants to sign in where. It travels sealed, so an anonymous request stores nothing."""

    home: str
    host: str
    binding: str
    restarted: bool
    switch_account: bool
    return_to: str

    @classmethod
    def open(cls, visit: Visit, sealed: str) -> "Intent":
        fields = unseal_text(visit.snapshot.secrets.keys, "intent", sealed)
        if not fields:
            raise expired_link()
        return cls(*fields)

    def enter(self, visit: Visit) -> Tenant:
        """Checks it against today's configuration, and returns the tenant to sign in through."""
        if self.host == visit.snapshot.auth_host:
            visit.return_to = self.return_to
            return visit.enter_auth_host(self.home)
        site = visit.snapshot.sites.get(self.host)
        if site is None:
            raise visit.snapshot.missing_site(self.host)[1]
        visit.enter(site)
        visit.return_to = self.return_to
        return visit.home_tenant(self.home)


def expired_link() -> Refusal:
    return Refusal(Reason.LOGIN_FAILED, "This sign-in link has expired, or was used before.")


def with_fragment(return_to: str, fragment: str) -> str:
    """A fragment that is too long is left out. It never fails a login."""
    fragment = quote(fragment, safe=string.punctuation)
    fits = 0 < len(fragment) <= _FRAGMENT_CHARACTERS
    return f"{return_to}#{fragment}" if fits and "#" not in return_to else return_to


def consent_to_leave(cookie: str) -> str:
    """Shows the auth host that the session's own user asked for another account, and not another site."""
    return digest("leave", cookie)


def begin_login(visit: Visit, site: Site, query: dict[str, str]) -> Respond:
    wanted, _, fragment = query.get("rd", "/").partition("#")
    path = return_path(wanted.removeprefix(site.origin) if wanted.startswith(f"{site.origin}/") else wanted)
    if len(path) > URL_BYTES:
        raise Refusal(Reason.BAD_REQUEST, "The address to return to is longer than the limit of 8 KiB.")
    visit.return_to = with_fragment(path, fragment)
    # Only the auth host can see whether this browser is signed in as a guest, so a plain link goes on to it
    # even if the site's own tenant has no login.
    is_plain = "tenant" not in query
    home = visit.snapshot.tenants[site.tenant]
    if not (is_plain and not home.spec.oidc and site.guests(visit.snapshot.platform)):
        home = visit.home_tenant(query.get("tenant", site.tenant))
    binding, cookies = bind(visit)
    intent = Intent(
        home.id, site.host, binding, "retry" in query, query.get("prompt") == "login", visit.return_to
    )
    sealed = seal_text(visit.snapshot.secrets.keys, "intent", astuple(intent))
    # Release 0.1.0 fails on a further element in the intent, and ignores a further parameter.
    passed = {"intent": sealed} | ({"plain": "1"} if is_plain else {})
    if hint := query.get("login_hint"):
        if len(hint) > _HINT_CHARACTERS:
            detail = f"The login_hint is longer than the limit of {_HINT_CHARACTERS} characters."
            raise Refusal(Reason.BAD_REQUEST, detail)
        passed["login_hint"] = hint
    held = visit.cookie_values(visit.snapshot.cookies.session)
    if intent.switch_account and held and is_deliberate(visit.request, site.origin):
        passed["leave"] = consent_to_leave(split_home(held[0], site.tenant)[0])
    url = f"{visit.snapshot.settings.auth_url}/oauth/start?{urlencode(passed)}"
    return redirect(url, ("x-extauthz-reason", Reason.LOGIN_REQUIRED), *cookies)


async def issue_ticket(
    sessions: Sessions, visit: Visit, home: Tenant, session: Session, intent: Intent
) -> str:
    """The URL that completes the login on the application's host. The auth host's pages need no ticket."""
    if visit.site is None:
        return visit.snapshot.settings.auth_url + intent.return_to
    ticket = f"1.{random_name()}"
    key = digest(ticket)
    sealed = seal(visit.snapshot.secrets.keys, f"ticket {home.realm} {key}", [session.id, astuple(intent)])
    await sessions.store.put(home.realm, "ticket", key, sealed, ttl=_TICKET_SECONDS, cap=_TICKETS)
    return f"{visit.site.origin}{ROUTES}finish?ticket={with_home(ticket, home.id, visit.tenant)}"


async def finish_login(sessions: Sessions, visit: Visit, site: Site, query: dict[str, str]) -> Respond:
    keys = visit.snapshot.secrets.keys
    ticket, home_name = split_home(query.get("ticket", ""), site.tenant)
    home, key = visit.home_tenant(home_name), digest(ticket)
    store, purpose = sessions.store, f"ticket {home.realm} {key}"
    # A service worker with navigation preload asks twice at once. The request that does not get the ticket
    # finds this copy, which tells where the login was going and never gives a cookie.
    if copy := await store.get(home.realm, "ticket", key):
        await store.put(home.realm, "used-ticket", key, copy, ttl=_TICKET_SECONDS, cap=_TICKETS)
    # The ticket is deleted before it is checked, so one that reached the wrong browser or host is used up.
    taken = await store.take(home.realm, "ticket", key)
    record = unseal(keys, purpose, taken or await store.get(home.realm, "used-ticket", key))
    if not record or (intent := Intent(*record[1])).host != site.host:
        raise expired_link()
    if not taken:
        if intent.binding not in held_bindings(visit):
            raise expired_link()
        return redirect(site.origin + intent.return_to)
    visit.return_to = intent.return_to
    if intent.binding not in held_bindings(visit):
        return restart_once(visit, intent.restarted)
    session = await sessions.by_id(keys, home, record[0])
    cookie = session and await sessions.issue_cookie(home, session, site.host)
    if not session or not cookie:
        raise Refusal(Reason.LOGIN_FAILED, "The session ended before signing in was complete.")
    jar, seconds = visit.snapshot.cookies, session.deadline - sessions.clock() + 1
    header = jar.set(jar.session, with_home(cookie, home.id, site.tenant), seconds)
    return redirect(site.origin + intent.return_to, header)
