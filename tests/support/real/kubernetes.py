"""A real Kubernetes API on loopback: etcd and kube-apiserver, with RBAC and service-account tokens.

No controller and no kubelet run. So no pod starts, a namespace has no `default` service account, a deleted
namespace stays, and the aggregated roles (`admin`, `edit`, `view`) are empty.
"""

import contextlib
import json
import secrets
import ssl
import subprocess
from pathlib import Path

import httpx
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.processes import Process, free_port, wait_until
from tests.support.tools import program


class Cluster:
    """Use it in `with`. `flags` go to kube-apiserver."""

    def __init__(self, folder, flags=()):
        self._programs = {name: program(name) for name in ("etcd", "kube-apiserver", "kubectl")}
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = self.issuer = f"https://127.0.0.1:{self.port}"
        self.jwks_url = f"{self.url}/openid/v1/jwks"
        self.ca_file = self.folder / "certs" / "apiserver.crt"
        self.admin_token = secrets.token_hex(16)
        self.kubeconfig = self.write_kubeconfig("admin", {"token": self.admin_token})
        self._flags = flags
        self._etcd_port = free_port()
        self.etcd_url = f"http://127.0.0.1:{self._etcd_port}"
        self.etcd = self.server = self.api = None

    def __enter__(self):
        try:
            self._write_keys()
            self._start_etcd()
            self.start()
            # Lets a verifier fetch the discovery document and the keys with no credential.
            role = "--clusterrole=system:service-account-issuer-discovery"
            self.kubectl("create", "clusterrolebinding", "discovery", role, "--group=system:unauthenticated")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        if self.etcd:
            self.etcd.kill()
        if self.api:
            self.api.close()

    @property
    def ca_pem(self):
        return self.ca_file.read_text()

    def _write_keys(self):
        key = rsa.generate_private_key(65537, 2048).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        (self.folder / "accounts.key").write_bytes(key)
        (self.folder / "tokens.csv").write_text(f"{self.admin_token},admin,admin,system:masters\n")

    def _start_etcd(self):
        peer = f"http://127.0.0.1:{free_port()}"
        command = [
            self._programs["etcd"],
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={self.etcd_url}",
            f"--advertise-client-urls={self.etcd_url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
        ]
        self.etcd = Process(command, self.folder / "etcd.log").wait_for_port(self._etcd_port)

    def start(self):
        """Start the API server, on the same port and with the same data as before."""
        command = [
            self._programs["kube-apiserver"],
            f"--etcd-servers={self.etcd_url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            f"--cert-dir={self.ca_file.parent}",
            *(() if "--authorization-config" in str(self._flags) else ["--authorization-mode=RBAC"]),
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            f"--service-account-issuer={self.issuer}",
            f"--service-account-key-file={self.folder / 'accounts.key'}",
            f"--service-account-signing-key-file={self.folder / 'accounts.key'}",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--enable-priority-and-fairness=false",
            *self._flags,
        ]
        self.server = Process(command, self.folder / "kube-apiserver.log").wait_for_port(self.port, 120)
        self.api = self.api or httpx.Client(
            base_url=self.url,
            verify=ssl.create_default_context(cafile=self.ca_file),
            headers={"Authorization": f"Bearer {self.admin_token}"},
            timeout=60,
            trust_env=False,
        )
        self.server.wait_until(self._ready, "the API server to be ready", 120)

    def _ready(self):
        with contextlib.suppress(httpx.TransportError):
            return self.api.get("/readyz").is_success
        return False

    def stop(self):
        """End the API server abruptly. etcd keeps the data."""
        if self.server:
            self.server.kill()
            self.server = None

    def restart(self):
        self.stop()
        self.start()

    def kubectl(self, *arguments, input=None, kubeconfig=None, check=True):
        """Returns the finished process, with text in `.stdout` and `.stderr`. By default as the admin."""
        command = [
            self._programs["kubectl"],
            f"--kubeconfig={kubeconfig or self.kubeconfig}",
            f"--cache-dir={self.folder / 'kubectl-cache'}",
            *map(str, arguments),
        ]
        done = subprocess.run(command, input=input or "", capture_output=True, text=True, timeout=120)
        if check and done.returncode:
            raise RuntimeError(f"kubectl {' '.join(command[3:])}:\n{done.stdout}{done.stderr}")
        return done

    def apply(self, *documents):
        """Each document is a mapping or YAML text. Waits until any CRD among them is served."""
        text = "\n---\n".join(each if isinstance(each, str) else json.dumps(each) for each in documents)
        names = self.kubectl("apply", "--server-side", "-o", "name", "-f", "-", input=f"---\n{text}").stdout
        for name in names.split():
            if name.startswith("customresourcedefinition."):
                wait_until(lambda name=name: self._established(name.partition("/")[2]), name)

    def _established(self, name):
        crd = self.request("GET", f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}")
        conditions = crd["status"].get("conditions") or ()
        return any(each["type"] == "Established" and each["status"] == "True" for each in conditions)

    def request(self, method, path, body=None):
        """One call as the admin, far quicker than kubectl. A PATCH is a merge patch."""
        headers = {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {}
        reply = self.api.request(method, path, json=body, headers=headers)
        if not reply.is_success:
            raise RuntimeError(f"{method} {path}: {reply.status_code} {reply.text}")
        return reply.json()

    def token(self, namespace, account, audiences=(), seconds=3600):
        """A token of an existing service account. With no audience it is for the API server itself."""
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        spec = {"audiences": list(audiences), "expirationSeconds": seconds}
        return self.request("POST", path, {"spec": spec})["status"]["token"]

    def kubeconfig_for(self, namespace, account):
        """The path of a kubeconfig for an existing service account."""
        return self.write_kubeconfig(f"{namespace}.{account}", {"token": self.token(namespace, account)})

    def write_kubeconfig(self, name, user, server=None):
        cluster = {"server": server or self.url, "certificate-authority": str(self.ca_file)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": user}],
        }
        path = self.folder / f"{name}.kubeconfig"
        path.write_text(json.dumps(config))
        return path
