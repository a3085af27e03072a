"""JupyterHub's chart with our values, installed by a tenant's owner. `make test-jupyterhub` runs this file.

No package registry that CI uses serves the chart, so $JUPYTERHUB_CHART names its folder. Kubernetes' own
controllers make the pods, and the real KubeSpawner makes the user's. None starts, since there is no node.
"""

import base64
import json
import os
import sys
from pathlib import Path

import pytest
import yaml

from tests.deploy.chart.helm import helm
from tests.deploy.kubernetes.rig import SIDECAR, attempt, controller_manager
from tests.deploy.manifests import EXAMPLE, example, parsed
from tests.support.processes import Process, wait_until
from tests.support.real.kubernetes import Cluster
from tests.support.tools import ROOT

CHART = Path(os.environ["JUPYTERHUB_CHART"])
VALUES = ROOT / "istio" / "jupyterhub" / "values.yaml"
CORE = "/api/v1/namespaces/tenanta"
KUBESPAWNER = ["--with=jupyterhub-kubespawner==7.1.0", "--with=jupyterhub==5.5.0", "--with=pycurl"]


def install(cluster, *options):
    owner = cluster.write_kubeconfig("owner", {"token": cluster.admin_token, "as": "alice@acme.test"})
    return helm(cluster.folder, "install", "jupyterhub", CHART, "-n", "tenanta", *options, kubeconfig=owner)


def pods(cluster):
    return {
        each["metadata"]["labels"]["component"]: each
        for each in cluster.request("GET", f"{CORE}/pods")["items"]
    }


def spawn(cluster):
    secret = cluster.request("GET", f"{CORE}/secrets/hub")["data"]
    mounted = cluster.request("GET", f"{CORE}/configmaps/hub")["data"]
    mounted |= {key: base64.b64decode(value).decode() for key, value in secret.items()}
    (file := cluster.folder / "mounted.json").write_text(json.dumps(mounted))
    env = {
        "KUBECONFIG": str(cluster.kubeconfig_for("tenanta", "hub")),
        "KUBERNETES_SERVICE_HOST": "",  # if the tests run in a pod, its cluster must not be used
        "POD_NAMESPACE": "tenanta",
        "PROXY_API_SERVICE_PORT": "8001",
        "HUB_SERVICE_PORT": "8081",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    uv = [Path(sys.executable).with_name("uv"), "run", "--no-project", "--isolated", *KUBESPAWNER]
    command = [*uv, "python", Path(__file__).with_name("spawn.py"), CHART / "files" / "hub", file]
    with Process(command, cluster.folder / "spawn.log", env) as hub:
        hub.wait_until(
            lambda: cluster.api.get(f"{CORE}/services/jupyter-alice").is_success, "her Service", 150
        )


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster, controller_manager(cluster):
        cluster.apply(example("kubernetes"))
        quota = f"{CORE}/resourcequotas/extauthz"
        wait_until(lambda: cluster.request("GET", quota)["status"].get("used"), "the quota", 90)
        cluster.without_values = install(cluster, "--dry-run=server")
        installed = install(cluster, f"--values={VALUES}")
        assert (installed.returncode, installed.stderr) == (0, "")
        wait_until(lambda: pods(cluster).keys() == {"hub", "proxy"}, "the chart's pods", 60)
        spawn(cluster)
        yield cluster


def test_without_the_values_an_owner_cannot_install_the_chart(cluster):
    assert "forbidden" in cluster.without_values.stderr


def test_all_three_pods_pass_pod_security_and_the_quota_with_a_sidecar_too(cluster):
    assert pods(cluster).keys() == {"hub", "proxy", "singleuser-server"}
    for each in pods(cluster).values():
        each["spec"]["containers"].append(SIDECAR)
        reply = attempt(
            cluster, "admin", "POST", f"{CORE}/pods", {"metadata": {"name": "x"}, "spec": each["spec"]}
        )
        assert reply.is_success, reply.text


def test_only_the_hub_has_a_token_and_a_notebook_has_no_trusted_account(cluster):
    def mounts_a_token(spec):
        return any("kube-api-access" in volume["name"] for volume in spec.get("volumes", ()))

    assert {
        name: (each["spec"]["serviceAccountName"], mounts_a_token(each["spec"]))
        for name, each in pods(cluster).items()
    } == {"hub": ("hub", True), "proxy": ("hub", False), "singleuser-server": ("default", False)}


def test_the_guards_name_the_labels_and_ports_that_the_pods_have(cluster):
    upstream = yaml.safe_load((EXAMPLE / "extauthz.yaml").read_text())["modules"]["datalab"]["upstream"]
    for entry in upstream["internal"]:
        (pod,) = (
            each
            for each in pods(cluster).values()
            if entry["to"].items() <= each["metadata"]["labels"].items()
        )
        assert set(entry["ports"]) <= {
            port["containerPort"] for port in pod["spec"]["containers"][0]["ports"]
        }
    spec = cluster.request("GET", f"{CORE}/services/{upstream['service']}")["spec"]
    assert (spec["type"], spec["ports"][0]["port"]) == ("ClusterIP", 80)


def test_a_users_server_has_a_tcp_service_and_falls_under_the_metadata_policy(cluster):
    labels = pods(cluster)["singleuser-server"]["metadata"]["labels"]
    spec = cluster.request("GET", f"{CORE}/services/jupyter-alice")["spec"]
    assert spec["selector"].items() <= labels.items()
    assert [(port["name"], port["port"]) for port in spec["ports"]] == [("tcp-notebook", 8888)]
    policy = parsed(example("kubernetes")).one("NetworkPolicy", "extauthz-no-metadata", "tenanta")
    assert policy["spec"]["podSelector"]["matchLabels"].items() <= labels.items()
