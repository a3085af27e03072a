"""Port 80 when no unmanaged host lies under the domain, so that one redirect serves all tenants."""

import pytest

from tests.deploy.istio.live.platform import CUSTOM, VARIANTS, url
from tests.deploy.istio.live.test_gateway import CHALLENGE, FORGED, own_gateway, solver_route
from tests.support.istiod import LABELS, ROOT_NAMESPACE, service_objects
from tests.support.stack import DOMAIN, EchoApp

FOREIGN, SHOP = "wiki.localhost", f"shop.{DOMAIN}"
CHANGE = {
    "unmanagedHosts": [FOREIGN],
    "gateway": {"http01": True},
    "tenants": {
        "tenantA": {"modules": {"dataflow": {"hosts": [CUSTOM, SHOP]}}, "tls": {"hosts": {SHOP: "acme-tls"}}}
    },
}


@pytest.fixture(scope="module", params=VARIANTS)
def variant(request, running):
    objects = running.rendered(CHANGE | {"gateway": VARIANTS[request.param]})
    assert f"'*.{DOMAIN}'" in str(objects)
    running.install(objects)
    with running.service_with(CHANGE):
        yield request.param


def test_every_name_under_the_domain_leads_to_https_and_to_no_application(platform):
    for site in ("datalab.tenanta", "studio.tenantb", "tenanta", "auth", "lab.nobody", SHOP, CUSTOM):
        reply = platform.browser().step(url(site, "/a?b=c", scheme="http"), FORGED)
        assert (reply.status, reply.location, reply.set_cookies) == (301, url(site, "/a?b=c"), [])
    assert platform.browser().fetch(url("datalab.tenanta"), headers=FORGED).reason == "login_required"


@pytest.mark.parametrize("listed", ["*", FOREIGN])
def test_a_host_outside_the_domain_keeps_its_plain_http(platform, listed):
    with platform.beside(*own_gateway(listed, FOREIGN, ROOT_NAMESPACE, LABELS)):
        assert platform.gateway.status(url(FOREIGN, scheme="http")) == 200
        assert platform.gateway.status(url("datalab.tenanta", scheme="http")) == 301


@pytest.mark.parametrize("host", [SHOP, f"auth.{DOMAIN}"])
def test_an_acme_challenge_under_the_domain_reaches_its_solver(platform, variant, host):
    with EchoApp("solver") as solver:
        service = service_objects(ROOT_NAMESPACE, "solver", {"http": (8089, solver.port)})
        with platform.beside(*service, solver_route(variant, host)):
            assert platform.browser().fetch(url(host, CHALLENGE, scheme="http")).json()["app"] == "solver"
            assert platform.gateway.status(url(host, scheme="http")) == 301
