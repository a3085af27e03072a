"""The token and password files. Each stands by itself, and nothing of an earlier version is kept."""

from collections.abc import Mapping
from dataclasses import replace

from extauthz.config.problems import Problem
from extauthz.config.reading.credential_files import CredentialTable
from extauthz.config.reading.watching import ParsedFile, Watched
from extauthz.config.schema.settings import CredentialFile
from extauthz.config.snapshot import Tenant
from extauthz.policy.callers import SYSTEM


def read_credentials(
    file: ParsedFile[CredentialTable],
    spec: CredentialFile | None,
    tenants: Mapping[str, Tenant] | None,
    watched: Watched,
    problems: list[Problem],
) -> CredentialTable | None:
    """`tenants` is None while a cluster's are not listed, and no row that names a uid counts then."""
    if spec is None:
        return None
    table = file.read(spec.path, watched, problems, same_users=spec.same_users)
    callers = dict(table.callers)
    for digest, (line, uid) in table.rows.items():
        name = callers[digest].tenant
        tenant = tenants.get(name) if tenants else None
        if uid and not (tenant and tenant.has_uid(uid)):
            del callers[digest]
        if tenants is None or (name == SYSTEM and not uid):
            continue
        if not tenant:
            message = f"no tenant {name} is served"
            if not uid:
                message += f", and a new one would get this row; remove it, or end it with {name}/UID"
            problems.append(Problem((), message, warning=True, file=file.path, line=line))
        elif digest not in callers:
            message = f"tenant {name} has another uid, so this row lets nobody in; remove it"
            problems.append(Problem((), message, warning=True, file=file.path, line=line))
    return replace(table, callers=callers)
