"""Where a browser goes from a short host. Only the auth host can see which tenant it is signed in to."""

from extauthz.login.landing import tenants_with_a_cookie
from extauthz.pages import notices
from extauthz.policy.http.messages import Respond, redirect
from extauthz.policy.http.paths import return_path
from extauthz.traffic.visit import Visit, parameters, require_method

OPEN_PATH = "/open"


async def open_module(visit: Visit, body: bytes) -> Respond:
    """The cookie only picks the host. The check there decides, and starts a login if one is needed."""
    require_method(visit.request, "GET", "HEAD")
    snapshot, asked = visit.snapshot, parameters(visit.request.target.partition("?")[2])
    module, path = asked.get("module", ""), return_path(asked.get("rd", "/"))
    if module not in snapshot.settings.short_hosts.values():
        return notices.not_found()
    typed = asked.get("organisation", "")
    names = [typed.strip().lower()] if typed else [each.id for each in tenants_with_a_cookie(visit)]
    hosts = (f"{module}.{name}.{snapshot.settings.domain}" for name in names if name in snapshot.tenants)
    sites = [snapshot.sites[host] for host in hosts if host in snapshot.sites]
    if len(sites) == 1:
        return redirect(sites[0].origin + path)
    return notices.start(snapshot.settings.domain, typed, OPEN_PATH, {"module": module, "rd": path})
