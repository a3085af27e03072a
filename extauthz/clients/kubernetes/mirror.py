"""A copy of one namespace's Tenants, and of just the Secrets that they name."""

import base64
import json
import logging
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from extauthz.clients.kubernetes.api import HELM_RELEASE, SECRETS, TENANTS, Api, Object
from extauthz.config.sources.resources import Resource
from extauthz.telemetry.logs import log

_MOST_SINGLE_READS = 20  # of Secrets; beyond it one list is cheaper
_SECRET_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")


@dataclass(slots=True)
class Tenant:
    document: Object  # the same object for as long as the spec is the same
    references: tuple[tuple[str, str], ...]
    generation: int
    version: str
    conditions: list[Object]


class Mirror:
    """The caller must run one update at a time. An update that fails changes no resource.

    Each update returns the names of the Tenants that it touched.
    """

    def __init__(self, namespace: str, *, with_secrets: bool = True) -> None:
        self._namespace = namespace
        self._with_secrets = with_secrets
        self.tenants: dict[str, Tenant] = {}
        self.resources: dict[str, Resource] = {}
        self.revision = 0  # counts changes to `resources`
        self._secrets: dict[str, Mapping[str, str]] = {}  # name → key → base64; empty if there is none
        self._readers: dict[str, set[str]] = {}  # Secret → Tenants

    def in_order(self) -> list[Resource]:
        """Oldest first."""
        return sorted(self.resources.values(), key=lambda resource: (resource.created, resource.name))

    async def list_tenants(self, api: Api) -> tuple[str, set[str]]:
        """Also returns the version to watch from."""
        listed: dict[str, Tenant | None] = dict.fromkeys(self.tenants)

        def take(item: Object) -> None:
            listed[item["metadata"]["name"]] = self._read(item)

        version = await api.scan(TENANTS, take)
        return version, await self._update(api, listed)

    async def tenant_event(self, api: Api, kind: str, item: Object) -> set[str]:
        tenant = None if kind == "DELETED" else self._read(item)
        return await self._update(api, {item["metadata"]["name"]: tenant})

    async def list_secrets(self, api: Api) -> tuple[str, set[str]]:
        version, self._secrets = await _scan_secrets(api, set(self._readers))
        return version, self._rebuild(set(self.tenants))

    async def secret_event(self, api: Api, kind: str, item: Object) -> set[str]:
        name = item["metadata"]["name"]
        if name not in self._readers:
            return set()
        self._secrets[name] = _data(None if kind == "DELETED" else item)
        return self._rebuild(set(self._readers[name]))

    def _read(self, item: Object) -> Tenant | None:
        metadata = item["metadata"]
        if metadata.get("deletionTimestamp"):  # deleted, and only held back by a finalizer
            return None
        document = {
            "apiVersion": "extauthz.dev/v1",
            "kind": "Tenant",
            "metadata": {key: metadata[key] for key in ("name", "namespace", "uid", "creationTimestamp")},
            "spec": item.get("spec", {}),
        }
        known = self.tenants.get(metadata["name"])
        # The two are compared as text, because in Python 1 equals True.
        if known and json.dumps(known.document, sort_keys=True) == json.dumps(document, sort_keys=True):
            document, references = known.document, known.references
        else:
            references = tuple(set(_references(document["spec"]))) if self._with_secrets else ()
        return Tenant(
            document, references, metadata["generation"], metadata["resourceVersion"], conditions_of(item)
        )

    async def _update(self, api: Api, changes: Mapping[str, Tenant | None]) -> set[str]:
        named = {secret for tenant in changes.values() if tenant for secret, _ in tenant.references}
        self._secrets.update(await _fetch_secrets(api, {each for each in named if each not in self._secrets}))
        released = set()
        for name, tenant in changes.items():
            if old := self.tenants.pop(name, None):
                for secret, _ in old.references:
                    self._readers[secret].discard(name)
                    released.add(secret)
            if tenant:
                self.tenants[name] = tenant
                for secret, _ in tenant.references:
                    self._readers.setdefault(secret, set()).add(name)
        for secret in released:
            if not self._readers[secret]:
                del self._readers[secret], self._secrets[secret]
        return self._rebuild(set(changes))

    def _rebuild(self, names: set[str]) -> set[str]:
        for name in names:
            tenant, old = self.tenants.get(name), self.resources.get(name)
            if tenant is None:
                self.revision += self.resources.pop(name, None) is not None
                continue
            secrets = dict(self._values(tenant))
            if old is None or old.document is not tenant.document or old.secrets != secrets:
                self.revision += 1
                self.resources[name] = Resource.in_cluster(tenant.document, secrets)
        return names

    def _values(self, tenant: Tenant) -> Iterator[tuple[tuple[str, str], str]]:
        for secret, key in tenant.references:
            if key in self._secrets[secret]:
                try:
                    yield (secret, key), base64.b64decode(self._secrets[secret][key] or "").decode()
                except ValueError:
                    log("secret_not_text", logging.WARNING, namespace=self._namespace, secret=secret, key=key)


def conditions_of(item: Object) -> list[Object]:
    return list((item.get("status") or {}).get("conditions") or ())


def _references(spec: object) -> Iterator[tuple[str, str]]:
    """Every secretKeyRef in a spec of any shape, since nothing has validated it yet."""
    pending = [spec]
    while pending:
        match value := pending.pop():
            case {"secretKeyRef": {"name": str(name), "key": str(key)}} if _SECRET_NAME.fullmatch(name):
                yield name, key
            case dict():
                pending.extend(value.values())
            case list():
                pending.extend(value)


def _data(secret: Object | None) -> Mapping[str, str]:
    return {} if secret is None or secret.get("type") == HELM_RELEASE else secret.get("data") or {}


async def _fetch_secrets(api: Api, names: set[str]) -> dict[str, Mapping[str, str]]:
    if len(names) > _MOST_SINGLE_READS:
        return (await _scan_secrets(api, names))[1]
    return {name: _data(await api.get(SECRETS, name)) for name in names}


async def _scan_secrets(api: Api, names: set[str]) -> tuple[str, dict[str, Mapping[str, str]]]:
    found: dict[str, Mapping[str, str]] = dict.fromkeys(names, _data(None))

    def take(item: Object) -> None:
        if item["metadata"]["name"] in names:
            found[item["metadata"]["name"]] = _data(item)

    return await api.scan(SECRETS, take), found
