"""What the home and token pages have in common: their style, and words for times."""

from datetime import UTC, datetime
from importlib.resources import files

from markupsafe import Markup

from extauthz.config.snapshot import Tenant
from extauthz.pages.layout import APPLICATION_STYLE
from extauthz.pages.notices import with_form
from extauthz.policy.http.messages import Respond
from extauthz.policy.http.personal_tokens import CONSOLE_API

_STYLE = APPLICATION_STYLE + Markup((files("extauthz.pages") / "templates/home/home.css").read_text("utf-8"))
_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))


def render(template: str, title: str, status: int = 200, **values: object) -> Respond:
    words = {"day": day, "moment": moment, "ago": ago, "span": span}
    return with_form(f"home/{template}.html", {"title": title, **words, **values}, status, _STYLE)


def day(seconds: float) -> str:
    time = datetime.fromtimestamp(seconds, UTC)
    return f"{time.day} {time:%b %Y}"


def moment(seconds: float) -> str:
    return f"{day(seconds)}, {datetime.fromtimestamp(seconds, UTC):%H:%M} UTC"


def span(seconds: float) -> str:
    """In its largest unit, rounded."""
    unit, size = next((each for each in _UNITS if seconds >= each[1]), _UNITS[-1])
    count = round(seconds / size)
    return f"{count} {unit}{'' if count == 1 else 's'}"


def ago(seconds: float) -> str:
    return "just now" if seconds < 60 else f"{span(seconds)} ago"


def module_titles(tenant: Tenant) -> dict[str, str]:
    return {site.module.id: tenant.title_of(site) for site in tenant.sites} | {CONSOLE_API: "Console API"}
