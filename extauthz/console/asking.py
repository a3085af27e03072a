"""The form at /access/{tenant}/{module}, with which a refused member asks the tenant's admins for access."""

import re

from cachetools import LRUCache

from extauthz.admin.administration import Administration
from extauthz.admin.values import REASON_CHARACTERS, Actor, AdminError
from extauthz.common.clock import Clock
from extauthz.common.token_bucket import Budget
from extauthz.console.gate import refuse_other_sites
from extauthz.console.rendering import render
from extauthz.home.visitors import Visitors
from extauthz.pages import notices
from extauthz.people.people import People
from extauthz.policy.http.hosts import LABEL
from extauthz.policy.http.messages import Respond, redirect
from extauthz.traffic.visit import Visit, parameters, require_method
from extauthz.traffic.ways_on import has_admins

_ROUTE = re.compile(f"/access/({LABEL})/({LABEL})")
_BURST, _PER_SECOND = 10, 1 / 60
_ASKERS_REMEMBERED = 10_000


class Asking:
    def __init__(self, visitors: Visitors, people: People, monotonic: Clock) -> None:
        self._visitors = visitors
        self._people = people
        self._monotonic = monotonic
        self._budgets: LRUCache[tuple[str, str], Budget] = LRUCache(_ASKERS_REMEMBERED)

    def _spend(self, realm: str, subject: str) -> None:
        """A repeated request replaces the one before, but each still makes an entry in the audit trail."""
        budget = self._budgets.setdefault((realm, subject), Budget())
        if not budget.take(self._monotonic(), _PER_SECOND, _BURST):
            raise AdminError("You have sent too many requests. Try again in a minute.")

    async def handle(self, visit: Visit, body: bytes) -> Respond:
        path, _, query = visit.request.target.partition("?")
        if not (route := _ROUTE.fullmatch(path)):
            return notices.not_found()
        require_method(visit.request, "GET", "HEAD", "POST")
        refuse_other_sites(visit, except_links=True)
        tenant, identity = await self._visitors.require(visit, route[1])
        site = next((each for each in tenant.sites if each.module.id == route[2].lower()), None)
        if site is None or not has_admins(visit.snapshot, tenant.id):
            return notices.not_found()
        reason, error = "", None
        if visit.request.method == "POST":
            assert identity.subject_key
            reason = parameters(body.decode(errors="replace")).get("reason", "").replace("\r\n", "\n")
            admin = Administration(self._people, visit.snapshot, tenant, Actor.of(identity.caller, tenant))
            try:
                self._spend(tenant.realm, identity.subject_key)
                await admin.request_access(identity.caller, identity.subject_key, site.module.id, reason)
                return redirect(f"{path}?sent", status=303)
            except AdminError as mistake:
                error = mistake
        is_sent = query == "sent" and not error
        values: dict[str, object] = {
            "title": "Your request has been sent" if is_sent else "Request access",
            "is_sent": is_sent,
            "organisation": tenant.title,
            "contact": tenant.spec.contact,
            "application": tenant.title_of(site),
            "application_url": f"{site.origin}/",
            "home_url": visit.home_url(tenant.id),
            "user": identity.user,
            "action": path,
            "limit": REASON_CHARACTERS,
            "reason": reason[: 10 * REASON_CHARACTERS],
            "error": error,
        }
        return render("ask.html", values, 400 if error else 200)
