"""The configuration and its secret files change while requests flow through Envoy."""

import itertools
import json
import shutil
import signal

import pytest

from extauthz.config.compiling.inheritance import merge
from tests.sessions.replicas.traffic import Traffic
from tests.sessions.users import FLOW, LAB, NEW_KEY, ask, new_user, sign_in
from tests.support.browser import Browser
from tests.support.processes import wait_until
from tests.support.stack import CLIENTS, KEY, Stack, two_tenants


class Mount:
    """A folder as the kubelet keeps it: each file links into `..data`, and an update swaps that link."""

    def __init__(self, folder):
        self._folder, self._versions, self.files = folder, itertools.count(), {}

    def update(self, **files):
        self.files |= files
        data, version = self._folder / "..data", self._folder / f"..version-{next(self._versions)}"
        previous = data.resolve() if data.exists() else None
        version.mkdir()
        for name, text in self.files.items():
            (version / name).write_text(text)
        self._link(data, version.name)
        for name in self.files:
            if not (self._folder / name).is_symlink():
                self._link(self._folder / name, f"..data/{name}")
        if previous:
            shutil.rmtree(previous)

    def _link(self, path, target):
        (draft := self._folder / "..draft").symlink_to(target)
        draft.replace(path)


@pytest.fixture(scope="module")
def stack(tmp_path_factory, running_provider):
    folder = tmp_path_factory.mktemp("reload")
    mount = Mount(folder)
    mount.update(secret=CLIENTS["tenantA"], first=KEY, second=NEW_KEY)
    config = two_tenants(
        running_provider.issuer,
        keys=[{"file": "first"}, {"file": "second"}],
        tenants={"tenantA": {"oidc": {"clientSecret": {"file": "secret"}}}},
    )
    with Stack(folder, config) as stack:
        stack.mount, stack.written = mount, json.loads(stack.service.path.read_text())
        swap(stack)
        yield stack


def reloaded(stack, change):
    """The result of the reload that follows by itself."""
    before = len(stack.logs(event="reload"))
    change()
    return wait_until(lambda: stack.logs(event="reload")[before:], "a reload", seconds=10)[-1]["result"]


def swap(stack, text=None, files=None, **changes):
    main = {stack.service.path.name: text or json.dumps(merge(stack.written, changes), indent=1)}
    return reloaded(stack, lambda: stack.mount.update(**main, **files or {}))


def denying(user):
    return {"tenantA": {"deny": [{"users": [user]}]}}


def test_a_swap_applies_and_an_invalid_one_changes_nothing(stack, provider):
    target = sign_in(stack, new_user(provider))
    with Traffic(stack, provider) as traffic:
        assert swap(stack, tenants=denying(target.user)) == "ok"
        assert ask(stack, 0, target) == "denied_by_rule"

        # The second would also lift the rule, if a part of it were applied.
        for mistake in ({"text": "tenants: ["}, {"unknownKey": 1}):
            assert swap(stack, **mistake) == "invalid"
            assert ask(stack, 0, target) == "denied_by_rule"
        assert any("unknownKey" in line["problem"] for line in stack.logs(event="configuration"))
        assert stack.service.metric("extauthz_config_problems") == 1
        assert stack.service.is_ready()

        assert swap(stack) == "ok"
        assert (ask(stack, 0, target), stack.service.metric("extauthz_config_problems")) == ("allowed", 0)
        traffic.wait_until_steady()
    traffic.assert_only()


def test_secret_files_are_reloaded(stack, provider, monkeypatch):
    with Traffic(stack, provider) as traffic:
        monkeypatch.setitem(provider.clients, "tenantA", "rotated")
        assert Browser("alice").open(stack.url(LAB)).reason == "provider_unavailable"
        # In place, and with the main file untouched.
        assert reloaded(stack, lambda: (stack.folder / "secret").write_text("rotated\n")) == "ok"
        sign_in(stack, "alice")

        assert reloaded(stack, lambda: (stack.folder / "first").write_text("no key")) == "invalid"
        sign_in(stack, "alice")

        monkeypatch.undo()
        assert swap(stack, files={"first": NEW_KEY, "second": KEY}) == "ok"
        sign_in(stack, "alice")
        traffic.wait_until_steady()
    traffic.assert_only()


def test_sighup_reloads_as_often_as_it_is_sent(stack, provider):
    with Traffic(stack, provider) as traffic:
        for _ in range(10):
            assert reloaded(stack, lambda: stack.service.process.signal(signal.SIGHUP)) == "ok"
        traffic.wait_until_steady()
    traffic.assert_only()


def test_what_needs_a_restart_is_named_and_the_rest_applies(stack, provider):
    target = sign_in(stack, new_user(provider), FLOW)
    assert swap(stack, store={"cacheSize": 5, "timeout": "1s"}, tenants=denying(target.user)) == "ok"
    assert stack.logs(event="restart_needed")[-1]["keys"] == "store, store.cacheSize"
    assert ask(stack, 0, target, FLOW) == "denied_by_rule"
    assert swap(stack) == "ok"
