"""What `validate --online` tries: the store, then each provider and Keystone, then each client."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from extauthz.admin.stranded import stranded_ids
from extauthz.authenticators.bearer_jwt import issuer_of
from extauthz.clients.oidc.client_auth import read_private_key
from extauthz.clients.store.redis.diagnosis import Risk
from extauthz.config.problems import KeyPath, Problem
from extauthz.config.reading.documents import located
from extauthz.config.snapshot import Snapshot, Tenant
from extauthz.keystone.lookups import account_of, domain_of
from extauthz.policy.reasons import Refusal
from extauthz.providers.claims import client_of
from extauthz.providers.contract import Client, Finding
from extauthz.runtime.wiring import Ports

_AT_ONCE = 16
# A problem with one of these keys is the defaults' if the tenant has the defaults' value of all its fields.
_FIELDS_BEHIND = {
    ("oidc", "issuer"): ("issuer", "ca_file", "internal_url", "proxy"),
    ("oidc", "clientId"): ("issuer", "client_id"),
    ("oidc", "clientSecret"): ("issuer", "client_id", "client_secret"),
    ("oidc", "privateKey"): ("issuer", "private_key"),
    ("oidc", "scopes"): ("issuer", "scopes"),
    ("oidc", "signedOutUrl"): ("issuer", "client_id", "signed_out_url"),
    ("oidc",): ("issuer", "client_id"),
    ("keystone",): ("url", "ca_file", "auth", "domain"),
}

_Probe = tuple[Tenant, KeyPath, Callable[[], Awaitable[list[Finding] | None]]]


async def probe(config_path: Path, snapshot: Snapshot, ports: Ports) -> tuple[Snapshot, list[Problem]]:
    file = str(config_path)
    problems = []
    try:
        problems += [
            Problem(("store",), text, isinstance(text, Risk), file) for text in await ports.store.diagnose()
        ]
        for tenant in snapshot.tenants.values():
            for key, text in await stranded_ids(ports.store, snapshot.secrets.keys, tenant):
                problems.append(_placed(Problem(key, text, warning=True), tenant, snapshot, file))
    except Refusal as refusal:
        problems.append(Problem(("store", "url"), str(refusal), file=file))
    problems += await _try_tenants(file, snapshot, ports)
    return snapshot, [*snapshot.problems, *located(problems)]


async def _try_tenants(file: str, snapshot: Snapshot, ports: Ports) -> list[Problem]:
    limit, problems, failed = asyncio.Semaphore(_AT_ONCE), [], set[Hashable]()

    async def attempt(subject: Hashable, probe: _Probe) -> None:
        tenant, path, call = probe
        async with limit:
            try:
                findings = await call() or []
            except (Refusal, ValueError) as error:
                findings = [Finding("", str(error))]
                failed.add(subject)
        for each in findings:
            problem = Problem((*path, each.key) if each.key else path, each.message, each.warning)
            problems.append(_placed(problem, tenant, snapshot, file))

    await asyncio.gather(*(attempt(*each) for each in _servers(snapshot, ports).items()))
    # A client is tried only if its provider and its key work, so that one mistake is reported once.
    await asyncio.gather(
        *(
            attempt(client, (tenant, ("oidc",), partial(ports.providers.probe_client, client)))
            for client, tenant in _clients(snapshot)
            if failed.isdisjoint((client.issuer, client.private_key))
        )
    )
    return problems


def _clients(snapshot: Snapshot) -> Iterable[tuple[Client, Tenant]]:
    """A client that many tenants share comes once, with the first of them."""
    clients: dict[Client, Tenant] = {}
    for tenant in snapshot.tenants.values():
        if tenant.spec.oidc:
            clients.setdefault(client_of(snapshot, tenant), tenant)
    return clients.items()


def _servers(snapshot: Snapshot, ports: Ports) -> dict[Hashable, _Probe]:
    """What many tenants share is tried once."""
    probes: dict[Hashable, _Probe] = {}
    for client, tenant in _clients(snapshot):
        call = partial(ports.providers.probe, client.issuer)
        probes.setdefault(client.issuer, (tenant, ("oidc", "issuer"), call))
        if key := client.private_key:
            probes.setdefault(key, (tenant, ("oidc", "privateKey"), partial(_read_key, key)))
    for tenant in snapshot.tenants.values():
        for index, bearer in enumerate(tenant.spec.bearer):
            call = partial(ports.providers.probe, issuer := issuer_of(tenant, bearer))
            probes.setdefault(issuer, (tenant, ("bearer", index, "issuer"), call))
        if account := account_of(tenant):
            probes[tenant] = tenant, ("keystone",), partial(ports.keystone.probe, account, domain_of(tenant))
    return probes


async def _read_key(text: str) -> None:
    read_private_key(text)


def _placed(problem: Problem, tenant: Tenant, snapshot: Snapshot, main_file: str) -> Problem:
    """Names the file and the key where the value at fault is written."""
    block = str(problem.path[0])
    shared, own = getattr(snapshot.settings.defaults, block, None), getattr(tenant.spec, block)
    fields = _FIELDS_BEHIND.get(tuple(map(str, problem.path)), ())
    if shared and fields and all(getattr(own, name) == getattr(shared, name) for name in fields):
        return replace(problem, file=main_file, path=("defaults", *problem.path))
    if origin := snapshot.origins.get(tenant.id):
        return problem.within(origin[0], ("spec",), origin[1])
    return problem.within(main_file, ("tenants", tenant.name))
