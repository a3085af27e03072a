"""kubectl against a real API server, which is started with what `render apiserver` gives."""

import re
import shutil
import ssl
import sys
import time
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest
import yaml

from tests.home.helpers import order_token
from tests.reviews.conftest import PAGE, abac, documented
from tests.support.authority import Pair
from tests.support.browser import Browser
from tests.support.callers import EVERY_MEMBER, run
from tests.support.processes import Process, free_port, wait_until
from tests.support.real.keystone import PASSWORD, SERVICE_USER
from tests.support.real.kubernetes import Cluster
from tests.support.real.redis import Redis
from tests.support.stack import Stack, two_tenants

CONFINED = "are confined to what is inside the namespace tenanta"
REMEMBERED_SECONDS = int(re.search(r"remembers an answer for (\d+) s", PAGE)[1])


def issue_certificates(folder):
    authority = Pair.root(folder, "reviews")
    server = authority.issue("/CN=reviews", extensions="subjectAltName=DNS:extauthz-reviews")
    client = authority.issue("/CN=apiserver", extensions="extendedKeyUsage=clientAuth")
    for source, name in (
        (authority.certificate, "ca.crt"),
        (client.certificate, "client.crt"),
        (client.key, "client.key"),
    ):
        shutil.copy(source, folder / name)
    return {"certFile": server.certificate.name, "keyFile": server.key.name, "clientCaFile": "ca.crt"}


@pytest.fixture(scope="module")
def world(tmp_path_factory, seeded_keystone, running_provider):
    folder, keystone = tmp_path_factory.mktemp("reviews"), seeded_keystone
    if keystone.process is None:
        keystone.start()
    (folder / "abac.jsonl").write_text("")
    reviews = {"listen": f"127.0.0.1:{free_port()}", "abacFile": "abac.jsonl", **issue_certificates(folder)}
    auth = {"username": SERVICE_USER, "password": PASSWORD}
    enabled = {"modules": {"kubernetes": EVERY_MEMBER | {"keystoneProject": "datalab"}}}
    with ExitStack() as exits:
        config = two_tenants(
            running_provider.issuer,
            kubernetesAuth=reviews,
            store={"url": exits.enter_context(Redis(folder / "redis")).url},
            defaults={
                "keystone": {"url": keystone.url, "auth": auth, "userClaim": "name"},
                "personalTokens": {},
            },
            tenants={"tenantA": enabled | {"owners": ["group:extauthz:tenantA:member"]}, "tenantB": enabled},
        )
        stack = exits.enter_context(Stack(folder, config))
        options = "--server-name", "extauthz-reviews", "--folder", folder, "--write", folder
        flags = run("render", "apiserver", "--config", stack.service.path, *options).stdout.split()
        cluster = exits.enter_context(Cluster(folder / "cluster", flags))
        cluster.apply(run("render", "kubernetes", "--config", stack.service.path).stdout)
        token = keystone.token("alice", "tenantA", project="datalab")
        alice = cluster.write_kubeconfig("alice", {"token": token})
        yield SimpleNamespace(
            folder=folder, stack=stack, cluster=cluster, alice=alice, listen=reviews["listen"]
        )


def says(world, kubeconfig, command):
    done = world.cluster.kubectl(*command.split(), kubeconfig=kubeconfig, check=False)
    return done.stdout + done.stderr


def test_a_keystone_token_is_confined_whatever_rbac_says(world):
    alice = world.alice
    wait_until(
        lambda: "No resources found" in says(world, alice, "get pods -n tenanta"), "the owners' binding"
    )
    me = says(world, alice, "auth whoami")
    assert "extauthz:tenanta:keystone/alice" in me
    assert "[extauthz:tenanta extauthz:tenanta:member extauthz:tenanta:reader system:authenticated]" in me

    binding = "create clusterrolebinding too-wide --clusterrole=cluster-admin --group=extauthz:tenanta"
    world.cluster.kubectl(*binding.split())
    wait_until(
        lambda: says(world, alice, "auth can-i bind roles -n tenanta").endswith("yes\n"), "the binding"
    )
    for command in (
        "get pods -n tenantb",
        "get pods -A",
        "get --raw /metrics",
        "label namespace tenanta istio-injection=disabled --overwrite",
        "get --raw /api/v1/nodes --as admin --as-group system:masters",
        "get --raw /api/v1/nodes --as system:serviceaccount:tenanta:flux",
    ):
        assert CONFINED in says(world, alice, command), command
    assert CONFINED in says(
        world, None, "get pods -n tenantb --as extauthz:tenanta:x --as-group extauthz:tenanta"
    )

    line = {
        "tenant": "tenantA",
        "group": "reader",
        "namespace": "tenantb",
        "resource": "pods",
        "readonly": True,
    }
    (world.folder / "abac.jsonl").write_text(abac(line))
    wait_until(lambda: "No resources found" in says(world, alice, "get pods -n tenantb"), "the ABAC line")
    assert CONFINED in says(world, alice, "delete pod any -n tenantb")


def test_a_personal_token_works_as_a_credential_plugin_until_its_owner_is_blocked(world, tmp_path):
    stack, url = world.stack, world.stack.url("kubernetes.tenanta")
    env = {"XDG_CONFIG_HOME": str(tmp_path)}
    command = [sys.executable, "-m", "extauthz", "login", url, "--no-browser"]
    with Process(command, tmp_path / "login.log", env) as terminal:
        terminal.wait_until(lambda: "Waiting" in terminal.output(), "the code")
        code = re.search(r"[A-Z]{4}-[A-Z]{4}", terminal.output())[0]
        order_token(stack, Browser("alice"), ["kubernetes"], code=code, mine="on")
        wait_until(lambda: "To print it" in terminal.output(), "the terminal's sign-in")
    user = yaml.safe_load(documented("yaml")[1].replace("https://kubernetes.acme.example.com", url))["users"][
        0
    ]["user"]
    user["exec"] |= {
        "command": sys.executable,
        "args": ["-m", "extauthz", *user["exec"]["args"]],
        "env": [{"name": name, "value": value} for name, value in env.items()],
    }
    plugin = world.cluster.write_kubeconfig("plugin", user)
    wait_until(lambda: "No resources found" in says(world, plugin, "get pods -n tenanta"), "her pods")
    refusal = says(world, plugin, "get secrets -n tenantb")
    assert CONFINED in refusal
    assert '"extauthz:tenanta:alice"' in refusal

    token = {"authorization": f"Bearer {run('token', url, env=env).stdout.strip()}"}
    assert world.cluster.api.get("/api/v1/namespaces/tenanta/pods", headers=token).status_code == 200
    assert (
        stack.cli("users", "block", "--tenant", "tenantA", "--user", "alice", "--reason", "left").returncode
        == 0
    )
    wait_until(lambda: Browser().fetch(url, headers=token).reason, "the block to reach the service")
    blocked_at = time.monotonic()

    def is_refused():
        # A slow machine delays the answer, but a request that starts this late must never pass.
        is_late = time.monotonic() > blocked_at + REMEMBERED_SECONDS + 1
        status = world.cluster.api.get("/api/v1/namespaces/tenanta/pods", headers=token).status_code
        assert status == 401 or not is_late
        return status == 401

    wait_until(is_refused, "the API server to forget the token")


def test_only_the_api_server_can_ask(world):
    def ask(*client):
        context = ssl.create_default_context(cafile=world.folder / "ca.crt")
        context.check_hostname = False
        if client:
            context.load_cert_chain(*client)
        url = f"https://{world.listen}/tokenreview"
        return httpx.post(url, json={"spec": {"token": "junk"}}, verify=context, trust_env=False, timeout=60)

    assert not ask(world.folder / "client.crt", world.folder / "client.key").json()["status"]["authenticated"]
    stranger = Pair.root(world.folder, "other").issue(
        "/CN=apiserver", extensions="extendedKeyUsage=clientAuth"
    )
    for client in ((), (stranger.certificate, stranger.key)):
        with pytest.raises(httpx.TransportError):
            ask(*client)


def test_an_outage_refuses_tenants_users_and_nobody_else(world):
    for subject in ("--user=extauthz:tenanta:y", "--user=operator", "--serviceaccount=tenanta:flux"):
        name = subject.partition("=")[0].strip("-") + str(len(subject))
        world.cluster.kubectl("create", "clusterrolebinding", name, "--clusterrole=cluster-admin", subject)
    account = world.cluster.kubeconfig_for("tenanta", "flux")
    world.stack.service.close()
    listing = "get --raw /api/v1/namespaces/tenantb/pods"
    wait_until(lambda: "PodList" in says(world, account, listing), "the binding")
    assert "PodList" in says(world, None, f"{listing} --as operator")
    assert "connection refused" in says(world, None, f"{listing} --as extauthz:tenanta:y")
