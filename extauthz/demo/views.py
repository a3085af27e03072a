"""The demo's templates. Its pages look like the service's own."""

from importlib.resources import files

from aiohttp import web
from jinja2 import select_autoescape
from markupsafe import Markup

from extauthz.pages import layout
from extauthz.pages.brand import Brand

TEMPLATES = layout.templates_of("extauthz.demo").overlay(autoescape=select_autoescape(["html"]))
_SHEET = Markup((files("extauthz.demo") / "templates/demo.css").read_text(encoding="utf-8"))
_BRAND = Brand()
_STYLE, _POLICY = layout.branded(layout.STYLE + _SHEET, _BRAND)
_HEADERS = {"cache-control": "no-store", "content-security-policy": _POLICY}


def page(template: str, *, status: int = 200, **values: object) -> web.Response:
    text = layout.printable(TEMPLATES.get_template(template).render(values, style=_STYLE, brand=_BRAND))
    return web.Response(text=text, status=status, content_type="text/html", headers=_HEADERS)
