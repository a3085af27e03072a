"""What a token says about which subject it belongs to."""

from typing import NamedTuple

from extauthz.config.snapshot import Tenant
from extauthz.policy.claims import Claims, single
from extauthz.sessions.user_ids import Account


def login_issuers(tenant: Tenant) -> tuple[str, ...]:
    """The address of the tenant's provider, and then its former ones."""
    oidc = tenant.spec.oidc
    return (oidc.issuer, *oidc.former_issuers) if oidc and oidc.issuer else ()


class Evidence(NamedTuple):
    issuers: tuple[str, ...]
    claim: str  # the tenant's `claims.subject`
    subject: str | None  # its value. A session from before that claim was chosen may lack it
    sub: str | None
    at_login: str | None = None  # a session's subject, under the `claims.subject` of that time
    from_access_token: bool = False

    @classmethod
    def of(cls, tenant: Tenant, claims: Claims, at_login: str | None = None) -> "Evidence":
        claim = tenant.spec.claims.subject
        return cls(login_issuers(tenant), claim, single(claims, claim), single(claims, "sub"), at_login)

    def note(self, subject_key: str) -> list[str | None]:
        """What a session stores, so that `key_in` can tell whether its evidence is still the same.

        It leaves out what the session says already: the issuer, the subject, and the usual key.
        """
        if not (usual := self._usual_key()):
            return []
        return [None if subject_key == usual else subject_key, self.claim, *self.issuers[1:]]

    def key_in(self, note: list[str | None]) -> str | None:
        usual = self._usual_key() if note[1:] == [self.claim, *self.issuers[1:]] else None
        return usual and (note[0] or usual)

    def _usual_key(self) -> str | None:
        """The key of the account that signed in. None if the claims now name another."""
        if not self.issuers or not self.subject or self.subject != self.at_login:
            return None
        return Account(self.issuers[0], self.claim, self.subject).key

    def accounts(self, issuer: str) -> list[Account]:
        """The tenant's own choice of claim comes first."""
        accounts = [Account(issuer, self.claim, self.subject or ""), Account(issuer, "sub", self.sub or "")]
        return [account for account in dict.fromkeys(accounts) if account.value]

    def accounts_to_keep(self) -> list[Account]:
        """An access token's `sub` can be a login name that later passes to somebody else, as at Okta."""
        return self.accounts(self.issuers[0])[: 1 if self.from_access_token else None]
