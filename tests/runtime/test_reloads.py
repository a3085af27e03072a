"""Real processes and a real Redis: what a process serves does not depend on when it started."""

import json
import os
import signal

import pytest

from tests.config.conftest import tenant_resource
from tests.support.browser import Browser
from tests.support.processes import wait_until
from tests.support.real.redis import Redis
from tests.support.stack import Stack, two_tenants


def write(stack, name, **spec):
    spec = {"oidc": {"clientId": name, "clientSecret": "hush-hush"}} | spec
    (draft := stack.folder / "draft").write_text(json.dumps(tenant_resource(name, **spec)))
    draft.replace(stack.folder / f"tenants/{name}.yaml")


def answers(stack, name):
    """Each fetch is a new connection, so that both workers get some."""
    return {Browser().fetch(stack.url(f"lab.{name}")).reason for _ in range(30)}


def after_reloads(stack, change):
    before = len(stack.logs(event="reload"))
    change()
    wait_until(lambda: len(stack.logs(event="reload")) >= before + 2, "both workers to reload")
    return stack.logs(event="reload")[-1]


@pytest.fixture(scope="module")
def stack(tmp_path_factory, running_provider):
    folder = tmp_path_factory.mktemp("r")
    (folder / "tenants").mkdir()
    env = {"TMPDIR": str(folder), "EXTAUTHZ_DRAIN_SECONDS": "0"}
    with Redis(folder) as redis:
        sources = [{"directory": "tenants"}]
        config = two_tenants(running_provider.issuer, store={"url": redis.url}, tenantSources=sources)
        with Stack(folder, config, workers=2, env=env) as stack:
            wait_until(lambda: len(stack.logs(event="serving")) == 2, "both workers")
            yield stack


def test_a_worker_that_is_replaced_while_a_tenant_file_is_invalid_agrees(stack):
    assert after_reloads(stack, lambda: write(stack, "kiwi"))["added"] == "kiwi"
    assert answers(stack, "kiwi") == {"login_required"}
    line = after_reloads(stack, lambda: write(stack, "kiwi", state="suspended", quotta={}))
    assert (line["result"], line["changed"], "added" in line) == ("invalid", "kiwi", False)

    # In the end no process is left that has seen the good version.
    for count, worker in enumerate(stack.logs(event="serving"), 3):
        os.kill(worker["pid"], signal.SIGKILL)
        wait_until(lambda n=count: len(stack.logs(event="serving")) == n, "a new worker", seconds=60)
        assert answers(stack, "kiwi") == {"tenant_suspended"}

    assert after_reloads(stack, (stack.folder / "tenants/kiwi.yaml").unlink)["removed"] == "kiwi"
    assert answers(stack, "kiwi") == {"unknown_host"}


def test_a_reload_names_a_bounded_number_of_tenants(stack):
    more = {f"t{n:02}": {} for n in range(25)}
    stack.reconfigure(tenants=more)
    line = next(each for each in stack.logs(event="reload") if "t00" in each.get("added", ""))
    assert line["added"].endswith("t19 and 5 more")
    assert "changed" not in line
