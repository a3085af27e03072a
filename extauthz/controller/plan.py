"""What the cluster should have, worked out from one snapshot of the configuration."""

import copy
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from extauthz.config.snapshot import Snapshot, Tenant
from extauthz.controller.kinds import Key, key_of
from extauthz.deploy.istio import render as istio
from extauthz.deploy.kubernetes import render as kubernetes
from extauthz.deploy.layout import Layout
from extauthz.deploy.manifests import Object
from extauthz.telemetry.logs import describe_exception

Revision = tuple[str, int]  # a Tenant's uid and generation


@dataclass(frozen=True, slots=True)
class Wish:
    tenant: Tenant
    keys: frozenset[Key]
    home_hosts: list[str]  # it has none while another tenant claims that name


class Plan:
    """It never changes. Only the tenants that differ from `previous` are rendered, and are in `changed`.

    `revisions` has the cluster's Tenants. `established` names the tenants whose namespace is theirs already.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        revisions: Mapping[str, Revision],
        established: Collection[str],
        previous: "Plan | None",
    ) -> None:
        self.revisions = revisions
        self.layout = layout = Layout(snapshot, lenient=True, established=established)
        self.invalid = _mistakes(snapshot, layout, revisions)
        self._own_layouts: dict[str, Layout] = {}  # of the tenants that are newer than `layout`
        self.contested_namespaces = {snapshot.tenants[name].namespace for name in layout.problems}
        self.has_broken_file = any(
            not each.warning and not each.file.startswith("kubernetes:") for each in snapshot.problems
        )
        self._maybe_in_a_broken_file = (
            snapshot.unserved - snapshot.tenants.keys() if self.has_broken_file else ()
        )

        before = previous.wishes if previous else {}
        tenants = {tenant.id: tenant for tenant in layout.tenants}
        # The last good version of an invalid tenant is still repaired, and stays in what tenants share.
        tenants |= {n: each.tenant for n, each in before.items() if self.is_held(n)}
        layout.tenants = [tenants[name] for name in sorted(tenants)]
        self.shared = [*kubernetes.shared_objects(), *istio.shared_objects(layout)]

        self._lenders = {tenant.id for tenant in istio.certificate_lenders(layout)}
        self.is_new_for_all = not previous or previous.layout.settings != layout.settings
        depend_on_others = self._lenders | previous._lenders if previous else set()
        self.wishes: dict[str, Wish] = {}
        for name, tenant in tenants.items():
            old = None if self.is_new_for_all or name in depend_on_others else before.get(name)
            # The compiler hands back the same object for an entry that has not changed.
            if old and old.tenant is tenant and old.home_hosts == layout.home_hosts(tenant):
                self.wishes[name] = old
                continue
            try:
                self.wishes[name] = self._wish(tenant)
            except Exception as error:  # not even a fault of ours may let one tenant stop the others
                self.invalid[name] = f"could not be rendered: {describe_exception(error)}"

        # The invalid tenants whose last good version this process has never seen.
        self.unknown = {*self.invalid, *self._maybe_in_a_broken_file} - self.wishes.keys()
        # None stands for what all tenants share.
        self.owners: dict[Key, str | None] = {k: n for n, each in self.wishes.items() for k in each.keys}
        self.owners |= dict.fromkeys(map(key_of, self.shared))
        names = {*self.wishes, *revisions, *before, *(previous.revisions if previous else ())}
        self.changed = [name for name in names if not previous or not self._agrees(previous, name)]

    def with_only(self, changes: Mapping[str, tuple[Layout, Revision] | None]) -> "Plan":
        """The next plan, for changes that concern no other tenant. Each layout has just that tenant."""
        plan = copy.copy(self)
        plan.is_new_for_all, plan.changed = False, list(changes)
        plan.revisions = revisions = dict(self.revisions)
        plan.wishes, plan.owners = self.wishes.copy(), self.owners.copy()
        plan._own_layouts = self._own_layouts.copy()
        for name, change in changes.items():
            if old := plan.wishes.pop(name, None):
                del revisions[name]
                for key in old.keys:
                    del plan.owners[key]
            if change:
                plan._own_layouts[name], revisions[name] = change
                plan.wishes[name] = wish = plan._wish(change[0].tenants[0])
                plan.owners |= dict.fromkeys(wish.keys, name)
        return plan

    def layout_of(self, name: str) -> Layout:
        return self._own_layouts.get(name, self.layout)

    def objects_of(self, tenant: Tenant) -> list[Object]:
        layout = self.layout_of(tenant.id)
        return [*kubernetes.tenant_objects(layout, tenant), *istio.tenant_objects(layout, tenant)]

    def _wish(self, tenant: Tenant) -> Wish:
        keys = frozenset(map(key_of, self.objects_of(tenant)))
        return Wish(tenant, keys, self.layout_of(tenant.id).home_hosts(tenant))

    def is_held(self, name: str) -> bool:
        """Whether the tenant has a mistake, so that nothing of it may be pruned."""
        return name in self.invalid or name in self._maybe_in_a_broken_file

    def _agrees(self, other: "Plan", name: str) -> bool:
        return (
            self.wishes.get(name) is other.wishes.get(name)
            and self.revisions.get(name) == other.revisions.get(name)
            and self.invalid.get(name) == other.invalid.get(name)
            and self.is_held(name) == other.is_held(name)
        )


def _mistakes(snapshot: Snapshot, layout: Layout, revisions: Mapping[str, Revision]) -> dict[str, str]:
    found = {
        name: "; ".join(f"spec.{'.'.join(map(str, each.path[2:]))}: {each.message}" for each in problems)
        for name, problems in layout.problems.items()
    }
    for origin, status in snapshot.statuses.items():
        # A tenant that has only lost a contested host is served, and so routed, without it.
        if status.problems and not (status.collides and status.serving):
            found[origin.rpartition("/")[2]] = "; ".join(status.problems)
    return dict.fromkeys(revisions.keys() - snapshot.tenants.keys(), "the tenant is not served") | found
