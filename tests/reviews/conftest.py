import json
import re

import pytest

from extauthz.policy.http.messages import Request
from tests.support.callers import EVERY_MEMBER
from tests.support.tools import ROOT

PAGE = (ROOT / "docs/applications/kubernetes-api.md").read_text()
TOKENS = """\
t-a,ci,1,"ops,system:masters",,tenantA
t-b,ci,2,,,tenantB
t-odd,a:b/c,3,,,tenantA
t-none,root,4,masters
"""


def documented(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


def abac(*specs):
    envelope = {"apiVersion": "abac.authorization.kubernetes.io/v1beta1", "kind": "Policy"}
    return "".join(json.dumps(envelope | {"spec": spec}) + "\n" for spec in specs)


class Reviewed:
    """Asks as an API server does."""

    def __init__(self, app, folder):
        self.app, self.folder = app, folder

    def post(self, path, body, method="POST"):
        request, app = Request("id", method, "", path, {}), self.app
        return app.run(app.instances[0].engine.reviews.handle(app.snapshot, request, body.encode()))

    def token(self, token):
        return json.loads(self.post("/tokenreview", json.dumps({"spec": {"token": token}})).body)["status"]

    def access(self, user, verb="get", **what):
        """`user` is a name, or what a token review has answered."""
        user = user if isinstance(user, dict) else {"username": user}
        kind = "nonResourceAttributes" if "path" in what else "resourceAttributes"
        spec = user | {"user": user["username"], kind: {"verb": verb, **what}}
        status = json.loads(self.post("/subjectaccessreview", json.dumps({"spec": spec})).body)["status"]
        return "denied" if status.get("denied") else "allowed" if status["allowed"] else "rbac"

    def write_abac(self, text):
        (self.folder / "abac.jsonl").write_text(text)
        self.app.reconfigure()


@pytest.fixture
def reviewed(start, tmp_path):
    (tmp_path / "tokens.csv").write_text(TOKENS)
    (tmp_path / "abac.jsonl").write_text("")
    enabled = {"modules": {"kubernetes": EVERY_MEMBER}}
    tenants = {"tenantA": enabled, "tenantB": enabled | {"namespace": "org-b"}}
    app = start(kubernetesAuth={"abacFile": "abac.jsonl"}, tokenFile="tokens.csv", tenants=tenants)
    return Reviewed(app, tmp_path)
