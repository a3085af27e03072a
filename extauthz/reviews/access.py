"""Access reviews: a tenant's user stays in that tenant's namespace. No I/O is done."""

import re
from dataclasses import dataclass

from extauthz.config.snapshot import Snapshot, Tenant, per_snapshot
from extauthz.policy.callers import SYSTEM
from extauthz.reviews import abac
from extauthz.reviews.admins import administers
from extauthz.reviews.messages import AccessQuestion, PathRequest, ResourceRequest
from extauthz.reviews.users import User

# The paths of Kubernetes' own role system:discovery.
_DISCOVERY = re.compile(r"/(apis?|openapi)(/[\w-][\w.-]*)*/?|/(version/?|healthz|livez|readyz)")
_SELF_REVIEWS = {
    ("authentication.k8s.io", "selfsubjectreviews"),
    ("authorization.k8s.io", "selfsubjectaccessreviews"),
    ("authorization.k8s.io", "selfsubjectrulesreviews"),
}


@dataclass(frozen=True, slots=True)
class Verdict:
    allowed: bool = False
    denied: bool = False
    reason: str = ""  # kubectl shows it


LEFT_TO_RBAC = Verdict()


def _denied(reason: str) -> Verdict:
    return Verdict(denied=True, reason=reason)


def review_access(snapshot: Snapshot, question: AccessQuestion, now: float) -> Verdict:
    if (user := User.of(question)) is None:
        return LEFT_TO_RBAC
    home = snapshot.tenants.get(user.tenant)
    if home is None and user.tenant != SYSTEM:
        return _denied("this user belongs to no tenant that is served")
    if home and home.spec.state == "suspended":
        return _denied(f"tenant {home.id} is suspended")
    request = question.resource_attributes or question.non_resource_attributes
    if request is None or (question.resource_attributes and question.non_resource_attributes):
        return _denied("the review must name either a resource or a path")
    if _is_harmless(request):
        return LEFT_TO_RBAC

    owners = _owners(snapshot).get(request.namespace, []) if isinstance(request, ResourceRequest) else []
    closed = _closed(owners, request)
    if home in owners and isinstance(request, ResourceRequest) and _stays_inside(request):
        return closed or LEFT_TO_RBAC
    is_opened = abac.allows(snapshot.abac, user, request)
    if is_opened and not closed:
        return Verdict(allowed=True, reason="a line of extauthz's ABAC file allows it")
    if owners and all(administers(snapshot, user, each, now) for each in owners):
        return LEFT_TO_RBAC
    # Only somebody who would get in is told of another tenant's state.
    if is_opened and closed:
        return closed
    place = f"to what is inside the namespace {home.namespace}" if home else "by the ABAC file"
    return _denied(f"users of tenant {user.tenant} are confined {place}")


@per_snapshot
def _owners(snapshot: Snapshot) -> dict[str, list[Tenant]]:
    by_namespace: dict[str, list[Tenant]] = {}
    for tenant in snapshot.tenants.values():
        by_namespace.setdefault(tenant.namespace, []).append(tenant)
    return by_namespace


def _is_harmless(request: ResourceRequest | PathRequest) -> bool:
    if isinstance(request, PathRequest):
        return request.only_reads and bool(_DISCOVERY.fullmatch(request.path))
    return request.verb == "create" and (request.group, request.resource) in _SELF_REVIEWS


def _stays_inside(request: ResourceRequest) -> bool:
    """Two kinds of request carry the namespace's name, and reach beyond it.

    The Namespace's own labels turn its guards off. An impersonated service account is no tenant's user, so
    nothing would confine the request that is made in its name.
    """
    if (request.group, request.resource) == ("", "namespaces"):
        return request.only_reads and request.name in ("", request.namespace)
    return not request.verb.startswith("impersonate")


def _closed(owners: list[Tenant], request: ResourceRequest | PathRequest) -> Verdict | None:
    for tenant in owners:
        if tenant.spec.state == "suspended":
            return _denied(f"tenant {tenant.id} is suspended")
        if tenant.spec.state == "cordoned" and not request.only_reads:
            return _denied(f"tenant {tenant.id} is cordoned, so its namespace is read-only")
    return None
