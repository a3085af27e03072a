"""The controls of a refusal page. Every page gets at least one, and the first is the most likely to help."""

from extauthz.config.snapshot import Snapshot
from extauthz.pages.layout import Action
from extauthz.pages.responses import RELOAD, GuestLogin
from extauthz.policy.http.paths import return_path
from extauthz.policy.reasons import Reason, Refusal
from extauthz.traffic.visit import ROUTES, Visit

_DEPENDS_ON_ACCOUNT = {
    Reason.WRONG_TENANT,
    Reason.MISSING_PERMISSION,
    Reason.MISSING_CLAIM,
    Reason.DENIED_BY_RULE,
    Reason.DENIED_BY_AUTHORIZER,
    Reason.NOT_OWNER,
    Reason.USER_ID_CONFLICT,
}
_NEEDS_LOGIN = {Reason.LOGIN_REQUIRED, Reason.INVALID_CREDENTIALS, Reason.LOGIN_FAILED}
_OTHER_PAGES_MAY_OPEN = {
    Reason.BAD_REQUEST,
    Reason.CROSS_ORIGIN,
    Reason.DENIED_BY_RULE,
    Reason.DENIED_BY_AUTHORIZER,
    Reason.TENANT_CORDONED,
}


def home_url(visit: Visit) -> str:
    """Somebody whose login was refused has no home page, and is asked for their organisation."""
    is_signed_in = visit.user and not visit.request.target.startswith(("/oauth/", "/home/"))
    return visit.home_url(visit.home if is_signed_in else None)


def ways_on(visit: Visit, refusal: Refusal, *, may_retry: bool) -> tuple[list[Action], GuestLogin | None]:
    reason, site, snapshot = refusal.reason, visit.site, visit.snapshot
    passes = reason.status >= 429 and may_retry
    find = Action("Find your applications", home_url(visit))
    if site is None:
        return [*_on_auth_host(visit, reason, passes=passes), find], None

    actions, guest_login = [], None
    is_on_site = visit.request.host.lower().startswith(site.host)
    is_login_step = not is_on_site or visit.request.target.startswith((f"{ROUTES}login", f"{ROUTES}finish"))
    is_form = visit.request.method not in ("GET", "HEAD")
    if is_form and not is_login_step:
        visit.return_to = page_of_form(visit, site.origin)
    has_login = bool(snapshot.tenants[site.tenant].spec.oidc)

    if passes and is_login_step:  # a code or a ticket works once, so the login starts anew
        actions.append(Action("Try again", visit.login_url()))
    elif reason in _NEEDS_LOGIN and (has_login or visit.home):
        actions.append(Action("Try again" if reason is Reason.LOGIN_FAILED else "Sign in", visit.login_url()))
    elif is_form and reason is not Reason.TENANT_SUSPENDED:
        actions.append(Action("Back to the page", site.origin + visit.return_to))
    elif passes:
        actions.append(RELOAD)
    elif reason is Reason.NOT_OWNER:
        actions.append(Action("Open your own workspace", f"{site.origin}/"))
    elif reason in _OTHER_PAGES_MAY_OPEN and visit.request.target != "/":
        actions.append(Action("Go to the start page", f"{site.origin}/"))

    is_member = visit.home == site.tenant
    if reason is Reason.MISSING_PERMISSION and is_member and has_admins(snapshot, site.tenant):
        url = f"{snapshot.settings.auth_url}/access/{site.tenant}/{site.module.id}"
        actions.append(Action("Request access", url))
    if reason in _DEPENDS_ON_ACCOUNT and (has_login or visit.home):
        # A guest may have an account of the host's own tenant too, so their own tenant is not assumed.
        through = {"tenant": site.tenant} if has_login and visit.home not in (None, site.tenant) else {}
        url = visit.login_url(prompt="login", **through)
        actions.append(Action("Use another account", url, ends_session=True))
    if (reason in _DEPENDS_ON_ACCOUNT or reason is Reason.LOGIN_REQUIRED) and visit.guests():
        prompt = {"prompt": "login"} if visit.user else {}
        guest_login = GuestLogin(f"{site.origin}{ROUTES}login", {"rd": visit.return_to} | prompt)
    if not actions or reason is Reason.MISSING_PERMISSION:
        actions.append(find)
    if visit.user and visit.home and is_on_site:
        actions.append(Action("Sign out", f"{ROUTES}logout", ends_session=True))
    return actions, guest_login


def has_admins(snapshot: Snapshot, tenant: str) -> bool:
    """Whether anybody could answer a request for access."""
    rules = snapshot.tenants[tenant].rules.admins + snapshot.platform.admins
    return any(rule.is_for(tenant, "") for rule in rules)


def _on_auth_host(visit: Visit, reason: Reason, *, passes: bool) -> list[Action]:
    """Also for a host that is unknown, where there is no tenant to sign in through."""
    is_login_step = visit.request.target.startswith("/oauth/")
    if visit.home and (reason in _NEEDS_LOGIN or (passes and is_login_step)):
        return [Action("Sign in" if reason is Reason.LOGIN_REQUIRED else "Try again", visit.login_url())]
    if visit.home and reason in _DEPENDS_ON_ACCOUNT:
        return [Action("Use another account", visit.login_url(prompt="login"), ends_session=True)]
    if visit.home and visit.request.method == "POST":
        return [Action("Back to the page", visit.return_url())]
    return [RELOAD] if passes and visit.request.method == "GET" else []


def page_of_form(visit: Visit, origin: str) -> str:
    """A form's own address often takes nothing but a POST, so the way back leads to the page that held it."""
    referrer = visit.request.headers.get("referer", "")
    return return_path(referrer.removeprefix(origin)) if referrer.startswith(f"{origin}/") else "/"
