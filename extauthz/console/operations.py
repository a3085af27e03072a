"""The table of what an admin can do."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from extauthz.admin import reports
from extauthz.admin.administration import Administration
from extauthz.admin.values import AdminError, NotFound, Page
from extauthz.config.schema.fields import Model
from extauthz.console import inputs, outputs
from extauthz.policy.callers import fold

T = TypeVar("T")
_Function = TypeVar("_Function", bound=Callable[..., Awaitable[Any]])


@dataclass(frozen=True)
class Operation:
    name: str
    method: str
    path: str  # below the tenant's address; {id} stands for one segment
    summary: str
    takes: type[Model]
    gives: type[outputs.Output] | None  # None if it gives a Csv
    run: Callable[[Administration, Any], Awaitable[Any]]
    done: str  # what the console says after a change


class Csv(NamedTuple):
    columns: Sequence[str]
    rows: AsyncIterator[Mapping[str, object]]


OPERATIONS: list[Operation] = []


def _operation(
    route: str, takes: type[Model], gives: type[outputs.Output] | None, done: str = ""
) -> Callable[[_Function], _Function]:
    def add(run: _Function) -> _Function:
        method, path = route.split()
        OPERATIONS.append(Operation(run.__name__, method, path, run.__doc__ or "", takes, gives, run, done))
        return run

    return add


def find(method: str, path: str) -> tuple[Operation, dict[str, str]] | None:
    """Also returns what the path says in place of {id}."""
    given = path.split("/")
    for operation in OPERATIONS:
        wanted = operation.path.split("/")
        if operation.method == method and len(wanted) == len(given):
            differing = {want: got for want, got in zip(wanted, given, strict=True) if want != got}
            if differing.keys() <= {"{id}"}:
                return operation, {"id": differing.get("{id}", "")} if "{id}" in wanted else {}
    return None


def _page_of(items: Sequence[T], asked: inputs.Search, *fields: str) -> Page[T]:
    """For the lists that have a limit of their own, and so are read whole."""
    if asked.after and not asked.after.isdecimal():
        raise AdminError("after: this is not the `next` of a page.")
    start, sought = int(asked.after or 0), fold(asked.search.strip())
    found = [each for each in items if any(sought in fold(getattr(each, name) or "") for name in fields)]
    end = start + asked.limit
    return Page(found[start:end], str(end) if end < len(found) else None, len(found))


@_operation("GET users", inputs.Search, outputs.Page[outputs.User])
async def list_users(admin: Administration, asked: inputs.Search) -> Page[Any]:
    """The members who have signed in, each with a right for every module."""
    return await admin.users(asked.search.strip(), asked.after, asked.limit)


@_operation("GET guests", inputs.Paging, outputs.Page[outputs.User])
async def list_guests(admin: Administration, asked: inputs.Paging) -> Page[Any]:
    """The users of other tenants who have a grant or have visited."""
    return await admin.guests(asked.after, asked.limit)


@_operation("GET user", inputs.Person, outputs.User)
async def get_user(admin: Administration, asked: inputs.Person) -> object:
    """One member or guest."""
    return await admin.user(asked.user, from_tenant=asked.from_tenant)


@_operation("GET why", inputs.Question, outputs.Verdict)
async def explain(admin: Administration, asked: inputs.Question) -> object:
    """Why a user is let in or refused."""
    return await admin.why(
        asked.user, asked.module, path=asked.path, method=asked.method, from_tenant=asked.from_tenant
    )


@_operation("GET grants", inputs.Search, outputs.Page[outputs.Grant])
async def list_grants(admin: Administration, asked: inputs.Search) -> Page[Any]:
    """The grants that hold now."""
    return _page_of(await admin.grants(), asked, "user", "from_tenant", "module", "reason", "actor")


@_operation("POST grants", inputs.NewGrant, outputs.Grant, "Access is granted.")
async def add_grant(admin: Administration, asked: inputs.NewGrant) -> object:
    """Lets a member or a guest into a module. Every deny still binds them."""
    return await admin.add_grant(
        asked.user, asked.module, asked.reason, from_tenant=asked.from_tenant, seconds=asked.seconds
    )


@_operation("POST grants/{id}/remove", inputs.Choice, outputs.Grant, "The grant is removed.")
async def remove_grant(admin: Administration, asked: inputs.Choice) -> object:
    """Ends a grant."""
    return await admin.remove_grant(asked.id, asked.reason)


@_operation("GET requests", inputs.Search, outputs.Page[outputs.AccessRequest])
async def list_requests(admin: Administration, asked: inputs.Search) -> Page[Any]:
    """The requests for access that wait for an answer."""
    return _page_of(await admin.requests(), asked, "user", "module", "reason")


@_operation("POST requests/{id}/approve", inputs.Approval, outputs.Grant, "The request is approved.")
async def approve_request(admin: Administration, asked: inputs.Approval) -> object:
    """Turns a request into a grant."""
    return await admin.approve(asked.id, asked.reason, seconds=asked.seconds)


@_operation("POST requests/{id}/decline", inputs.Choice, outputs.Done, "The request is declined.")
async def decline_request(admin: Administration, asked: inputs.Choice) -> object:
    """Declines a request."""
    await admin.decline(asked.id, asked.reason)
    return {}


@_operation("GET blocks", inputs.Search, outputs.Page[outputs.Block])
async def list_blocks(admin: Administration, asked: inputs.Search) -> Page[Any]:
    """The members who are blocked."""
    return _page_of(await admin.blocks(), asked, "user", "reason", "actor")


@_operation("POST block", inputs.Measure, outputs.Ended, "The user is blocked, and signed out everywhere.")
async def block_user(admin: Administration, asked: inputs.Measure) -> object:
    """Ends a member's sessions and tokens, and refuses them until they are unblocked."""
    return {"ended": await admin.block(asked.user, asked.reason)}


@_operation("POST unblock", inputs.Measure, outputs.Done, "The user is unblocked, and can sign in again.")
async def unblock_user(admin: Administration, asked: inputs.Measure) -> object:
    """Lifts a block."""
    if not await admin.unblock(asked.user, asked.reason):
        raise NotFound("That user is not blocked.")
    return {}


@_operation("POST sign-out", inputs.Measure, outputs.Ended, "The user's sessions and tokens are ended.")
async def sign_out_user(admin: Administration, asked: inputs.Measure) -> object:
    """Ends a member's sessions and tokens. They can sign in again."""
    return {"ended": await admin.sign_out(asked.user, asked.reason)}


@_operation("GET audit", inputs.AuditQuery, outputs.Page[outputs.AuditEntry])
async def list_audit(admin: Administration, asked: inputs.AuditQuery) -> Page[Any]:
    """Who did what to whom, newest first."""
    since = admin.now() - asked.since if asked.since else 0
    return await admin.audit(since=since, after=asked.after, limit=asked.limit, subject=asked.subject)


@_operation("GET usage", inputs.Nothing, outputs.Page[outputs.Usage])
async def list_usage(admin: Administration, _: inputs.Nothing) -> Page[Any]:
    """Active users by month and module."""
    usage = await admin.usage()
    return Page(usage, None, len(usage))


@_operation("GET access.csv", inputs.Nothing, None)
async def export_access(admin: Administration, _: inputs.Nothing) -> Csv:
    """Users by modules, with the source of each right and its last use."""
    return Csv(reports.ACCESS_COLUMNS, admin.access_rows())


@_operation("GET audit.csv", inputs.Period, None)
async def export_audit(admin: Administration, asked: inputs.Period) -> Csv:
    """The audit trail."""
    return Csv(reports.AUDIT_COLUMNS, admin.audit_rows(asked.since, asked.subject))


@_operation("GET usage.csv", inputs.Nothing, None)
async def export_usage(admin: Administration, _: inputs.Nothing) -> Csv:
    """Active users by month and module."""

    return Csv(reports.USAGE_COLUMNS, admin.usage_rows())
