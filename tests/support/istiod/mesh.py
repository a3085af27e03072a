"""istiod and the API server that it reads."""

import os
import shutil
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import yaml

from tests.support.authority import Pair
from tests.support.istiod.objects import FILTERS, LABELS, ROOT_NAMESPACE, resource, service_objects
from tests.support.istiod.proxies import Gateway, start_proxy
from tests.support.processes import Process, free_port
from tests.support.real.kubernetes import Cluster

_CRD_VARIABLES = ("EXTAUTHZ_ISTIO_CRDS", "EXTAUTHZ_GATEWAY_API_CRDS")
_ENVIRONMENT = {
    # It is not in a pod, and has no webhooks.
    "POD_NAMESPACE": ROOT_NAMESPACE,
    "POD_NAME": "istiod-0",
    "ISTIOD_CUSTOM_HOST": "localhost",
    "ENABLE_LEADER_ELECTION": "false",
    "INJECT_ENABLED": "false",
    "VALIDATION_WEBHOOK_CONFIG_NAME": "",
    # Upstream Envoy lacks Istio's own filters.
    "PILOT_ENABLE_METADATA_EXCHANGE": "false",
    "PILOT_ENABLE_ALPN_FILTER": "false",
    # A proxy can prove its identity on the plain port, which it must do to get TLS Secrets.
    "XDS_AUTH_PLAINTEXT": "true",
}


class Mesh:
    """Use it in `with`. `cluster` is the API server, `istiod` the process, `authority` the TLS root."""

    def __init__(self, folder):
        self._program = shutil.which("pilot-discovery")
        self._crds = [os.environ.get(name) for name in _CRD_VARIABLES]
        if not (self._program and all(self._crds)):
            raise RuntimeError(f"put pilot-discovery on PATH, and name files of CRDs in {_CRD_VARIABLES}")
        self.folder = Path(folder)
        self.cluster = Cluster(self.folder / "cluster")
        self.authority = Pair.root(self.folder, "test root")
        self.xds_port, self._http_port = free_port(), free_port()
        self._exits = ExitStack()

    def __enter__(self):
        with self._exits as exits:
            exits.enter_context(self.cluster)
            self.cluster.apply(*(Path(file).read_text() for file in self._crds))
            self.cluster.apply(resource("v1", "Namespace", ROOT_NAMESPACE), _ON_LOOPBACK)
            self.configure("{}")
            self.istiod = self._start_istiod()
            exits.callback(self.istiod.kill)
            self.istiod.wait_until(self._is_ready, "istiod to be ready", 120)
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *_):
        self._exits.close()

    def _start_istiod(self):
        home = self.folder / "istiod"
        home.mkdir()
        # Every default address is on all interfaces.
        command = [
            *(self._program, "discovery", f"--kubeconfig={self.cluster.kubeconfig}"),
            f"--grpcAddr=127.0.0.1:{self.xds_port}",
            f"--secureGRPCAddr=127.0.0.1:{free_port()}",
            f"--httpAddr=127.0.0.1:{self._http_port}",
            f"--httpsAddr=127.0.0.1:{free_port()}",
            f"--monitoringAddr=127.0.0.1:{free_port()}",
            *("--ctrlz_address=127.0.0.1", "--ctrlz_port=0"),
        ]
        return Process(command, self.folder / "istiod.log", _ENVIRONMENT, cwd=home)

    def _is_ready(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{self._http_port}/ready", trust_env=False).is_success

    def configure(self, mesh_config):
        """Sets MeshConfig from YAML text. No application here has a sidecar, so mutual TLS is off."""
        mesh = yaml.safe_load(mesh_config) | {"enableAutoMtls": False}
        data = {"mesh": yaml.safe_dump(mesh), "meshNetworks": "networks: {}"}
        self.cluster.apply(resource("v1", "ConfigMap", "istio", ROOT_NAMESPACE, data=data))

    def add_service(self, namespace, name, ports):
        self.cluster.apply(*service_objects(namespace, name, ports))

    def issue(self, *hosts):
        names = ",".join(f"DNS:{host}" for host in hosts)
        return self.authority.issue("/CN=gateway", extensions=f"subjectAltName={names}")

    def add_certificate(self, secret, *hosts, namespace=ROOT_NAMESPACE, pair=None):
        pair = pair or self.issue(*hosts)
        data = {"tls.crt": pair.pem, "tls.key": pair.key.read_text(), "ca.crt": self.authority.pem}
        self.cluster.apply(
            resource("v1", "Secret", secret, namespace, type="kubernetes.io/tls", stringData=data)
        )
        return pair

    def start_gateway(self, namespace=ROOT_NAMESPACE, labels=LABELS, name="istio-ingressgateway"):
        """It ends with the mesh, or with `gateway.envoy.kill()`."""
        gateway = Gateway(self, namespace, labels, name)
        self._exits.callback(gateway.envoy.kill)
        return gateway

    def known_to_a_sidecar(self, namespace):
        """What a pod of that namespace reads at its sidecar's /clusters."""
        self.cluster.apply(resource("v1", "ServiceAccount", "notebook", namespace))
        port = free_port()
        with start_proxy(self, "sidecar", namespace, "notebook", {}, port):
            return httpx.get(f"http://127.0.0.1:{port}/clusters", trust_env=False, timeout=60).text


# istiod binds a gateway's listeners to all interfaces.
_ON_LOOPBACK = resource(
    FILTERS,
    "EnvoyFilter",
    "on-loopback",
    ROOT_NAMESPACE,
    spec={
        "configPatches": [
            {
                "applyTo": "LISTENER",
                "patch": {
                    "operation": "MERGE",
                    "value": {"address": {"socket_address": {"address": "127.0.0.1"}}},
                },
            }
        ]
    },
)
