"""From a credential alone to its tenant, where no host says which it is: a short host, or a token review."""

from collections.abc import Sequence

from cachetools import LRUCache

from extauthz.authenticators.contract import NAMES_NO_TENANT, Authenticator
from extauthz.common.limits import MIB
from extauthz.config.snapshot import Snapshot, Tenant
from extauthz.policy.http import personal_tokens
from extauthz.policy.reasons import Reason, Refusal
from extauthz.traffic.visit import Visit

_REMEMBERED_SECONDS = 60
_CACHE_BYTES = 16 * MIB


class TenantFinder:
    """It admits nobody. The check on the tenant's own site verifies the credential as it always does."""

    def __init__(self, authenticators: Sequence[Authenticator]) -> None:
        self._authenticators = authenticators
        self._headers = tuple({name for each in authenticators for name in each.headers})
        self._found: LRUCache[tuple[object, ...], tuple[str, Authenticator, float, int]] = LRUCache(
            _CACHE_BYTES, getsizeof=lambda entry: entry[3]
        )

    async def find(self, visit: Visit, now: float, *, default: str) -> Tenant | None:
        """None if the request has no credential. From here on, only the kind that knew it is asked."""
        snapshot, request = visit.snapshot, visit.request
        sent = (request.certificate, *map(request.headers.get, self._headers))
        personal = personal_tokens.presented(request.headers)
        if not personal and not any(sent):
            return None
        if snapshot.awaits_cluster:  # a tenant that is not listed yet might fit the credential too
            cause = "the cluster's Tenants have not been listed yet"
            raise Refusal(Reason.INTERNAL_ERROR, "The service is still starting.", cause=cause)
        if personal and (name := personal_tokens.tenant_of(personal.token)):
            visit.authenticator = personal  # the chain tries personal tokens first, and then no other kind
            return _tenant(snapshot, name)
        key = (snapshot.serial, sent)
        entry = self._found.get(key)
        if entry is None or now >= entry[2]:
            if (found := await self._ask(visit, now)) is None:
                return None
            size = 1024 + 4 * sum(len(each) for each in sent if each)
            entry = self._found[key] = *found, now + _REMEMBERED_SECONDS, size
        name, visit.authenticator = entry[:2]
        return _tenant(snapshot, default if name == NAMES_NO_TENANT else name)

    async def _ask(self, visit: Visit, now: float) -> tuple[str, Authenticator] | None:
        for authenticator in self._authenticators:
            if (name := await authenticator.tenant_of(visit, now)) is not None:
                return name, authenticator
        # A proxy or a mesh adds certificates of its own, and those are no attempt to sign in.
        if any(visit.request.headers.get(name) for name in self._headers if "cert" not in name):
            detail = "The credential is not recognised here. Some work only on your organisation's own host."
            raise Refusal(Reason.INVALID_CREDENTIALS, detail)
        return None


def _tenant(snapshot: Snapshot, name: str) -> Tenant:
    if tenant := snapshot.tenants.get(name):
        return tenant
    raise Refusal(Reason.INVALID_CREDENTIALS, "This credential names no organisation that exists.", got=name)
