"""What needs no cluster: mistakes in how the commands are started, and the manual's examples."""

import re
import socket
import subprocess
import sys

import pytest
import yaml

from extauthz.controller.kinds import key_of
from tests.deploy.manifests import extauthz, rendered, write_config
from tests.support.tools import ROOT

PAGE = (ROOT / "docs/operating/controller.md").read_text()
SOURCE = {"tenantSources": [{"kubernetes": {"namespace": "extauthz", "kubeconfig": "absent"}}]}


def run_controller(config, *options):
    command = [sys.executable, "-m", "extauthz", "controller", "--config", config, *options]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize(("settings", "words"), [({}, "add - kubernetes:"), (SOURCE, "absent not found")])
def test_a_controller_that_has_no_cluster_says_so(tmp_path, settings, words):
    done = run_controller(write_config(tmp_path, {}, **settings))
    assert done.returncode == 1 and words in done.stderr and "Traceback" not in done.stderr


def test_a_port_that_is_taken_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        done = run_controller(write_config(tmp_path, {}, **SOURCE), "--admin", address)
    assert done.returncode == 2 and f"cannot listen on {address}" in done.stderr


@pytest.mark.parametrize(
    ("settings", "options", "words"),
    [
        ({}, [], "needs a kubernetes entry"),
        (SOURCE, [], "absent not found"),
        (SOURCE, ["--tenants", ROOT / "istio"], "give one"),
    ],
)
def test_render_prints_nothing_if_it_cannot_read_the_cluster(tmp_path, settings, options, words):
    result = extauthz(
        "render", "istio", "--config", write_config(tmp_path, {}, **settings), "--cluster", *options
    )
    assert result.exit_code and result.stdout == "" and words in result.stderr


@pytest.mark.parametrize("api", ["istio", "gatewayApi"])
def test_with_the_manuals_settings_every_rendered_kind_is_known(tmp_path, api):
    fragments = [
        yaml.safe_load(each)["gateway"] for each in re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
    ]
    gateway = {"api": api} | {key: value for each in fragments for key, value in each.items()}
    tenants = {"a": {"modules": {"studio": {"perUser": {"routing": "header"}}}}}
    objects = [
        each
        for name in ("kubernetes", "istio")
        for each in rendered(tmp_path, name, tenants, gateway=gateway)
    ]
    assert {"Certificate", "Gateway", "Namespace"} <= {key_of(each).kind.name for each in objects}


def test_the_manual_lists_every_reason():
    source = "".join(path.read_text() for path in (ROOT / "extauthz" / "controller").glob("*.py"))
    reasons = {*re.findall(r'(?:Failure\(\s*|Outcome\(\w+, |_require_accepted\(.*, )"(\w+)"', source)}
    table = PAGE.partition("| Reason |")[2].partition("\n\n")[0]
    assert reasons == {
        name for row in table.splitlines() for name in re.findall(r"`(\w+)`", row[1:].partition("|")[0])
    }
