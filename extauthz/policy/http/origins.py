"""The cross-origin guard. Sibling hosts are same-site, so SameSite cookies do not keep them apart."""

from extauthz.policy.http.messages import Headers, Request
from extauthz.policy.reasons import Reason, Refusal
from extauthz.policy.sites import Site, can_write


def foreign_origin(request: Request, own: str) -> str | None:
    """Where the request comes from, if a browser says that it is not `own`."""
    origin = request.headers.get("origin")
    fetch_site = request.headers.get("sec-fetch-site")
    if origin and origin != "null":
        return None if origin.lower() == own else origin.lower()
    if fetch_site == "same-origin":  # a page with no-referrer posts to itself with `Origin: null`
        return None
    if origin or fetch_site:
        return origin or (None if fetch_site == "none" else fetch_site)
    referrer = "/".join(request.headers.get("referer", "").lower().split("/", 3)[:3])
    return referrer if referrer and referrer != own else None


def is_deliberate(request: Request, own: str) -> bool:
    """Whether the user or the site's own script asked. An image in somebody's comment does not count."""
    destination = request.headers.get("sec-fetch-dest", "empty")
    return destination in ("document", "iframe", "frame", "empty") and not foreign_origin(request, own)


def cors_headers(request: Request, site: Site) -> Headers:
    """Lets a listed origin's script read a refusal, which it would otherwise see as a network error."""
    origin = request.headers.get("origin", "").lower()
    if origin not in site.module.allowed_origins:
        return ()
    return (
        ("access-control-allow-origin", origin),
        ("access-control-allow-credentials", "true"),
        ("access-control-expose-headers", "x-extauthz-reason, retry-after, www-authenticate"),
        ("vary", "origin"),
    )


def check_origin(request: Request, site: Site) -> None:
    """For credentials that a browser sends by itself."""
    if not can_write(request):
        return
    origin = foreign_origin(request, site.origin)
    if origin and origin not in site.module.allowed_origins:
        detail = "Another site made this request, and this application does not accept that."
        raise Refusal(Reason.CROSS_ORIGIN, detail, expected=site.origin, got=origin)


def is_listed_preflight(request: Request, site: Site) -> bool:
    return (
        request.method == "OPTIONS"
        and "access-control-request-method" in request.headers
        and request.headers.get("origin", "").lower() in site.module.allowed_origins
        and not request.is_websocket
    )
