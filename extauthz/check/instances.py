"""Asking for a user's own instance of a module."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from cachetools import LRUCache

from extauthz.authenticators.contract import Identity
from extauthz.common.clock import Clock
from extauthz.common.single_flight import SingleFlight
from extauthz.config.schema.modules import Provision
from extauthz.config.snapshot import Tenant
from extauthz.policy.callers import Caller
from extauthz.policy.http.headers import user_id
from extauthz.policy.reasons import Reason, Refusal
from extauthz.policy.sites import Site
from extauthz.telemetry.logs import log

# How long an answer stands before the webhook is asked again.
_READY_SECONDS = 300  # the instance may have been stopped for idleness
_PRESUMED_READY_SECONDS = 60
_NOT_READY_SECONDS = 2  # less than the starting page waits

_Key = tuple[str, ...]


class Provisioner(Protocol):
    async def provision(self, url: str, secret: str, instance: Mapping[str, str]) -> bool:
        """Ask for a user's instance. True: ready. False: starting."""


@dataclass(frozen=True, slots=True)
class _Answer:
    until: float
    refusal: Refusal | None = None


class Instances:
    def __init__(self, provisioner: Provisioner, clock: Clock) -> None:
        self._provisioner = provisioner
        self._clock = clock
        self._answers: LRUCache[_Key, _Answer] = LRUCache(50_000)
        self._flights: SingleFlight[_Answer] = SingleFlight()

    async def ensure(self, tenant: Tenant, site: Site, identity: Identity, slug: str) -> None:
        per_user = tenant.module_spec(site).per_user
        assert per_user and per_user.provision
        hook = per_user.provision
        key = (tenant.realm, tenant.namespace, site.module.id, slug, hook.url)
        answer = self._answers.get(key)
        if answer is None or self._clock() >= answer.until:
            instance = _describe(tenant, site, identity.caller, slug)
            answer = await self._flights.run(key, lambda: self._ask(key, tenant, hook, instance))
        if answer.refusal:
            raise answer.refusal.again()

    async def _ask(self, key: _Key, tenant: Tenant, hook: Provision, instance: dict[str, str]) -> _Answer:
        seconds, refusal = _READY_SECONDS, None
        try:
            if not await self._provisioner.provision(hook.url, tenant.reveal(hook.secret) or "", instance):
                detail = "Your own instance of this application is starting."
                seconds, refusal = _NOT_READY_SECONDS, Refusal(Reason.INSTANCE_STARTING, detail)
        except Refusal as failure:
            who = {name: instance[name] for name in ("tenant", "module", "user")}
            log("provision_failed", logging.ERROR, **who, cause=failure.cause)
            # A broken webhook does not lock users out of instances that run.
            was_ready = key in self._answers and not self._answers[key].refusal
            seconds, refusal = (
                (_PRESUMED_READY_SECONDS, None) if was_ready else (_NOT_READY_SECONDS, failure.again())
            )
        answer = self._answers[key] = _Answer(self._clock() + seconds, refusal)
        return answer


def _describe(tenant: Tenant, site: Site, caller: Caller, slug: str) -> dict[str, str]:
    return {
        "tenant": tenant.id,
        "namespace": tenant.namespace,
        "module": site.module.id,
        "user": user_id(caller, tenant.id),
        "userTenant": caller.tenant,
        "slug": slug,
        "service": f"{site.module.id}-{slug}",
    }
