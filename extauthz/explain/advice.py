"""What would give another answer, read from a decision and its trace."""

import json
from collections.abc import Iterator

from extauthz.explain.asking import Answer
from extauthz.policy.access import MEMBERSHIP
from extauthz.policy.reasons import Reason, Refusal
from extauthz.policy.sites import Site


def changes(answer: Answer) -> Iterator[str]:
    site, refusal = answer.visit.site, answer.decision.refusal
    if refusal is None:
        if site:
            yield from _to_refuse(answer, site)
    elif site and answer.caller and refusal.reason in (Reason.MISSING_PERMISSION, Reason.WRONG_TENANT):
        yield from _to_admit(answer, site)
    elif site and refusal.reason is Reason.DENIED_BY_RULE:
        yield from _to_lift(answer)
    elif advice := _advice(answer, refusal):
        yield advice


def _to_refuse(answer: Answer, site: Site) -> Iterator[str]:
    if answer.caller:
        grounds = [f"the rule {found.rule.label}" for found in answer.trace.allows if found.truth is True]
        grounds += [saw.partition(",")[0] for stage, saw in answer.trace.steps if stage == "grant"]
        if answer.decision.rule == MEMBERSHIP:
            needed = site.module.permission
            grounds.insert(0, f"the permission {needed}" if needed else "permission: null")
        yield f"take away {' and '.join(grounds)}"
    else:
        yield "take the path out of publicPaths"
    yield "add a deny rule that matches"


def _to_admit(answer: Answer, site: Site) -> Iterator[str]:
    caller, snapshot = answer.caller, answer.visit.snapshot
    assert caller
    tenant, is_member = snapshot.tenants[site.tenant], caller.tenant == site.tenant
    if is_member and not answer.question.machine and (claim := tenant.spec.claims.permissions):
        yield f"have the provider put {site.module.permission} in the claim {claim}"
    for found in answer.trace.allows:
        if found.truth is False and len(failed := found.deciding) == 1:
            yield f"meet the one key of {found.rule.label} that fails: {failed[0]}"
    user = json.dumps(caller.id_in(caller.tenant), ensure_ascii=False)
    home = "" if is_member else f"fromTenants: [{caller.tenant}], "
    yield f"add to the allow rules of {tenant.name}: {{modules: [{site.module.name}], {home}users: [{user}]}}"


def _to_lift(answer: Answer) -> Iterator[str]:
    for found in answer.trace.denies:
        exemption = found.exemption
        if found.truth is True and not found.rule.dry_run and not (exemption and exemption.truth is True):
            other_way = f", or meet its unless: {'; '.join(exemption.deciding)}" if exemption else ""
            yield f"narrow or remove {found.rule.label}{other_way}"
    if not answer.trace.needs_caller:
        yield "take the path out of publicPaths, so that the caller is looked at"


def _advice(answer: Answer, refusal: Refusal) -> str | None:
    snapshot, site, caller = answer.visit.snapshot, answer.visit.site, answer.caller
    in_cluster = bool(snapshot.settings.cluster)
    if refusal.reason is Reason.LOGIN_REQUIRED and answer.question.claims is not None:
        return "give the caller's tenant an oidc with a clientId, or ask about a --machine"
    stopped = caller.tenant if caller else answer.visit.tenant
    return {
        Reason.UNKNOWN_HOST: f"use MODULE.TENANT.{snapshot.settings.domain}, or list the host in a module's "
        "hosts or in unmanagedHosts" + "; the cluster's Tenants are read only with --user" * in_cluster,
        Reason.MODULE_DISABLED: f"add the module to the modules of {answer.visit.tenant}",
        Reason.TENANT_SUSPENDED: f"set state: active for {stopped}",
        Reason.TENANT_CORDONED: f"set state: active for {stopped}, or only read (see readPaths)",
        Reason.LOGIN_REQUIRED: "name a caller (--claims, --user, --machine), or make the path public",
        Reason.INVALID_CREDENTIALS: "configure a verifier for this credential; a guest's counts only "
        "where an allow rule names its tenant",
        Reason.WRONG_TENANT: f"have the provider name {refusal.expected} in the tenant claim; for a guest "
        "who signs in through their own tenant, add --from-tenant",
        Reason.MISSING_CLAIM: "have the provider send the claim, or name another in the configuration",
        Reason.NOT_OWNER: f"ask for the caller's own path, which has {refusal.expected}",
        Reason.CROSS_ORIGIN: f"add {refusal.got} to the allowedOrigins of {site and site.module.name}",
        Reason.USER_ID_CONFLICT: "free the name with `extauthz users release`, or rename one of the accounts",
        Reason.USER_BLOCKED: "lift the block with `extauthz users unblock`",
        Reason.QUOTA_EXCEEDED: "raise quota.users, or free names with `extauthz users release`",
        Reason.DENIED_BY_AUTHORIZER: f"change the policy of {refusal.rule}",
        Reason.AUTHORIZER_UNAVAILABLE: f"bring {refusal.rule} back, or leave it out with --no-authorizer",
        Reason.KEYSTONE_UNAVAILABLE: "bring Keystone back, or give the roles with --roles",
    }.get(refusal.reason)
