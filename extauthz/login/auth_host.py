"""The routes of the auth host."""

import re
from collections.abc import Awaitable, Callable

from extauthz.common.sealing import seal_text, unseal_text
from extauthz.config.compiling.compiler import CALLBACK_PATH
from extauthz.config.snapshot import Snapshot
from extauthz.login.landing import SIGNED_OUT_PATH
from extauthz.login.logout import Logout
from extauthz.login.round_trip import ProviderLogin
from extauthz.pages import notices
from extauthz.policy.http.hosts import LABEL
from extauthz.policy.http.messages import Request, Respond, redirect
from extauthz.policy.http.origins import foreign_origin
from extauthz.policy.reasons import Reason, Refusal
from extauthz.policy.sites import can_write
from extauthz.traffic.quotas import Quotas, Traffic
from extauthz.traffic.refusals import as_refusal, refuse
from extauthz.traffic.visit import SIGN_IN_PATH, Visit, parameters, refuse_speculation, require_method

Handler = Callable[[Visit, bytes], Awaitable[Respond]]

_CALLBACK = re.compile(f"{CALLBACK_PATH}(?:/{LABEL})?")
_BACK_CHANNEL = "/oauth/backchannel-logout/"
_REPLY_CHARACTERS = {"code": 16_384, "state": 2048, "iss": 2048, "error": 100, "error_description": 500}
_ISOLATION = (
    ("x-frame-options", "DENY"),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
)


class AuthHost:
    def __init__(self, login: ProviderLogin, logout: Logout, quotas: Quotas) -> None:
        self._login = login
        self._logout = logout
        self._quotas = quotas
        self._added: dict[str, Handler] = {}

    def add_routes(self, first_segment: str, handler: Handler) -> None:
        """Gives `handler` every path that starts with this segment, behind the guard of `_guarded`."""
        self._added[first_segment] = handler

    async def handle(self, snapshot: Snapshot, request: Request, body: bytes) -> Respond:
        visit = Visit(request, snapshot)
        if handler := self._added.get(request.target.partition("?")[0][1:].partition("/")[0]):
            return await _guarded(handler, visit, body)
        try:
            return await self._route(visit, body.decode(errors="replace"))
        except Exception as error:
            return refuse(visit, as_refusal(error))

    async def _route(self, visit: Visit, form: str) -> Respond:
        request, keys = visit.request, visit.snapshot.secrets.keys
        path, _, query = request.target.partition("?")
        refuse_speculation(request)
        if path == SIGN_IN_PATH:
            require_method(request, "GET", "HEAD")
            return await self._login.start_here(visit, parameters(query))
        if path == "/oauth/start":
            require_method(request, "GET", "HEAD")
            # An empty `fragment` says that the browser has been asked, and has none.
            return await self._login.start(visit, parameters(query, keep_empty=True))
        if _CALLBACK.fullmatch(path):
            require_method(request, "GET", "HEAD", "POST")
            if request.method == "POST":
                # A form_post is cross-site, so it comes without our cookies. The GET that follows has them.
                posted = parameters(form)
                reply = {
                    name: posted[name][:size] for name, size in _REPLY_CHARACTERS.items() if name in posted
                }
                return redirect(f"{path}?posted={seal_text(keys, f'form {path}', reply)}", status=303)
            reply = parameters(query)
            if "posted" in reply:
                reply = unseal_text(keys, f"form {path}", reply["posted"]) or {}
            return await self._login.callback(visit, path, reply)
        if path.startswith(_BACK_CHANNEL):
            require_method(request, "POST")
            return await self._back_channel(visit, path.removeprefix(_BACK_CHANNEL), form)
        if path == SIGNED_OUT_PATH:
            asked = parameters(query) if request.method in ("GET", "POST") else {}
            if resumed := await self._login.resume(visit, asked.get("state", "")):
                return resumed
            return await self._logout.at_auth_host(visit, asked.get("tenant", ""))
        return notices.not_found()

    async def _back_channel(self, visit: Visit, name: str, form: str) -> Respond:
        tenant = visit.snapshot.tenants.get(name.lower())
        if tenant is None:
            raise Refusal(Reason.UNKNOWN_HOST, "There is no such tenant.", got=name)
        visit.tenant = tenant.id
        try:
            return await self._logout.by_provider(visit, tenant, parameters(form).get("logout_token", ""))
        except Refusal:
            # Only failures are charged to the quota, so that a flood cannot hold back a real logout.
            self._quotas.spend(tenant, Traffic.ANONYMOUS)
            raise


async def _guarded(handler: Handler, visit: Visit, body: bytes) -> Respond:
    """Applications' hosts are same-site with this one, so their pages' requests carry its cookies.

    No other origin may therefore write, frame an answer or load it. No answer has CORS headers.
    """
    request, own = visit.request, visit.snapshot.settings.auth_url
    try:
        if can_write(request) and (origin := foreign_origin(request, own)):
            raise Refusal(Reason.CROSS_ORIGIN, "Another site made this request.", expected=own, got=origin)
        response = await handler(visit, body)
    except Exception as error:
        refusal = as_refusal(error)
        if refusal.reason is Reason.LOGIN_REQUIRED and visit.home and request.is_navigation:
            response = redirect(visit.login_url())
        else:
            response = refuse(visit, refusal)
    given = dict(response.headers)
    response.headers += tuple(header for header in _ISOLATION if header[0] not in given)
    # A browser enforces every policy that it is sent, and ignores X-Frame-Options beside `frame-ancestors`.
    if "frame-ancestors 'none'" not in given.get("content-security-policy", ""):
        response.headers += (("content-security-policy", "frame-ancestors 'none'"),)
    return response
