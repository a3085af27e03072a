"""The chart with its controller on a real API server, and the controller under the chart's own account."""

import json
import sys

from extauthz.config.sources.loading import Loader
from extauthz.config.sources.resources import Resource
from extauthz.controller.kinds import key_of
from extauthz.deploy.istio import render as istio
from extauthz.deploy.kubernetes import render as kubernetes
from extauthz.deploy.layout import Layout
from tests.deploy.chart.helm import CHART, helm
from tests.deploy.manifests import Objects, output, parsed
from tests.support.processes import Process, wait_until

NAMESPACE, ACCOUNT = "extauthz", "extauthz-controller"
TENANTS = f"/apis/extauthz.dev/v1/namespaces/{NAMESPACE}/tenants"
ROUTES = ("Gateway", "VirtualService", "HTTPRoute")


def install_chart(cluster, config, *options):
    path = cluster.folder / "chart-config.json"
    path.write_text(json.dumps(config | {"store": {"url": "redis://redis"}}))
    options = (
        f"--namespace={NAMESPACE}",
        f"--set-file=config={path}",
        "--set=controller.enabled=true",
        *options,
    )
    done = helm(
        cluster.folder, "upgrade", "--install", "extauthz", CHART, *options, kubeconfig=cluster.kubeconfig
    )
    assert done.returncode == 0, done.stderr
    return done


def start_controller(config_path, *options, name="controller"):
    command = [sys.executable, "-m", "extauthz", "controller", "--config", config_path, *options]
    log = config_path.with_name(f"{name}.log")
    log.unlink(missing_ok=True)
    return Process(command, log)


def logs(process, event):
    lines = (json.loads(line) for line in process.output().splitlines() if line.endswith("}"))
    return [line for line in lines if line["event"] == event]


def tenant(name, **spec):
    login = {"clientId": name, "clientSecret": {"secretKeyRef": {"name": f"{name}-oidc", "key": "secret"}}}
    return {
        "apiVersion": "extauthz.dev/v1",
        "kind": "Tenant",
        "metadata": {"name": name, "namespace": NAMESPACE},
        "spec": {"oidc": login, "modules": {"dataflow": {}}, **spec},
    }


class Installation:
    """What an operator does to a cluster that has the chart, and sees of it."""

    def __init__(self, cluster, folder, config, kubeconfig):
        self.cluster = cluster
        self.path = folder / "extauthz.yaml"
        source = {"kubernetes": {"namespace": NAMESPACE, "kubeconfig": str(kubeconfig)}}
        self.config = config | {"tenantSources": [source]}
        self.configure()

    def configure(self, **gateway):
        draft = self.path.with_suffix(".draft")
        draft.write_text(json.dumps(self.config | {"gateway": self.config.get("gateway", {}) | gateway}))
        draft.replace(self.path)

    def add(self, name, **spec):
        self.cluster.request("POST", TENANTS, tenant(name, **spec))

    def onboard(self, name, **spec):
        self.add(name, **spec)
        self.wait_for(name, Provisioned="Provisioned", Routed="Routed")

    def change(self, name, **spec):
        self.cluster.request("PATCH", f"{TENANTS}/{name}", {"spec": spec})

    def remove(self, name):
        self.cluster.request("DELETE", f"{TENANTS}/{name}")

    def conditions(self, name):
        """Those that speak of the current spec."""
        item = self.cluster.request("GET", f"{TENANTS}/{name}")
        found = item.get("status", {}).get("conditions", ())
        return {
            each["type"]: each
            for each in found
            if each["observedGeneration"] == item["metadata"]["generation"]
        }

    def wait_for(self, name, seconds=60, **reasons):
        """Returns the message of the last condition named."""

        def reached():
            found = self.conditions(name)
            return reasons.items() <= {key: each["reason"] for key, each in found.items()}.items() and found

        try:
            return wait_until(reached, f"{name} to be {reasons}", seconds)[[*reasons][-1]]["message"]
        except TimeoutError as error:
            raise TimeoutError(f"{error}; it has {self.conditions(name)}") from None

    def live(self, item):
        """The cluster's version of a rendered object, or None."""
        reply = self.cluster.api.get(key_of(item).path)
        assert reply.status_code in (200, 404), reply.text
        return reply.json() if reply.is_success else None

    def printed(self):
        """What `render` prints for the cluster's Tenants."""
        texts = (
            output("render", each, "--config", self.path, "--cluster") for each in ("kubernetes", "istio")
        )
        return parsed("---\n".join(texts))

    def rendered(self, name=None):
        """The same objects, or one tenant's, without the time that YAML takes."""
        items = self.cluster.request("GET", TENANTS)["items"]
        resources = [Resource(each["metadata"]["name"], each["metadata"]["name"], each) for each in items]
        layout = Layout(Loader(self.path, with_secrets=False).load(resources), lenient=True)
        objects = Objects()
        for renderer, shared in (
            (kubernetes, kubernetes.shared_objects()),
            (istio, istio.shared_objects(layout)),
        ):
            objects += [] if name else shared
            for each in layout.tenants:
                objects += renderer.tenant_objects(layout, each) if name in (None, each.id) else []
        return objects

    def differing(self, objects):
        return [str(key_of(each)) for each in objects if not _holds(self.live(each), each)]

    def present(self, objects):
        return [each for each in objects if self.live(each)]


def _holds(live, wanted):
    """Whether all that is wanted is there. The API server adds defaults, and drops what is empty."""
    if isinstance(wanted, dict) and isinstance(live, dict):
        return all(_holds(live.get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list) and isinstance(live, list):
        return len(live) == len(wanted) and all(map(_holds, live, wanted))
    return live == wanted or (live is None and wanted in ({}, []))


def is_kept(item):
    return "kustomize.toolkit.fluxcd.io/prune" in item["metadata"].get("annotations", {})
