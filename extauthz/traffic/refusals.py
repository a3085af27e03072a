"""The one place where a refusal becomes a log line and a response."""

import logging
from collections.abc import Mapping
from functools import lru_cache

from extauthz.pages import responses
from extauthz.pages.wording import BEYOND_GUEST_ACCESS, WRONG_SET_UP, wording_of
from extauthz.policy.http.headers import user_id
from extauthz.policy.http.messages import Respond
from extauthz.policy.http.origins import cors_headers
from extauthz.policy.reasons import Reason, Refusal
from extauthz.telemetry.floods import REFUSAL_LINES
from extauthz.telemetry.logs import describe_exception, log
from extauthz.traffic.overload import flood_response
from extauthz.traffic.visit import Visit
from extauthz.traffic.ways_on import home_url, ways_on

_BASIC_CHALLENGE = ("www-authenticate", 'Basic realm="extauthz", charset="UTF-8"')


def as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    return Refusal(
        Reason.INTERNAL_ERROR, "Something went wrong on our side.", cause=describe_exception(error)
    )


def log_visit(event: str, visit: Visit, reason: str, level: int = logging.INFO, **fields: object) -> None:
    who = {"tenant": visit.tenant or None, "module": visit.module or None, "user": visit.user}
    # `user` is for people to read, and two callers can share it. This one is theirs alone.
    who["userId"] = user_id(visit.caller, visit.tenant) if visit.caller and visit.user else None
    log(event, level, requestId=visit.request.id, **who, reason=reason, **fields)


def metadata(visit: Visit, reason: str) -> Mapping[str, str]:
    return _metadata(reason, visit.tenant, visit.module, visit.user)


@lru_cache(maxsize=1024)
def _metadata(reason: str, tenant: str, module: str, user: str | None) -> dict[str, str]:
    fields = {"reason": reason, "tenant": tenant, "module": module, "user": user}
    return {name: value.encode(errors="replace").decode() for name, value in fields.items() if value}


def refuse(visit: Visit, refusal: Refusal) -> Respond:
    reason, request, site = refusal.reason, visit.request, visit.site
    if logged := REFUSAL_LINES.admit(visit.tenant, reason):
        level = logging.ERROR if reason.status >= 500 and reason != Reason.INSTANCE_STARTING else logging.INFO
        log_visit("refusal", visit, reason, level, **refusal.log_fields())
    if not logged and reason is Reason.RATE_LIMITED:
        response = flood_response(visit, refusal)
    else:
        response = _page(visit, refusal) if request.wants_page else responses.refusal(refusal, request)
    if site and site.module.allowed_origins and request.host.lower().startswith(site.host):
        response.headers += cors_headers(request, site)
    if reason.status == 401 and _is_program_at_application(visit) and _takes_passwords(visit):
        response.headers += (_BASIC_CHALLENGE,)
    response.metadata = metadata(visit, reason)
    return response


def _is_program_at_application(visit: Visit) -> bool:
    """git sends a password only once it is challenged. A browser would open its password dialog."""
    request = visit.request
    if request.is_from_browser or request.wants_page:
        return False
    return bool(visit.module) and request.host.lower().partition(":")[0] != visit.snapshot.auth_host


def _takes_passwords(visit: Visit) -> bool:
    snapshot = visit.snapshot
    spec = snapshot.tenants[visit.site.tenant].spec if visit.site else snapshot.settings.defaults
    return bool(snapshot.secrets.passwords or spec.personal_tokens)


def _page(visit: Visit, refusal: Refusal) -> Respond:
    site, wording = visit.site, wording_of(refusal)
    tenant = visit.snapshot.tenants.get(visit.tenant)
    application = f"{tenant.title_of(site)} of {tenant.title}" if site and tenant else None
    is_guest = site and visit.home in visit.guests()
    if refusal.reason is Reason.WRONG_TENANT and is_guest and visit.request.host != visit.snapshot.auth_host:
        wording = BEYOND_GUEST_ACCESS
        asked = "open this page" if visit.request.method in ("GET", "HEAD") else "make this change"
        refusal = Refusal(refusal.reason, f"You come from another organisation, and may not {asked}.")
    actions, guest_login = ways_on(visit, refusal, may_retry=wording is not WRONG_SET_UP)
    return responses.refusal(
        refusal,
        visit.request,
        user=visit.user,
        application=application,
        actions=actions,
        guest_login=guest_login,
        wording=wording,
        contact=tenant.spec.contact if tenant else None,
        home_url=home_url(visit),
    )
