"""A namespace to work in, a replica that follows it, and a link that can fail."""

import asyncio
import base64
import contextlib
import itertools
import time

from extauthz.clients.kubernetes.watcher import TenantWatcher
from extauthz.config.sources.resources import ResourceStatus

CRD = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: tenants.extauthz.dev}
spec:
  group: extauthz.dev
  scope: Namespaced
  names: {kind: Tenant, plural: tenants}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
"""
READ = {
    "apiGroups": ["extauthz.dev", ""],
    "resources": ["tenants", "secrets"],
    "verbs": ["get", "list", "watch"],
}
WRITE = {"apiGroups": ["extauthz.dev"], "resources": ["tenants/status"], "verbs": ["patch"]}
SERVING = ResourceStatus((), True, ("lab.a.example.com",))
BROKEN = ResourceStatus(("oidc: unknown key", "uid: empty"), False, ())
numbers = itertools.count()


async def until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        await asyncio.sleep(0.02)
    return result


def using(name, key="key"):
    return {"oidc": {"clientSecret": {"secretKeyRef": {"name": name, "key": key}}}}


class Namespace:
    def __init__(self, cluster):
        self.cluster = cluster
        self.name = f"n{next(numbers)}"
        self.core = f"/api/v1/namespaces/{self.name}"
        self.rbac = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{self.name}"
        self.tenants = f"/apis/extauthz.dev/v1/namespaces/{self.name}/tenants"
        self.create("/api/v1/namespaces", self.name)
        self.create(f"{self.core}/serviceaccounts", "service")
        self.kubeconfig = str(cluster.kubeconfig_for(self.name, "service"))

    def create(self, path, name, **fields):
        return self.cluster.request("POST", path, {"metadata": {"name": name}, **fields})

    async def allow(self, rule, account="service"):
        name = f"r{next(numbers)}"
        self.create(f"{self.rbac}/roles", name, rules=[rule])
        subject = {"kind": "ServiceAccount", "name": account, "namespace": self.name}
        role = {"kind": "Role", "name": name}
        self.create(f"{self.rbac}/rolebindings", name, roleRef=role, subjects=[subject])
        resource, _, subresource = rule["resources"][0].partition("/")
        action = {"group": "extauthz.dev", "resource": resource, "subresource": subresource}
        review = {
            "user": f"system:serviceaccount:{self.name}:{account}",
            "resourceAttributes": {**action, "namespace": self.name, "verb": rule["verbs"][0]},
        }
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        await until(lambda: self.cluster.request("POST", path, {"spec": review})["status"]["allowed"])

    def add(self, name, spec=None):
        return self.create(self.tenants, name, apiVersion="extauthz.dev/v1", kind="Tenant", spec=spec or {})

    def tenant(self, method, name, body=None):
        return self.cluster.request(method, f"{self.tenants}/{name}", body)

    def add_secret(self, name, value, **fields):
        self.create(f"{self.core}/secrets", name, data={"key": base64.b64encode(value).decode()}, **fields)

    def secret(self, method, name, body=None):
        self.cluster.request(method, f"{self.core}/secrets/{name}", body)

    def ready(self, name):
        conditions = self.tenant("GET", name).get("status", {}).get("conditions", ())
        return next((each for each in conditions if each["type"] == "Ready"), {})

    def version(self, name):
        return self.tenant("GET", name)["metadata"]["resourceVersion"]


class Replica:
    """Sees the cluster only through `on_change`, as the service does."""

    def __init__(self, namespace, kubeconfig):
        self.namespace = namespace
        self.watcher = TenantWatcher(namespace.name, kubeconfig, self._changed)
        self.changes = 0
        self.seen = {}

    def _changed(self):
        self.changes += 1
        self.seen = {resource.name: resource for resource in self.watcher.resources()}

    def is_writing(self):
        return self.watcher._writer._wake.is_set()

    def report(self, **statuses):
        self.watcher.report({self.seen[name].origin: verdict for name, verdict in statuses.items()})


async def catch_up(*replicas):
    """Returns once the replicas have seen every earlier change to a Tenant. Counts as one change."""
    name = f"marker{next(numbers)}"
    replicas[0].namespace.add(name)
    await until(lambda: all(name in replica.seen for replica in replicas))


class Link:
    """A TCP relay to the API server. `freeze` makes its connections silent for ever."""

    def __init__(self, port):
        self.port = port
        self.open = True
        self.writers = []
        self.frozen = set()
        self.relays = []

    async def accept(self, reader, writer):
        if not self.open:
            return writer.close()
        self.relays.append(asyncio.current_task())
        self.writers.append(writer)
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.port)
        self.writers.append(far_writer)
        await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))
        return None

    async def _copy(self, reader, writer):
        with contextlib.suppress(OSError):
            while data := await reader.read(65536):
                if writer not in self.frozen:
                    writer.write(data)
        if writer not in self.frozen:
            writer.close()

    def freeze(self):
        self.frozen.update(self.writers)

    def cut(self):
        self.open = False
        for writer in self.writers:
            writer.close()
