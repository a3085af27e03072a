"""The console under /console/{tenant}: its pages, and the operations as forms and downloads."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlencode

from extauthz.admin.administration import Administration
from extauthz.admin.values import AdminError, NotFound
from extauthz.config.snapshot import Tenant
from extauthz.console import inputs, operations
from extauthz.console.exports import Exports
from extauthz.console.gate import Gate
from extauthz.console.operations import OPERATIONS, Operation
from extauthz.console.rendering import render
from extauthz.console.screens import SCREENS
from extauthz.pages import notices
from extauthz.policy.http.hosts import LABEL
from extauthz.policy.http.messages import Respond, redirect
from extauthz.traffic.visit import Visit, parameters

_ROUTE = re.compile(f"/console/({LABEL})(?:/(.*))?")
# A link can only choose among these, so it cannot put words of its own on the page.
_NOTICES = {operation.name: operation.done for operation in OPERATIONS}


class Console:
    def __init__(self, gate: Gate, exports: Exports) -> None:
        self._gate = gate
        self._exports = exports

    async def handle(self, visit: Visit, body: bytes) -> Respond:
        path, _, query = visit.request.target.partition("?")
        if not (route := _ROUTE.fullmatch(path)):
            return notices.not_found()
        method, name = visit.request.method.replace("HEAD", "GET"), route[2] or ""
        tenant, admin = await self._gate.to_console(visit, route[1])
        sitting = _Sitting(visit, tenant, admin)
        if method == "GET" and name in SCREENS:
            return await sitting.show(name, parameters(query))
        if not (found := operations.find(method, name)):
            return notices.not_found()
        operation, from_path = found
        if method == "POST":
            form = parameters(body.decode(errors="replace"))
            return await sitting.change(operation, name, form | from_path)
        try:
            asked = inputs.read(operation.takes, parameters(query))
            if not operation.gives:
                return await self._exports.download(tenant, admin, operation, asked)
        except AdminError as error:
            return await sitting.show("", {}, error)
        return notices.not_found()


@dataclass(frozen=True)
class _Sitting:
    """One request of an admin who has passed the gate."""

    visit: Visit
    tenant: Tenant
    admin: Administration

    def url(self, name: str = "", query: Mapping[str, str | None] | None = None, **more: str | None) -> str:
        return _target(f"/console/{self.tenant.id}/{name}".removesuffix("/"), {**(query or {}), **more})

    async def change(self, operation: Operation, path: str, form: dict[str, str]) -> Respond:
        """Leads back to the page that held the form. After a mistake, the form keeps what was typed."""
        name, _, back_query = form.pop("back", "").partition("?")
        name, query = (name, parameters(back_query)) if name in SCREENS else ("", {})
        # Approve and Decline are two buttons of one form, and only an approval has an end.
        is_decline = operation.run is operations.decline_request
        values = {key: value for key, value in form.items() if not (is_decline and key == "for")}
        try:
            await operation.run(self.admin, inputs.read(operation.takes, values))
        except AdminError as error:
            return await self.show(name, query, error, {path: form})
        return redirect(self.url(name, query, done=operation.name), status=303)

    async def show(
        self,
        name: str,
        query: dict[str, str],
        error: AdminError | None = None,
        sent: Mapping[str, Mapping[str, str]] | None = None,
    ) -> Respond:
        screen, found = SCREENS[name], None
        notice = _NOTICES.get(query.pop("done", ""))
        try:
            if query or name != "why":  # that page begins as an empty form
                found = await screen.read(self.admin, inputs.read(screen.takes, query))
        except AdminError as mistake:
            error = error or mistake
        values = {
            "title": screen.title,
            "screens": SCREENS,
            "screen": name,
            "organisation": self.tenant.title,
            "modules": {name.lower(): each.title or name for name, each in self.tenant.spec.modules.items()},
            "admin": self.visit.user,
            "home_url": self.visit.home_url(self.visit.home),
            "waiting": len(await self.admin.requests()),
            "url": self.url,
            "query": query,
            "back": _target(name, query),
            "sent": sent or {},
            "notice": notice,
            "error": error,
            "found": found,
        }
        return render(screen.template, values, 404 if isinstance(error, NotFound) else 400 if error else 200)


def _target(name: str, query: Mapping[str, str | None]) -> str:
    given = {key: value for key, value in query.items() if value}
    return f"{name}?{urlencode(given)}" if given else name
