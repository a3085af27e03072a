"""A refusal as a page for a person, or as an RFC 9457 problem document for a program."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from markupsafe import Markup

from extauthz.pages.layout import Action, page, printable, source_hash
from extauthz.pages.wording import RESTATES_THE_TITLE, WORDING, Wording, wording_of
from extauthz.policy.http.messages import Headers, Request, Respond
from extauthz.policy.reasons import Reason, Refusal

_MAX_REQUEST_ID = 128
_MAX_USER = 256
_MAX_DETAIL = 1000

RELOAD = Action("Try again", "")

# Only the browser knows the #fragment. Without scripts the controls still work, but lose it.
_KEEP_FRAGMENT = Markup(
    "onclick=e=>{const a=e.target.closest('a');if(!a)return;"
    "if(!a.getAttribute('href')){e.preventDefault();location.reload()}"
    "else if(a.pathname=='/.extauthz/login')a.hash=location.hash};"
    "onsubmit=e=>{e.target.action=e.target.action.split('#')[0]+location.hash};"
)
_RELOAD_SECONDS = WORDING[Reason.INSTANCE_STARTING].retry_after
# A meta refresh alone would only scroll, where the URL has a fragment.
_WAIT = _KEEP_FRAGMENT + Markup(f"setTimeout(()=>location.reload(),{_RELOAD_SECONDS}*1000)")
_SCRIPT_POLICY = {script: f"script-src {source_hash(script)}" for script in (_KEEP_FRAGMENT, _WAIT)}
_PROBLEM_HEADERS = (
    ("content-type", "application/problem+json"),
    ("cache-control", "no-store"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
)


class GuestLogin(NamedTuple):
    """A form that asks for the visitor's organisation, since a page must not list other tenants."""

    url: str
    fields: Mapping[str, str]


def _reason_headers(reason: Reason) -> Headers:
    headers = [("x-extauthz-reason", reason.value)]
    if seconds := WORDING[reason].retry_after:
        headers.append(("retry-after", str(seconds)))
    if reason.status == 401:
        error = ', error="invalid_token"' if reason is Reason.INVALID_CREDENTIALS else ""
        headers.append(("www-authenticate", f'Bearer realm="extauthz"{error}'))
    return tuple(headers)


_REASON_HEADERS = {reason: _reason_headers(reason) for reason in Reason}


def refusal(
    refusal: Refusal,
    request: Request,
    *,
    user: str | None = None,
    application: str | None = None,
    actions: Sequence[Action] = (RELOAD,),
    guest_login: GuestLogin | None = None,
    wording: Wording | None = None,
    contact: str | None = None,
    home_url: str | None = None,
) -> Respond:
    reason = refusal.reason
    wording = wording or wording_of(refusal)
    detail = printable(refusal.detail, _MAX_DETAIL)
    request_id = printable(request.id, _MAX_REQUEST_ID)
    if not request.wants_page:
        problem = {
            "title": wording.title,
            "status": reason.status,
            "detail": detail or wording.advice,
            "reason": reason.value,
            "requestId": request_id,
        }
        return Respond(reason.status, _PROBLEM_HEADERS + _REASON_HEADERS[reason], json.dumps(problem) + "\n")

    # Reloading the answer to a form would send the form again.
    waits = wording is WORDING[Reason.INSTANCE_STARTING] and request.method == "GET"
    script = _WAIT if waits else _KEEP_FRAGMENT
    values: dict[str, object] = {
        "title": wording.title,
        "icon": wording.icon,
        "detail": "" if detail in RESTATES_THE_TITLE else detail,
        "advice": wording.advice,
        "actions": actions,
        "guest_login": guest_login,
        "application": application,
        "contact": contact,
        "home_url": None if any(action.url == home_url for action in actions) else home_url,
        "user": printable(user or "", _MAX_USER),
        "reason": reason.value,
        "request_id": request_id,
        "script": script,
        "reload_after": waits and _RELOAD_SECONDS,
    }
    policy = _SCRIPT_POLICY[script]
    if not guest_login:  # browsers apply form-action to each redirect, and a login ends at the provider
        policy += "; form-action 'none'"
    # A portal may frame a refusal, unless one stolen click on it could end the session.
    if any(action.ends_session for action in actions):
        policy += "; frame-ancestors 'self'"
    return page(reason.status, "refusal.html", values, policy=policy, headers=_REASON_HEADERS[reason])
