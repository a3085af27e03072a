"""Makes each plan from the last one, with work for the changed tenants alone where that is safe.

Tenants affect each other only through what they claim, such as a host, a namespace or a TLS Secret, and
through the objects that all share. A change that touches neither is planned by itself. Any other change
is planned with all tenants, so the rules for who wins a contest are written only once.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import replace

from extauthz.common.limits import TENANTS
from extauthz.config.compiling.collisions import claims_of
from extauthz.config.snapshot import Snapshot, Tenant
from extauthz.config.sources.loading import Loader
from extauthz.config.sources.resources import Resource
from extauthz.controller.plan import Plan, Revision
from extauthz.deploy.istio.render import shared_demands
from extauthz.deploy.layout import Layout, own_certificate

_LEAST_CHANGES_APART = 100


class _Claims:
    """Counts the tenants that claim each thing, and those that demand each part of the shared objects."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._modes: dict[Hashable, Counter[str | None]] = defaultdict(Counter)
        self._demands: Counter[Hashable] = Counter()

    def add(self, tenant: Tenant, *, is_laid_out: bool = True) -> None:
        for key, mode in self._of(tenant):
            self._modes[key][mode] += 1
        if is_laid_out:
            self._demands.update(shared_demands(self._layout, tenant))

    def exchange(self, old: Tenant | None, new: Tenant | None) -> bool:
        """Returns whether that leaves all other tenants, and what they share, as they are."""
        before, after = (shared_demands(self._layout, each) if each else set() for each in (old, new))
        if any(self._demands[each] == 1 for each in before - after):
            return False
        if not all(self._demands[each] for each in after):
            return False
        self._demands.subtract(before)
        for key, mode in self._of(old) if old else ():
            self._modes[key][mode] -= 1
        if any(self._has_rival(*claim) for each in (old, new) if each for claim in self._of(each)):
            return False
        if new:
            self.add(new)
        return True

    def _has_rival(self, key: Hashable, mode: str | None) -> bool:
        return any(count and (mode is None or other != mode) for other, count in self._modes[key].items())

    def _of(self, tenant: Tenant) -> Iterator[tuple[Hashable, str | None]]:
        yield from claims_of(tenant, self._layout.settings)
        yield ("namespace", tenant.namespace), None
        for secret in {own_certificate(tenant), *self._layout.certificates_of(tenant).values()}:
            yield ("secret", secret), None


class Planner:
    """The caller runs one of its methods at a time."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._plan: Plan | None = None
        self._basis: tuple[Snapshot, _Claims] | None = None
        self._troubled: set[str] = set()
        self._changes_left = 0

    def plan_all(
        self,
        snapshot: Snapshot,
        resources: Collection[Resource],
        revisions: Mapping[str, Revision],
        established: Collection[str],
    ) -> Plan:
        self._plan = plan = Plan(snapshot, revisions, established, self._plan)
        claims = _Claims(plan.layout)
        laid_out = set(plan.layout.tenants)
        for tenant in {*laid_out, *snapshot.tenants.values()}:
            claims.add(tenant, is_laid_out=tenant in laid_out)
        troubled = [each for each in resources if snapshot.statuses[each.origin].problems]
        for offer in map(self._loader.offer, troubled):
            if claimant := offer.tenant or offer.claimant:  # it still claims what it has lost
                claims.add(claimant, is_laid_out=False)
        self._troubled = {*plan.invalid, *(each.name for each in troubled)}
        self._basis = None if plan.has_broken_file else (snapshot, claims)
        # Only a whole load makes the loader forget old versions. At this pace, its cost per change is fixed.
        self._changes_left = max(len(plan.wishes), _LEAST_CHANGES_APART)
        return plan

    def plan_only(self, changes: Mapping[str, tuple[Resource, Revision] | None]) -> Plan | None:
        """`changes` has None for a deleted Tenant. Returns None if `plan_all` must be called instead."""
        basis, self._basis = self._basis, None
        self._changes_left -= len(changes)
        if not (basis and self._plan) or self._changes_left < 0 or not self._troubled.isdisjoint(changes):
            return None
        plan, (snapshot, claims) = self._plan, basis
        if len(plan.wishes) + len(self._troubled) + len(changes) > TENANTS:
            return None
        layouts: dict[str, tuple[Layout, Revision] | None] = {}
        for name, change in changes.items():
            old, new = plan.wishes[name].tenant if name in plan.revisions else None, None
            if change:
                if not (layout := self._alone(snapshot, change[0])):
                    return None
                layouts[name], new = (layout, change[1]), layout.tenants[0]
            elif old:
                layouts[name] = None
            if not claims.exchange(old, new):
                return None
        try:
            self._plan = plan.with_only(layouts)
        except Exception:  # the plan for all tenants reports it, for that tenant alone
            return None
        self._basis = basis
        return self._plan

    def _alone(self, snapshot: Snapshot, resource: Resource) -> Layout | None:
        """A layout of just this tenant, if nothing is wrong with it."""
        offer = self._loader.offer(resource)
        tenant = offer.tenant
        if not tenant or offer.problems or tenant.warnings or tenant.files:
            return None
        sites = {site.host: site for site in tenant.sites}
        if not snapshot.unserved.isdisjoint((tenant.id, *sites)):
            return None
        layout = Layout(replace(snapshot, tenants={tenant.id: tenant}, sites=sites), lenient=True)
        return None if layout.problems else layout
