"""What the operations take, from a query, a form or a JSON body alike."""

from collections.abc import Mapping
from typing import Annotated, TypeVar

from pydantic import Field, ValidationError

from extauthz.admin.values import PAGE_ITEMS, REASON_CHARACTERS, AdminError
from extauthz.config.schema.fields import Label, Method, Model, PositiveDuration

_Short = Annotated[str, Field(max_length=1024)]
_Reason = Annotated[str, Field(max_length=REASON_CHARACTERS)]

T = TypeVar("T", bound=Model)
_MISSING = {"user": "No user is named. Give a user id or an email address.", "reason": "Give a reason."}


class Nothing(Model):
    pass


class Paging(Model):
    after: _Short = ""
    """The `next` of the page before."""
    limit: Annotated[int, Field(ge=1, le=PAGE_ITEMS)] = 50


class Search(Paging):
    search: _Short = ""


class Period(Model):
    since: PositiveDuration | None = None
    """How far back to look, as in 30d."""
    subject: _Short | None = None
    """Only what this user did, or had done to them."""


class AuditQuery(Period, Paging):
    pass


class Member(Model):
    user: _Short
    """A user id or an email address."""


class Person(Member):
    from_tenant: Label | None = None
    """A guest's own tenant."""


class Question(Person):
    module: Label
    path: _Short = "/"
    method: Annotated[Method, Field(max_length=32)] = "GET"


class Reasoned(Model):
    reason: _Reason = ""
    """It goes into the audit trail."""


class Measure(Reasoned, Member):
    pass


class Ending(Model):
    seconds: PositiveDuration | None = Field(None, alias="for")
    """How long the grant lasts, as in 8h. Without it, the grant has no end."""


class NewGrant(Ending, Person):
    module: Label
    reason: _Reason


class Choice(Reasoned):
    id: Annotated[str, Field(max_length=256)]


class Approval(Ending, Choice):
    pass


def read(model: type[T], values: Mapping[str, object]) -> T:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        name = ".".join(map(str, first["loc"]))[:100]
        if first["type"] == "missing":
            raise AdminError(_MISSING.get(name, f"Give a value for {name}.")) from None
        raise AdminError(f"{name}: {first['msg'].removeprefix('Value error, ')[:300]}.") from None
