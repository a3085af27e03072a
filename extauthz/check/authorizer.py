"""The last stage: an outside authorizer may refuse what the rules allow. It can allow nothing more."""

import asyncio
import hashlib
import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from cachetools import LRUCache

from extauthz.common.clock import Clock
from extauthz.common.single_flight import SingleFlight
from extauthz.config.schema.authorizer import Authorizer
from extauthz.config.snapshot import Snapshot, Tenant
from extauthz.policy.callers import Caller
from extauthz.policy.http.headers import user_id
from extauthz.policy.http.paths import Path
from extauthz.policy.reasons import Reason, Refusal
from extauthz.policy.rules import Roles
from extauthz.policy.sites import Site
from extauthz.policy.truth import Unknown
from extauthz.traffic.visit import Visit

_ANSWERS = 50_000
_CALLS_PER_TENANT = 32
_MOST_READINGS = 8


@dataclass(frozen=True, slots=True)
class Evaluation:
    allowed: bool
    context: str = ""  # what the authorizer said besides, for the log and for `explain`


class Evaluator(Protocol):
    async def evaluate(self, url: str, ca_pem: str | None, question: bytes, tenant: str) -> Evaluation:
        """Any failure is `authorizer_unavailable`."""


# Gives the text of a CA file. The tenant is None for the platform's authorizer.
FindCa = Callable[[Snapshot, Tenant | None, str], str | None]


def loaded_ca(snapshot: Snapshot, tenant: Tenant | None, name: str) -> str | None:
    return tenant.pem(name) if tenant else snapshot.secrets.authorizer_ca


def unavailable(cause: str) -> Refusal:
    return Refusal(Reason.AUTHORIZER_UNAVAILABLE, cause=cause)


class OutsideAuthorizers:
    def __init__(self, evaluator: Evaluator, monotonic: Clock, find_ca: FindCa = loaded_ca) -> None:
        self._evaluator = evaluator
        self._monotonic = monotonic
        self._find_ca = find_ca
        self._answers: LRUCache[bytes, tuple[Evaluation, float]] = LRUCache(_ANSWERS)
        self._flights: SingleFlight[Evaluation] = SingleFlight()
        self._places: defaultdict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(_CALLS_PER_TENANT)
        )

    async def confirm(self, visit: Visit, site: Site, caller: Caller, roles: Roles, path: Path) -> None:
        """Raises unless the platform's authorizer and the tenant's agree to each reading of the path."""
        snapshot, tenant = visit.snapshot, visit.snapshot.tenants[site.tenant]
        if path.climbs or len(path.readings) > _MOST_READINGS:
            detail = "This path can be read in too many ways to be authorized. Write it plainly."
            raise Refusal(Reason.BAD_REQUEST, detail)
        # A policy may refuse for a claim or for its lack. Where a refresh left claims out, both are tried.
        subjects = [_subject(site, each, roles) for each in (caller, caller.for_denies) if each]
        questions = [_question(visit, site, each, reading) for each in subjects for reading in path.readings]
        for owner, spec in ((None, snapshot.settings.platform.authorizer), (tenant, tenant.spec.authorizer)):
            if spec is None:
                continue
            label = f"{owner.name if owner else 'platform'}.authorizer"
            ca_pem = self._find_ca(snapshot, owner, spec.ca_file) if spec.ca_file else None
            try:
                async with asyncio.timeout(spec.timeout):
                    for question in questions:
                        if not (answer := await self._ask(tenant, spec, ca_pem, question)).allowed:
                            break
            except TimeoutError:
                raise unavailable(f"no answer within {spec.timeout} s").again(rule=label) from None
            except Refusal as failure:
                raise failure.again(rule=label) from None
            if visit.trace:
                said = f"{label} {'agrees' if answer.allowed else 'refuses'} {answer.context}"
                visit.trace.note("authorizer", said.strip())
            if not answer.allowed:
                raise Refusal(Reason.DENIED_BY_AUTHORIZER, cause=answer.context, rule=label)

    async def _ask(self, tenant: Tenant, spec: Authorizer, ca_pem: str | None, question: bytes) -> Evaluation:
        key = hashlib.sha256(f"{tenant.realm} {spec!r} ".encode() + question).digest()
        if (known := self._answers.get(key)) and self._monotonic() < known[1]:
            return known[0]

        async def evaluate() -> Evaluation:
            # A single flight outlives those who wait for it, so it needs a time limit of its own.
            async with asyncio.timeout(spec.timeout), self._places[tenant.id]:
                answer = await self._evaluator.evaluate(spec.url, ca_pem, question, tenant.id)
            self._answers[key] = answer, self._monotonic() + spec.cache_ttl
            return answer

        return await self._flights.run(key, evaluate)


def _subject(site: Site, caller: Caller, roles: Roles) -> dict[str, Any]:
    # A policy would read a missing list as an empty one, so what is unknown is not sent at all.
    is_member = caller.tenant == site.tenant
    if isinstance(roles, Unknown):
        raise roles.refusal.again()
    for part in (caller.unknown_groups, caller.unknown_permissions) if is_member else ():
        if isinstance(part, Unknown):
            raise part.refusal.again()
    properties = {
        "tenant": caller.tenant,
        "name": caller.name,
        "roles": sorted(roles),
        # Another tenant's provider speaks for its own tenant only, as with a module's extra headers.
        "groups": sorted(caller.groups) if is_member else [],
        "permissions": sorted(caller.permissions) if is_member else [],
        "claims": dict(caller.claims) if is_member else {},
    }
    return {"type": caller.kind or "user", "id": user_id(caller, site.tenant), "properties": properties}


def _question(visit: Visit, site: Site, subject: dict[str, Any], reading: str) -> bytes:
    """An evaluation request of OpenID AuthZEN 1.0. The query is left out, since it can hold a secret."""
    request, path = visit.request, reading.replace("\ud800", "%2F")
    place = {"tenant": site.tenant, "module": site.module.id, "host": site.host, "path": path}
    question = {
        "subject": subject,
        "action": {"name": request.method.upper(), "properties": {"websocket": request.is_websocket}},
        "resource": {"type": "route", "id": path, "properties": place},
    }
    return json.dumps(question, sort_keys=True).encode()
