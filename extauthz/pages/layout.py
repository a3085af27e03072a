"""Turns a template into an answer: escaped, self-contained, and under a strict content security policy."""

import base64
import hashlib
import re
from functools import lru_cache
from importlib.resources import files
from typing import NamedTuple

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from extauthz.pages.brand import Brand
from extauthz.policy.http.messages import Headers, Respond

_FOLDER = files("extauthz.pages") / "templates"
# The sheets leave the CSS variables --brand and --accent to the brand.
STYLE = Markup((_FOLDER / "style.css").read_text(encoding="utf-8"))
# Tables, navigation and badges have a sheet of their own, because each refusal carries its style with it.
APPLICATION_STYLE = STYLE + Markup((_FOLDER / "application.css").read_text(encoding="utf-8"))

# Controls, and lone surrogates, which UTF-8 cannot carry.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class Action(NamedTuple):
    """A link that looks like a button."""

    label: str
    url: str
    ends_session: bool = False


def printable(text: str, limit: int | None = None) -> str:
    if limit is not None and len(text) > limit:
        text = text[: limit - 1] + "…"
    return _UNPRINTABLE.sub("\ufffd", text)


def source_hash(source: str) -> str:
    """The CSP source expression that admits this inline style or script."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


@lru_cache(maxsize=16)
def branded(style: Markup, brand: Brand) -> tuple[Markup, str]:
    """The whole inline style, and a policy under which nothing loads but that, inline images and the logo."""
    style += brand.style
    policy = f"default-src 'none'; style-src {source_hash(style)}; img-src {brand.image_sources}"
    return style, f"{policy}; base-uri 'none'"


_brand = Brand()


def use_brand(brand: Brand) -> None:
    """A process has one configuration. Its brand is kept here, so that no page can be made without it."""
    global _brand
    _brand = brand


def templates_of(*packages: str) -> Environment:
    """The templates of these packages can use and extend those of this one."""
    loader = ChoiceLoader([PackageLoader(each) for each in (*packages, "extauthz.pages")])
    return Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, auto_reload=False
    )


_TEMPLATES = templates_of()
# Compiled now, so that answering a request never reads a file.
_PAGES = {name: _TEMPLATES.get_template(name) for name in _TEMPLATES.list_templates(["html"])}


def page(
    status: int,
    template: str | Template,
    values: dict[str, object],
    *,
    policy: str = "form-action 'none'",
    referrer: str = "no-referrer",
    headers: Headers = (),
    style: Markup = STYLE,
) -> Respond:
    """`template` is the name of one in this package, or a compiled one of another package."""
    style, content_policy = branded(style, _brand)
    fixed = (
        ("content-type", "text/html; charset=utf-8"),
        ("cache-control", "no-store"),
        ("content-security-policy", f"{content_policy}; {policy}"),
        ("referrer-policy", referrer),
        ("x-content-type-options", "nosniff"),
    )
    compiled = _PAGES[template] if isinstance(template, str) else template
    return Respond(status, fixed + headers, printable(compiled.render(values, style=style, brand=_brand)))
