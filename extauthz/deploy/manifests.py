"""Kubernetes objects as plain values."""

import hashlib
from collections.abc import Mapping
from typing import Any

Object = dict[str, Any]

MANAGED_BY = {"app.kubernetes.io/managed-by": "extauthz"}
TENANT_LABEL = "extauthz.dev/tenant"
# Taking a tenant out of Git must neither delete its volumes nor leave its pods running unguarded.
NEVER_PRUNED = {"kustomize.toolkit.fluxcd.io/prune": "disabled"}

_LABEL_CHARACTERS = 63


def manifest(
    api_version: str,
    kind: str,
    name: str,
    namespace: str | None = None,
    *,
    tenant: str | None = None,
    kept: bool = False,
    **body: Any,
) -> Object:
    metadata = present(
        name=name,
        namespace=namespace,
        labels=MANAGED_BY | ({TENANT_LABEL: tenant} if tenant else {}),
        annotations=NEVER_PRUNED if kept else None,
    )
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def is_managed(each: Object) -> bool:
    """Whether an object that was read from a cluster is a rendered one."""
    return bool(MANAGED_BY.items() <= each["metadata"].get("labels", {}).items())


def present(**values: Any) -> Object:
    """Only the keys that have something to say."""
    return {key: value for key, value in values.items() if value}


def in_order(mapping: Mapping[str, str]) -> dict[str, str]:
    return dict(sorted(mapping.items()))


def as_label(name: str) -> str:
    """A DNS label: the name itself if it is one, else its start and a hash."""
    if "." not in name and len(name) <= _LABEL_CHARACTERS:
        return name
    digest = hashlib.sha256(name.encode()).hexdigest()[:10]
    return f"{name.replace('.', '-')[: _LABEL_CHARACTERS - 11]}-{digest}"
