"""The main file, the Tenant resources and the credential files together make a snapshot."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from extauthz.config.compiling.rule_checks import check_named_tenants, check_platform_reach
from extauthz.config.compiling.rules import compile_rules
from extauthz.config.problems import InvalidConfig, Problem
from extauthz.config.reading.credential_files import parse_credentials
from extauthz.config.reading.documents import located
from extauthz.config.reading.watching import ParsedFile, Watched, changed_files
from extauthz.config.snapshot import Snapshot, Tenant
from extauthz.config.sources.abac import parse_abac
from extauthz.config.sources.credentials import read_credentials
from extauthz.config.sources.folders import Folders
from extauthz.config.sources.last_good import LastGood, Version
from extauthz.config.sources.main_file import MainFile, MainFileReader
from extauthz.config.sources.resources import Resource, ResourceStatus, Source
from extauthz.config.sources.settling import settle
from extauthz.config.sources.versions import Offer, Versions
from extauthz.policy.callers import SYSTEM
from extauthz.policy.http.cookies import CookieJar


def load(path: Path, *, with_secrets: bool = False) -> Snapshot:
    """For commands: here a mistake in any resource is an error too."""
    snapshot = Loader(path, with_secrets=with_secrets).load()
    if snapshot.mistakes:
        raise InvalidConfig(snapshot.problems)
    return snapshot


class Loader:
    """Remembers the last good version of the main file and of each tenant."""

    def __init__(self, path: Path, *, with_secrets: bool, with_tenant_secrets: bool = True) -> None:
        self.last_good = LastGood()
        self._path = path
        self._reader = MainFileReader(path, with_secrets, with_tenant_secrets)
        self._with_credentials = with_secrets and with_tenant_secrets
        self._main: MainFile | None = None
        self._main_is_current = False
        self._main_files: Watched = {}
        self._other_files: Watched = {}  # the resources' secrets, and the credential files
        self._folders = Folders()
        self._tokens = ParsedFile(path, ("tokenFile",), partial(parse_credentials, kind="token"))
        self._passwords = ParsedFile(path, ("basicAuthFile",), partial(parse_credentials, kind="basic"))
        # Offline, a missing ABAC file is only a warning: it may exist only where the service runs.
        self._abac = ParsedFile(path, ("kubernetesAuth", "abacFile"), parse_abac, required=with_secrets)

    def changes(self) -> dict[object, object]:
        """What differs on disk from the last load. Two equal answers in a row mean that writing is over."""
        changed = changed_files(self._other_files | self._main_files)
        return self._folders.changes() | dict(changed.items())

    def load(self, cluster: Sequence[Resource] | None = ()) -> Snapshot:
        """Raises InvalidConfig only while there is no good main file. Later, its mistakes are in
        `Snapshot.problems`, and the other sources go on changing under its last good version.

        `cluster` is None until its resources have been listed.
        """
        if self._main and self._main_is_current and not changed_files(self._main_files):
            return self._assemble(self._main, cluster, self._main.warnings)
        self._main_files, self._main_is_current = {}, False
        try:
            main = self._reader.read(self._main_files, self._main)
            snapshot = self._assemble(main, cluster, main.warnings)
        except InvalidConfig as error:
            if not self._main:
                raise
            # The first signature of each file is kept, so that a write between the two readings is noticed.
            watched: Watched = {}
            main = self._reader.restricted(self._main, watched)
            self._main_files = watched | self._main_files
            return self._assemble(main, cluster, error.problems)
        self._main_is_current = True
        return snapshot

    def offer(self, resource: Resource) -> Offer:
        """One resource of the cluster, under the settings of the last load, with no regard to the others."""
        assert self._main
        (offer,) = Versions(self._main.compiler, self.last_good, {}).offers(Source.of(resource))
        return offer

    def _assemble(
        self, main: MainFile, cluster: Sequence[Resource] | None, main_problems: Sequence[Problem]
    ) -> Snapshot:
        settings = main.compiler.settings
        folders = self._folders.reread(self._path, settings, self._main_files)
        watched: Watched = {}
        versions = Versions(main.compiler, self.last_good, watched)
        offers = list(self._without_secrets(main, versions))
        for source in (*folders.sources.values(), *map(Source.of, cluster or ())):
            offers += versions.offers(source)
        versions.finish()
        tenants, unserved = settle(main, offers, versions)

        awaits_cluster = settings.cluster is not None and cluster is None
        problems = [*folders.problems, *_problems(main, offers, tenants)]
        abac_file = settings.kubernetes_auth.abac_file if settings.kubernetes_auth else None
        abac = self._abac.read(abac_file, watched, problems) if abac_file else {}
        secrets = main.secrets
        if self._with_credentials:
            listed = None if awaits_cluster else tenants
            secrets = replace(
                secrets,
                tokens=read_credentials(self._tokens, settings.token_file, listed, watched, problems),
                passwords=read_credentials(
                    self._passwords, settings.basic_auth_file, listed, watched, problems
                ),
            )
        snapshot = Snapshot(
            settings=settings,
            auth_host=settings.auth_host,
            cookies=CookieJar.for_scheme(settings.auth_url.partition(":")[0]),
            platform=compile_rules(settings.platform, "platform"),
            secrets=secrets,
            tenants=tenants,
            sites={site.host: site for tenant in tenants.values() for site in tenant.sites},
            unserved=frozenset(unserved),
            problems=tuple(dict.fromkeys((*main_problems, *located(problems)))),
            statuses={
                each.resource.origin: _status(each) for each in offers if each.resource.position is None
            },
            origins={
                each.id: (each.resource.origin, each.resource.position or 0)
                for each in offers
                if each.tenant and not each.inline
            },
            awaits_cluster=awaits_cluster,
            abac=abac,
        )
        self._main, self._folders, self._other_files = main, folders, watched
        main.compiler.keep_only(tenants)
        return snapshot

    def _without_secrets(self, main: MainFile, versions: Versions) -> Iterator[Offer]:
        """A tenant of the main file whose secret cannot be read is treated like an invalid resource."""
        last = self._main
        earlier = {each.name: each for each in last.tenants} if last and main.without_secrets else {}
        for name in main.without_secrets:
            source = Source(f"tenants.{name}", main.file, (main.resource(name),))
            if last and (tenant := earlier.get(name)):
                version = Version(
                    name, last.entry(name), last.compiler.defaults, tenant.secrets, last.read_at
                )
                self.last_good.remember(source.key, version)
            for offer in versions.offers(source):
                offer.inline = True
                yield offer


def _problems(main: MainFile, offers: list[Offer], tenants: dict[str, Tenant]) -> Iterator[Problem]:
    settings = main.compiler.settings
    known = tenants.keys() | ({SYSTEM} if settings.token_file or settings.basic_auth_file else set())
    for offer in offers:
        resource, served = offer.resource, offer.tenant
        if offer.inline:
            stale = (each for each in served.warnings if each.stale) if served else ()
            yield from (main.placed(resource.name, each) for each in offer.problems or stale)
            continue
        if served and resource.document:
            found = offer.problems or (*served.warnings, *check_named_tenants(served.spec, known))
        else:
            found = offer.problems
        yield from (each.within(resource.origin, ("spec",), resource.position or 0) for each in found)
        if served and not resource.document:
            message = f"tenant {resource.name} keeps its last good version until this file is mended"
            yield Problem((), message, warning=True, file=resource.origin)
    if not settings.cluster:  # an offline command cannot know a cluster's tenants
        named = check_named_tenants(settings.platform, known)
        for problem in (*named, *check_platform_reach(settings, tenants)):
            yield problem.within(main.file, ("platform",))
        if (default := settings.default_tenant) and default.lower() not in tenants:
            yield Problem(("defaultTenant",), f"there is no tenant {default}", warning=True, file=main.file)
        for tenant in main.tenants:
            yield from (main.placed(tenant.name, each) for each in check_named_tenants(tenant.spec, known))


def _status(offer: Offer) -> ResourceStatus:
    served = offer.tenant
    problems = offer.problems or (served.warnings if served else ())
    mistakes = tuple(str(each.within("", ("spec",))) for each in problems if each.needs_repair)
    hosts = tuple(site.host for site in served.sites) if served else ()
    return ResourceStatus(mistakes, served is not None, hosts, offer.collides)
