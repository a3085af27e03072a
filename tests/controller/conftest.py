import pytest
import yaml

from tests.controller.rig import (
    ACCOUNT,
    NAMESPACE,
    Installation,
    install_chart,
    start_controller,
)
from tests.deploy.crds import install_crds
from tests.deploy.manifests import EXAMPLE
from tests.support.api_front import ApiFront
from tests.support.real.kubernetes import Cluster

CONFIG = yaml.safe_load((EXAMPLE / "extauthz.yaml").read_text())
OPTIONS = {"publishFrom": "shared", "certManager": {"issuer": "letsencrypt"}}


@pytest.fixture(scope="module")
def gateway_options():
    return {}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, gateway_options):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        install_crds(cluster)
        strictest = {"pod-security.kubernetes.io/warn": "restricted"}
        for name in ("istio-system", NAMESPACE, "shared"):
            cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": strictest}})
        cluster.config = CONFIG | {"gateway": CONFIG["gateway"] | gateway_options}
        options = ["--set=controller.deleteNamespaces=true"] if gateway_options else []
        assert "PodSecurity" not in install_chart(cluster, cluster.config, *options).stderr
        yield cluster


@pytest.fixture(scope="module")
def front(cluster):
    with ApiFront(cluster) as front:
        yield front


@pytest.fixture(scope="module")
def site(cluster, front):
    return Installation(cluster, cluster.folder, cluster.config, front.kubeconfig_for(NAMESPACE, ACCOUNT))


@pytest.fixture(scope="module")
def controller(site):
    with start_controller(site.path) as process:
        yield process
