"""Each tenant's rate limits. The budgets are separate, so that a flood in one leaves the others alone."""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from enum import StrEnum
from functools import lru_cache
from typing import TypeVar

from extauthz.common.clock import Clock
from extauthz.common.token_bucket import Budget
from extauthz.config.snapshot import Tenant
from extauthz.policy.reasons import Reason, Refusal

_LOGINS_PER_SECOND = 500
_LOGIN_BURST = 20
_LOGIN_GAP_SECONDS = 0.01
_LONGEST_WAIT_SECONDS = 1
_BAD_TOKENS_PER_SECOND = 5
_BAD_TOKEN_BURST = 50

T = TypeVar("T")


class Traffic(StrEnum):
    SIGNED_IN = "requests"
    REFUSED = "refused requests"  # from callers who have been identified
    ANONYMOUS = "anonymous requests"
    # Each step of a login has a budget of its own, at the same rate.
    LOGIN_REDIRECTS = "requests to sign in"
    LOGIN_STARTS = "logins"
    LOGIN_RETURNS = "returns from the identity provider"
    EMPTY_LOGOUTS = "logouts with no session"
    TERMINALS = "sign-ins from terminals"
    TERMINAL_CODES = "wrong codes"
    KEYSTONE_TOKENS = "unknown Keystone tokens"
    OPAQUE_TOKENS = "unknown opaque tokens"


_GUESSES = (Traffic.KEYSTONE_TOKENS, Traffic.OPAQUE_TOKENS, Traffic.TERMINALS, Traffic.TERMINAL_CODES)


@lru_cache(maxsize=256)
def _over_quota(traffic: Traffic, rate: int) -> Refusal:
    return Refusal(Reason.RATE_LIMITED, f"There are too many {traffic}.", expected=f"{rate} a second")


class Quotas:
    def __init__(self, monotonic: Clock) -> None:
        self._monotonic = monotonic
        self._budgets: defaultdict[tuple[str, Traffic], Budget] = defaultdict(Budget)
        self._failures: dict[tuple[str, Traffic], Refusal] = {}  # of the latest call about a token
        self._next_login: dict[str, float] = {}

    def spend(self, tenant: Tenant, traffic: Traffic) -> None:
        if refusal := self.try_to_spend(tenant, traffic):
            raise refusal.again()

    def try_to_spend(self, tenant: Tenant, traffic: Traffic) -> Refusal | None:
        """Raising costs too much for a flood, so this returns the refusal. All callers share that object."""
        quota = tenant.spec.quota
        if traffic is Traffic.SIGNED_IN:
            rate = burst = quota.requests_per_second
        elif traffic in (Traffic.ANONYMOUS, Traffic.REFUSED):
            rate = burst = quota.anonymous_requests_per_second or quota.requests_per_second
        elif traffic in _GUESSES:
            rate, burst = _BAD_TOKENS_PER_SECOND, _BAD_TOKEN_BURST
        else:
            rate = quota.logins_per_second or min(quota.requests_per_second, _LOGINS_PER_SECOND)
            burst = max(rate, _LOGIN_BURST)
        has_room = self._budgets[tenant.id, traffic].take(self._monotonic(), rate, burst)
        return None if has_room else _over_quota(traffic, rate)

    def login_wait(self, tenant: Tenant) -> float:
        """How long to delay a login. Each costs dozens of checks, so a surge would slow other tenants."""
        now = self._monotonic()
        wait = min(max(0, self._next_login.get(tenant.id, now) - now), _LONGEST_WAIT_SECONDS)
        self._next_login[tenant.id] = now + wait + _LOGIN_GAP_SECONDS
        return wait

    async def try_unknown_token(
        self, tenant: Tenant, traffic: Traffic, ask: Callable[[], Awaitable[T | None]]
    ) -> T | None:
        """Asks a token's issuer about it, within a budget that only the tokens it turns down use up."""
        key = tenant.id, traffic
        try:
            self.spend(tenant, traffic)
        except Refusal as limit:
            # Failed calls use the budget too, and then the outage is the true reason.
            raise self._failures.get(key, limit).again() from None
        try:
            found = await ask()
        except Refusal as failure:
            self._failures[key] = failure.again()
            raise
        self._failures.pop(key, None)
        if found is not None:
            self._budgets[key].refund()
        return found
