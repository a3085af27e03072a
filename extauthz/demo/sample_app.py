"""An application that shows what it received."""

from aiohttp import web

from extauthz.demo.views import page
from extauthz.demo.world import Addresses
from extauthz.policy.http.headers import IDENTITY_HEADERS


def sample_app(addresses: Addresses, instance: str | None = None) -> web.Application:
    async def show(request: web.Request) -> web.Response:
        headers = request.headers
        module, tenant = [*request.host.split("."), ""][:2]
        return page(
            "sample_app.html",
            title=f"{module} of {tenant}",
            user=headers.get("x-user-id"),
            instance=instance,
            method=request.method,
            path=request.raw_path,
            identity=[(name.title(), headers[name]) for name in IDENTITY_HEADERS if name in headers],
            others=sorted(each for each in headers.items() if each[0].lower() not in IDENTITY_HEADERS),
            links=addresses.links,
        )

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", show)
    return app
