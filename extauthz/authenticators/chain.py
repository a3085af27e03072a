"""The kinds of credential in their order. The first that is recognised decides."""

from cachetools import LRUCache

from extauthz.authenticators.bearer_jwt import BearerJwts
from extauthz.authenticators.certificate import Certificates
from extauthz.authenticators.contract import BYTES_PER_RULE, Authenticator, Backends, Identity, authorization
from extauthz.authenticators.cookie import SessionCookies
from extauthz.authenticators.files import PasswordFile, TokenFile
from extauthz.authenticators.keystone_token import KeystoneTokens
from extauthz.authenticators.opaque_token import OpaqueTokens
from extauthz.authenticators.personal_token import PersonalTokens
from extauthz.authenticators.tenant_finder import TenantFinder
from extauthz.common.limits import MIB
from extauthz.policy.callers import presented_as
from extauthz.policy.http.personal_tokens import presented
from extauthz.policy.reasons import Reason, Refusal
from extauthz.policy.sites import Site
from extauthz.telemetry.metrics import lookup_counter
from extauthz.traffic.visit import Visit

KINDS: tuple[type[Authenticator], ...] = (
    SessionCookies,
    Certificates,
    TokenFile,
    PasswordFile,
    BearerJwts,
    OpaqueTokens,
    KeystoneTokens,
)

_REMEMBERED_SECONDS = 60
_CACHE_BYTES = 32 * MIB


class Authenticators:
    """Cookies and personal tokens have the session cache. Other kinds are remembered here for a minute."""

    def __init__(self, backends: Backends) -> None:
        self.cookies = SessionCookies(backends)
        self.tokens = PersonalTokens(backends)
        self._others = [kind(backends) for kind in KINDS if kind is not SessionCookies]
        self.finder = TenantFinder(self._others)
        self._headers = tuple({name for each in self._others for name in each.headers})
        self._accepted: LRUCache[tuple[object, ...], tuple[Identity, float, int]] = LRUCache(
            _CACHE_BYTES, getsizeof=lambda entry: entry[2]
        )

    async def identify(self, visit: Visit, site: Site, now: float) -> Identity | None:
        if not visit.authenticator and (identity := await self.cookies.identify(visit, site, now)):
            return identity
        request = visit.request
        token = presented(request.headers)
        if token and (identity := await self.tokens.identify(visit, site, token, now)):
            return identity
        sent = (request.certificate, *map(request.headers.get, self._headers))
        if not any(sent):
            return None
        key = (visit.snapshot.serial, site.host, sent, visit.authenticator)
        if (entry := self._accepted.get(key)) and now < entry[1]:
            lookup_counter("credential", "hit").inc()
            return entry[0]
        lookup_counter("credential", "miss").inc()
        for authenticator in self._others:
            if visit.authenticator not in (None, authenticator):
                continue
            if identity := await authenticator.identify(visit, site, now):
                identity.caller = presented_as(identity.caller, authenticator.kind)
                size = 4096 + 4 * sum(len(each) for each in sent if each)
                for rules in (visit.snapshot.platform, site.rules):
                    size += BYTES_PER_RULE * (len(rules.allow) + len(rules.deny))
                self._accepted[key] = identity, min(identity.expires, now + _REMEMBERED_SECONDS), size
                return identity
        # Where no bearer token is checked at all, the header is the application's own business.
        takes_tokens = any(tenant.spec.token_verifiers() for tenant in visit.snapshot.admitted(site))
        if authorization(request, "bearer") and (takes_tokens or visit.snapshot.secrets.tokens):
            raise Refusal(Reason.INVALID_CREDENTIALS, "The bearer token is not recognised.")
        return None
