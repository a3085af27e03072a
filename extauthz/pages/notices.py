"""The pages of signing in and out that are not refusals."""

from collections.abc import Sequence
from typing import NamedTuple

from jinja2 import Template
from markupsafe import Markup

from extauthz.pages.layout import STYLE, Action, page, printable, source_hash
from extauthz.policy.http.messages import Respond

_MAX_NAME = 256
_KEEP_FRAGMENT = Markup(
    'location.replace(document.currentScript.dataset.next+"&fragment="'
    # Longer than any that is kept, and short enough that the request is not refused.
    "+encodeURIComponent(location.hash.slice(1,5000)))"
)
_KEEP_FRAGMENT_POLICY = f"form-action 'none'; script-src {source_hash(_KEEP_FRAGMENT)}"


class Account(NamedTuple):
    user: str
    organisation: str
    open_url: str
    logout_url: str


def _notice(status: int, icon: str, title: str, text: str, *actions: Action) -> Respond:
    values: dict[str, object] = {"icon": icon, "title": title, "text": text, "actions": actions}
    return page(status, "notice.html", values, policy="form-action 'none'; frame-ancestors 'self'")


def with_form(
    template: str | Template, values: dict[str, object], status: int = 200, style: Markup = STYLE
) -> Respond:
    return page(
        status,
        template,
        values,
        # No form-action: browsers apply it to each redirect, and the provider's are not known here.
        policy="frame-ancestors 'none'",
        # Under no-referrer a POST would carry "Origin: null".
        referrer="same-origin",
        headers=(("x-frame-options", "DENY"),),
        style=style,
    )


def signed_out(sign_in_url: str = "/", home_url: str = "/", contact: str | None = None) -> Respond:
    text = "On a shared computer, close the browser too, so that Back shows nobody your pages."
    values: dict[str, object] = {"icon": "done", "title": "You are signed out", "text": text}
    actions = [Action("Sign in again", sign_in_url)]
    if home_url != sign_in_url:
        actions.append(Action("All your applications", home_url))
    # A portal may run the whole logout in a frame.
    return page(200, "notice.html", values | {"actions": actions, "contact": contact})


def still_signed_in(accounts: Sequence[Account], sign_in_url: str | None) -> Respond:
    values = {"title": "You are still signed in", "accounts": accounts, "sign_in_url": sign_in_url}
    return with_form("still_signed_in.html", dict(values))


def kept_account(user: str, url: str, switch_url: str) -> Respond:
    name = printable(user, _MAX_NAME)
    text = f"That sign-in was too old, or began in another browser, so it was not used. You are still {name}."
    actions = Action(f"Continue as {name}", url), Action("Use another account", switch_url)
    return _notice(200, "person", "Your account has not changed", text, *actions)


def not_found() -> Respond:
    text = "There is nothing at this address. Your applications have addresses of their own."
    return _notice(404, "search", "Page not found", text, Action("Find your applications", "/"))


def start(domain: str, unknown: str = "", action: str = "/", kept: dict[str, str] | None = None) -> Respond:
    """`kept` are parameters that the form passes on to `action`."""
    values = {"title": "Find your organisation", "domain": domain, "unknown": printable(unknown, _MAX_NAME)}
    return with_form("start.html", {**values, "action": action, "kept": kept or {}}, 404 if unknown else 200)


def confirm_logout(host: str, action: str = "/.extauthz/logout", stay_url: str = "/") -> Respond:
    return with_form(
        "confirm_logout.html", {"title": "Sign out?", "host": host, "action": action, "stay_url": stay_url}
    )


def keep_fragment(next_url: str) -> Respond:
    """Goes on to `next_url`, which has a query, adding the #fragment that only the browser knows.

    The `fragment` parameter is always added, be it empty, so that the next page knows not to ask again.
    """
    values: dict[str, object] = {"title": "Signing in", "next_url": next_url, "script": _KEEP_FRAGMENT}
    return page(200, "keep_fragment.html", values, policy=_KEEP_FRAGMENT_POLICY)
