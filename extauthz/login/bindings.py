"""Binding cookies, which tie the steps of a login to one browser. Both hosts use them."""

import re
import secrets

from extauthz.common.sealing import digest
from extauthz.policy.http.messages import Headers, Respond, redirect
from extauthz.policy.reasons import Reason, Refusal
from extauthz.traffic.visit import Visit

LOGIN_SECONDS = 3600
_KEPT = 8
_PRUNED_AT_ONCE = 64  # Envoy limits the number of headers


def _held(visit: Visit) -> list[tuple[str, str]]:
    prefix = visit.snapshot.cookies.binding_prefix
    return [
        (name, value) for name, value in visit.own_cookies() if name.startswith(prefix) and len(name) < 40
    ]


def _binding_of(value: str) -> str:
    return digest(value, size=12)


def held_bindings(visit: Visit) -> list[str]:
    return [_binding_of(value) for _, value in _held(visit)]


def bind(visit: Visit) -> tuple[str, Headers]:
    """Returns a binding and its Set-Cookie headers. New cookies get random names, so tabs do not collide."""
    jar, held = visit.snapshot.cookies, _held(visit)
    usable = [(name, value) for name, value in held[-_KEPT:] if re.fullmatch(r"1\.[A-Za-z0-9]{32}", value)]
    name, value = (
        usable[-1] if usable else (jar.binding_prefix + secrets.token_hex(3), f"1.{secrets.token_hex(16)}")
    )
    pruned = [jar.clear(old) for old, _ in held[:-_KEPT][:_PRUNED_AT_ONCE] if old != name]
    return _binding_of(value), (jar.set(name, value, LOGIN_SECONDS), *pruned)


def restart(visit: Visit, *, switch_account: bool) -> Respond:
    """The new login is marked, so that it is not restarted in its turn."""
    return redirect(visit.login_url(retry="1", **({"prompt": "login"} if switch_account else {})))


def restart_once(visit: Visit, restarted: bool, *, switch_account: bool = False) -> Respond:
    if not restarted:
        return restart(visit, switch_account=switch_account)
    detail = (
        "Your browser did not send back the cookie that signing in needs. "
        "Allow cookies for this site, and finish in the browser in which you started."
    )
    raise Refusal(Reason.LOGIN_FAILED, detail)
