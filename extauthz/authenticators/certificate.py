"""Client certificates. That the caller holds the key is the gateway's word; who they are is checked here."""

from datetime import UTC, datetime
from functools import lru_cache
from urllib.parse import unquote_to_bytes

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID
from OpenSSL import crypto

from extauthz.authenticators.certificate_subjects import forwarded_certificate, parse_subject
from extauthz.authenticators.contract import Authenticator, Description, Identity
from extauthz.config.snapshot import Snapshot, Tenant
from extauthz.policy.callers import NAME_CHARACTERS, Caller
from extauthz.policy.reasons import Reason, Refusal
from extauthz.policy.sites import Site
from extauthz.traffic.visit import Visit

_CHAIN_LENGTH = 8
_RSA_BITS = 2048
_FOR_CLIENTS = {ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE}
_MALFORMED = (ValueError, UnsupportedAlgorithm, x509.DuplicateExtension, x509.UnsupportedGeneralNameType)


class Certificates(Authenticator):
    kind = "certificate"
    headers = ("x-forwarded-client-cert",)

    async def identify(self, visit: Visit, site: Site, now: float) -> Identity | None:
        snapshot, pem = visit.snapshot, _presented(visit)
        found = certificate_caller(snapshot, snapshot.tenants[site.tenant], pem, now) if pem else None
        return found and Identity(
            found[0], found[0].id_in(site.tenant), sent_by_browser=True, expires=found[1]
        )

    async def tenant_of(self, visit: Visit, now: float) -> str | None:
        found = certificate_caller(visit.snapshot, None, pem, now) if (pem := _presented(visit)) else None
        return found[0].tenant if found else None

    @classmethod
    def described(cls, snapshot: Snapshot, site: Site, who: Description) -> Identity | None:
        if not (tenant := snapshot.tenants.get(who.tenant)) or not (spec := tenant.spec.certificates):
            return None
        caller = who.caller(cls.kind, spec.same_users)
        return Identity(caller, caller.id_in(site.tenant), sent_by_browser=True)


def _presented(visit: Visit) -> str:
    """The first certificate is the caller's. If both have it, the header adds the intermediates."""
    pem = visit.request.certificate
    if visit.snapshot.settings.trust_forwarded_client_cert:
        pem += forwarded_certificate(visit.request.headers.get("x-forwarded-client-cert", "")) or ""
    return pem


def certificate_caller(
    snapshot: Snapshot, host: Tenant | None, encoded_pem: str, now: float
) -> tuple[Caller, float] | None:
    """The caller, and when the certificate expires. None if it is not meant for this service."""
    try:
        leaf, *chain = x509.load_pem_x509_certificates(unquote_to_bytes(encoded_pem))
        oids = (NameOID.COMMON_NAME, NameOID.ORGANIZATION_NAME, NameOID.ORGANIZATIONAL_UNIT_NAME)
        subject = parse_subject(
            *([str(a.value) for a in leaf.subject.get_attributes_for_oid(oid)] for oid in oids)
        )
    except (ValueError, TypeError, x509.InvalidVersion):
        return None
    if subject is None or len(subject.user) > NAME_CHARACTERS:
        return None
    tenant = snapshot.tenants.get(subject.tenant)
    if not tenant or not (spec := tenant.spec.certificates):
        if host and host.spec.certificates:
            raise _refused(f"{subject.tenant} accepts no certificates")
        return None
    try:
        # Against the CA of the tenant that it names, so that no CA can speak for another tenant.
        verified = _verified_chain(leaf, chain[:_CHAIN_LENGTH], tenant.pem(spec.ca_file) or "", now)
    except (crypto.X509StoreContextError, crypto.Error, *_MALFORMED) as error:
        raise _refused(f"against the CA of {tenant.id}: {error}") from None
    caller = Caller(tenant.id, subject.user, "" if spec.same_users else "certificate", subject.groups)
    return caller, min(each.not_valid_after_utc.timestamp() for each in verified)


@lru_cache(maxsize=256)
def _authorities(pem: str) -> list[crypto.X509]:
    return [crypto.X509.from_cryptography(each) for each in x509.load_pem_x509_certificates(pem.encode())]


def _verified_chain(
    leaf: x509.Certificate, offered: list[x509.Certificate], ca_pem: str, now: float
) -> list[x509.Certificate]:
    # By OpenSSL: cryptography's own verifier refuses Ed25519, and the version 1 of `openssl x509 -req`.
    store = crypto.X509Store()
    for authority in _authorities(ca_pem):
        store.add_cert(authority)
    store.set_flags(crypto.X509StoreFlags.PARTIAL_CHAIN)  # an intermediate in caFile is trusted by itself
    store.set_time(datetime.fromtimestamp(now, UTC))
    first, *others = map(crypto.X509.from_cryptography, (leaf, *offered))
    found = crypto.X509StoreContext(store, first, others).get_verified_chain()
    chain = [each.to_cryptography() for each in found]
    for each in chain:
        if isinstance(key := each.public_key(), rsa.RSAPublicKey) and key.key_size < _RSA_BITS:
            raise ValueError(f"an RSA key has fewer than {_RSA_BITS} bits")
        if each is not chain[-1] and isinstance(each.signature_hash_algorithm, hashes.MD5 | hashes.SHA1):
            raise ValueError("a certificate is signed with MD5 or SHA-1")
        for extension in each.extensions:
            usages = extension.value
            if isinstance(usages, x509.ExtendedKeyUsage) and _FOR_CLIENTS.isdisjoint(usages):
                raise ValueError("it is not for client authentication")
    return chain


def _refused(cause: str) -> Refusal:
    return Refusal(Reason.INVALID_CREDENTIALS, "The client certificate is not accepted.", cause=cause)
