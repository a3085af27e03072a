"""Checks that each tenant can be served, and that its modules have somewhere to go."""

from collections.abc import AsyncIterator

from extauthz.clients.kubernetes.api import SECRETS
from extauthz.clients.kubernetes.mirror import conditions_of
from extauthz.config.compiling.secrets import secrets_of
from extauthz.deploy.istio.warnings import gateway_warnings
from extauthz.deploy.layout import modules_of, tenants_namespace
from extauthz.doctor.cluster import Cluster
from extauthz.doctor.expected import Expected
from extauthz.doctor.findings import Finding, error, title, warning


async def check_tenants(cluster: Cluster, expected: Expected) -> AsyncIterator[Finding]:
    layout = expected.layout
    unplaced = (problem for problems in layout.problems.values() for problem in problems)
    for problem in (*expected.snapshot.problems, *unplaced):
        level = error if problem.needs_repair else warning
        yield level(str(problem).replace("warning: ", "", 1), "Correct that key.")
    for message in gateway_warnings(layout):
        what, _, fix = message.rpartition(". ")
        yield warning(what or message, f"{fix}.")
    if not (namespace := tenants_namespace(layout.settings)):
        return
    listed = await cluster.list_if_installed("extauthz.dev/v1", "Tenant", namespace)
    if listed is None:
        fix = "Install the chart, or apply `extauthz render crd`."
        yield error("the CRD tenants.extauthz.dev is not installed", fix)
    # The service can see more than this process, such as a file that only its pods have.
    for each in listed or ():
        for condition in conditions_of(each):
            if condition["status"] == "False" and each["metadata"]["name"] in expected.snapshot.tenants:
                said = condition.get("message") or condition.get("reason")
                yield error(
                    f"{title(each)} is not {condition['type']}: {said}", "Mend what its status names."
                )


async def check_secrets(cluster: Cluster, expected: Expected) -> AsyncIterator[Finding]:
    namespace = tenants_namespace(expected.layout.settings)
    references = [
        (tenant, secret.secret_key_ref)
        for tenant in expected.layout.tenants
        for _, secret in secrets_of(tenant.spec)
        if not isinstance(secret, str) and secret.secret_key_ref
    ]
    if not namespace or not references:
        return
    secrets = await cluster.list_all("v1", "Secret", namespace, **SECRETS.selector)
    data = {each["metadata"]["name"]: each.get("data") or {} for each in secrets}
    for tenant, wanted in references:
        if not data.get(wanted.name, {}).get(wanted.key):
            message = f"tenant {tenant.id} needs the key {wanted.key} in the Secret {namespace}/{wanted.name}"
            yield error(message, "Create the Secret, or add the key.")


async def check_services(cluster: Cluster, expected: Expected) -> AsyncIterator[Finding]:
    layout = expected.layout
    services = {
        layout.host_of(each["metadata"]["name"], each["metadata"]["namespace"]): each
        for each in await cluster.list_all("v1", "Service")
    }
    install = "Install the chart, or correct gateway.service and listen."
    needs = [("extauthz", layout.service_host, port, install) for port in (layout.grpc_port, layout.web_port)]
    for tenant in layout.tenants:
        for name, module in modules_of(tenant):
            # Users' instances come and go, and only a public path goes to the module's own Service.
            if not module.per_user or module.public_paths:
                host = layout.host_of(module.upstream.service or name, tenant.namespace)
                fix = "Deploy the application, or correct the module's upstream."
                needs.append((f"module {name} of tenant {tenant.id}", host, module.upstream.port, fix))
    for who, host, port, fix in needs:
        if service := services.get(host):
            ports = [each["port"] for each in service["spec"].get("ports", ())]
            if port not in ports:
                yield error(f"{who} needs port {port}, but {title(service)} has {ports}", fix)
        elif host.endswith(f".svc.{layout.gateway.cluster_domain}"):
            yield error(f"{who} has no Service: {host} does not exist", fix)
