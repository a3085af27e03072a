"""The few calls that the tenant source and the controller make.

lightkube supplies credentials and TLS. Its own watch is not used: that has no read time-out, and after
410 Gone it carries on without a new list, which loses deletions.
"""

import contextlib
import json
import os
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from extauthz.clients.kubernetes.errors import KubernetesError
from extauthz.clients.tls import with_our_checks

if TYPE_CHECKING:
    import httpx2
    from lightkube import KubeConfig

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
PAGE_SIZE = 250
CONNECT_SECONDS = 5.0
# The server ends each watch after WATCH_SECONDS, so a longer silence means a dead connection.
WATCH_SECONDS = 10
SILENCE_SECONDS = 15.0

Object = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Kind:
    prefix: str
    plural: str
    selector: Mapping[str, str] = field(default_factory=dict)

    def path(self, namespace: str | None) -> str:
        within = f"/namespaces/{namespace}" if namespace else ""
        return f"{self.prefix}{within}/{self.plural}"


HELM_RELEASE = "helm.sh/release.v1"
TENANTS = Kind("/apis/extauthz.dev/v1", "tenants")
SECRETS = Kind("/api/v1", "secrets", {"fieldSelector": f"type!={HELM_RELEASE}"})


@contextlib.asynccontextmanager
async def connect(namespace: str | None, kubeconfig: str | None) -> AsyncIterator["Api"]:
    """Reads the credentials anew, so a rotated token or CA is picked up. Raises `KubernetesError`.

    With no namespace, the calls are about the whole cluster.
    """
    async with new_client(kubeconfig) as client:
        with explained(client):
            yield Api(client, namespace)


@contextlib.contextmanager
def explained(client: "httpx2.AsyncClient") -> Iterator[None]:
    """Turns whatever goes wrong with a call into a `KubernetesError`."""
    # Imported here, so that a process with no Kubernetes source does not pay for them.
    import httpx2
    from lightkube import ConfigError

    try:
        yield
    except httpx2.TimeoutException:
        raise KubernetesError(f"the API server at {client.base_url} does not answer") from None
    except httpx2.LocalProtocolError:  # its message quotes the header
        raise KubernetesError("the Kubernetes token has characters unfit for a header") from None
    except httpx2.HTTPError as error:
        problem = str(error) or type(error).__name__
        raise KubernetesError(f"no link to the API server at {client.base_url}: {problem}") from None
    except (ConfigError, OSError) as error:
        raise KubernetesError(f"the Kubernetes credentials are unusable: {error}") from None
    except json.JSONDecodeError:
        raise KubernetesError(f"the reply from {client.base_url} is not JSON") from None


def new_client(kubeconfig: str | None) -> "httpx2.AsyncClient":
    import httpx2
    from lightkube import ConfigError
    from lightkube.config import client_adapter

    timeout = httpx2.Timeout(SILENCE_SECONDS, connect=CONNECT_SECONDS)
    try:
        config = _configuration(kubeconfig).get()
        assert config is not None
        options = client_adapter.ConnectionParams(timeout, trust_env=False).httpx_params(config)
        options["verify"] = with_our_checks(options["verify"])
        return httpx2.AsyncClient(**options)
    except KubernetesError:
        raise
    except (ConfigError, OSError) as error:
        raise KubernetesError(f"the Kubernetes credentials are unusable: {error}") from None
    except Exception as error:  # a parser's message can quote a token
        raise KubernetesError(f"the kubeconfig is malformed ({type(error).__name__})") from None


def _configuration(kubeconfig: str | None) -> "KubeConfig":
    from lightkube import KubeConfig

    if kubeconfig:
        return KubeConfig.from_file(kubeconfig)
    if os.environ.get("KUBERNETES_SERVICE_HOST") and (SERVICE_ACCOUNT / "token").exists():
        return KubeConfig.from_service_account(SERVICE_ACCOUNT)
    if listed := [path for path in os.environ.get("KUBECONFIG", "").split(os.pathsep) if path]:
        return KubeConfig.from_file(next(filter(os.path.exists, listed), listed[0]))
    raise KubernetesError("no Kubernetes credentials: run in a pod with a service account, or set KUBECONFIG")


class Api:
    def __init__(self, client: "httpx2.AsyncClient", namespace: str | None) -> None:
        self._client = client
        self._namespace = namespace

    async def scan(self, kind: Kind, take: Callable[[Object], None]) -> str:
        """Pass on every object, a page at a time. Returns the version to watch from."""
        query = {**kind.selector, "limit": str(PAGE_SIZE)}
        while True:
            response = await self._client.get(kind.path(self._namespace), params=query)
            await self._check(response, "list", kind.plural)
            page = response.json()
            for item in page["items"] or ():
                take(item)
            if not page["metadata"].get("continue"):
                return str(page["metadata"]["resourceVersion"])
            query["continue"] = page["metadata"]["continue"]

    async def get(self, kind: Kind, name: str) -> Object | None:
        response = await self._client.get(f"{kind.path(self._namespace)}/{name}")
        if response.status_code == 404:
            return None
        await self._check(response, "get", kind.plural)
        return dict(response.json())

    @contextlib.asynccontextmanager
    async def watch(self, kind: Kind, version: str) -> AsyncIterator[AsyncIterator[tuple[str, Object]]]:
        """Events after `version`, each a type and an object, until the server ends the watch."""
        query = {
            **kind.selector,
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(WATCH_SECONDS),
        }
        async with self._client.stream("GET", kind.path(self._namespace), params=query) as response:
            await self._check(response, "watch", kind.plural)
            yield self._events(response, kind)

    async def _events(self, response: "httpx2.Response", kind: Kind) -> AsyncIterator[tuple[str, Object]]:
        # Not aiter_lines, which also splits at U+0085 inside a string.
        rest = b""
        async for chunk in response.aiter_bytes():
            *lines, rest = (rest + chunk).split(b"\n")
            for event in map(json.loads, filter(None, lines)):
                item = event["object"]
                if event["type"] == "ERROR":
                    wait = (item.get("details") or {}).get("retryAfterSeconds", 0)
                    status, message = item.get("code", 500), item.get("message", "")
                    raise self._error(status, "watch", kind.plural, message, wait)
                yield event["type"], item

    async def patch_status(self, name: str, version: str, status: Object) -> Object | None:
        """None if the Tenant is no longer at `version`."""
        response = await self._client.patch(
            f"{TENANTS.path(self._namespace)}/{name}/status",
            params={"fieldManager": "extauthz"},
            headers={"Content-Type": "application/merge-patch+json"},
            json={"metadata": {"resourceVersion": version}, "status": status},
        )
        if response.status_code == 409:
            return None
        if response.status_code == 404 and await self.get(TENANTS, name) is None:
            return None
        await self._check(response, "patch", "tenants/status")
        return dict(response.json())

    async def _check(self, response: "httpx2.Response", verb: str, resource: str) -> None:
        if not response.is_success:
            message = await message_of(response)
            raise self._error(response.status_code, verb, resource, message, retry_after(response))

    def _error(self, status: int, verb: str, resource: str, message: str, wait: int) -> KubernetesError:
        if status == 401:
            message = "the API server does not accept the credentials"
        elif status == 403:
            message = f"the account needs a Role that allows {verb} on {resource}"
        elif status == 404 and resource == "tenants":
            message = "the CRD tenants.extauthz.dev is not installed"
        elif status == 404 and resource == "tenants/status":
            message = "the CRD tenants.extauthz.dev has no status subresource"
        where = f"namespace {self._namespace}" if self._namespace else "the cluster"
        return KubernetesError(f"cannot {verb} {resource} in {where} ({status}): {message}", status, wait)


async def message_of(response: "httpx2.Response") -> str:
    """What the API server says of a call that it has refused."""
    with contextlib.suppress(ValueError, KeyError, TypeError):
        return str(json.loads(await response.aread())["message"])
    return ""


def retry_after(response: "httpx2.Response") -> int:
    seconds = response.headers.get("Retry-After", "")
    return int(seconds) if seconds.isdecimal() else 0
