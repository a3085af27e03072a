"""One tenant's entry, as written, to a `Tenant`."""

import hashlib
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from extauthz.config.compiling.checks import check_cluster_secrets, check_local_secrets, check_tenant
from extauthz.config.compiling.collisions import check_names, check_own_hosts
from extauthz.config.compiling.inheritance import Raw, as_map, effective_entry
from extauthz.config.compiling.rule_checks import check_tenant_rules
from extauthz.config.compiling.rules import compile_owner_path
from extauthz.config.compiling.secrets import SecretReader
from extauthz.config.compiling.sharing import rules_of, share_among_tenants, share_parts, sites_of
from extauthz.config.compiling.short_host_checks import check_custom_hosts
from extauthz.config.problems import Problem, not_following_from, salvaged, validated
from extauthz.config.reading.files import Signature, signature
from extauthz.config.schema.fields import NO_ENTRIES
from extauthz.config.schema.modules import ModuleSpec
from extauthz.config.schema.secrets import SecretRef
from extauthz.config.schema.settings import Settings, TenantSpec
from extauthz.config.snapshot import Tenant
from extauthz.config.sources.resources import Resource
from extauthz.policy.http import hosts
from extauthz.policy.http.headers import scrubber
from extauthz.policy.http.paths import Patterns
from extauthz.policy.rules import Rule, RuleSet
from extauthz.policy.sites import Module, Site

CALLBACK_PATH = "/oauth/callback"
_SHARED_BLOCKS = ("claims", "session", "quota", "keystone")


def realm_of(name: str, uid: str | None) -> str:
    return name.lower() if uid in (None, name) else f"{name.lower()}/{quote(uid or '', safe='')}"


class TenantCompiler:
    """Serves one version of the settings. Tenants share every block that they have in common, and an
    entry that has not changed is not compiled again."""

    def __init__(self, settings: Settings, raw: Raw, folder: Path, *, with_secrets: bool) -> None:
        self.settings = settings
        self.defaults = as_map(raw.get("defaults"))
        self._catalogue = as_map(raw.get("modules"))
        self._inherited = hash(repr((self.defaults, self._catalogue)))
        self._folder = folder
        self._with_secrets = with_secrets
        self._blocks: dict[Any, Any] = {}
        self._modules: dict[tuple[str, int], tuple[ModuleSpec, Module]] = {}
        self._compiled: dict[bytes, Tenant] = {}
        self._earlier: dict[bytes, Tenant] = {}
        self._sites_stay = False
        self._auth_url = urlsplit(settings.auth_url)
        self._auth_host = settings.auth_host

    def follow(self, earlier: "TenantCompiler") -> None:
        """Lets the tenants share parts with those of the settings before, until `keep_only`."""
        self._earlier = earlier._compiled
        self._sites_stay = _site_settings(self.settings) == _site_settings(earlier.settings)

    def keep_only(self, tenants: Mapping[str, Tenant]) -> None:
        self._compiled = {key: each for key, each in self._compiled.items() if tenants.get(each.id) is each}
        self._blocks, self._modules, self._earlier = {}, {}, {}

    def compile(
        self,
        name: str,
        entry: Any,
        problems: list[Problem],
        watched: dict[str, Signature],
        source: Resource | None,
        last_secrets: Mapping[SecretRef, str] | None = None,
    ) -> Tenant | None:
        """Paths in `problems` start inside the entry. `watched` gains the files that it depends on.

        If it adds problems, a tenant that it returns is good only for finding further mistakes.
        """
        cluster = source.secrets if source and source.position is None else None
        digest = hashlib.sha256(ascii((name, entry, cluster)).encode()).digest()
        known = self._compiled.get(digest)
        if known and all(signature(file) == seen for file, seen in known.files):
            watched.update(known.files)
            return known

        entry, tenant_id = {} if entry is None else entry, sys.intern(name.lower())
        mistakes: list[Problem] = []
        found: list[Problem] = []
        spec = self._validate(entry, mistakes)
        reader = SecretReader(self._folder, found, cluster, last_secrets)
        secrets = {}
        if spec:
            found += check_tenant(spec, entry)
            found += check_names(name, spec)
            found += check_custom_hosts(spec, self.settings)
            found += check_tenant_rules(spec, self.settings)
            misplaced = list(check_cluster_secrets(spec, entry)) if cluster is not None else []
            found += misplaced
            if self._with_secrets and not misplaced:
                secrets = reader.for_tenant(spec)
            elif cluster is None:
                found += check_local_secrets(spec)
        watched.update(reader.files)
        if mistakes or not all(problem.warning for problem in found):
            problems += not_following_from(mistakes, found)
        if spec is None:
            return None

        if earlier := self._earlier.get(digest):
            share_parts(spec, earlier)
        rules = rules_of(spec, name, earlier)
        sites = sites_of(spec, rules, earlier) if self._sites_stay else None
        shared = self.settings.defaults.oidc
        on_default_issuer = shared and spec.oidc and spec.oidc.issuer == shared.issuer
        tenant = Tenant(
            name=name,
            id=tenant_id,
            realm=sys.intern(realm_of(name, spec.uid)),
            spec=spec,
            rules=rules,
            sites=sites or self._sites(tenant_id, spec, rules),
            callback_path=CALLBACK_PATH if on_default_issuer else f"{CALLBACK_PATH}/{tenant_id}",
            secrets=secrets or NO_ENTRIES,
            files=tuple(reader.files.items()),
            warnings=() if problems else tuple(found),
            revision=hash((digest, self._inherited)),
        )
        problems += [
            each for each in check_own_hosts(tenant, self._auth_host) if not any(map(each.overlaps, problems))
        ]
        # A secret's last value is for the caller who brought it, so such a tenant is not kept.
        if not problems and not any(each.stale for each in found):
            self._compiled[digest] = tenant
        return tenant

    def _validate(self, entry: Any, problems: list[Problem]) -> TenantSpec | None:
        if not isinstance(entry, dict):
            return validated(TenantSpec, entry, problems)
        raw = effective_entry(entry, self.defaults, self._catalogue)
        modules = as_map(raw.get("modules"))
        if "oidc" not in entry and raw.get("oidc") and "clientId" not in as_map(raw["oidc"]):
            raw["oidc"] = None  # the default issuer alone makes no login
            files = self.settings.token_file or self.settings.basic_auth_file
            has_other_kind = any(map(raw.get, ("bearer", "introspection", "certificates", "keystone")))
            if modules and not (files or has_other_kind):
                problems.append(Problem((), "needs oidc with a clientId, or another kind of credential"))
        block_keys = {name: f"{name}:{raw[name]!r}" for name in _SHARED_BLOCKS if name in raw}
        module_keys = {name: repr(module) for name, module in modules.items()}
        for holder, keys in ((raw, block_keys), (modules, module_keys)):
            holder.update({name: self._blocks[key] for name, key in keys.items() if key in self._blocks})
        spec = validated(TenantSpec, raw, problems)
        if not spec:
            return salvaged(TenantSpec, raw, problems, {})
        self._blocks.update({key: getattr(spec, name) for name, key in block_keys.items()})
        self._blocks.update({key: spec.modules[name] for name, key in module_keys.items()})
        share_among_tenants(spec, self._blocks)
        return spec

    def _sites(self, tenant: str, spec: TenantSpec, rules: RuleSet) -> tuple[Site, ...]:
        scheme, port = self._auth_url.scheme, self.settings.app_port
        return tuple(
            Site(
                host, hosts.origin(scheme, host, port), tenant, spec.state, self._module(name, module), rules
            )
            for name, module in spec.modules.items()
            for host in (f"{name.lower()}.{tenant}.{self.settings.domain}", *module.hosts)
        )

    def _module(self, name: str, spec: ModuleSpec) -> Module:
        if (name, id(spec)) not in self._modules:
            owned = (*spec.headers, *filter(None, [spec.forward_token_header]))
            module = Module(
                id=name.lower(),
                name=name,
                permission=spec.permission,
                public=tuple(
                    Rule("publicPaths", methods=methods, paths=Patterns(paths))
                    for methods, paths in _by_methods(spec).items()
                ),
                allowed_origins=frozenset(spec.allowed_origins),
                routes_by_path=bool(spec.per_user and spec.per_user.routing == "path"),
                owner_paths=tuple(map(compile_owner_path, spec.owner_paths)),
                scrubber=scrubber(owned, self.settings.remove_headers),
                read_paths=Patterns(spec.read_paths) if spec.read_paths else None,
            )
            self._modules[name, id(spec)] = spec, module  # holding the spec keeps its id from being reused
        return self._modules[name, id(spec)][1]


def _site_settings(settings: Settings) -> tuple[object, ...]:
    """All that `_sites` and `_module` read of the settings."""
    return settings.auth_url, settings.app_port, settings.domain, settings.remove_headers


def _by_methods(spec: ModuleSpec) -> dict[frozenset[str], list[str]]:
    grouped: dict[frozenset[str], list[str]] = {}
    for entry in spec.public_paths:
        grouped.setdefault(frozenset(entry.methods), []).append(entry.path)
    return grouped
