"""Lists a cluster's objects, each list once."""

from typing import TYPE_CHECKING

from extauthz.clients.kubernetes.api import Api, Kind
from extauthz.clients.kubernetes.errors import KubernetesError
from extauthz.deploy.manifests import Object
from extauthz.doctor.findings import Finding

if TYPE_CHECKING:
    import httpx2

GATEWAY_API = "gateway.networking.k8s.io/v1"


class Unreadable(Exception):
    """The API server answered, but did not give the list."""

    def __init__(self, error: KubernetesError) -> None:
        super().__init__(str(error))
        fix = "Run doctor with an account that may list them." if error.status == 403 else "Run doctor again."
        self.finding = Finding("unchecked", str(error), fix)


class Cluster:
    def __init__(self, client: "httpx2.AsyncClient") -> None:
        self._client = client
        self._lists: dict[tuple[str, ...], list[Object] | None] = {}

    async def list_all(self, api_version: str, kind: str, namespace: str = "", **query: str) -> list[Object]:
        """Raises `Unreadable`. A kind that is not installed has no objects."""
        return await self.list_if_installed(api_version, kind, namespace, **query) or []

    async def list_if_installed(
        self, api_version: str, kind: str, namespace: str = "", **query: str
    ) -> list[Object] | None:
        key = (api_version, kind, namespace, str(query))
        if key in self._lists:
            return self._lists[key]
        prefix = f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
        plural = f"{kind.lower()}s".replace("policys", "policies")
        found: list[Object] = []
        try:
            await Api(self._client, namespace or None).scan(Kind(prefix, plural, query), found.append)
            # The items of a built-in kind's list do not name their kind.
            self._lists[key] = [each | {"apiVersion": api_version, "kind": kind} for each in found]
        except KubernetesError as error:
            if error.status == 401:  # no other list would be given either
                raise
            if error.status != 404:
                raise Unreadable(error) from None
            self._lists[key] = None
        return self._lists[key]
