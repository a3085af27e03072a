"""The commands as an operator runs them, with real Envoy, Redis and two replicas."""

import csv
import json
import re
import shlex
from pathlib import Path

import pytest
import yaml

from extauthz.config.compiling.inheritance import merge
from tests.sessions.users import ALLOWED, FLOW, LAB, ask_both, sign_in
from tests.support.browser import Browser
from tests.support.processes import wait_until
from tests.support.real.redis import Redis
from tests.support.stack import Stack, account, two_tenants

ODD = "=cmd|\x1b[2J"


@pytest.fixture(scope="module")
def running(tmp_path_factory, running_provider):
    folder = tmp_path_factory.mktemp("admin")
    with (
        Redis(folder) as redis,
        Stack(folder, two_tenants(running_provider.issuer, store={"url": redis.url}), replicas=2) as stack,
    ):
        stack.redis = redis
        yield stack


@pytest.fixture
def stack(running, provider):
    return running


@pytest.fixture
def run(stack, command):
    return lambda line, *more: command(stack.replicas[0].path, *shlex.split(line), *more)


def changed(stack, tmp_path, change):
    config = change(yaml.safe_load(stack.replicas[0].path.read_text()))
    (path := tmp_path / "changed.json").write_text(json.dumps(config))
    return path


def test_the_manuals_examples_run(stack, run):
    alice, carol = sign_in(stack, "alice"), sign_in(stack, "carol", FLOW)
    assert carol.open(stack.url(LAB)).reason == "missing_permission"
    sign_in(stack, "bob", "datalab.tenantb")
    wait_until(lambda: "alice@a.test" in run("report access --tenant tenanta").stdout, "the record")
    manual = (Path(__file__).parents[2] / "docs/people/administration.md").read_text()
    seen = []
    for line in re.findall(r"^extauthz (?!impact)(.*)", manual, re.MULTILINE):
        for written, ours in (
            ("https://datalab.acme.example.com/", stack.url(LAB)),
            ("acme.example", "a.test"),
            ("acme", "tenantA"),
            ("globex", "tenantB"),
        ):
            line = line.replace(written, ours)
        done = run(line)
        assert done.exit_code == 0, done.output
        seen.append(done.stdout)
        if line.startswith("grants add") and "carol" in line:
            wait_until(lambda: ask_both(stack, carol) == ALLOWED, "the grant", 10)
            assert "quarterly close" in run("explain --user carol", stack.url(LAB)).stdout
        elif line.startswith("users block"):
            assert alice.open(stack.url(LAB)).reason == "user_blocked"
            assert (
                json.loads(run("explain --json --user alice", stack.url(LAB)).stdout)["reason"]
                == "user_blocked"
            )
    assert ask_both(stack, carol) == ["missing_permission"] * 2
    guest = Browser("bob").open(stack.url(LAB, "/.extauthz/login?tenant=tenantb&rd=/"))
    assert guest.seen["x-user-id"] == "tenantb:bob"
    assert re.search(r"user_blocked +operator/\S+ +alice +- +left the company", "".join(seen))
    assert '"tenantb:bob","","datalab","yes","grant","joint project"' in "".join(seen)


def test_users_text_stays_text(stack, provider, run):
    provider.users["odd"] = account("odd") | {"name": ODD}
    assert Browser("odd").open(stack.url(LAB)).status == 200
    assert (
        "\x1b" not in run("grants add --tenant tenanta --module datalab --user", ODD, "--reason", ODD).output
    )
    for line in ("report access", "audit", "grants list"):
        assert "=cmd|\\x1b[2J" in run(f"{line} --tenant tenanta").stdout
    for line in ("report access", "audit"):
        rows = csv.reader(run(f"{line} --tenant tenanta --csv").stdout.splitlines())
        assert {cell for row in rows for cell in row if "cmd" in cell} == {"'=cmd|\\x1b[2J"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("users block --tenant tenanta --user nobody", "Nobody has signed in"),
        ("grants remove --tenant tenanta --user nobody", "no such grant"),
        ("grants add --tenant tenanta --user alice --module datalab --reason x --for soon", "--for"),
        ("audit --tenant nowhere", "no tenant nowhere"),
        ("report usage --tenant tenanta --json --csv", "either"),
        ("tenant purge tenantB --yes", "still configured"),
        ("tenant purge gone", "add --yes"),
        ("tenant purge * --yes", "letters, digits"),
    ],
)
def test_a_mistake_is_named(run, line, message):
    done = run(line)
    assert (done.exit_code != 0, message in done.stderr) == (True, True), done.output


def test_impact_says_who_gains_and_loses(stack, provider, run, command, tmp_path):
    provider.users["dora"] = account("dora", permissions=["dataflow"], groups=["ml"])
    sign_in(stack, "dora", FLOW)

    def impact(rules, *more):
        path = changed(stack, tmp_path, lambda config: merge(config, {"tenants": {"tenantA": rules}}))
        done = command(path, "impact", "--against", str(stack.replicas[0].path), "--json", *more)
        return done.exit_code, [
            (each["user"], each["change"], each["module"]) for each in json.loads(done.stdout)
        ]

    assert impact({}) == (0, [])
    assert impact({"allow": [{"groups": ["ml"]}]}) == (0, [("dora", "gains", "datalab")])
    assert impact({"deny": [{"groups": ["ml"]}]}) == (1, [("dora", "loses", "dataflow")])
    assert impact({"deny": [{"groups": ["ml"]}]}, "--tenant", "tenantB") == (0, [])


def test_a_purge_leaves_nothing_of_the_tenant_and_all_of_the_others(stack, run, command, tmp_path):
    alice = sign_in(stack, "alice")
    sign_in(stack, "bob", "datalab.tenantb")
    run("grants add --tenant tenanta --user bob --from-tenant tenantb --module dataflow --reason x")
    wait_until(lambda: "datalab" in run("report usage --tenant tenantb").stdout, "the background writes")
    path = changed(
        stack, tmp_path, lambda config: config | {"tenants": {"tenantA": config["tenants"]["tenantA"]}}
    )
    assert stack.redis.command("KEYS", "*tenantb*")
    assert command(path, "tenant", "purge", "tenantB", "--yes").exit_code == 0
    assert stack.redis.command("KEYS", "*tenantb*") == []
    assert "tenantb" not in run("grants list --tenant tenanta").stdout
    assert ask_both(stack, alice) == ALLOWED
