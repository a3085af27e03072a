"""The end of a logout on the auth host, and the cookies that tell where a browser has been signed in."""

from extauthz.config.snapshot import Tenant
from extauthz.pages import notices
from extauthz.policy.http.messages import Respond
from extauthz.policy.sites import Site
from extauthz.sessions.repository import Sessions
from extauthz.traffic.visit import ROUTES, Visit

SIGNED_OUT_PATH = "/oauth/signed-out"
_TENANTS_SHOWN = 8  # each costs a store read, and anyone can send such cookies


def remember_application(visit: Visit, home: Tenant, seconds: float) -> tuple[str, str]:
    """The cookie that lets the signed-out page offer to sign in again. It proves nothing."""
    jar, host = visit.snapshot.cookies, visit.site.host if visit.site else visit.snapshot.auth_host
    return jar.set(jar.last_login, f"1.{home.id}.{host}", seconds)


def _last_login(visit: Visit) -> tuple[str, Site] | None:
    for value in visit.cookie_values(visit.snapshot.cookies.last_login):
        home, _, host = value.removeprefix("1.").partition(".")
        if home in visit.snapshot.tenants and (site := visit.snapshot.sites.get(host)):
            return home, site
    return None


def _last_tenant(visit: Visit) -> Tenant | None:
    values = visit.cookie_values(visit.snapshot.cookies.last_login)
    return visit.snapshot.tenants.get(values[0].removeprefix("1.").partition(".")[0]) if values else None


def _login_url(home: str, site: Site) -> str:
    return f"{site.origin}/" if home == site.tenant else f"{site.origin}{ROUTES}login?tenant={home}"


def application_url(visit: Visit, tenant: Tenant) -> str:
    """The application to which this browser last signed in through the tenant, or else its first."""
    if (last := _last_login(visit)) and last[0] == tenant.id:
        return _login_url(*last)
    return f"{tenant.sites[0].origin}/" if tenant.sites else "/"


def tenants_with_a_cookie(visit: Visit) -> list[Tenant]:
    """The tenants that this browser may be signed in to."""
    prefix, tenants = visit.snapshot.cookies.sign_on(""), visit.snapshot.tenants
    names = {name.removeprefix(prefix) for name, _ in visit.own_cookies() if name.startswith(prefix)}
    return [tenants[name] for name in sorted(names) if name in tenants][:_TENANTS_SHOWN]


async def signed_out_page(sessions: Sessions, visit: Visit) -> Respond:
    """Says "signed out" only if this browser has no session of any tenant."""
    accounts, last = [], _last_login(visit)
    for home in tenants_with_a_cookie(visit):
        if session := await sessions.of_browser(visit, home):
            open_url, logout_url = application_url(visit, home), f"{SIGNED_OUT_PATH}?tenant={home.id}"
            accounts.append(notices.Account(session.user, home.title, open_url, logout_url))
            last = None if last and last[0] == home.id else last
    sign_in_url = _login_url(*last) if last else None
    if accounts:
        return notices.still_signed_in(accounts, sign_in_url)
    tenant = _last_tenant(visit)
    home_url = visit.home_url(tenant.id if tenant else None)
    return notices.signed_out(sign_in_url or home_url, home_url, tenant.spec.contact if tenant else None)
