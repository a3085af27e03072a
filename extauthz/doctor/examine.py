"""Runs every check."""

from pathlib import Path

from extauthz.clients.kubernetes.api import explained, new_client
from extauthz.config.sources.loading import Loader
from extauthz.deploy.layout import tenants_namespace
from extauthz.doctor import bypasses, certificates, gateway, mesh, objects, tenants
from extauthz.doctor.cluster import Cluster, Unreadable
from extauthz.doctor.expected import expect
from extauthz.doctor.findings import Finding

CHECKS = {
    "tenants": tenants.check_tenants,
    "secrets": tenants.check_secrets,
    "provider": mesh.check_provider,
    "cni": mesh.check_cni,
    "gateway": gateway.check_gateway,
    "clashes": gateway.check_clashes,
    "certificates": certificates.check_certificates,
    "objects": objects.check_objects,
    "services": tenants.check_services,
    "bypasses": bypasses.check_bypasses,
}
# These look at each tenant in turn, so they prove nothing while the tenants are not known.
_NEED_TENANTS = ("secrets", "clashes", "certificates", "objects", "services", "bypasses")


async def examine(config: Path, istio_namespace: str) -> dict[str, list[Finding]]:
    """Each check's findings, by its name. Raises `KubernetesError` if the cluster cannot be reached."""
    settings = Loader(config, with_secrets=False).load().settings
    kubeconfig = settings.cluster.kubeconfig_in(config.parent) if settings.cluster else None
    report = {}
    async with new_client(kubeconfig) as client:
        with explained(client):
            cluster = Cluster(client)
            expected = await expect(cluster, config, tenants_namespace(settings), istio_namespace)
            for name, check in CHECKS.items():
                findings = []
                if name in _NEED_TENANTS and not expected.knows_all_tenants:
                    fix = "Mend what the check `tenants` reports."
                    findings.append(Finding("unchecked", "the cluster's Tenants could not be read", fix))
                try:
                    async for finding in check(cluster, expected):
                        findings.append(finding)
                except Unreadable as problem:
                    findings.append(problem.finding)
                report[name] = list(dict.fromkeys(findings))
    return report
