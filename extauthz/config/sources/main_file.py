"""The configuration file itself. While it has a mistake, an edit of it can only take access away."""

import marshal
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from extauthz.common.limits import TENANTS
from extauthz.config.compiling.checks import check_settings
from extauthz.config.compiling.collisions import find_losses
from extauthz.config.compiling.compiler import TenantCompiler
from extauthz.config.compiling.inheritance import Raw, as_map, inherited_path
from extauthz.config.compiling.secrets import SecretReader, UnreadSecret
from extauthz.config.problems import InvalidConfig, Problem, not_following_from, salvaged, validated
from extauthz.config.reading.documents import located, parse_documents
from extauthz.config.reading.files import Unreadable
from extauthz.config.reading.watching import Watched, read_watched
from extauthz.config.schema.settings import ConfigFile, Defaults, Settings
from extauthz.config.snapshot import PlatformSecrets, Tenant
from extauthz.config.sources.drafts import Draft, read_drafts
from extauthz.config.sources.resources import Resource
from extauthz.config.sources.restrictions import folded, keys_in, restricted_settings, restricted_tenant
from extauthz.policy.http.hosts import LABEL

# Stands in for invalid settings, so that the tenants' mistakes are reported in the same run.
_STAND_IN = {"version": 1, "domain": "invalid", "authUrl": "https://invalid", "keys": ["none"]}


@dataclass(frozen=True)
class MainFile:
    file: str
    written_settings: Raw
    # Each tenant's entry by name. As bytes, it takes a tenth of the memory.
    packed_entries: Mapping[str, bytes] = field(repr=False)
    compiler: TenantCompiler
    secrets: PlatformSecrets
    tenants: tuple[Tenant, ...] = ()
    without_secrets: tuple[str, ...] = ()  # the names of the tenants whose secrets cannot be read
    warnings: tuple[Problem, ...] = ()
    read_at: float = field(default_factory=time.time)

    def entry(self, name: str) -> Raw:
        return as_map(marshal.loads(self.packed_entries[name]))

    def resource(self, name: str) -> Resource:
        return Resource(self.file, name, {"spec": self.entry(name)}, position=0)

    def placed(self, name: str, problem: Problem) -> Problem:
        inherited = inherited_path(problem.path) if problem.path else ()
        return replace(problem.within(self.file, ("tenants", name)), inherited_from=inherited)


@dataclass(frozen=True)
class MainFileReader:
    path: Path
    with_secrets: bool
    with_tenant_secrets: bool

    def read(self, watched: Watched, previous: MainFile | None) -> MainFile:
        file = str(self.path)
        problems: list[Problem] = []
        try:
            raw, *others = parse_documents(read_watched(file, watched), file, problems, packed="tenants")
        except Unreadable as error:
            raise InvalidConfig([Problem((), str(error), file=file, line=error.line)]) from None
        if others or not isinstance(raw, dict):
            raise InvalidConfig([Problem((), "must be one map of keys, starting with version: 1", file=file)])
        entries = raw.pop("tenants", None) or {}
        if not isinstance(entries, dict) or len(entries) > TENANTS:
            message = f"must be a map of names, within the limit of {TENANTS:,} tenants"
            problems.append(Problem(("tenants",), message))
            entries = {}
        return _compiled(self._with_settings(raw, watched, previous, problems), entries, watched, problems)

    def restricted(self, last: MainFile, watched: Watched) -> MainFile:
        """Returns the last good version, less the access that the invalid file takes away."""
        try:
            drafts = read_drafts(read_watched(last.file, watched))
        except Unreadable:
            drafts = []
        raw, entries = last.written_settings, {name: last.entry(name) for name in last.packed_entries}
        for draft in drafts:
            raw = restricted_settings(raw, draft, _are_valid_settings)
        problems: list[Problem] = []
        main = self._with_settings(raw, watched, last, problems)
        if not all(problem.warning for problem in problems):  # a key, or the store's password, is unreadable
            main = replace(main, secrets=last.secrets)
        offline = TenantCompiler(main.compiler.settings, raw, self.path.parent, with_secrets=False)
        for draft in drafts:
            entries = _restricted_entries(entries, draft, offline)
        try:
            return _compiled(main, entries, watched, [])
        except InvalidConfig:
            return last

    def _with_settings(
        self, raw: Raw, watched: Watched, previous: MainFile | None, problems: list[Problem]
    ) -> MainFile:
        folder = self.path.absolute().parent
        mistakes: list[Problem] = []
        found: list[Problem] = []
        settings: Settings | None = validated(ConfigFile, raw, mistakes)
        if not settings:
            settings = salvaged(Settings, raw, mistakes, _STAND_IN) or Settings.model_validate(_STAND_IN)
            # A key that only a tenant may have is reported once, not acted on for every tenant.
            allowed = {each.alias for each in Defaults.model_fields.values()}
            raw["defaults"] = {
                key: value for key, value in as_map(raw.get("defaults")).items() if key in allowed
            }
        found += check_settings(settings)
        secrets = PlatformSecrets()
        if self.with_secrets and not mistakes:
            reader = SecretReader(folder, found)
            secrets = reader.for_platform(settings)
            watched.update(reader.files)
        problems += not_following_from(mistakes, found)
        if previous and previous.written_settings == raw:
            compiler = previous.compiler
        else:
            with_secrets = self.with_secrets and self.with_tenant_secrets
            compiler = TenantCompiler(settings, raw, folder, with_secrets=with_secrets)
            if previous:
                compiler.follow(previous.compiler)
        return MainFile(str(self.path), raw, {}, compiler, secrets)


def _compiled(main: MainFile, entries: Raw, watched: Watched, problems: list[Problem]) -> MainFile:
    packed: dict[str, bytes] = {}
    tenants: dict[str, Tenant] = {}
    mistakes: dict[str, list[Problem]] = {}
    for name, entry in entries.items():
        found: list[Problem] = []
        packed[name] = entry if isinstance(entry, bytes) else marshal.dumps(entry)
        tenant = main.compiler.compile(name, marshal.loads(packed[name]), found, watched, None)
        if tenant and (first := tenants.setdefault(tenant.id, tenant)) is not tenant:
            found.append(Problem((), f"tenant {first.name} has this name already; case is ignored"))
        if not re.fullmatch(LABEL, name):
            found.append(Problem((), "a tenant's name is a DNS label: letters, digits and inner hyphens"))
        if found:
            mistakes[name] = found
        elif tenant:
            problems += [main.placed(name, problem) for problem in tenant.warnings]
    for tenant, losses in find_losses(list(tenants.values()), main.compiler.settings).items():
        later = [loss.problem for loss in losses]
        mistakes[tenant.name] = not_following_from(mistakes.get(tenant.name, []), later)

    without_secrets = {
        name: None
        for name, found in mistakes.items()
        if all(isinstance(p, UnreadSecret) or p.warning for p in found)
    }
    valid = all(problem.warning for problem in problems) and len(without_secrets) == len(mistakes)
    if not valid:
        problems += [main.placed(name, problem) for name, found in mistakes.items() for problem in found]
    problems = located(problem if problem.file else problem.within(main.file) for problem in problems)
    if not valid:
        raise InvalidConfig(problems)
    return replace(
        main,
        packed_entries=packed,
        tenants=tuple(each for each in tenants.values() if each.name not in without_secrets),
        without_secrets=tuple(without_secrets),
        warnings=tuple(problems),
    )


def _are_valid_settings(raw: Raw) -> bool:
    settings = validated(ConfigFile, raw, [])
    return settings is not None and all(problem.warning for problem in check_settings(settings))


def _restricted_entries(entries: Raw, draft: Draft, compiler: TenantCompiler) -> Raw:
    def is_valid(name: str, entry: Raw) -> bool:
        problems: list[Problem] = []
        return compiler.compile(name, entry, problems, {}, None) is not None and not problems

    drafts = draft.part("tenants")
    deleted = entries.keys() - drafts.content.keys()
    if deleted and draft.whole and isinstance(draft.content.get("tenants", ""), dict | None):
        written = set(keys_in(draft.content))
        deleted = {name for name in deleted if folded(name) not in written}
        entries = {name: entry for name, entry in entries.items() if name not in deleted}
    return {
        name: entry
        if drafts.content.get(name, entry) == entry
        else restricted_tenant(entry, drafts.part(name), compiler.settings.defaults, partial(is_valid, name))
        for name, entry in entries.items()
    }
