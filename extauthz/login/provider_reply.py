"""What the provider sends to the callback, and how that becomes a session."""

from dataclasses import dataclass

from extauthz.common.sealing import random_name
from extauthz.config.snapshot import Tenant
from extauthz.login.app_host import expired_link
from extauthz.login.bindings import held_bindings
from extauthz.login.devices import device_of
from extauthz.login.refused import remember_refused_login
from extauthz.login.state import State
from extauthz.people.people import People
from extauthz.policy.callers import Caller, caller_from_claims, required_claim
from extauthz.policy.claims import single
from extauthz.policy.reasons import SET_UP_FAULT, Reason, Refusal
from extauthz.providers.claims import client_of, id_token_expiry, user_info
from extauthz.providers.contract import InvalidToken, Providers
from extauthz.sessions.evidence import Evidence
from extauthz.sessions.record import Session, fingerprint
from extauthz.traffic.visit import Visit

_SET_UP_ERRORS = ("invalid_scope", "invalid_client", "unauthorized_client", "unsupported_response_type")
_MIXED_UP = "The answer came from another identity provider than the one that was asked."


@dataclass(frozen=True)
class ProviderReply:
    providers: Providers
    visit: Visit
    home: Tenant
    state: State
    fields: dict[str, str]

    def check_source(self, path: str) -> None:
        """Checks that the reply is from the provider that was asked (RFC 9700, 4.4)."""
        home, reply, client = self.home, self.fields, client_of(self.visit.snapshot, self.home)
        if self.state.fingerprint != fingerprint(home):
            raise expired_link()
        if path != home.callback_path:
            raise Refusal(Reason.LOGIN_FAILED, _MIXED_UP, expected=home.callback_path, got=path)
        if reply.get("iss", client.issuer.url) != client.issuer.url:
            raise Refusal(Reason.LOGIN_FAILED, _MIXED_UP, expected=client.issuer.url, got=reply["iss"])

    async def check_success(self) -> None:
        reply, client = self.fields, client_of(self.visit.snapshot, self.home)
        if error := reply.get("error"):
            said = ": ".join(filter(None, (error[:100], reply.get("error_description", "")[:500])))
            if error in _SET_UP_ERRORS:
                raise Refusal(Reason.LOGIN_FAILED, SET_UP_FAULT, cause=f"the provider answered {said}")
            raise Refusal(Reason.LOGIN_FAILED, f"The identity provider refused the sign-in ({said}).")
        if "iss" not in reply and await self.providers.sends_iss_parameter(client):  # RFC 9207, 2.4
            raise Refusal(Reason.LOGIN_FAILED, _MIXED_UP, expected=client.issuer.url, got="no iss parameter")
        if "code" not in reply:
            raise Refusal(Reason.LOGIN_FAILED, "The identity provider sent no code.")

    async def sign_in(self, people: People) -> Session:
        """Exchanges the code, and claims the user id. The session is not stored yet."""
        visit, home, state, sessions = self.visit, self.home, self.state, people.sessions
        client, names = client_of(visit.snapshot, home), home.spec.claims
        tokens = await self.providers.exchange_code(client, self.fields["code"], state.derive("verifier"))
        try:
            if not tokens.id_token:
                raise InvalidToken("the reply has no ID token")
            nonce = state.derive("nonce")
            verified = await self.providers.verify_id_token(client, tokens.id_token, nonce=nonce)
            info = await user_info(self.providers, visit.snapshot, home, tokens.access_token, verified)
        except InvalidToken as error:
            detail = f"The identity provider's answer could not be accepted: {error}."
            raise Refusal(Reason.LOGIN_FAILED, detail) from None
        claims = {**(info or {}), **verified}
        visit.user = single(claims, names.user)
        visit.caller = Caller(home.id, visit.user) if visit.user else None
        try:
            caller = caller_from_claims(claims, names, home.id, home.claim_value)
            subject = required_claim(claims, names.subject)
            key = (await sessions.subjects.claim(home, Evidence.of(home, claims), caller.name)).key
            await people.standings.refuse_blocked_login(visit.snapshot.secrets.keys, home, key, caller.name)
        except Refusal as refusal:
            if refusal.reason.status < 500:
                await remember_refused_login(sessions, visit.snapshot, home, claims)
            raise
        visit.caller = caller
        visit.user, now = caller.id_in(visit.tenant), sessions.clock()
        session = Session(
            id=random_name(),
            revision=1,
            fingerprint=state.fingerprint,
            secret=random_name() + random_name(),
            user=caller.name,
            subject=subject,
            browsers=held_bindings(visit)[-8:],
            device=device_of(visit.request.headers.get("user-agent", "")),
            created=now,
            deadline=now + home.spec.session.max_age,
            claims=claims,
            restated=sorted(verified.keys() & (info or {})),
            refreshed=now,
            id_token=tokens.id_token,
            id_expires=id_token_expiry(verified, client, now),
            access_token=tokens.access_token,
            access_expires=now + tokens.expires_in if tokens.expires_in else None,
            refresh_token=tokens.refresh_token,
        )
        people.note_login(visit.snapshot, home, caller, key, session)
        return session
