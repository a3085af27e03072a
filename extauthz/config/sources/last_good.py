"""Remembers the last good version of each tenant, for the time when its source has a mistake.

This is the only history that decides what is served. So that replicas agree on it, the versions that are in
use go through the store, where the newest one wins: see `runtime/shared_versions.py`.
"""

import json
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from extauthz.config.compiling.inheritance import Raw
from extauthz.config.schema.secrets import SecretRef

_FORMAT = 1
_DELETION_SECONDS = 3600
# A restricted version is newer than the one that it came from, but not newer than a later good one.
_AMENDMENT_SECONDS = 0.001


@dataclass(frozen=True, slots=True)
class Version:
    name: str
    entry: Raw | None  # None records that the tenant was deleted
    defaults: Raw = field(default_factory=dict)
    secrets: Mapping[SecretRef, str] = field(default_factory=dict, repr=False)
    since: float = field(default_factory=time.time, compare=False)

    def as_json(self) -> list[Any]:
        secrets = [
            [ref.model_dump(by_alias=True, exclude_none=True), text] for ref, text in self.secrets.items()
        ]
        return [self.since, self.name, self.entry, self.defaults, secrets]

    @classmethod
    def from_json(cls, value: list[Any]) -> "Version":
        since, name, entry, defaults, secrets = value
        return cls(
            name, entry, defaults, {SecretRef.model_validate(ref): text for ref, text in secrets}, since
        )

    def order(self) -> tuple[float, str]:
        return self.since, json.dumps(self.as_json(), sort_keys=True)


class LastGood:
    """Versions are kept by source, so a tenant never gets the version of a namesake from elsewhere."""

    def __init__(self) -> None:
        self._versions: dict[str, dict[str, Version]] = {}
        self._valid: dict[str, Collection[str]] = {}

    @property
    def broken_sources(self) -> Collection[str]:
        return self._valid.keys()

    def of(self, source: str) -> Mapping[str, Version]:
        """By tenant id."""
        return self._versions.get(source, {})

    def remember(self, source: str, version: Version) -> None:
        versions = self._versions.setdefault(source, {})
        if versions.get(version.name.lower()) != version:
            versions[version.name.lower()] = version

    def amend(self, source: str, old: Version, new: Version) -> None:
        if new != old:
            self._versions[source][old.name.lower()] = replace(new, since=old.since + _AMENDMENT_SECONDS)

    def forget(self, source: str, tenant_id: str) -> None:
        """Notes the deletion, so that a replica which missed it cannot bring the tenant back."""
        if (version := self.of(source).get(tenant_id)) and version.entry is not None:
            self._versions[source][tenant_id] = Version(version.name, None)

    def finish_load(self, sources: Collection[str], broken: dict[str, Collection[str]]) -> None:
        """`broken` has each source with a mistake, and the ids of the tenants in it that have none."""
        self._valid = broken
        for source in [each for each in self._versions if each not in sources]:
            for tenant_id in self._versions[source]:
                self.forget(source, tenant_id)
            if all(time.time() - each.since > _DELETION_SECONDS for each in self._versions[source].values()):
                del self._versions[source]

    def export(self, source: str) -> Raw | None:
        valid = self._valid[source]
        versions = {key: each.as_json() for key, each in self.of(source).items() if key not in valid}
        return {"format": _FORMAT, "versions": versions} if versions else None

    def adopt(self, source: str, exported: Raw | None) -> bool:
        """Takes over the versions of another replica that are newer. True if that changes anything."""
        changed = False
        versions = exported["versions"] if exported and exported["format"] == _FORMAT else {}
        for tenant_id, value in versions.items():
            theirs, ours = Version.from_json(value), self.of(source).get(tenant_id)
            if tenant_id not in self._valid[source] and (ours is None or theirs.order() > ours.order()):
                self._versions.setdefault(source, {})[tenant_id] = theirs
                changed |= theirs != ours
        return changed
