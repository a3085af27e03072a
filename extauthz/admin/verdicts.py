"""Why a user is refused, for a tenant's admin. The stages' trace would show them the configuration."""

from extauthz.admin.accounts import LatestClaims
from extauthz.admin.rights import UNKNOWN
from extauthz.admin.values import AdminError, Verdict
from extauthz.config.problems import Problem, validated
from extauthz.config.snapshot import Snapshot, Tenant
from extauthz.explain.asking import Live, Unanswerable, ask
from extauthz.explain.cases import Question
from extauthz.people.people import People
from extauthz.policy.access import MEMBERSHIP
from extauthz.policy.reasons import Reason
from extauthz.policy.sites import Site

NEVER_SEEN = Verdict(
    None, UNKNOWN, None, "Nothing is known of this user's claims.", "Ask them to sign in once.", None
)

_OPERATOR = "Only the platform's operator can change this."
_ADVICE = {
    Reason.WRONG_TENANT: "A user of another organisation needs a grant, and signs in through their own.",
    Reason.MISSING_CLAIM: "Have your sign-in provider send it.",
    Reason.DENIED_BY_RULE: f"A grant does not override a rule that denies. {_OPERATOR}",
    Reason.USER_BLOCKED: "An admin of the user's own organisation can unblock them.",
    Reason.USER_ID_CONFLICT: "Rename one of the two accounts, or ask the operator to release the name.",
    Reason.NOT_OWNER: "Each user can open only their own workspace.",
}


async def verdict(
    people: People, snapshot: Snapshot, home: Tenant, latest: LatestClaims, site: Site, method: str, path: str
) -> Verdict:
    problems: list[Problem] = []
    asked = {"url": site.origin + path, "method": method, "claims": latest.claims, "fromTenant": home.id}
    if not (question := validated(Question, asked, problems)):
        raise AdminError(f"{problems[0].key}: {problems[0].message}")
    live = Live(people, latest.omitted, latest.subject_at_login)
    try:
        decision = (await ask(snapshot, question, live)).decision
    except Unanswerable as error:
        raise AdminError(str(error)) from None
    permission = site.module.permission
    if (refusal := decision.refusal) is None:
        ground = f"They have the permission {permission}." if permission else "Every member may."
        detail = ground if decision.rule == MEMBERSHIP else f"It is allowed by {decision.rule}."
        return Verdict(True, decision.reason, decision.rule, detail, "", latest.time)
    detail, advice = refusal.detail, _ADVICE.get(refusal.reason, _OPERATOR)
    if refusal.reason is Reason.MISSING_PERMISSION:
        detail = f"They do not have the permission {permission}, and no rule or grant admits them."
        advice = "Give them the permission at your sign-in provider, or add a grant."
    elif refusal.reason.status >= 500:
        advice = "Try again in a moment."
    return Verdict(False, decision.reason, decision.rule, detail, advice, latest.time)
