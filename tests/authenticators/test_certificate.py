"""Client certificates: real mutual TLS through Envoy, and what a careless gateway could pass on."""

import http.client
import ssl
from contextlib import closing
from types import SimpleNamespace
from urllib.parse import quote, urlsplit

import pytest

from extauthz.policy.http.messages import Request
from extauthz.traffic.visit import Visit
from tests.support.authority import EC, IS_CA, RSA, Pair
from tests.support.browser import Reply
from tests.support.callers import EVERY_MEMBER, SYSTEM, answer, bearer
from tests.support.processes import free_port
from tests.support.stack import DOMAIN, Stack, two_tenants

XFCC = "x-forwarded-client-cert"
CI = "/O=tenant:tenantA/OU=builders/CN=ci"


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")
    a, b, system = Pair.root(folder, "A", RSA), Pair.root(folder, "B"), Pair.root(folder, "system")
    (folder / "all.pem").write_text(a.pem + b.pem + system.pem)
    middle = a.issue("/CN=A issuing", extensions=IS_CA)
    return SimpleNamespace(a=a, b=b, system=system, middle=middle, ci=a.issue(CI), folder=folder)


def settings(pki, **more):
    def trusting(authority):
        return {"certificates": {"caFile": str(authority.certificate)}}

    builders = {"allow": [{"modules": ["dataflow"], "groups": ["builders"]}]}
    return more | {
        "modules": {"datalab": EVERY_MEMBER, "console": EVERY_MEMBER},
        "platform": {"allow": [{"fromTenants": ["system"]}]},
        "tenants": {
            "tenantA": trusting(pki.a) | builders,
            "tenantB": trusting(pki.b),
            "system": trusting(pki.system) | SYSTEM,
        },
    }


class Gateway(Stack):
    def call(self, pair, site="datalab.tenanta", headers=None, method="GET"):
        context = ssl.create_default_context(cafile=self.server.certificate)
        context.check_hostname = False
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if pair:
            context.load_cert_chain(pair.with_chain(), pair.key)
        url = self.url(site)
        with closing(
            http.client.HTTPSConnection("127.0.0.1", self.port, timeout=60, context=context)
        ) as link:
            link.request(method, "/", headers={"host": urlsplit(url).netloc} | (headers or {}))
            response = link.getresponse()
            received = [(name.lower(), value) for name, value in response.getheaders()]
            return Reply(url, response.status, received, response.read().decode())


@pytest.fixture(scope="module", params=["in the check", "in the header"])
def gateway(request, pki, running_provider, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("mtls"), free_port()
    server = Pair.root(folder, "gateway")
    files = {"certFile": str(server.certificate), "keyFile": str(server.key)}
    config = settings(
        pki,
        authUrl=f"https://auth.{DOMAIN}:{port}",
        trustForwardedClientCert=request.param == "in the header",
        envoy={"tls": {"certificates": [files], "clientCaFile": str(pki.folder / "all.pem")}},
    )
    with Gateway(folder, two_tenants(running_provider.issuer, **config), port=port) as gateway:
        gateway.server = server
        yield gateway


def forwarded(pair):
    return (
        f'Hash=00;Cert="{quote(pair.pem)}";Chain="{quote(pair.pem + pair.issuers)}";Subject="CN=a,O=\\"b\\""'
    )


@pytest.mark.parametrize(
    ("subject", "options", "user"),
    [
        (CI, {"key": RSA}, "certificate/ci"),
        (
            CI,
            {"extensions": "extendedKeyUsage=clientAuth\nsubjectAltName=URI:spiffe://a/ci"},
            "certificate/ci",
        ),
        ("/O=builders/O=others/CN=tenantA:Žiga", {}, "certificate/%C5%BDiga"),
    ],
)
def test_a_certificate_gives_its_user_and_groups(gateway, pki, subject, options, user):
    assert answer(gateway.call(pki.a.issue(subject, **options), "dataflow.tenanta")) == user


def test_groups_come_from_the_field_of_the_subjects_own_form(gateway, pki):
    for subject in ("/O=tenant:tenantA/O=builders/CN=ci", "/OU=builders/CN=tenantA:ci"):
        assert gateway.call(pki.a.issue(subject), "dataflow.tenanta").reason == "missing_permission"


def test_a_forged_header_counts_for_nothing(gateway, pki):
    forged = {XFCC: forwarded(pki.system.issue("/CN=system:root"))}
    assert gateway.call(None, headers=forged).reason == "login_required"
    assert answer(gateway.call(pki.ci, headers=forged)) == "certificate/ci"


def test_tenant_bs_authority_gives_no_caller_of_a_or_of_system(gateway, pki):
    own = pki.b.issue("/O=tenant:tenantB/CN=system:root")
    assert answer(gateway.call(own, "datalab.tenantb")) == "certificate/system%3Aroot"
    assert gateway.call(own).reason == "wrong_tenant"
    namesake = pki.b.issue("/CN=A issuing", extensions=IS_CA)
    for pair in (pki.b.issue(CI), pki.b.issue("/CN=system:root"), namesake.issue(CI)):
        for site in ("datalab.tenanta", "datalab.tenantb", "console.system"):
            assert gateway.call(pair, site).reason == "invalid_credentials"
    assert answer(gateway.call(pki.system.issue("/CN=system:root"))) == "system:certificate/root"


def test_an_expired_certificate_ends_at_the_handshake(gateway, pki):
    with pytest.raises(OSError):
        gateway.call(pki.a.issue(CI, "-days", "0"))


def test_another_site_cannot_write_with_a_browsers_certificate(gateway, pki):
    assert (
        gateway.call(pki.ci, headers={"origin": "https://evil.test"}, method="POST").reason == "cross_origin"
    )


def test_an_intermediate_comes_with_the_header_or_from_the_ca_file(gateway, pki):
    pair, in_header = pki.middle.issue(CI), gateway.config["trustForwardedClientCert"]
    assert answer(gateway.call(pair)) == ("certificate/ci" if in_header else "invalid_credentials")
    gateway.reconfigure(tenants={"tenantA": {"certificates": {"caFile": str(pki.middle.certificate)}}})
    try:
        assert answer(gateway.call(pair)) == "certificate/ci"
        assert gateway.call(pki.ci).reason == "invalid_credentials"
    finally:
        gateway.reconfigure(**settings(pki))


@pytest.fixture
def app(start, pki):
    return start(**settings(pki, trustForwardedClientCert=True))


def passed_on(app, header, **more):
    return app.browser().fetch(app.url("datalab.tenanta"), headers={XFCC: header} | more)


def test_the_header_is_believed_only_when_configured_and_only_as_one_element(app, pki):
    header = forwarded(pki.ci)
    assert answer(passed_on(app, header)) == "certificate/ci"
    for odd in (
        f"{header},Hash=11",
        f"By=x,{header}",
        f"{header};{header}",
        'Cert="junk"',
        "Subject=CN=tenantA:ci",
    ):
        assert passed_on(app, odd).reason == "login_required"
    app.reconfigure(trustForwardedClientCert=False)
    assert passed_on(app, header).reason == "login_required"


def test_beside_the_handshakes_certificate_the_header_only_lends_intermediates(app, pki):
    pair = pki.middle.issue(CI)
    headers = {XFCC: forwarded(pki.middle.issue("/CN=tenantA:admin"))}
    request = Request("id", "GET", f"datalab.tenanta.{DOMAIN}", "/", headers, quote(pair.pem))
    outcome, _ = app.run(app.instances[0].engine.checker.check(Visit(request, app.snapshot)))
    assert dict(outcome.forwarding.set_headers)["x-user-id"] == "certificate/ci"


def test_the_service_checks_a_certificate_itself(app, pki):
    assert answer(passed_on(app, forwarded(pki.a.issue(CI, key=("ed25519",))))) == "certificate/ci"
    limited = pki.a.issue("/CN=limited", extensions=f"{IS_CA},pathlen:0")
    for pair in (
        pki.ci.issue("/O=tenant:tenantA/CN=admin"),
        limited.issue("/CN=deeper", extensions=IS_CA).issue(CI),
        pki.a.issue(CI, extensions="extendedKeyUsage=serverAuth"),
        pki.a.issue(CI, extensions="1.2.3.4=critical,ASN1:NULL"),
        pki.a.issue(CI, "-sha1"),
        pki.a.issue(CI, key=("rsa:1024",)),
        pki.a.issue("/CN=nowhere:ci"),
        Pair.root(pki.folder, "tenantA:ci", EC),
    ):
        assert passed_on(app, forwarded(pair)).reason == "invalid_credentials"


def test_a_certificate_ends_on_a_connection_that_outlives_it(app, pki):
    header = forwarded(pki.a.issue(CI, "-days", "1"))
    app.clock.advance(86400 - 50)
    assert answer(passed_on(app, header)) == "certificate/ci"
    app.clock.advance(55)
    assert passed_on(app, header).reason == "invalid_credentials"
    assert "expired" in app.logs(reason="invalid_credentials")[-1]["cause"]


@pytest.mark.parametrize(
    "subject", ["/CN=ci", "/O=tenant:tenantA/O=tenant:system/CN=ci", "/CN=tenantA:a/CN=system:b"]
)
def test_a_subject_that_names_no_one_tenant_is_no_credential(app, pki, subject):
    assert passed_on(app, forwarded(pki.a.issue(subject))).reason == "login_required"


def test_a_certificate_comes_first_and_an_unchecked_token_is_not_forwarded(app, pki):
    assert passed_on(app, forwarded(pki.ci), **bearer("own")).seen["authorization"] == "Bearer own"
    app.reconfigure(modules={"datalab": {"forwardToken": "idToken"}})
    assert "authorization" not in passed_on(app, forwarded(pki.ci), **bearer("forged")).seen
