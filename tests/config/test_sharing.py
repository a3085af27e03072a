"""A reload that compiles every tenant again keeps what has not changed, and nothing that has."""

import json

import pytest

from extauthz.config.sources.loading import Loader
from tests.support.stack import two_tenants

DENY = {"tenantA": {"deny": [{"paths": ["/admin/*"]}]}}


def before_and_after(tmp_path, **change):
    loader = Loader(path := tmp_path / "config.json", with_secrets=True)
    for overrides in ({}, change):
        path.write_text(json.dumps(two_tenants("https://id.test", tenants=DENY, **overrides)))
        yield loader.load().tenants["tenanta"]


def test_unchanged_parts_exist_once(tmp_path):
    old, new = before_and_after(tmp_path, defaults={"quota": {"users": 7}})
    assert new.spec.quota.users == 7
    assert new.rules is old.rules and new.spec.oidc is old.spec.oidc
    assert new.sites is old.sites


def test_inherited_changes_apply(tmp_path):
    defaults = {"oidc": {"issuer": "https://other.test"}}
    _, new = before_and_after(tmp_path, defaults=defaults, appPort=8443)
    assert new.spec.oidc.issuer == "https://other.test"
    assert new.sites[0].rules is new.rules and new.sites[0].origin.endswith(":8443")


def test_tenants_that_are_packed_as_they_are_read_keep_anchors_and_merges(tmp_path):
    settings = two_tenants("https://id.test")
    del settings["tenants"]
    lines = [f"{key}: {json.dumps(value)}" for key, value in settings.items()]
    lines.append("tenants: {a: &usual {title: A}, b: *usual, c: {<<: *usual}, <<: {d: {title: D}}, e: null}")
    (path := tmp_path / "config.yaml").write_text("\n".join(lines))
    tenants = Loader(path, with_secrets=True).load().tenants
    assert [tenants[name].title for name in "abcde"] == ["A", "A", "A", "D", "e"]


@pytest.mark.parametrize(
    "change",
    [
        {"domain": "other.test"},
        {"authUrl": "https://auth.example.test"},
        {"removeHeaders": ["x-internal"]},
        {"modules": {"datalab": {"permission": "other"}}},
    ],
)
def test_sites_follow_each_setting_that_goes_into_them(tmp_path, change):
    old, new = before_and_after(tmp_path, **change)
    assert new.sites is not old.sites


def test_tenants_share_only_the_exemptions_that_are_equal(tmp_path):
    groups = {"a": "admins", "b": "admins", "c": "staff"}
    tenants = {
        name: {"deny": [{"paths": ["/x"], "unless": {"groups": [group]}}]} for name, group in groups.items()
    }
    (path := tmp_path / "config.json").write_text(json.dumps(two_tenants("https://id.test", tenants=tenants)))
    loaded = Loader(path, with_secrets=True).load().tenants
    a, b, c = (loaded[name].spec.deny[0].unless for name in groups)
    assert (a is b, a.groups, c.groups) == (True, ("admins",), ("staff",))


@pytest.mark.parametrize(
    "change",
    [
        {"defaults": {"quota": {"users": 7}}},
        {"defaults": {"claims": {"user": "email"}, "oidc": {"scopes": ["openid", "email"]}}},
        {"modules": {"datalab": {"publicPaths": ["/open"], "headers": {"x-team": "{tenant}"}}}},
        {"appPort": 8443, "removeHeaders": ["x-internal"]},
    ],
)
def test_a_reload_and_its_undoing_give_what_a_new_process_would(tmp_path, change):
    def described(snapshot):
        return [
            (
                tenant.spec.model_dump(),
                dict(tenant.secrets),
                [(site.host, site.origin, site.tenant, site.rules is tenant.rules) for site in tenant.sites],
                [(site.module.permission, len(site.module.public)) for site in tenant.sites],
                [(rule.label, rule.unless and rule.unless.label) for rule in tenant.rules.deny],
            )
            for tenant in snapshot.tenants.values()
        ]

    deny = {"deny": [{"paths": ["/x"], "unless": {"groups": ["admins"]}}]}
    loader = Loader(path := tmp_path / "config.json", with_secrets=True)
    for overrides in ({}, change, {}):
        config = two_tenants("https://id.test", tenants={"tenantA": deny, "tenantB": deny}, **overrides)
        path.write_text(json.dumps(config))
        assert described(loader.load()) == described(Loader(path, with_secrets=True).load())
