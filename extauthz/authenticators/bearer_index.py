"""Which tenants' `bearer` or `introspection` entries a token could fit, looked up by its claims.

Any tenant can write any issuer and claim value into an entry. So where the token names a tenant by that
tenant's own name, or fits an entry in the operator's main file, other tenants' entries do not count. They
can neither take the token's requests nor get it refused for fitting two.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Generic, TypeVar

from extauthz.config.schema.settings import Bearer, Introspection
from extauthz.config.snapshot import Snapshot, Tenant
from extauthz.policy.claims import Claims, holds, texts, values
from extauthz.policy.reasons import Reason, Refusal

Entry = TypeVar("Entry", bound=Bearer | Introspection)

_MOST_CANDIDATES = 16  # each costs a signature's check


class Candidate(Generic[Entry]):
    __slots__ = ("conditions", "entry", "is_named", "is_preferred", "source", "tenant")

    def __init__(self, snapshot: Snapshot, source: str, tenant: Tenant, entry: Entry) -> None:
        self.source, self.tenant = source, tenant
        self.entry = entry
        # Each condition is a claim, and the values of which it must have one.
        self.conditions = [*entry.require.items(), (entry.audience_claim, entry.audience)]
        self.is_named = f"/realms/{tenant.id}/" in f"{source.lower()}/"  # as Keycloak names its issuers
        if (claim := entry.claims.tenant) is not None:
            self.conditions.append((claim, (tenant.claim_value,)))
            if claim == snapshot.settings.defaults.claims.tenant and tenant.claim_value.lower() == tenant.id:
                # It stays the candidate for a token with the wrong audience, so that no other gets that one.
                self.is_named, self.conditions = True, self.conditions[-1:]
        self.is_preferred = self.is_named or tenant.id not in snapshot.origins


class BearerIndex(Generic[Entry]):
    def __init__(self, snapshot: Snapshot, entries: Iterable[tuple[str, Tenant, Entry]]) -> None:
        """Each entry comes with its source: the issuer, or the endpoint, that vouches for the claims."""
        everyone = [Candidate(snapshot, *each) for each in entries]
        uses = Counter(
            (each.source, claim, value)
            for each in everyone
            for claim, wanted in each.conditions
            for value in wanted
        )
        # By source, claim and value. Each entry is filed under the condition that the fewest others share.
        self._filed: dict[str, dict[str, dict[str, list[Candidate[Entry]]]]] = {}
        for each in everyone:
            shares = [sum(uses[each.source, name, one] for one in some) for name, some in each.conditions]
            claim, wanted = each.conditions[shares.index(min(shares))]
            by_value = self._filed.setdefault(each.source, {}).setdefault(claim, {})
            for value in {value.lower() for value in wanted}:
                by_value.setdefault(value, []).append(each)

    def knows(self, source: str) -> bool:
        return source in self._filed

    def candidates(self, source: str, claims: Claims) -> list[Candidate[Entry]]:
        filed = dict.fromkeys(
            each
            for claim, by_value in self._filed[source].items()
            for value in map(str.lower, (*values(claims, claim), *texts(claims, claim)))
            for each in by_value.get(value, ())
        )
        fitting = [
            each
            for each in filed
            if all(holds(claims, claim, wanted) is True for claim, wanted in each.conditions)
        ]
        fitting = [each for each in fitting if each.is_preferred] or fitting
        if len(fitting) > _MOST_CANDIDATES:
            raise fits_several({each.tenant.id for each in fitting})
        return fitting


def fits_several(tenants: Collection[str]) -> Refusal:
    detail = "The token fits more than one organisation. Send it to the host of the one that you mean."
    return Refusal(Reason.INVALID_CREDENTIALS, detail, got=", ".join(sorted(tenants)))
