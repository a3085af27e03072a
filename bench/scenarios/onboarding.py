"""From creating a Tenant to its first login redirect, with a real API server, istiod and Envoy."""

import json
import shutil
import signal
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import yaml

from bench.machine import cpu_seconds, memory_mib, on_every_core
from extauthz.controller.kinds import key_of
from tests.controller.rig import (
    ACCOUNT,
    NAMESPACE,
    TENANTS,
    Installation,
    install_chart,
    start_controller,
    tenant,
)
from tests.deploy.manifests import SETTINGS, output
from tests.release.versions import unpack_release
from tests.support.istiod import Mesh, resource
from tests.support.processes import wait_until
from tests.support.stack import Replica

_ROUNDS = 3
_SHARED_SECRET = {"secretKeyRef": {"name": "oidc", "key": "secret"}}
_QUIET_SECONDS, _QUIET_CORES = 1.5, 0.06


def onboarding(plan, folder):
    if not shutil.which("pilot-discovery"):
        print("skipped: onboarding needs Istio's pilot-discovery on PATH; see docs/istio.md", file=sys.stderr)
        return None
    sizes = (max(plan.routed // 10, 1), plan.routed)
    with on_every_core(), ExitStack() as exits:
        world = _World(exits.enter_context(Mesh(folder)), exits)
        figures = {}
        for name, size in zip(("few", "many"), sizes, strict=True):
            world.grow_to(size)
            figures[name] = _medians(size, [world.measure(world.create) for _ in range(_ROUNDS)])
        figures["many"]["controller_memory"] = memory_mib(world.controller)
        world.go_back_to_the_release()
        figures["release"] = _medians(size, [world.measure(world.create_as_released) for _ in range(_ROUNDS)])
        if rejected := world.gateway.rejected():
            raise RuntimeError(f"Envoy rejected configuration: {rejected}")
        return figures


def _medians(size, rounds):
    print(f"  {size} tenants: {rounds}", file=sys.stderr)
    return {key: statistics.median(each[key] for each in rounds) for key in rounds[0]} | {
        "tenants": size,
        "rounds": rounds,
    }


def _tenant(number):
    return tenant(
        f"t{number}", oidc={"clientId": f"t{number}", "clientSecret": _SHARED_SECRET}, modules={"studio": {}}
    )


class _World:
    """Each tenant has a per-user module, and a TLS Secret that is there before the Tenant."""

    def __init__(self, mesh, exits):
        self.mesh, self.cluster, self._count = mesh, mesh.cluster, 0
        self.service = Replica(mesh.folder / "service.yaml", [], {})
        config = SETTINGS | {
            "keys": [output("keygen").strip()],
            "modules": {"studio": {"perUser": {"routing": "header"}}},
            "tenantSources": [{"kubernetes": {"namespace": NAMESPACE}}],
        }
        secret = resource("v1", "Secret", "oidc", NAMESPACE, stringData={"secret": "unused"})
        self.cluster.apply(resource("v1", "Namespace", NAMESPACE), secret)
        install_chart(self.cluster, config)
        # A login redirect needs no provider, so the issuer is a closed port on loopback.
        config |= {"listen": self.service.listen, "defaults": {"oidc": {"issuer": "https://127.0.0.1:1"}}}
        self.site = Installation(
            self.cluster, mesh.folder, config, self.cluster.kubeconfig_for(NAMESPACE, ACCOUNT)
        )
        source = {
            "namespace": NAMESPACE,
            "kubeconfig": str(self.cluster.kubeconfig_for(NAMESPACE, "extauthz")),
        }
        self.service.path.write_text(json.dumps(config | {"tenantSources": [{"kubernetes": source}]}))
        exits.callback(self.service.close)
        self.service.start()
        self.cluster.request("DELETE", f"/api/v1/namespaces/{NAMESPACE}/services/extauthz")
        web, grpc = self.service.ports["web"], self.service.ports["grpc"]
        mesh.add_service(NAMESPACE, "extauthz", {"http-web": (web, web), "grpc": (grpc, grpc)})
        mesh.configure(output("render", "istio", "--mesh-config", "--config", self.site.path))
        self._filler = mesh.add_certificate("extauthz-auth-tls", "auth.example.com")
        self.controller = start_controller(self.site.path)
        exits.callback(self.controller.kill)
        self.gateway = mesh.start_gateway()

    def grow_to(self, size):
        numbers, self._count = range(self._count, size), max(size, self._count)
        data = {"tls.crt": self._filler.pem, "tls.key": self._filler.key.read_text()}
        started = time.monotonic()
        with _paused(self.mesh.istiod):
            with _paused(self.service.process), _paused(self.controller):
                self._apply(
                    resource("v1", "Secret", f"t{n}-tls", "istio-system", stringData=data) for n in numbers
                )
                self._apply(map(_tenant, numbers))
            for number in numbers:
                self.site.wait_for(f"t{number}", seconds=600, Ready="Serving", Routed="Routed")
        print(f"  {len(numbers)} tenants at once took {time.monotonic() - started:.0f} s", file=sys.stderr)

    def measure(self, create):
        number, self._count = self._count, self._count + 1
        self.mesh.add_certificate(f"t{number}-tls", f"*.t{number}.example.com")
        url, processes = f"https://studio.t{number}.example.com/", (self.mesh.istiod, self.controller)
        self._wait_for_quiet()
        before, started = [cpu_seconds(each) for each in processes], time.monotonic()
        create(number)
        wait_until(lambda: self.gateway.status(url, {"accept": "text/html"}) == 302, "a login redirect", 120)
        seconds = time.monotonic() - started
        self._wait_for_quiet()
        istiod, controller = (cpu_seconds(each) - then for each, then in zip(processes, before, strict=True))
        return {"seconds": seconds, "istiod": istiod, "controller": controller}

    def create(self, number):
        self._apply([_tenant(number)])

    def create_as_released(self, number):
        self._apply([_tenant(number), resource("v1", "Namespace", f"t{number}")])
        self._apply(each for each in self._released if _is_of(each, f"t{number}"))

    def go_back_to_the_release(self):
        """Puts what 0.1.0 renders in place of the controller's objects, and stops the controller."""
        self.controller.signal(signal.SIGSTOP)
        file = self.mesh.folder / "tenants.yaml"
        file.write_text("\n---\n".join(json.dumps(_tenant(n)) for n in range(self._count + _ROUNDS)))
        release = unpack_release(self.mesh.folder / "release")
        (text,) = release.outputs(["render", "istio", "--config", self.site.path, "--tenants", file])
        self._released = list(yaml.load_all(text, yaml.CSafeLoader))
        later = [f"t{number}" for number in range(self._count, self._count + _ROUNDS)]
        # What it renders for a tenant's own namespace is there already.
        shared = (
            each for each in self._released if each["metadata"]["namespace"] in ("istio-system", NAMESPACE)
        )
        sidecars = (
            f"/apis/networking.istio.io/v1/namespaces/t{n}/sidecars/extauthz" for n in range(self._count)
        )
        with _paused(self.mesh.istiod), ThreadPoolExecutor(4) as pool:
            self._apply(each for each in shared if not any(_is_of(each, name) for name in later))
            list(pool.map(lambda path: self.cluster.request("DELETE", path), sidecars))

    def _apply(self, objects):
        def apply(each):
            path = f"{TENANTS}/{each['metadata']['name']}" if each["kind"] == "Tenant" else key_of(each).path
            headers = {"Content-Type": "application/apply-patch+yaml"}
            query = {"fieldManager": "bench", "force": "true"}
            self.cluster.api.patch(path, json=each, params=query, headers=headers).raise_for_status()

        objects = list(objects)
        with ThreadPoolExecutor(4 if len(objects) > 100 else 1) as pool:
            list(pool.map(apply, objects))

    def _wait_for_quiet(self):
        processes = (self.mesh.istiod, self.controller, self.service.process, self.gateway.envoy)

        def is_quiet():
            before = cpu_seconds(*processes)
            time.sleep(_QUIET_SECONDS)
            return cpu_seconds(*processes) - before < _QUIET_SECONDS * _QUIET_CORES

        wait_until(is_quiet, "the processes to come to rest", 600)


def _is_of(item, name):
    metadata = item["metadata"]
    return metadata["labels"].get("extauthz.dev/tenant") == name or metadata["name"] == f"extauthz-{name}-tls"


@contextmanager
def _paused(process):
    """While many objects are loaded, so that it does not work through each one by itself."""
    process.signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.signal(signal.SIGCONT)
