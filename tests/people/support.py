"""The admin layer of an in-process service, for tests that are not async."""

import inspect

from extauthz.admin.administration import Administration
from extauthz.admin.values import Actor
from tests.support.callers import bearer

API = "https://api.example.test"


class Admin:
    def __init__(self, app, tenant="tenanta", *, name="root", is_operator=False):
        self._app, self._tenant, self._actor = app, tenant, Actor(name, is_operator)

    def __getattr__(self, method):
        async def run(*arguments, **options):
            for each in self._app.instances:
                await each.engine.people.flush()
            snapshot = self._app.snapshot
            layer = Administration(
                self._app.instances[0].engine.people, snapshot, snapshot.tenants[self._tenant], self._actor
            )
            result = getattr(layer, method)(*arguments, **options)
            return [each async for each in result] if inspect.isasyncgen(result) else await result

        return lambda *arguments, **options: self._app.run(run(*arguments, **options))


def as_guest(app, user="bob", site="datalab.tenanta", home="tenantb"):
    browser = app.browser(user)
    return browser, browser.open(app.url(site, f"/.extauthz/login?tenant={home}&rd=/"))


def accept_jwts(app, provider, **entry):
    app.reconfigure(tenants={"tenantA": {"bearer": [{"issuer": provider.issuer, "audience": API} | entry]}})


def with_token(app, token, instance=0, site="datalab.tenanta"):
    return app.browser(instance=instance).fetch(app.url(site), headers=bearer(token)).reason or "allowed"
