"""A plan that is made for one change alone is the plan that all tenants would give, for far less work."""

import gc
import itertools
import sys

import pytest

from extauthz.config.sources.loading import Loader
from extauthz.config.sources.resources import Resource
from extauthz.controller.kinds import key_of
from extauthz.controller.planner import Planner
from tests.controller.rig import tenant
from tests.deploy.manifests import write_config

CATALOGUE = {"studio": {"perUser": {"routing": "header"}}}
USUAL = {"modules": {"studio": {}}}


class Planning:
    """Plans as the controller does. With `always_whole`, it reads every tenant at each change."""

    def __init__(self, path, *, always_whole=False):
        self._loader = Loader(path, with_secrets=False)
        self._planner = Planner(self._loader)
        self._always_whole = always_whole
        self._cluster, self._versions = {}, itertools.count()
        self.made_alone = 0

    def store(self, name, spec):
        old, version = self._cluster.pop(name, None), next(self._versions)
        if spec is not None:
            document = tenant(name, **spec) if isinstance(spec, dict) else tenant(name) | {"spec": spec}
            uid = old[1][0] if old else f"uid-{version}"
            document["metadata"]["uid"] = uid
            self._cluster[name] = Resource(f"kubernetes:extauthz/{name}", name, document), (uid, version)

    def change(self, name, spec):
        self.store(name, spec)
        plan = None if self._always_whole else self._planner.plan_only({name: self._cluster.get(name)})
        self.made_alone += plan is not None
        return plan or self.whole()

    def whole(self):
        resources = [resource for _, (resource, _) in sorted(self._cluster.items())]
        revisions = {name: revision for name, (_, revision) in self._cluster.items()}
        return self._planner.plan_all(self._loader.load(resources), resources, revisions, ())


def configured(folder, **gateway):
    source = [{"kubernetes": {"namespace": "extauthz"}}]
    return write_config(folder, {"e": {}}, modules=CATALOGUE, tenantSources=source, gateway=gateway)


def calls_during(work):
    count = itertools.count()
    gc.disable()  # a collection calls finalizers, and a callback that Hypothesis leaves behind
    sys.setprofile(lambda *_: next(count))
    try:
        work()
    finally:
        sys.setprofile(None)
        gc.enable()
    return next(count)


@pytest.mark.parametrize("api", ["istio", "gatewayApi"])
def test_the_work_for_one_change_is_the_same_for_any_number_of_tenants(tmp_path, api):
    def work_among(count):
        planning = Planning(configured(tmp_path, api=api))
        for number in range(count):
            planning.store(f"t{number}", USUAL | {"namespace": f"org-t{number}"})
        planning.store("invalid", {"state": "unheard-of"})
        planning.whole()
        created = USUAL | {"namespace": "org-new"}
        changed = created | {"modules": {"studio": {"hosts": ["lab.new.test"]}, "flow": {}}}
        return [calls_during(lambda s=spec: planning.change("new", s)) for spec in (created, changed, None)]

    work_among(2)  # fills the caches of Python's own libraries
    assert work_among(2) == work_among(100)


SHOP = {"modules": {"flow": {"hosts": ["shop.test"]}}}
INVALID = {"state": "unheard-of"}
LONG_STREAMS = {"modules": {"flow": {"maxStreamDuration": "2h"}}}
# What tenants a and b say. Tenant e is in the main file.
PAIRS = {
    "strangers": (USUAL, SHOP),
    "one host": (SHOP, SHOP),
    "a host that an invalid tenant claims": (SHOP | INVALID, SHOP),
    "a host that an unreadable tenant mentions": ("shop.test", SHOP),
    "a host that the loser of a contest claims": (SHOP | {"claimValue": "e"}, SHOP),
    "the other's own name": ({"modules": {"flow": {"hosts": ["b.example.com"]}}}, {}),
    "one namespace": ({"namespace": "b"}, {}),
    "the gateway's namespace": ({"namespace": "istio-system"}, {}),
    "one claim value": ({"claimValue": "b"}, {}),
    "the other's Secret": ({"tls": {"credentialName": "b-tls"}}, {}),
    "a Secret of its own": (SHOP | {"tls": {"hosts": {"shop.test": "shop-tls"}}}, {}),
    "one patch": (LONG_STREAMS, LONG_STREAMS),
    "a patch for a namespace": (USUAL | {"namespace": "apps"}, USUAL),
    "client certificates": ({"certificates": {"caFile": "ca.pem"}}, {}),
}


def all_that_is_wanted(plan):
    objects = {name: plan.objects_of(wish.tenant) for name, wish in plan.wishes.items()}
    return objects, plan.shared, plan.owners, plan.revisions, plan.invalid, plan.unknown


@pytest.mark.parametrize(("a", "b"), PAIRS.values(), ids=PAIRS)
def test_a_plan_for_one_change_equals_the_plan_for_all_tenants(tmp_path, a, b):
    path = configured(tmp_path, certManager={"issuer": "ca"})
    quick, thorough = Planning(path), Planning(path, always_whole=True)
    each_order = [("a", a), ("b", b), ("a", None), ("a", a), ("b", None), ("a", None)]
    last_good_and_namesake = [("b", b), ("b", INVALID), ("b", None), ("e", {}), ("e", None), ("e", None)]
    for name, spec in [("c", USUAL), ("d", USUAL), *each_order, *last_good_and_namesake]:
        ours, theirs = quick.change(name, spec), thorough.change(name, spec)
        assert all_that_is_wanted(ours) == all_that_is_wanted(theirs), (name, spec)
    assert quick.made_alone


@pytest.mark.parametrize("api", ["istio", "gatewayApi"])
@pytest.mark.parametrize("claim", [{"modules": {"flow": {"hosts": ["b.example.com"]}}}, "b.example.com"])
def test_a_tenant_is_applied_again_when_another_claims_its_home_host_or_lets_go(tmp_path, api, claim):
    planning = Planning(configured(tmp_path, api=api))
    planning.change("b", USUAL)
    for spec, home_hosts in ((claim, []), (None, ["b.example.com"])):
        plan = planning.change("a", spec)
        wish = plan.wishes["b"]
        assert plan.layout_of("b").home_hosts(wish.tenant) == home_hosts
        assert "b" in plan.changed
        assert wish.keys == set(map(key_of, plan.objects_of(wish.tenant)))
