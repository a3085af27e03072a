"""`render apiserver`: the files and flags that make an API server ask this service."""

from pathlib import PurePosixPath

from extauthz.config.schema.fields import split_address
from extauthz.config.schema.kubernetes_auth import PREFIX, KubernetesAuth
from extauthz.deploy.manifests import Object
from extauthz.deploy.yaml_text import to_yaml
from extauthz.reviews.routes import ACCESS_REVIEW, TOKEN_REVIEW
from extauthz.reviews.users import TENANT_KEY

_AUTHORIZATION, _TOKENS, _ACCESS = "authorization.yaml", "tokenreview.yaml", "subjectaccessreview.yaml"


def default_url(settings: KubernetesAuth) -> str | None:
    """None if the listener's address does not say how an API server reaches it."""
    host, port = split_address(settings.listen)
    if host in ("0.0.0.0", "::"):
        return None
    return f"{'https' if settings.cert_file else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"


def apiserver_flags(folder: PurePosixPath) -> list[str]:
    return [
        f"--authorization-config={folder / _AUTHORIZATION}",
        f"--authentication-token-webhook-config-file={folder / _TOKENS}",
        "--authentication-token-webhook-version=v1",
        # The API server remembers every good token for 10 s anyway, and this time would be added to that.
        "--authentication-token-webhook-cache-ttl=0s",
    ]


def apiserver_files(
    settings: KubernetesAuth, url: str, folder: PurePosixPath, server_name: str
) -> dict[str, str]:
    """By name. `folder` is where the API server finds them, and `server_name` is in `certFile`."""
    documents = {
        _AUTHORIZATION: _authorization(folder),
        _TOKENS: _kubeconfig(settings, url + TOKEN_REVIEW, folder, server_name),
        _ACCESS: _kubeconfig(settings, url + ACCESS_REVIEW, folder, server_name),
    }
    return {name: to_yaml([document]) for name, document in documents.items()}


def _authorization(folder: PurePosixPath) -> Object:
    webhook = {
        "timeout": "3s",
        "authorizedTTL": "10s",
        "unauthorizedTTL": "10s",
        "subjectAccessReviewVersion": "v1",
        "matchConditionSubjectAccessReviewVersion": "v1",
        # In an outage a tenant's user is refused, and does not go on to RBAC. Nobody else is asked about.
        "failurePolicy": "Deny",
        "matchConditions": [
            {"expression": f"request.user.startsWith('{PREFIX}') || '{TENANT_KEY}' in request.extra"}
        ],
        "connectionInfo": {"type": "KubeConfigFile", "kubeConfigFile": str(folder / _ACCESS)},
    }
    return {
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "AuthorizationConfiguration",
        "authorizers": [
            {"type": "Webhook", "name": "extauthz", "webhook": webhook},
            {"type": "Node", "name": "node"},
            {"type": "RBAC", "name": "rbac"},
        ],
    }


def _kubeconfig(settings: KubernetesAuth, url: str, folder: PurePosixPath, server_name: str) -> Object:
    cluster, user = {"server": url}, {}
    if settings.cert_file:
        cluster["certificate-authority"] = str(folder / "ca.crt")
    if settings.cert_file and server_name:
        cluster["tls-server-name"] = server_name
    if settings.client_ca_file:
        user = {"client-certificate": str(folder / "client.crt"), "client-key": str(folder / "client.key")}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "extauthz", "cluster": cluster}],
        "users": [{"name": "apiserver", "user": user}],
        "contexts": [{"name": "extauthz", "context": {"cluster": "extauthz", "user": "apiserver"}}],
        "current-context": "extauthz",
    }
