"""The shape of `allow` and `deny` rules."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from extauthz.config.schema.fields import Label, Many, Method, Model, PathPattern, Text, matching
from extauthz.config.schema.times import Time

Values = Annotated[Many[Text], Field(min_length=1)]
_Domain = Annotated[
    Text,
    matching(r"[\w-]+(\.[\w-]+)*", "a domain; write the part after @, and name each subdomain by itself"),
    AfterValidator(str.lower),
]


def _has_value(value: Any) -> Any:
    # To read `until:` as an absent key would make the rule wider than it was meant.
    if value is None:
        raise ValueError("has no value; give it one, or remove the key")
    return value


_Stated = BeforeValidator(_has_value)
_MaybeNoRule = BeforeValidator(lambda value: None if value == {} else value)


class Condition(Model):
    name: Text | None = None
    modules: Annotated[Many[Label], Field(min_length=1)] = ()
    methods: Annotated[Many[Method], Field(min_length=1)] = ()
    paths: Annotated[Many[PathPattern], Field(min_length=1)] = ()
    users: Values = ()
    groups: Values = ()
    subgroups: Annotated[bool | None, _Stated] = None
    """true: each of the groups counts with those below it, and with or without a first slash."""
    roles: Values = ()
    claims: Annotated[dict[Text, Values], Field(min_length=1)] = {}
    email_domains: Annotated[Many[_Domain], Field(min_length=1)] = ()
    """The part of the email claim after @. An allow or an unless needs email_verified too."""
    websocket: Annotated[bool | None, _Stated] = None
    """true: WebSockets only. false: all other requests. Default: both."""
    until: Annotated[Time | None, _Stated] = None
    """An RFC 3339 time, from which the rule is gone."""
    from_tenants: Values = ()
    tenants: Values = ()
    """In platform rules only."""

    @model_validator(mode="before")
    @classmethod
    def _no_value_means_empty(cls, value: Any) -> Any:
        # A stray dash must not become a rule that matches everything.
        return value

    @model_validator(mode="after")
    def _subgroups_need_groups(self) -> Self:
        if self.subgroups is not None and not self.groups:
            raise ValueError("subgroups needs groups beside it")
        return self


class DenyRule(Condition):
    unless: Annotated[Condition | None, _MaybeNoRule] = None
    dry_run: bool = False
    """What the rule would refuse is logged and counted, and goes through."""


class AdminRule(Condition):
    @model_validator(mode="after")
    def _is_about_the_caller(self) -> Self:
        if self.modules or self.methods or self.paths or self.websocket is not None:
            raise ValueError(
                "an admin is one for the whole tenant; remove modules, methods, paths and websocket"
            )
        keys = (self.users, self.groups, self.roles, self.claims, self.email_domains, self.from_tenants)
        if not any(keys):
            raise ValueError("names nobody; give users, groups, roles, claims, emailDomains or fromTenants")
        return self


class Rules(Model):
    allow: Annotated[Many[Condition], _MaybeNoRule] = ()
    deny: Annotated[Many[DenyRule], _MaybeNoRule] = ()
    admins: Annotated[Many[AdminRule], _MaybeNoRule] = ()
    """Who may use the tenant's console and API."""
