"""Chooses the version that each source offers of each of its tenants.

A valid tenant offers itself. An invalid one offers its last good version, less the access that the invalid
edit takes away. A tenant that has neither is not served, but it still claims what it names.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from extauthz.config.compiling.compiler import TenantCompiler
from extauthz.config.compiling.inheritance import Raw, as_map, effective_entry
from extauthz.config.problems import Problem, validated
from extauthz.config.reading.watching import Watched
from extauthz.config.schema.secrets import SecretRef
from extauthz.config.snapshot import Tenant
from extauthz.config.sources.drafts import Draft
from extauthz.config.sources.last_good import LastGood, Version
from extauthz.config.sources.resources import Damaged, Envelope, Resource, Source, names_in
from extauthz.config.sources.restrictions import folded, is_left_out, restricted_tenant
from extauthz.telemetry.logs import describe_exception


@dataclass(eq=False, slots=True)
class Offer:
    resource: Resource
    drafts: tuple[Draft, ...]  # what is written now
    tenant: Tenant | None = None  # the version that can be served
    entry: Raw | None = None  # that version, as written
    claimant: Tenant | None = None  # what could be compiled of an invalid one
    problems: list[Problem] = field(default_factory=list)
    text: str = ""  # of a damaged document
    inline: bool = False
    collides: bool = False

    @property
    def id(self) -> str:
        return self.resource.name.lower()

    def words(self) -> set[str]:
        return {self.id} | names_in(self.text or repr(self.resource.document))


class Versions:
    """Serves one load."""

    def __init__(self, compiler: TenantCompiler, last_good: LastGood, watched: Watched) -> None:
        self._compiler, self._last_good, self._watched = compiler, last_good, watched
        self._sources: set[str] = set()
        self._broken: dict[str, Collection[str]] = {}

    def offers(self, source: Source) -> list[Offer]:
        self._sources.add(source.key)
        offers = [self._as_written(resource) for resource in source.resources]
        valid = {each.id for each in offers if each.tenant}
        for each in offers:
            if each.tenant:
                self._last_good.remember(source.key, self._version(each))
        if source.damaged or not all(each.tenant for each in offers):
            self._broken[source.key] = valid
            offers += self._damaged(source, {each.id for each in offers})
            for each in offers:
                if each.id not in valid:
                    self._fall_back(source.key, each)
        for tenant_id in self._last_good.of(source.key).keys() - {each.id for each in offers}:
            self._last_good.forget(source.key, tenant_id)
        return offers

    def finish(self) -> None:
        self._last_good.finish_load(self._sources, self._broken)

    def restrict(self, offer: Offer, drafts: Iterable[Draft]) -> None:
        """Takes from a servable offer what the drafts take away."""
        assert offer.tenant and offer.entry is not None
        resource, secrets, entry = offer.resource, offer.tenant.secrets, offer.entry

        def is_valid(changed: Raw) -> bool:
            return self._recompile(resource, changed, secrets) is not None

        for draft in drafts:
            entry = restricted_tenant(entry, draft, self._compiler.settings.defaults, is_valid)
        if entry != offer.entry:
            offer.tenant, offer.entry = self._recompile(resource, entry, secrets), entry

    def _as_written(self, resource: Resource) -> Offer:
        entry = as_map(resource.document.get("spec"))
        offer = Offer(resource, (Draft(entry, whole=True),), entry=entry)
        try:
            from_file = resource.position is not None  # so its envelope was checked when it was read
            if from_file or validated(Envelope, {"spec": {}} | dict(resource.document), offer.problems):
                offer.claimant = self._compiler.compile(
                    resource.name, entry, offer.problems, self._watched, resource
                )
        except Exception as error:  # not even a fault of ours may let one resource stop the others
            offer.problems.append(Problem((), f"could not be compiled: {describe_exception(error)}"))
        offer.tenant = None if offer.problems else offer.claimant
        return offer

    def _version(self, offer: Offer) -> Version:
        assert offer.tenant
        return Version(offer.resource.name, offer.entry, self._compiler.defaults, offer.tenant.secrets)

    def _damaged(self, source: Source, present: set[str]) -> Iterator[Offer]:
        """A damaged document stands for the tenant that it names or mentions. If it shows no name at all,
        it may be any tenant that the file had."""
        known = self._last_good.of(source.key)
        missing = [each.name for key, each in known.items() if each.entry is not None and key not in present]
        for damaged in source.damaged:
            names = [name for name in missing if _is_about(damaged, name)]
            if not names and not damaged.name:
                names = [
                    name for name in missing if not any(_is_about(each, name) for each in source.damaged)
                ]
            # A draft that may be about several tenants restricts none of them.
            drafts = damaged.drafts if len(names) < 2 else ()
            for name in names or [damaged.name or Path(source.origin).stem]:
                if name.lower() not in present:
                    present.add(name.lower())
                    yield Offer(Resource(source.origin, name, {}, position=0), drafts, text=damaged.text)

    def _fall_back(self, source: str, offer: Offer) -> None:
        old = self._last_good.of(source).get(offer.id)
        if old is None or old.entry is None or any(_is_another(old, each) for each in offer.drafts):
            return
        resource = offer.resource
        # Offboarding often deletes the secret first, which must not hold back the rest of the edit.
        if offer.claimant and offer.entry is not None:
            offer.tenant = self._compile(resource, offer.entry, old.secrets, resource)
        if offer.tenant:
            offer.problems = []
            self._last_good.amend(source, old, self._version(offer))
            return
        offer.tenant, offer.entry = self._recompile(resource, old.entry, old.secrets), old.entry
        if not offer.tenant:  # it was new defaults that made it invalid
            inherited = {key: value for key, value in old.defaults.items() if key != "state"}
            offer.entry = effective_entry(old.entry, inherited, {}) | {"modules": old.entry.get("modules")}
            offer.tenant = self._recompile(resource, offer.entry, old.secrets)
        if offer.tenant:
            self.restrict(offer, offer.drafts)
        if offer.tenant:
            self._last_good.amend(source, old, replace(old, entry=offer.entry, secrets=offer.tenant.secrets))

    def _recompile(self, resource: Resource, entry: Raw, secrets: Mapping[SecretRef, str]) -> Tenant | None:
        """An entry that was valid may hold inherited secrets, which a cluster's resource could not name."""
        return self._compile(resource, entry, secrets, resource) or self._compile(
            resource, entry, secrets, None
        )

    def _compile(
        self, resource: Resource, entry: Raw, secrets: Mapping[SecretRef, str], source: Resource | None
    ) -> Tenant | None:
        problems: list[Problem] = []
        tenant = self._compiler.compile(resource.name, entry, problems, self._watched, source, secrets)
        return None if problems else tenant


def _is_about(damaged: Damaged, name: str) -> bool:
    return folded(name) in map(folded, [damaged.name] if damaged.name else names_in(damaged.text))


def _is_another(old: Version, draft: Draft) -> bool:
    """A new `uid` makes a new tenant, which must not be served as the old one."""
    old_uid = str(as_map(old.entry).get("uid") or old.name)
    if isinstance(uid := draft.content.get("uid"), str | int):
        return str(uid) != old_uid
    if old_uid == old.name or not draft.whole:
        return False
    return "modules" in draft.content and is_left_out("uid", draft.content)
