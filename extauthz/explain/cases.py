"""A request to ask about, as `explain` takes it, and the list of them that `test` runs."""

import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, model_validator

from extauthz.config.problems import InvalidConfig, Problem, did_you_mean, validated
from extauthz.config.reading.documents import located, read_documents
from extauthz.config.schema.fields import Label, Many, Method, Model, Origin, Text, accepted_by
from extauthz.config.schema.times import Time
from extauthz.policy.callers import MACHINE_KINDS
from extauthz.policy.reasons import Reason

ALLOW = "allow"
_URL = re.compile(r"(?:(https?|wss?)://)?([^/?#@\s]*[^/?#@\s:])(?:([/?][^#]*))?(?:#.*)?", re.IGNORECASE)


def split_url(url: str) -> tuple[str, str, str]:
    """Scheme, host and target. Nothing is normalised, since an odd spelling may be the question."""
    if not (match := _URL.fullmatch(url.strip())):
        raise ValueError(f"{url[:100]!r} is not a URL; write it as https://module.tenant.example.com/path")
    target = match[3] or ""
    return (match[1] or "https").lower(), match[2], target if target.startswith("/") else f"/{target}"


def _check_machine(value: str) -> str:
    kind, _, name = value.partition("/")
    if kind not in MACHINE_KINDS or (kind == "bearer") == bool(name):
        raise ValueError(
            "write token/NAME, basic/NAME, certificate/NAME, keystone/NAME, or bearer with the token's claims"
        )
    return value


def _check_expectation(value: str) -> str:
    known = [ALLOW, *Reason]
    if value not in known:
        hint = did_you_mean(value, known) or f"; known: {', '.join(known)}"
        raise ValueError(f"{value!r} is neither allow nor a reason{hint}")
    return value


class Question(Model):
    url: Annotated[Text, accepted_by(split_url)]
    method: Method = "GET"
    origin: Origin | None = None
    claims: dict[str, Any] | None = None
    machine: Annotated[Text, AfterValidator(_check_machine)] | None = None
    groups: Many[Text] = ()
    from_tenant: Label | None = None
    roles: Many[Text] | None = None
    at: Time | None = None

    @property
    def kind(self) -> str:
        return (self.machine or "").partition("/")[0]

    @model_validator(mode="after")
    def _describes_one_caller(self) -> Self:
        kind = self.kind
        if kind and (kind == "bearer") != (self.claims is not None):
            raise ValueError("a bearer token is described by its claims, and any other machine has none")
        if self.groups and kind not in ("token", "basic", "certificate"):
            raise ValueError(
                "groups are for a token, basic or certificate caller; a user's are in the claims"
            )
        if self.claims is None and not kind and (self.from_tenant or self.roles):
            raise ValueError("a home tenant and roles belong to a caller; give the caller's claims too")
        return self


class Case(Question):
    name: Text | None = None
    expect: Annotated[Text, AfterValidator(_check_expectation)]


def read_cases(path: Path) -> list[tuple[Problem, Case]]:
    """Each case with its place in the file, as a Problem with no message yet."""
    file, problems, cases = str(path), list[Problem](), []
    for position, document in enumerate(read_documents(path, problems, untyped=True)):
        if not document or not isinstance(document, list):
            message = "must be a list of one case or more, as in - {url: URL, expect: allow}"
            problems.append(Problem((), message, file=file))
            continue
        for index, entry in enumerate(document):
            found: list[Problem] = []
            if case := validated(Case, entry, found):
                cases.append((Problem((index,), "", file=file, position=position), case))
            problems += (problem.within(file, (index,), position) for problem in found)
    if problems:
        raise InvalidConfig(located(problems))
    return cases
