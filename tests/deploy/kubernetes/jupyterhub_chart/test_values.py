"""What can be said of istio/jupyterhub/values.yaml without the chart. `real_chart.py` has the rest."""

import re

import yaml

from extauthz.deploy.kubernetes.isolation import NO_METADATA_LABEL
from tests.deploy.manifests import EXAMPLE
from tests.support.tools import ROOT

VALUES = yaml.safe_load((ROOT / "istio" / "jupyterhub" / "values.yaml").read_text())
PAGE = (ROOT / "docs/applications/jupyterhub.md").read_text()
MODULE = yaml.safe_load((EXAMPLE / "extauthz.yaml").read_text())["modules"]["datalab"]


def test_the_authenticator_is_the_one_that_the_browser_tests_run():
    assert f"```python\n{VALUES['hub']['extraConfig']['extauthz-authenticator']}```" in PAGE


def test_the_documented_module_is_the_examples_and_trusts_only_the_proxys_account():
    documented = re.search(r"## The Helm chart.*?```yaml\n(.*?)```", PAGE, re.DOTALL)[1]
    assert yaml.safe_load(documented)["modules"]["datalab"] == MODULE
    trusted = {name for each in MODULE["upstream"]["internal"] for name in each.get("serviceAccounts", ())}
    assert trusted == {VALUES["proxy"]["chp"]["extraPodSpec"]["serviceAccountName"]}


def test_users_pods_have_the_label_that_closes_the_metadata_address():
    assert VALUES["singleuser"]["extraLabels"] == NO_METADATA_LABEL
