"""The controller under the chart's account, with a real istiod, Envoy and the service."""

import itertools
import json
import threading
from collections import Counter
from contextlib import ExitStack, contextmanager

import pytest

from extauthz.controller.kinds import key_of
from tests.controller.rig import (
    ACCOUNT,
    NAMESPACE,
    Installation,
    install_chart,
    is_kept,
    logs,
    start_controller,
    tenant,
)
from tests.deploy.manifests import output, parsed
from tests.release.versions import unpack_release
from tests.support.browser import Browser
from tests.support.fake_provider import FakeProvider
from tests.support.istiod import Mesh, resource
from tests.support.processes import wait_until
from tests.support.stack import DOMAIN, EchoApp, Replica, account

NAMES = ("adopted", "istio", "filtered", "gatewayapi")
PER_USER = {"perUser": {"routing": "header"}}


class Site(Installation):
    """An installation as docs/istio.md leaves it, before any Tenant."""

    def __init__(self, mesh, exits):
        self.mesh, self._exits = mesh, exits
        cluster = mesh.cluster
        users = {f"user-{name}": account(f"user-{name}", name) for name in NAMES}
        provider = exits.enter_context(FakeProvider(dict.fromkeys(NAMES, "the-secret"), users=users))
        self.service = Replica(mesh.folder / "service.yaml", [], {})
        config = {
            "version": 1,
            "domain": DOMAIN,
            "authUrl": f"https://auth.{DOMAIN}",
            "keys": [output("keygen").strip()],
            "defaults": {"oidc": {"issuer": provider.issuer}},
            "modules": {"dataflow": {"permission": None}, "studio": {"permission": None, **PER_USER}},
            "tenantSources": [{"kubernetes": {"namespace": NAMESPACE}}],
        }
        cluster.apply(resource("v1", "Namespace", NAMESPACE))
        install_chart(cluster, config)
        config["listen"] = self.service.listen
        super().__init__(cluster, mesh.folder, config, cluster.kubeconfig_for(NAMESPACE, ACCOUNT))
        source = {"namespace": NAMESPACE, "kubeconfig": str(cluster.kubeconfig_for(NAMESPACE, "extauthz"))}
        self.service.path.write_text(json.dumps(config | {"tenantSources": [{"kubernetes": source}]}))
        exits.callback(self.service.close)
        self.service.start()

        # No pod runs, so the chart's Service gives way to one that leads to the process.
        cluster.request("DELETE", f"/api/v1/namespaces/{NAMESPACE}/services/extauthz")
        web, grpc = self.service.ports["web"], self.service.ports["grpc"]
        mesh.add_service(NAMESPACE, "extauthz", {"http-web": (web, web), "grpc": (grpc, grpc)})
        mesh.add_certificate("extauthz-auth-tls", f"auth.{DOMAIN}")
        mesh.configure(output("render", "istio", "--mesh-config", "--config", self.path))
        self.gateway = mesh.start_gateway()

    def add_secrets(self, name):
        self.cluster.apply(
            resource("v1", "Secret", f"{name}-oidc", NAMESPACE, stringData={"secret": "the-secret"})
        )
        self.mesh.add_certificate(f"{name}-tls", f"*.{name}.{DOMAIN}")

    def deploy(self, namespace, service):
        application = self._exits.enter_context(EchoApp(f"{service}.{namespace}"))
        self.mesh.add_service(namespace, service, {"http": (80, application.port)})

    def browser(self, name):
        return Browser(f"user-{name}", send=self.gateway.send)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """It has a mesh of its own, since the controller would take over what other tests have rendered."""
    with ExitStack() as exits:
        yield Site(exits.enter_context(Mesh(tmp_path_factory.mktemp("controlled"))), exits)


@contextmanager
def traffic(browser, urls):
    """Counts the answers to requests that go on without a pause."""
    answers, is_over = Counter(), threading.Event()

    def keep_asking():
        for url in itertools.takewhile(lambda _: not is_over.is_set(), itertools.cycle(urls)):
            try:
                reply = browser.fetch(url)
                answers[url, reply.json()["app"] if reply.status == 200 else reply.status] += 1
            except Exception as error:
                answers[url, repr(error)] += 1

    thread = threading.Thread(target=keep_asking)
    thread.start()
    try:
        yield answers
    finally:
        is_over.set()
        thread.join()


def serve_with_the_release(site, tmp_path, *flags):
    """Returns what it rendered, a browser that is signed in, and the application at each URL."""
    release, file = unpack_release(tmp_path / "release"), tmp_path / "tenant.json"
    file.write_text(json.dumps(tenant("adopted", modules={"dataflow": {}, "studio": {}})))
    sources = ["--config", site.path, "--tenants", file]
    texts = release.outputs(["render", "kubernetes", *sources], ["render", "istio", *sources, *flags])
    site.add_secrets("adopted")
    site.cluster.apply(file.read_text(), *texts)
    applications = {
        f"https://{name}.adopted.{DOMAIN}/": app
        for name, app in (("dataflow", "dataflow"), ("studio", "studio-user-adopted"))
    }
    for application in applications.values():
        site.deploy("adopted", application)
    site.gateway.settle()
    browser = site.browser("adopted")
    assert [browser.open(url).status for url in applications] == [200, 200]
    return texts, browser, applications


def test_the_releases_objects_are_adopted_with_no_request_refused(site, tmp_path):
    texts, browser, applications = serve_with_the_release(site, tmp_path)
    with traffic(browser, applications) as answers, start_controller(site.path) as controller:
        site.wait_for("adopted", Provisioned="Provisioned", Routed="Routed")
        site.gateway.settle()
    print(f"during the adoption: {answers}")
    assert {*answers} == {(url, f"{app}.adopted") for url, app in applications.items()}
    assert site.differing(site.printed()) == []
    assert site.live(parsed(texts[1]).one("EnvoyFilter", "extauthz.adopted")) is None
    assert (site.gateway.rejected(), logs(controller, "reconcile_failed")) == ([], [])


def test_so_are_those_of_its_envoy_filter_flag_in_a_mesh_with_no_provider(tmp_path):
    with ExitStack() as exits:
        site = Site(exits.enter_context(Mesh(tmp_path)), exits)
        site.mesh.configure("{}")
        _, browser, applications = serve_with_the_release(site, tmp_path, "--envoy-filter")
        with traffic(browser, applications) as answers, start_controller(site.path):
            wait_until(lambda: "Routed" in site.conditions("adopted"), "the controller's first pass")
            site.gateway.settle()
            site.configure(envoyFilter=True)
            site.wait_for("adopted", Provisioned="Provisioned", Routed="Routed")
            site.gateway.settle()
        assert {*answers} == {(url, f"{app}.adopted") for url, app in applications.items()}
        assert (site.differing(site.printed()), site.gateway.rejected()) == ([], [])


@pytest.mark.parametrize(
    ("name", "gateway"),
    [("istio", {}), ("filtered", {"envoyFilter": True}), ("gatewayapi", {"api": "gatewayApi"})],
)
def test_one_tenant_is_the_whole_onboarding(site, name, gateway):
    dataflow, studio = (f"https://{module}.{name}.{DOMAIN}/" for module in ("dataflow", "studio"))
    browser = site.browser(name)
    site.configure(**gateway)
    site.add_secrets(name)
    with start_controller(site.path):
        assert site.gateway.status(dataflow) is None
        site.add(name)
        site.wait_for(name, Ready="Serving", Provisioned="Provisioned", Routed="Routed")
        site.deploy(name, "dataflow")
        site.gateway.settle()
        reply = browser.open(dataflow)
        assert (reply.seen["x-user-id"], reply.json()["app"]) == (f"user-{name}", f"dataflow.{name}")
        assert browser.open(studio).reason == "module_disabled"

        site.change(name, modules={"studio": {}})
        site.deploy(name, f"studio-user-{name}")
        site.wait_for(name, Ready="Serving", Routed="Routed")
        site.gateway.settle()
        assert browser.open(studio).json()["app"] == f"studio-user-{name}.{name}"

        objects = site.rendered(name)
        route = next(each for each in objects if each["metadata"]["name"] == f"extauthz.{name}.dataflow")
        site.cluster.request("DELETE", key_of(route).path)
        wait_until(lambda: site.live(route), "the repair")
        site.gateway.settle()
        assert browser.fetch(dataflow).status == 200

        site.remove(name)
        wait_until(lambda: site.gateway.status(dataflow) is None, "the host to go")
        wait_until(lambda: all(map(is_kept, site.present(objects))), "the rest to be pruned")
    assert site.gateway.rejected() == []
