"""The console's templates, and the words and formats that they use."""

from datetime import datetime
from importlib.resources import files

from markupsafe import Markup

from extauthz.admin.values import Right
from extauthz.home.views import day, moment
from extauthz.pages import layout
from extauthz.pages.notices import with_form
from extauthz.policy.http.messages import Respond
from extauthz.policy.reasons import Reason

_SHEET = (files("extauthz.console") / "templates/console.css").read_text(encoding="utf-8")
_STYLE = layout.APPLICATION_STYLE + Markup(_SHEET)
_SIMPLY_ABSENT = {Reason.MISSING_PERMISSION, Reason.WRONG_TENANT}
_REFUSED_AS: dict[str, str] = {Reason.DENIED_BY_RULE: "Denied", Reason.USER_BLOCKED: "Blocked"}


def _words(code: str) -> str:
    return code.replace("_", " ").capitalize()


def _badge(right: Right) -> tuple[str, str]:
    """A right's label and CSS class. A right that is simply absent has neither."""
    if right.allowed:
        return _words(right.source), "granted" if right.source == "grant" else "good"
    if right.partial:
        return "Some pages", "warning"
    if right.allowed is None:
        return "Unknown", "quiet"
    if right.source in _SIMPLY_ABSENT:
        return "", ""
    return _REFUSED_AS.get(right.source, "Refused"), "bad"


_ENVIRONMENT = layout.templates_of("extauthz.console")
_ENVIRONMENT.filters |= {
    "time": lambda seconds: moment(seconds).removesuffix(" UTC"),
    "day": day,
    "month": lambda month: datetime.strptime(month, "%Y-%m").strftime("%B %Y"),
    "number": "{:,}".format,
    "words": _words,
    "badge": _badge,
}


def render(template: str, values: dict[str, object], status: int = 200) -> Respond:
    return with_form(_ENVIRONMENT.get_template(template), values, status, _STYLE)
